//! Reading journals back, and keeping no more of them than is useful.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::copies::Copies;
use super::format1;
use super::record::{
    self, Change, FORMAT, LOG, Line, Made, RUNNING, Run, UNCONFIRMED, UNDO_PENDING,
};
use super::writer::read_made;
use crate::system::{Host, own};
use crate::value::Result;

const OLDEST: Duration = Duration::from_secs(30 * 24 * 3600);
const MOST_JOURNALS: usize = 20;
/// For all journals together, and for any one.
pub(super) const LARGEST: u64 = 1 << 30;

#[derive(Default)]
pub(super) struct Entry {
    pub change: Change,
    /// `None` if the run was killed during the change.
    pub made: Option<Made>,
    pub is_half_undone: bool,
}

/// What asks for an undo.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Undoer {
    Atomic,
    Rollback,
}

impl Undoer {
    pub(super) fn word(self) -> &'static [u8] {
        match self {
            Undoer::Atomic => b"atomic",
            Undoer::Rollback => b"rollback",
        }
    }
}

/// The journal of a run that has ended.
pub struct Log {
    folder: PathBuf,
    /// Its commit is empty if the header is damaged.
    pub run: Run,
    was_attempted: bool,
    pub(super) entries: Vec<Entry>,
    /// What is wrong with the log.
    pub(super) damage: Vec<String>,
}

impl Log {
    pub(super) fn of(folder: &Path, run: Run, lines: Vec<Line>, damage: Vec<String>) -> Log {
        let mut entries = BTreeMap::<usize, Entry>::new();
        let mut was_attempted = false;
        for line in lines {
            match line {
                Line::Change(change) => {
                    _ = entries.insert(
                        change.id,
                        Entry {
                            change: *change,
                            ..Entry::default()
                        },
                    )
                }
                Line::Made(made) => {
                    _ = entries
                        .entry(made.id)
                        .and_modify(|entry| entry.made = Some(made))
                }
                Line::Undoing(id) => {
                    _ = entries
                        .entry(id)
                        .and_modify(|entry| entry.is_half_undone = true)
                }
                Line::Void(id) => _ = entries.remove(&id),
                Line::Attempted => was_attempted = true,
                Line::End => {}
            }
        }
        Log {
            folder: folder.into(),
            run,
            was_attempted,
            entries: entries.into_values().collect(),
            damage,
        }
    }

    /// `unwritten` are the lines that the disk had no room for. Only a newer format is an error.
    pub(super) fn open(folder: &Path, unwritten: Vec<Line>) -> Result<Log> {
        let path = folder.join(LOG);
        let broken = |why: String| Ok(Log::of(folder, Run::default(), Vec::new(), vec![why]));
        let text = match Host::local().read_if_exists(&path) {
            Ok(Some(text)) => text,
            Ok(None) if Copies::of(folder).sizes() != [0, 0] => {
                return broken("it is missing".into());
            }
            // A kill came before its first line.
            Ok(None) => return Ok(Log::of(folder, Run::default(), unwritten, Vec::new())),
            Err(error) => return broken(error.to_string()),
        };
        let mut texts = text.split(|&byte| byte == b'\n');
        let header = texts.next().unwrap_or_default();
        let format = own::format_of(header).unwrap_or(FORMAT.into());
        if format > FORMAT.into() {
            return Err(own::too_new(format, &path));
        }
        let run = own::format_of(header).and_then(|_| serde_json::from_slice(header).ok());
        let mut damage = Vec::from_iter(
            run.is_none()
                .then(|| "its first line is damaged".to_owned()),
        );
        let mut lines = Vec::new();
        let may_be_torn = format == 1 || folder.join(RUNNING).exists();
        for (index, text) in texts.enumerate().filter(|(_, text)| !text.is_empty()) {
            let is_torn = || {
                serde_json::from_slice::<serde_json::Value>(text).is_err_and(|cause| cause.is_eof())
            };
            match Line::parse(text).map(|line| vec![line]) {
                Some(line) => lines.extend(line),
                None if format == 1 && format1::read_line(text, folder, &mut lines) => {}
                None if may_be_torn && is_torn() => {}
                None => damage.push(format!(
                    "line {} is damaged, so a change may remain",
                    index + 2
                )),
            }
        }
        lines.extend(unwritten);
        if !may_be_torn && damage.is_empty() && !lines.iter().any(|line| matches!(line, Line::End))
        {
            damage.push("its end is missing, so changes may remain".into());
        }
        let mut run: Run = run.unwrap_or_default();
        if format == 1 {
            run.is_correction = format1::follows_same_commit(folder, &run);
        }
        Ok(Log::of(folder, run, lines, damage))
    }

    /// Whether an undo has been through the journal before, and has left what is still in it.
    pub fn was_attempted(&self) -> bool {
        self.was_attempted || !self.path().is_file() && !self.damage.is_empty()
    }

    /// Whether the run changed nothing but paths.
    pub fn has_only_paths(&self) -> bool {
        self.entries
            .iter()
            .all(|entry| entry.change.subject.is_empty())
    }

    /// The journals in which something is left to undo.
    pub fn newest_first(journals: &Path) -> impl Iterator<Item = Result<Log>> + use<> {
        let logs = own::list(journals)
            .into_iter()
            .rev()
            .map(|folder| Log::open(&folder, Vec::new()));
        logs.filter(|log| {
            !log.as_ref()
                .is_ok_and(|log| log.entries.is_empty() && log.damage.is_empty())
        })
    }

