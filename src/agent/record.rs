//! What became of one run. History, status, metrics and reports are all made from this.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::memory::Notes;
use crate::report::{Counts, Summary, exit, scrub};
use crate::source::Revision;
use crate::value::{Error, ErrorKind};

/// Records stay small, so that history holds many.
const LONGEST_MESSAGE: usize = 600;
const MOST_CHANGED: usize = 40;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Pull,
    /// A pull or a rollback with `--check`.
    Check,
    Drift,
    Rollback,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Converged,
    /// A check went well to its end.
    Checked,
    /// Nothing to do under `--only-if-changed`.
    Unchanged,
    Paused,
    Rebooting,
    /// The newest commit is held back.
    Held,
    /// The newest commit cut the node off from its source, and has been undone.
    Severed,
    RolledBack,
    PartlyUndone,
    Drifted,
    NotIdempotent,
    /// A task failed, or anything else went wrong that has no name here.
    Failed,
    /// The revision does not parse, or no key opens its secrets.
    Invalid,
    NotFetched,
    Refused,
    Locked,
    Interrupted,
    /// The run has not ended, or never did.
    #[default]
    Killed,
}

/// Writes an enum's name as it is stored.
macro_rules! displayed_by_name {
    ($($kind:ty),*) => {$(
        impl fmt::Display for $kind {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(serde_json::json!(self).as_str().unwrap_or_default())
            }
        }
    )*};
}
displayed_by_name!(Kind, Outcome);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub command: Kind,
    pub outcome: Outcome,
    pub exit_code: u8,
    pub started: Timestamp,
    pub seconds: f64,
    pub pid: u32,
    pub url: Option<String>,
    /// What was run, or found already applied.
    pub commit: Option<String>,
    /// The tag or branch of `commit`.
    #[serde(rename = "ref")]
    pub name: Option<String>,
    /// What was asked for could not be used, so this is the last good revision.
    pub stale: bool,
    /// The commit that was asked for and not run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejected: Option<String>,
    /// Over all hosts.
    pub tasks: Counts,
    /// The first tasks that changed something, each as `name (file:line)`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changed: Vec<String>,
    /// The tasks that cut the node off from its source.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub suspects: Vec<String>,
    /// The source did not answer after the run, and the changes stand.
    #[serde(rename = "cut_off", skip_serializing_if = "std::ops::Not::not")]
    pub is_cut_off: bool,
    /// How many of each were found: `managed`, `unmanaged` and `unknown` by drift, `not_idempotent`, `not_undone`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub findings: BTreeMap<String, usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl Record {
    /// As it stays if the run is killed, which shells report as 137.
    pub(super) fn begin(command: Kind) -> Record {
        Record {
            command,
            exit_code: 137,
            started: Timestamp::now(),
            pid: std::process::id(),
            ..Record::default()
        }
    }

    pub fn succeeded(&self) -> bool {
        self.exit_code == exit::OK
    }

    /// Whether the node was then as the source wanted it.
    pub fn is_success(&self) -> bool {
        self.command == Kind::Pull
            && matches!(self.outcome, Outcome::Converged | Outcome::Unchanged)
            && !self.stale
    }

    /// As programs get it, with `result`.
    pub fn to_json(&self) -> serde_json::Value {
        let mut json = serde_json::json!(self);
        json["result"] = if self.succeeded() { "ok" } else { "failed" }.into();
        json
    }

    pub(super) fn about(&mut self, revision: &Revision) {
        (self.commit, self.name) = (
            Some(revision.commit.clone()),
            revision.short_name().map(Into::into),
        );
    }

    pub(super) fn end(&mut self, outcome: Outcome, exit_code: u8) {
        (self.outcome, self.exit_code) = (outcome, exit_code);
    }

    /// Adds to the message.
    pub(super) fn say(&mut self, text: &str) {
        let text: String = scrub(text).chars().take(LONGEST_MESSAGE).collect();
        self.message = Some(
            self.message
                .take()
                .map_or(text.clone(), |first| format!("{first}; {text}")),
        );
    }

    pub(super) fn fail(&mut self, error: &Error) {
        let outcome = match error.kind {
            ErrorKind::Parse | ErrorKind::Secret => Outcome::Invalid,
            ErrorKind::Fetch => Outcome::NotFetched,
            ErrorKind::Refused => Outcome::Refused,
            ErrorKind::Locked => Outcome::Locked,
            ErrorKind::Interrupted => Outcome::Interrupted,
            _ => Outcome::Failed,
        };
        self.end(outcome, exit::of_error(error));
        self.say(&if error.origin.is_known() {
            format!("{error} (at {})", error.origin)
        } else {
            error.to_string()
        });
    }

    pub(super) fn sum_up(&mut self, summary: &Summary, notes: &Notes) {
        self.changed = notes.changed.iter().take(MOST_CHANGED).cloned().collect();
        for counts in summary.hosts.values() {
            self.tasks += *counts;
        }
        match (exit::of_summary(summary), &summary.error) {
            (exit::OK, _) if summary.reboot.is_some() => self.end(Outcome::Rebooting, exit::OK),
            (exit::OK, _) if self.command == Kind::Check => self.end(Outcome::Checked, exit::OK),
            (exit::OK, _) => self.end(Outcome::Converged, exit::OK),
            (_, Some(error)) => self.fail(error),
            (code, None) => {
                if let Some(failure) = &notes.last_failure {
                    self.say(failure);
                }
                self.end(Outcome::Failed, code);
            }
        }
    }
}
