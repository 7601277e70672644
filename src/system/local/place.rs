//! Finding a path without being led astray.
//!
//! Root often works in folders that other users can write to. A link that such a user could have placed is followed
//! only to something that the same user owns or, for reading, that anyone can read. The walk goes from one open
//! folder to the next, so that nothing can be swapped between the check and the change.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat, openat2, readlinkat};
use nix::sys::stat::{FileStat, Mode, fstat};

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
            (Some(name), true) => Ok(Place {
                folder: walk.folder,
                name,
            }),
            (Some(_), false) => Err(Error::io("find the folder of", path)(Errno::ENOENT)),
            (None, _) => Ok(Place {
                folder: walk.folder,
                name: ".".into(),
            }),
        }
    }

    /// Opens the file, and never through a link.
    pub fn open(&self, flags: OFlag, mode: u32) -> nix::Result<File> {
        let flags = flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        openat(
            &self.folder,
            self.name.as_os_str(),
            flags,
            Mode::from_bits_truncate(mode),
        )
        .map(Into::into)
    }

    /// A path to the place that no rename of its folders can redirect, for calls that take no descriptor.
    pub fn pinned(&self) -> PathBuf {
        use std::os::fd::AsRawFd;
        Path::new("/proc/self/fd")
            .join(self.folder.as_raw_fd().to_string())
            .join(&self.name)
    }
}

pub fn open_to_read(path: &Path) -> Result<File> {
    let failed = Error::io::<Errno>("read", path);
    let how = OpenHow::new()
        .flags(OFlag::O_RDONLY | OFlag::O_CLOEXEC)
        .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    match openat2(AT_FDCWD, path, how) {
        // The path has a link, or the kernel is too old to tell.
        Err(Errno::ELOOP | Errno::ENOSYS | Errno::EPERM) => {}
        opened => return opened.map(File::from).map_err(failed),
    }
    // Nobody places the kernel's own links, and some lead to open files that have no path.
    let is_kernels = ["/proc", "/sys", "/dev/fd", "/dev/stdin"]
        .iter()
        .any(|start| path.starts_with(start))
        && !path.iter().any(|name| name == "root" || name == "cwd");
    if is_kernels || !nix::unistd::geteuid().is_root() {
        return File::open(path).map_err(Error::io("read", path));
    }
    let place = match Place::find(path, true) {
        Err(refusal) if refusal.errno.is_none() => match resolve(path, false)? {
            real if is_public(&real) => Place::find(&real, false),
            _ => return Err(refusal),
        },
        found => found,
    };
    let place = place.map_err(|error| {
        error
            .errno
            .map_or(error, |number| failed(Errno::from_raw(number)))
    })?;
    place.open(OFlag::O_RDONLY, 0).map_err(failed)
}

/// Whether any user can read it, or see that it is not there.
fn is_public(real: &Path) -> bool {
    let allows = |path: &Path, right: u32| {
        path.symlink_metadata()
            .map_or(true, |found| found.mode() & right != 0)
    };
    allows(real, 0o004) && real.ancestors().skip(1).all(|folder| allows(folder, 0o001))
}

pub fn resolve(path: &Path, guarded: bool) -> Result<PathBuf> {
    let trail = Trail::along(path, true, guarded)?;
    Ok(trail
        .missing
        .iter()
        .fold(trail.reached, |path, name| path.join(name)))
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
    path.components()
        .rev()
        .filter_map(|component| match component {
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
        let (folder, reached) = if path.is_absolute() {
            (start("/")?, "/".into())
        } else {
            (start(".")?, std::env::current_dir()?)
        };
        let mut trail = Trail {
            folder,
            reached,
            missing: Vec::new(),
        };
        let mut ahead: Vec<Step> = steps(path).collect();
        let mut links = 0;
        let mut file_owner = None;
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
                    if owner
                        != file_owner.unwrap_or(fstat(&trail.folder).map_err(&failed)?.st_uid) =>
                {
                    let message = format!(
                        "{} is a link that user {owner} owns, to something that is not theirs",
                        link.display()
                    );
                    return Err(Error::new(message).hint(
                        "name the real path, or give the link to root if it is meant to be there",
                    ));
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
                    let is_ours = |uid: u32| uid == 0 || uid == own_uid;
                    // In a folder that only root can write to, root has made the link, whoever it was given to.
                    let is_closed =
                        |folder: FileStat| is_ours(folder.st_uid) && folder.st_mode & 0o022 == 0;
                    if guarded
                        && !is_ours(stat.st_uid)
                        && !is_closed(fstat(&trail.folder).map_err(&failed)?)
                    {
                        ahead.push(Step::Arrived {
                            link: trail.reached.join(&name),
                            owner: stat.st_uid,
                        });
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
