//! The primitives, made by this process.

pub(super) mod forks;
mod network;
mod place;
pub(super) mod process;
mod staging;
mod terminal;
mod tree;

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use nix::fcntl::{AtFlags, FallocateFlags, OFlag, fallocate, renameat};
use nix::sys::stat::{FchmodatFlags, Mode, UtimensatFlags, fchmodat, mkdirat, utimensat};
use nix::sys::statfs::{FsType, TMPFS_MAGIC, statfs};
use nix::sys::time::TimeSpec;
use nix::unistd::{self, AccessFlags, Group, UnlinkatFlags, User};
use parking_lot::{Mutex, MutexGuard};
use place::Place;
pub use process::{address_space_limit, environment, keep_descriptors_from_children};
use staging::Staging;
pub use staging::hidden_name;

use super::{
    Account, Address, Algorithm, Command, DiskUsage, Entry, Escalation, Identity, LinkKind,
    Metadata, Output, Pipe, Staged, Stat, System, Time, Walk,
};
use crate::value::{Error, Result};

const RAMFS_MAGIC: FsType = FsType(0x8584_58f6_u32 as _);

/// It can only be read by setting it, so that is done once, before any thread starts.
static UMASK: LazyLock<u32> = LazyLock::new(|| {
    let umask = nix::sys::stat::umask(Mode::from_bits_truncate(0o077));
    nix::sys::stat::umask(umask);
    umask.bits()
});

#[derive(Default)]
pub struct Local {
    /// Where relative paths start and programs run. `None` leaves that to the process.
    folder: Option<PathBuf>,
    staged: Mutex<HashMap<u64, Staging>>,
    streams: network::Streams,
    peers: Mutex<Vec<Option<Arc<Pipe>>>>,
}

impl Local {
    pub(super) fn in_folder(folder: &Path) -> Local {
        Local {
            folder: Some(folder.into()),
            ..Local::default()
        }
    }

    /// An empty path names nothing, and never the folder.
    fn locate<'p>(&self, path: &'p Path) -> Cow<'p, Path> {
        match &self.folder {
            Some(folder) if path.is_relative() && !path.as_os_str().is_empty() => {
                folder.join(path).into()
            }
            _ => path.into(),
        }
    }

    /// The folder, unless a task has removed it.
    fn existing_folder(&self) -> Option<&Path> {
        self.folder.as_deref().filter(|folder| folder.is_dir())
    }

    fn place(&self, mut command: Command) -> Command {
        command.directory = match &command.directory {
            Some(directory) => Some(self.locate(directory).into()),
            None => self.existing_folder().map(PathBuf::from),
        };
        if let Some(folder) = &self.folder {
            command
                .environment
                .insert(0, ("PWD".into(), folder.to_string_lossy().into()));
        }
        command
    }

    pub(super) fn own_identity(&self) -> Identity {
        let directory = match &self.folder {
            Some(folder) => folder.clone(),
            None => std::env::current_dir().unwrap_or_else(|_| "/".into()),
        };
        let mut environment = environment().clone();
        environment.insert("PWD".into(), directory.to_string_lossy().into());
        let uname = nix::sys::utsname::uname().ok();
        let field = |pick: fn(&nix::sys::utsname::UtsName) -> &std::ffi::OsStr| {
            uname
                .as_ref()
                .map(|uname| pick(uname).to_string_lossy().into_owned())
                .unwrap_or_default()
        };
        Identity {
            uid: unistd::geteuid().as_raw(),
            gid: unistd::getegid().as_raw(),
            real_uid: unistd::getuid().as_raw(),
            real_gid: unistd::getgid().as_raw(),
            umask: *UMASK,
            directory,
            environment,
            node_name: field(|uname| uname.nodename()),
            kernel_release: field(|uname| uname.release()),
            kernel_version: field(|uname| uname.version()),
            machine: field(|uname| uname.machine()),
        }
    }

    fn staged(&self) -> MutexGuard<'_, HashMap<u64, Staging>> {
        self.staged.lock()
    }

    fn finish(&self, id: u64, metadata: Metadata, sync: bool) -> Result<()> {
        let staging = self.staged().remove(&id).ok_or_else(not_staged)?;
        let destination = staging.destination.clone();
        staging
            .commit(metadata, *UMASK, sync)
            .map_err(Error::io("replace", &destination))
    }

    fn fill(&self, id: u64, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
        let mut staged = self.staged();
        let staging = staged.get_mut(&id).ok_or_else(not_staged)?;
        write(&mut staging.file).map_err(Error::io("write", &staging.destination))
    }
}

