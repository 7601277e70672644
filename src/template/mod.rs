//! Jinja as Ansible means it: native types, lazy variables, and only trusted text ever evaluated.
//!
//! A template is parsed once, and evaluated over haler's own values with Python's rules.

mod call;
pub mod charset;
mod expression;
mod file;
mod filters;
mod format;
mod functions;
mod integers;
mod limits;
mod lookups;
mod methods;
mod object;
mod operators;
mod parser;
mod predicates;
mod python;
mod random;
mod regex;
mod render;
mod statement;
mod syntax;
mod time;
mod tree;
pub mod version;

use std::path::{Path, PathBuf};

use render::{Render, Settle, locate};
use statement::Output;
use syntax::{Dialect, Form};

pub use self::lookups::ini;
pub use self::python::{find_native, has_plugin};
pub use self::regex::{expand_replacement, regex, regex_captures, regex_matches, regex_replace};
pub use self::syntax::unescape_argument;
use crate::python::{Kind, Plugins};
use crate::secrets::Keyring;
use crate::system::Host;
use crate::value::{Data, Error, Map, Origin, Result, Shape, Value, has_template_syntax};

/// The variables that one host sees at one point of a run, and where its files are looked for.
pub trait Scope {
    /// A variable as it was defined. It may still be lazy.
    fn var(&self, name: &str) -> Result<Option<Value>>;
    /// The names of all variables, `hostvars` and `vars` aside: those two are the templar's own.
    fn names(&self) -> Vec<String>;
    /// The keys of `hostvars`.
    fn hosts(&self) -> Vec<String>;
    /// `hostvars[name]`. Its lazy values are resolved in it, and not in this scope.
    fn host(&self, name: &str) -> Option<Box<dyn Scope + '_>>;
    /// `ansible_search_path`: the roles' folders, the task file's, then the playbook's.
    fn search_path(&self) -> Vec<PathBuf>;
    fn keyring(&self) -> &Keyring;
    /// The Python plugins that templates may name.
    fn plugins(&self) -> Option<&Plugins> {
        None
    }

    /// Whether nothing may be read or run but the repository's own variables, as in `haler check`.
    fn is_static(&self) -> bool {
        false
    }

    /// The machine that filters, tests and lookups read.
    fn controller(&self) -> &Host {
        Host::local()
    }
    /// A setting of `ansible.cfg` or the environment, by its name in Ansible's reference: `DEFAULT_MANAGED_STR`.
    fn setting(&self, name: &str) -> Option<Value>;
    /// Whether the run only looks, so that a lookup must store nothing.
    fn is_check(&self) -> bool {
        false
    }
    /// Where the task's module keeps its files, for `first_found`: `files`, `templates` or `vars`.
    fn task_folder(&self) -> &str {
        "files"
    }
    /// The inventory's hosts that match a pattern, for the `inventory_hostnames` lookup.
    fn matching_hosts(&self, pattern: &str) -> Result<Vec<String>> {
        Ok(self
            .hosts()
            .into_iter()
            .filter(|host| pattern == "all" || host == pattern)
            .collect())
    }
}

/// Evaluates in one scope. It is cheap to make, and one is made for each task and loop item.
///
/// What it returns is never lazy, and is marked where a secret has flowed into it. An undefined result is
/// an error of kind `Undefined`.
#[derive(Clone, Copy)]
pub struct Templar<'a> {
    scope: &'a dyn Scope,
    /// Variables that lie over the scope's own.
    overlay: Option<&'a Map>,
    /// The template file that is being rendered.
    template: Option<&'a Path>,
}

impl<'a> Templar<'a> {
    pub fn new(scope: &'a dyn Scope) -> Templar<'a> {
        Templar {
            scope,
            overlay: None,
            template: None,
        }
    }

    pub fn scope(&self) -> &'a dyn Scope {
        self.scope
    }

    /// Renders every template and opens every sealed value in `value`. Entries of maps and lists that
    /// come to `omit` are left out; a `value` that is itself omitted gives `Data::Omit`.
    pub fn resolve(&self, value: &Value) -> Result<Value> {
        if !value.is_lazy() {
            return Ok(value.clone());
        }
        Render::bare(*self)
            .settle(value, Settle::Final)
            .map_err(|error| self.explained(error).at(value.origin()))
    }

    /// Evaluates trusted text as a bare expression, as `debug`'s `var`.
    pub fn evaluate(&self, expression: &Value) -> Result<Value> {
        self.resolve(&self.expression(expression, |_, value| Ok(value))?)
            .map_err(|error| error.at(expression.origin()))
    }

