//! Ending the programs that haler runs when haler itself is killed.
//!
//! A small second process is told of each program's group. It ends those that are left when its input closes, which
//! the kernel sees to however haler dies.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use parking_lot::Mutex;

use super::OWN_PROGRAM;

/// The argument that makes haler the guard.
pub const COMMAND: &str = "--guard";
const TERM_TO_KILL: Duration = Duration::from_secs(3);

enum Guard {
    Off,
    /// It starts with the first program, and then keeps this file open.
    Ready(Option<File>),
    Running(ChildStdin),
}

static GUARD: Mutex<Guard> = Mutex::new(Guard::Off);

/// The guard shares the lock on `file` until the last program has ended, so that no new run meets an old one's task.
pub fn enable(file: Option<File>) {
    *GUARD.lock() = Guard::Ready(file);
}

/// Starts the guard, so that it is there before a program is.
pub(super) fn prepare() {
    let mut guard = GUARD.lock();
    if let Guard::Ready(file) = &mut *guard {
        let mut command = std::process::Command::new(OWN_PROGRAM);
        command
            .arg0("haler")
            .arg(COMMAND)
            .process_group(0)
            .current_dir("/");
        command
            .stdin(Stdio::piped())
            .stdout(file.take().map_or(Stdio::null(), Stdio::from))
            .stderr(Stdio::null());
        *guard = command
            .spawn()
            .ok()
            .and_then(|mut child| child.stdin.take())
            .map_or(Guard::Off, Guard::Running);
    }
}

fn tell(line: &str) {
    if let Guard::Running(input) = &mut *GUARD.lock() {
        let _ = input.write_all(line.as_bytes());
    }
}

/// A program's group, which the guard knows of until this is dropped.
pub(super) struct Guarded(u32);

impl Guarded {
    /// A package manager has `grace` to finish by itself.
    pub fn new(group: u32, grace: Duration) -> Guarded {
        tell(&format!("{group} {}\n", grace.as_secs()));
        Guarded(group)
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        tell(&format!("{} ended\n", self.0));
    }
}

/// The guard's own part.
pub fn serve() {
    let mut groups = BTreeMap::new();
    for line in std::io::stdin().lock().lines().map_while(Result::ok) {
        let Some((Ok(group @ 2..), grace)) = line
            .split_once(' ')
            .map(|(group, grace)| (group.parse(), grace))
        else {
            continue;
        };
        match grace.parse() {
            Ok(seconds) => groups.insert(Pid::from_raw(group), Duration::from_secs(seconds)),
            Err(_) => groups.remove(&Pid::from_raw(group)),
        };
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, grace)| *grace);
    for (group, grace) in groups {
        await_end(group, grace);
        let _ = killpg(group, Signal::SIGTERM);
        await_end(group, TERM_TO_KILL);
        let _ = killpg(group, Signal::SIGKILL);
    }
}

/// Waits for the group's leader. One that has exited counts as gone, even if nothing has reaped it.
fn await_end(group: Pid, longest: Duration) {
    let is_running = || {
        std::fs::read_to_string(format!("/proc/{group}/stat"))
            .is_ok_and(|stat| !stat.contains(") Z "))
    };
    let start = Instant::now();
    while is_running() && start.elapsed() < longest {
        std::thread::sleep(Duration::from_millis(5));
    }
}
