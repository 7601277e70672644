//! A machine as one user sees it: the reading side of the primitives, with a cache.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{
    Account, Algorithm, Command, DiskUsage, Entry, Escalation, Identity, Local, Output, Pipe,
    Prompt, Stat, System, Walk, interrupt,
};
use crate::value::{Error, ErrorKind, Result};

/// Counts the moments at which any host may have changed.
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// Ends all that [`Host::cached`] holds. The gate calls it for every change, a `command` included.
pub fn forget_cached_state() {
    GENERATION.fetch_add(1, Ordering::Relaxed);
}

/// A number that differs once any host may have changed.
pub fn generation() -> u64 {
    GENERATION.load(Ordering::Relaxed)
}

/// In the order in which `lsattr` prints them.
const INODE_FLAGS: [(u32, char, &str); 16] = [
    (0x1, 's', "zero"),
    (0x2, 'u', "undelete"),
    (0x8, 'S', "synchronous"),
    (0x1_0000, 'D', "dirsync"),
    (0x10, 'i', "immutable"),
    (0x20, 'a', "append"),
    (0x40, 'd', "nodump"),
    (0x80, 'A', "noatime"),
    (0x4, 'c', "compressed"),
    (0x800, 'E', "encrypted"),
    (0x4000, 'j', "journaled"),
    (0x1000, 'I', "indexed"),
    (0x8000, 't', "notail"),
    (0x2_0000, 'T', "blockroot"),
    (0x8_0000, 'e', "extents"),
    (0x80_0000, 'C', "nocow"),
];

