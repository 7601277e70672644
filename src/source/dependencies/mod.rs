//! The roles and collections of `requirements.yml`: resolved, pinned by the hash of their content, and installed.

mod cache;
mod content;
mod galaxy;
mod lock;
mod python;
mod range;
mod requirement;
mod resolve;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use cache::Cache;
pub use lock::{LOCK_FILE, Lock};
pub use python::Wish;
pub use requirement::REQUIREMENT_FILES;
use requirement::Via;
use serde::{Deserialize, Serialize};

use super::Source;
use crate::run::Options;
use crate::system::{Algorithm, Host, own};
use crate::value::{Error, ErrorKind, Result};

/// How many sets of dependencies a node keeps, for fallback and rollback.
const SETS_KEPT: usize = 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    /// Leave `requirements.yml` alone, as ansible-pull does.
    pub skip: bool,
    /// Refuse requirements that have no lock file.
    pub locked: bool,
    /// It may hold credentials, and is needed only to resolve.
    #[serde(skip)]
    pub galaxy_server: Option<String>,
}

/// Where a run finds what was installed.
#[derive(Default)]
pub struct Installed {
    pub roles: Vec<PathBuf>,
    pub collections: Vec<PathBuf>,
    pub python: Option<crate::python::Choice>,
}

impl Installed {
    fn in_folder(folder: &Path) -> Installed {
        Installed {
            roles: vec![folder.join("roles")],
            collections: vec![folder.into()],
            python: None,
        }
    }

    pub fn into_options(self, options: Options) -> Options {
        Options {
            roles_path: self.roles,
            collections_path: self.collections,
            locked_python: self.python,
            ..options
        }
    }
}

/// Makes `folder` hold exactly what the checkout requires. Nothing is fetched that is already there.
pub fn install(
    source: &Source,
    checkout: &Path,
    folder: &Path,
    policy: &Policy,
) -> Result<Installed> {
    let way_out = |error: Error| match (&error.hint, error.kind) {
        (None, ErrorKind::Parse) => error.hint("correct the file, or pass --skip-requirements"),
        (Some(hint), ErrorKind::Fetch) => error
            .clone()
            .hint(format!("{hint}; --skip-requirements does without it")),
        _ => error,
    };
    if policy.skip {
        Ok(Installed::default())
    } else {
        provide(source, checkout, folder, policy).map_err(way_out)
    }
}

/// Whether the repository has requirements, and fails if its lock file does not match them. Nothing is fetched.
pub fn are_required(checkout: &Path) -> Result<bool> {
    let requirements = requirement::read(checkout)?;
    for lock in Lock::read(&checkout.join(LOCK_FILE))?.iter() {
        lock.require_match(&requirements)?;
    }
    Ok(requirements
        .iter()
        .any(|requirement| requirement.copy_in(checkout).is_none()))
}

fn provide(source: &Source, checkout: &Path, folder: &Path, policy: &Policy) -> Result<Installed> {
    let mut requirements = requirement::read(checkout)?;
    let written = Lock::read(&checkout.join(LOCK_FILE));
    if matches!(written, Ok(None)) {
        requirements.retain(|requirement| requirement.copy_in(checkout).is_none());
    }
    if requirements.is_empty() && !matches!(&written, Ok(Some(lock)) if lock.python.is_some()) {
        return Ok(Installed::default());
    }
    own::remove(&folder.join("work"))?;
    own::make_folder(folder)?;
    let cache = Cache::new(folder, Some(source.address.clone()), source.access.clone());
    let sets = folder.join("sets");
    let set_of = |text: &str| {
        sets.join(
            &Algorithm::Sha256.of(format!("{} {text}", source.address.url()).as_bytes())[..24],
        )
    };
    let (lock, set) = match written? {
        Some(lock) => {
            lock.require_match(&requirements)?;
            let set = set_of(&lock.text()?);
            (lock, set)
        }
        None if policy.locked || source.access.mirror.is_some() => {
            return Err(Error::of(ErrorKind::Refused, format!("the revision has requirements and no {LOCK_FILE}"))
                .hint("run `haler lock` and commit the file; --locked, signatures and mirrors all need it"));
        }
        None => {
            let set = set_of(&Lock::lines(&requirements).join("\n"));
            let pinned = |set: &Path| Lock::read(set).ok().flatten();
            let resolve = || {
                let old = newest_first(&sets)
                    .first()
                    .and_then(|set| pinned(set))
                    .unwrap_or_default();
                resolve::resolve(
                    &requirements,
                    &old,
                    &cache,
                    checkout,
                    policy.galaxy_server.as_deref(),
                )
            };
            (pinned(&set).map_or_else(resolve, Ok)?, set)
        }
    };
    let installed = folder.join("installed");
    cache.install(&lock.dependencies, &requirements, checkout, &installed)?;
    let python = lock
        .python
        .as_ref()
        .map(|pins| pins.install(&cache))
        .transpose()?
        .flatten();
    if newest_first(&sets).first() != Some(&set) {
        remember(&lock, &set, &sets, &cache)?;
    }
    Ok(Installed {
        python,
        ..Installed::in_folder(&installed)
    })
}

