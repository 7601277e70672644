//! What a journal stores.
//!
//! A journal is a folder. Its `log` has a header and then JSON lines, each with a checksum. Its `contents` has the
//! old bytes of files. Both are only ever appended to, so a kill leaves at most a torn last line.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::lines::Edit;
use super::snapshot::{After, Snapshot};
use crate::change::stored_command::StoredCommand;
use crate::change::{HandlerId, Listing, PackageManager, Probe};
use crate::value::{Error, Result};

pub const FORMAT: u32 = 2;
pub const LOG: &str = "log";
/// This file is there until the run has ended. Only then must the log end with [`Line::End`].
pub const RUNNING: &str = "running";
/// While this file is there, the run must not stand: the next one finishes undoing it.
pub const UNDO_PENDING: &str = "condemned";

/// This file is there until the source has answered after the run.
pub const UNCONFIRMED: &str = "unconfirmed";

/// The first line of a journal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub commit: String,
    pub started: jiff::Timestamp,
    pub atomic: bool,
    /// The commit ran in place of the one that was asked for.
    pub stand_in: bool,
    /// The commit was in force and had converged, so the run only corrected drift.
    pub is_correction: bool,
    /// The journal starts with the mark [`UNCONFIRMED`].
    #[serde(skip)]
    pub is_unconfirmed: bool,
}

/// Who makes a change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Actor {
    pub task: String,
    /// The handlers that it notifies.
    #[serde(deserialize_with = "list_or_null")]
    pub handlers: Vec<HandlerId>,
    /// The task has `no_log`, or made this path from a secret, which an undo has no key to find out.
    pub masks_path: bool,
}

fn list_or_null<'de, D: serde::Deserializer<'de>>(stored: D) -> Result<Vec<HandlerId>, D::Error> {
    Ok(Option::deserialize(stored)?.unwrap_or_default())
}

/// Written before the change is made.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Change {
    pub id: usize,
    pub actor: Actor,
    /// What people call the thing. It is empty for a plain change to a path.
    pub subject: String,
    pub uid: u32,
    pub snapshots: Vec<Snapshot>,
    pub thing: Option<Thing>,
    pub commands: Vec<StoredCommand>,
    /// For an account: a search that must find nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owned_files: Option<StoredCommand>,
    /// Why it cannot be undone.
    pub obstacle: Option<String>,
}

/// What a change sets other than paths, as it was before.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Thing {
    Setting {
        probes: Vec<Probe>,
        before: Vec<String>,
        /// What makes the change once more, after an undo on trial.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        again: Vec<StoredCommand>,
    },
    /// `before` is in hexadecimal.
    Listing { listing: Listing, before: String },
    Packages {
        manager: PackageManager,
        names: Vec<String>,
    },
}

/// How a change left things, whether or not it succeeded.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Made {
    pub id: usize,
    /// One for each snapshot.
    pub paths: Vec<After>,
    /// One for each probe of a setting.
    pub readings: Vec<String>,
    /// What the change did to a listing.
    pub edit: Option<Edit>,
    /// The stamp of each package that the change installed.
    pub packages: BTreeMap<String, String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    Change(Box<Change>),
    Made(Made),
    /// The run has ended.
    End,
    /// An undo has begun to reverse this change.
    Undoing(usize),
    /// Nothing of this change is left to undo.
    Void(usize),
    /// An undo has been through the whole journal, and left what is not void.
    Attempted,
}

fn checksum(bytes: &[u8]) -> String {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    format!("{{\"crc\":\"{:08x}\",\"line\":", crc.sum())
}

impl Line {
    /// `None` when the line is torn or damaged.
    pub fn parse(text: &[u8]) -> Option<Line> {
        let (head, rest) = text.split_at_checked(checksum(b"").len())?;
        let json = rest.strip_suffix(b"}")?;
        if head != checksum(json).as_bytes() {
            return None;
        }
        serde_json::from_slice(json).ok()
    }

    /// Writes all of the line or none of it. The newline comes first, so that a torn line never swallows the next.
    pub fn append_to(&self, mut log: &File) -> Result<()> {
        let json = serde_json::to_string(self).map_err(std::io::Error::from)?;
        let size = log.metadata()?.len();
        log.write_all(format!("\n{}{json}}}", checksum(json.as_bytes())).as_bytes())
            .map_err(|cause| {
                let _ = log.set_len(size);
                Error::from(cause).context("cannot write to the journal")
            })
    }
}

/// Opens one of a journal's files to append to it, and makes it if need be.
pub fn open(path: &Path) -> Result<File> {
    File::options()
        .read(true)
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)
        .map_err(Error::io("open", path))
}
