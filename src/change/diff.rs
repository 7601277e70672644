//! What `--diff` shows.

use std::path::Path;

use super::{Gate, Ledger};
use crate::report::Diff;
use crate::value::{Map, Secrets, Value, secrecy};

/// Larger files are not compared line by line.
pub const MAX_DIFF_SIZE: u64 = 104_448;
pub(super) const SECRET: &str = "it holds a secret";
pub(super) const PRIVATE: &str = "others cannot read it; --diff shows it";

impl Ledger {
    /// Masks the spans of the task's `secrets` in its diffs, and all that looks like a hash or a key.
    pub fn mask_diffs(&self, secrets: &Secrets) {
        for diff in self.diffs.borrow_mut().iter_mut() {
            let (Diff::Text { subject, .. }
            | Diff::State { subject, .. }
            | Diff::Withheld { subject, .. }) = diff;
            *subject = secrets.mask(subject);
            if let Diff::State { before, after, .. } = diff {
                for value in before.values_mut().chain(after.values_mut()) {
                    let masked = secrets.mask(&value.text());
                    if masked != value.text() {
                        *value = Value::from(masked);
                    }
                }
            }
            if let Diff::Text { before, after, .. } = diff {
                for side in [before, after] {
                    *side = secrets.mask(&secrecy::mask_hashes_and_keys(side));
                }
            }
        }
    }
}

impl Gate<'_> {
    /// Adds a diff for a change that the gate cannot see into, such as what a program will do.
    pub fn show(&self, subject: &str, before: &str, after: &str) {
        if self.policy.diff && before != after {
            self.push(subject.into(), before.as_bytes(), after.as_bytes());
        }
    }

    /// Like [`Gate::show`], for a private file that a program keeps and several tasks fill.
    pub fn show_kept_file(
        &self,
        path: &Path,
        before: &str,
        after: &str,
    ) -> crate::value::Result<()> {
        if self.policy.no_log || self.holds_credential(after.as_bytes()) {
            self.journal.note_secret(path)?;
        }
        let subject = path.display().to_string();
        match () {
            _ if !self.policy.diff => {}
            _ if self.journal.holds_secret(path) => self.withhold(subject, SECRET),
            _ if self.policy.withholds_private_diffs => self.withhold(subject, PRIVATE),
            _ => self.show(&subject, before, after),
        }
        Ok(())
    }

    /// Whether the bytes hold one of the task's own credentials, or any other that would not be there by chance.
    pub fn holds_credential(&self, bytes: &[u8]) -> bool {
        self.secrets().have_credential_in(bytes) || secrecy::holds_credential(bytes)
    }

    /// Shows a change to a path's kind or attributes. These are never secret.
    pub(super) fn show_state(&self, path: &Path, states: impl FnOnce() -> (Map, Map)) {
        if self.policy.diff {
            let (before, after) = states();
            let subject = path.display().to_string();
            self.ledger.diffs.borrow_mut().push(Diff::State {
                subject,
                before,
                after,
            });
        }
    }

    pub(super) fn push(&self, subject: String, before: &[u8], after: &[u8]) {
        if self.holds_credential(before) || self.holds_credential(after) {
            self.withhold(subject, SECRET);
        } else if before.contains(&0) || after.contains(&0) {
            self.withhold(subject, "it is binary");
        } else {
            let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
            self.ledger.diffs.borrow_mut().push(Diff::Text {
                subject,
                before: text(before),
                after: text(after),
            });
        }
    }

    pub(super) fn withhold(&self, subject: String, reason: &'static str) {
        self.ledger
            .diffs
            .borrow_mut()
            .push(Diff::Withheld { subject, reason });
    }
}
