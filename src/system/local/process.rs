//! Running a program in a process group of its own, so that all of it can be ended.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{AccessFlags, Pid, access};

use super::forks::Forked;
use crate::system::guard::{self, Guarded};
use crate::system::{Command, Output, interrupt, login};
use crate::value::{Error, ErrorKind, Result};

const STANDARD_FOLDERS: [&str; 6] = [
    "/usr/local/sbin",
    "/usr/local/bin",
    "/usr/sbin",
    "/usr/bin",
    "/sbin",
    "/bin",
];
/// How long output is still read after the program has exited: a daemon that it started keeps the pipes open.
const LINGER: Duration = Duration::from_secs(1);
const KEPT_END: usize = 1 << 20;
const TERM_TO_KILL: Duration = Duration::from_secs(3);

/// The environment that haler was started with, and cron's short PATH completed.
/// `main` asks for it first, before any library adds to the real one.
pub fn environment() -> &'static BTreeMap<String, String> {
    static ENVIRONMENT: LazyLock<BTreeMap<String, String>> = LazyLock::new(|| {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let mut environment: BTreeMap<_, _> = std::env::vars_os()
            .map(|(name, value)| {
                (
                    text(name).trim_start_matches(login::PREFIX).to_owned(),
                    text(value),
                )
            })
            .collect();
        let path = environment.remove("PATH").unwrap_or_default();
        let mut folders: Vec<&str> = path
            .split(':')
            .filter(|folder| !folder.is_empty())
            .collect();
        folders.extend(
            STANDARD_FOLDERS
                .iter()
                .filter(|folder| !path.split(':').any(|present| present == **folder)),
        );
        environment.insert("PATH".into(), folders.join(":"));
        if !environment.contains_key("HOME")
            && let Ok(Some(user)) = nix::unistd::User::from_uid(nix::unistd::geteuid())
        {
            environment.insert("HOME".into(), text(user.dir.into()));
        }
        environment
    });
    &ENVIRONMENT
}

pub fn run(mut command: Command) -> Result<Output> {
    interrupt::check()?;
    guard::prepare();
    let input = command.stdin.take();
    let mut child = Running::start(&command, input)?;
    let _guarded = Guarded::new(child.id(), command.grace);
    let pipes = child.pipes();
    let mut streams = pipes.map(|pipe| Stream {
        pipe: pipe.map(File::from),
        said: Vec::new(),
    });
    let started = Instant::now();
    let mut exited = None;
    let mut stopping = None;
    let mut nap = Duration::from_micros(20);
    let status = loop {
        let open = read_some(&mut streams);
        for stream in &mut streams {
            if command.keeps_only_end && stream.said.len() > 2 * KEPT_END {
                // From the start of a line, so that no secret is cut in two.
                let cut = stream.said.len() - KEPT_END;
                let cut = memchr::memchr(b'\n', &stream.said[cut..])
                    .map_or(stream.said.len(), |length| cut + length);
                stream.said.splice(
                    ..cut,
                    *b"[the start is left out; register the result to keep it]",
                );
            }
        }
        if let Some(status) = child.try_wait(!open)? {
            if !open || exited.get_or_insert_with(Instant::now).elapsed() > LINGER {
                break status;
            }
            continue;
        }
        if !open {
            std::thread::sleep(nap);
            nap = interrupt::TICK.min(nap * 2);
        }
        let timed_out = command
            .timeout
            .is_some_and(|timeout| started.elapsed() > timeout);
        let timeout = || {
            Error::of(
                ErrorKind::TimedOut,
                format!("{} timed out", command.program().display()),
            )
        };
        if let Some(reason) = interrupt::check().err().or_else(|| timed_out.then(timeout))
            && stopping.get_or_insert_with(Instant::now).elapsed() >= command.grace
        {
            end_group(child.id(), || matches!(child.try_wait(false), Ok(None)));
            return Err(reason);
        }
    };
    let [stdout, stderr] = streams.map(|stream| stream.said);
    Ok(output(&command, status, stdout, stderr))
}

pub fn output(command: &Command, status: ExitStatus, stdout: Vec<u8>, stderr: Vec<u8>) -> Output {
    let rc = status
        .code()
        .or(status.signal().map(|signal| -signal))
        .unwrap_or(-1);
    Output {
        program: command.program().to_string_lossy().into_owned(),
        rc,
        stdout,
        stderr,
    }
}

enum Running {
    Spawned(Child),
    Forked(Box<Forked>),
}

impl Running {
    fn start(command: &Command, input: Option<Vec<u8>>) -> Result<Running> {
        if command.is_forked {
            return Ok(Running::Forked(
                Forked::start(command, &input.unwrap_or_default())?.into(),
            ));
        }
        let mut child = prepare(command)
            .process_group(0)
            .stdin(if input.is_some() {
                Stdio::piped()
            } else {
                Stdio::null()
            })
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(Error::io("run", command.program()))?;
        if let (Some(mut pipe), Some(input)) = (child.stdin.take(), input) {
            std::thread::spawn(move || pipe.write_all(&input));
        }
        Ok(Running::Spawned(child))
    }

