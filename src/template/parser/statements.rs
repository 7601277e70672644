//! Text, and the tags between it.

use super::Parser;
use super::lexer::Token;
use crate::template::syntax::Form;
use crate::template::tree::{Action, Argument, Block, Body, Expr, Loop, Macro, Name, Statement};
use crate::value::{Result, Value, has_template_syntax};

impl Parser<'_> {
    /// Reads up to the name of a tag that is one of `ends`, and gives that name too. With none it reads to the end.
    pub(super) fn body(&mut self, ends: &[Name]) -> Result<(Body, Name)> {
        let mut body = Vec::new();
        loop {
            let line = self.line();
            let token = self.peek().clone();
            self.at += 1;
            let action = match token {
                Token::Text(text) => Action::Text(self.text(text)),
                Token::PrintStart => self.print()?,
                Token::TagStart => match self.name()? {
                    end if ends.contains(&end) => return Ok((body.leak(), end)),
                    name => {
                        let action = self.nested(|parser| parser.tag(name, ends))?;
                        self.expect(Token::TagEnd)?;
                        action
                    }
                },
                _ if ends.is_empty() => return Ok((body.leak(), "")),
                _ => {
                    return Err(
                        self.fault(format!("Unexpected end of template{}", looking_for(ends)))
                    );
                }
            };
            body.push(Statement { line, action });
        }
    }

    /// Ends the opening tag, and reads on like [`Parser::body`].
    fn inside(&mut self, ends: &[Name]) -> Result<(Body, Name)> {
        self.take_sign(":");
        self.expect(Token::TagEnd)?;
        self.body(ends)
    }

    fn until(&mut self, end: Name) -> Result<Body> {
        Ok(self.inside(&[end])?.0)
    }

    /// The author's own words: trusted, but never rendered a second time.
    fn text(&self, text: &str) -> Value {
        let value = match self.dialect.newline() {
            "\n" => Value::from(text),
            newline => text.replace('\n', newline).into(),
        };
        if has_template_syntax(text) {
            value
        } else {
            value.trusted()
        }
    }

    fn print(&mut self) -> Result<Action> {
        self.has_literal_backslashes = self.dialect.form == Form::Inline;
        let expr = self.nested(Self::tuple)?;
        self.has_literal_backslashes = false;
        self.expect(Token::PrintEnd)?;
        Ok(Action::Emit(expr))
    }

    fn tag(&mut self, name: Name, ends: &[Name]) -> Result<Action> {
        Ok(match name {
            "if" => self.branches()?,
            "for" => self.repetition()?,
            "set" => self.assignment()?,
            "with" => self.with()?,
            "block" => self.block()?,
            "extends" => Action::Extends(self.expression()?),
            "include" => Action::Include {
                names: self.expression()?,
                ignore_missing: self.take_words("ignore", "missing"),
                with_context: self.context().unwrap_or(true),
            },
            "import" => self.import()?,
            "from" => self.import_names()?,
            "macro" => {
                let name = self.name()?;
                self.expect(Token::Sign("("))?;
                let parameters = self.parameters()?;
                Action::Set(
                    Expr::Var(name),
                    Expr::Macro(Macro {
                        name,
                        parameters,
                        body: self.until("endmacro")?,
                    }),
                )
            }
            "call" => self.call_with_caller()?,
            "filter" => Action::Emit(self.filtered_body(true, "endfilter")?),
            "print" => match self.tuple()? {
                Expr::Tuple(values) => {
                    let line = self.line();
                    let body = values.into_iter().map(|value| Statement {
                        line,
                        action: Action::Emit(value),
                    });
                    Action::With(Vec::new(), body.collect::<Vec<_>>().leak())
                }
                value => Action::Emit(value),
            },
            // Ansible escapes no output, whatever this tag says.
            "autoescape" => {
                self.expression()?;
                Action::With(Vec::new(), self.until("endautoescape")?)
            }
            "do" => Action::Do(self.tuple()?),
            "break" | "continue" if self.open_loops == 0 => {
                return Err(self.fault(format!("'{name}' is outside a loop")));
            }
            "break" => Action::Break,
            "continue" => Action::Continue,
            _ => {
                return Err(self.fault(format!(
                    "Encountered unknown tag '{name}'{}",
                    looking_for(ends)
                )));
            }
        })
    }

    fn branches(&mut self) -> Result<Action> {
        let mut branches = Vec::new();
        loop {
            let line = self.line();
            let test = self.nested(Self::tuple)?;
            let (body, end) = self.inside(&["elif", "else", "endif"])?;
            branches.push((line, test, body));
            match end {
                "elif" => {}
                "else" => return Ok(Action::If(branches, self.until("endif")?)),
                _ => return Ok(Action::If(branches, &[])),
            }
        }
    }

    fn repetition(&mut self) -> Result<Action> {
        let target = self.tuple_of(Self::target)?;
        self.expect(Token::Name("in"))?;
        let items = self.tuple_of(Self::disjunction)?;
        let filter = if self.take_word("if") {
            Some(self.expression()?)
        } else {
            None
        };
        self.take_word("recursive");
        self.open_loops += 1;
        let (body, end) = self.inside(&["else", "endfor"])?;
        self.open_loops -= 1;
        let otherwise = if end == "else" {
            self.until("endfor")?
        } else {
            &[]
        };
        Ok(Action::For(Loop {
            target,
            items,
            filter,
            body,
            otherwise,
        }))
    }

    /// A name, an attribute of a namespace, or such targets in parentheses.
    fn target(&mut self) -> Result<Expr> {
        if self.take_sign("(") {
            let inside = self.nested(|parser| parser.tuple_of(Self::target))?;
            self.expect(Token::Sign(")"))?;
            return Ok(inside);
        }
        let mut target = match self.name()? {
            constant @ ("true" | "false" | "none" | "True" | "False" | "None") => {
                return Err(self.fault(format!("can't assign to '{constant}'")));
            }
            name => Expr::Var(name),
        };
        while self.take_sign(".") {
            self.deepen()?;
            target = Expr::Item(target.into(), Expr::Const(self.name()?.into()).into());
        }
        Ok(target)
    }

    fn assignment(&mut self) -> Result<Action> {
        let target = self.tuple_of(Self::target)?;
        let value = if self.take_sign("=") {
            self.tuple()?
        } else {
            self.filtered_body(false, "endset")?
        };
        Ok(Action::Set(target, value))
    }

    /// Filters, and then the body that is their input.
    fn filtered_body(&mut self, starts_with_filter: bool, end: Name) -> Result<Expr> {
        let mut expr = Expr::Capture(&[]);
        if starts_with_filter {
            expr = self.filter(expr)?;
        }
        while self.take_sign("|") {
            self.deepen()?;
            expr = self.filter(expr)?;
        }
        let mut innermost = &mut expr;
        while let Expr::Apply { input, .. } = innermost {
            innermost = input;
        }
        *innermost = Expr::Capture(self.until(end)?);
        Ok(expr)
    }

    fn with(&mut self) -> Result<Action> {
        let mut pairs = Vec::new();
        while *self.peek() != Token::TagEnd {
            if !pairs.is_empty() {
                self.expect(Token::Sign(","))?;
            }
            let target = self.tuple_of(Self::target)?;
            self.expect(Token::Sign("="))?;
            pairs.push((target, self.expression()?));
        }
        Ok(Action::With(pairs, self.until("endwith")?))
    }

    fn block(&mut self) -> Result<Action> {
        let name = self.name()?;
        let is_scoped = self.take_word("scoped");
        let is_required = self.take_word("required");
        let body = self.until("endblock")?;
        self.take_word(name);
        if self.template.blocks.iter().any(|block| block.name == name) {
            return Err(self.fault(format!("block '{name}' defined twice")));
        }
        self.template.blocks.push(Block {
            name,
            body,
            is_required,
        });
        Ok(Action::Block { name, is_scoped })
    }

    /// Whether `with context` or `without context` stands here.
    fn context(&mut self) -> Option<bool> {
        if self.take_words("with", "context") {
            Some(true)
        } else {
            self.take_words("without", "context").then_some(false)
        }
    }

    fn import(&mut self) -> Result<Action> {
        let file = self.expression()?.into();
        self.expect(Token::Name("as"))?;
        let target = Expr::Var(self.name()?);
        Ok(Action::Set(
            target,
            Expr::Import {
                file,
                with_context: self.context().unwrap_or(false),
            },
        ))
    }

    fn import_names(&mut self) -> Result<Action> {
        let file = self.expression()?.into();
        self.expect(Token::Name("import"))?;
        let mut names = Vec::new();
        let mut with_context = None;
        while with_context.is_none() && (names.is_empty() || self.take_sign(",")) {
            with_context = self.context();
            if with_context.is_none() {
                let name = self.name()?;
                names.push((
                    name,
                    if self.take_word("as") {
                        self.name()?
                    } else {
                        name
                    },
                ));
                with_context = self.context();
            }
        }
        Ok(Action::Take(
            Expr::Import {
                file,
                with_context: with_context.unwrap_or(false),
            },
            names,
        ))
    }

    /// After the opening parenthesis.
    fn parameters(&mut self) -> Result<Vec<(Name, Option<Expr>)>> {
        self.list(")", |parser| {
            let name = parser.name()?;
            Ok((
                name,
                if parser.take_sign("=") {
                    Some(parser.expression()?)
                } else {
                    None
                },
            ))
        })
    }

    fn call_with_caller(&mut self) -> Result<Action> {
        let parameters = if self.take_sign("(") {
            self.parameters()?
        } else {
            Vec::new()
        };
        let mut call = self.expression()?;
        let (Expr::Call(_, arguments) | Expr::Method(_, _, arguments)) = &mut call else {
            return Err(self.fault("expected call"));
        };
        let caller = Macro {
            name: "caller",
            parameters,
            body: self.until("endcall")?,
        };
        arguments.push(Argument::Named("caller", Expr::Macro(caller)));
        Ok(Action::Emit(call))
    }
}

fn looking_for(ends: &[Name]) -> String {
    match ends.last() {
        Some(end) => format!(", and '{end}' has not come"),
        None => String::new(),
    }
}
