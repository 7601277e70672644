//! From a plugin's name to its file, with no Python started.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::Plugins;
use crate::system::Host;
use crate::value::{SourceFile, Value, yaml};

const MAX_REDIRECTS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Module,
    Action,
    Filter,
    Test,
    Lookup,
    Vars,
    Inventory,
    Callback,
}

impl Kind {
    const ALL: [Kind; 8] = [
        Kind::Module,
        Kind::Action,
        Kind::Filter,
        Kind::Test,
        Kind::Lookup,
        Kind::Vars,
        Kind::Inventory,
        Kind::Callback,
    ];

    /// Its folder in a collection, and its section in a collection's routing.
    fn section(self) -> String {
        if self == Kind::Module {
            "modules".into()
        } else {
            self.to_string()
        }
    }

    /// Its folder beside a playbook, or in a role.
    fn own_folder(self) -> String {
        if self == Kind::Module {
            "library".into()
        } else {
            format!("{self}_plugins")
        }
    }

    /// One file defines many, under names of its choosing.
    fn shares_files(self) -> bool {
        matches!(self, Kind::Filter | Kind::Test)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Kind::Module => "module",
            Kind::Action => "action",
            Kind::Filter => "filter",
            Kind::Test => "test",
            Kind::Lookup => "lookup",
            Kind::Vars => "vars",
            Kind::Inventory => "inventory",
            Kind::Callback => "callback",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    /// The full name in a collection, else the short one.
    pub name: String,
    pub path: PathBuf,
}

/// It grows as playbooks and roles are read.
#[derive(Default)]
pub(super) struct Places {
    /// Folders that hold an `ansible_collections`, the first preferred.
    pub collections: IndexSet<PathBuf>,
    searched: HashSet<PathBuf>,
    pub folders: IndexSet<(Kind, PathBuf)>,
    pub module_utils: IndexSet<PathBuf>,
    /// What those folders define.
    own: HashMap<Kind, HashMap<String, PathBuf>>,
    routing: HashMap<PathBuf, Value>,
    /// Names that Python may know. Finding that out reads files.
    confirmed: HashSet<(Kind, String)>,
}

/// `namespace.collection` and the rest of a full name.
pub fn split(name: &str) -> Option<(&str, &str)> {
    let (second_dot, _) = name.match_indices('.').nth(1)?;
    Some((&name[..second_dot], &name[second_dot + 1..]))
}

impl Plugins {
    /// `root` comes after those that are known, or with `is_first` before them.
    pub fn add_collections(&self, root: &Path, is_first: bool) {
        let root = if root.ends_with("ansible_collections") {
            root.parent().unwrap_or(root)
        } else {
            root
        };
        let collections = &mut self.places.write().collections;
        if !collections.contains(root) {
            collections.shift_insert(if is_first { 0 } else { collections.len() }, root.into());
        }
    }

    /// Takes in what lies beside a playbook or an inventory, or in a role.
    pub fn add_beside(&self, base: &Path) {
        if !self.places.write().searched.insert(base.into()) {
            return;
        }
        for entry in Host::local().list(base).unwrap_or_default() {
            let name = entry.path().to_string_lossy();
            if name == "module_utils" {
                self.add_module_utils(&base.join(&*name));
            } else if (name == "library" || name.ends_with("_plugins"))
                && let Some(kind) = Kind::ALL.into_iter().find(|kind| kind.own_folder() == name)
            {
                self.add_folder(kind, &base.join(&*name));
            }
        }
    }

    pub fn add_module_utils(&self, folder: &Path) {
        self.places.write().module_utils.insert(folder.into());
    }

    pub fn add_folder(&self, kind: Kind, folder: &Path) {
        let mut places = self.places.write();
        if Host::local().is_dir(folder) && places.folders.insert((kind, folder.into())) {
            for found in defined_in(kind, folder) {
                places
                    .own
                    .entry(kind)
                    .or_default()
                    .entry(found.name)
                    .or_insert(found.path);
            }
        }
    }