    fn id(&self) -> u32 {
        match self {
            Running::Spawned(child) => child.id(),
            Running::Forked(child) => child.id,
        }
    }

    fn pipes(&mut self) -> [Option<OwnedFd>; 2] {
        match self {
            Running::Spawned(child) => [
                child.stdout.take().map(OwnedFd::from),
                child.stderr.take().map(OwnedFd::from),
            ],
            Running::Forked(child) => std::mem::take(&mut child.pipes),
        }
    }

    fn try_wait(&mut self, is_ending: bool) -> Result<Option<ExitStatus>> {
        match self {
            Running::Spawned(child) => Ok(child.try_wait()?),
            Running::Forked(child) => child.try_wait(is_ending),
        }
    }
}

pub fn prepare(command: &Command) -> std::process::Command {
    let mut process = std::process::Command::new(locate(command));
    process
        .arg0(command.program())
        .args(command.argv.iter().skip(1));
    process.env_clear().envs(environment()).envs(
        command
            .environment
            .iter()
            .map(|(name, value)| (name, value)),
    );
    if let Some(directory) = &command.directory {
        process.current_dir(directory);
    }
    process
}

/// With a full path the standard library can use `posix_spawn`, which is much faster than `fork`.
fn locate(command: &Command) -> PathBuf {
    let program = command.program();
    if program.components().count() > 1 {
        return program.into();
    }
    let own = command
        .environment
        .iter()
        .rfind(|(name, _)| name == "PATH")
        .map(|(_, path)| path);
    let folders = own
        .or(environment().get("PATH"))
        .into_iter()
        .flat_map(|path| path.split(':'))
        .chain(STANDARD_FOLDERS);
    let mut candidates = folders.map(|folder| Path::new(folder).join(program));
    candidates
        .find(|path| access(path, AccessFlags::X_OK).is_ok() && !path.is_dir())
        .unwrap_or_else(|| program.into())
}

struct Stream {
    pipe: Option<File>,
    said: Vec<u8>,
}

/// Waits a moment for output and takes what has come. Returns whether a pipe is still open.
fn read_some(streams: &mut [Stream; 2]) -> bool {
    let pipes = streams.iter().filter_map(|stream| stream.pipe.as_ref());
    let mut waiting: Vec<_> = pipes
        .map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN))
        .collect();
    if waiting.is_empty() {
        return false;
    }
    let _ = poll(&mut waiting, interrupt::TICK.as_millis() as u16);
    let ready: Vec<bool> = waiting
        .iter()
        .map(|pipe| pipe.any() == Some(true))
        .collect();
    let mut buffer = [0; 1 << 15];
    for (stream, _) in streams
        .iter_mut()
        .filter(|stream| stream.pipe.is_some())
        .zip(ready)
        .filter(|(_, ready)| *ready)
    {
        match stream.pipe.as_mut().map(|pipe| pipe.read(&mut buffer)) {
            Some(Ok(length @ 1..)) => stream.said.extend_from_slice(&buffer[..length]),
            _ => stream.pipe = None,
        }
    }
    streams.iter().any(|stream| stream.pipe.is_some())
}

/// `is_running` says whether the group's leader is, and reaps it if not.
pub fn end_group(leader: u32, mut is_running: impl FnMut() -> bool) {
    let group = Pid::from_raw(leader as i32);
    let asked = Instant::now();
    let _ = killpg(group, Signal::SIGTERM);
    while is_running() && asked.elapsed() < TERM_TO_KILL {
        std::thread::sleep(Duration::from_millis(5));
    }
    let _ = killpg(group, Signal::SIGKILL);
    while is_running() {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// The lower of `ulimit -v` and `ulimit -d`, in bytes.
pub fn address_space_limit() -> Option<usize> {
    let limits = [Resource::RLIMIT_AS, Resource::RLIMIT_DATA]
        .into_iter()
        .filter_map(|resource| getrlimit(resource).ok());
    limits
        .map(|(soft, _)| soft)
        .filter(|&soft| soft != libc::RLIM_INFINITY)
        .min()
        .map(|bytes| bytes as usize)
}

/// A daemon that a task starts must not keep what haler was given, such as the lock of cron's `flock`.
pub fn keep_descriptors_from_children() {
    let open = std::fs::read_dir("/proc/self/fd")
        .into_iter()
        .flatten()
        .flatten();
    for number in open
        .filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok())
        .filter(|&number| number > 2)
    {
        // SAFETY: it only sets a flag.
        unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}