    /// One entry of `when`, `until` or `that`: a boolean, an expression, or a template that gives either.
    pub fn condition(&self, condition: &Value) -> Result<bool> {
        let origin = condition.origin();
        let text = condition.as_str().map(str::trim).unwrap_or_default();
        let is_template = condition.is_lazy()
            && (text.starts_with("{{") && text.ends_with("}}")
                || Dialect::of(Form::Expression).parse(text).is_err());
        let expression = if is_template {
            self.resolve(condition)?.at(origin)
        } else {
            condition.clone()
        };
        match expression.as_str().map(str::trim) {
            None if expression.is_null() => Ok(!is_template),
            None => Ok(expression.is_truthy()),
            Some("") => Ok(!is_template),
            Some("True" | "true") => Ok(true),
            Some("False" | "false") => Ok(false),
            Some(_) => Ok(self
                .expression(&expression, |render, value| {
                    Ok(render.truth(&value)?.into())
                })?
                .is_truthy()),
        }
    }

    /// A variable, resolved; `None` when it is not defined.
    pub fn var(&self, name: &str) -> Result<Option<Value>> {
        self.unresolved(name)?
            .map(|value| self.resolve(&value))
            .transpose()
    }

    /// The items of `with_NAME: terms`. The terms are not yet resolved, since `first_found` passes over
    /// undefined ones. `folder` is where the task's module keeps its files: `files`, `templates` or `vars`.
    pub fn loop_items(&self, lookup: &str, terms: &Value, folder: &str) -> Result<Vec<Value>> {
        let render = Render::bare(*self);
        let items = limits::descend(|| lookups::for_loop(&render, lookup, terms, folder));
        Ok(self
            .resolve(&render.conclude(items, terms.origin())?)?
            .into_list()
            .unwrap_or_default())
    }

    /// Finds a file or folder of the controller along the search path: in each place's `folder`, then in the
    /// place itself. The error lists where it looked.
    pub fn find_file(&self, folder: &str, name: &str) -> Result<PathBuf> {
        let places = self.places(folder, name);
        places
            .iter()
            .find(|path| path.exists())
            .cloned()
            .ok_or_else(|| {
                let searched: Vec<_> = places.iter().map(|path| path.to_string_lossy()).collect();
                let mut error = Error::new(format!("Could not find or access '{name}'"));
                error.errno = Some(libc::ENOENT);
                error.detail(format!(
                    "No such file or directory: {}",
                    searched.join(", ")
                ))
            })
    }

    fn places(&self, folder: &str, name: &str) -> Vec<PathBuf> {
        let name = Host::local()
            .expand_home(name)
            .unwrap_or_else(|| name.into());
        let mut places = indexmap::IndexSet::new();
        if name.starts_with('/') {
            places.insert(PathBuf::from(&name));
        }
        for place in self.scope.search_path() {
            places.extend([place.join(folder).join(&name), place.join(&name)]);
        }
        places.into_iter().collect()
    }

    fn unresolved(&self, name: &str) -> Result<Option<Value>> {
        if let Some(value) = self.overlay.and_then(|overlay| overlay.get(name)) {
            return Ok(Some(value.clone()));
        }
        match self
            .about_template(name)?
            .map_or_else(|| self.scope.var(name), |value| Ok(Some(value)))?
        {
            None if name == "ansible_managed" && self.template.is_some() => {
                self.managed_note().map(Some)
            }
            found => Ok(found),
        }
    }

    /// Hints at the variable that an undefined name may be a slip for. Only an error that is leaving is worth the search.
    fn explained(&self, error: Error) -> Error {
        let name = match &error.undefined {
            Some(name) if error.hint.is_none() => name.trim_matches('\'').to_owned(),
            _ => return error,
        };
        error.suggest(
            &name,
            self.names()
                .iter()
                .map(String::as_str)
                .filter(|known| *known != name),
        )
    }

    fn names(&self) -> Vec<String> {
        let mut names = self.scope.names();
        names.extend(
            self.overlay
                .into_iter()
                .flat_map(|overlay| overlay.keys())
                .map(|name| name.text().into()),
        );
        names
    }

    /// Renders trusted text. What is inside the result may still be lazy.
    fn render(&self, template: &Value) -> Result<Value> {
        let mut render = Render::bare(*self);
        render.mark_all(template.grade());
        let result = limits::descend(|| {
            render.run_text(&template.text(), template.origin(), |_, value| Ok(value))
        });
        let mut value = render.conclude(result.map(file::with_raw_bytes), template.origin())?;
        if value
            .as_str()
            .is_some_and(|made| made.len() > 1 && made.ends_with('/'))
            && render.has_read_nothing.get()
            && !template.text().ends_with('/')
        {
            value = value.shaped(Shape::CutShort);
        } else if matches!(value.shape(), Shape::Markup | Shape::Literal) {
            value = value.shaped(Shape::Plain);
        }
        Ok(if value.origin().is_known() {
            value
        } else {
            value.at(template.origin())
        })
    }