    /// The collections of an installed `ansible` package come after all others.
    pub(super) fn collection_roots(&self) -> Vec<PathBuf> {
        let roots = Vec::from_iter(self.places.read().collections.iter().cloned());
        roots
            .into_iter()
            .chain(self.runtime().map(|runtime| runtime.site.clone()))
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

    /// The names of the collections in a namespace.
    pub fn collections_in(&self, namespace: &str) -> Vec<String> {
        let entries = self.collection_roots().into_iter().flat_map(|root| {
            Host::local()
                .list(root.join("ansible_collections").join(namespace))
                .unwrap_or_default()
        });
        entries
            .map(|entry| format!("{namespace}.{}", entry.path().display()))
            .collect()
    }

    /// A collection's redirects and action groups.
    pub fn routing(&self, collection: &str) -> Option<Value> {
        let path = match collection {
            "ansible.builtin" => self
                .runtime()?
                .site
                .join("ansible/config/ansible_builtin_runtime.yml"),
            _ => self.collection(collection)?.join("meta/runtime.yml"),
        };
        let read = |path: &PathBuf| {
            yaml::Loader::new(
                &Host::local().read(path).ok()?,
                SourceFile::new(path),
                false,
            )
            .single()
            .ok()
        };
        Some(
            self.places
                .write()
                .routing
                .entry(path)
                .or_insert_with_key(|path| read(path).unwrap_or_default())
                .clone(),
        )
    }

    /// A field of the name's entry in its collection's routing, such as `redirect`.
    pub fn routed(&self, kind: Kind, name: &str, field: &str) -> Option<String> {
        let (collection, short) = split(name)?;
        let routing = self.routing(collection)?;
        let target = ["plugin_routing", &kind.section(), short, field]
            .iter()
            .try_fold(&routing, |value, key| value.get(key))?;
        target.as_str().map(String::from)
    }

    /// The name, and then each that it is redirected to. No routing is read until the next name is asked for.
    pub fn redirects(&self, kind: Kind, name: &str) -> impl Iterator<Item = String> {
        let mut last: Option<String> = None;
        let next = move || {
            last = match &last {
                None => Some(name.into()),
                Some(last) => Some(self.routed(kind, last, "redirect")?),
            };
            last.clone()
        };
        std::iter::from_fn(next).take(MAX_REDIRECTS)
    }

    /// Those that the repository and the configured folders define, by name.
    pub fn own(&self, kind: Kind) -> Vec<Found> {
        let places = self.places.read();
        let own = places.own.get(&kind).into_iter().flatten();
        let mut own: Vec<_> = own
            .map(|(name, path)| Found {
                name: name.clone(),
                path: path.clone(),
            })
            .collect();
        own.sort_by(|a, b| a.name.cmp(&b.name));
        own
    }

    /// One of those. It comes before a native plugin of the same name.
    pub fn find_own(&self, kind: Kind, name: &str) -> Option<Found> {
        let places = self.places.read();
        let own = places.own.get(&kind)?;
        let name = name.trim_start_matches("ansible.legacy.");
        own.get(name).map(|path| Found {
            name: name.into(),
            path: path.clone(),
        })
    }

    /// By its full name, with no redirect.
    pub fn find_in_collection(&self, kind: Kind, name: &str) -> Option<Found> {
        let (collection, short) = split(name)?;
        let core = || self.runtime().map(|runtime| runtime.site.join("ansible"));
        let plugins = match collection {
            "ansible.builtin" if kind == Kind::Module => core()?,
            "ansible.builtin" => core()?.join("plugins"),
            "ansible._protomatter" => {
                core()?.join("_internal/ansible_collections/ansible/_protomatter/plugins")
            }
            _ => self.collection(collection)?.join("plugins"),
        };
        let folder = plugins.join(kind.section());
        let path = if kind.shares_files() {
            let short = short.rsplit('.').next()?;
            defined_in(kind, &folder)
                .into_iter()
                .find(|found| found.name == short)?
                .path
        } else {
            let stem = folder.join(short.replace('.', "/"));
            ["py", "sh", ""]
                .iter()
                .map(|extension| stem.with_extension(extension))
                .find(|path| Host::local().is_file(path))?
        };
        Some(Found {
            name: name.into(),
            path,
        })
    }

    /// By any name that a playbook may use.
    pub fn find(&self, kind: Kind, name: &str) -> Option<Found> {
        let short = name.trim_start_matches("ansible.legacy.");
        let full = if split(short).is_some() {
            short.into()
        } else {
            format!("ansible.builtin.{short}")
        };
        let mut names = self.redirects(kind, &full);
        self.find_own(kind, name)
            .or_else(|| names.find_map(|name| self.find_in_collection(kind, &name)))
    }

    /// Whether Python may know the name. A file of filters or tests can compute its names, or take them from elsewhere.
    pub fn may_have(&self, kind: Kind, name: &str) -> bool {
        let key = (kind, name.to_owned());
        if self.places.read().confirmed.contains(&key) {
            return true;
        }
        let may_have =
            self.find(kind, name).is_some() || kind.shares_files() && self.may_compute(kind, name);
        if may_have {
            self.places.write().confirmed.insert(key);
        }
        may_have
    }

    fn may_compute(&self, kind: Kind, name: &str) -> bool {
        let (folders, short): (Vec<_>, _) = match split(name.trim_start_matches("ansible.legacy."))
        {
            Some((collection, short)) => (
                self.collection(collection)
                    .iter()
                    .map(|folder| folder.join("plugins").join(kind.section()))
                    .collect(),
                short,
            ),
            None => (
                self.places
                    .read()
                    .folders
                    .iter()
                    .filter(|(own, _)| *own == kind)
                    .map(|(_, folder)| folder.clone())
                    .collect(),
                name,
            ),
        };
        let files = folders
            .iter()
            .flat_map(|folder| Host::local().glob(folder.join("*.py")));
        files
            .filter_map(|file| Host::local().read_text(file).ok()?)
            .any(|source| {
                let has_table = source.contains(&format!("def {kind}s("));
                has_table
                    && (source.contains(short)
                        || names_in_table(kind, &source).is_empty()
                        || table_of(&source, &format!("def {kind}s("))
                            .iter()
                            .any(|line| {
                                [" for ", "**", ".update("]
                                    .iter()
                                    .any(|sign| line.contains(sign))
                            }))
            })
    }
}

fn defined_in(kind: Kind, folder: &Path) -> Vec<Found> {
    let mut found = Vec::new();
    for path in Host::local().files_under(folder) {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        let names = match &*extension {
            _ if stem == "__init__" || stem.starts_with('.') => Vec::new(),
            "py" if kind.shares_files() => names_in_table(
                kind,
                &Host::local()
                    .read_text(&path)
                    .ok()
                    .flatten()
                    .unwrap_or_default(),
            ),
            "py" => vec![stem.into()],
            "md" | "yml" | "yaml" | "txt" | "pyc" | "ps1" => Vec::new(),
            _ if kind == Kind::Module => vec![stem.into()],
            _ => Vec::new(),
        };
        found.extend(names.into_iter().map(|name| Found {
            name,
            path: path.clone(),
        }));
    }
    found
}

/// The line that begins with `start`, and those that are indented under it.
fn table_of<'s>(source: &'s str, start: &str) -> Vec<&'s str> {
    let mut lines = source
        .lines()
        .skip_while(|line| !line.trim_start().to_lowercase().starts_with(start));
    let indent = |line: &str| line.len() - line.trim_start().len();
    let first = lines.next().unwrap_or_default();
    [first]
        .into_iter()
        .chain(lines.take_while(|line| line.trim().is_empty() || indent(line) > indent(first)))
        .collect()
}

/// The keys that the method `filters` or `tests` spells out, as `'name':` or `name=`. If it has none, those of its class.
fn names_in_table(kind: Kind, source: &str) -> Vec<String> {
    let keys_after = |start: &str| {
        let mut keys = Vec::new();
        for line in table_of(source, start) {
            for (at, sign) in line.match_indices([':', '=']) {
                let before = line[..at].trim_end();
                let key = if sign == ":" {
                    before.strip_suffix(['\'', '"'])
                } else {
                    Some(&line[..at])
                };
                let key = key.and_then(|key| {
                    key.rsplit(|letter: char| !letter.is_alphanumeric() && letter != '_')
                        .next()
                });
                keys.extend(key.filter(|key| !key.is_empty()).map(String::from));
            }
        }
        keys
    };
    let keys = keys_after(&format!("def {kind}s("));
    if keys.is_empty() {
        keys_after(&format!("class {kind}module"))
    } else {
        keys
    }
}
