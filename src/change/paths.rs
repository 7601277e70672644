//! Folders, links, times and removal.

use std::borrow::Cow;
use std::path::Path;

use super::{Attributes, Content, Gate, Intent};
use crate::system::Primitives;
use crate::system::{LinkKind, Metadata, Stat, Time, Walk, hidden_name};
use crate::value::{Map, Result};
use crate::{bail, map};

fn state(stat: Option<Stat>) -> Map {
    let name = |stat: Stat| {
        if stat.is_dir() {
            "directory"
        } else if stat.is_link() {
            "link"
        } else {
            "file"
        }
    };
    map! { "state" => stat.map_or("absent", name) }
}

impl Gate<'_> {
    /// The path that a change applies to, and what is there.
    pub(super) fn locate<'p>(
        &self,
        path: &'p Path,
        follow: bool,
    ) -> Result<(Cow<'p, Path>, Option<Stat>)> {
        match self.host.lstat(path)? {
            Some(stat) if stat.is_link() && follow => {
                let target = self.follow(path)?;
                let stat = self.host.lstat(&target)?;
                Ok((target.into(), stat))
            }
            stat => Ok((path.into(), stat)),
        }
    }

    /// Where a link leads, unless another user could have planted it to lead this one astray.
    pub fn follow(&self, link: &Path) -> Result<std::path::PathBuf> {
        self.host.system().resolve(link, true)
    }

    /// Makes a folder and its missing parents. Each new folder gets the attributes, and so does an existing `path`.
    pub fn directory(&self, path: &Path, attributes: &Attributes) -> Result<bool> {
        match self.locate(path, true)? {
            (path, Some(stat)) if stat.is_dir() => self.set_attributes_of(&path, &stat, attributes),
            (_, Some(_)) => bail!("{} already exists as a file", path.display()),
            (path, None) => {
                self.show_state(&path, || (state(None), map! { "state" => "directory" }));
                let missing: Vec<_> = path
                    .ancestors()
                    .take_while(|path| *path != Path::new("") && !self.host.exists(path))
                    .collect();
                let wanted =
                    self.metadata(attributes, 0o777 & !self.host.identity().umask, true)?;
                // `a/..` is missing only until `a` has been made.
                for folder in missing
                    .into_iter()
                    .rev()
                    .filter(|folder| folder.file_name().is_some() && !self.host.is_dir(folder))
                {
                    self.apply(Intent::Folder(folder), || {
                        self.make_folder(folder, wanted)?;
                        self.set_label_and_flags(folder, attributes)
                    })?;
                }
                Ok(true)
            }
        }
    }

    /// The folder gets its name last, since no later run would give a parent the owner and mode that a kill kept from it.
    fn make_folder(&self, folder: &Path, wanted: Metadata) -> Result<()> {
        let system = self.host.system();
        if wanted == Metadata::default() {
            return system.make_directory(folder, 0o777);
        }
        let hidden = folder.with_file_name(hidden_name(folder.file_name().unwrap_or_default(), 0));
        let _ = system.remove(&hidden);
        let made = system.make_directory(&hidden, wanted.mode.map_or(0o777, |_| 0o700));
        let named = made
            .and_then(|()| system.set_metadata(&hidden, wanted))
            .and_then(|()| system.rename(&hidden, folder));
        named.map_err(|mut error| {
            let _ = system.remove(&hidden);
            error.message = error
                .message
                .replace(&*hidden.to_string_lossy(), &folder.to_string_lossy());
            error
        })
    }

    /// Makes the missing folders above `path`, with default attributes.
    pub fn parents(&self, path: &Path) -> Result<bool> {
        path.parent()
            .filter(|parent| *parent != Path::new(""))
            .map_or(Ok(false), |parent| {
                self.directory(parent, &Attributes::default())
            })
    }

    /// Like [`Gate::parents`], for haler's own files: the new folders are 0755 under any umask.
    pub fn open_parents(&self, path: &Path) -> Result<bool> {
        let missing = path.parent().filter(|parent| !self.host.exists(parent));
        missing.map_or(Ok(false), |parent| {
            self.directory(parent, &Attributes::with_mode(0o755))
        })
    }

    /// Makes `path` a link to `target`, in place of any file or link that is there.
    pub fn link(&self, path: &Path, target: &Path, kind: LinkKind) -> Result<bool> {
        let current = self.host.lstat(path)?;
        let old_target = current
            .filter(Stat::is_link)
            .map(|_| self.host.read_link(path))
            .transpose()?;
        let file = |stat: Option<Stat>| stat.map(|stat| (stat.device, stat.inode));
        let is_there = match kind {
            LinkKind::Symbolic => old_target
                .as_ref()
                .is_some_and(|old| old.as_os_str() == target.as_os_str()),
            LinkKind::Hard => current.is_some() && file(current) == file(self.host.lstat(target)?),
        };
        if !is_there {
            self.show_state(path, || match old_target {
                Some(old) => (map! { "src" => old }, map! { "src" => target }),
                None => (
                    state(current),
                    map! { "state" => if kind == LinkKind::Hard { "hard" } else { "link" } },
                ),
            });
            let intent = match kind {
                LinkKind::Symbolic => Intent::SymbolicLink { path, target },
                LinkKind::Hard => {
                    let content = Content::File(self.host, target);
                    Intent::Write {
                        path,
                        content,
                        metadata: Metadata::default(),
                        is_edit: false,
                    }
                }
            };
            self.apply(intent, || self.host.system().link(path, target, kind))?;
        }
        Ok(!is_there)
    }

    /// Sets the times that are given.
    pub fn set_times(
        &self,
        path: &Path,
        accessed: Option<Time>,
        modified: Option<Time>,
        follow: bool,
    ) -> Result<bool> {
        let (path, stat) = self.locate(path, follow)?;
        let differ =
            |wanted: Option<Time>, current: Option<Time>| wanted.is_some() && wanted != current;
        let differs = differ(accessed, stat.map(|stat| stat.accessed))
            || differ(modified, stat.map(|stat| stat.modified));
        if differs {
            self.show_state(&path, || {
                let times = |atime: Option<Time>, mtime: Option<Time>| {
                    let times = [
                        ("atime", accessed.and(atime)),
                        ("mtime", modified.and(mtime)),
                    ]
                    .into_iter();
                    times
                        .filter_map(|(name, time)| Some((name, time?.as_float())))
                        .collect()
                };
                (
                    times(
                        stat.map(|stat| stat.accessed),
                        stat.map(|stat| stat.modified),
                    ),
                    times(accessed, modified),
                )
            });
            let times = Metadata {
                accessed,
                modified,
                ..Metadata::default()
            };
            self.apply(Intent::Metadata(&path, times), || {
                self.host.system().set_metadata(&path, times)
            })?;
        }
        Ok(differs)
    }

    /// A folder's state, with all that is in it.
    fn with_contents(&self, path: &Path, current: Option<Stat>) -> Map {
        if !current.is_some_and(|stat| stat.is_dir()) {
            return state(current);
        }
        let entries = self.host.walk(path, Walk::default()).unwrap_or_default();
        let paths = |are_folders| {
            entries
                .iter()
                .filter(|entry| entry.stat.is_dir() == are_folders)
                .map(|entry| path.join(entry.path()))
                .collect::<Vec<_>>()
        };
        state(current).with(
            "path_content",
            map! { "directories" => paths(true), "files" => paths(false) },
        )
    }

    /// Removes a file, a link or a whole tree.
    pub fn remove(&self, path: &Path) -> Result<bool> {
        let current = self.host.lstat(path)?;
        if current.is_some_and(|stat| stat.is_dir()) && self.host.real_path(path)? == Path::new("/")
        {
            bail!(
                "refusing to remove {}, which is the root of the file system",
                path.display()
            );
        }
        if current.is_some() {
            self.show_state(path, || (self.with_contents(path, current), state(None)));
            self.apply(Intent::Remove(path), || self.host.system().remove(path))?;
        }
        Ok(current.is_some())
    }
}
