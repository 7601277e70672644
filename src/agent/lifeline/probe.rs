//! Whether the next pull could work. A new process asks, so that it reads the config, the keys, the resolver's
//! settings and the certificates afresh, and is the binary that the schedule will start.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::agent::{Pull, StateFolder};
use crate::source::{Access, Source};
use crate::system::Host;
use crate::value::{Error, ErrorKind, Result};

/// What the pull tells the process that it starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    timeout: Duration,
    /// The config file was broken before the run, so that is not the run's doing.
    pub may_use_working_config: bool,
    /// The node had an identity at the default path.
    needs_default_identity: bool,
}

impl Probe {
    /// The error says why the next pull would not work.
    pub(super) fn send(pull: &Pull, timeout: Duration, may_use_working_config: bool) -> Result<()> {
        let probe = Probe { timeout, may_use_working_config, needs_default_identity: pull.config.had_default_identity };
        let command = pull.invocation.with(&format!("--probe={}", serde_json::json!(probe)));
        match Host::local().probe(command.timeout(timeout + Duration::from_secs(15)))? {
            output if output.succeeded() => Ok(()),
            output => {
                let said = output.err();
                let cause = said.lines().find_map(|line| line.strip_prefix("[ERROR]: ")).or(said.lines().next());
                Err(Error::of(ErrorKind::Fetch, cause.unwrap_or("haler does not start")))
            }
        }
    }

    /// The part of the new process. It takes no lock, since the pull that started it has that.
    pub fn answer(&self, pull: &Pull, folder: &StateFolder) -> Result<()> {
        pull.job.options.keys.check_files(self.needs_default_identity)?;
        pull.job.signers.check_files()?;
        let access = Access { timeout: self.timeout, ..pull.access.clone() };
        Source::new(pull.address.clone(), access, &folder.file("git")).list()
    }
}
