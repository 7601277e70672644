//! Jinja's grammar, from tokens to a tree. Filters, tests and lookups are looked up on the way.

mod expressions;
mod lexer;
mod statements;

use lexer::Token;

use super::syntax::{Dialect, Form};
use super::tree::{Action, Name, Statement, Template};
use crate::value::{Error, Result, SourceFile};

/// Statements and expressions within one another. Each link of a chain such as `a + b + c` is a level.
const MAX_DEPTH: usize = 1000;

struct Parser<'d> {
    dialect: &'d Dialect,
    tokens: Vec<(Token, u32)>,
    at: usize,
    template: Template,
    depth: usize,
    open_loops: usize,
    /// Inside the `{{ }}` of a value in YAML, a backslash in a string is itself.
    has_literal_backslashes: bool,
    /// Ansible renders a template inside a quoted string in two places: a condition and a lookup's terms.
    has_embedded_templates: bool,
}

/// An error's origin holds only the line within the text.
pub fn parse(dialect: &Dialect, text: &str) -> Result<Template> {
    let source: &'static str = text.replace("\r\n", "\n").replace('\r', "\n").leak();
    if dialect.form != Form::Expression {
        let mut parser = Parser::new(dialect, lexer::template(source, &dialect.delimiters()?)?);
        let (body, _) = parser.body(&[])?;
        return Ok(Template {
            body,
            ..parser.template
        });
    }
    let read = || {
        let mut parser = Parser::new(dialect, lexer::expression(source, &dialect.delimiters()?)?);
        parser.expect(Token::PrintStart)?;
        let action = Action::Emit(parser.tuple()?);
        parser.expect(Token::PrintEnd)?;
        Ok(Template {
            body: vec![Statement { line: 1, action }].leak(),
            ..parser.template
        })
    };
    read().map_err(|mut error: Error| {
        error.message = "Syntax error in expression".into();
        error
    })
}

fn syntax_error(why: impl Into<String>, line: u32) -> Error {
    let mut error = Error::new("Syntax error in template").detail(why);
    error.origin = SourceFile::NONE.at(line as usize, 0);
    error
}

fn describe(token: &Token) -> String {
    match token {
        Token::Text(_) => "text".into(),
        Token::PrintStart | Token::TagStart => "the start of a tag".into(),
        Token::PrintEnd => "end of print statement".into(),
        Token::TagEnd => "end of statement block".into(),
        Token::Name(word) | Token::Sign(word) => format!("'{word}'"),
        Token::Quoted(_) => "a string".into(),
        Token::Number(_) => "a number".into(),
        Token::End => "end of template".into(),
    }
}

impl<'d> Parser<'d> {
    fn new(dialect: &'d Dialect, tokens: Vec<(Token, u32)>) -> Parser<'d> {
        Parser {
            dialect,
            tokens,
            at: 0,
            template: Template::default(),
            depth: 0,
            open_loops: 0,
            has_literal_backslashes: false,
            has_embedded_templates: dialect.form == Form::Expression,
        }
    }

    fn ahead(&self, count: usize) -> &Token {
        self.tokens
            .get(self.at + count)
            .map_or(&Token::End, |(token, _)| token)
    }

    fn peek(&self) -> &Token {
        self.ahead(0)
    }

    fn line(&self) -> u32 {
        self.tokens
            .get(self.at)
            .or(self.tokens.last())
            .map_or(1, |(_, line)| *line)
    }

    /// Passes over the next token if it is this one.
    fn take(&mut self, token: Token) -> bool {
        let is_next = *self.peek() == token;
        self.at += usize::from(is_next);
        is_next
    }

    fn take_sign(&mut self, sign: &'static str) -> bool {
        self.take(Token::Sign(sign))
    }

    fn take_word(&mut self, word: &'static str) -> bool {
        self.take(Token::Name(word))
    }

    fn take_words(&mut self, first: &'static str, second: &'static str) -> bool {
        *self.ahead(1) == Token::Name(second) && self.take_word(first) && self.take_word(second)
    }

    fn fault(&self, why: impl Into<String>) -> Error {
        syntax_error(why, self.line())
    }

    fn unexpected(&self, wanted: &str) -> Error {
        self.fault(format!("expected {wanted}, got {}", describe(self.peek())))
    }

    fn expect(&mut self, token: Token) -> Result<()> {
        if self.take(token.clone()) {
            Ok(())
        } else {
            Err(self.unexpected(&describe(&token)))
        }
    }

    fn name(&mut self) -> Result<Name> {
        let Token::Name(name) = *self.peek() else {
            return Err(self.unexpected("a name"));
        };
        self.at += 1;
        Ok(name)
    }

    /// Items with commas between them and perhaps after them, up to and with the `closing` sign.
    fn list<T>(
        &mut self,
        closing: &'static str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.take_sign(closing) {
            items.push(item(self)?);
            if !self.take_sign(",") && *self.peek() != Token::Sign(closing) {
                return Err(self.unexpected(&format!("',' or '{closing}'")));
            }
        }
        Ok(items)
    }

    /// Counts one more level, until the enclosing [`Parser::nested`] ends.
    fn deepen(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(self.fault(format!("it is nested more than {MAX_DEPTH} levels deep")));
        }
        Ok(())
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.depth;
        self.deepen()?;
        let read = read(self);
        self.depth = outer;
        read
    }
}
