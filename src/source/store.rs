//! The objects that have been fetched from one URL: a bare repository that nobody else writes to.

use std::fs;
use std::path::{Path, PathBuf};

use git2::{Commit, Object, ObjectType, Oid, Repository, RepositoryOpenFlags};

use super::wanted::Ref;
use super::{Revision, Wanted};
use crate::system::own;
use crate::value::{Error, Result};

/// Each fetch adds a pack, and each pack slows every look-up.
const MOST_PACKS: usize = 24;
const LARGEST_MERGED: u64 = 1 << 20;
const CONFIG: &str =
    "[core]\n\trepositoryformatversion = 0\n\tbare = true\n\tfsyncObjectFiles = true\n";

/// Whatever libgit2 cannot read in a store is damage, which a new fetch mends.
pub enum Fault {
    Damaged(String),
    Other(Error),
}

impl From<git2::Error> for Fault {
    fn from(cause: git2::Error) -> Fault {
        Fault::Damaged(cause.message().into())
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Fault {
        Fault::Other(error)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Error {
        match fault {
            Fault::Damaged(cause) => {
                Error::new(cause).hint("check that the state folder's disk has room")
            }
            Fault::Other(error) => error,
        }
    }
}

pub struct Store {
    pub repository: Repository,
    path: PathBuf,
}

impl Store {
    /// Makes the store if there is none.
    pub fn open(path: &Path) -> Result<Store, Fault> {
        // `HEAD` comes last, so a store that has one is whole.
        if !path.join("HEAD").exists() {
            own::make_folder(path)?;
            let make = || {
                for folder in &["objects/pack", "refs"] {
                    fs::create_dir_all(path.join(folder))?;
                }
                fs::write(path.join("config"), CONFIG)
            };
            make().map_err(Error::io("create", path))?;
            own::write(&path.join("HEAD"), b"ref: refs/heads/none\n", 0o600)?;
        }
        let flags = RepositoryOpenFlags::NO_SEARCH
            | RepositoryOpenFlags::BARE
            | RepositoryOpenFlags::NO_DOTGIT;
        Ok(Store {
            repository: Repository::open_ext(path, flags, [""; 0])?,
            path: path.into(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn object(&self, id: &str) -> Result<Object<'_>, git2::Error> {
        self.repository.find_object_by_prefix(id, None)
    }

    pub fn commit(&self, id: &str) -> Result<Commit<'_>, git2::Error> {
        self.object(id)?.peel_to_commit()
    }

    pub fn has(&self, id: &str) -> bool {
        self.object(id).is_ok()
    }

    /// What `wanted` stands for, among refs whose objects have been fetched.
    pub fn revision(&self, wanted: &Wanted, refs: &[Ref]) -> Result<Revision, Fault> {
        let (name, object) = match (wanted.select(refs), wanted.as_commit()) {
            (Some(found), _) => (
                Some(found.target.clone().unwrap_or(found.name.clone())),
                self.object(&found.object)?,
            ),
            (None, Some(id)) if self.has(id) => (None, self.object(id)?),
            _ => return Err(wanted.not_found(refs).into()),
        };
        let mut target = object.clone();
        while let Some(tag) = target.as_tag() {
            target = tag.target()?;
        }
        if target.kind() != Some(ObjectType::Commit) {
            return Err(Error::new(format!("{} is not a commit", target.id())).into());
        }
        let tagged = object
            .as_tag()
            .map(|tag| tag.tagger().map_or(0, |tagger| tagger.when().seconds()));
        let time = tagged.unwrap_or(target.peel_to_commit()?.time().seconds());
        Ok(Revision {
            name,
            object: object.id().to_string(),
            commit: target.id().to_string(),
            time,
            ..Revision::default()
        })
    }

    /// Notes the newest of what was fetched, so that the next fetch asks only for the rest.
    pub fn keep(&self, refs: &[Ref]) -> Result<(), Fault> {
        let commits = refs
            .iter()
            .filter_map(|found| self.commit(&found.object).ok());
        let Some(newest) = commits.max_by_key(|commit| commit.time().seconds()) else {
            return Ok(());
        };
        let file = self.path.join("refs/fetched");
        let line = format!("{}\n", newest.id());
        if fs::read(&file).is_ok_and(|known| known == line.as_bytes()) {
            return Ok(());
        }
        // Not through libgit2, whose lock file would outlast a kill.
        own::write(&self.path.join("fetched"), line.as_bytes(), 0o600)?;
        fs::rename(self.path.join("fetched"), &file).map_err(Error::io("write", &file))?;
        // Repacking is housekeeping: a full disk must not fail the fetch.
        let _ = self.repack();
        Ok(())
    }

    /// Removes what killed fetches left behind.
    pub fn sweep(&self) {
        let files = own::list(&self.path.join("objects/pack"));
        let is_whole = |file: &Path| {
            ["pack", "idx"]
                .iter()
                .all(|kind| files.contains(&file.with_extension(kind)))
        };
        for file in files
            .iter()
            .filter(|file| !is_whole(file) || file.extension() == Some("lock".as_ref()))
        {
            let _ = fs::remove_file(file);
        }
    }

    /// Merges the small packs, so the work does not grow with the history. No object is dropped, since an older revision may be
    /// the fallback.
    fn repack(&self) -> Result<(), Fault> {
        let folder = self.path.join("objects/pack");
        let is_small = |file: &PathBuf| {
            file.extension() == Some("pack".as_ref())
                && file
                    .metadata()
                    .is_ok_and(|pack| pack.len() < LARGEST_MERGED)
        };
        let small: Vec<_> = own::list(&folder).into_iter().filter(is_small).collect();
        if small.len() < MOST_PACKS {
            return Ok(());
        }
        let mut builder = self.repository.packbuilder()?;
        for pack in &small {
            let index = pack.with_extension("idx");
            let listed = objects_in(&fs::read(&index).map_err(Error::io("read", &index))?);
            for id in
                listed.ok_or_else(|| Fault::Damaged("a pack's index cannot be read".into()))?
            {
                builder.insert_object(id, None)?;
            }
        }
        builder.write(&folder, 0o400)?;
        let new = format!("pack-{}", builder.name()?.unwrap_or_default());
        for pack in small
            .iter()
            .filter(|pack| pack.file_stem() != Some(new.as_ref()))
        {
            own::remove(&pack.with_extension("idx"))?;
            own::remove(pack)?;
        }
        Ok(())
    }
}

/// The ids in a pack's index of version 2, as gitformat-pack(5) has it: a header, 256 running counts, and the ids.
fn objects_in(index: &[u8]) -> Option<Vec<Oid>> {
    let (counts, ids) = index
        .strip_prefix(b"\xfftOc\0\0\0\x02")?
        .split_at_checked(256 * 4)?;
    let count = u32::from_be_bytes(*counts.last_chunk()?) as usize;
    ids.get(..count * 20)?
        .chunks(20)
        .map(|id| Oid::from_bytes(id).ok())
        .collect()
}
