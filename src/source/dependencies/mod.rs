//! The roles and collections of `requirements.yml`: resolved, pinned by the hash of their content, and installed.

mod cache;
mod content;
mod galaxy;
mod lock;
mod range;
mod requirement;
mod resolve;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use cache::Cache;
use lock::Entry;
pub use lock::{LOCK_FILE, Lock};
pub use requirement::REQUIREMENT_FILES;
use serde::{Deserialize, Serialize};

use super::Source;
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
    if !checkout.join(LOCK_FILE).exists() {
        requirements.retain(|requirement| requirement.copy_in(checkout).is_none());
    }
    if requirements.is_empty() {
        return Ok(Installed::default());
    }
    own::make_folder(folder)?;
    let cache = Cache::new(folder, Some(source.address.clone()), source.access.clone());
    let sets = folder.join("sets");
    let set_of = |text: &str| {
        sets.join(
            &Algorithm::Sha256.of(format!("{} {text}", source.address.url()).as_bytes())[..24],
        )
    };
    let (lock, set) = match Lock::read(&checkout.join(LOCK_FILE))? {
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
    if newest_first(&sets).first() != Some(&set) {
        remember(&lock, &set, &sets, &cache)?;
    }
    Ok(Installed {
        roles: vec![installed.join("roles")],
        collections: vec![installed],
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
    let used = kept
        .iter()
        .filter_map(|set| Lock::read(set).ok()?)
        .flat_map(|lock| lock.dependencies);
    cache.keep_only(&used.map(|entry| entry.sha256).collect::<Vec<_>>())
}

/// What `haler lock` is asked for.
pub struct Relock<'a> {
    pub folder: &'a Path,
    /// Entries to move; none moves all.
    pub update: Option<&'a [String]>,
    pub galaxy_server: Option<&'a str>,
}

impl Relock<'_> {
    /// Writes the lock file, and gives a line for each entry that came, went or moved.
    pub fn run(&self, cache: &Cache) -> Result<Vec<String>> {
        let requirements = requirement::read(self.folder)?;
        let path = self.folder.join(LOCK_FILE);
        if !REQUIREMENT_FILES
            .iter()
            .any(|file| Host::local().exists(self.folder.join(file)))
        {
            let message = format!("{} has no requirements.yml", self.folder.display());
            return Err(Error::of(ErrorKind::NothingToRun, message)
                .hint("run it in the repository's top folder"));
        }
        let old = Lock::read(&path)?.unwrap_or_default();
        if self.update.is_none() && path.exists() && old.require_match(&requirements).is_ok() {
            return Ok(Vec::new());
        }
        let names = || old.dependencies.iter().map(|entry| entry.name.as_str());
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
        let mut kept = old.clone();
        kept.dependencies.retain(|entry| {
            self.update
                .is_none_or(|names| !names.is_empty() && !names.contains(&entry.name))
        });
        let new = resolve::resolve(&requirements, &kept, cache, self.folder, self.galaxy_server)?;
        own::write(&path, new.text()?.as_bytes(), 0o644)?;
        let only_in = |one: &Lock, other: &Lock, sign: char| -> Vec<_> {
            let is_shared = |entry: &&Entry| other.dependencies.contains(entry);
            one.dependencies
                .iter()
                .filter(|entry| !is_shared(entry))
                .map(|entry| format!("{sign} {entry}"))
                .collect()
        };
        Ok([only_in(&old, &new, '-'), only_in(&new, &old, '+')].concat())
    }
}
