//! Work of several steps, of which the first would make the next run think that all is done.

use super::Gate;
use crate::system::Algorithm;
use crate::value::Result;

/// The run's memory has a note of it from [`Steps::begin`] until [`Steps::finish`].
pub struct Steps<'a> {
    gate: Gate<'a>,
    key: String,
    /// An earlier run began the work, and was killed or failed before its end.
    pub were_cut_short: bool,
}

impl<'a> Gate<'a> {
    /// `work` tells it from all other work on the node: `new user ann`.
    pub fn steps(&self, work: &str) -> Steps<'a> {
        // It is stored, and a name or a path may be a secret.
        let key = Algorithm::Sha256.of(work.as_bytes())[..16].to_owned();
        Steps {
            gate: *self,
            were_cut_short: self.journal.is_unfinished(&key),
            key,
        }
    }
}

impl Steps<'_> {
    pub fn begin(&self) -> Result<()> {
        self.set(true)
    }

    pub fn finish(&self) -> Result<()> {
        self.set(false)
    }

    fn set(&self, is_unfinished: bool) -> Result<()> {
        if self.gate.policy.check {
            Ok(())
        } else {
            self.gate.journal.set_unfinished(&self.key, is_unfinished)
        }
    }
}
