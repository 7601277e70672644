//! What the gate tells whoever remembers a run.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Content, Undo};
use crate::system::{Host, Metadata};
use crate::value::Result;

/// A notified handler, by names alone, so that it can outlive the run and the revision.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct HandlerId {
    pub play: String,
    pub role: Option<String>,
    pub name: String,
}

/// A change that is about to be made. It says what the outcome will be, so that the undo of a killed run can tell
/// the run's own work from an edit that came after the kill.
#[derive(Clone, Copy)]
pub enum Intent<'a> {
    /// The path will be a file with this content. With `is_edit`, only the lines that differ are the task's.
    Write {
        path: &'a Path,
        content: Content<'a>,
        metadata: Metadata,
        is_edit: bool,
    },
    SymbolicLink {
        path: &'a Path,
        target: &'a Path,
    },
    Folder(&'a Path),
    /// What is at the path will go, a whole tree too.
    Remove(&'a Path),
    /// The path's owner, mode or times will change.
    Metadata(&'a Path, Metadata),
    Xattr(&'a Path),
    /// A program will run, or something else will happen that the gate cannot see into.
    Action {
        what: &'a str,
        undo: &'a Undo,
    },
}

impl<'a> Intent<'a> {
    pub fn path(self) -> Option<&'a Path> {
        match self {
            Intent::Write { path, .. }
            | Intent::SymbolicLink { path, .. }
            | Intent::Folder(path)
            | Intent::Remove(path)
            | Intent::Metadata(path, _)
            | Intent::Xattr(path) => Some(path),
            Intent::Action { .. } => None,
        }
    }
}

impl std::fmt::Display for Intent<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (verb, path) = match *self {
            Intent::Write { path, .. } => ("write", path),
            Intent::SymbolicLink { path, .. } => ("link", path),
            Intent::Folder(path) => ("make", path),
            Intent::Remove(path) => ("remove", path),
            Intent::Metadata(path, _) | Intent::Xattr(path) => ("adjust", path),
            Intent::Action { what, .. } => return formatter.write_str(what),
        };
        write!(formatter, "{verb} {}", path.display())
    }
}

/// One task's view of the run's memory. A change is not made unless `before` succeeds.
pub trait Journal {
    fn before(&self, _host: &Host, _intent: Intent) -> Result<()> {
        Ok(())
    }

    fn after(&self, _host: &Host, _intent: Intent, _succeeded: bool) -> Result<()> {
        Ok(())
    }

    /// The task has started a service or a job, which may change the host at any later moment of the run.
    fn note_background_work(&self) {}

    /// Whether an earlier run began this work and did not finish it.
    fn is_unfinished(&self, _work: &str) -> bool {
        false
    }

    fn set_unfinished(&self, _work: &str, _is_unfinished: bool) -> Result<()> {
        Ok(())
    }

    /// Whether this is a handler that follows the undo of a change with this subject.
    fn has_just_undone(&self, _subject: &str) -> bool {
        false
    }

    /// Whether the file was ever given a credential, or written by a `no_log` task, so that its diff must be withheld.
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
