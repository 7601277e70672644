//! Lookups: `lookup()`, `query()` and `with_NAME`. They run on the controller, and what they find is data.

mod files;
mod hashi_vault;
pub mod ini;
mod lists;
mod passwords;
mod url;
mod variables;

use super::call::{Arg, Call, failed, is_named, unknown};
use super::python::in_python;
use super::render::{Render, Settle};
use crate::bail;
use crate::map;
use crate::python::Kind;
use crate::value::{Error, ErrorKind, Grade, Map, Result, Value};

/// These read no more than the repository.
const STATIC: [&str; 4] = ["first_found", "fileglob", "vars", "varnames"];

pub struct Lookup {
    /// Its names, parted by spaces.
    names: &'static str,
    /// Whether it only rearranges its terms, so that each keeps its own marks.
    rearranges: bool,
    run: fn(&Query) -> Result<Vec<Value>>,
}

impl Lookup {
    const fn reading(names: &'static str, run: fn(&Query) -> Result<Vec<Value>>) -> Lookup {
        Lookup {
            names,
            rearranges: false,
            run,
        }
    }

    const fn rearranging(names: &'static str, run: fn(&Query) -> Result<Vec<Value>>) -> Lookup {
        Lookup {
            names,
            rearranges: true,
            run,
        }
    }

    pub fn name(&self) -> &'static str {
        self.names.split(' ').next().unwrap_or_default()
    }

    fn query(
        &self,
        render: &Render,
        terms: Value,
        options: &Map,
        folder: &str,
    ) -> Result<Vec<Value>> {
        // `first_found` passes over undefined terms, and a `default` may be undefined.
        let how = if self.names == "first_found" {
            Settle::Tolerant
        } else {
            Settle::Strict
        };
        let terms = render.settle(&render.view(terms)?, how)?;
        if !self.rearranges {
            render.taint(&terms);
        }
        let settled = |(name, value): (&Value, &Value)| match name.as_str() {
            Some("default" | "template_vars") => {
                Ok((name.clone(), render.settle(value, Settle::Tolerant)?))
            }
            _ => Ok((name.clone(), render.consume(value)?)),
        };
        let options = options.iter().map(settled).collect::<Result<_>>()?;
        (self.run)(&Query {
            render,
            terms: terms.one_or_many(),
            options,
            folder,
        })
        .map_err(|cause| match cause.kind {
            ErrorKind::Other => {
                let mut error = failed(&format!("The lookup '{}'", self.name()), cause);
                error.is_from_lookup = true;
                error
            }
            _ => cause,
        })
    }
}

pub fn find(name: &str) -> Result<&'static Lookup> {
    let all = || {
        [
            lists::LOOKUPS,
            files::LOOKUPS,
            variables::LOOKUPS,
            passwords::LOOKUPS,
            url::LOOKUPS,
            hashi_vault::LOOKUPS,
        ]
        .into_iter()
        .flatten()
    };
    all()
        .find(|lookup| is_named(name, lookup.names))
        .ok_or_else(|| unknown("lookup", name, all().map(|lookup| lookup.names)))
}

#[derive(Clone)]
pub struct Query<'q> {
    render: &'q Render<'q>,
    terms: &'q [Value],
    options: Map,
    /// Where the task's module keeps its files.
    folder: &'q str,
}

