//! A repository's `secrets` folder: who gets which file, the public keys, and what each file was encrypted to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{age, is_encrypted, parse};
use crate::system::{Host, Walk, own};
use crate::value::{Error, Origin, Result, Value};

pub const TOP: &str = "secrets/top.yml";
pub const RECIPIENTS: &str = "secrets/recipients.yml";
pub const LOCK: &str = "secrets/recipients.lock";
/// The environment of `top.yml` that holds for every node.
pub const BASE: &str = "base";

#[derive(Clone)]
pub struct Store {
    /// The folder that holds `secrets`.
    pub root: PathBuf,
    /// Those of `base` first. A later one wins.
    pub grants: Vec<Grant>,
}

/// One entry of `top.yml`.
#[derive(Clone)]
pub struct Grant {
    pub environment: String,
    pub pattern: String,
    pub name: String,
    pub origin: Origin,
}

#[derive(Default)]
pub struct Recipient {
    /// Without the comment that an SSH key may have.
    pub key: String,
    pub is_admin: bool,
    pub name: Option<String>,
    pub node_type: Option<String>,
    pub env: Option<String>,
    /// Those that an inventory puts the node in, beside its type and environment.
    pub groups: Vec<String>,
}

/// By each file's path from the root.
#[derive(Default, Serialize, Deserialize)]
pub struct Lock {
    pub files: BTreeMap<String, Locked>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Locked {
    pub sha256: String,
    pub recipients: BTreeSet<String>,
    /// The hosts that the file is for, when neither `top.yml` nor its place says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hosts: Option<String>,
    /// The names that it defines, so that `haler check` knows them with no key.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<String>,
}

fn mapping<'v>(
    value: &'v Value,
    what: &str,
) -> Result<impl Iterator<Item = (&'v Value, &'v Value)> + use<'v>> {
    match value.as_map() {
        None if !value.is_null() => Err(Error::parse(format!("expected {what}"), value.origin())),
        map => Ok(map.into_iter().flatten()),
    }
}

fn unknown_key(key: &Value, known: &[&str]) -> Error {
    Error::parse(format!("unknown key {}", key.repr()), key.origin())
        .hint(format!("the keys are {}", known.join(", ")))
}