type InodeFlag = (char, &'static str);
type Cache = HashMap<(TypeId, String), (u64, Arc<dyn Any + Send + Sync>)>;

struct Connection {
    system: Box<dyn System>,
    identity: Identity,
    cache: Mutex<Cache>,
    /// The primitives are made by this process.
    is_own_process: bool,
}

/// The primitives that change a host too. Only `system/` and the gate may name this trait: a test holds that.
pub trait Primitives {
    fn system(&self) -> &dyn System;

    /// Runs a program on a terminal.
    fn converse(&self, command: Command, prompts: Vec<Prompt>, echo: bool) -> Result<Output>;
}

impl Primitives for Host {
    fn system(&self) -> &dyn System {
        &*self.connection.system
    }

    fn converse(&self, mut command: Command, prompts: Vec<Prompt>, echo: bool) -> Result<Output> {
        command
            .environment
            .splice(..0, self.environment.iter().cloned());
        self.system()
            .converse(command, prompts, echo, self.time_left())
    }
}

/// Clones share the connection. Changes go through the gate, never through this.
#[derive(Clone)]
pub struct Host {
    connection: Arc<Connection>,
    /// The task's `environment` and `timeout`, which hold for all that its module runs.
    environment: Vec<(String, String)>,
    time_limit: Option<Instant>,
}

impl Host {
    pub(super) fn behind(pipe: Pipe) -> Result<Host> {
        let identity = pipe.identity()?;
        Ok(Host::of(Box::new(pipe), identity, false))
    }

    fn of(system: Box<dyn System>, identity: Identity, is_own_process: bool) -> Host {
        let connection = Arc::new(Connection {
            system,
            identity,
            cache: Mutex::default(),
            is_own_process,
        });
        Host {
            connection,
            environment: Vec::new(),
            time_limit: None,
        }
    }

    fn of_local(local: Local) -> Host {
        let identity = local.own_identity();
        Host::of(Box::new(local), identity, true)
    }

    /// This process's own machine and user, in the folder that it was started in.
    pub fn local() -> &'static Host {
        static LOCAL: LazyLock<Host> = LazyLock::new(|| Host::of_local(Local::default()));
        &LOCAL
    }

    /// Like [`Host::local`], with another working folder. The process itself never changes its own.
    pub fn local_in(folder: &Path) -> Host {
        Host::of_local(Local::in_folder(folder))
    }

    /// A number that differs once a new login could get other groups, limits or variables.
    pub fn login_stamp(&self) -> Result<u64> {
        if self.connection.is_own_process {
            return self.system().login_stamp();
        }
        Ok(*self.cached("login stamp", || self.system().login_stamp())?)
    }

    /// Logs in to the same machine as another user. The login ends with the last clone of the result.
    pub fn escalated(&self, escalation: Escalation) -> Result<Host> {
        Host::behind(Pipe::Relayed(
            self.clone(),
            self.system().open_peer(escalation)?,
        ))
    }

    pub fn for_task(
        &self,
        environment: Vec<(String, String)>,
        time_limit: Option<Instant>,
    ) -> Host {
        Host {
            connection: self.connection.clone(),
            environment,
            time_limit,
        }
    }

    /// Whether both are the same user on the same machine, through the same process.
    pub fn is(&self, other: &Host) -> bool {
        Arc::ptr_eq(&self.connection, &other.connection)
            || self.connection.is_own_process && other.connection.is_own_process
    }

    /// As it was when the connection was opened.
    pub fn identity(&self) -> &Identity {
        &self.connection.identity
    }

    /// The host's name as it is now. It is also a way to see that the host answers.
    pub fn node_name(&self) -> Result<String> {
        Ok(self.system().identity()?.node_name)
    }

    /// A relative path starts at the working folder.
    pub fn absolute(&self, path: impl AsRef<Path>) -> PathBuf {
        self.identity().directory.join(path).components().collect()
    }

    /// A variable of the environment that the task's programs get.
    pub fn env(&self, name: &str) -> Option<&str> {
        let own = self
            .environment
            .iter()
            .rfind(|(key, _)| key == name)
            .map(|(_, value)| value);
        own.or_else(|| self.identity().environment.get(name))
            .map(String::as_str)
    }

    /// All the variables that the task's programs get; a later one wins.
    pub fn environment(&self) -> impl Iterator<Item = (&String, &String)> {
        self.identity()
            .environment
            .iter()
            .chain(self.environment.iter().map(|(name, value)| (name, value)))
    }

    /// What `read` gives, kept under its type and `key` until anything may have changed the host.
    pub fn cached<T: Send + Sync + 'static>(
        &self,
        key: &str,
        read: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let key = (TypeId::of::<T>(), key.to_owned());
        let generation = GENERATION.load(Ordering::Relaxed);
        let cache = || self.connection.cache.lock();
        let kept = cache()
            .get(&key)
            .filter(|(age, _)| *age == generation)
            .and_then(|(_, kept)| kept.clone().downcast().ok());
        if let Some(kept) = kept {
            return Ok(kept);
        }
        let fresh = Arc::new(read()?);
        cache().insert(key, (generation, fresh.clone()));
        Ok(fresh)
    }

    /// Makes a read that the task's `timeout` can end. One that is stuck, on a pipe or a dead mount, is left behind.
    fn timed<T: Send + 'static>(
        &self,
        path: &Path,
        read: impl FnOnce(&dyn System, &Path) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let Some(limit) = self.time_limit else {
            return read(self.system(), path);
        };
        let (sender, receiver) = mpsc::channel();
        let connection = self.connection.clone();
        let own_path = path.to_owned();
        std::thread::Builder::new()
            .spawn(move || drop(sender.send(read(&*connection.system, &own_path))))?;
        loop {
            match receiver.recv_timeout(interrupt::TICK) {
                Ok(answer) => return answer,
                Err(_) if Instant::now() < limit => interrupt::check()?,
                Err(_) => {
                    return Err(Error::of(
                        ErrorKind::TimedOut,
                        format!("reading {} timed out", path.display()),
                    ));
                }
            }
        }
    }

    /// Follows links.
    pub fn stat(&self, path: impl AsRef<Path>) -> Result<Option<Stat>> {
        self.timed(path.as_ref(), |system, path| system.stat(path, true))
    }

    /// Describes a link itself.
    pub fn lstat(&self, path: impl AsRef<Path>) -> Result<Option<Stat>> {
        self.timed(path.as_ref(), |system, path| system.stat(path, false))
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        matches!(self.stat(path), Ok(Some(_)))
    }

    pub fn is_dir(&self, path: impl AsRef<Path>) -> bool {
        matches!(self.stat(path), Ok(Some(stat)) if stat.is_dir())
    }

    pub fn is_file(&self, path: impl AsRef<Path>) -> bool {
        matches!(self.stat(path), Ok(Some(stat)) if stat.is_file())
    }

    pub fn read(&self, path: impl AsRef<Path>) -> Result<Vec<u8>> {
        self.read_range(path, 0, u64::MAX)
    }

    pub fn read_range(&self, path: impl AsRef<Path>, offset: u64, limit: u64) -> Result<Vec<u8>> {
        Ok(self
            .timed(path.as_ref(), move |system, path| {
                system.read(path, offset, limit)
            })?
            .into_vec())
    }

    pub fn read_if_exists(&self, path: impl AsRef<Path>) -> Result<Option<Vec<u8>>> {
        self.read(path).map(Some).or_else(|error| {
            if error.is_not_found() {
                Ok(None)
            } else {
                Err(error)
            }
        })
    }

    /// For files that are only parsed: bytes that are not UTF-8 are replaced. Edit bytes, not this.
    pub fn read_text(&self, path: impl AsRef<Path>) -> Result<Option<String>> {
        Ok(self
            .read_if_exists(path)?
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub fn hash(&self, path: impl AsRef<Path>, algorithm: Algorithm) -> Result<String> {
        self.timed(path.as_ref(), move |system, path| {
            system.hash(path, algorithm)
        })
    }

    /// The offset and length of each part of a file that is not a hole.
    pub fn extents(&self, path: impl AsRef<Path>) -> Result<Vec<(u64, u64)>> {
        self.system().extents(path.as_ref())
    }

    /// A folder's entries by name; none when it does not exist.
    pub fn list(&self, path: impl AsRef<Path>) -> Result<Vec<Entry>> {
        let entries = self.walk(
            path,
            Walk {
                depth: Some(1),
                ..Walk::default()
            },
        );
        entries.or_else(|error| {
            if error.is_not_found() {
                Ok(Vec::new())
            } else {
                Err(error)
            }
        })
    }

    pub fn walk(&self, path: impl AsRef<Path>, options: Walk) -> Result<Vec<Entry>> {
        self.timed(path.as_ref(), move |system, path| {
            system.walk(path, options)
        })
    }

    /// All but the folders at any depth, also behind links to folders. One that cannot be read gives nothing.
    pub fn files_under(&self, folder: &Path) -> Vec<PathBuf> {
        let options = Walk {
            follow: true,
            ..Walk::default()
        };
        let entries = self.walk(folder, options).unwrap_or_default();
        entries
            .iter()
            .filter(|entry| !entry.stat.is_dir())
            .map(|entry| folder.join(entry.path()))
            .collect()
    }

    pub fn read_link(&self, path: impl AsRef<Path>) -> Result<PathBuf> {
        self.system().read_link(path.as_ref())
    }

    /// Where a path leads, for reporting. To change what a link points to, ask the gate to follow it.
    pub fn real_path(&self, path: impl AsRef<Path>) -> Result<PathBuf> {
        self.system().resolve(path.as_ref(), false)
    }

    pub fn can_access(&self, path: impl AsRef<Path>, mode: i32) -> Result<bool> {
        self.system().access(path.as_ref(), mode)
    }

    pub fn xattrs(&self, path: impl AsRef<Path>) -> Result<Vec<(String, Vec<u8>)>> {
        self.system().xattrs(path.as_ref())
    }

    pub fn selinux_label(&self, path: &Path) -> Result<Option<String>> {
        let label = self
            .xattrs(path)?
            .into_iter()
            .find(|(name, _)| name == "security.selinux");
        Ok(label.map(|(_, label)| {
            String::from_utf8_lossy(&label)
                .trim_end_matches('\0')
                .into()
        }))
    }

    /// The letter and name of each `chattr` flag of a file or folder, and its generation number.
    pub fn inode_flags(&self, path: &Path) -> Result<(Vec<InodeFlag>, Option<u32>)> {
        let (bits, generation) = self.system().inode_flags(path)?;
        let set = INODE_FLAGS
            .iter()
            .filter(|(bit, ..)| bits.unwrap_or(0) & bit != 0);
        Ok((
            set.map(|&(_, letter, name)| (letter, name)).collect(),
            generation,
        ))
    }

    pub fn disk_usage(&self, path: impl AsRef<Path>) -> Result<DiskUsage> {
        self.timed(path.as_ref(), |system, path| system.disk_usage(path))
    }

    pub fn addresses(&self) -> Result<Vec<super::Address>> {
        self.system().addresses()
    }

    /// By name or number.
    pub fn user(&self, name: &str) -> Result<Option<Account>> {
        self.cached(name, || self.system().user(name))
            .map(Arc::unwrap_or_clone)
    }

    /// The name and number of a group, by name or number.
    pub fn group(&self, name: &str) -> Result<Option<(String, u32)>> {
        self.cached(name, || self.system().group(name))
            .map(Arc::unwrap_or_clone)
    }

    /// Finds a program on the task's PATH, or in the sbin folders.
    pub fn which(&self, program: &str) -> Option<PathBuf> {
        let folders = self.env("PATH").unwrap_or_default().split(':').chain([
            "/usr/local/sbin",
            "/usr/sbin",
            "/sbin",
        ]);
        let is_program = |path: &PathBuf| matches!(self.stat(path), Ok(Some(stat)) if stat.is_file() && stat.mode & 0o111 != 0);
        folders
            .map(|folder| Path::new(folder).join(program))
            .find(is_program)
    }

    /// Like [`Host::which`], for a program that the module cannot do without.
    pub fn require(&self, program: &str) -> Result<PathBuf> {
        let missing = || {
            Error::new(format!("Failed to find required executable \"{program}\""))
                .hint("install it in an earlier task")
        };
        self.which(program).ok_or_else(missing)
    }

    pub fn runs_systemd(&self) -> bool {
        self.exists("/run/systemd/system")
    }

    /// Whether SELinux is enforcing or permissive.
    pub fn has_selinux(&self) -> bool {
        self.exists("/sys/fs/selinux/enforce")
    }

    /// Runs a program that only reads. It runs in check mode too; one that changes the host is the gate's to run.
    pub fn probe(&self, mut command: Command) -> Result<Output> {
        command
            .environment
            .splice(..0, self.environment.iter().cloned());
        command.timeout = [command.timeout, self.time_left()]
            .into_iter()
            .flatten()
            .min();
        let span = tracing::debug_span!("program", command = %command.argv.join(" ".as_ref()).display(), rc = tracing::field::Empty);
        // A program that hangs would else leave no line.
        span.in_scope(|| tracing::debug!("start"));
        let output = span.in_scope(|| self.system().run(command))?;
        span.record("rc", output.rc);
        Ok(output)
    }

    /// What remains of the task's `timeout`.
    pub fn time_left(&self) -> Option<Duration> {
        self.time_limit
            .map(|limit| limit.saturating_duration_since(Instant::now()))
    }

    /// Waits, unless the task's timeout or the end of the run comes first.
    pub fn sleep(&self, duration: Duration) -> Result<()> {
        let allowed = self.time_left().unwrap_or(duration).min(duration);
        interrupt::sleep(allowed)?;
        if allowed < duration {
            Err(Error::of(ErrorKind::TimedOut, "timed out"))
        } else {
            Ok(())
        }
    }

    /// Expands `~`, `~user`, `$NAME` and `${NAME}`. What is unknown stays as it is.
    pub fn expand(&self, text: &str) -> String {
        let mut pieces = text.split('$');
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (name, rest) = piece
                .strip_prefix('{')
                .and_then(|braced| braced.split_once('}'))
                .unwrap_or_else(|| {
                    piece.split_at(
                        piece
                            .find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
                            .unwrap_or(piece.len()),
                    )
                });
            expanded.extend(self.env(name).map_or(["$", piece], |value| [value, rest]));
        }
        self.expand_home(&expanded).unwrap_or(expanded)
    }

    /// Expands a leading `~` or `~user`; `None` when there is none, or no such user.
    pub fn expand_home(&self, text: &str) -> Option<String> {
        let text = text.strip_prefix('~')?;
        let (name, rest) = text.split_at(text.find('/').unwrap_or(text.len()));
        let home_of = |name: &str| Some(self.user(name).ok()??.home.to_string_lossy().into_owned());
        let home = match name {
            "" => self
                .env("HOME")
                .map(String::from)
                .or_else(|| home_of(&self.identity().uid.to_string()))?,
            name => home_of(name)?,
        };
        Some(if rest.is_empty() {
            home
        } else {
            format!("{}{rest}", home.trim_end_matches('/'))
        })
    }
}
