//! Loading a new revision so that not even a crash or a hang keeps the node from its fallback.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::session::Session;
use super::{History, Outcome, Pull, Record};
use crate::source::Revision;
use crate::system::Restart;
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
    let unloadable = |what: String| Err(Error::of(ErrorKind::Parse, format!("{revision} cannot be loaded: {what}")));
    match pull.unloadable.as_ref().filter(|known| known.commit == revision.commit).map(|known| known.waited) {
        Some(Some(waited)) => {
            return unloadable(format!("it was not done after {}", humantime::format_duration(waited)));
        }
        Some(None) => return unloadable("haler crashed on it".into()),
        // The kernel's killer of greedy processes gives no warning. One kill may be chance, and two are not.
        None if session.killed.is_some() && was_killed_twice(session, revision)? => {
            return unloadable("the last two pulls were killed while they loaded it".into());
        }
        None => {}
    }
    let limit = session.frame.deadline.map_or(LONGEST, |deadline| LONGEST.min(deadline / 2));
    let restart = |waited| {
        let note = Unloadable { commit: revision.commit.clone(), waited };
        pull.invocation.with(&format!("--unloadable={}", serde_json::json!(note)))
    };
    session.checkpoint(&Record { rejected: Some(revision.commit.clone()), ..record.clone() });
    let _armed = Restart::arm(&restart(None), &restart(Some(limit)), limit);
    load()
}

fn was_killed_twice(session: &Session, revision: &Revision) -> Result<bool> {
    let records = History(session.frame.folder).records()?;
    let is_killed_in_loading = |record: &&Record| {
        record.outcome == Outcome::Killed
            && record.commit.is_none()
            && record.rejected.as_ref() == Some(&revision.commit)
    };
    Ok(records.iter().rev().take_while(is_killed_in_loading).count() >= 2)
}