fn not_staged() -> Error {
    Error::new("the staged file is gone")
}

fn time_spec(time: Option<Time>) -> TimeSpec {
    time.map_or(TimeSpec::UTIME_OMIT, |time| {
        TimeSpec::new(time.seconds as _, time.nanoseconds as _)
    })
}

impl System for Local {
    fn identity(&self) -> Result<Identity> {
        Ok(self.own_identity())
    }

    fn stat(&self, path: &Path, follow: bool) -> Result<Option<Stat>> {
        let path = &*self.locate(path);
        match if follow {
            fs::metadata(path)
        } else {
            fs::symlink_metadata(path)
        } {
            Ok(file) => Ok(Some(tree::describe(&file))),
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENOTDIR)) => {
                Ok(None)
            }
            Err(error) => Err(Error::io("examine", path)(error)),
        }
    }

    fn read(&self, path: &Path, offset: u64, limit: u64) -> Result<serde_bytes::ByteBuf> {
        let path = &*self.locate(path);
        let mut file = place::open_to_read(path)?;
        let mut read = || -> io::Result<Vec<u8>> {
            let mut bytes = Vec::new();
            if (offset, limit) == (0, u64::MAX) {
                return file.read_to_end(&mut bytes).map(|_| bytes);
            }
            bytes.reserve(limit.min(1 << 20) as usize);
            if offset > 0 {
                file.seek(SeekFrom::Start(offset))?;
            }
            (&file).take(limit).read_to_end(&mut bytes).map(|_| bytes)
        };
        read().map(Into::into).map_err(Error::io("read", path))
    }

    fn extents(&self, path: &Path) -> Result<Vec<(u64, u64)>> {
        let path = &*self.locate(path);
        let file = place::open_to_read(path)?;
        let mut extents = Vec::new();
        let mut end = 0;
        loop {
            let start = match unistd::lseek(&file, end, unistd::Whence::SeekData) {
                Err(nix::errno::Errno::ENXIO) => return Ok(extents),
                start => start.map_err(Error::io("read", path))?,
            };
            end = unistd::lseek(&file, start, unistd::Whence::SeekHole)
                .map_err(Error::io("read", path))?;
            extents.push((start as u64, (end - start) as u64));
        }
    }

    fn hash(&self, path: &Path, algorithm: Algorithm) -> Result<String> {
        let path = &*self.locate(path);
        algorithm
            .of_stream(place::open_to_read(path)?)
            .map_err(Error::io("read", path))
    }

    fn walk(&self, path: &Path, options: Walk) -> Result<Vec<Entry>> {
        let path = &*self.locate(path);
        tree::walk(path, options)
    }

    fn read_link(&self, path: &Path) -> Result<PathBuf> {
        let path = &*self.locate(path);
        fs::read_link(path).map_err(Error::io("read the link", path))
    }

    fn resolve(&self, path: &Path, guarded: bool) -> Result<PathBuf> {
        let path = &*self.locate(path);
        place::resolve(path, guarded)
    }

    fn access(&self, path: &Path, mode: i32) -> Result<bool> {
        let path = &*self.locate(path);
        Ok(unistd::access(path, AccessFlags::from_bits_truncate(mode)).is_ok())
    }

    fn xattrs(&self, path: &Path) -> Result<Vec<(String, Vec<u8>)>> {
        let path = &*self.locate(path);
        let names = xattr::list(path).into_iter().flatten();
        Ok(names
            .filter_map(|name| Some((name.to_str()?.into(), xattr::get(path, &name).ok()??)))
            .collect())
    }

    fn inode_flags(&self, path: &Path) -> Result<(Option<u32>, Option<u32>)> {
        let path = &*self.locate(path);
        let flags = OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
        let Ok(file) = nix::fcntl::open(path, flags, Mode::empty()) else {
            return Ok((None, None));
        };
        let ask = |request| {
            let mut answer = [0u32; 2];
            // SAFETY: both requests write an `int`, or at most a `long`, which `answer` has room for.
            (unsafe { libc::ioctl(file.as_raw_fd(), request, answer.as_mut_ptr()) } == 0)
                .then_some(answer[0])
        };
        Ok((ask(libc::FS_IOC_GETFLAGS), ask(libc::FS_IOC_GETVERSION)))
    }

    #[allow(
        clippy::useless_conversion,
        reason = "the counts are narrower on 32-bit machines"
    )]
    fn disk_usage(&self, path: &Path) -> Result<DiskUsage> {
        let path = &*self.locate(path);
        let disk = nix::sys::statvfs::statvfs(path).map_err(Error::io("measure", path))?;
        Ok(DiskUsage {
            block_size: disk.block_size().into(),
            fragment_size: disk.fragment_size().into(),
            blocks: disk.blocks().into(),
            blocks_available: disk.blocks_available().into(),
            inodes: disk.files().into(),
            inodes_available: disk.files_available().into(),
            is_in_memory: statfs(path)
                .is_ok_and(|found| [TMPFS_MAGIC, RAMFS_MAGIC].contains(&found.filesystem_type())),
        })
    }

    fn addresses(&self) -> Result<Vec<Address>> {
        let ip = |address: Option<nix::sys::socket::SockaddrStorage>| {
            let address = address?;
            address
                .as_sockaddr_in()
                .map(|v4| v4.ip().into())
                .or(address.as_sockaddr_in6().map(|v6| v6.ip().into()))
        };
        let found = nix::ifaddrs::getifaddrs()
            .map_err(io::Error::from)?
            .filter_map(|entry| {
                let address = ip(entry.address)?;
                let netmask = ip(entry.netmask)?;
                let broadcast = ip(entry.broadcast);
                Some(Address {
                    interface: entry.interface_name,
                    address,
                    netmask,
                    broadcast,
                })
            });
        Ok(found.collect())
    }

    fn user(&self, name: &str) -> Result<Option<Account>> {
        let user = name
            .parse::<u32>()
            .map_or_else(|_| User::from_name(name), |uid| User::from_uid(uid.into()));
        Ok(user.ok().flatten().map(|user| Account {
            uid: user.uid.as_raw(),
            gid: user.gid.as_raw(),
            comment: user.gecos.to_string_lossy().into_owned(),
            name: user.name,
            home: user.dir,
            shell: user.shell,
        }))
    }

    fn group(&self, name: &str) -> Result<Option<(String, u32)>> {
        let group = name.parse::<u32>().map_or_else(
            |_| Group::from_name(name),
            |gid| Group::from_gid(gid.into()),
        );
        Ok(group
            .ok()
            .flatten()
            .map(|group| (group.name, group.gid.as_raw())))
    }

    fn run(&self, command: Command) -> Result<Output> {
        process::run(self.place(command))
    }

    fn converse(
        &self,
        command: Command,
        prompts: Vec<super::Prompt>,
        echo: bool,
        limit: Option<std::time::Duration>,
    ) -> Result<Output> {
        terminal::converse(&self.place(command), prompts, echo, limit)
    }

    fn open_peer(&self, escalation: Escalation) -> Result<u64> {
        let peer = Arc::new(escalation.open(self.existing_folder())?);
        let mut peers = self.peers.lock();
        peers.push(Some(peer));
        Ok(peers.len() as u64 - 1)
    }

    fn login_stamp(&self) -> Result<u64> {
        Ok(super::login::stamp())
    }

    fn close_peer(&self, peer: u64) -> Result<()> {
        let pipe = self
            .peers
            .lock()
            .get_mut(peer as usize)
            .and_then(Option::take);
        pipe.inspect(|pipe| pipe.close());
        Ok(())
    }

    fn relay(&self, peer: u64, request: &[u8]) -> Result<serde_bytes::ByteBuf> {
        let peer = self.peers.lock().get(peer as usize).cloned().flatten();
        peer.ok_or_else(|| Error::new("the other user's process is gone"))?
            .exchange(request)
            .map(Into::into)
    }

    fn stage(&self, path: &Path) -> Result<Staged> {
        let path = &*self.locate(path);
        let staging = Staging::beside(path)?;
        let staged = Staged {
            id: staging.file.as_raw_fd() as u64,
            path: staging.path(),
        };
        self.staged().insert(staged.id, staging);
        Ok(staged)
    }

    fn connect(&self, name: &str, port: u16, timeout: std::time::Duration) -> Result<u64> {
        network::connect(name.into(), port, timeout).map(|incoming| self.streams.keep(incoming))
    }

    fn request(&self, request: super::http::Request) -> Result<(super::http::Head, u64)> {
        network::request(request).map(|(head, incoming)| (head, self.streams.keep(incoming)))
    }

    fn receive(&self, stream: u64) -> Result<serde_bytes::ByteBuf> {
        self.streams.next_piece(stream).map(Into::into)
    }

    fn hang_up(&self, stream: u64) -> Result<()> {
        self.streams.take(stream).map(drop)
    }

    fn append(&self, staged: u64, bytes: &[u8]) -> Result<()> {
        self.fill(staged, |file| file.write_all(bytes))
    }

    fn append_hole(&self, staged: u64, length: u64) -> Result<()> {
        self.fill(staged, |file| {
            let end = file.seek(SeekFrom::Current(length as i64))?;
            file.set_len(end)
        })
    }

    fn append_file(&self, staged: u64, source: &Path) -> Result<()> {
        let source = &*self.locate(source);
        let mut source = place::open_to_read(source)?;
        self.fill(staged, |file| io::copy(&mut source, file).map(drop))
    }

    fn commit(&self, staged: u64, metadata: Metadata) -> Result<()> {
        self.finish(staged, metadata, true)
    }

    fn commit_unsynced(&self, staged: u64, metadata: Metadata) -> Result<()> {
        self.finish(staged, metadata, false)
    }

    fn sync(&self, path: &Path) -> Result<()> {
        let path = &*self.locate(path);
        File::open(path)
            .and_then(|file| Ok(unistd::syncfs(file)?))
            .map_err(Error::io("sync", path))
    }

    fn discard(&self, staged: u64) -> Result<()> {
        self.staged().remove(&staged);
        Ok(())
    }

    fn overwrite(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let path = &*self.locate(path);
        let mut file = Place::find(path, true)?
            .open(OFlag::O_WRONLY, 0)
            .map_err(Error::io("write", path))?;
        // The room is claimed first, so that a full disk leaves the old content whole.
        let claimed = fallocate(
            &file,
            FallocateFlags::FALLOC_FL_KEEP_SIZE,
            0,
            bytes.len() as _,
        );
        if let Err(full @ (nix::errno::Errno::ENOSPC | nix::errno::Errno::EDQUOT)) = claimed {
            return Err(Error::io("write", path)(full));
        }
        file.write_all(bytes).map_err(Error::io("write", path))?;
        if file.metadata()?.len() > bytes.len() as u64 {
            file.set_len(bytes.len() as u64)
                .map_err(Error::io("write", path))?;
        }
        Ok(())
    }

    fn set_metadata(&self, path: &Path, wanted: Metadata) -> Result<()> {
        let path = &*self.locate(path);
        let Place { folder, name } = Place::find(path, false)?;
        let name = name.as_os_str();
        // The owner comes first, because changing it clears the set-id bits.
        if wanted.uid.is_some() || wanted.gid.is_some() {
            unistd::fchownat(
                &folder,
                name,
                wanted.uid.map(Into::into),
                wanted.gid.map(Into::into),
                AtFlags::AT_SYMLINK_NOFOLLOW,
            )
            .map_err(Error::io("change the owner of", path))?;
        }
        if let Some(mode) = wanted.mode {
            fchmodat(
                &folder,
                name,
                Mode::from_bits_truncate(mode),
                FchmodatFlags::NoFollowSymlink,
            )
            .map_err(Error::io("change the mode of", path))?;
        }
        if wanted.accessed.is_some() || wanted.modified.is_some() {
            let set = |accessed: &TimeSpec, modified: &TimeSpec| {
                utimensat(
                    &folder,
                    name,
                    accessed,
                    modified,
                    UtimensatFlags::NoFollowSymlink,
                )
            };
            // Whoever may write to a file may touch it, but only its owner may choose the time.
            let is_now = wanted
                .modified
                .is_some_and(|time| (Time::now().seconds - time.seconds).abs() <= 1);
            set(&time_spec(wanted.accessed), &time_spec(wanted.modified))
                .or_else(|refusal| {
                    if is_now {
                        set(&TimeSpec::UTIME_NOW, &TimeSpec::UTIME_NOW)
                    } else {
                        Err(refusal)
                    }
                })
                .map_err(Error::io("set the times of", path))?;
        }
        Ok(())
    }

    fn set_xattr(&self, path: &Path, name: &str, value: Option<&[u8]>) -> Result<()> {
        let path = &*self.locate(path);
        let place = Place::find(path, false)?;
        let set = value.map_or_else(
            || xattr::remove(place.pinned(), name),
            |value| xattr::set(place.pinned(), name, value),
        );
        set.map_err(Error::io(&format!("set {name} on"), path))
    }

    fn make_directory(&self, path: &Path, mode: u32) -> Result<()> {
        let path = &*self.locate(path);
        let place = Place::find(path, false)?;
        mkdirat(
            &place.folder,
            place.name.as_os_str(),
            Mode::from_bits_truncate(mode),
        )
        .map_err(Error::io("create", path))
    }

    fn link(&self, path: &Path, target: &Path, kind: LinkKind) -> Result<()> {
        let path = &*self.locate(path);
        let Place { folder, name } = Place::find(path, false)?;
        let hidden = staging::hidden_name(&name, 0);
        let tidy = || unistd::unlinkat(&folder, hidden.as_os_str(), UnlinkatFlags::NoRemoveDir);
        let _ = tidy();
        let made = match kind {
            LinkKind::Symbolic => unistd::symlinkat(target, &folder, hidden.as_os_str()),
            LinkKind::Hard => {
                let target = Place::find(&self.locate(target), false)?;
                unistd::linkat(
                    &target.folder,
                    target.name.as_os_str(),
                    &folder,
                    hidden.as_os_str(),
                    AtFlags::empty(),
                )
            }
        };
        let renamed =
            made.and_then(|()| renameat(&folder, hidden.as_os_str(), &folder, name.as_os_str()));
        let _ = tidy();
        renamed.map_err(Error::io("link", path))
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        let from = &*self.locate(from);
        let to = &*self.locate(to);
        let old = Place::find(from, false)?;
        let new = Place::find(to, false)?;
        renameat(
            &old.folder,
            old.name.as_os_str(),
            &new.folder,
            new.name.as_os_str(),
        )
        .map_err(Error::io("move", from))
    }

    fn remove(&self, path: &Path) -> Result<()> {
        let path = &*self.locate(path);
        let place = Place::find(path, false)?;
        match unistd::unlinkat(
            &place.folder,
            place.name.as_os_str(),
            UnlinkatFlags::NoRemoveDir,
        ) {
            Err(nix::errno::Errno::EISDIR) => {
                fs::remove_dir_all(place.pinned()).map_err(Error::io("remove", path))
            }
            removed => removed.map_err(Error::io("remove", path)),
        }
    }
}
