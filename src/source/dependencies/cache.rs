//! Dependencies by the hash of their content: fetching them, keeping them, and putting them in place.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::content;
use super::lock::Entry;
use super::python::Wheel;
use super::requirement::{Kind, Requirement, Via};
use crate::source::address::public;
use crate::source::{Access, Address, Revision, Source, Wanted, mirror, tree, web};
use crate::system::{Algorithm, Host, Walk, own};
use crate::value::{Error, ErrorKind, Result};

/// A folder with this in it is the top of a role or of a collection.
const ROLE_MARKS: [&str; 4] = ["meta", "tasks", "defaults", "library"];

pub struct Cache {
    folder: PathBuf,
    /// The repository that names the dependencies. Its credentials hold on its own host.
    parent: Option<Address>,
    pub(super) access: Access,
}

/// Files in a temporary folder.
pub(super) struct Unpacked {
    _scratch: TempDir,
    pub path: PathBuf,
}

impl Cache {
    pub fn new(folder: &Path, parent: Option<Address>, access: Access) -> Cache {
        Cache {
            folder: folder.into(),
            parent,
            access,
        }
    }

    pub fn scratch(&self) -> Result<TempDir> {
        let work = self.folder.join("work");
        own::make_folder(&work)?;
        tempfile::tempdir_in(&work).map_err(Error::io("write in", &work))
    }

    pub(super) fn address(&self, url: &str) -> Result<Address> {
        self.parent.as_ref().map_or_else(
            || Address::parse(url).map(Address::unnamed),
            |parent| parent.join(url),
        )
    }

    fn archive(&self, sha256: &str) -> PathBuf {
        self.folder
            .join("archives")
            .join(format!("{sha256}.tar.gz"))
    }

    fn unpack(&self, archive: File) -> Result<Unpacked> {
        let scratch = self.scratch()?;
        content::unpack(archive, scratch.path())?;
        Ok(Unpacked {
            path: scratch.path().into(),
            _scratch: scratch,
        })
    }

    /// The files of one of haler's own archives, if they are the right ones.
    fn open(&self, archive: &Path, sha256: &str) -> Option<Unpacked> {
        let files = self.unpack(File::open(archive).ok()?).ok()?;
        content::digest(&files.path)
            .is_ok_and(|found| found == sha256)
            .then_some(files)
    }

    pub fn holds(&self, archive: &Path, sha256: &str) -> bool {
        self.open(archive, sha256).is_some()
    }

    /// Keeps a folder's files, and gives their hash.
    pub(super) fn keep(&self, folder: &Path) -> Result<String> {
        let sha256 = content::digest(folder)?;
        let mut archive = Vec::new();
        content::pack(folder, &mut archive)?;
        own::make_folder(&self.folder.join("archives"))?;
        own::write(&self.archive(&sha256), &archive, 0o600).map(|()| sha256)
    }

    pub(super) fn keep_only(&self, used: &[String]) -> Result<()> {
        let used: Vec<_> = used
            .iter()
            .flat_map(|sha256| [self.archive(sha256), self.unpacked_wheel(sha256)])
            .collect();
        let all = [
            own::list(&self.folder.join("archives")),
            own::list(&self.folder.join("python")),
            own::list(&self.folder.join("work")),
        ]
        .concat();
        all.iter()
            .filter(|file| !used.contains(file))
            .try_for_each(|file| own::remove(file))
    }

    /// The whole tree of a git repository.
    pub(super) fn clone_tree(&self, url: &str, wanted: &Wanted) -> Result<(Unpacked, Revision)> {
        let scratch = self.scratch()?;
        let source = Source::new(self.address(url)?, self.access.clone(), scratch.path());
        let path = scratch.path().join("tree");
        let revision = source.fetch(wanted)?;
        own::make_folder(&path)?;
        source.mended(|store| {
            tree::Copy {
                root: &path,
                submodules: Vec::new(),
                rescue: None,
                kept: &Default::default(),
            }
            .make(store, &revision.commit, "")
        })?;
        Ok((
            Unpacked {
                _scratch: scratch,
                path,
            },
            revision,
        ))
    }

