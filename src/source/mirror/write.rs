//! Bringing a mirror up to date.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::io::Write;
use std::path::Path;

use git2::Oid;

use super::{Bundle, INDEX, Index, dependency_path, wheel_path};
use crate::source::dependencies::{Cache, LOCK_FILE, Lock, REQUIREMENT_FILES};
use crate::source::store::{Fault, Store};
use crate::source::wanted::Ref;
use crate::source::{Source, Wanted, submodules, web};
use crate::system::Primitives;
use crate::system::{Algorithm, Host, Metadata, own};
use crate::value::{Error, ErrorKind, Result};

/// What one update did.
#[derive(Default)]
pub struct Published {
    /// Files, by their path in the mirror.
    pub added: Vec<String>,
    /// Refs that have requirements and no lock file, which no node can take from a mirror.
    pub unlocked: Vec<String>,
    /// Why refs were left out.
    pub faults: Vec<Error>,
}

struct Update<'a> {
    folder: &'a Path,
    index: Index,
    cache: Cache,
    published: Published,
    /// Repositories that this update has fetched, and pairs of repository and commit that it has looked into.
    fetched: BTreeMap<String, (Source, Vec<Ref>)>,
    visited: BTreeSet<(String, String)>,
}

/// Mirrors the refs that `wanted` covers, or all branches and tags. `scratch` is a folder for the work.
pub fn publish(
    source: &Source,
    wanted: Option<&Wanted>,
    folder: &Path,
    scratch: &Path,
) -> Result<Published> {
    own::make_open_folder(folder).map_err(Error::io("create", folder))?;
    let lock = File::open(folder).map_err(Error::io("open", folder))?;
    lock.try_lock().map_err(|_| {
        Error::of(
            ErrorKind::Locked,
            "another `haler mirror` is writing to this folder",
        )
    })?;
    let old = match own::load::<Index>(&folder.join(INDEX))? {
        None if folder.join(INDEX).exists() => {
            return Err(Error::new(format!(
                "{} is not a mirror's index",
                folder.join(INDEX).display()
            ))
            .hint("remove it, or name another folder"));
        }
        old => old.unwrap_or_default(),
    };
    let index = Index {
        url: source.address.url().into(),
        ..old.clone()
    };
    let cache = Cache::new(scratch, Some(source.address.clone()), source.access.clone());
    let mut update = Update {
        folder,
        index,
        cache,
        published: Published::default(),
        fetched: BTreeMap::new(),
        visited: BTreeSet::new(),
    };
    update.releases(source, wanted)?;
    for (key, (source, refs)) in std::mem::take(&mut update.fetched) {
        update.bundle(
            &key,
            &Store::open(&source.store_path())?,
            refs,
            key.is_empty() && wanted.is_some(),
        )?;
    }
    update.binary()?;
    if update.index != old {
        let text = serde_json::to_vec_pretty(&own::Versioned::new(&update.index))
            .map_err(|cause| Error::new(cause.to_string()))?;
        own::write(&folder.join(INDEX), &text, 0o644)?;
    }
    Ok(update.published)
}

fn fetch_all(source: &Source) -> Result<Vec<Ref>> {
    source
        .mended(|store| source.download(store, None))
        .map_err(|error| web::not_fetched(&source.address, error))
}