impl Store {
    /// In the first of the folders that has the file `marker`.
    pub fn find<'f>(
        folders: impl IntoIterator<Item = &'f Path>,
        marker: &str,
    ) -> Result<Option<Store>> {
        let Some(root) = folders
            .into_iter()
            .find(|folder| Host::local().is_file(folder.join(marker)))
        else {
            return Ok(None);
        };
        let mut store = Store {
            root: root.into(),
            grants: Vec::new(),
        };
        for (environment, patterns) in mapping(&store.read(TOP)?, "environments, such as `base:`")?
        {
            for (pattern, names) in mapping(patterns, "host patterns, each with a list of names")? {
                for name in names.one_or_many() {
                    let is_inside = |name: &&str| {
                        !name.is_empty()
                            && Path::new(name)
                                .components()
                                .all(|part| matches!(part, Component::Normal(_)))
                    };
                    let invalid = || {
                        Error::parse(
                            "expected the name of a file in secrets/, without .yml.age",
                            name.origin(),
                        )
                    };
                    let origin = name.origin();
                    let name = name.as_str().filter(is_inside).ok_or_else(invalid)?.into();
                    store.grants.push(Grant {
                        environment: environment.text().into(),
                        pattern: pattern.text().into(),
                        name,
                        origin,
                    });
                }
            }
        }
        store.grants.sort_by_key(|grant| grant.environment != BASE);
        Ok(Some(store))
    }

    fn read(&self, name: &str) -> Result<Value> {
        let path = self.root.join(name);
        Host::local()
            .read_if_exists(&path)?
            .map_or(Ok(Value::NULL), |bytes| parse(&bytes, &path))
    }

    /// The file that a grant names. It may also be in the Ansible Vault format.
    pub fn file(&self, grant: &Grant) -> Result<PathBuf> {
        let paths = [".yml.age", ".yml"]
            .map(|extension| self.root.join(format!("secrets/{}{extension}", grant.name)));
        paths
            .into_iter()
            .find(|path| Host::local().is_file(path))
            .ok_or_else(|| {
                Error::parse(
                    format!("there is no secrets/{}.yml.age", grant.name),
                    grant.origin,
                )
                .hint(format!("make it with `haler vault edit {}`", grant.name))
            })
    }

    /// The files under `secrets` whose names have one of these endings.
    pub fn files(&self, endings: &[&str]) -> Vec<PathBuf> {
        let folder = self.root.join("secrets");
        let entries = Host::local()
            .walk(&folder, Walk::default())
            .unwrap_or_default();
        let has_ending = |path: &PathBuf| {
            endings
                .iter()
                .any(|ending| path.to_string_lossy().ends_with(ending))
        };
        entries
            .iter()
            .filter(|entry| !entry.stat.is_dir())
            .map(|entry| folder.join(entry.path()))
            .filter(has_ending)
            .collect()
    }

    /// An error for each file that should have been encrypted.
    pub fn plain_files(&self) -> Vec<Error> {
        let is_plain = |path: &PathBuf| {
            !path.ends_with(TOP)
                && !path.ends_with(RECIPIENTS)
                && !Host::local()
                    .read_range(path, 0, 256)
                    .is_ok_and(|start| is_encrypted(&start))
        };
        let refusal = |path: PathBuf| {
            let name = self.relative(&path);
            Error::parse(format!("{name} is not encrypted"), Origin::of(&path))
                .hint(format!("run `haler vault encrypt {name}`; if it was ever pushed, change the secrets in it too"))
        };
        self.files(&[".yml", ".yaml"])
            .into_iter()
            .filter(is_plain)
            .map(refusal)
            .collect()
    }

    pub fn relative(&self, path: &Path) -> String {
        path.strip_prefix(&self.root)
            .unwrap_or(path)
            .to_string_lossy()
            .into()
    }

    pub fn recipients(&self) -> Result<Vec<Recipient>> {
        let mut all = Vec::new();
        for (kind, entries) in mapping(&self.read(RECIPIENTS)?, "`admins:` and `nodes:`")? {
            if !["admins", "nodes"].contains(&&*kind.text()) {
                return Err(unknown_key(kind, &["admins", "nodes"]));
            }
            for entry in entries.one_or_many() {
                all.push(
                    Recipient::read(entry, kind.text() == "admins")
                        .map_err(|error| error.at(entry.origin()))?,
                );
            }
        }
        Ok(all)
    }

    pub fn lock(&self) -> Result<Lock> {
        let path = self.root.join(LOCK);
        let invalid = |cause| {
            Error::parse(format!("{LOCK} is damaged: {cause}"), Origin::of(&path))
                .hint("delete it, and run `haler vault rekey`")
        };
        Host::local()
            .read_text(&path)?
            .map_or(Ok(Lock::default()), |text| {
                yaml_serde::from_str(text.trim_start_matches('\u{feff}')).map_err(invalid)
            })
    }

    pub fn save_lock(&self, lock: &Lock) -> Result<()> {
        let text = yaml_serde::to_string(lock).map_err(|cause| Error::new(cause.to_string()))?;
        own::write(
            &self.root.join(LOCK),
            format!("# Written by `haler vault`. Commit it with the files that it lists.\n{text}")
                .as_bytes(),
            0o644,
        )
    }
}

impl Recipient {
    /// A key alone, or a mapping.
    fn read(entry: &Value, is_admin: bool) -> Result<Recipient> {
        const KEYS: [&str; 5] = ["key", "name", "node_type", "env", "groups"];
        if let Some(stray) = entry
            .as_map()
            .into_iter()
            .flat_map(|map| map.keys())
            .find(|key| !KEYS.contains(&&*key.text()))
        {
            return Err(unknown_key(stray, &KEYS));
        }
        let text = |name| {
            entry
                .get(name)
                .filter(|value| !value.is_null())
                .map(|value| value.text().into_owned())
        };
        let key = entry
            .get("key")
            .unwrap_or(entry)
            .text()
            .split_whitespace()
            .take(2)
            .collect::<Vec<_>>()
            .join(" ");
        age::recipient(&key)?;
        let groups = entry
            .get("groups")
            .into_iter()
            .flat_map(Value::one_or_many)
            .map(|group| group.text().into())
            .collect();
        Ok(Recipient {
            key,
            is_admin,
            name: text("name"),
            node_type: text("node_type"),
            env: text("env"),
            groups,
        })
    }

    /// `node db1 type=db env=prod`
    pub fn describe(&self) -> String {
        let kind = Some(if self.is_admin { "admin" } else { "node" }.to_owned());
        let parts = [
            ("", &kind),
            ("", &self.name),
            ("type=", &self.node_type),
            ("env=", &self.env),
        ];
        parts
            .iter()
            .filter_map(|(label, value)| Some(format!("{label}{}", value.as_ref()?)))
            .collect::<Vec<_>>()
            .join(" ")
    }
}

/// It stays the same when git changes the line endings of an armored file.
pub fn digest(sealed: &[u8]) -> String {
    let text = str::from_utf8(sealed)
        .ok()
        .map(|text| text.replace("\r\n", "\n"));
    crate::system::Algorithm::Sha256.of(text.as_ref().map_or(sealed, String::as_bytes))
}
