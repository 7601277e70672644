//! The variables at one task, as far as they can be known with no node. Reading any other is an error.

use std::collections::HashSet;
use std::path::PathBuf;

use super::Reach;
use crate::bail;
use crate::run::scope::View;
use crate::secrets::Keyring;
use crate::template::{Scope, Templar};
use crate::value::{Result, Value};

#[derive(Clone, Copy)]
pub(super) struct Knowledge<'a> {
    pub view: &'a View<'a>,
    /// Variables that only the run knows, such as those that are registered.
    pub unknown: &'a HashSet<String>,
    /// Nothing counts as known but the system's family, which holds for all its versions.
    pub only_family: bool,
}

impl Knowledge<'_> {
    pub fn resolve(&self, value: &Value) -> Option<Value> {
        Templar::new(self).resolve(value).ok()
    }

    /// How far a task with these conditions is reached.
    pub fn reach(&self, conditions: &[&Value]) -> Reach {
        let by_family = Knowledge {
            only_family: true,
            ..*self
        };
        let reach = |condition: &&Value| match (by_family.holds(condition), self.holds(condition)) {
            (Some(false), _) => Reach::Never,
            (_, Some(false)) => Reach::Off,
            (_, Some(true)) => Reach::Certain,
            (_, None) => Reach::Maybe,
        };
        conditions.iter().map(reach).min().unwrap_or(Reach::Certain)
    }

    fn holds(&self, condition: &Value) -> Option<bool> {
        // A fact that the sample lacks would pass for one that is not defined.
        let names_known_fact = |rest: &str| {
            let key = rest
                .trim_start_matches(['.', '[', '\'', '"'])
                .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
                .next();
            self.knows_fact(&format!("ansible_{}", key.unwrap_or_default()))
        };
        if !condition
            .text()
            .split("ansible_facts")
            .skip(1)
            .all(names_known_fact)
        {
            return None;
        }
        Templar::new(self).condition(condition).ok()
    }

    fn knows_fact(&self, name: &str) -> bool {
        if self.only_family {
            return ["ansible_system", "ansible_os_family"].contains(&name);
        }
        self.view
            .at
            .learned
            .is_some_and(|learned| learned.facts().contains_key(name))
    }
}

impl Scope for Knowledge<'_> {
    fn var(&self, name: &str) -> Result<Option<Value>> {
        let is_fact = name == "ansible_facts" || self.knows_fact(name);
        let is_local = self
            .view
            .at
            .locals
            .is_some_and(|locals| locals.contains_key(name));
        if !is_fact && (self.only_family || self.unknown.contains(name) && !is_local) {
            bail!("only the run knows {name}");
        }
        match self.view.var(name)? {
            None if name.starts_with("ansible_") => bail!("only the node knows {name}"),
            found => Ok(found),
        }
    }

    fn names(&self) -> Vec<String> {
        // It only serves hints, which nobody reads here.
        Vec::new()
    }

    fn hosts(&self) -> Vec<String> {
        self.view.hosts()
    }

    fn host(&self, _name: &str) -> Option<Box<dyn Scope + '_>> {
        None
    }

    fn search_path(&self) -> Vec<PathBuf> {
        self.view.search_path()
    }

    fn keyring(&self) -> &Keyring {
        self.view.keyring()
    }

    fn is_static(&self) -> bool {
        true
    }

    fn setting(&self, name: &str) -> Option<Value> {
        self.view.setting(name)
    }

    fn task_folder(&self) -> &str {
        self.view.task_folder()
    }
}
