//! Whether a node may move from what it has accepted to a new revision.

use super::job::Workspace;
use super::state::{Applied, State};
use crate::source::{Address, Revision, Wanted, version_of};
use crate::value::{Error, ErrorKind, Result};

/// What the operator has allowed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Permissions {
    pub moved_tag: bool,
    pub downgrade: bool,
    /// `--clean` or `--purge`, with which ansible-pull follows a moved tag.
    pub discards_checkout: bool,
}

/// The times that this goes by mean something only once the signature has been verified, as it is before any use.
pub(super) fn admit(
    workspace: &Workspace,
    state: &State,
    wanted: &Wanted,
    new: &Revision,
    permissions: Permissions,
) -> Result<()> {
    let job = workspace.job;
    let is_signed = workspace.job.signers.are_required();
    let refused =
        |message: String, hint: &str| Err(Error::of(ErrorKind::Refused, message).hint(hint));
    let is_here = |url: &str| {
        Address::parse(url).is_ok_and(|other| other.is_same_repository(workspace.source.address()))
    };
    // By name alone, so that a branch cannot take a deleted tag's place.
    let pin = state
        .pins
        .iter()
        .rfind(|pin| pin.revision.tag() == new.short_name() && is_here(&pin.url));
    if let Some(old) = pin
        .map(|pin| &pin.revision)
        .filter(|old| old.commit != new.commit && !permissions.moved_tag)
        && !if is_signed {
            is_newer(workspace, new, old)
        } else {
            permissions.discards_checkout
        }
    {
        let how = if is_signed {
            ", which is not newer"
        } else {
            ""
        };
        return refused(
            format!("the tag {old} has moved to {:.10}{how}", new.commit),
            "release a new tag, or pass --allow-moved-tag",
        );
    }
    if is_signed
        && pin.is_none_or(|pin| pin.revision.commit != new.commit)
        && poses_as_release(workspace, state, wanted, new)
    {
        let hint = match new.branch() {
            Some(name) => {
                format!("sign a tag of this name, or ask for the branch as refs/heads/{name}")
            }
            None => {
                "sign the tag itself, with `git tag -s`, or ask for the commit by its id".into()
            }
        };
        return refused(
            format!("{new} is not a signed tag, so its signature names no release"),
            &hint,
        );
    }
    // By what was applied, and not by how `--checkout` spelt it.
    let is_same_line = |Applied {
                            job: other,
                            revision,
                            ..
                        }: &Applied| {
        is_here(&other.url)
            && (other.wanted == job.wanted
                || wanted.is_range() && revision.tag().is_some_and(|tag| wanted.has_in_range(tag))
                || wanted.is_range() && !new.is_annotated()
                || matches!(wanted, Wanted::Head) && revision.branch().is_some()
                || new.branch().is_some() && revision.name == new.name)
    };
    // Going back from a release that failed here is what its withdrawal is for.
    let last = state.last_good(is_same_line);
    let Some(old) =
        last.filter(|old| is_signed && !permissions.downgrade && old.commit != new.commit)
    else {
        return Ok(());
    };
    let version = |revision: &Revision| version_of(revision.tag()?);
    let goes_back = match wanted {
        Wanted::Name(..) | Wanted::Range(..) if old.tag().is_some() && old.name == new.name => {
            false
        }
        // Only an annotated tag signs its version; any old signed commit can be given a plain tag.
        Wanted::Range(..) => {
            version(new) < version(old) || !new.is_annotated() && !is_newer(workspace, new, old)
        }
        _ => !is_newer(workspace, new, old),
    };
    if goes_back {
        return refused(
            format!("{new} goes back from {old}"),
            "ask for the older tag by name, or pass --allow-downgrade",
        );
    }
    Ok(())
}

/// Anyone who can push can put a branch or a plain tag with a release's name on any old signed commit.
fn poses_as_release(workspace: &Workspace, state: &State, wanted: &Wanted, new: &Revision) -> bool {
    let Wanted::Name(name, _) = wanted else {
        return false;
    };
    let is_release = version_of(
        name.trim_start_matches("refs/tags/")
            .trim_start_matches("origin/"),
    )
    .is_some()
        && new.name.is_some();
    let is_meant = match new.branch() {
        Some(_) => state
            .applied
            .iter()
            .any(|applied| applied.revision.name == new.name),
        // `--verify-commit` asks for no more than its name says.
        None => new.is_annotated() || workspace.job.signers.files.is_empty(),
    };
    is_release && !is_meant
}

/// By history where that tells, and else by the signed time. An annotated tag may well name an older commit.
fn is_newer(workspace: &Workspace, new: &Revision, old: &Revision) -> bool {
    let descends = |child: &Revision, parent: &Revision| {
        workspace.source.descends(&child.commit, &parent.commit)
    };
    if new.is_annotated() {
        new.time > old.time || new.time == old.time && descends(new, old)
    } else {
        descends(new, old) || new.time > old.time && !descends(old, new)
    }
}
