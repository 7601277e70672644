//! Values that exist only while a template renders.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use parking_lot::Mutex;

use super::call::Plugin;
use super::tree::{Loop, Macro, Name};
use crate::value::{Data, Error, ErrorKind, Result, Value};

/// A set of local variables, by its place in the render's list of them.
pub type Frame = usize;

pub enum Object {
    /// It passes through attributes, filters and containers, and raises its error when it is used.
    Undefined(Error),
    /// A `!vault` value that no key opens, with the error that using it raises.
    Unopened(Value, Error),
    /// `a if false` with no `else`: undefined to `default`, and empty text to all else.
    Blank,
    /// `hostvars`.
    Hosts,
    /// `hostvars[name]`, or with no name `vars`.
    Variables(Option<String>),
    /// An entry of those that has not been looked at yet.
    Variable(Option<String>, String),
    Function(&'static Plugin),
    /// A method that has not been called.
    Method(Value, &'static Plugin),
    /// Its start, stop and step.
    Range(i64, i64, i64),
    /// `self`, whose attributes are the template's blocks.
    Blocks,
    Macro(&'static Macro, Frame),
    /// `super` in a block, or `self.NAME`: the block's name, and the first template of the chain to look in.
    Parent(Name, usize),
    Loop(Iteration),
    Cycler(Vec<Value>, AtomicUsize),
    Joiner(Value, AtomicUsize),
}

/// The `loop` variable.
pub struct Iteration {
    pub of: &'static Loop,
    pub frame: Frame,
    pub items: Arc<Vec<Value>>,
    pub index: usize,
    pub depth: usize,
    /// What `loop.changed` saw last.
    pub seen: Arc<Mutex<Option<Vec<Value>>>>,
}

impl Iteration {
    pub fn get(&self, name: &str) -> Option<Value> {
        let index = self.index;
        let length = self.items.len();
        Some(match name {
            "index" => (index + 1).into(),
            "index0" => index.into(),
            "revindex" => (length - index).into(),
            "revindex0" => (length - index - 1).into(),
            "first" => (index == 0).into(),
            "last" => (index + 1 == length).into(),
            "length" => length.into(),
            "depth" => (self.depth + 1).into(),
            "depth0" => self.depth.into(),
            "previtem" => self.items.get(index.checked_sub(1)?)?.clone(),
            "nextitem" => self.items.get(index + 1)?.clone(),
            _ => return None,
        })
    }
}

impl From<Object> for Value {
    fn from(object: Object) -> Value {
        Data::Transient(Arc::new(object)).into()
    }
}

pub fn object(value: &Value) -> Option<&Object> {
    if let Data::Transient(object) = value.data() {
        object.downcast_ref()
    } else {
        None
    }
}

pub fn undefined(message: impl Into<String>) -> Value {
    Object::Undefined(Error::of(ErrorKind::Undefined, message)).into()
}

/// `shown` is the variable's name in quotes, or the expression that names it.
pub fn undefined_variable(shown: String) -> Value {
    let mut error = Error::of(ErrorKind::Undefined, format!("{shown} is undefined"));
    error.undefined = Some(shown);
    Object::Undefined(error).into()
}

pub fn is_undefined(value: &Value) -> bool {
    match object(value) {
        Some(Object::Undefined(error)) => error.is(ErrorKind::Undefined),
        other => matches!(other, Some(Object::Blank)),
    }
}

/// Raises the error of an undefined value.
pub fn defined(value: Value) -> Result<Value> {
    if let Some(Object::Undefined(error) | Object::Unopened(_, error)) = object(&value) {
        Err(error.clone())
    } else {
        Ok(value)
    }
}

/// The reverse of [`defined`], so that `default` can still catch it.
pub fn defer_undefined(result: Result<Value>) -> Result<Value> {
    result.or_else(|error| {
        if error.is(ErrorKind::Undefined) {
            Ok(Object::Undefined(error).into())
        } else {
            Err(error)
        }
    })
}

/// Python's `str()` of a range.
pub fn range_text(value: &Value) -> Option<Value> {
    match object(value)? {
        Object::Range(start, stop, 1) => Some(format!("range({start}, {stop})").into()),
        Object::Range(start, stop, step) => Some(format!("range({start}, {stop}, {step})").into()),
        _ => None,
    }
}
