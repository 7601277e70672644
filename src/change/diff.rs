//! What `--diff` shows.

use std::path::Path;

use super::{Gate, Ledger, is_secret_path};
use crate::report::Diff;
use crate::value::{MASK, Map, json};

/// Larger files are not compared line by line.
pub const MAX_DIFF_SIZE: u64 = 104_448;

impl Ledger {
    /// Withholds each diff whose path was made from one of the task's `secrets`.
    pub fn mask_paths(&self, secrets: &[String]) {
        for diff in self.diffs.borrow_mut().iter_mut() {
            let (Diff::Text { subject, .. } | Diff::Withheld { subject, .. }) = diff;
            if is_secret_path(Path::new(subject), secrets) {
                *diff = Diff::Withheld { subject: MASK.into(), reason: "its name holds a secret" };
            }
        }
    }
}

impl Gate<'_> {
    /// Adds a diff for a change that the gate cannot see into, such as what a program will do.
    pub fn show(&self, subject: &str, before: &str, after: &str) {
        if self.policy.diff && before != after {
            self.push(subject.into(), self.policy.secret, Some((before.as_bytes(), after.as_bytes())));
        }
    }

    /// Shows a change to a path's kind or attributes. These are never secret.
    pub(super) fn show_state(&self, path: &Path, states: impl FnOnce() -> (Map, Map)) {
        if self.policy.diff {
            let style = json::Style { indent: Some(4), sort_keys: true, unicode: true, ..json::Style::default() };
            let text = |state: Map| style.write(&state.with("path", path).into()) + "\n";
            let (before, after) = states();
            self.push(path.display().to_string(), false, Some((text(before).as_bytes(), text(after).as_bytes())));
        }
    }

    /// No `contents` means that they are too large.
    pub(super) fn push(&self, subject: String, secret: bool, contents: Option<(&[u8], &[u8])>) {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        self.ledger.diffs.borrow_mut().push(match contents {
            _ if secret => Diff::Withheld { subject, reason: "it holds a secret" },
            None => Diff::Withheld { subject, reason: "it is too large" },
            Some((before, after)) if before.contains(&0) || after.contains(&0) => {
                Diff::Withheld { subject, reason: "it is binary" }
            }
            Some((before, after)) => Diff::Text { subject, before: text(before), after: text(after) },
        });
    }
}
