//! Loading a new revision so that not even a crash or a hang keeps the node from its fallback.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::job::{Purpose, Workspace};
use super::session::Session;
use super::{Pull, Record, StateFolder};
use crate::source::Revision;
use crate::system::{Host, Restart};
use crate::value::{Error, ErrorKind, Result};

const LONGEST: Duration = Duration::from_secs(15 * 60);

/// What a pull that starts itself anew tells its new self.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unloadable {
    commit: String,
    /// The time after which it gave up; `None` if it crashed.
    waited: Option<Duration>,
}

/// Does `load`. If that crashes, or takes half of the pull's time, the pull starts anew and passes the revision over.
pub(super) fn supervised<T>(
    pull: &Pull,
    session: &Session,
    record: &Record,
    revision: &Revision,
    load: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let unloadable = |what: String| {
        Err(Error::of(
            ErrorKind::Parse,
            format!("{revision} cannot be loaded: {what}"),
        ))
    };
    match pull
        .unloadable
        .as_ref()
        .filter(|known| known.commit == revision.commit)
        .map(|known| known.waited)
    {
        Some(Some(waited)) => {
            return unloadable(format!(
                "it was not done after {}",
                humantime::format_duration(waited)
            ));
        }
        Some(None) => return unloadable("haler crashed on it".into()),
        // The kernel's killer of greedy processes gives no warning, so another process goes first.
        None if !pull.job.options.check
            && was_killed_in_loading(session, revision)
            && kills_its_loader(pull, revision)? =>
        {
            return unloadable("haler is killed whenever it tries".into());
        }
        None => {}
    }
    let limit = session
        .frame
        .deadline
        .map_or(LONGEST, |deadline| LONGEST.min(deadline / 2));
    let restart = |waited| {
        let note = Unloadable {
            commit: revision.commit.clone(),
            waited,
        };
        pull.invocation
            .with(&format!("--unloadable={}", serde_json::json!(note)))
    };
    session.checkpoint(&Record {
        rejected: Some(revision.commit.clone()),
        ..record.clone()
    });
    let _armed = Restart::arm(&restart(None), &restart(Some(limit)), limit);
    load()
}

fn was_killed_in_loading(session: &Session, revision: &Revision) -> bool {
    let killed = session.killed.as_ref();
    killed.is_some_and(|killed| {
        killed.commit.is_none() && killed.rejected.as_ref() == Some(&revision.commit)
    })
}

fn kills_its_loader(pull: &Pull, revision: &Revision) -> Result<bool> {
    let trial = pull
        .invocation
        .with(&format!("--try-loading={}", serde_json::json!(revision)));
    Ok(Host::local().probe(trial)?.rc < 0)
}

impl Pull {
    /// The part of that other process. It takes no lock, since the pull that started it has that.
    pub fn try_loading(&self, revision: &Revision, folder: &StateFolder) -> Result<()> {
        let workspace = Workspace::open(
            folder,
            &self.job,
            self.address.clone(),
            self.access.clone(),
            Purpose::Apply { clean: self.clean },
        )?;
        workspace.load(revision, self.job.options.clone()).map(drop)
    }
}
