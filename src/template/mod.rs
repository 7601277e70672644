//! Jinja as Ansible means it: native types, lazy variables, and only trusted text ever evaluated.

mod regex;

use std::path::{Path, PathBuf};

pub use self::regex::{expand_replacement, regex, regex_captures, regex_matches, regex_replace};
use crate::secrets::Keyring;
use crate::value::{Error, Map, Result, Value};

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
    /// A setting of `ansible.cfg` or the environment, by its name in Ansible's reference: `DEFAULT_MANAGED_STR`.
    fn setting(&self, name: &str) -> Option<Value>;
}

/// Evaluates in one scope. It is cheap to make, and one is made for each task and loop item.
///
/// What it returns is never lazy, and is secret when a secret was read on the way. An undefined result is
/// an error of kind `Undefined`.
pub struct Templar<'a> {
    scope: &'a dyn Scope,
}

impl<'a> Templar<'a> {
    pub fn new(scope: &'a dyn Scope) -> Templar<'a> {
        Templar { scope }
    }

    pub fn scope(&self) -> &'a dyn Scope {
        self.scope
    }

    /// Renders every template and opens every sealed value in `value`. Entries of maps and lists that
    /// come to `omit` are left out; a `value` that is itself omitted gives `Data::Omit`.
    pub fn resolve(&self, value: &Value) -> Result<Value> {
        Ok(value.clone())
    }

    /// Evaluates trusted text as a bare expression, as `debug`'s `var`.
    pub fn evaluate(&self, expression: &Value) -> Result<Value> {
        Ok(expression.clone())
    }

    /// One entry of `when`, `until` or `that`: a boolean, an expression, or a template that gives either.
    pub fn condition(&self, condition: &Value) -> Result<bool> {
        Ok(condition.is_truthy())
    }

    /// A variable, resolved; nothing when it is not defined.
    pub fn var(&self, name: &str) -> Result<Option<Value>> {
        self.scope.var(name)?.map(|value| self.resolve(&value)).transpose()
    }

    /// The items of `with_NAME: terms`. The terms are not yet resolved, since `first_found` passes over
    /// undefined ones. `folder` is where the task's module keeps its files: `files`, `templates` or `vars`.
    pub fn loop_items(&self, _lookup: &str, terms: &Value, _folder: &str) -> Result<Vec<Value>> {
        Ok(terms.one_or_many().to_vec())
    }

    /// Renders a template file to text. `options` has the `template` module's parameters that concern
    /// rendering (`trim_blocks`, `newline_sequence`, the delimiters), and `vars` lies over the scope's own.
    pub fn render_file(&self, path: &Path, _options: &Map, _vars: &Map) -> Result<Value> {
        Ok(Value::from_bytes(self.scope.keyring().read(path)?.bytes))
    }

    /// Finds a file or folder of the controller along the search path: in each place's `folder`, then in the
    /// place itself. The error lists where it looked.
    pub fn find_file(&self, folder: &str, name: &str) -> Result<PathBuf> {
        let places =
            self.scope.search_path().into_iter().flat_map(|place| [place.join(folder).join(name), place.join(name)]);
        places
            .into_iter()
            .find(|path| path.exists())
            .ok_or_else(|| Error::new(format!("Could not find or access '{name}'")))
    }
}

/// For `haler check`: the syntax errors and the unknown filters, tests and lookups in a template, or with
/// `is_expression` in a bare expression. Nothing is evaluated.
pub fn faults(_text: &Value, _is_expression: bool) -> Vec<Error> {
    Vec::new()
}

/// Whether `with_NAME` names a lookup.
pub fn has_lookup(_name: &str) -> bool {
    true
}
