//! Finding a path without being led astray.
//!
//! Root often works in folders that other users can write to. A link that such a user owns is followed
//! only to something that the same user owns. The walk goes from one open folder to the next, so that
//! nothing can be swapped between the check and the change.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, openat, readlinkat};
use nix::sys::stat::{Mode, fstat};

use crate::value::{Error, Result};

const MAX_LINKS: usize = 40;

/// A name in an open folder. The name need not exist.
pub struct Place {
    pub folder: OwnedFd,
    pub name: OsString,
}

impl Place {
    /// With `follow`, a link at the end of the path is followed too.
    pub fn find(path: &Path, follow: bool) -> Result<Place> {
        let mut walk = Trail::along(path, follow, true)?;
        match (walk.missing.pop(), walk.missing.is_empty()) {
            (Some(name), true) => Ok(Place { folder: walk.folder, name }),
            (Some(_), false) => Err(Error::io("find the folder of", path)(Errno::ENOENT)),
            (None, _) => Ok(Place { folder: walk.folder, name: ".".into() }),
        }
    }

    /// Opens the file, and never through a link.
    pub fn open(&self, flags: OFlag, mode: u32) -> nix::Result<std::fs::File> {
        let flags = flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        openat(&self.folder, self.name.as_os_str(), flags, Mode::from_bits_truncate(mode)).map(Into::into)
    }

    /// A path to the place that no rename of its folders can redirect, for calls that take no descriptor.
    pub fn pinned(&self) -> PathBuf {
        use std::os::fd::AsRawFd;
        Path::new("/proc/self/fd").join(self.folder.as_raw_fd().to_string()).join(&self.name)
    }
}

pub fn resolve(path: &Path, guarded: bool) -> Result<PathBuf> {
    let trail = Trail::along(path, true, guarded)?;
    Ok(trail.missing.iter().fold(trail.reached, |path, name| path.join(name)))
}

/// How far a path leads: the last folder entered, and the names beyond it.
struct Trail {
    folder: OwnedFd,
    reached: PathBuf,
    missing: Vec<OsString>,
}

enum Step {
    Root,
    Name(OsString),
    /// The end of a link's target, which must belong to the link's owner.
    Arrived {
        link: PathBuf,
        owner: u32,
    },
}

fn steps(path: &Path) -> impl Iterator<Item = Step> {
    path.components().rev().filter_map(|component| match component {
        Component::RootDir => Some(Step::Root),
        Component::CurDir => None,
        name => Some(Step::Name(name.as_os_str().into())),
    })
}

impl Trail {
    fn along(path: &Path, follow: bool, guarded: bool) -> Result<Trail> {
        let failed = Error::io::<Errno>("reach", path);
        let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let start = |at: &str| openat(AT_FDCWD, at, flags, Mode::empty()).map_err(&failed);
        let (folder, reached) =
            if path.is_absolute() { (start("/")?, "/".into()) } else { (start(".")?, std::env::current_dir()?) };
        let mut trail = Trail { folder, reached, missing: Vec::new() };
        let (mut ahead, mut links, mut file_owner): (Vec<Step>, _, _) = (steps(path).collect(), 0, None);
        let own_uid = nix::unistd::geteuid().as_raw();
        while let Some(step) = ahead.pop() {
            let name = match step {
                Step::Name(name) => name,
                Step::Root if trail.reached == Path::new("/") => continue,
                Step::Root => {
                    (trail.folder, trail.reached) = (start("/")?, "/".into());
                    continue;
                }
                Step::Arrived { link, owner }
                    if owner != file_owner.unwrap_or(fstat(&trail.folder).map_err(&failed)?.st_uid) =>
                {
                    let message =
                        format!("{} is a link that user {owner} owns, to something that is not theirs", link.display());
                    return Err(Error::new(message)
                        .hint("name the real path, or give the link to root if it is meant to be there"));
                }
                Step::Arrived { .. } => continue,
            };
            if !trail.missing.is_empty() || (ahead.is_empty() && !follow) {
                trail.missing.push(name);
                continue;
            }
            let next = match openat(&trail.folder, name.as_os_str(), flags, Mode::empty()) {
                Err(Errno::ENOENT) => {
                    trail.missing.push(name);
                    continue;
                }
                opened => opened.map_err(&failed)?,
            };
            let stat = fstat(&next).map_err(&failed)?;
            match stat.st_mode & libc::S_IFMT {
                libc::S_IFLNK if links == MAX_LINKS => return Err(failed(Errno::ELOOP)),
                libc::S_IFLNK => {
                    links += 1;
                    if guarded && stat.st_uid != 0 && stat.st_uid != own_uid {
                        ahead.push(Step::Arrived { link: trail.reached.join(&name), owner: stat.st_uid });
                    }
                    ahead.extend(steps(Path::new(&readlinkat(&next, "").map_err(&failed)?)));
                }
                libc::S_IFDIR if name == ".." => (trail.folder, _) = (next, trail.reached.pop()),
                libc::S_IFDIR => (trail.folder, _) = (next, trail.reached.push(name)),
                _ => {
                    file_owner = Some(stat.st_uid);
                    trail.missing.push(name);
                }
            }
        }
        Ok(trail)
    }
}
