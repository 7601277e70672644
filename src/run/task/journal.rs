//! The journal that a task's gate gets: the memory's, with what the run itself must know of each change.

use std::path::Path;

use super::Services;
use crate::change::{Intent, Journal};
use crate::run::target::Target;
use crate::system::Host;
use crate::value::{Error, Result};

pub(super) struct RunJournal<'a> {
    pub memory: Box<dyn Journal + 'a>,
    pub services: &'a Services<'a, 'a>,
    pub target: &'a Target,
}

impl Journal for RunJournal<'_> {
    fn before(&self, host: &Host, intent: Intent) -> Result<()> {
        if let Intent::Action { .. } = intent {
            self.services.connections.end_other_logins(self.target);
        }
        self.memory.before(host, intent)
    }

    fn after(&self, host: &Host, intent: Intent, succeeded: bool) -> Result<()> {
        self.memory.after(host, intent, succeeded)
    }

    fn is_unfinished(&self, work: &str) -> bool {
        self.memory.is_unfinished(work)
    }

    fn set_unfinished(&self, work: &str, is_unfinished: bool) -> Result<()> {
        self.memory.set_unfinished(work, is_unfinished)
    }

    fn has_just_undone(&self, subject: &str) -> bool {
        self.memory.has_just_undone(subject)
    }

    fn note_background_work(&self) {
        self.memory.note_background_work();
    }

    /// Even a run with no memory withholds the diff of a file that it has itself written from a secret.
    fn holds_secret(&self, path: &Path) -> bool {
        self.services.secret_paths.lock().contains(path) || self.memory.holds_secret(path)
    }

    fn note_secret(&self, path: &Path) -> Result<()> {
        self.services.secret_paths.lock().insert(path.into());
        self.memory.note_secret(path)
    }

    fn claim_reboot(&self, check: bool) -> Result<bool> {
        if !self.target.is_node() {
            return Err(Error::new("haler reboots only the node that it runs on")
                .hint("use `command` to reboot a host over ssh"));
        }
        self.memory.claim_reboot(check)
    }
}