    fn expression(
        &self,
        source: &Value,
        finish: impl FnOnce(&Render, Value) -> Result<Value>,
    ) -> Result<Value> {
        let Data::Str(text) = source.data() else {
            return Ok(source.clone());
        };
        if !source.is_trusted() {
            return Err(Error::new("Encountered untrusted template or expression.")
                .hint("facts, command output and file contents are never evaluated: write the expression without {{ }}")
                .at(source.origin()));
        }
        let render = Render::new(*self, Dialect::of(Form::Expression));
        render.mark_all(source.grade());
        let result = limits::descend(|| {
            let mut out = Output::default();
            render.run_template(render.dialect.parse(text)?, Render::TOP, &mut out)?;
            finish(&render, out.into_value())
        });
        render
            .conclude(result, source.origin())
            .map_err(|error| self.explained(error))
    }
}

impl Render<'_> {
    /// Runs a template's text, header and all.
    fn run_text(
        &mut self,
        text: &str,
        origin: Origin,
        finish: impl FnOnce(&Render, Value) -> Result<Value>,
    ) -> Result<Value> {
        let body = self.dialect.read_header(text)?;
        let mut out = Output::default();
        let ran = self
            .dialect
            .parse(body)
            .and_then(|template| self.run_template(template, Render::TOP, &mut out));
        ran.map_err(|error| below_header(locate(error, origin), origin, body.len() < text.len()))?;
        let value = finish(self, out.into_value())?;
        // Jinja drops final newlines that Ansible then puts back.
        let Some(made) = value.as_str() else {
            return Ok(value);
        };
        let newline = self.dialect.newline();
        let written = body[body.trim_end_matches(['\r', '\n']).len()..]
            .matches('\n')
            .count();
        // It counts only line feeds, so under CRLF a file that ends with blank lines gains some.
        let missing = written.saturating_sub(made.len() - made.trim_end_matches('\n').len());
        Ok(if missing == 0 {
            value
        } else {
            value.excerpt(&(made.to_owned() + &newline.repeat(missing)))
        })
    }
}

/// A file's lines were counted from after its `#jinja2:` header.
fn below_header(mut error: Error, file: Origin, has_header: bool) -> Error {
    if has_header && file.line == 0 && error.origin.file == file.file {
        error.origin.line += 1;
    }
    error
}

/// What `haler check` can tell of a template without evaluating it.
#[derive(Default)]
pub struct Outline {
    pub variables: &'static [&'static str],
    pub plugins: Vec<PluginUse<'static>>,
}

pub struct PluginUse<'a> {
    pub kind: Kind,
    pub name: &'a str,
    pub origin: Origin,
    /// haler has it, with the options that are given here.
    pub is_native: bool,
}

/// Reads a template, or with `is_expression` a bare expression. A template file has a line of 0 in its origin.
pub fn outline(text: &Value, is_expression: bool, settings: &Map) -> Result<Outline> {
    let origin = text.origin();
    let source = text.as_str().unwrap_or_default();
    let is_expression = is_expression && !source.trim().is_empty() && !has_template_syntax(source);
    let form = if origin.line == 0 {
        Form::File
    } else {
        Form::Inline
    };
    let mut dialect = Dialect::of(if is_expression {
        Form::Expression
    } else {
        form
    })
    .with(settings);
    let placed = |error| {
        below_header(
            locate(error, origin),
            origin,
            source.starts_with("#jinja2:"),
        )
    };
    let template = dialect
        .read_header(source)
        .and_then(|body| dialect.parse(body));
    let template = template.map_err(|error| placed(error).secret_if(text.holds_credential()))?;
    let plugins = template.plugins.iter().map(|used| {
        let mut place = Error::new("");
        place.origin.line = used.line;
        let options = used.options.iter().cloned().collect();
        let is_native =
            find_native(used.kind, used.name).is_ok() && lookups::takes(used.name, &options);
        PluginUse {
            kind: used.kind,
            name: used.name,
            origin: placed(place).origin,
            is_native,
        }
    });
    Ok(Outline {
        variables: &template.variables,
        plugins: plugins.collect(),
    })
}

/// The variables and the lookups that a template names, for `haler check` to follow secrets by.
pub fn names_in(source: &str) -> Vec<&'static str> {
    let mut dialect = Dialect::of(Form::Inline);
    let Ok(template) = dialect
        .read_header(source)
        .and_then(|body| dialect.parse(body))
    else {
        return Vec::new();
    };
    let lookups = template
        .plugins
        .iter()
        .filter(|used| used.kind == Kind::Lookup)
        .filter_map(|used| Some(lookups::find(used.name).ok()?.name()));
    template.variables.iter().copied().chain(lookups).collect()
}