    /// An archive from anywhere, without the folder that it may wrap its files in.
    pub(super) fn unwrap(&self, archive: File, kind: Kind) -> Result<Unpacked> {
        let mut files = self.unpack(archive)?;
        if let [only] = &own::list(&files.path)[..]
            && only.symlink_metadata().is_ok_and(|found| found.is_dir())
            && (kind == Kind::Collection || !ROLE_MARKS.iter().any(|mark| only.ends_with(mark)))
        {
            files.path = only.clone();
        }
        Ok(files)
    }

    pub(super) fn download(&self, url: &str) -> Result<File> {
        web::require(
            &self.address(url)?.exactly(url),
            &self.access,
            self.scratch()?.path(),
        )
    }

    /// The file is kept while the work goes on, since several dependencies may be in it.
    pub(super) fn downloaded(&self, url: &str) -> Result<PathBuf> {
        self.kept_download(&Algorithm::Sha256.of(url.as_bytes()), || self.download(url))
    }

    fn kept_download(
        &self,
        name: &str,
        download: impl FnOnce() -> Result<File>,
    ) -> Result<PathBuf> {
        let path = self.folder.join("work").join(name);
        if !path.exists() {
            let scratch = self.scratch()?;
            let partial = scratch.path().join(name);
            std::io::copy(&mut download()?, &mut File::create(&partial)?)
                .and_then(|_| fs::rename(&partial, &path))
                .map_err(Error::io("write", &path))?;
        }
        Ok(path)
    }

    /// A wheel's file, from the mirror if there is one.
    pub fn wheel(&self, wheel: &Wheel) -> Result<PathBuf> {
        let path = self.kept_download(&wheel.sha256, || match &self.access.mirror {
            Some(mirror) => mirror::open(
                mirror,
                &self.access,
                &mirror::wheel_path(&wheel.sha256),
                self.scratch()?.path(),
            ),
            None => self.download(&wheel.source),
        })?;
        if Host::local().hash(&path, Algorithm::Sha256)? != wheel.sha256 {
            own::remove(&path)?;
            return Err(Error::of(
                ErrorKind::Refused,
                format!("the wheel of {} does not have the pinned hash", wheel.name),
            ));
        }
        Ok(path)
    }

    pub(super) fn unpacked_wheel(&self, sha256: &str) -> PathBuf {
        self.folder.join("python").join(sha256)
    }

    /// An archive or a folder of the repository.
    pub(super) fn local(&self, path: &Path, kind: Kind) -> Result<Unpacked> {
        let archive = if path.is_dir() {
            self.archive(&self.keep(path)?)
        } else {
            path.into()
        };
        self.unwrap(
            File::open(&archive).map_err(Error::io("read", &archive))?,
            kind,
        )
    }

    /// The files of a pinned dependency: from the cache, else from the mirror or from where they first came.
    pub(super) fn files(
        &self,
        entry: &Entry,
        requirements: &[Requirement],
        checkout: &Path,
    ) -> Result<Unpacked> {
        if let Some(files) = self.open(&self.archive(&entry.sha256), &entry.sha256) {
            return Ok(files);
        }
        // The lock file has no credentials, but the requirement may.
        let written = requirements
            .iter()
            .map(|requirement| &requirement.source)
            .find(|url| public(url) == entry.source);
        let url = written.unwrap_or(&entry.source);
        let fetch = || match (entry.via, &self.access.mirror) {
            (Via::Path, _) => self.local(&checkout.join(url), entry.kind),
            (_, Some(mirror)) => self.unpack(mirror::open(
                mirror,
                &self.access,
                &mirror::dependency_path(&entry.sha256),
                self.scratch()?.path(),
            )?),
            (Via::Git, _) => {
                let (mut files, _) =
                    self.clone_tree(url, &Wanted::name(entry.commit.clone().unwrap_or_default()))?;
                files.path = inner_folder(&files.path, &entry.folder)?;
                Ok(files)
            }
            (Via::Galaxy, _) => {
                self.unwrap(super::galaxy::download(self, url, checkout)?, entry.kind)
            }
            (Via::Package, _) => {
                let scratch = self.scratch()?;
                content::unzip(&self.downloaded(url)?, scratch.path(), &|path| {
                    path.strip_prefix(&entry.folder).ok().map(Into::into)
                })?;
                Ok(Unpacked {
                    path: scratch.path().into(),
                    _scratch: scratch,
                })
            }
            (Via::Archive, _) => self.unwrap(self.download(url)?, entry.kind),
        };
        let checked = fetch().and_then(|files| match self.keep(&files.path)? {
            found if found == entry.sha256 => Ok(files),
            found => Err(Error::of(
                ErrorKind::Refused,
                format!(
                    "its content has the hash {found:.16}, not the pinned {:.16}",
                    entry.sha256
                ),
            )
            .hint(format!(
                "it was altered at its source; if that is intended, run `haler lock --update {}`",
                entry.name
            ))),
        });
        checked.map_err(|error| error.context(entry))
    }

