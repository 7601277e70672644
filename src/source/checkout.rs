//! The folder that playbooks run from: whose it is, and the `.git` that lets them ask git where they are.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use git2::{Repository, RepositoryOpenFlags, StatusOptions};

use super::store::{Fault, Store};
use super::{Address, Revision};
use crate::system::{Host, own};
use crate::value::{Error, Result};

const MADE: &str = ".git/haler-made";
/// The names of what runs have stored in the checkout, with zeros between them.
const KEPT: &str = ".git/haler-kept";
const RESCUED: &str = ".git/haler-rescued";
const ADOPTED: &str = ".git/haler-adopted";

pub struct Checkout {
    path: PathBuf,
    /// It was somebody's clone, so nothing in it may be lost.
    adopted: bool,
}

fn open(path: &Path) -> Result<Repository, git2::Error> {
    Repository::open_ext(path, RepositoryOpenFlags::NO_SEARCH, [""; 0])
}

impl Checkout {
    /// A folder that is haler's whatever it holds.
    pub fn own(path: &Path) -> Result<Checkout> {
        for folder in [path.into(), path.join(".git")] {
            if !fs::symlink_metadata(&folder).is_ok_and(|found| found.is_dir()) {
                own::remove(&folder)?;
                own::make_folder(&folder)?;
            }
        }
        Ok(Checkout {
            path: path.into(),
            adopted: false,
        })
    }

    /// A folder that the operator named. With `clean`, a clone's local edits are set aside.
    pub fn claim(path: &Path, address: &Address, clean: bool) -> Result<Checkout> {
        // A task under `become_user` may need a file of it.
        own::make_open_folder(path).map_err(Error::io("create", path))?;
        let path = &fs::canonicalize(path).map_err(Error::io("find", path))?;
        let refused = |why: &str| {
            Error::new(format!(
                "{} {why}, and has been left as it is",
                path.display()
            ))
        };
        let folder = fs::metadata(path).map_err(Error::io("examine", path))?;
        if folder.uid() != Host::local().identity().uid || folder.mode() & libc::S_ISVTX != 0 {
            return Err(refused("belongs to another user or is shared")
                .hint("name a new folder with --directory"));
        }
        let git = path.join(".git");
        let is_empty = own::list(path)
            .iter()
            .all(|entry| *entry == git && git.is_dir() && own::list(&git).is_empty());
        if is_empty {
            own::make_folder(&git)?;
            own::write(&path.join(MADE), b"", 0o600)?;
        } else if !path.join(MADE).exists() && !path.join(ADOPTED).exists() {
            let is_clone = |clone: &Repository| {
                let origin = clone
                    .config()
                    .and_then(|config| config.get_string("remote.origin.url"));
                git.is_dir()
                    && origin.is_ok_and(|url| {
                        Address::parse(&url).is_ok_and(|url| url.is_same_repository(address))
                    })
            };
            let clone = open(path).ok().filter(is_clone).ok_or_else(|| {
                refused(&format!(
                    "is neither haler's nor a clone of {}",
                    address.url()
                ))
                .hint("name a new or empty folder with --directory")
            })?;
            if let Some(edit) = first_edit(&clone)
                && !clean
            {
                return Err(refused(&format!("has local changes, such as {edit}"))
                    .hint("pass --clean to have them moved to .git/haler-rescued"));
            }
            if let Some(head) = clone.head().ok().and_then(|head| head.target()) {
                let kept = clone.reference("refs/haler/before-adoption", head, true, "haler");
                kept.map_err(|cause| refused(cause.message()))?;
            }
            own::write(&path.join(ADOPTED), b"", 0o600)?;
        }
        if folder.mode() & 0o022 != 0 {
            let unwritable = Permissions::from_mode(folder.mode() & !0o022);
            fs::set_permissions(path, unwritable).map_err(Error::io("change the mode of", path))?;
        }
        Ok(Checkout {
            path: path.into(),
            adopted: path.join(ADOPTED).exists(),
        })
    }

    /// A folder that an earlier pull has made its checkout.
    pub(super) fn already_claimed(path: &Path) -> Option<Checkout> {
        let is_claimed = path.join(".git/objects/info/alternates").exists();
        is_claimed.then(|| Checkout {
            path: path.into(),
            adopted: path.join(ADOPTED).exists(),
        })
    }

    pub(super) fn commit(&self) -> Option<String> {
        open(&self.path)
            .and_then(|clone| Ok(clone.head()?.peel_to_commit()?.id().to_string()))
            .ok()
    }

    /// The full paths of what runs have stored here.
    pub(super) fn kept_files(&self) -> BTreeSet<PathBuf> {
        let list = fs::read(self.path.join(KEPT)).unwrap_or_default();
        let names = list
            .split(|&byte| byte == 0)
            .filter(|name| !name.is_empty());
        names
            .map(|name| self.path.join(OsStr::from_bytes(name)))
            .collect()
    }

