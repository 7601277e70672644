//! What the gate tells whoever remembers a run.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::system::{Command, Host};
use crate::value::Result;

/// How to take back something that is not a change to a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Undo {
    /// Run these, in order.
    Commands(Vec<Command>),
    /// It changes no more than these paths: put them back as they were, then run the commands.
    Restore(Vec<PathBuf>, Vec<Command>),
    /// It leaves nothing to take back: a restart, a refreshed cache.
    Needless,
    Impossible,
}

impl Undo {
    pub fn by(command: Command) -> Undo {
        Undo::Commands(vec![command])
    }
}

/// A change that is about to be made.
#[derive(Clone, Copy, Debug)]
pub enum Intent<'a> {
    /// What is at the path, a whole tree too, will be made, replaced or removed.
    Replace(&'a Path),
    /// Only the path's owner, mode, times or extended attributes will change.
    Metadata(&'a Path),
    Action {
        what: &'a str,
        undo: &'a Undo,
    },
}

/// Whether one of a task's `secrets` is this path, or lies above or below it.
pub fn is_secret_path(path: &Path, secrets: &[String]) -> bool {
    let named = secrets.iter().map(|secret| Path::new(secret.trim_start_matches("~/")));
    named
        .filter(|secret| secret.file_name().is_some())
        .any(|secret| secret.starts_with(path) || path.ancestors().any(|folder| folder.ends_with(secret)))
}

/// One task's view of the run's memory. A change is not made unless `before` succeeds.
pub trait Journal {
    fn before(&self, _host: &Host, _intent: Intent) -> Result<()> {
        Ok(())
    }

    fn after(&self, _host: &Host, _intent: Intent, _succeeded: bool) -> Result<()> {
        Ok(())
    }

    /// Whether the file was ever written from a secret, so that its diff must be withheld.
    fn holds_secret(&self, _path: &Path) -> bool {
        false
    }

    fn note_secret(&self, _path: &Path) -> Result<()> {
        Ok(())
    }

    /// Whether the task is still due its reboot. Unless `check` is set, it is from now on taken to have had it.
    fn claim_reboot(&self, _check: bool) -> Result<bool> {
        Ok(true)
    }
}

/// Remembers nothing.
pub struct Unjournaled;

impl Journal for Unjournaled {}