    /// The cached archive of a pinned dependency.
    pub fn provide(&self, entry: &Entry) -> Result<PathBuf> {
        self.files(entry, &[], &self.folder)
            .map(|_| self.archive(&entry.sha256))
    }

    /// Makes `folder` hold these dependencies and nothing else.
    pub(super) fn install(
        &self,
        entries: &[Entry],
        requirements: &[Requirement],
        checkout: &Path,
        folder: &Path,
    ) -> Result<()> {
        let host = Host::local();
        let stamp_file = self.folder.join("installed.stamp");
        // No program can set the time of an inode's last change, so equal times mean untouched files.
        let stamp = || {
            let files = host.walk(folder, Walk::default()).unwrap_or_default();
            let times = files.iter().map(|file| {
                format!(
                    "{:?} {} {:?}\n",
                    file.path(),
                    file.stat.size,
                    file.stat.status_changed
                )
            });
            let wanted = entries
                .iter()
                .map(|entry| format!("{:?} {}\n", entry.place(), entry.sha256));
            Algorithm::Sha256.of(wanted.chain(times).collect::<String>().as_bytes())
        };
        if host.read_text(&stamp_file)? == Some(stamp()) {
            return Ok(());
        }
        // All is fetched and verified before anything moves, and what is still right is not unpacked again.
        let is_right = |entry: &Entry| {
            content::digest(&folder.join(entry.place())).is_ok_and(|found| found == entry.sha256)
        };
        let fresh = entries.iter().map(|entry| {
            (!is_right(entry))
                .then(|| self.files(entry, requirements, checkout))
                .transpose()
        });
        let fresh = fresh.collect::<Result<Vec<_>>>()?;
        let next = self.scratch()?;
        for (entry, files) in entries.iter().zip(&fresh) {
            let from = files
                .as_ref()
                .map_or(folder.join(entry.place()), |files| files.path.clone());
            let to = next.path().join(entry.place());
            to.parent()
                .map_or(Ok(()), own::make_open_folder)
                .and_then(|()| fs::rename(from, &to))
                .map_err(Error::io("install", &to))?;
        }
        own::remove(folder)?;
        fs::rename(next.path(), folder).map_err(Error::io("install", folder))?;
        // The stamp vouches for the files, so they reach the disk first.
        let _ = File::open(folder).map(nix::unistd::syncfs);
        own::write(&stamp_file, stamp().as_bytes(), 0o600)
    }
}

/// A folder of a tree, reached through no link.
pub(super) fn inner_folder(tree: &Path, folder: &str) -> Result<PathBuf> {
    let path = tree.join(folder);
    let real = |path: &Path| fs::canonicalize(path).ok();
    match (real(&path), real(tree)) {
        (Some(found), Some(top)) if found == top.join(folder) && found.is_dir() => Ok(found),
        _ => Err(Error::of(
            ErrorKind::Fetch,
            format!("the repository has no folder '{folder}'"),
        )),
    }
}
