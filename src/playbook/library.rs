//! From a module's name to the module: a native one, or a file in a `library/` or a collection.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexSet;
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use serde::{Deserialize, Serialize};

use super::FreeForm;
use crate::system::Host;
use crate::value::{Error, Origin, Value};
use crate::vars::Files;

const MAX_REDIRECTS: usize = 10;

/// The native modules, by full name.
pub type Catalogue = HashMap<&'static str, FreeForm>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ModuleRef {
    Native(&'static str),
    Outside(Arc<Outside>),
    Missing(String),
}

/// A module that runs as a process of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outside {
    /// The full name in a collection, else the short one.
    pub name: String,
    pub path: PathBuf,
}

impl ModuleRef {
    pub fn name(&self) -> &str {
        match self {
            ModuleRef::Native(name) => name,
            ModuleRef::Outside(module) => &module.name,
            ModuleRef::Missing(name) => name,
        }
    }
}

pub struct Library {
    native: Catalogue,
    by_short_name: HashMap<&'static str, &'static str>,
    found: RwLock<Found>,
    /// The `site-packages` with ansible-core, if the node has it. Its collections come after all others.
    pub ansible: Option<PathBuf>,
}

/// It grows as playbooks and roles are read.
#[derive(Default)]
struct Found {
    /// Folders that hold an `ansible_collections`, the first preferred.
    collections: IndexSet<PathBuf>,
    folders: IndexSet<PathBuf>,
    modules: HashMap<String, PathBuf>,
}

impl Library {
    pub fn new(native: Catalogue, collections_path: Vec<PathBuf>) -> Library {
        let by_short_name = native
            .keys()
            .map(|name| (name.rsplit('.').next().unwrap_or(name), *name))
            .collect();
        let root = |path: PathBuf| {
            if path.ends_with("ansible_collections") {
                path.parent().unwrap_or(&path).into()
            } else {
                path
            }
        };
        let found = Found {
            collections: collections_path.into_iter().map(root).collect(),
            ..Found::default()
        };
        Library {
            native,
            by_short_name,
            found: found.into(),
            ansible: None,
        }
    }

