//! The state of one render, and how it looks into values: lazily, and noting each secret that it uses.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::object::{
    Frame, Object, defer_undefined, defined, object, undefined, undefined_variable,
};
use super::syntax::{Dialect, Form};
use super::tree::{Name, Template};
use super::{Templar, functions, limits};
use crate::bail;
use crate::value::{
    Data, Error, ErrorKind, Grade, Map, Origin, Result, Secrets, Shape, SourceFile, Value, secrecy,
};

pub struct Render<'a> {
    /// A variable or an entry has come out null or empty, or as a path that is cut short.
    pub has_read_nothing: Cell<bool>,
    pub templar: Templar<'a>,
    pub dialect: Dialect,
    /// The file whose statements are running; none for a value in YAML.
    pub file: Cell<SourceFile>,
    /// Where includes are looked for first.
    pub folder: Option<PathBuf>,
    /// The running template, and then those that it extends.
    pub chain: RefCell<Vec<&'static Template>>,
    /// The outermost frame of that template, which is all that its blocks see.
    pub top: Cell<Frame>,
    frames: RefCell<Vec<Locals>>,
    /// Frames below this may be held by a macro, and so outlive their block.
    pinned: Cell<usize>,
    /// A variable is resolved once for a render, as in Jinja.
    globals: RefCell<Vec<(Name, Value)>>,
    /// Values never change. `append` and its kin instead note here, under the address of a list or map,
    /// the original and what it has become, so that every name for it sees the change.
    changed: RefCell<HashMap<usize, (Value, Value)>>,
    /// The grade of the template's own text, which all that it gives then has.
    own_grade: Cell<Option<Grade>>,
    /// The secrets that the operations under way have computed with, and all else that they were given.
    used: RefCell<Vec<Value>>,
    seen: RefCell<Vec<Value>>,
}

#[derive(Default)]
struct Locals {
    outer: Option<Frame>,
    values: Vec<(Name, Value)>,
}

/// How thoroughly [`Render::settle`] resolves.
#[derive(Clone, Copy, PartialEq)]
pub enum Settle {
    /// Undefined entries stay in place, and a host's variables stay unread.
    Tolerant,
    Strict,
    /// The value is leaving the template: omitted entries go, and tuples become lists.
    Final,
    /// As `Final`, but it goes into text, where a group of `groupby` stays a tuple.
    Printed,
}

impl<'a> Render<'a> {
    pub const TOP: Frame = 0;

