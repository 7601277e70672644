//! Whether the next pull could work. A new process asks, so that it reads the config, the keys, the resolver's
//! settings and the certificates afresh, and is the binary that the schedule will start.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::agent::job::{Purpose, Workspace};
use crate::agent::state::{Applied, State};
use crate::agent::{Job, Pull, StateFolder};
use crate::bail;
use crate::source::{Access, Signers, Source};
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
        let probe = Probe {
            timeout,
            may_use_working_config,
            needs_default_identity: pull.config.had_default_identity,
        };
        let command = pull
            .invocation
            .with(&format!("--probe={}", serde_json::json!(probe)));
        match Host::local().probe(command.timeout(timeout + Duration::from_secs(15)))? {
            output if output.succeeded() => Ok(()),
            output => {
                let said = output.err();
                let cause = said
                    .lines()
                    .find_map(|line| line.strip_prefix("[ERROR]: "))
                    .or(said.lines().next());
                Err(Error::of(
                    ErrorKind::Fetch,
                    cause.unwrap_or("haler does not start"),
                ))
            }
        }
    }

    /// The part of the new process. It takes no lock, since the pull that started it has that.
    pub fn answer(&self, pull: &Pull, folder: &StateFolder) -> Result<()> {
        pull.job
            .options
            .keys
            .check_files(self.needs_default_identity)?;
        pull.job.signers.check_files()?;
        let access = Access {
            timeout: self.timeout,
            ..pull.access.clone()
        };
        let source = Source::new(pull.address.clone(), access, &folder.file("git"));
        if !pull.config.is_untried() {
            return source.list(None);
        } else if pull.job.options.check {
            bail!("the config sets `check`, so no pull would apply anything");
        }
        let state = State::read(folder)?.0;
        let followed = state
            .last(|other| other.is_like(&pull.job))
            .map(|last| &last.revision);
        source.list(Some(&pull.wanted.for_node(followed, &[])))?;
        Workspace::open(
            folder,
            &pull.job,
            pull.address.clone(),
            pull.access.clone(),
            Purpose::Apply { clean: pull.clean },
        )?;
        let in_force = state.applied.last();
        let staying = in_force
            .filter(|last| last.job.url == pull.job.url && last.job.wanted == pull.job.wanted);
        staying.map_or(Ok(()), |last| load_with_new_settings(pull, last, folder))
    }
}

/// New signers and new keys may be meant for the next release, so the revision in force need not suit them.
fn load_with_new_settings(pull: &Pull, in_force: &Applied, folder: &StateFolder) -> Result<()> {
    // The pull that started this process has verified the revision.
    let job = Job {
        signers: Signers::default(),
        ..pull.job.clone()
    };
    match Workspace::offline(folder, &job, Purpose::Look)?
        .load(&in_force.revision, job.options.clone())
    {
        Err(error) if !error.is(ErrorKind::Secret) => Err(error),
        _ => Ok(()),
    }
}