    pub(super) fn keep_files(&self, paths: &[PathBuf]) -> Result<()> {
        if paths.iter().cloned().collect::<BTreeSet<_>>() == self.kept_files() {
            return Ok(());
        }
        let names = paths
            .iter()
            .filter_map(|path| Some(path.strip_prefix(&self.path).ok()?.as_os_str().as_bytes()));
        own::write(
            &self.path.join(KEPT),
            &names.collect::<Vec<_>>().join(&0),
            0o600,
        )
    }

    /// Gives its new place, if a run has stored it.
    pub fn set_aside_kept_file(&self, file: &Path) -> Option<PathBuf> {
        let file = self.path.join(file);
        self.kept_files()
            .iter()
            .find(|kept| file.starts_with(kept))?;
        let moved = self
            .path
            .join(RESCUED)
            .join(file.strip_prefix(&self.path).ok()?);
        own::make_folder(moved.parent()?).ok()?;
        fs::rename(&file, &moved).ok().map(|()| moved)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn rescue(&self) -> Option<PathBuf> {
        self.adopted.then(|| self.path.join(RESCUED))
    }

    /// Deletes the folder, unless it was adopted.
    pub fn purge(&self) -> Result<bool> {
        if !self.adopted {
            // The mark goes last, so that a purge that is cut short leaves a folder that is still haler's.
            let git = self.path.join(".git");
            let mark = self.path.join(MADE);
            let entries = [own::list(&self.path), own::list(&git)].concat();
            for entry in entries
                .iter()
                .filter(|entry| **entry != git && **entry != mark)
            {
                own::remove(entry)?;
            }
            own::remove(&git)?;
            // It may be a mount point.
            let _ = fs::remove_dir(&self.path);
        }
        Ok(!self.adopted)
    }

    /// Points `.git` at the revision, borrowing the store's objects. haler itself never reads it.
    pub(super) fn describe(
        &self,
        store: &Store,
        address: &Address,
        revision: &Revision,
    ) -> Result<(), Fault> {
        let git = self.path.join(".git");
        let put = |name: &str, text: &str| -> Result<bool> {
            let file = git.join(name);
            if fs::read(&file).is_ok_and(|present| present == text.as_bytes()) {
                return Ok(false);
            }
            file.parent()
                .map_or(Ok(()), own::make_open_folder)
                .map_err(Error::io("create", &file))?;
            own::remove(&file)?;
            own::write(&file, text.as_bytes(), 0o644).map(|()| true)
        };
        let objects = format!("{}/objects\n", store.path().display());
        let commit = format!("{}\n", revision.commit);
        let borrowed = if self.adopted {
            fs::read_to_string(git.join("objects/info/alternates")).ok()
        } else {
            None
        };
        put(
            "objects/info/alternates",
            &(objects.clone() + &borrowed.unwrap_or_default().replace(&objects, "")),
        )?;
        own::remove(&git.join("index.lock"))?;
        let mut head = commit.clone();
        let mut moved = false;
        if !self.adopted {
            let url = address.url().replace('\\', r"\\").replace('"', "\\\"");
            put(
                "config",
                &format!(
                    "[core]\n\trepositoryformatversion = 0\n[remote \"origin\"]\n\turl = \"{url}\"\n"
                ),
            )?;
            let name = revision
                .name
                .as_deref()
                .filter(|name| name.starts_with("refs/") && git2::Reference::is_valid_name(name));
            let name = name.unwrap_or("refs/applied");
            let object = format!("{}\n", revision.object);
            if !fs::read(git.join(name)).is_ok_and(|present| present == object.as_bytes()) {
                own::remove(&git.join("refs"))?;
                moved = put(name, &object)?;
            }
            head = if name.starts_with("refs/heads/") {
                format!("ref: {name}\n")
            } else {
                commit
            };
        }
        if put("HEAD", &head)? || moved || !git.join("index").exists() {
            own::remove(&git.join("index"))?;
            let mut index = git2::Index::open(&git.join("index"))?;
            let tree = store.commit(&revision.commit)?.tree()?;
            // Only `git status` needs it, so a name that an index cannot hold is no reason to stop.
            let _ = index.read_tree(&tree).and_then(|()| index.write());
        }
        Ok(())
    }
}

/// Ignored files count: git could not bring them back either.
fn first_edit(clone: &Repository) -> Option<String> {
    match clone.statuses(Some(
        StatusOptions::new()
            .include_untracked(true)
            .include_ignored(true)
            .update_index(false),
    )) {
        Ok(edits) => edits
            .get(0)
            .map(|edit| String::from_utf8_lossy(edit.path_bytes()).into_owned()),
        Err(cause) => Some(cause.message().into()),
    }
}
