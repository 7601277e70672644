//! How filters, tests, methods and functions are declared, and how they read their arguments.

use std::borrow::Cow;
use std::path::PathBuf;

use super::file;
use super::object::defer_undefined;
use super::render::{Render, Settle};
use crate::bail;
use crate::value::{Data, Error, ErrorKind, Map, Result, Shape, Value};

pub struct Plugin {
    /// Its names, parted by spaces.
    pub names: &'static str,
    pub needs: Needs,
    pub run: fn(&Call) -> Result<Value>,
}

/// How much of its input and arguments a plugin needs resolved. An undefined value in that part makes the
/// result undefined, and the plugin does not run.
#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    Nothing,
    /// The input, one level deep.
    Shape,
    /// It moves entries about and computes nothing from them, so each keeps its own marks.
    Entries,
    /// All of it. One secret makes the whole render secret.
    Contents,
}

/// Declares plugins: `Contents "lower" => |call| ...;`. The result may be anything that converts to a value.
macro_rules! plugins {
    ($($needs:ident $names:literal => $run:expr;)*) => {
        &[$($crate::template::call::Plugin {
            names: $names,
            needs: $crate::template::call::Needs::$needs,
            run: |call| $crate::template::call::converted(call, $run),
        }),*]
    };
}
pub(super) use plugins;

pub fn converted<T: Into<Value>>(
    call: &Call,
    run: impl FnOnce(&Call) -> Result<T>,
) -> Result<Value> {
    run(call).map(Into::into)
}

/// Whether `asked` is `name`, alone or after a collection that haler covers.
pub fn is_named(asked: &str, names: &str) -> bool {
    const COLLECTIONS: [&str; 7] = [
        "ansible.builtin",
        "ansible.legacy",
        "ansible.netcommon",
        "ansible.posix",
        "ansible.utils",
        "community.general",
        "community.hashi_vault",
    ];
    let short = match asked.rsplit_once('.') {
        Some((collection, short)) if COLLECTIONS.contains(&collection) => short,
        _ => asked,
    };
    names.contains(short) && names.split(' ').any(|name| name == short)
}

pub fn unknown<'n>(kind: &str, name: &str, known: impl Iterator<Item = &'n str>) -> Error {
    Error::new(format!("No {kind} named '{name}'."))
        .hint(format!(
            "check its spelling; if it is a collection's {kind}, `haler lock` pins that"
        ))
        .suggest(
            name.rsplit('.').next().unwrap_or(name),
            known.flat_map(|names| names.split(' ')),
        )
}

pub fn find_plugin(
    kind: &str,
    tables: &[&'static [Plugin]],
    name: &str,
) -> Result<&'static Plugin> {
    let all = || tables.iter().copied().flatten();
    all()
        .find(|plugin| is_named(name, plugin.names))
        .ok_or_else(|| unknown(kind, name, all().map(|plugin| plugin.names)))
}

#[derive(Clone, Default)]
pub struct Arguments {
    pub positional: Vec<Value>,
    pub named: Map,
}

pub struct Call<'r> {
    pub render: &'r Render<'r>,
    pub input: Value,
    pub positional: Vec<Value>,
    pub named: Map,
}

impl Plugin {
    pub fn apply(&self, render: &Render, input: Value, arguments: Arguments) -> Result<Value> {
        let result = self.prepare(render, input, arguments).and_then(|call| {
            (self.run)(&call)
                .map(|value| call.with_raw_bytes(value))
                .map_err(|cause| {
                    if cause.kind != ErrorKind::Other || cause.origin.is_known() {
                        return cause;
                    }
                    let name = self.names.split(' ').next().unwrap_or_default();
                    failed(&format!("'{name}'"), cause)
                })
        });
        defer_undefined(result)
    }

    fn prepare<'r>(
        &self,
        render: &'r Render<'r>,
        input: Value,
        arguments: Arguments,
    ) -> Result<Call<'r>> {
        let Arguments {
            mut positional,
            mut named,
        } = arguments;
        let shape = |value: Value| {
            render.taint_by_scalar(&value);
            render.view(value)
        };
        let prepare = |value: Value| match self.needs {
            Needs::Nothing => Ok(value),
            Needs::Shape => shape(value),
            Needs::Entries => render.settle(&shape(value)?, Settle::Tolerant),
            Needs::Contents => render.consume(&value),
        };
        let input = prepare(input)?;
        if matches!(self.needs, Needs::Entries | Needs::Contents) {
            for argument in positional.iter_mut().chain(named.values_mut()) {
                *argument = prepare(std::mem::take(argument))?;
            }
        }
        Ok(Call {
            render,
            input,
            positional,
            named,
        })
    }
}