impl Update<'_> {
    fn releases(&mut self, source: &Source, wanted: Option<&Wanted>) -> Result<()> {
        let all = fetch_all(source)?;
        let store = Store::open(&source.store_path())?;
        let mut refs: Vec<_> = all
            .iter()
            .filter(|found| wanted.is_none_or(|wanted| wanted.covers(found, &all)))
            .cloned()
            .collect();
        if let Some(wanted) = wanted
            && refs.is_empty()
        {
            return Err(web::not_fetched(&source.address, wanted.not_found(&all)));
        }
        let known = self
            .index
            .repositories
            .get("")
            .map(|known| known.refs.clone())
            .unwrap_or_default();
        refs.retain_mut(|found| {
            let Ok(commit) = store
                .commit(&found.object)
                .map(|commit| commit.id().to_string())
            else {
                return false;
            };
            let fault = self
                .submodules(source, &store, &commit)
                .and_then(|()| Ok(self.dependencies(&store, &commit, &found.name)?))
                .err();
            let Some(fault) = fault else { return true };
            self.published
                .faults
                .push(fault.context(format_args!("{} is not updated", found.name)));
            known
                .iter()
                .find(|old| old.name == found.name)
                .map(|old| *found = old.clone())
                .is_some()
        });
        self.fetched.insert(String::new(), (source.clone(), refs));
        Ok(())
    }

    fn submodules(&mut self, parent: &Source, store: &Store, commit: &str) -> Result<()> {
        for (source, commit) in submodules::direct(parent, store, commit)? {
            if !self.fetched.contains_key(&source.key) {
                self.fetched
                    .insert(source.key.clone(), (source.clone(), fetch_all(&source)?));
            }
            let place = (source.key.clone(), commit.clone());
            if !self.visited.contains(&place) {
                self.submodules(&source, &Store::open(&source.store_path())?, &commit)?;
                self.visited.insert(place);
            }
        }
        Ok(())
    }

    fn dependencies(&mut self, store: &Store, commit: &str, name: &str) -> Result<(), Fault> {
        let tree = store.commit(commit)?.tree()?;
        let Some(file) = tree.get_name(LOCK_FILE) else {
            let has_requirements = REQUIREMENT_FILES
                .iter()
                .any(|file| tree.get_path(Path::new(file)).is_ok());
            self.published
                .unlocked
                .extend(has_requirements.then(|| name.into()));
            return Ok(());
        };
        let file = file.to_object(&store.repository)?;
        let lock = Lock::parse(file.as_blob().map_or(&[], |blob| blob.content()))?;
        for wheel in lock.wheels() {
            let path = wheel_path(&wheel.sha256);
            if !self.visited.contains(&(String::new(), path.clone()))
                && Host::local()
                    .hash(self.folder.join(&path), Algorithm::Sha256)
                    .ok()
                    .as_ref()
                    != Some(&wheel.sha256)
            {
                self.add(&path, &self.cache.wheel(wheel)?, 0o644)?;
            }
            self.visited.insert((String::new(), path));
            self.index.dependencies.insert(wheel.sha256.clone());
        }
        for entry in lock.dependencies {
            let path = dependency_path(&entry.sha256);
            if entry.is_in_repository()
                || !self.visited.insert((String::new(), entry.sha256.clone()))
                    && self.folder.join(&path).exists()
            {
                continue;
            }
            if !self.cache.holds(&self.folder.join(&path), &entry.sha256) {
                let archive = self.cache.provide(&entry)?;
                self.add(&path, &archive, 0o644)?;
            }
            self.index.dependencies.insert(entry.sha256);
        }
        Ok(())
    }

    /// With `merge`, refs that the mirror has and `refs` lacks stay.
    fn bundle(
        &mut self,
        key: &str,
        store: &Store,
        mut refs: Vec<Ref>,
        merge: bool,
    ) -> Result<(), Fault> {
        let mut repository = self.index.repositories.remove(key).unwrap_or_default();
        let is_whole = |bundle: &&Bundle| {
            Host::local()
                .hash(self.folder.join(bundle.path()), Algorithm::Sha256)
                .is_ok_and(|hash| hash == bundle.sha256)
        };
        repository
            .bundles
            .truncate(repository.bundles.iter().take_while(is_whole).count());
        let kept = repository
            .refs
            .into_iter()
            .filter(|old| merge && store.has(&old.object));
        refs.extend(
            kept.filter(|old| refs.iter().all(|new| new.name != old.name))
                .collect::<Vec<_>>(),
        );
        refs.sort_by(|a, b| a.name.cmp(&b.name));
        let known: HashSet<_> = repository
            .bundles
            .iter()
            .flat_map(|bundle| &bundle.tips)
            .collect();
        let new: Vec<_> = refs
            .iter()
            .filter(|found| !known.contains(&found.object))
            .collect();
        let file = self.cache.scratch()?.keep().join("bundle");
        if write_bundle(store, &new, &known, &file)? {
            let tips = new
                .iter()
                .map(|found| found.object.clone())
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect();
            let bundle = Bundle {
                sha256: Host::local().hash(&file, Algorithm::Sha256)?,
                tips,
            };
            self.add(&bundle.path(), &file, 0o644)?;
            repository.bundles.push(bundle);
        }
        repository.refs = refs;
        self.index.repositories.insert(key.into(), repository);
        Ok(())
    }

    fn binary(&mut self) -> Result<()> {
        let host = Host::local();
        let own_file = std::env::current_exe()?;
        let name = format!(
            "haler-{}-{}",
            env!("CARGO_PKG_VERSION"),
            std::env::consts::ARCH
        );
        let path = format!("bin/{name}");
        let sha256 = host.hash(&own_file, Algorithm::Sha256)?;
        if host
            .hash(self.folder.join(&path), Algorithm::Sha256)
            .ok()
            .as_ref()
            != Some(&sha256)
        {
            self.add(&path, &own_file, 0o755)?;
        }
        let sum_file = self.folder.join(format!("{path}.sha256"));
        let line = format!("{sha256}  {name}\n");
        if host.read_text(&sum_file)?.as_ref() != Some(&line) {
            own::write(&sum_file, line.as_bytes(), 0o644)?;
        }
        self.index.binaries.insert(path, sha256);
        Ok(())
    }

    fn add(&mut self, path: &str, source: &Path, mode: u32) -> Result<()> {
        let system = Host::local().system();
        let destination = self.folder.join(path);
        destination
            .parent()
            .map_or(Ok(()), own::make_open_folder)
            .map_err(Error::io("create the folder of", &destination))?;
        let staged = system.stage(&destination)?;
        system
            .append_file(staged.id, source)
            .or_else(|error| system.discard(staged.id).and(Err(error)))?;
        system.commit(
            staged.id,
            Metadata {
                mode: Some(mode),
                ..Metadata::default()
            },
        )?;
        self.published.added.push(path.into());
        own::sync_folder_of(&destination)
    }
}

