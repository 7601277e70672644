//! Whether a node may move from what it has accepted to a new revision.

use super::job::Site;
use super::state::State;
use crate::source::Revision;
use crate::value::{Error, ErrorKind, Result};

/// What the operator has allowed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Leave {
    pub moved_tag: bool,
    /// `--clean` or `--purge`, with which ansible-pull follows a moved tag.
    pub discards_checkout: bool,
}

pub(super) fn admit(site: &Site, state: &State, revision: &Revision, leave: Leave) -> Result<()> {
    // By name alone, so that a branch cannot take a deleted tag's place.
    let pin = state.pins.iter().find(|pin| pin.url == site.job.url && pin.revision.tag() == revision.short_name());
    if let Some(pinned) = pin.map(|pin| &pin.revision).filter(|pinned| pinned.commit != revision.commit)
        && !(leave.moved_tag || leave.discards_checkout)
    {
        let message = format!("the tag {pinned} has moved to {:.10}", revision.commit);
        return Err(Error::of(ErrorKind::Refused, message).hint("release a new tag, or pass --allow-moved-tag"));
    }
    Ok(())
}
