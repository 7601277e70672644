//! Expressions, from the operators that bind least to those that bind most.

use super::Parser;
use super::lexer::Token;
use crate::template::syntax::unescape;
use crate::template::tree::{Argument, Comparison, Expr, Kind, Name, Operator, Use};
use crate::value::{Result, Value, has_template_syntax};

const COMPARISONS: [(&str, Comparison); 6] = [
    ("==", Comparison::Equal),
    ("!=", Comparison::Unequal),
    ("<", Comparison::Less),
    ("<=", Comparison::AtMost),
    (">", Comparison::Greater),
    (">=", Comparison::AtLeast),
];

/// Unlike Python's, `**` groups from the left.
const ARITHMETIC: [&[(&str, Operator)]; 4] = [
    &[("+", Operator::Add), ("-", Operator::Subtract)],
    &[("~", Operator::Join)],
    &[
        ("*", Operator::Multiply),
        ("/", Operator::Divide),
        ("//", Operator::FloorDivide),
        ("%", Operator::Remainder),
    ],
    &[("**", Operator::Power)],
];

impl Parser<'_> {
    /// One expression, or several with commas.
    pub(super) fn tuple(&mut self) -> Result<Expr> {
        self.tuple_of(Self::expression)
    }

    pub(super) fn tuple_of(&mut self, item: fn(&mut Self) -> Result<Expr>) -> Result<Expr> {
        let first = item(self)?;
        if *self.peek() != Token::Sign(",") {
            return Ok(first);
        }
        let mut items = vec![first];
        while self.take_sign(",")
            && !matches!(
                self.peek(),
                Token::PrintEnd
                    | Token::TagEnd
                    | Token::Sign(")" | "=")
                    | Token::Name("in" | "recursive")
            )
        {
            items.push(item(self)?);
        }
        Ok(Expr::Tuple(items))
    }

    pub(super) fn expression(&mut self) -> Result<Expr> {
        self.nested(|parser| {
            let mut expr = parser.disjunction()?;
            while parser.take_word("if") {
                parser.deepen()?;
                let test = parser.disjunction()?.into();
                let otherwise = if parser.take_word("else") {
                    Some(parser.expression()?.into())
                } else {
                    None
                };
                expr = Expr::If {
                    test,
                    then: expr.into(),
                    otherwise,
                };
            }
            Ok(expr)
        })
    }

    /// An expression with no `if` of its own.
    pub(super) fn disjunction(&mut self) -> Result<Expr> {
        let mut left = self.conjunction()?;
        while self.take_word("or") {
            self.deepen()?;
            left = Expr::Or(left.into(), self.nested(Self::conjunction)?.into());
        }
        Ok(left)
    }

    fn conjunction(&mut self) -> Result<Expr> {
        let mut left = self.negation()?;
        while self.take_word("and") {
            self.deepen()?;
            left = Expr::And(left.into(), self.nested(Self::negation)?.into());
        }
        Ok(left)
    }

    fn negation(&mut self) -> Result<Expr> {
        if self.take_word("not") {
            return Ok(Expr::Not(self.nested(Self::negation)?.into()));
        }
        let first = self.arithmetic(0)?;
        let mut links = Vec::new();
        while let Some(comparison) = self.comparison() {
            links.push((comparison, self.nested(|parser| parser.arithmetic(0))?));
        }
        Ok(if links.is_empty() {
            first
        } else {
            Expr::Compare(first.into(), links)
        })
    }

    fn comparison(&mut self) -> Option<Comparison> {
        if self.take_word("in") {
            Some(Comparison::In)
        } else if self.take_words("not", "in") {
            Some(Comparison::NotIn)
        } else {
            self.one_of(&COMPARISONS)
        }
    }

    fn one_of<T: Copy>(&mut self, signs: &[(&'static str, T)]) -> Option<T> {
        signs
            .iter()
            .find(|(sign, _)| self.take_sign(sign))
            .map(|(_, meaning)| *meaning)
    }

    fn arithmetic(&mut self, level: usize) -> Result<Expr> {
        let Some(signs) = ARITHMETIC.get(level) else {
            let operand = self.signed()?;
            return self.filters_and_tests(operand);
        };
        let mut left = self.arithmetic(level + 1)?;
        while let Some(operator) = self.one_of(signs) {
            self.deepen()?;
            left = Expr::Binary(
                operator,
                left.into(),
                self.nested(|parser| parser.arithmetic(level + 1))?.into(),
            );
        }
        Ok(left)
    }

    /// A filter takes its input with the sign: `-1 | abs` is 1.
    fn signed(&mut self) -> Result<Expr> {
        if self.take_sign("-") {
            Ok(Expr::Negate(self.nested(Self::signed)?.into()))
        } else if self.take_sign("+") {
            Ok(Expr::Binary(
                Operator::Add,
                Expr::Const(0.into()).into(),
                self.nested(Self::signed)?.into(),
            ))
        } else {
            self.operand()
        }
    }

    fn operand(&mut self) -> Result<Expr> {
        let mut expr = self.primary()?;
        loop {
            expr = if self.take_sign(".") {
                self.member(expr)?
            } else if self.take_sign("[") {
                self.subscript(expr)?
            } else if self.take_sign("(") {
                self.call(expr)?
            } else {
                return Ok(expr);
            };
            self.deepen()?;
        }
    }

    fn primary(&mut self) -> Result<Expr> {
        let token = self.peek().clone();
        if !matches!(
            token,
            Token::Name(_) | Token::Quoted(_) | Token::Number(_) | Token::Sign("(" | "[" | "{")
        ) {
            return Err(self.unexpected("an expression"));
        }
        self.at += 1;
        Ok(match token {
            Token::Name("true" | "True") => Expr::Const(true.into()),
            Token::Name("false" | "False") => Expr::Const(false.into()),
            Token::Name("none" | "None") => Expr::Const(Value::NULL),
            Token::Name(name) => {
                self.template.variables.push(name);
                Expr::Var(name)
            }
            Token::Quoted(first) => Expr::Const(self.string(first)?),
            Token::Number(number) => Expr::Const(number),
            Token::Sign("(") if self.take_sign(")") => Expr::Tuple(Vec::new()),
            Token::Sign("(") => {
                let inside = self.tuple()?;
                self.expect(Token::Sign(")"))?;
                inside
            }
            Token::Sign("[") => Expr::List(self.list("]", Self::expression)?),
            _ => Expr::Map(self.list("}", |parser| {
                let key = parser.expression()?;
                parser.expect(Token::Sign(":"))?;
                Ok((key, parser.expression()?))
            })?),
        })
    }

    /// Strings that follow one another are one.
    fn string(&mut self, first: &'static str) -> Result<Value> {
        let mut pieces = vec![first];
        while let Token::Quoted(next) = *self.peek() {
            pieces.push(next);
            self.at += 1;
        }
        let mut text = String::new();
        for piece in pieces {
            if self.has_literal_backslashes {
                text += piece;
            } else if piece.replace("\\\\", "").contains("\\N{") {
                return Err(self.fault(
                    "haler does not know characters by name: write the character, or \\uXXXX",
                ));
            } else {
                text += &unescape(piece);
            }
        }
        let is_trusted = self.has_embedded_templates || !has_template_syntax(&text);
        Ok(if is_trusted {
            Value::from(text).trusted()
        } else {
            text.into()
        })
    }

    fn member(&mut self, owner: Expr) -> Result<Expr> {
        if let Token::Number(index) = self.peek().clone() {
            self.at += 1;
            return Ok(Expr::Item(owner.into(), Expr::Const(index).into()));
        }
        let name = self.name()?;
        Ok(if self.take_sign("(") {
            Expr::Method(owner.into(), name, self.arguments()?)
        } else {
            Expr::Item(owner.into(), Expr::Const(name.into()).into())
        })
    }

    fn subscript(&mut self, owner: Expr) -> Result<Expr> {
        let bound = |parser: &mut Self| match parser.peek() {
            Token::Sign(":" | "]") => Ok(Expr::Const(Value::NULL)),
            _ => parser.expression(),
        };
        let start = if *self.peek() == Token::Sign(":") {
            bound(self)?
        } else {
            self.tuple()?
        };
        let expr = if self.take_sign(":") {
            let stop = bound(self)?;
            let step = if self.take_sign(":") {
                bound(self)?
            } else {
                Expr::Const(Value::NULL)
            };
            Expr::Slice(owner.into(), [start, stop, step].into())
        } else {
            Expr::Item(owner.into(), start.into())
        };
        self.expect(Token::Sign("]"))?;
        Ok(expr)
    }

    fn call(&mut self, callee: Expr) -> Result<Expr> {
        let is_lookup = matches!(callee, Expr::Var("lookup" | "query" | "q"));
        let line = self.line();
        let outer = self.has_embedded_templates;
        self.has_embedded_templates |= is_lookup;
        let arguments = self.arguments()?;
        self.has_embedded_templates = outer;
        if is_lookup {
            self.note_named_plugin(Kind::Lookup, arguments.first(), line);
            self.note_options(&arguments);
        }
        Ok(Expr::Call(callee.into(), arguments))
    }

    /// After the opening parenthesis.
    fn arguments(&mut self) -> Result<Vec<Argument>> {
        self.list(")", |parser| {
            Ok(if parser.take_sign("*") {
                Argument::Spread(parser.expression()?)
            } else if parser.take_sign("**") {
                Argument::SpreadNamed(parser.expression()?)
            } else if *parser.ahead(1) == Token::Sign("=") {
                let name = parser.name()?;
                parser.at += 1;
                Argument::Named(name, parser.expression()?)
            } else {
                Argument::Positional(parser.expression()?)
            })
        })
    }

    pub(super) fn filters_and_tests(&mut self, mut expr: Expr) -> Result<Expr> {
        loop {
            expr = if self.take_sign("|") {
                self.filter(expr)?
            } else if self.take_word("is") {
                self.test(expr)?
            } else if self.take_sign("(") {
                self.call(expr)?
            } else {
                return Ok(expr);
            };
            self.deepen()?;
        }
    }

    pub(super) fn filter(&mut self, input: Expr) -> Result<Expr> {
        let line = self.line();
        let name = self.plugin_name(Kind::Filter)?;
        let arguments = if self.take_sign("(") {
            self.arguments()?
        } else {
            Vec::new()
        };
        // `map('upper')` and `select('odd')` name a filter or a test in a string.
        match name.rsplit('.').next() {
            Some("map") => self.note_named_plugin(Kind::Filter, arguments.first(), line),
            Some("select" | "reject") => {
                self.note_named_plugin(Kind::Test, arguments.first(), line)
            }
            Some("selectattr" | "rejectattr") => {
                self.note_named_plugin(Kind::Test, arguments.get(1), line)
            }
            _ => {}
        }
        Ok(Expr::apply(Kind::Filter, name, input, arguments))
    }

    fn test(&mut self, input: Expr) -> Result<Expr> {
        let is_negated = self.take_word("not");
        let name = self.plugin_name(Kind::Test)?;
        let arguments = match self.peek() {
            Token::Name("else" | "or" | "and" | "if" | "is" | "in" | "not") => Vec::new(),
            Token::Name(_) | Token::Quoted(_) | Token::Number(_) | Token::Sign("[" | "{") => {
                vec![Argument::Positional(self.nested(Self::operand)?)]
            }
            Token::Sign("(") => {
                self.at += 1;
                self.arguments()?
            }
            _ => Vec::new(),
        };
        let test = Expr::apply(Kind::Test, name, input, arguments);
        Ok(if is_negated {
            Expr::Not(test.into())
        } else {
            test
        })
    }

    /// It may have its collection before it.
    fn plugin_name(&mut self, kind: Kind) -> Result<Name> {
        let line = self.line();
        let mut name = self.name()?;
        if *self.peek() == Token::Sign(".") {
            let mut parts = vec![name];
            while self.take_sign(".") {
                parts.push(self.name()?);
            }
            name = parts.join(".").leak();
        }
        self.template.plugins.push(Use {
            kind,
            name,
            line,
            options: Vec::new(),
        });
        Ok(name)
    }

    fn note_named_plugin(&mut self, kind: Kind, argument: Option<&Argument>, line: u32) {
        if let Some(Argument::Positional(Expr::Const(name))) = argument
            && let Some(name) = name.as_str()
            && !has_template_syntax(name)
        {
            self.template.plugins.push(Use {
                kind,
                name: name.to_owned().leak(),
                line,
                options: Vec::new(),
            });
        }
    }

    /// Those options of a lookup that are constants.
    fn note_options(&mut self, arguments: &[Argument]) {
        if let Some(Argument::Positional(Expr::Const(_))) = arguments.first()
            && let Some(used) = self.template.plugins.last_mut()
        {
            for argument in arguments {
                if let Argument::Named(name, Expr::Const(value)) = argument {
                    used.options.push((name, value.clone()));
                }
            }
        }
    }
}