/// A plugin's own words may quote its input, so they become the detail, which a secret withholds.
pub fn failed(what: &str, mut cause: Error) -> Error {
    if cause.is_from_lookup {
        return cause;
    }
    cause.fields.clear();
    cause.detail = Some(cause.to_value().text().into());
    cause.message = format!("{what} failed");
    cause
}

impl Call<'_> {
    /// The input as text, as Python's `str` gives it.
    pub fn text(&self) -> Cow<'_, str> {
        file::text_of(&self.input)
    }

    /// Gives back the bytes that [`Call::text`] has passed on as text.
    fn with_raw_bytes(&self, result: Value) -> Value {
        if matches!(self.input.data(), Data::Bytes(_)) {
            result.map_leaves(&mut file::with_raw_bytes)
        } else {
            file::with_raw_bytes(result)
        }
    }

    /// Text that was made from marked text is marked too.
    pub fn as_marked(&self, text: String) -> Value {
        Value::from(text).shaped(if self.input.shape() == Shape::Markup {
            Shape::Markup
        } else {
            Shape::Plain
        })
    }

    /// The input, which must be text.
    pub fn string(&self) -> Result<&str> {
        self.input
            .as_str()
            .ok_or_else(|| Error::new(format!("expected str, not {}", self.input.type_name())))
    }

    /// A path of the controller, made absolute. An empty one names nothing.
    pub fn path(&self, text: &str) -> PathBuf {
        if text.is_empty() {
            PathBuf::new()
        } else {
            self.render
                .templar
                .scope
                .controller()
                .identity()
                .directory
                .join(text)
        }
    }

    pub fn items(&self) -> Result<Vec<Value>> {
        self.render.items(&self.input)
    }

    /// Binds the arguments to parameters with these names, by position or by name.
    pub fn bind<const N: usize>(&self, names: [&'static str; N]) -> Result<[Arg<'_>; N]> {
        if self.positional.len() > N {
            bail!(
                "it takes at most {N} arguments, and got {}",
                self.positional.len()
            );
        }
        self.bind_from(&self.positional, names)
    }

    /// Binds the named arguments alone, for a plugin that takes any number of positional ones.
    pub fn options<const N: usize>(&self, names: [&'static str; N]) -> Result<[Arg<'_>; N]> {
        self.bind_from(&[], names)
    }

    fn bind_from<'v, const N: usize>(
        &'v self,
        positional: &'v [Value],
        names: [&'static str; N],
    ) -> Result<[Arg<'v>; N]> {
        let open = &names[positional.len()..];
        if let Some(stray) = self
            .named
            .keys()
            .map(Value::text)
            .find(|key| !open.contains(&&**key))
        {
            return Err(
                Error::new(format!("got an unexpected keyword argument '{stray}'"))
                    .suggest(&stray, open.iter().copied()),
            );
        }
        Ok(std::array::from_fn(|index| {
            Arg::new(
                names[index],
                positional
                    .get(index)
                    .or_else(|| self.named.get(names[index])),
            )
        }))
    }
}

#[derive(Clone, Copy)]
pub struct Arg<'v> {
    name: &'static str,
    pub given: Option<&'v Value>,
}

impl<'v> Arg<'v> {
    pub fn new(name: &'static str, given: Option<&'v Value>) -> Arg<'v> {
        Arg { name, given }
    }

    /// `None` also when it is `none`.
    pub fn value(self) -> Option<&'v Value> {
        self.given.filter(|value| !value.is_null())
    }

    pub fn required(self) -> Result<&'v Value> {
        self.given
            .ok_or_else(|| Error::new(format!("missing the required argument '{}'", self.name)))
    }

    pub fn or(self, default: impl Into<Value>) -> Value {
        self.given.map_or_else(|| default.into(), Value::clone)
    }

    pub fn text(self) -> Result<Cow<'v, str>> {
        self.required().map(file::text_of)
    }

    pub fn text_or(self, default: &'v str) -> Cow<'v, str> {
        self.value().map_or(default.into(), Value::text)
    }

    pub fn flag(self, default: bool) -> bool {
        self.given.map_or(default, |value| {
            value.to_bool().unwrap_or_else(|| value.is_truthy())
        })
    }

    pub fn optional_int(self) -> Result<Option<i64>> {
        let invalid = || {
            Error::new(format!(
                "{} must be an integer, and has an invalid value",
                self.name
            ))
        };
        self.value()
            .map(|value| value.to_int().ok_or_else(invalid))
            .transpose()
    }

    pub fn int_or(self, default: i64) -> Result<i64> {
        Ok(self.optional_int()?.unwrap_or(default))
    }

    /// For offsets among IPv6 addresses.
    pub fn wide_int(self) -> Result<i128> {
        self.text()?.parse().or_else(|_| self.int().map(i128::from))
    }

    pub fn int(self) -> Result<i64> {
        self.required()?;
        self.int_or(0)
    }
}
