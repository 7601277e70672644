//! Filters, tests and lookups that are not native, and what such a plugin may ask about the run.

use std::path::Path;

use super::call::{Arguments, Plugin, failed};
use super::object::defer_undefined;
use super::render::Render;
use super::{Scope, Templar, filters, lookups, predicates};
use crate::map;
use crate::python::{self, Caller, Kind, Plugins};
use crate::secrets::Keyring;
use crate::system::Host;
use crate::value::{Data, ErrorKind, Grade, Map, Result, Value};

/// Fails unless haler has a plugin of its own of this kind and name.
pub fn find_native(kind: Kind, name: &str) -> Result<()> {
    match kind {
        Kind::Filter | Kind::Test => filter_or_test(kind, name).map(drop),
        _ => lookups::find(name).map(drop),
    }
}

pub(super) fn filter_or_test(kind: Kind, name: &str) -> Result<&'static Plugin> {
    if kind == Kind::Filter {
        filters::find(name)
    } else {
        predicates::find(name)
    }
}

pub fn has_plugin(plugins: &Plugins, kind: Kind, name: &str) -> bool {
    find_native(kind, name).is_ok() || plugins.may_have(kind, name)
}

/// A filter or a test, by its name.
pub(super) enum Chosen<'a> {
    Native(&'static Plugin),
    Python(&'a Plugins, Kind, &'a str),
}

impl<'a> Chosen<'a> {
    pub fn named(scope: &'a dyn Scope, kind: Kind, name: &'a str) -> Result<Chosen<'a>> {
        let native = filter_or_test(kind, name);
        match in_python(scope, kind, name, native.is_ok()) {
            Some(plugins) => Ok(Chosen::Python(plugins, kind, name)),
            None => native.map(Chosen::Native),
        }
    }

    pub fn apply(&self, render: &Render, input: Value, arguments: Arguments) -> Result<Value> {
        let (plugins, kind, name) = match *self {
            Chosen::Native(plugin) => return plugin.apply(render, input, arguments),
            Chosen::Python(plugins, kind, name) => (plugins, kind, name),
        };
        let call = || {
            let positional = [input]
                .iter()
                .chain(&arguments.positional)
                .map(|value| render.consume(value))
                .collect::<Result<Value>>()?;
            let named = render.consume(&arguments.named.into())?;
            // Trusted text is of a type of its own in Python, which only ansible-core's own plugins expect.
            let plain = |value: Value| {
                if name.starts_with("ansible._") {
                    value
                } else {
                    value.untrusted()
                }
            };
            let request = map! { "kind" => kind.to_string(), "positional" => plain(positional), "named" => plain(named) };
            render.call_python(plugins, kind, name, "apply", request)
        };
        defer_undefined(call())
    }
}

/// The plugins, if the name is Python's to run. As in Ansible, the repository's own comes before a built-in one.
pub(super) fn in_python<'a>(
    scope: &'a dyn Scope,
    kind: Kind,
    name: &str,
    is_native: bool,
) -> Option<&'a Plugins> {
    scope.plugins().filter(|plugins| {
        if is_native {
            plugins.find_own(kind, name).is_some()
        } else {
            plugins.may_have(kind, name)
        }
    })
}

impl Render<'_> {
    pub(super) fn call_python(
        &self,
        plugins: &Plugins,
        kind: Kind,
        name: &str,
        function: &str,
        request: Map,
    ) -> Result<Value> {
        let what = format!("the {kind} {name}");

        match plugins.call(&what, function, request.with("name", name), self) {
            Ok(value) if kind != Kind::Test && python::gives_secrets(name) => {
                let value = value.secret();
                self.taint(&value);
                Ok(value)
            }
            Err(cause) if cause.is(ErrorKind::Other) && cause.hint.is_none() => {
                let mut error = failed(&what, cause);
                error.is_from_lookup = true;
                Err(error)
            }
            other => other,
        }
    }
}

/// What a plugin reads flows into its result, and marks that.
impl Caller for Render<'_> {
    fn answer(&self, question: &str, details: &Value) -> Result<Value> {
        let answer = self.templar.answer(question, details)?;
        let answer = match self.consume(&answer) {
            // One that lists all variables must not fail on those that cannot be rendered yet.
            Err(error) if error.is(ErrorKind::Undefined) => answer,
            resolved => resolved?,
        };
        self.taint(&answer);
        Ok(answer)
    }
}

/// Variables are given as they were written, as an action plugin has them in Ansible.
impl Caller for Templar<'_> {
    fn answer(&self, question: &str, details: &Value) -> Result<Value> {
        let name = details.get("name").map(Value::text).unwrap_or_default();
        let host = details
            .get("host")
            .and_then(Value::as_str)
            .and_then(|host| self.scope.host(host));
        match (question, host) {
            ("variable", Some(host)) => {
                let templar = Templar::new(&*host);
                let found = host
                    .var(&name)?
                    .map(|value| templar.resolve(&value).or_else(|_| templar.opened(value)));
                Ok(Value::from_iter(found.transpose()?))
            }
            ("variable", None) if details.get("is_resolved").is_some_and(Value::is_truthy) => {
                Ok(Value::from_iter(self.var(&name)?))
            }
            ("variable", None) => Ok(Value::from_iter(
                self.unresolved(&name)?
                    .map(|value| self.opened(value))
                    .transpose()?,
            )),
            ("names", Some(host)) => Ok(host.names().into()),
            ("names", None) => Ok(self.names().into()),
            ("folder", _) => Ok(self.scope.search_path().pop().into()),
            ("hosts", _) => Ok(self.scope.hosts().into()),
            ("has_host", _) => Ok(self.scope.host(&name).is_some().into()),
            _ => self.scope.keyring().answer(question, details),
        }
    }
}

impl Templar<'_> {
    /// The value with its `!vault` parts decrypted, and its templates as they are.
    fn opened(&self, value: Value) -> Result<Value> {
        let mut fault = None;
        let opened = value.map_leaves(&mut |leaf| match leaf.data() {
            Data::Sealed(_) => self
                .resolve(&leaf)
                .map_err(|error| fault = Some(error))
                .unwrap_or_default(),
            _ => leaf,
        });
        fault.map_or(Ok(opened), Err)
    }
}

/// For the files that a plugin reads, which may be encrypted.
impl Caller for Keyring {
    fn answer(&self, question: &str, details: &Value) -> Result<Value> {
        let path = Path::new(
            details
                .get("path")
                .and_then(Value::as_str)
                .unwrap_or_default(),
        );
        match question {
            "is_encrypted" => {
                Ok(crate::secrets::is_encrypted(&Host::local().read_range(path, 0, 1024)?).into())
            }
            "read" => {
                let plain = self.read(path)?;
                let content = Value::from(Data::Bytes(plain.bytes.into()));
                let content = if plain.secret {
                    content.marked_whole(Grade::Credential)
                } else {
                    content
                };
                Ok(map! { "content" => content, "is_secret" => plain.secret }.into())
            }
            _ => python::unanswered(question),
        }
    }
}
