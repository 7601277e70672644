//! Making a folder hold exactly one tree.
//!
//! Each file is hashed on each run, so neither an index nor a timestamp can hide an edit. Only what differs
//! is written.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use git2::{FileMode, Oid, Tree};

use super::store::{Fault, Store};
use crate::report::warn;
use crate::system::{Algorithm, own};
use crate::value::{Error, ErrorKind, Result};

const DEEPEST: usize = 200;

pub struct Copy<'a> {
    pub root: &'a Path,
    /// Folders that another repository fills.
    pub submodules: Vec<PathBuf>,
    /// Where a file goes, in place of being deleted, when git does not have its content.
    pub rescue: Option<PathBuf>,
    /// What runs have stored in the checkout. It stays, unless the commit has a file of the same name.
    pub kept: &'a BTreeSet<PathBuf>,
}

/// Git itself makes no other names, but a server can.
pub fn is_safe(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..")
        && !name.eq_ignore_ascii_case(b".git")
        && !name.contains(&b'/')
}

/// The id that git would give to a file or a link.
fn blob_id(path: &Path, found: &Metadata) -> io::Result<String> {
    let header = format!("blob {}\0", found.len());
    if found.is_symlink() {
        Ok(Algorithm::Sha1.of(&[
            header.as_bytes(),
            fs::read_link(path)?.as_os_str().as_bytes(),
        ]
        .concat()))
    } else if found.is_file() {
        Algorithm::Sha1.of_stream(header.as_bytes().chain(File::open(path)?.take(found.len())))
    } else {
        Err(io::ErrorKind::InvalidInput.into())
    }
}

/// What is in the folder and not in the tree. A new folder stands for all that is in it.
pub fn strays(store: &Store, tree: &Tree, folder: &Path) -> Result<Vec<PathBuf>, git2::Error> {
    let mut found = Vec::new();
    for path in own::list(folder) {
        let name = path.file_name().unwrap_or_default().as_bytes();
        match tree.get_name_bytes(name) {
            None if name != b".git" => found.push(path),
            Some(entry) if entry.filemode() == i32::from(FileMode::Tree) && !path.is_symlink() => {
                found.extend(strays(
                    store,
                    &store.repository.find_tree(entry.id())?,
                    &path,
                )?);
            }
            _ => {}
        }
    }
    Ok(found)
}

impl Copy<'_> {
    pub fn make(&self, store: &Store, commit: &str, under: &str) -> Result<(), Fault> {
        self.folder(
            store,
            Some(&store.commit(commit)?.tree()?),
            &self.root.join(under),
            0,
        )
    }

    fn folder(
        &self,
        store: &Store,
        tree: Option<&Tree>,
        folder: &Path,
        depth: usize,
    ) -> Result<(), Fault> {
        let mut present = BTreeMap::new();
        for entry in fs::read_dir(folder)
            .map_err(Error::io("list", folder))?
            .flatten()
        {
            present.insert(
                entry.file_name(),
                entry
                    .metadata()
                    .map_err(Error::io("examine", &entry.path()))?,
            );
        }
        if depth == 0 {
            present.remove(OsStr::new(".git"));
        }
        let mut wanted = BTreeMap::new();
        for entry in tree.into_iter().flatten() {
            let name = OsStr::from_bytes(entry.name_bytes());
            let is_new = wanted
                .insert(name.to_owned(), (entry.filemode(), entry.id()))
                .is_none();
            if !is_new || !is_safe(entry.name_bytes()) || depth > DEEPEST {
                let message = format!(
                    "the revision holds the unsafe path {}",
                    folder.join(name).display()
                );
                return Err(Error::of(ErrorKind::Refused, message).into());
            }
        }
        for (name, found) in present
            .iter()
            .filter(|(name, _)| !wanted.contains_key(*name))
        {
            let path = folder.join(name);
            match self
                .kept
                .range(path.clone()..)
                .next()
                .filter(|kept| kept.starts_with(&path))
            {
                _ if path.ancestors().any(|above| self.kept.contains(above)) => {}
                Some(_) if found.is_dir() => self.folder(store, None, &path, depth + 1)?,
                _ => self.clear(store, &path, found)?,
            }
        }
        for (name, (mode, id)) in wanted {
            let path = folder.join(&name);
            let found = present.get(&name);
            let is_tree = mode == i32::from(FileMode::Tree);
            if !is_tree && mode != i32::from(FileMode::Commit) {
                self.file(store, &path, found, mode, id)?;
                continue;
            }
            if !found.is_some_and(Metadata::is_dir) {
                found.map_or(Ok(()), |found| self.clear(store, &path, found))?;
                fs::create_dir(&path).map_err(Error::io("create", &path))?;
            }
            set_mode(&path, found.filter(|found| found.is_dir()), 0o755)?;
            if is_tree || !self.submodules.contains(&path) {
                let tree = is_tree
                    .then(|| store.repository.find_tree(id))
                    .transpose()?;
                self.folder(store, tree.as_ref(), &path, depth + 1)?;
            }
        }
        Ok(())
    }

    fn file(
        &self,
        store: &Store,
        path: &Path,
        found: Option<&Metadata>,
        mode: i32,
        id: Oid,
    ) -> Result<(), Fault> {
        let is_link = mode == i32::from(FileMode::Link);
        let permissions = if mode & 0o100 == 0 { 0o644 } else { 0o755 };
        let is_right = |found: &&Metadata| {
            found.is_symlink() == is_link
                && blob_id(path, found).is_ok_and(|present| present == id.to_string())
        };
        if found.filter(is_right).is_some() {
            return Ok(if is_link {
                Ok(())
            } else {
                set_mode(path, found, permissions)
            }?);
        }
        let blob = store.repository.find_blob(id)?;
        found.map_or(Ok(()), |found| self.clear(store, path, found))?;
        let write = || {
            let mut file = File::options()
                .write(true)
                .create_new(true)
                .mode(permissions)
                .open(path)?;
            file.set_permissions(Permissions::from_mode(permissions))?;
            file.write_all(blob.content())
        };
        let written = if is_link {
            symlink(OsStr::from_bytes(blob.content()), path)
        } else {
            write()
        };
        Ok(written.map_err(Error::io("write", path))?)
    }

    fn clear(&self, store: &Store, path: &Path, found: &Metadata) -> Result<()> {
        let Some(rescue) = &self.rescue else {
            return own::remove(path);
        };
        if found.is_dir() {
            for inner in own::list(path) {
                self.clear(
                    store,
                    &inner,
                    &fs::symlink_metadata(&inner).map_err(Error::io("examine", &inner))?,
                )?;
            }
            return fs::remove_dir(path).map_err(Error::io("remove", path));
        }
        let id = blob_id(path, found).ok();
        if id.as_ref().is_some_and(|id| store.has(id)) {
            return own::remove(path);
        }
        // Under its content's id, so that no rescue replaces another.
        let kept = rescue
            .join(id.as_ref().map_or("special", |id| &id[..12]))
            .join(path.strip_prefix(self.root).unwrap_or(path));
        warn(&format!(
            "files that are not in the commit have been moved to {}",
            rescue.display()
        ));
        kept.parent()
            .map_or(Ok(()), own::make_open_folder)
            .and_then(|()| fs::rename(path, &kept))
            .map_err(Error::io("move", path))
    }
}

fn set_mode(path: &Path, found: Option<&Metadata>, mode: u32) -> Result<()> {
    if found.is_some_and(|found| found.permissions().mode() & 0o777 == mode) {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(mode))
        .map_err(Error::io("change the mode of", path))
}
