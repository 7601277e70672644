//! A parsed template. Trees live as long as the process, so they borrow freely from their source.

use super::call::Plugin;
pub use crate::python::Kind;
use crate::value::Value;

pub type Name = &'static str;
pub type Body = &'static [Statement];

#[derive(Default)]
pub struct Template {
    pub body: Body,
    pub blocks: Vec<Block>,
    /// The variables that it names.
    pub variables: Vec<Name>,
    pub plugins: Vec<Use>,
}

pub struct Block {
    pub name: Name,
    pub body: Body,
    /// A template that extends this one must fill it.
    pub is_required: bool,
}

/// A place where a template names a plugin. One that is unknown fails only when it is reached.
pub struct Use {
    pub kind: Kind,
    pub name: Name,
    pub line: u32,
    /// The options of a lookup that are constants.
    pub options: Vec<(Name, Value)>,
}

pub struct Statement {
    pub line: u32,
    pub action: Action,
}

pub enum Action {
    Text(Value),
    Emit(Expr),
    /// Each test with its line and its body, and then the body of `else`.
    If(Vec<(u32, Expr, Body)>, Body),
    For(Loop),
    With(Vec<(Expr, Expr)>, Body),
    Set(Expr, Expr),
    Do(Expr),
    /// `from FILE import a as b`.
    Take(Expr, Vec<(Name, Name)>),
    Block {
        name: Name,
        is_scoped: bool,
    },
    Extends(Expr),
    Include {
        names: Expr,
        ignore_missing: bool,
        with_context: bool,
    },
    Break,
    Continue,
}

pub struct Loop {
    pub target: Expr,
    pub items: Expr,
    pub filter: Option<Expr>,
    pub body: Body,
    pub otherwise: Body,
}

pub struct Macro {
    pub name: Name,
    pub parameters: Vec<(Name, Option<Expr>)>,
    pub body: Body,
}

pub enum Expr {
    Const(Value),
    Var(Name),
    List(Vec<Expr>),
    Tuple(Vec<Expr>),
    Map(Vec<(Expr, Expr)>),
    /// `a.b` and `a[b]`.
    Item(Box<Expr>, Box<Expr>),
    Slice(Box<Expr>, Box<[Expr; 3]>),
    Not(Box<Expr>),
    Negate(Box<Expr>),
    And(Box<Expr>, Box<Expr>),
    Or(Box<Expr>, Box<Expr>),
    Binary(Operator, Box<Expr>, Box<Expr>),
    Compare(Box<Expr>, Vec<(Comparison, Expr)>),
    If {
        test: Box<Expr>,
        then: Box<Expr>,
        otherwise: Option<Box<Expr>>,
    },
    /// A filter or a test.
    Apply {
        kind: Kind,
        name: Name,
        native: Option<&'static Plugin>,
        input: Box<Expr>,
        arguments: Vec<Argument>,
    },
    Call(Box<Expr>, Vec<Argument>),
    Method(Box<Expr>, Name, Vec<Argument>),
    /// The output of a body, as in `{% set x %}` and `{% filter %}`.
    Capture(Body),
    Macro(Macro),
    /// The names that a template file defines.
    Import {
        file: Box<Expr>,
        with_context: bool,
    },
}

impl Expr {
    pub fn apply(kind: Kind, name: Name, input: Expr, arguments: Vec<Argument>) -> Expr {
        let native = super::python::filter_or_test(kind, name);
        Expr::Apply {
            kind,
            name,
            native: native.ok(),
            input: input.into(),
            arguments,
        }
    }
}

pub enum Argument {
    Positional(Expr),
    Named(Name, Expr),
    Spread(Expr),
    SpreadNamed(Expr),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Remainder,
    Power,
    Join,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
    NotIn,
}