    fn found(&self) -> RwLockReadGuard<'_, Found> {
        self.found.read()
    }

    fn found_mut(&self) -> RwLockWriteGuard<'_, Found> {
        self.found.write()
    }

    /// Takes in what lies beside a playbook.
    pub fn add_playbook_folder(&self, folder: &Path) {
        if Host::local().is_dir(folder.join("collections")) {
            self.found_mut()
                .collections
                .shift_insert(0, folder.join("collections"));
        }
        self.add_modules(&folder.join("library"));
    }

    pub fn add_modules(&self, folder: &Path) {
        let mut found = self.found_mut();
        if found.folders.insert(folder.into()) {
            for (name, path) in modules_in(folder) {
                found.modules.entry(name).or_insert(path);
            }
        }
    }

    pub fn collection_roots(&self) -> Vec<PathBuf> {
        self.found()
            .collections
            .iter()
            .chain(&self.ansible)
            .cloned()
            .collect()
    }

    /// The `module_utils` beside each `library`.
    pub fn module_utils(&self) -> Vec<PathBuf> {
        self.found()
            .folders
            .iter()
            .map(|folder| folder.with_file_name("module_utils"))
            .filter(|path| Host::local().is_dir(path))
            .collect()
    }

    /// The folder of the collection `namespace.name`.
    pub fn collection(&self, name: &str) -> Option<PathBuf> {
        let (namespace, name) = name.split_once('.')?;
        let mut folders = self
            .collection_roots()
            .into_iter()
            .map(|root| root.join("ansible_collections").join(namespace).join(name));
        folders.find(|folder| Host::local().is_dir(folder))
    }

    /// A collection's redirects and action groups.
    pub fn runtime(&self, collection: &str, files: &Files) -> Option<Value> {
        let path = match collection {
            "ansible.builtin" => self
                .ansible
                .as_ref()?
                .join("ansible/config/ansible_builtin_runtime.yml"),
            _ => self.collection(collection)?.join("meta/runtime.yml"),
        };
        files.load(&path).ok()
    }

    pub fn is_action_plugin(&self, name: &str) -> bool {
        let in_collection = split(name).and_then(|(collection, short)| {
            Some(
                self.collection(collection)?
                    .join(format!("plugins/action/{short}.py")),
            )
        });
        let beside = |folder: &PathBuf| {
            folder
                .with_file_name("action_plugins")
                .join(format!("{name}.py"))
        };
        self.found()
            .folders
            .iter()
            .map(beside)
            .chain(in_collection)
            .any(|path| Host::local().is_file(path))
    }

    pub fn free_form(&self, module: &ModuleRef) -> FreeForm {
        self.native
            .get(module.name())
            .copied()
            .unwrap_or(FreeForm::None)
    }

    pub fn resolve(&self, name: &str, collections: &[String], files: &Files) -> ModuleRef {
        let outside = |path: &PathBuf, name: &str| {
            ModuleRef::Outside(Arc::new(Outside {
                name: name.into(),
                path: path.clone(),
            }))
        };
        let native = |short: &str| {
            self.by_short_name
                .get(short)
                .map(|name| ModuleRef::Native(name))
        };
        let legacy = |short: &str| {
            self.found()
                .modules
                .get(short)
                .map(|path| outside(path, short))
                .or_else(|| native(short))
        };
        // Modules that once came with Ansible are still called by their short names, or as `ansible.builtin`.
        let moved = |short: &str| {
            self.former_homes()
                .into_iter()
                .find_map(|collection| {
                    self.in_collection(&format!("{collection}.{short}"), files, 0)
                })
                .or_else(|| self.redirected("ansible.builtin", short, files, 0))
        };
        let found = match split(name) {
            Some(("ansible.legacy", short)) => legacy(short).or_else(|| moved(short)),
            Some(("ansible.builtin", short)) => native(short).or_else(|| moved(short)),
            Some(_) => self.in_collection(name, files, 0),
            None => {
                let listed = collections.iter().find_map(|collection| {
                    self.in_collection(&format!("{collection}.{name}"), files, 0)
                });
                listed.or_else(|| legacy(name)).or_else(|| moved(name))
            }
        };
        found.unwrap_or_else(|| ModuleRef::Missing(name.into()))
    }

    fn former_homes(&self) -> Vec<String> {
        let community = self.collection_roots().into_iter().flat_map(|root| {
            Host::local()
                .list(root.join("ansible_collections/community"))
                .unwrap_or_default()
        });
        let community = community.map(|entry| format!("community.{}", entry.path().display()));
        ["ansible.posix", "community.general", "amazon.aws"]
            .map(String::from)
            .into_iter()
            .chain(community)
            .collect()
    }

    fn in_collection(&self, name: &str, files: &Files, redirects: usize) -> Option<ModuleRef> {
        if let Some((name, _)) = self.native.get_key_value(name) {
            return Some(ModuleRef::Native(name));
        }
        let (collection, short) = split(name)?;
        let path = self
            .collection(collection)?
            .join("plugins/modules")
            .join(short.replace('.', "/"));
        if let Some(path) = ["py", "sh", ""]
            .iter()
            .map(|extension| path.with_extension(extension))
            .find(|path| Host::local().is_file(path))
        {
            return Some(ModuleRef::Outside(Arc::new(Outside {
                name: name.into(),
                path,
            })));
        }
        self.redirected(collection, short, files, redirects)
    }

    fn redirected(
        &self,
        collection: &str,
        short: &str,
        files: &Files,
        redirects: usize,
    ) -> Option<ModuleRef> {
        if redirects >= MAX_REDIRECTS {
            return None;
        }
        let runtime = self.runtime(collection, files)?;
        let target = ["plugin_routing", "modules", short, "redirect"]
            .iter()
            .try_fold(&runtime, |value, key| value.get(key))?;
        self.in_collection(target.as_str()?, files, redirects + 1)
    }

    pub fn missing(&self, name: &str, origin: Origin) -> Error {
        let hint = match split(name) {
            _ if self.is_action_plugin(name) => "it is a Python action plugin, and haler runs none; a module under library/ can do its work".into(),
            Some((collection, _)) if !collection.starts_with("ansible.") => format!("it is not native: add {collection} to requirements.yml, and install ansible-core on the node"),
            _ => "check its spelling and indentation; `haler doc` lists the native modules, and any other needs its collection and ansible-core".into(),
        };
        let error =
            Error::parse(format!("couldn't resolve module/action '{name}'"), origin).hint(hint);
        error.suggest(
            name.trim_start_matches("ansible.builtin."),
            self.by_short_name.keys().copied(),
        )
    }
}

/// `namespace.collection` and the rest of a full name.
pub(super) fn split(name: &str) -> Option<(&str, &str)> {
    let (second_dot, _) = name.match_indices('.').nth(1)?;
    Some((&name[..second_dot], &name[second_dot + 1..]))
}

fn modules_in(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> {
    let entries = Host::local()
        .walk(
            folder,
            crate::system::Walk {
                follow: true,
                ..Default::default()
            },
        )
        .unwrap_or_default();
    let is_module = |path: &Path| {
        !path.extension().is_some_and(|extension| {
            ["md", "yml", "yaml", "txt", "pyc", "ps1"]
                .iter()
                .any(|other| extension == *other)
        })
    };
    let files = entries
        .into_iter()
        .filter(move |entry| !entry.stat.is_dir() && is_module(entry.path()));
    files.filter_map(|entry| {
        Some((
            entry.path().file_stem()?.to_str()?.into(),
            folder.join(entry.path()),
        ))
    })
}
