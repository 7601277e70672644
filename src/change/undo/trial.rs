//! Undoing changes on trial, to see whether that helps. If it does not, they are put back.

use std::path::{Path, PathBuf};

use super::log::{Entry, Log};
use super::record::{Actor, Line, Run, Thing};
use super::reverse::{Step, Verdict};
use super::writer::Writer;
use crate::change::{Intent, Reversal, Undo};
use crate::system::{Host, own};
use crate::value::Result;

/// One change of a journal that has an undo.
pub struct Listed<'a> {
    entry: &'a Entry,
    pub actor: &'a Actor,
    pub subject: String,
    /// [`Trial::abandon`] puts back paths and listings. Any other change takes a new run of its task.
    pub can_be_put_back: bool,
    pub is_package_or_account: bool,
}

/// The journals stay as they are until the trial is kept, so they still hold after it has been abandoned.
pub struct Trial<'a> {
    folder: PathBuf,
    redo: Writer,
    undone: Vec<(&'a Log, &'a Entry)>,
}

impl Log {
    /// In the order in which they were made.
    pub fn changes(&self) -> impl DoubleEndedIterator<Item = Listed<'_>> {
        self.entries.iter().filter(|entry| entry.change.obstacle.is_none()).map(|entry| {
            let change = &entry.change;
            let subject = match &change.thing {
                Some(Thing::Packages { names, .. }) => names.join(" "),
                _ => entry.subject(),
            };
            Listed {
                entry,
                actor: &change.actor,
                subject,
                can_be_put_back: matches!(change.thing, None | Some(Thing::Listing { .. })),
                is_package_or_account: matches!(change.thing, Some(Thing::Packages { .. }))
                    || change.owned_files.is_some(),
            }
        })
    }
}

impl<'a> Trial<'a> {
    /// `folder` is for the trial's own journal.
    pub fn new(folder: &Path) -> Trial<'a> {
        Trial { folder: folder.into(), redo: Writer::new(folder, Run::default()), undone: Vec::new() }
    }

    /// Gives the steps that were undone.
    pub fn undo(&mut self, log: &'a Log, change: &Listed<'a>) -> Result<Vec<Step>> {
        let host = Host::local();
        let undo = way_forward(change.entry).map_or(Undo::Needless, Undo::from);
        let ticket = self.redo.before(change.actor, host, Intent::Action { what: "", undo: &undo })?;
        let steps = log.try_undo(change.entry);
        self.redo.after(ticket, host, steps.is_ok())?;
        let mut steps = steps?;
        let is_whole = steps.iter().all(|step| matches!(step.verdict, Verdict::Undone));
        steps.retain(|step| matches!(step.verdict, Verdict::Undone));
        if is_whole && !steps.is_empty() {
            self.undone.push((log, change.entry));
        }
        Ok(steps)
    }

    /// Those whose changes have been undone.
    pub fn actors(&self) -> impl Iterator<Item = &'a Actor> {
        self.undone.iter().map(|(_, entry)| &entry.change.actor)
    }

    /// What has been undone stays so.
    pub fn keep(self) -> Result<()> {
        for (log, entry) in &self.undone {
            log.note(&Line::Void(entry.change.id));
        }
        self.redo.finish()?.map_or(Ok(()), Log::delete)
    }

    pub fn abandon(self) -> Result<()> {
        if let Some(redo) = self.redo.finish()? {
            redo.undo(false, &mut |_| {})?;
            redo.delete()?;
        }
        own::remove(&self.folder)
    }

    /// Abandons a trial that a kill cut short.
    pub fn put_back(folder: &Path) -> Result<()> {
        for redo in Log::newest_first(folder) {
            let redo = redo?;
            redo.undo(false, &mut |_| {})?;
            redo.delete()?;
        }
        Ok(())
    }
}

/// How to take back the undo of a change.
fn way_forward(entry: &Entry) -> Option<Reversal> {
    let change = &entry.change;
    match (&change.thing, change.snapshots.split_first()) {
        (Some(Thing::Listing { listing, .. }), _) => Some(Reversal::listing(&change.subject, listing.clone())),
        (None, Some((first, rest))) => {
            let reversal = Reversal::path(&change.subject, &first.path, first.part);
            let reversal = rest.iter().fold(reversal, |reversal, other| reversal.and_path(&other.path, other.part));
            Some(change.commands.iter().cloned().fold(reversal, Reversal::then))
        }
        _ => None,
    }
}
