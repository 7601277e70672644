//! Undoing a journal's changes, last first, without destroying anything that came later.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::log::{Actor, Change, Entry, Files, Line, Log};
use super::snapshot::{self, Snapshot};
use crate::system::{Command, Host, forget_cached_state, hidden_name, interrupt, own};
use crate::value::{ErrorKind, MASK, Result};

/// A change that a kill cut short has no fingerprint. What changed within this many seconds of its start is its own.
const OWN_WORK: i64 = 60;

pub enum Verdict {
    Undone,
    /// Why not.
    Left(String),
}

pub struct Step<'a> {
    pub actor: &'a Actor,
    pub subject: String,
    pub verdict: Verdict,
}

/// What a preview takes to have been put back already.
type Imagined = HashSet<PathBuf>;

impl Log {
    /// Those whose changes can be undone.
    pub fn actors(&self) -> impl Iterator<Item = &Actor> {
        self.entries.iter().filter(|entry| entry.change.obstacle.is_none()).map(|entry| &entry.change.actor)
    }

    /// Tells `watch` of each step. With `check`, nothing changes. Only an interruption stops it.
    pub fn undo(&self, check: bool, watch: &mut dyn FnMut(Step)) -> Result<()> {
        let (files, mut imagined) = (self.files()?, Imagined::new());
        for entry in self.entries.iter().rev() {
            interrupt::check()?;
            let verdict = match entry.judge(&imagined) {
                Ok(None) => continue,
                Ok(Some(Verdict::Undone)) if check => {
                    imagined.extend(entry.change.snapshots.iter().map(|snapshot| snapshot.path.clone()));
                    Ok(Verdict::Undone)
                }
                Ok(Some(Verdict::Undone)) => entry.reverse(&files).map(|()| Verdict::Undone),
                Ok(Some(left)) => Ok(left),
                Err(error) => Err(error),
            };
            let verdict = match verdict {
                Err(error) if error.is(ErrorKind::Interrupted) => return Err(error),
                verdict => verdict.unwrap_or_else(|error| Verdict::Left(error.to_string())),
            };
            let verdict = if let Verdict::Left(why) = verdict { Verdict::Left(entry.masked(why)) } else { verdict };
            watch(Step { actor: &entry.change.actor, subject: entry.masked(entry.subject()), verdict });
        }
        // The journal goes next, so the undo must outlast a loss of power. A folder may have gone with the undo.
        let snapshots = self.entries.iter().filter(|_| !check).flat_map(|entry| &entry.change.snapshots);
        let by_folder: HashMap<_, _> = snapshots.map(|snapshot| (snapshot.path.parent(), &snapshot.path)).collect();
        by_folder.into_values().for_each(|path| drop(own::sync_folder_of(path)));
        Ok(())
    }
}

impl Entry {
    fn subject(&self) -> String {
        match (&self.change.snapshots[..], self.change.what.as_str()) {
            ([only], "") if only.whole => only.path.display().to_string(),
            ([only], "") => format!("the attributes of {}", only.path.display()),
            (_, what) => what.into(),
        }
    }

    fn masked(&self, text: String) -> String {
        let Change { actor, snapshots, what, .. } = &self.change;
        let path = snapshots.first().map_or(what.into(), |snapshot| snapshot.path.to_string_lossy());
        if actor.masks_path && !path.is_empty() { text.replace(&*path, MASK) } else { text }
    }

    /// Nothing when there is nothing to undo.
    fn judge(&self, imagined: &Imagined) -> Result<Option<Verdict>> {
        let (host, change) = (Host::local(), &self.change);
        if let Some(obstacle) = &change.obstacle {
            return Ok(Some(Verdict::Left(obstacle.clone())));
        }
        let mut differs = !change.commands.is_empty() || self.is_half_undone || self.marks.is_none();
        for (index, snapshot) in change.snapshots.iter().enumerate().filter(|_| !self.is_half_undone) {
            let (path, mark) = (&snapshot.path, self.marks.as_ref().and_then(|marks| marks.get(index)));
            if !imagined.is_empty() && is_imagined(snapshot, imagined)? {
                differs = true;
                continue;
            }
            let (now, stat) = (snapshot::fingerprint(host, path, snapshot.whole)?, host.lstat(path)?);
            let is_own = match mark {
                Some(mark) => *mark == now,
                None => stat.is_none_or(|stat| stat.status_changed.seconds <= change.time.seconds + OWN_WORK),
            };
            // A folder's times are in no fingerprint.
            differs |= now != snapshot.mark || is_own && !snapshot.whole;
            if !is_own && now != snapshot.mark {
                let what = match stat {
                    Some(stat) if stat.is_dir() && snapshot.whole => "has gained files or been changed",
                    Some(_) => "has been changed",
                    None => "has been removed",
                };
                return Ok(Some(Verdict::Left(format!("{} {what} since, and is left alone", path.display()))));
            }
        }
        Ok(differs.then_some(Verdict::Undone))
    }

    fn reverse(&self, files: &Files) -> Result<()> {
        let (host, change) = (Host::local(), &self.change);
        // A full disk must not stop an undo, which may be what frees it.
        let _ = files.append(&Line::Undoing(change.id));
        for snapshot in &change.snapshots {
            if let Some(name) = snapshot.path.file_name().filter(|_| self.marks.is_none() || self.is_half_undone) {
                let _ = host.system().remove(&snapshot.path.with_file_name(hidden_name(name, 0)));
            }
            if !snapshot.whole
                || snapshot::fingerprint(host, &snapshot.path, true)? != snapshot.mark
                || self.marks.is_none()
            {
                snapshot.restore(&files.contents)?;
            }
        }
        for command in &change.commands {
            let ran = host.probe(as_user(command.clone(), change.uid)?);
            forget_cached_state();
            ran?.checked()?;
        }
        let _ = files.append(&Line::Void(change.id));
        Ok(())
    }
}

/// Whether a preview has already passed a later change to this path, or has emptied this new folder.
fn is_imagined(snapshot: &Snapshot, imagined: &Imagined) -> Result<bool> {
    let is_covered = |path: &Path| path.ancestors().any(|path| imagined.contains(path));
    if is_covered(&snapshot.path) {
        return Ok(true);
    }
    let is_new_folder = snapshot.was_absent() && Host::local().is_dir(&snapshot.path);
    let inner = if is_new_folder { Host::local().list(&snapshot.path)? } else { Vec::new() };
    Ok(!inner.is_empty() && inner.iter().all(|entry| is_covered(&snapshot.path.join(entry.path()))))
}

/// A change that was made through `become_user` is undone as that user.
fn as_user(mut command: Command, uid: u32) -> Result<Command> {
    let host = Host::local();
    if uid != host.identity().uid {
        let user = host.user(&uid.to_string())?.map_or(format!("#{uid}"), |user| user.name);
        let switch = if host.identity().uid == 0 { &["runuser", "-u"][..] } else { &["sudo", "-n", "-u"] };
        command.argv.splice(..0, [switch, &[&user, "--"]].concat().into_iter().map(Into::into));
    }
    Ok(command)
}
