//! Whether a node may move from what it has accepted to a new revision.

use super::job::Site;
use super::state::State;
use crate::source::{Revision, Wanted, version_of};
use crate::value::{Error, ErrorKind, Result};

/// What the operator has allowed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Leave {
    pub moved_tag: bool,
    pub downgrade: bool,
    /// `--clean` or `--purge`, with which ansible-pull follows a moved tag.
    pub discards_checkout: bool,
}

/// The times that this goes by mean something only once the signature has been verified, as it is before any use.
pub(super) fn admit(site: &Site, state: &State, wanted: &Wanted, new: &Revision, leave: Leave) -> Result<()> {
    let (job, is_signed) = (site.job, site.job.signers.are_required());
    let refused = |message: String, hint: &str| Err(Error::of(ErrorKind::Refused, message).hint(hint));
    // By name alone, so that a branch cannot take a deleted tag's place.
    let pin = state.pins.iter().find(|pin| pin.url == job.url && pin.revision.tag() == new.short_name());
    if let Some(old) = pin.map(|pin| &pin.revision).filter(|old| old.commit != new.commit && !leave.moved_tag)
        && !if is_signed { is_newer(site, new, old) } else { leave.discards_checkout }
    {
        let how = if is_signed { ", which is not newer" } else { "" };
        return refused(
            format!("the tag {old} has moved to {:.10}{how}", new.commit),
            "release a new tag, or pass --allow-moved-tag",
        );
    }
    // Going back from a release that failed here is what its withdrawal is for.
    let last = state.fallback(|other| (&other.url, &other.wanted) == (&job.url, &job.wanted));
    let Some(old) = last.filter(|old| is_signed && !leave.downgrade && old.commit != new.commit) else {
        return Ok(());
    };
    let version = |revision: &Revision| version_of(revision.tag()?);
    let goes_back = match wanted {
        Wanted::Name(..) | Wanted::Range(..) if old.tag().is_some() && old.name == new.name => false,
        // Only an annotated tag signs its version; any old signed commit can be given a plain tag.
        Wanted::Range(..) => version(new) < version(old) || !new.is_annotated() && !is_newer(site, new, old),
        _ => !is_newer(site, new, old),
    };
    if goes_back {
        return refused(
            format!("{new} goes back from {old}"),
            "ask for the older tag by name, or pass --allow-downgrade",
        );
    }
    Ok(())
}

/// By history where that tells, and else by the signed time. An annotated tag may well name an older commit.
fn is_newer(site: &Site, new: &Revision, old: &Revision) -> bool {
    let descends = |child: &Revision, parent: &Revision| site.source.descends(&child.commit, &parent.commit);
    match new.is_annotated() {
        true => new.time > old.time || new.time == old.time && descends(new, old),
        false => descends(new, old) || new.time > old.time && !descends(old, new),
    }
}
