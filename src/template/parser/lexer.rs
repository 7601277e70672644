//! From a template's text to tokens.

use super::syntax_error;
use crate::template::syntax::Delimiters;
use crate::value::{Result, Value};

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Text(&'static str),
    /// `{{` and `}}`.
    PrintStart,
    PrintEnd,
    /// `{%` and `%}`, or the two ends of a line statement.
    TagStart,
    TagEnd,
    Name(&'static str),
    /// What stands between the quotes, with its backslashes.
    Quoted(&'static str),
    Number(Value),
    Sign(&'static str),
    End,
}

/// The longer ones come first.
const SIGNS: [&str; 26] = [
    "**", "//", "==", "!=", "<=", ">=", "+", "-", "*", "/", "%", "~", "[", "]", "(", ")", "{", "}",
    "<", ">", "=", ".", ":", "|", ",", ";",
];

#[derive(Clone, Copy, PartialEq)]
enum Opening {
    Print,
    Tag,
    Comment,
    LineStatement,
    LineComment,
}

struct Lexer<'d> {
    delimiters: &'d Delimiters<'d>,
    source: &'static str,
    at: usize,
    line: u32,
    tokens: Vec<(Token, u32)>,
}

/// Each token with its line. The source has only `\n` for line endings.
pub fn template(source: &'static str, delimiters: &Delimiters) -> Result<Vec<(Token, u32)>> {
    let source = match source.strip_suffix('\n') {
        Some(trimmed) if !delimiters.keep_trailing_newline => trimmed,
        _ => source,
    };
    let mut lexer = Lexer::new(source, delimiters);
    while let Some((start, opening, inside)) = lexer.next_opening() {
        let inside = lexer.text_before(start, inside, opening);
        lexer.skip_to(inside);
        match opening {
            Opening::Print => lexer.code(Token::PrintStart, Token::PrintEnd, Lexer::print_end)?,
            Opening::Tag if lexer.is_raw() => lexer.raw()?,
            Opening::Tag => lexer.code(Token::TagStart, Token::TagEnd, Lexer::tag_end)?,
            Opening::LineStatement => {
                lexer.code(Token::TagStart, Token::TagEnd, Lexer::line_end)?
            }
            Opening::Comment => lexer.comment()?,
            Opening::LineComment => {
                lexer.skip_to(lexer.at + lexer.rest().find('\n').unwrap_or(lexer.rest().len()))
            }
        }
    }
    lexer.text(lexer.rest());
    lexer.push(Token::End);
    Ok(lexer.tokens)
}

/// The tokens of a bare expression.
pub fn expression(source: &'static str, delimiters: &Delimiters) -> Result<Vec<(Token, u32)>> {
    let mut lexer = Lexer::new(source, delimiters);
    lexer.code(Token::PrintStart, Token::PrintEnd, |lexer, at| {
        (at == lexer.source.len()).then_some(at)
    })?;
    lexer.push(Token::End);
    Ok(lexer.tokens)
}

impl<'d> Lexer<'d> {
    fn new(source: &'static str, delimiters: &'d Delimiters) -> Lexer<'d> {
        Lexer {
            delimiters,
            source,
            at: 0,
            line: 1,
            tokens: Vec::new(),
        }
    }

    fn rest(&self) -> &'static str {
        &self.source[self.at..]
    }

    fn push(&mut self, token: Token) {
        self.tokens.push((token, self.line));
    }

    fn text(&mut self, text: &'static str) {
        if !text.is_empty() {
            self.push(Token::Text(text));
        }
    }

    fn skip_to(&mut self, at: usize) {
        self.line +=
            memchr::memchr_iter(b'\n', &self.source.as_bytes()[self.at..at]).count() as u32;
        self.at = at;
    }

    fn after_space(&self, at: usize) -> usize {
        self.source.len() - self.source[at..].trim_start().len()
    }

    fn after(&self, at: usize, text: &str) -> Option<usize> {
        self.source[at..]
            .starts_with(text)
            .then_some(at + text.len())
    }

    /// Where the text before the next tag ends, the kind of that tag, and where its inside starts.
    fn next_opening(&self) -> Option<(usize, Opening, usize)> {
        let Delimiters {
            print,
            tag,
            comment,
            line_statement,
            line_comment,
            ..
        } = *self.delimiters;
        let openings = [
            (print[0], Opening::Print),
            (tag[0], Opening::Tag),
            (comment[0], Opening::Comment),
            (line_statement, Opening::LineStatement),
            (line_comment, Opening::LineComment),
        ];
        let firsts = openings.map(|(mark, _)| mark.bytes().next());
        for (at, byte) in self.source.bytes().enumerate().skip(self.at) {
            if !firsts.contains(&Some(byte)) {
                continue;
            }
            let margin = self.at
                + self.source[self.at..at]
                    .trim_end_matches([' ', '\t', '\x0b'])
                    .len();
            let found = openings.iter().filter_map(|&(mark, opening)| {
                let start = match opening {
                    _ if mark.is_empty() => return None,
                    Opening::LineStatement if !self.starts_line(margin) => return None,
                    Opening::LineStatement | Opening::LineComment => margin,
                    _ => at,
                };
                Some((start, opening, self.after(at, mark)?))
            });
            if let Some(longest) = found.max_by_key(|(.., inside)| *inside) {
                return Some(longest);
            }
        }
        None
    }

    fn starts_line(&self, at: usize) -> bool {
        at == 0 || self.source.as_bytes()[at - 1] == b'\n'
    }

    /// Takes the text up to a tag, as that tag's `-` or `+` has it. Gives the place after that sign.
    fn text_before(&mut self, end: usize, inside: usize, opening: Opening) -> usize {
        let text = &self.source[self.at..end];
        let sign = self.source[inside..]
            .chars()
            .next()
            .filter(|sign| "+-".contains(*sign));
        let last_line = text.rfind('\n').map_or(0, |newline| newline + 1);
        let is_margin =
            self.starts_line(self.at + last_line) && text[last_line..].trim().is_empty();
        self.text(match sign {
            Some('-') => text.trim_end(),
            None if self.delimiters.lstrip_blocks && opening != Opening::Print && is_margin => {
                &text[..last_line]
            }
            _ => text,
        });
        inside + usize::from(sign.is_some())
    }

    /// The place after a closing `mark` at `at`, and after the white space that goes with it.
    fn closing(&self, at: usize, mark: &str, trims_newline: bool) -> Option<usize> {
        if let Some(end) = self.after(at, "-").and_then(|at| self.after(at, mark)) {
            return Some(self.after_space(end));
        }
        let end = self.after(at, mark)?;
        Some(match self.after(end, "\n") {
            Some(next_line) if trims_newline => next_line,
            _ => end,
        })
    }

    fn block_closing(&self, at: usize, mark: &str) -> Option<usize> {
        let untrimmed = self.after(at, "+").and_then(|at| self.after(at, mark));
        untrimmed.or_else(|| self.closing(at, mark, self.delimiters.trim_blocks))
    }

    fn print_end(&self, at: usize) -> Option<usize> {
        self.closing(at, self.delimiters.print[1], false)
    }

    fn tag_end(&self, at: usize) -> Option<usize> {
        self.block_closing(at, self.delimiters.tag[1])
    }

    /// A line statement takes the blank lines after it too.
    fn line_end(&self, at: usize) -> Option<usize> {
        match self.after_space(at) {
            end if end == self.source.len() => Some(end),
            end => self.source[at..end]
                .rfind('\n')
                .map(|newline| at + newline + 1),
        }
    }

    fn comment(&mut self) -> Result<()> {
        let mark = self.delimiters.comment[1];
        let found = self.rest().find(mark).map(|offset| self.at + offset);
        let found = found.ok_or_else(|| syntax_error("Missing end of comment tag", self.line))?;
        let has_sign = self.source[self.at..found].ends_with(['+', '-']);
        self.skip_to(
            self.block_closing(found - usize::from(has_sign), mark)
                .unwrap_or(found),
        );
        Ok(())
    }

    /// Passes over the rest of a `raw` tag, if this is one. No newline is trimmed after it.
    fn is_raw(&mut self) -> bool {
        let word = self.after(self.after_space(self.at), "raw");
        let end =
            word.and_then(|end| self.closing(self.after_space(end), self.delimiters.tag[1], false));
        end.inspect(|&end| self.skip_to(end)).is_some()
    }

    fn raw(&mut self) -> Result<()> {
        let opening = self.delimiters.tag[0];
        for (offset, _) in self.rest().match_indices(opening) {
            let start = self.at + offset;
            let inside = start + opening.len();
            let word = self
                .after_space(inside + usize::from(self.source[inside..].starts_with(['+', '-'])));
            if let Some(end) = self
                .after(word, "endraw")
                .and_then(|end| self.tag_end(self.after_space(end)))
            {
                self.text_before(start, inside, Opening::Tag);
                self.skip_to(end);
                return Ok(());
            }
        }
        Err(syntax_error("Missing end of raw directive", self.line))
    }

    /// Reads the inside of a tag. It cannot end while a bracket is open.
    fn code(
        &mut self,
        first: Token,
        last: Token,
        end: fn(&Self, usize) -> Option<usize>,
    ) -> Result<()> {
        self.push(first);
        let mut open_brackets = 0usize;
        loop {
            if open_brackets == 0
                && let Some(end) = end(self, self.at)
            {
                self.push(last);
                self.skip_to(end);
                return Ok(());
            }
            if self.after_space(self.at) > self.at {
                self.skip_to(self.after_space(self.at));
                continue;
            }
            let (token, length) = self.token()?;
            match token {
                Token::Sign("(" | "[" | "{") => open_brackets += 1,
                Token::Sign(sign @ (")" | "]" | "}")) if open_brackets == 0 => {
                    return Err(syntax_error(format!("unexpected '{sign}'"), self.line));
                }
                Token::Sign(")" | "]" | "}") => open_brackets -= 1,
                _ => {}
            }
            self.push(token);
            self.skip_to(self.at + length);
        }
    }

    fn token(&self) -> Result<(Token, usize)> {
        let rest = self.rest();
        let fault = |why: String| syntax_error(why, self.line);
        match rest.chars().next() {
            None => Err(fault(
                "unexpected end of template: a tag or a bracket is not closed".into(),
            )),
            Some(quote @ ('\'' | '"')) => {
                let inside = quoted(&rest[1..], quote)
                    .ok_or_else(|| fault(format!("a {quote} is not closed")))?;
                Ok((Token::Quoted(inside), inside.len() + 2))
            }
            Some('0'..='9') => {
                // In `pair.0.1` there is no fraction.
                let is_index = self.source[..self.at].ends_with('.');
                let (value, length) =
                    number(rest, is_index).ok_or_else(|| fault("a number is too long".into()))?;
                Ok((Token::Number(value), length))
            }
            Some(letter) if letter == '_' || letter.is_alphabetic() => {
                let name = rest
                    .split(|letter: char| letter != '_' && !letter.is_alphanumeric())
                    .next()
                    .unwrap_or(rest);
                Ok((Token::Name(name), name.len()))
            }
            Some(letter) => match SIGNS.iter().find(|sign| rest.starts_with(**sign)) {
                Some(sign) => Ok((Token::Sign(sign), sign.len())),
                None => Err(fault(format!("unexpected char {letter:?}"))),
            },
        }
    }
}

