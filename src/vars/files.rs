//! The YAML files of a repository: each is read, decrypted and parsed once.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Vars, as_vars, combine};
use crate::python::{OWN_VARS_PLUGIN, Plugins};
use crate::secrets::Keyring;
use crate::secrets::sops;
use crate::system::{Host, Walk};
use crate::value::secrecy::{Naming, grade_decrypted};
use crate::value::{Error, ErrorKind, Origin, Result, Value};

/// In the order in which they are tried.
pub const VARS_EXTENSIONS: [&str; 4] = ["", ".yml", ".yaml", ".json"];

#[derive(Default)]
pub struct Files {
    pub keyring: Keyring,
    /// They read files too, and give variables.
    pub plugins: Arc<Plugins>,
    /// `hash_behaviour = merge`.
    pub merge: bool,
    /// A file that no key opens reads as empty, and is noted.
    pub pass_over_secrets: bool,
    unopened: Mutex<Vec<PathBuf>>,
    /// While [`Files::deferring_secrets`] runs: why each file could not be decrypted.
    deferred: Mutex<Option<Vec<Error>>>,
    loaded: Mutex<HashMap<PathBuf, Value>>,
}

impl Files {
    pub fn new(keyring: Keyring, merge: bool) -> Files {
        Files {
            keyring,
            merge,
            ..Files::default()
        }
    }

    pub fn load(&self, path: &Path) -> Result<Value> {
        let loaded = || self.loaded.lock();
        if let Some(value) = loaded().get(path) {
            return Ok(value.clone());
        }
        let value = match self.keyring.load(path) {
            Err(error) if self.pass_over_secrets && error.is(ErrorKind::Secret) => {
                self.unopened.lock().push(path.into());
                Value::NULL
            }
            Err(error) if error.is(ErrorKind::Secret) => {
                let mut deferred = self.deferred.lock();
                let Some(deferred) = &mut *deferred else {
                    return Err(error);
                };
                deferred.push(error);
                return Ok(Value::NULL);
            }
            value => value?,
        };
        loaded().insert(path.into(), value.clone());
        Ok(value)
    }

    /// Does `work`, in which a file that no key opens reads as empty. Gives the error of the first such file too.
    pub fn deferring_secrets<T>(&self, work: impl FnOnce() -> T) -> (T, Option<Error>) {
        let deferred = || self.deferred.lock();
        *deferred() = Some(Vec::new());
        let done = work();
        (done, deferred().take().into_iter().flatten().next())
    }

    /// The content of each file that has been read.
    pub fn all_loaded(&self) -> Vec<Value> {
        self.loaded.lock().values().cloned().collect()
    }

    pub fn unopened(&self) -> Vec<PathBuf> {
        self.unopened.lock().clone()
    }

    /// For a file that a task may have written since it was last read.
    pub fn forget(&self, path: &Path) {
        self.loaded.lock().remove(path);
    }

    pub fn vars(&self, path: &Path) -> Result<Vars> {
        as_vars(&self.load(path)?, "the file")
    }

    /// What the vars plugin of sops gives for these names. `None` if one of their files takes the sops program.
    pub fn of_sops(&self, folder: &Path, names: &[&str]) -> Result<Option<Vars>> {
        let host = Host::local();
        let mut all = Vars::default();
        for name in names.iter().filter(|name| !name.contains('/')) {
            let mut paths =
                Vec::from(sops::VARS_ENDINGS.map(|ending| folder.join(format!("{name}{ending}"))));
            if host.is_dir(folder.join(name)) {
                paths.extend(files_in(&folder.join(name))?);
            }
            let is_sops = |path: &&PathBuf| {
                sops::VARS_ENDINGS
                    .iter()
                    .any(|ending| path.to_string_lossy().ends_with(ending))
                    && host.is_file(path)
            };
            for path in paths.iter().filter(is_sops) {
                let Some(plain) = self.keyring.open_sops(path)? else {
                    return Ok(None);
                };
                combine(
                    &mut all,
                    &as_vars(
                        &grade_decrypted(plain.trusted(), Naming::Unknown, true),
                        "the file",
                    )?,
                    self.merge,
                );
            }
        }
        Ok(Some(all))
    }

    /// The variables that `folder` holds under `name`, in a file or in a folder of files, and in an
    /// encrypted twin. `None` when there is no such name.
    pub fn named(&self, folder: &Path, name: &str, extensions: &[&str]) -> Result<Option<Vars>> {
        let host = Host::local();
        let first = |suffix: &str| {
            let mut paths = extensions
                .iter()
                .map(|extension| folder.join(format!("{name}{extension}{suffix}")));
            paths.find(|path| host.exists(path))
        };
        let mut all = None;
        for path in [first(""), first(".age")].into_iter().flatten() {
            let all = all.get_or_insert_default();
            for file in if host.is_dir(&path) {
                files_in(&path)?
            } else {
                vec![path]
            } {
                let content = self.load(&file)?;
                if !sops::is_sealed(&content) {
                    combine(all, &as_vars(&content, "the file")?, self.merge);
                } else if self
                    .plugins
                    .vars_plugins()
                    .iter()
                    .all(|(name, _)| name == OWN_VARS_PLUGIN)
                {
                    return Err(Error::of(
                        ErrorKind::Secret,
                        "sops has encrypted this file, and no vars plugin opens it",
                    )
                    .at(Origin::of(&file))
                    .hint("add community.sops.sops to vars_plugins_enabled in ansible.cfg"));
                }
            }
        }
        Ok(all)
    }
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let host = Host::local();
    let counts = |name: &std::ffi::OsStr| {
        let name = name.to_string_lossy();
        let plain = name.strip_suffix(".age").unwrap_or(&name);
        !name.starts_with('.')
            && !name.ends_with('~')
            && VARS_EXTENSIONS.contains(&plain.rfind('.').map_or("", |dot| &plain[dot..]))
    };
    let entries = host.walk(
        folder,
        Walk {
            follow: true,
            ..Walk::default()
        },
    )?;
    let paths = entries
        .iter()
        .filter(|entry| entry.path().iter().all(counts))
        .map(|entry| folder.join(entry.path()));
    Ok(paths.filter(|path| host.is_file(path)).collect())
}
