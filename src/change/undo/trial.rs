//! Undoing changes on trial, to see whether that helps. If it does not, they are put back.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::log::{Entry, Log};
use super::record::{Actor, Line, Run, Thing};
use super::reverse::{Step, Verdict};
use super::writer::Writer;
use crate::change::stored_command::StoredCommand;
use crate::change::{Intent, Part, Reversal, Undo};
use crate::system::{Host, own};
use crate::value::Result;

/// One change of a journal that has an undo.
pub struct Listed<'a> {
    entry: &'a Entry,
    pub actor: &'a Actor,
    pub subject: String,
}

/// The journals stay as they are until the trial is kept, so they still hold after it has been abandoned.
pub struct Trial<'a> {
    folder: PathBuf,
    redo: Writer,
    undone: Vec<(&'a Log, &'a Entry)>,
    /// A file that is put back is a new one, so what a process writes to the old one would be lost.
    being_written: Vec<PathBuf>,
}

impl Log {
    /// Those that a trial could put back, in the order in which they were made.
    pub fn changes(&self) -> impl DoubleEndedIterator<Item = Listed<'_>> {
        let entries = self
            .entries
            .iter()
            .filter(|entry| entry.change.obstacle.is_none());
        entries
            .filter(|entry| way_forward(entry).is_some())
            .map(|entry| Listed {
                entry,
                actor: &entry.change.actor,
                subject: entry.subject(),
            })
    }
}

impl Listed<'_> {
    pub fn is_setting(&self) -> bool {
        matches!(self.entry.change.thing, Some(Thing::Setting { .. }))
    }
}

impl<'a> Trial<'a> {
    /// `folder` is for the trial's own journal.
    pub fn new(folder: &Path) -> Trial<'a> {
        let redo = Writer::new(folder, Run::default());
        Trial {
            folder: folder.into(),
            redo,
            undone: Vec::new(),
            being_written: files_open_for_writing(),
        }
    }

    /// Gives the steps that were undone.
    pub fn undo(&mut self, log: &'a Log, change: &Listed<'a>) -> Result<Vec<Step>> {
        let host = Host::local();
        let mut paths = change
            .entry
            .change
            .snapshots
            .iter()
            .filter(|snapshot| snapshot.part != Part::Attributes);
        if paths.any(|snapshot| {
            self.being_written
                .iter()
                .any(|file| file.starts_with(&snapshot.path))
        }) {
            return Ok(Vec::new());
        }
        let undo = way_forward(change.entry).map_or(Undo::Needless, Undo::from);
        let ticket = self.redo.before(
            change.actor,
            host,
            Intent::Action {
                what: "",
                undo: &undo,
            },
            &Default::default(),
        )?;
        let steps = log.try_undo(change.entry);
        self.redo.after(ticket, host, steps.is_ok())?;
        let mut steps = steps?;
        let is_whole = steps
            .iter()
            .all(|step| matches!(step.verdict, Verdict::Undone));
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
        (Some(Thing::Listing { listing, .. }), _) => {
            Some(Reversal::listing(&change.subject, listing.clone()))
        }
        (Some(Thing::Setting { probes, again, .. }), None) => {
            let (first, rest) = again.split_first()?;
            let reversal =
                Reversal::setting(&change.subject, probes.first()?.clone(), first.command());
            Some(
                rest.iter()
                    .map(StoredCommand::command)
                    .fold(reversal, Reversal::then),
            )
        }
        (None, Some((first, rest))) => {
            let reversal = Reversal::path(&change.subject, &first.path, first.part);
            let reversal = rest.iter().fold(reversal, |reversal, other| {
                reversal.and_path(&other.path, other.part)
            });
            Some(
                change
                    .commands
                    .iter()
                    .map(StoredCommand::command)
                    .fold(reversal, Reversal::then),
            )
        }
        _ => None,
    }
}

/// The link of a descriptor has the rights with which its file was opened.
fn files_open_for_writing() -> Vec<PathBuf> {
    let links = own::list(Path::new("/proc"))
        .into_iter()
        .flat_map(|process| own::list(&process.join("fd")));
    let writing = links.filter(|link| {
        link.symlink_metadata()
            .is_ok_and(|link| link.mode() & 0o200 != 0)
    });
    writing.filter_map(|link| link.read_link().ok()).collect()
}
