//! A parsed template. Trees live as long as the process, so they borrow freely from their source.

use super::call::Plugin;
use crate::value::{Error, Result, Value};

pub type Name = &'static str;
pub type Body = &'static [Statement];

#[derive(Default)]
pub struct Template {
    pub body: Body,
    pub blocks: Vec<(Name, Body)>,
    /// The variables and lookups that it names.
    pub names: Vec<Name>,
    /// The unknown filters, tests and lookups, by line. They fail only when they are reached.
    pub faults: Vec<(u32, Error)>,
}

pub struct Statement {
    pub line: u32,
    pub action: Action,
}

pub enum Action {
    Text(Value),
    Emit(Expr),
    If(Expr, Body, Body),
    For(Loop),
    With(Vec<(Expr, Expr)>, Body),
    Set(Expr, Expr),
    Do(Expr),
    Block(Name),
    Extends(Expr),
    Include { names: Expr, ignore_missing: bool },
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
    Apply(Result<&'static Plugin>, Box<Expr>, Vec<Argument>),
    Call(Box<Expr>, Vec<Argument>),
    Method(Box<Expr>, Name, Vec<Argument>),
    /// The output of a body, as in `{% set x %}` and `{% filter %}`.
    Capture(Body),
    Macro(Macro),
    /// The names that a template file defines.
    Import(Box<Expr>),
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
