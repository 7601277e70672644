//! Rebooting the node once for each task that asks, and never in a loop.

use std::ffi::OsString;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::report::warn;
use crate::system::{Command, Host};
use crate::value::{Error, ErrorKind, Result};

const MOST_IN_AN_HOUR: usize = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reboots {
    commit: String,
    /// Tasks of that commit that have had their reboot.
    tasks: Vec<String>,
    /// The boot in which the last was asked for, until a later run has seen another.
    boot: Option<String>,
    times: Vec<Timestamp>,
}

fn boot_id() -> Option<String> {
    Host::local()
        .read_text("/proc/sys/kernel/random/boot_id")
        .ok()?
}

impl Reboots {
    /// Whether the task is still due its reboot. If so, it is from now on taken to have had it.
    pub fn claim(&mut self, commit: &str, task: &str) -> Result<bool> {
        if self.commit != commit {
            (self.commit, self.tasks) = (commit.into(), Vec::new());
        }
        if self.tasks.iter().any(|known| known == task) {
            if self.boot.take().is_some_and(|boot| Some(boot) == boot_id()) {
                warn(
                    "an earlier run asked for a reboot, and the node has not rebooted since; haler does not ask twice",
                );
            }
            return Ok(false);
        }
        let now = Timestamp::now();
        self.times
            .retain(|time| now.duration_since(*time).unsigned_abs() < Duration::from_secs(3600));
        if self.times.len() >= MOST_IN_AN_HOUR {
            return Err(Error::new(format!(
                "the node has been rebooted {MOST_IN_AN_HOUR} times in the last hour"
            ))
            .hint(
                "a later run will reboot it; see that the task's condition is false after a reboot",
            ));
        }
        self.times.push(now);
        self.tasks.push(task.into());
        self.boot = boot_id();
        Ok(true)
    }

    /// After a whole run: a task that it did not reach may ask again.
    pub fn keep_only(&mut self, reached: &[String]) {
        self.tasks.retain(|task| reached.contains(task));
    }

    /// The last reboot did not happen, so it is still due.
    pub fn withdraw(&mut self) {
        self.tasks.pop();
        self.times.pop();
    }
}

pub fn perform(command: &[OsString]) -> Result<()> {
    match Host::local().probe(Command::of(command)) {
        // The shutdown has reached haler, or the command itself.
        Err(error) if error.is(ErrorKind::Interrupted) => Ok(()),
        Ok(output) if output.rc < 0 => Ok(()),
        ended => ended
            .and_then(|output| output.checked())
            .map(drop)
            .map_err(|error| error.context("cannot reboot")),
    }
}
