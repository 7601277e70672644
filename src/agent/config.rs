//! The last config file that worked, so that a mistake in the file does not keep its own fix from the node.

use std::path::{Path, PathBuf};

use super::Record;
use crate::report;
use crate::system::{Host, own};
use crate::value::Error;

/// The config file, as a pull found it.
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub path: Option<PathBuf>,
    /// As it was before any task could change it.
    pub text: Vec<u8>,
    /// What is wrong with the file. The pull then has the settings of the last one that worked.
    pub fault: Option<Error>,
    pub had_default_identity: bool,
}

impl Config {
    /// It is beside the file, since only a sound file says where the state folder is. Drift passes over such names.
    pub fn working_copy(path: &Path) -> PathBuf {
        path.with_file_name(format!(
            ".haler-working.{}",
            path.file_name().unwrap_or_default().display()
        ))
    }

    /// The working copy, if there is one that this user or root wrote.
    pub fn find_working_copy(path: &Path) -> Option<PathBuf> {
        let host = Host::local();
        let copy = Config::working_copy(path);
        let found = host.lstat(&copy).ok()??;
        (found.is_file() && [0, host.identity().uid].contains(&found.uid)).then_some(copy)
    }

    pub(super) fn is_broken(&self) -> bool {
        self.fault.is_some()
    }

    /// The file differs from the last one that worked.
    pub(super) fn is_untried(&self) -> bool {
        if self.is_broken() {
            return false;
        }
        let working = self.path.as_deref().and_then(Config::find_working_copy);
        working.is_some_and(|copy| Host::local().read(copy).is_ok_and(|kept| kept != self.text))
    }

    pub(super) fn complain(&self, record: &mut Record) {
        if let Some(fault) = &self.fault {
            let fault = fault.clone().context("using the last config that worked");
            report::error(&fault);
            record.fail(&fault);
        }
    }

    /// The source has answered and a revision has loaded with these settings. A read-only folder has no such copy.
    pub(super) fn remember(&self) {
        let Some(path) = &self.path else { return };
        if self.is_broken() || self.text.is_empty() {
            return;
        }
        let copy = Config::working_copy(path);
        if Host::local()
            .read(&copy)
            .is_ok_and(|kept| kept == self.text)
            || !Host::local().is_file(path)
        {
            return;
        }
        let _ = own::write(&copy, &self.text, 0o600);
    }
}