impl Query<'_> {
    fn option(&self, name: &'static str) -> Arg<'_> {
        Arg::new(name, self.options.get(name))
    }

    /// Looks up each term, which must be text.
    fn each(&self, look_up: impl Fn(&str) -> Result<Vec<Value>>) -> Result<Vec<Value>> {
        let one = |term: &Value| match term.as_str() {
            Some(text) => look_up(text),
            None => bail!("a term must be 'str' not '{}'", term.type_name()),
        };
        Ok(self
            .terms
            .iter()
            .map(one)
            .collect::<Result<Vec<_>>>()?
            .concat())
    }

    /// Reads a term such as `key file=a.csv col=2`: its bare words, and this query with its options added.
    fn inline(&self, term: &str, known: &[&str]) -> Result<(String, Self)> {
        let mut words = Vec::new();
        let mut query = self.clone();
        let mut quote = None;
        let parts = term.split(|letter: char| {
            quote = if quote == Some(letter) {
                None
            } else {
                quote.or(Some(letter).filter(|letter| "'\"".contains(*letter)))
            };
            quote.is_none() && letter.is_whitespace()
        });
        for part in parts.filter(|part| !part.is_empty()) {
            match part.split_once('=') {
                Some((name, value)) if known.contains(&name) => {
                    let bare = ['\'', '"']
                        .into_iter()
                        .find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
                    query
                        .options
                        .set(name, super::unescape_argument(bare.unwrap_or(value)));
                }
                Some((name, _)) => {
                    return Err(Error::new(format!("'{name}' is not a valid option"))
                        .suggest(name, known.iter().copied()));
                }
                None => words.push(part),
            }
        }
        Ok((words.join(" "), query))
    }

    /// A file of the controller, decrypted if it is encrypted.
    fn read(&self, name: &str) -> Result<Vec<u8>> {
        let templar = self.render.templar;
        let plain = templar
            .scope
            .keyring()
            .read(&templar.find_file("files", name)?)?;
        if plain.secret {
            self.render
                .taint(&Value::from_bytes(plain.bytes.clone()).marked_whole(Grade::Credential));
        }
        Ok(plain.bytes)
    }
}

/// `lookup()`, or with `wants_list` `query()`.
pub fn call(call: &Call, wants_list: bool) -> Result<Value> {
    let Some((name, terms)) = call.positional.split_first() else {
        bail!("it needs the name of a lookup")
    };
    let render = call.render;
    let mut options = call.named.clone();
    let wants_list = wants_list
        | options
            .take("wantlist")
            .is_some_and(|flag| flag.is_truthy());
    let errors = options.take("errors").unwrap_or_default();
    options.take("allow_unsafe");
    let name = render.consume(name)?;
    exists(render, &name.text())?;
    let found = match (
        query(
            &name.text(),
            render,
            terms.iter().collect(),
            &options,
            render.templar.scope.task_folder(),
        ),
        errors.as_str(),
    ) {
        (Err(error), Some(how @ ("ignore" | "warn")))
            if matches!(error.kind, ErrorKind::Other | ErrorKind::Secret) =>
        {
            if how == "warn" {
                crate::report::warn(&error.secret_if(render.is_tainted()).to_string());
            }
            return Ok(if wants_list {
                Vec::<Value>::new().into()
            } else {
                Value::NULL
            });
        }
        (found, _) => found?,
    };
    Ok(match &found[..] {
        [only] if !wants_list => only.clone(),
        [_, ..] if !wants_list && found.iter().all(|item| item.as_str().is_some()) => {
            Value::from(super::methods::text::join(&found, ",")?).derived_from(&found, &[])
        }
        _ => found.into(),
    })
}

pub fn for_loop(render: &Render, name: &str, terms: &Value, folder: &str) -> Result<Value> {
    let terms = render.view(render.force(terms)?)?;
    let terms = if terms.is_list() {
        terms
    } else {
        vec![terms].into()
    };
    exists(render, name)?;
    query(name, render, terms, &Map::new(), folder).map(Value::from)
}

/// Fails for an unknown name, which `errors='ignore'` does not excuse.
fn exists(render: &Render, name: &str) -> Result<()> {
    find(name).map(drop).or_else(|error| {
        in_python(render.templar.scope, Kind::Lookup, name, false)
            .map(drop)
            .ok_or(error)
    })
}

/// Whether the native lookup can work with these options.
pub fn takes(name: &str, options: &Map) -> bool {
    !hashi_vault::LOOKUPS
        .iter()
        .any(|lookup| is_named(name, lookup.names))
        || hashi_vault::takes(options)
}

fn query(
    name: &str,
    render: &Render,
    terms: Value,
    options: &Map,
    folder: &str,
) -> Result<Vec<Value>> {
    let scope = render.templar.scope;
    let native = find(name);
    let is_native = native.is_ok() && takes(name, options);
    if scope.is_static()
        && !native
            .as_ref()
            .is_ok_and(|lookup| lookup.rearranges || STATIC.contains(&lookup.name()))
    {
        bail!("only the node can look this up");
    }
    let Some(plugins) = in_python(scope, Kind::Lookup, name, is_native) else {
        return native?.query(render, terms, options, folder);
    };
    let request = map! { "terms" => render.consume(&terms)?, "options" => render.consume(&options.clone().into())? };
    Ok(render
        .call_python(plugins, Kind::Lookup, name, "lookup", request)?
        .one_or_many()
        .into())
}