/// Writes the objects that `refs` reach and `known` do not, as gitformat-bundle(5) has it. Says whether there were any.
fn write_bundle(
    store: &Store,
    refs: &[&Ref],
    known: &HashSet<&String>,
    path: &Path,
) -> Result<bool, Fault> {
    let mut builder = store.repository.packbuilder()?;
    let mut needed = BTreeSet::new();
    let walk = || -> Result<_, git2::Error> {
        let mut walk = store.repository.revwalk()?;
        for commit in refs
            .iter()
            .filter_map(|found| store.commit(&found.object).ok())
        {
            walk.push(commit.id())?;
        }
        for commit in known.iter().filter_map(|tip| store.commit(tip).ok()) {
            walk.hide(commit.id())?;
        }
        Ok(walk)
    };
    builder.insert_walk(&mut walk()?)?;
    let commits = walk()?.collect::<Result<HashSet<Oid>, _>>()?;
    for commit in &commits {
        needed.extend(store.repository.find_commit(*commit)?.parent_ids());
    }
    for found in refs {
        let mut object = store.object(&found.object)?;
        while let Some(tag) = object.as_tag() {
            builder.insert_object(tag.id(), None)?;
            object = tag.target()?;
        }
        needed.extend(object.as_commit().map(|commit| commit.id()));
    }
    if builder.object_count() == 0 {
        return Ok(false);
    }
    let prerequisites = needed
        .iter()
        .filter(|id| !commits.contains(id))
        .map(|id| format!("-{id} \n"));
    let header: String = prerequisites
        .chain(
            refs.iter()
                .map(|found| format!("{} {}\n", found.object, found.name)),
        )
        .collect();
    let mut file = File::create(path).map_err(Error::io("write", path))?;
    let mut written = file.write_all(format!("# v2 git bundle\n{header}\n").as_bytes());
    builder.foreach(|bytes| {
        written = std::mem::replace(&mut written, Ok(())).and_then(|()| file.write_all(bytes));
        true
    })?;
    Ok(written.map(|()| true).map_err(Error::io("write", path))?)
}
