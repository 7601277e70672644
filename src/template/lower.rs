//! From minijinja's syntax tree to ours: constants become values, and filters and tests are looked up.

use minijinja::machinery::ast::{self, BinOpKind, CallArg, CompareOpKind, Stmt, UnaryOpKind};
use minijinja::value::ValueKind;

use super::call::Plugin;
use super::syntax::{Dialect, Form, restore_backslashes, unescape};
use super::tree::{
    Action, Argument, Body, Comparison, Expr, Loop, Macro, Name, Operator, Statement, Template,
};
use super::{filters, lookups, predicates};
use crate::value::{Error, Result, Value, has_template_syntax};

const MAX_EXPRESSION_DEPTH: usize = 1000;

type Source = ast::Expr<'static>;

pub struct Lowering<'d> {
    dialect: &'d Dialect,
    template: Template,
    line: u32,
    depth: usize,
    too_deep: bool,
    literal_backslashes: bool,
    /// Ansible renders a template inside a quoted string in two places: a condition and a lookup's terms.
    embedded_templates: bool,
    autoescape: bool,
    /// What a `{% filter %}` or `{% set %}` block feeds into its filters.
    piped: Option<Body>,
}

impl<'d> Lowering<'d> {
    pub fn new(dialect: &'d Dialect) -> Lowering<'d> {
        Lowering {
            dialect,
            template: Template::default(),
            line: 1,
            depth: 0,
            too_deep: false,
            literal_backslashes: false,
            embedded_templates: dialect.form == Form::Expression,
            autoescape: false,
            piped: None,
        }
    }

    pub fn template(mut self, root: &Stmt<'static>) -> Result<Template> {
        let body = self.body(std::slice::from_ref(root));
        self.finish(body)
    }

    pub fn expression_template(mut self, root: &Source) -> Result<Template> {
        let body = vec![Statement {
            line: 1,
            action: Action::Emit(self.expr(root)),
        }]
        .leak();
        self.finish(body)
    }

    fn finish(self, body: Body) -> Result<Template> {
        if self.too_deep {
            crate::bail!("an expression is nested more than {MAX_EXPRESSION_DEPTH} levels deep");
        }
        Ok(Template {
            body,
            ..self.template
        })
    }

    fn body(&mut self, statements: &[Stmt<'static>]) -> Body {
        let mut out = Vec::with_capacity(statements.len());
        for statement in statements {
            self.statement(statement, &mut out);
        }
        out.leak()
    }

    fn statement(&mut self, statement: &Stmt<'static>, out: &mut Vec<Statement>) {
        let (span, action) = match statement {
            Stmt::Template(node) => {
                return node
                    .children
                    .iter()
                    .for_each(|child| self.statement(child, out));
            }
            Stmt::EmitRaw(node) if node.raw.is_empty() => return,
            Stmt::EmitRaw(node) => (
                node.span(),
                Action::Text(self.text(restore_backslashes(node.raw))),
            ),
            Stmt::EmitExpr(node) => (node.span(), Action::Emit(self.emitted(&node.expr))),
            Stmt::ForLoop(node) => {
                let target = self.expr(&node.target);
                let items = self.expr(&node.iter);
                let filter = node.filter_expr.as_ref().map(|filter| self.expr(filter));
                let body = self.body(&node.body);
                let otherwise = self.body(&node.else_body);
                (
                    node.span(),
                    Action::For(Loop {
                        target,
                        items,
                        filter,
                        body,
                        otherwise,
                    }),
                )
            }
            Stmt::IfCond(node) => (
                node.span(),
                Action::If(
                    self.expr(&node.expr),
                    self.body(&node.true_body),
                    self.body(&node.false_body),
                ),
            ),
            Stmt::WithBlock(node) => {
                let pairs = node
                    .assignments
                    .iter()
                    .map(|(target, value)| (self.expr(target), self.expr(value)));
                (
                    node.span(),
                    Action::With(pairs.collect(), self.body(&node.body)),
                )
            }
            Stmt::Set(node) => (
                node.span(),
                Action::Set(self.expr(&node.target), self.expr(&node.expr)),
            ),
            Stmt::SetBlock(node) => (
                node.span(),
                Action::Set(
                    self.expr(&node.target),
                    self.filtered(&node.body, node.filter.as_ref()),
                ),
            ),
            Stmt::FilterBlock(node) => (
                node.span(),
                Action::Emit(self.filtered(&node.body, Some(&node.filter))),
            ),
            Stmt::AutoEscape(node) => {
                let enabled = node.enabled.as_const().is_none_or(|flag| flag.is_true());
                let outer = std::mem::replace(&mut self.autoescape, enabled);
                let body = self.body(&node.body);
                self.autoescape = outer;
                (node.span(), Action::With(Vec::new(), body))
            }
            Stmt::Block(node) => {
                let body = self.body(&node.body);
                self.template.blocks.push((node.name, body));
                (node.span(), Action::Block(node.name))
            }
            Stmt::Import(node) => (
                node.span(),
                Action::Set(self.expr(&node.name), Expr::Import(self.boxed(&node.expr))),
            ),
            Stmt::FromImport(node) => {
                // The module is held under a name that no template can spell.
                let line = node.span().start_line.into();
                out.push(Statement {
                    line,
                    action: Action::Set(Expr::Var(""), Expr::Import(self.boxed(&node.expr))),
                });
                for (name, alias) in &node.names {
                    let member = Expr::Item(
                        Expr::Var("").into(),
                        Expr::Const(name_of(name).into()).into(),
                    );
                    out.push(Statement {
                        line,
                        action: Action::Set(self.expr(alias.as_ref().unwrap_or(name)), member),
                    });
                }
                return;
            }
            Stmt::Extends(node) => (node.span(), Action::Extends(self.expr(&node.name))),
            Stmt::Include(node) => (
                node.span(),
                Action::Include {
                    names: self.expr(&node.name),
                    ignore_missing: node.ignore_missing,
                },
            ),
            Stmt::Macro(node) => (
                node.span(),
                Action::Set(Expr::Var(node.name), self.definition(node)),
            ),
            Stmt::CallBlock(node) => {
                let caller = Argument::Named("caller", self.definition(&node.macro_decl));
                (
                    node.span(),
                    Action::Emit(self.call(&node.call, Some(caller))),
                )
            }
            Stmt::Continue(node) => (node.span(), Action::Continue),
            Stmt::Break(node) => (node.span(), Action::Break),
            Stmt::Do(node) => (node.span(), Action::Do(self.call(&node.call, None))),
        };
        out.push(Statement {
            line: span.start_line.into(),
            action,
        });
    }

    fn emitted(&mut self, source: &Source) -> Expr {
        self.literal_backslashes = self.dialect.form == Form::Inline;
        let expr = self.expr(source);
        self.literal_backslashes = false;
        let is_safe = matches!(source, Source::Filter(filter) if matches!(filter.name, "safe" | "e" | "escape" | "tojson"));
        if self.autoescape && !is_safe {
            Expr::Apply(filters::find("escape"), expr.into(), Vec::new())
        } else {
            expr
        }
    }

    fn filtered(&mut self, body: &[Stmt<'static>], filter: Option<&Source>) -> Expr {
        let body = self.body(body);
        self.piped = Some(body);
        filter.map_or(Expr::Capture(body), |filter| self.expr(filter))
    }

    fn definition(&mut self, node: &ast::Macro<'static>) -> Expr {
        let required = node.args.len().saturating_sub(node.defaults.len());
        let defaults = std::iter::repeat_n(None, required).chain(node.defaults.iter().map(Some));
        let parameters = node
            .args
            .iter()
            .zip(defaults)
            .map(|(name, default)| (name_of(name), default.map(|default| self.expr(default))));
        Expr::Macro(Macro {
            name: node.name,
            parameters: parameters.collect(),
            body: self.body(&node.body),
        })
    }

    /// The author's own words: trusted, but never rendered a second time.
    fn text(&self, text: String) -> Value {
        let is_inert = !has_template_syntax(&text);
        let newline = self.dialect.newline();
        let value = Value::from(if newline == "\n" {
            text
        } else {
            text.replace('\n', newline)
        });
        if is_inert { value.trusted() } else { value }
    }

    fn constant(&self, value: &minijinja::Value) -> Value {
        match value.kind() {
            ValueKind::Bool => value.is_true().into(),
            ValueKind::Number => match value.as_i64().filter(|_| value.is_integer()) {
                Some(number) => number.into(),
                None => value.to_string().parse::<f64>().ok().into(),
            },
            ValueKind::String => {
                let text = restore_backslashes(value.as_str().unwrap_or_default());
                let value = Value::from(if self.literal_backslashes {
                    text
                } else {
                    unescape(&text)
                });
                if self.embedded_templates || !has_template_syntax(&value.text()) {
                    value.trusted()
                } else {
                    value
                }
            }
            _ => Value::NULL,
        }
    }

    fn boxed(&mut self, source: &Source) -> Box<Expr> {
        Box::new(self.expr(source))
    }

    fn each(&mut self, sources: &[Source]) -> Vec<Expr> {
        sources.iter().map(|source| self.expr(source)).collect()
    }

    fn expr(&mut self, source: &Source) -> Expr {
        self.too_deep |= self.depth >= MAX_EXPRESSION_DEPTH;
        if self.too_deep {
            return Expr::Const(Value::NULL);
        }
        (self.depth, self.line) = (self.depth + 1, source.span().start_line.into());
        let expr = self.node(source);
        self.depth -= 1;
        expr
    }

    fn node(&mut self, source: &Source) -> Expr {
        match source {
            Source::Var(node) => {
                self.template.names.push(node.id);
                Expr::Var(node.id)
            }
            Source::Const(node) => Expr::Const(self.constant(&node.value)),
            Source::List(node) => Expr::List(self.each(&node.items)),
            Source::Tuple(node) => Expr::Tuple(self.each(&node.items)),
            Source::Map(node) => Expr::Map(
                self.each(&node.keys)
                    .into_iter()
                    .zip(self.each(&node.values))
                    .collect(),
            ),
            Source::GetAttr(node) => {
                Expr::Item(self.boxed(&node.expr), Expr::Const(node.name.into()).into())
            }
            Source::GetItem(node) => {
                Expr::Item(self.boxed(&node.expr), self.boxed(&node.subscript_expr))
            }
            Source::Slice(node) => {
                let bounds = [&node.start, &node.stop, &node.step].map(|bound| {
                    bound
                        .as_ref()
                        .map_or(Expr::Const(Value::NULL), |bound| self.expr(bound))
                });
                Expr::Slice(self.boxed(&node.expr), bounds.into())
            }
            Source::UnaryOp(node) => match node.op {
                UnaryOpKind::Not => Expr::Not(self.boxed(&node.expr)),
                UnaryOpKind::Neg => Expr::Negate(self.boxed(&node.expr)),
            },
            Source::BinOp(node) => {
                binary(&node.op, self.boxed(&node.left), self.boxed(&node.right))
            }
            Source::Compare(node) => Expr::Compare(
                self.boxed(&node.expr),
                node.ops
                    .iter()
                    .map(|link| (comparison(&link.op), self.expr(&link.expr)))
                    .collect(),
            ),
            Source::IfExpr(node) => Expr::If {
                test: self.boxed(&node.test_expr),
                then: self.boxed(&node.true_expr),
                otherwise: node
                    .false_expr
                    .as_ref()
                    .map(|otherwise| self.boxed(otherwise)),
            },
            Source::Filter(node) => {
                let filter = self.checked(filters::find(node.name));
                self.check_named_plugin(node.name, &node.args);
                let input = match &node.expr {
                    Some(input) => self.boxed(input),
                    None => Expr::Capture(self.piped.take().unwrap_or_default()).into(),
                };
                Expr::Apply(filter, input, self.arguments(&node.args))
            }
            Source::Test(node) => Expr::Apply(
                self.checked(predicates::find(node.name)),
                self.boxed(&node.expr),
                self.arguments(&node.args),
            ),
            Source::Call(node) => self.call(node, None),
        }
    }

    fn call(&mut self, node: &ast::Call<'static>, extra: Option<Argument>) -> Expr {
        let is_lookup = matches!(name_of(&node.expr), "lookup" | "query" | "q");
        if let Some(name) = constant_text(&node.args, 0)
            && is_lookup
        {
            let found = self.checked(lookups::find(name));
            self.template.names.extend(found.map(lookups::Lookup::name));
        }
        let outer = self.embedded_templates;
        self.embedded_templates |= is_lookup;
        let mut arguments = self.arguments(&node.args);
        self.embedded_templates = outer;
        arguments.extend(extra);
        match &node.expr {
            Source::GetAttr(method) => {
                Expr::Method(self.boxed(&method.expr), method.name, arguments)
            }
            callee => Expr::Call(self.boxed(callee), arguments),
        }
    }

    fn arguments(&mut self, sources: &[CallArg<'static>]) -> Vec<Argument> {
        let lower = |source: &CallArg<'static>| match source {
            CallArg::Pos(value) => Argument::Positional(self.expr(value)),
            CallArg::Kwarg(name, value) => Argument::Named(name, self.expr(value)),
            CallArg::PosSplat(value) => Argument::Spread(self.expr(value)),
            CallArg::KwargSplat(value) => Argument::SpreadNamed(self.expr(value)),
        };
        sources.iter().map(lower).collect()
    }

    /// `map('upper')` and `select('odd')` name a filter or a test in a string.
    fn check_named_plugin(&mut self, filter: &str, arguments: &[CallArg<'static>]) {
        let (position, find): (_, fn(&str) -> Result<&'static Plugin>) =
            match filter.rsplit('.').next() {
                Some("map") => (0, filters::find),
                Some("select" | "reject") => (0, predicates::find),
                Some("selectattr" | "rejectattr") => (1, predicates::find),
                _ => return,
            };
        if let Some(name) = constant_text(arguments, position) {
            let _ = self.checked(find(name));
        }
    }

    fn checked<T>(&mut self, found: Result<T>) -> Result<T> {
        found.inspect_err(|error: &Error| self.template.faults.push((self.line, error.clone())))
    }
}

fn name_of(source: &Source) -> Name {
    if let Source::Var(variable) = source {
        variable.id
    } else {
        ""
    }
}

fn constant_text<'s>(arguments: &'s [CallArg<'static>], position: usize) -> Option<&'s str> {
    let CallArg::Pos(Source::Const(constant)) = arguments.get(position)? else {
        return None;
    };
    constant
        .value
        .as_str()
        .filter(|text| !has_template_syntax(text))
}

fn binary(kind: &BinOpKind, left: Box<Expr>, right: Box<Expr>) -> Expr {
    let compare =
        |comparison, left, right: Box<Expr>| Expr::Compare(left, vec![(comparison, *right)]);
    match kind {
        BinOpKind::ScAnd => Expr::And(left, right),
        BinOpKind::ScOr => Expr::Or(left, right),
        BinOpKind::Eq => compare(Comparison::Equal, left, right),
        BinOpKind::Ne => compare(Comparison::Unequal, left, right),
        BinOpKind::Lt => compare(Comparison::Less, left, right),
        BinOpKind::Lte => compare(Comparison::AtMost, left, right),
        BinOpKind::Gt => compare(Comparison::Greater, left, right),
        BinOpKind::Gte => compare(Comparison::AtLeast, left, right),
        BinOpKind::In => compare(Comparison::In, left, right),
        BinOpKind::Add => Expr::Binary(Operator::Add, left, right),
        BinOpKind::Sub => Expr::Binary(Operator::Subtract, left, right),
        BinOpKind::Mul => Expr::Binary(Operator::Multiply, left, right),
        BinOpKind::Div => Expr::Binary(Operator::Divide, left, right),
        BinOpKind::FloorDiv => Expr::Binary(Operator::FloorDivide, left, right),
        BinOpKind::Rem => Expr::Binary(Operator::Remainder, left, right),
        BinOpKind::Pow => Expr::Binary(Operator::Power, left, right),
        BinOpKind::Concat => Expr::Binary(Operator::Join, left, right),
    }
}

fn comparison(kind: &CompareOpKind) -> Comparison {
    match kind {
        CompareOpKind::Eq => Comparison::Equal,
        CompareOpKind::Ne => Comparison::Unequal,
        CompareOpKind::Lt => Comparison::Less,
        CompareOpKind::Lte => Comparison::AtMost,
        CompareOpKind::Gt => Comparison::Greater,
        CompareOpKind::Gte => Comparison::AtLeast,
        CompareOpKind::In => Comparison::In,
        CompareOpKind::NotIn => Comparison::NotIn,
    }
}