    pub fn new(templar: Templar<'a>, dialect: Dialect) -> Render<'a> {
        Render {
            has_read_nothing: Cell::new(false),
            templar,
            dialect,
            file: Cell::new(SourceFile::NONE),
            folder: None,
            chain: RefCell::default(),
            top: Cell::new(Render::TOP),
            frames: RefCell::new(vec![Locals::default()]),
            pinned: Cell::new(0),
            globals: RefCell::default(),
            changed: RefCell::default(),
            own_grade: Cell::new(None),
            used: RefCell::default(),
            seen: RefCell::default(),
        }
    }

    /// For looking into values, with no template of its own.
    pub fn bare(templar: Templar<'a>) -> Render<'a> {
        Render::new(templar, Dialect::of(Form::Inline))
    }

    /// For a template whose own text is a secret.
    pub fn mark_all(&self, grade: Option<Grade>) {
        self.own_grade.set(self.own_grade.get().max(grade));
    }

    /// Notes that the operation under way computes with all of the value.
    pub fn taint(&self, value: &Value) {
        if value.is_secret() {
            self.used.borrow_mut().push(value.clone());
        }
    }

    /// Only looking at the shape of a list or map uses none of the secrets in it.
    pub fn taint_by_scalar(&self, value: &Value) {
        if value.is_secret() && identity(value).is_none() {
            self.taint(value);
        }
    }

    /// Does one operation, and marks what it makes of the secrets that it uses.
    pub fn traced(&self, operation: impl FnOnce() -> Result<Value>) -> Result<Value> {
        self.tracing(operation, |value, used, seen| {
            value.derived_from(used, seen)
        })
    }

    /// Does an operation that only chooses among values, or collects them. What decides its choice marks nothing.
    pub fn choosing(&self, operation: impl FnOnce() -> Result<Value>) -> Result<Value> {
        self.tracing(operation, |value, _, _| value)
    }

    fn tracing(
        &self,
        operation: impl FnOnce() -> Result<Value>,
        mark: fn(Value, &[Value], &[Value]) -> Value,
    ) -> Result<Value> {
        let used_before = self.used.borrow().len();
        let seen_before = self.seen.borrow().len();
        let mut value = operation()?;
        if secrecy::is_in_use() {
            value = mark(
                value,
                &self.used.borrow()[used_before..],
                &self.seen.borrow()[seen_before..],
            );
            self.used.borrow_mut().truncate(used_before);
            self.seen.borrow_mut().truncate(seen_before);
            self.taint_by_scalar(&value);
            self.seen.borrow_mut().push(value.clone());
        }
        Ok(value)
    }

    /// Does a statement, whose values mark nothing but what it writes of them.
    pub fn untraced<T>(&self, statement: impl FnOnce() -> Result<T>) -> Result<T> {
        let used_before = self.used.borrow().len();
        let seen_before = self.seen.borrow().len();
        let done = statement()?;
        self.used.borrow_mut().truncate(used_before);
        self.seen.borrow_mut().truncate(seen_before);
        Ok(done)
    }

    /// Marks the result of a template that is itself a secret, or the error of one that failed on a secret.
    pub fn conclude(&self, result: Result<Value>, origin: Origin) -> Result<Value> {
        let result = match result {
            Ok(value) if self.own_grade.get().is_some() || !self.changed.borrow().is_empty() => {
                self.settle(&value, Settle::Tolerant)
            }
            other => other,
        };
        let marked = |value: Value| match self.own_grade.get() {
            Some(grade) => value.marked(grade),
            None => value,
        };
        result.map(marked).map_err(|mut error| {
            if self.is_tainted()
                && error.detail.is_none()
                && error.kind == ErrorKind::Other
                && error.hint.is_none()
            {
                error.detail = Some(std::mem::replace(
                    &mut error.message,
                    "Error rendering template".into(),
                ));
            }
            let used = Secrets::of(&self.used.borrow().iter().cloned().collect());
            used.mask_error(error)
                .secret_if(self.is_tainted())
                .at(origin)
        })
    }

    pub fn is_tainted(&self) -> bool {
        self.own_grade.get() == Some(Grade::Credential)
            || self.used.borrow().iter().any(Value::holds_credential)
    }

    /// Runs `inner` with a new set of local variables. With no `outer` set it sees none of the scope's either.
    pub fn within<T>(
        &self,
        outer: impl Into<Option<Frame>>,
        inner: impl FnOnce(Frame) -> Result<T>,
    ) -> Result<T> {
        let frame = self.frames.borrow().len();
        self.frames.borrow_mut().push(Locals {
            outer: outer.into().map(|outer| outer.min(frame - 1)),
            values: Vec::new(),
        });
        let result = inner(frame);
        self.frames
            .borrow_mut()
            .truncate(frame.max(self.pinned.get()));
        result
    }

    pub fn pin(&self, frame: Frame) {
        self.pinned.set(self.pinned.get().max(frame + 1));
    }

    pub fn bind(&self, frame: Frame, name: Name, value: Value) {
        let Some(mut locals) =
            std::cell::RefMut::filter_map(self.frames.borrow_mut(), |all| all.get_mut(frame)).ok()
        else {
            return;
        };
        match locals.values.iter_mut().find(|(known, _)| *known == name) {
            Some(slot) => slot.1 = value,
            None => locals.values.push((name, value)),
        }
    }

    /// What a frame itself defines.
    pub fn own_locals(&self, frame: Frame) -> Map {
        self.frames
            .borrow()
            .get(frame)
            .into_iter()
            .flat_map(|locals| locals.values.clone())
            .collect()
    }

    pub fn local(&self, frame: Frame, name: &str) -> Option<Value> {
        let frames = self.frames.borrow();
        let visible = std::iter::successors(frames.get(frame), |locals| frames.get(locals.outer?));
        visible
            .flat_map(|locals| &locals.values)
            .find(|(known, _)| *known == name)
            .map(|(_, value)| value.clone())
    }

    /// Whether the frame is in a template that was imported or included without context.
    fn is_isolated(&self, frame: Frame) -> bool {
        let frames = self.frames.borrow();
        std::iter::successors(Some(frame), |&frame| frames.get(frame)?.outer).last()
            != Some(Render::TOP)
    }

    pub fn variable(&self, frame: Frame, name: Name) -> Result<Value> {
        if let Some(value) = self.local(frame, name) {
            return Ok(value);
        }
        let missing = || undefined_variable(format!("'{name}'"));
        if name != "omit" && self.is_isolated(frame) {
            return Ok(functions::find(name).unwrap_or_else(missing));
        }
        let known = || {
            self.globals
                .borrow()
                .iter()
                .find(|(known, _)| *known == name)
                .map(|(_, value)| value.clone())
        };
        if let Some(value) = known() {
            return Ok(value);
        }
        let found = self.global(None, name)?.or_else(|| functions::find(name));
        let value = found.unwrap_or_else(missing);
        self.globals.borrow_mut().push((name, value.clone()));
        Ok(value)
    }

    /// A variable of this scope or of a host's.
    pub fn global(&self, host: Option<&str>, name: &str) -> Result<Option<Value>> {
        if let Some(host) = host {
            let Some(scope) = self.templar.scope.host(host) else {
                return Ok(None);
            };
            let theirs = Render::bare(Templar::new(&*scope));
            let value = scope.var(name)?;
            return value
                .map(|value| theirs.settle(&value, Settle::Tolerant))
                .transpose();
        }
        Ok(match name {
            "omit" => Some(Data::Omit.into()),
            "hostvars" => Some(Object::Hosts.into()),
            "vars" => Some(Object::Variables(None).into()),
            _ => self
                .templar
                .unresolved(name)?
                .map(|value| self.force(&value))
                .transpose()?,
        })
    }

    /// Resolves the value itself, and nothing inside it.
    pub fn force(&self, value: &Value) -> Result<Value> {
        if !value.is_lazy() {
            return Ok(value.clone());
        }
        match (value.data(), object(value)) {
            (Data::Str(_), _) => defer_undefined(self.templar.render(value)),
            (Data::Sealed(_), _) => Ok(self
                .templar
                .scope
                .keyring()
                .open(value)
                .unwrap_or_else(|error| Object::Unopened(value.clone(), error).into())),
            (_, Some(Object::Variable(host, name))) => {
                // One broken variable must not spoil a listing of them all.
                let found = limits::descend(|| self.global(host.as_deref(), name));
                Ok(found.map_or_else(|error| Object::Undefined(error).into(), Value::from))
            }
            _ => Ok(value.clone()),
        }
    }

    /// The value as plain data, one level deep.
    pub fn view(&self, value: Value) -> Result<Value> {
        let scope = self.templar.scope;
        Ok(match object(&value) {
            Some(Object::Undefined(error) | Object::Unopened(_, error)) => {
                return Err(error.clone());
            }
            Some(Object::Blank) => "".into(),
            Some(&Object::Range(start, stop, step)) => {
                let numbers: Vec<i64> = super::operators::steps(start, stop, step)
                    .take(limits::MAX_ITEMS + 1)
                    .collect();
                limits::list_length(numbers.len())?;
                numbers.into()
            }
            Some(Object::Hosts) => Map::from_iter(
                scope
                    .hosts()
                    .into_iter()
                    .map(|host| (host.clone(), Object::Variables(Some(host)))),
            )
            .into(),
            Some(Object::Variables(host)) => {
                let names = match host {
                    Some(host) => scope
                        .host(host)
                        .map(|theirs| theirs.names())
                        .unwrap_or_default(),
                    None => self.templar.names(),
                };
                Map::from_iter(
                    names
                        .into_iter()
                        .map(|name| (name.clone(), Object::Variable(host.clone(), name))),
                )
                .into()
            }
            _ => self.current(value),
        })
    }

    fn current(&self, value: Value) -> Value {
        let changed = self.changed.borrow();
        identity(&value)
            .and_then(|address| changed.get(&address))
            .map_or(value, |(_, now)| now.clone())
    }

    /// Changes a list or a map for the rest of this render. `change` gives its new form and a result.
    pub fn mutate(
        &self,
        original: &Value,
        change: impl FnOnce(Value) -> Result<(Value, Value)>,
    ) -> Result<Value> {
        let Some(address) = identity(original) else {
            bail!("a '{}' cannot be changed", original.type_name())
        };
        let taken = self.changed.borrow_mut().remove(&address);
        let (now, result) = change(taken.map_or_else(|| original.clone(), |(_, now)| now))?;
        self.changed
            .borrow_mut()
            .insert(address, (original.clone(), now));
        Ok(result)
    }

    /// Resolves all that is inside the value.
    pub fn settle(&self, value: &Value, how: Settle) -> Result<Value> {
        self.settle_at(value, how, 0)
    }

    fn settle_at(&self, value: &Value, how: Settle, depth: usize) -> Result<Value> {
        let is_settled = |value: &Value| {
            !value.is_lazy() && (identity(value).is_none() || self.changed.borrow().is_empty())
        };
        if is_settled(value) {
            return Ok(value.clone());
        }
        if depth > limits::MAX_DEPTH {
            bail!(
                "a value is nested more than {} levels deep, or holds itself",
                limits::MAX_DEPTH
            );
        }
        if depth == 0 {
            return limits::descend(|| self.settle_at(value, how, 1));
        }
        limits::step()?;
        let forced = self.force(value)?;
        let is_held = matches!(
            object(&forced),
            Some(
                Object::Undefined(_)
                    | Object::Unopened(..)
                    | Object::Blank
                    | Object::Hosts
                    | Object::Variables(Some(_))
            )
        );
        if is_settled(&forced) || (is_held && how == Settle::Tolerant) {
            return Ok(forced);
        }
        let value = self.view(forced)?;
        let is_leaving = matches!(how, Settle::Final | Settle::Printed);
        let stays_tuple = value.is_tuple()
            && (!is_leaving || how == Settle::Printed && value.shape() == Shape::Group);
        let mut is_same = stays_tuple == value.is_tuple();
        let mut entry = |item: &Value| -> Result<Option<Value>> {
            let settled = self.settle_at(item, how, depth + 1)?;
            let is_kept = !is_leaving || !settled.is_omit();
            is_same &= is_kept
                && identity(&settled) == identity(item)
                && (identity(item).is_some() || !item.is_lazy());
            Ok(is_kept.then_some(settled))
        };
        let settled = match value.data() {
            Data::List(items) => {
                let items = items
                    .iter()
                    .filter_map(|item| entry(item).transpose())
                    .collect::<Result<Vec<_>>>()?;
                if stays_tuple {
                    Value::tuple(items).shaped(value.shape())
                } else {
                    items.into()
                }
            }
            Data::Map(map) => {
                let pairs = map.iter().filter_map(|(key, item)| {
                    Some(entry(item).transpose()?.map(|item| (key.clone(), item)))
                });
                pairs.collect::<Result<Map>>()?.into()
            }
            Data::Transient(_) if is_leaving => {
                bail!("a macro or function is not a value: call it with ()")
            }
            _ => return Ok(value),
        };
        Ok(if is_same {
            value
        } else if value.shape() == Shape::Literal {
            Value::shaped(settled, Shape::Literal)
        } else {
            Value::at(settled, value.origin())
        })
    }

    /// The whole of a value that is about to be computed with.
    pub fn consume(&self, value: &Value) -> Result<Value> {
        let settled = self.settle(value, Settle::Strict)?;
        self.taint(&settled);
        Ok(settled)
    }

    /// A key for a new map.
    pub fn key(&self, value: &Value) -> Result<Value> {
        self.consume(value)
    }

    pub fn truth(&self, value: &Value) -> Result<bool> {
        self.taint_by_scalar(value);
        Ok(self.view(value.clone())?.is_truthy())
    }

    /// What iterating over the value gives.
    pub fn items(&self, value: &Value) -> Result<Vec<Value>> {
        self.taint_by_scalar(value);
        let value = self.view(value.clone())?;
        match value.data() {
            Data::List(items) => items.iter().map(|item| self.force(item)).collect(),
            Data::Map(map) => Ok(map.keys().map(inert).collect()),
            Data::Str(text) => {
                limits::list_length(text.len())?;
                Ok(text
                    .chars()
                    .map(|letter| letter.to_string().into())
                    .collect())
            }
            Data::Bytes(bytes) => Ok(bytes.iter().map(|&byte| u32::from(byte).into()).collect()),
            _ => bail!("'{}' object is not iterable", value.type_name()),
        }
    }

    /// `container[key]`, which is undefined when there is no such entry.
    pub fn item(&self, container: &Value, key: &Value) -> Result<Value> {
        let key = self.consume(&defined(key.clone())?)?;
        let found = match (object(container), key.as_str()) {
            (Some(Object::Undefined(_) | Object::Unopened(..)), _) => return Ok(container.clone()),
            (Some(Object::Hosts), _) => {
                let host = key.text();
                let Some(_) = self.templar.scope.host(&host) else {
                    return Ok(undefined_variable(format!(
                        "hostvars[{}]",
                        self.shown(&key)
                    )));
                };
                Some(Object::Variables(Some(host.into())).into())
            }
            (Some(Object::Variables(host)), Some(name)) => self.global(host.as_deref(), name)?,
            (Some(Object::Loop(iteration)), Some(name)) => iteration.get(name),
            (Some(Object::Blocks), Some(name)) => {
                let chain = self.chain.borrow();
                let mut blocks = chain.iter().flat_map(|template| &template.blocks);
                blocks
                    .find(|block| block.name == name)
                    .map(|block| Object::Parent(block.name, 0).into())
            }
            (Some(Object::Macro(definition, _)), Some("name")) => Some(definition.name.into()),
            (Some(Object::Macro(definition, _)), Some("arguments")) => Some(Value::tuple(
                definition.parameters.iter().map(|(name, _)| (*name).into()),
            )),
            (Some(Object::Range(..)), _) => {
                super::operators::entry(&self.view(container.clone())?, &key)
            }
            (Some(Object::Cycler(items, turn)), Some("current")) => items
                .get(turn.load(std::sync::atomic::Ordering::Relaxed) % items.len().max(1))
                .cloned(),
            _ => {
                self.taint_by_scalar(container);
                super::operators::entry(&self.current(container.clone()), &key)
                    .map(|item| self.force(&item))
                    .transpose()?
            }
        };
        let missing = || match container.as_list().and(key.as_int()) {
            Some(_) => format!("list object has no element {}", self.shown(&key)),
            None => format!(
                "object of type '{}' has no attribute {}",
                container.type_name(),
                self.shown(&key)
            ),
        };
        let method = || {
            Some(
                Object::Method(
                    container.clone(),
                    super::methods::find(container, key.as_str()?)?,
                )
                .into(),
            )
        };
        Ok(found
            .or_else(method)
            .unwrap_or_else(|| undefined(missing())))
    }

    /// A name for an error's message, unless it may have been made from a secret.
    pub fn shown(&self, key: &Value) -> String {
        key.masked().repr()
    }

    /// Follows a filter's `attribute`: names and numbers joined by dots.
    pub fn attribute(&self, value: &Value, path: &Value) -> Result<Value> {
        let Some(dotted) = path.as_str() else {
            return self.item(value, path);
        };
        dotted.split('.').try_fold(value.clone(), |value, part| {
            self.item(
                &value,
                &part
                    .parse::<u32>()
                    .map_or_else(|_| path.excerpt(part), Value::from),
            )
        })
    }
}

/// A map's key as a value. Keys are never rendered.
pub fn inert(key: &Value) -> Value {
    if key.is_lazy() && key.as_str().is_some() {
        key.clone().untrusted()
    } else {
        key.clone()
    }
}

/// What tells one list or map from an equal one.
pub fn identity(value: &Value) -> Option<usize> {
    match value.data() {
        Data::List(items) => Some(Arc::as_ptr(items).addr()),
        Data::Map(map) => Some(Arc::as_ptr(map).addr()),
        _ => None,
    }
}

/// Puts the place of an error that holds only a line of a template.
pub fn locate(mut error: Error, text: Origin) -> Error {
    if !error.origin.is_known() {
        error.origin = if text.line == 0 {
            text.file.at(error.origin.line as usize, 0)
        } else {
            text
        };
    }
    error
}