/// The text up to the quote that no backslash escapes.
fn quoted(text: &'static str, quote: char) -> Option<&'static str> {
    let mut letters = text.char_indices();
    loop {
        match letters.next()? {
            (at, letter) if letter == quote => return Some(&text[..at]),
            (_, '\\') => _ = letters.next(),
            _ => {}
        }
    }
}

/// The number that the text starts with, and its length.
fn number(text: &str, is_whole: bool) -> Option<(Value, usize)> {
    let bytes = text.as_bytes();
    let is_digit = |at: usize, radix| {
        bytes
            .get(at)
            .is_some_and(|&byte| char::from(byte).is_digit(radix))
    };
    let after_digits = |mut at: usize, radix| {
        while is_digit(at, radix) || bytes.get(at) == Some(&b'_') && is_digit(at + 1, radix) {
            at += 1;
        }
        at
    };
    let radix = match bytes {
        [b'0', b'b' | b'B', ..] => 2,
        [b'0', b'o' | b'O', ..] => 8,
        [b'0', b'x' | b'X', ..] => 16,
        _ => 10,
    };
    if radix != 10
        && let end @ 3.. = after_digits(2, radix)
    {
        return Some((
            Value::parse_integer(&text[2..end].replace('_', ""), radix)?,
            end,
        ));
    }
    let whole = after_digits(0, 10);
    let mut end = whole;
    if !is_whole && bytes.get(end) == Some(&b'.') && is_digit(end + 1, 10) {
        end = after_digits(end + 1, 10);
    }
    if !is_whole && matches!(bytes.get(end), Some(b'e' | b'E')) {
        let power = end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')));
        if is_digit(power, 10) {
            end = after_digits(power, 10);
        }
    }
    let digits = text[..end].replace('_', "");
    let value = if end == whole {
        Value::parse_integer(&digits, 10)?
    } else {
        digits.parse::<f64>().ok()?.into()
    };
    Some((value, end))
}
