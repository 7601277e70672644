//! From a task's action to what does its work: a native module, another module, or an action plugin.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::FreeForm;
use crate::python::{Found, Kind, Plugins, split};
use crate::system::Host;
use crate::value::{Error, Origin};

/// The native modules, by full name.
pub type Catalogue = HashMap<&'static str, FreeForm>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ModuleRef {
    Native(&'static str),
    /// It runs as a process of its own.
    Outside(Arc<Found>),
    /// An action plugin, and the task's own name: that of its module, if it has one.
    Action(Arc<Found>, String),
    Missing(String),
}

impl ModuleRef {
    pub fn name(&self) -> &str {
        match self {
            ModuleRef::Native(name) => name,
            ModuleRef::Outside(found) => &found.name,
            ModuleRef::Action(_, name) | ModuleRef::Missing(name) => name,
        }
    }
}

pub struct Library {
    native: Catalogue,
    by_short_name: HashMap<&'static str, &'static str>,
    pub plugins: Arc<Plugins>,
    /// Those in which a role or a playbook has been looked for.
    pub collections_asked: Mutex<BTreeSet<String>>,
}

impl Library {
    pub fn new(native: Catalogue, plugins: Arc<Plugins>) -> Library {
        let by_short_name = native
            .keys()
            .map(|name| (name.rsplit('.').next().unwrap_or(name), *name))
            .collect();
        Library {
            native,
            by_short_name,
            plugins,
            collections_asked: Mutex::default(),
        }
    }

    /// Takes in what lies beside a playbook.
    pub fn add_playbook_folder(&self, folder: &Path) {
        if Host::local().is_dir(folder.join("collections")) {
            self.plugins
                .add_collections(&folder.join("collections"), true);
        }
        self.plugins.add_beside(folder);
    }

    /// The folder of the collection `namespace.name`, for its roles and playbooks.
    pub fn collection(&self, name: &str) -> Option<PathBuf> {
        self.collections_asked.lock().insert(name.into());
        self.plugins.collection(name)
    }

    pub fn free_form(&self, module: &ModuleRef) -> FreeForm {
        // The repository's own plugin for `command` takes the same line.
        let name = self
            .by_short_name
            .get(module.name())
            .copied()
            .unwrap_or(module.name());
        self.native.get(name).copied().unwrap_or(FreeForm::None)
    }

    pub fn resolve(&self, name: &str, collections: &[String]) -> ModuleRef {
        self.resolve_among(true, name, collections)
    }

    /// For an action plugin, which calls the module of its own name.
    pub fn resolve_module(&self, name: &str, collections: &[String]) -> ModuleRef {
        self.resolve_among(false, name, collections)
    }

    /// The collection's own of a native module, which may have more parameters.
    pub fn original(&self, native: &str) -> Option<ModuleRef> {
        if native.starts_with("ansible.builtin.") {
            return None;
        }
        let module = self
            .plugins
            .redirects(Kind::Module, native)
            .find_map(|name| self.plugins.find_in_collection(Kind::Module, &name));
        with_action(module, self.plugins.find(Kind::Action, native))
    }

    fn resolve_among(&self, takes_actions: bool, name: &str, collections: &[String]) -> ModuleRef {
        let native = |short: &str| {
            self.by_short_name
                .get(short)
                .map(|name| ModuleRef::Native(name))
        };
        let within = |collection: &str, short: &str| {
            self.in_collection(takes_actions, &format!("{collection}.{short}"))
        };
        // Modules that once came with Ansible are still called by their short names, or as `ansible.builtin`.
        let builtin = |short: &str| {
            native(short)
                .or_else(|| within("ansible.builtin", short))
                .or_else(|| {
                    self.former_homes()
                        .iter()
                        .find_map(|collection| within(collection, short))
                })
        };
        let legacy = |short: &str| {
            let action = if takes_actions {
                self.plugins.find_own(Kind::Action, short)
            } else {
                None
            };
            with_action(self.plugins.find_own(Kind::Module, short), action)
                .or_else(|| builtin(short))
        };
        let found = match split(name) {
            Some(("ansible.legacy", short)) => legacy(short),
            Some(("ansible.builtin", short)) => builtin(short),
            Some(_) => self.in_collection(takes_actions, name),
            None => collections
                .iter()
                .find_map(|collection| within(collection, name))
                .or_else(|| legacy(name)),
        };
        found.unwrap_or_else(|| ModuleRef::Missing(name.into()))
    }

    fn former_homes(&self) -> Vec<String> {
        let first = ["ansible.posix", "community.general", "amazon.aws"].map(String::from);
        first
            .into_iter()
            .chain(self.plugins.collections_in("community"))
            .collect()
    }

    fn in_collection(&self, takes_actions: bool, name: &str) -> Option<ModuleRef> {
        let mut module = None;
        let mut named_action = None;
        for name in self.plugins.redirects(Kind::Module, name) {
            if let Some((name, _)) = self.native.get_key_value(&*name) {
                return Some(ModuleRef::Native(name));
            }
            named_action =
                named_action.or_else(|| self.plugins.routed(Kind::Module, &name, "action_plugin"));
            module = self
                .plugins
                .find_in_collection(Kind::Module, &name)
                .or(module);
        }
        let actions = [
            named_action.as_deref(),
            Some(name),
            module.as_ref().map(|module| &*module.name),
        ];
        let action = if takes_actions {
            actions
                .into_iter()
                .flatten()
                .find_map(|name| self.plugins.find(Kind::Action, name))
        } else {
            None
        };
        // A name that is itself redirected to an action is that action, whatever module it has.
        let is_redirected = named_action.is_none()
            && action.is_some()
            && self
                .plugins
                .routed(Kind::Action, name, "redirect")
                .is_some();
        with_action(if is_redirected { None } else { module }, action)
    }

    pub fn missing(&self, name: &str, origin: Origin) -> Error {
        let (collection, short) = split(name).unwrap_or(("ansible.builtin", name));
        let is_bare = matches!(collection, "ansible.builtin" | "ansible.legacy");
        let hint = if is_bare {
            "check its spelling and indentation; if it is not native, `haler lock` pins the collection that has it".into()
        } else if self.plugins.collection(collection).is_some() {
            format!("check its spelling, and the version of {collection}")
        } else {
            format!(
                "it is not native: run `haler lock`, after adding {collection} to requirements.yml if the ansible package lacks it"
            )
        };
        // A slip of the hand mostly spares the first letter, and the collection.
        let alike = self.by_short_name.iter().filter(|(known, full)| {
            known.get(..1) == short.get(..1) && (is_bare || full.starts_with(collection))
        });
        Error::parse(format!("couldn't resolve module/action '{name}'"), origin)
            .hint(hint)
            .suggest(short, alike.map(|(known, _)| *known))
    }
}

fn with_action(module: Option<Found>, action: Option<Found>) -> Option<ModuleRef> {
    match action {
        Some(action) => {
            let name = module.as_ref().unwrap_or(&action).name.clone();
            Some(ModuleRef::Action(action.into(), name))
        }
        None => module.map(|module| ModuleRef::Outside(module.into())),
    }
}