fn newest_first(sets: &Path) -> Vec<PathBuf> {
    let mut files = own::list(sets);
    files.sort_by_cached_key(|file| {
        std::cmp::Reverse(file.metadata().and_then(|file| file.modified()).ok())
    });
    files
}

fn remember(lock: &Lock, set: &Path, sets: &Path, cache: &Cache) -> Result<()> {
    own::make_folder(sets)?;
    own::write(set, lock.text()?.as_bytes(), 0o600)?;
    // The file system's own clock is too coarse to tell two quick runs apart.
    File::open(set)
        .and_then(|file| file.set_modified(SystemTime::now()))
        .map_err(Error::io("write", set))?;
    let all = newest_first(sets);
    let (kept, old) = all.split_at(all.len().min(SETS_KEPT));
    for set in old {
        own::remove(set)?;
    }
    let mut used = Vec::new();
    for lock in kept.iter().filter_map(|set| Lock::read(set).ok()?) {
        used.extend(lock.wheels().iter().map(|wheel| wheel.sha256.clone()));
        used.extend(lock.dependencies.into_iter().map(|entry| entry.sha256));
    }
    cache.keep_only(&used)
}

/// What `haler lock` is asked for.
pub struct Relock<'a> {
    pub folder: &'a Path,
    /// Entries to move; none moves all.
    pub update: Option<&'a [String]>,
    pub galaxy_server: Option<&'a str>,
    pub python: Wish<'a>,
}

impl Relock<'_> {
    /// Writes the lock file, and gives a line for each entry that came, went or moved. `None` if it is up to date.
    pub fn run(&self, cache: &Cache) -> Result<Option<Vec<String>>> {
        let requirements = requirement::read(self.folder)?;
        let path = self.folder.join(LOCK_FILE);
        let has_requirements = REQUIREMENT_FILES
            .iter()
            .any(|file| Host::local().exists(self.folder.join(file)));
        if !has_requirements && crate::check::playbooks_in(self.folder, 3)?.is_empty() {
            let message = format!(
                "{} has no requirements.yml, and no playbook",
                self.folder.display()
            );
            return Err(Error::of(ErrorKind::NothingToRun, message)
                .hint("run it in the repository's top folder"));
        }
        let old = Lock::read(&path)?.unwrap_or_default();
        let from_index = |name: &str| {
            old.wheels().iter().any(|wheel| wheel.name == name)
                || old
                    .dependencies
                    .iter()
                    .any(|entry| entry.name == name && entry.via == Via::Package)
        };
        let names = || {
            old.dependencies
                .iter()
                .map(|entry| entry.name.as_str())
                .chain(old.wheels().iter().map(|wheel| wheel.name.as_str()))
        };
        if let Some(unknown) = self
            .update
            .unwrap_or_default()
            .iter()
            .find(|name| names().all(|known| known != *name))
        {
            return Err(Error::of(
                ErrorKind::Usage,
                format!("{LOCK_FILE} has no entry '{unknown}'"),
            )
            .hint("give an entry's `name`, or no name to move all")
            .suggest(unknown, names()));
        }
        let mut kept = Lock {
            python: None,
            ..old.clone()
        };
        kept.dependencies.retain(|entry| {
            entry.via != Via::Package
                && self
                    .update
                    .is_none_or(|names| !names.is_empty() && !names.contains(&entry.name))
        });
        let mut new = if self.update.is_none()
            && path.exists()
            && kept.require_match(&requirements).is_ok()
        {
            kept
        } else {
            resolve::resolve(&requirements, &kept, cache, self.folder, self.galaxy_server)?
        };
        let moves_python = self
            .update
            .is_some_and(|names| names.is_empty() || names.iter().any(|name| from_index(name)));
        python::pin(
            &mut new,
            &old,
            moves_python,
            &self.python,
            self.folder,
            cache,
        )
        .map_err(|error| match error.kind {
            ErrorKind::Fetch => {
                let hint = error
                    .hint
                    .clone()
                    .unwrap_or("--python-index names another index".into());
                error.hint(format!("{hint}; --no-python leaves Python to the nodes"))
            }
            _ => error,
        })?;
        let is_wanted = has_requirements || path.exists() || new.python.is_some();
        if !is_wanted || path.exists() && new.text()? == old.text()? {
            return Ok(None);
        }
        own::write(&path, new.text()?.as_bytes(), 0o644)?;
        let only_in = |one: &Lock, other: &Lock, sign: char| {
            one.summary()
                .difference(&other.summary())
                .map(|line| format!("{sign} {line}"))
                .collect::<Vec<_>>()
        };
        Ok(Some(
            [only_in(&old, &new, '-'), only_in(&new, &old, '+')].concat(),
        ))
    }
}