    /// The marks of the runs after which the source has not answered yet, newest first.
    fn unconfirmed_marks(journals: &Path) -> impl Iterator<Item = PathBuf> + use<> {
        own::list(journals)
            .into_iter()
            .rev()
            .map(|folder| folder.join(UNCONFIRMED))
            .filter(|mark| mark.exists())
    }

    pub fn has_unconfirmed(journals: &Path) -> bool {
        Log::unconfirmed_marks(journals).next().is_some()
    }

    /// Newest first.
    pub fn unconfirmed(journals: &Path) -> Result<Vec<Log>> {
        Log::unconfirmed_marks(journals)
            .map(|mark| Log::open(&mark.with_file_name(""), Vec::new()))
            .collect()
    }

    pub fn confirm(journals: &Path) -> Result<()> {
        Log::unconfirmed_marks(journals).try_for_each(|mark| own::remove(&mark))
    }

    /// Journals that only say how things were before a run, newest first. The first call takes all that has happened to
    /// those things since for the run's work.
    pub fn sealed(journals: &Path) -> Result<Vec<Log>> {
        let mut logs = Log::newest_first(journals).collect::<Result<Vec<_>>>()?;
        for log in &mut logs {
            let mut entries = std::mem::take(&mut log.entries);
            for entry in entries.iter_mut().filter(|entry| entry.made.is_none()) {
                entry.made = read_made(&entry.change, Host::local(), &log.copies(), true).ok();
                if let Some(made) = &entry.made {
                    log.note(&Line::Made(made.clone()));
                }
            }
            log.entries = entries;
        }
        Ok(logs)
    }

    /// Removes the half-written files of a run that was killed.
    pub fn sweep(journals: &Path) -> Result<()> {
        let Some(folder) = own::list(journals)
            .pop()
            .filter(|folder| folder.join(RUNNING).exists())
        else {
            return Ok(());
        };
        for entry in Log::open(&folder, Vec::new())?
            .entries
            .iter()
            .filter(|entry| entry.made.is_none())
        {
            for snapshot in &entry.change.snapshots {
                snapshot.remove_leftover();
            }
        }
        Ok(())
    }

    /// The journal of a run whose undo a kill prevented or cut short.
    pub fn pending(journals: &Path) -> Result<Option<(Log, Undoer)>> {
        let Some(folder) = own::list(journals)
            .into_iter()
            .rfind(|folder| folder.join(UNDO_PENDING).exists())
        else {
            return Ok(None);
        };
        let is_atomic = Host::local()
            .read(folder.join(UNDO_PENDING))
            .is_ok_and(|word| word == Undoer::Atomic.word());
        Ok(Some((
            Log::open(&folder, Vec::new())?,
            if is_atomic {
                Undoer::Atomic
            } else {
                Undoer::Rollback
            },
        )))
    }

    /// Has the next pull finish the undo, should this one be killed. A full disk must not stop the undo.
    pub fn begin_undo(&self, undoer: Undoer) -> Result<()> {
        match own::write(&self.folder.join(UNDO_PENDING), undoer.word(), 0o600) {
            Err(error) if error.is_disk_full() => Ok(()),
            written => written,
        }
    }

    /// The journal stays, with whatever is not undone, and no pull undoes it unasked.
    pub fn keep(&self) -> Result<()> {
        let mark = self.folder.join(UNDO_PENDING);
        if mark.exists() {
            own::remove(&mark)?;
            own::sync_folder_of(&mark)?;
        }
        Ok(())
    }

    /// Like [`Log::keep`], after an undo that left something.
    pub fn keep_rest(&self) -> Result<()> {
        self.note(&Line::Attempted);
        self.keep()
    }

    pub fn delete(self) -> Result<()> {
        delete(&self.folder)
    }

    pub(super) fn path(&self) -> PathBuf {
        self.folder.join(LOG)
    }

    pub(super) fn copies(&self) -> Copies {
        Copies::of(&self.folder)
    }

    /// Adds a line about the undo, and says whether there was room. An undo goes on without, since it may be what
    /// frees the disk.
    pub(super) fn note(&self, line: &Line) -> bool {
        self.path().exists()
            && record::open(&self.path())
                .and_then(|log| line.append_to(&log))
                .is_ok()
    }

    /// Removes journals that are too old, too many or too large. The newest goes by age alone.
    pub fn prune(journals: &Path) -> Result<()> {
        let mut total = 0;
        for (index, folder) in own::list(journals).iter().rev().enumerate() {
            let log = folder
                .join(LOG)
                .metadata()
                .or_else(|_| folder.metadata())
                .ok();
            total += log.as_ref().map_or(0, |log| log.len())
                + Copies::of(folder).sizes().iter().sum::<u64>();
            let age = log.and_then(|log| log.modified().ok()?.elapsed().ok());
            if age.is_some_and(|age| age > OLDEST)
                || index >= MOST_JOURNALS
                || index > 0 && total > LARGEST
            {
                delete(folder)?;
            }
        }
        Ok(())
    }
}

/// The copies go first: without a log they would pass for a damaged journal.
fn delete(folder: &Path) -> Result<()> {
    Copies::of(folder).delete()?;
    own::remove(&folder.join(LOG))?;
    own::remove(folder)
}
