//! Writing a run's journal, and reading it back.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::snapshot::{self, Snapshot};
use crate::change::{Intent, Undo};
use crate::system::{Command, Host, Time, own};
use crate::value::{Error, Result};

/// While this file is there, the run must not stand: the next one finishes undoing it.
const CONDEMNED: &str = "condemned";
const OLDEST: Duration = Duration::from_secs(30 * 24 * 3600);
const MOST_JOURNALS: usize = 20;
/// For all journals together, and for the copy that one change needs.
const LARGEST: u64 = 1 << 30;

/// The first line of a journal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub commit: String,
    pub started: jiff::Timestamp,
    pub atomic: bool,
    /// The commit ran in place of the one that was asked for.
    pub stand_in: bool,
}

/// Who makes a change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Actor {
    pub task: String,
    /// The handlers that it notifies, in the caller's own form.
    pub handlers: serde_json::Value,
    /// The task has `no_log`, or made this path from a secret, which an undo has no key to find out.
    pub masks_path: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Change {
    pub id: usize,
    pub actor: Actor,
    pub time: Time,
    /// The program, for a change that is not to a file.
    pub what: String,
    pub uid: u32,
    pub snapshots: Vec<Snapshot>,
    pub commands: Vec<Command>,
    /// Why it cannot be undone.
    pub obstacle: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Line {
    Change(Change),
    /// It has been made, and these are its paths' fingerprints.
    Made(usize, Vec<String>),
    Undoing(usize),
    /// Nothing of it is left to undo.
    Void(usize),
}

#[derive(Default)]
pub(super) struct Entry {
    pub change: Change,
    /// Nothing if the run was killed during the change.
    pub marks: Option<Vec<String>>,
    pub is_half_undone: bool,
}

pub(super) struct Files {
    log: File,
    pub contents: File,
}

impl Files {
    fn open(folder: &Path) -> Result<Files> {
        let open = |name: &str| {
            let path = folder.join(name);
            File::options()
                .read(true)
                .append(true)
                .create(true)
                .mode(0o600)
                .open(&path)
                .map_err(Error::io("open", &path))
        };
        Ok(Files { log: open("log")?, contents: open("contents")? })
    }

    /// The newline comes first, so that a torn line never swallows the next.
    pub fn append(&self, line: &Line) -> Result<()> {
        let text = format!("\n{}", serde_json::to_string(line).map_err(|cause| Error::new(cause.to_string()))?);
        (&self.log)
            .write_all(text.as_bytes())
            .map_err(|cause| Error::from(cause).context("cannot write to the journal"))
    }
}

/// The journal of the run in progress. It reaches the disk with the first change.
pub struct Writer {
    folder: PathBuf,
    run: Run,
    files: Option<Files>,
    count: usize,
    /// Changes that cannot be undone, until their tasks have said whether they were changes at all.
    doubtful: Vec<Change>,
    /// The paths of changes that are being made, and whether their content counts.
    begun: BTreeMap<usize, Vec<(PathBuf, bool)>>,
}

impl Writer {
    pub fn new(journals: &Path, run: Run) -> Writer {
        Writer { folder: journals.into(), run, files: None, count: 0, doubtful: Vec::new(), begun: BTreeMap::new() }
    }

    fn files(&mut self) -> Result<&Files> {
        let files = match self.files.take() {
            Some(files) => files,
            None => {
                // Numbered, since a clock can go back.
                let last = own::list(&self.folder)
                    .iter()
                    .filter_map(|path| path.file_name()?.to_str()?.parse::<u64>().ok())
                    .max();
                let folder = self.folder.join(format!("{:08}", last.unwrap_or(0) + 1));
                own::make_folder(&self.folder)?;
                own::make_folder(&folder)?;
                if self.run.atomic {
                    own::write(&folder.join(CONDEMNED), b"atomic", 0o600)?;
                }
                own::save(&folder.join("log"), &self.run)?;
                let files = Files::open(&folder)?;
                [&folder.join("log"), &folder].into_iter().try_for_each(|path| own::sync_folder_of(path))?;
                self.doubtful.iter().try_for_each(|change| files.append(&Line::Change(change.clone())))?;
                self.folder = folder;
                files
            }
        };
        Ok(self.files.insert(files))
    }

    /// Records how to undo a change that is about to be made. Gives its number, for [`Writer::after`].
    pub fn before(&mut self, actor: Actor, host: &Host, intent: Intent) -> Result<Option<usize>> {
        self.count += 1;
        let mut change =
            Change { id: self.count, actor, time: Time::now(), uid: host.identity().uid, ..Change::default() };
        let (what, paths, commands) = match intent {
            Intent::Replace(path) => ("", vec![(path, true)], &[][..]),
            Intent::Metadata(path) => ("", vec![(path, false)], &[][..]),
            Intent::Action { undo: Undo::Needless, .. } => return Ok(None),
            Intent::Action { what, undo: Undo::Commands(commands) } => (what, Vec::new(), &commands[..]),
            Intent::Action { what, undo: Undo::Restore(paths, commands) } => {
                (what, paths.iter().map(|path| (path.as_path(), true)).collect(), &commands[..])
            }
            Intent::Action { what, undo: Undo::Impossible } => return self.impossible(change, what, "it has no undo"),
        };
        let mut surveys = Vec::new();
        for (path, whole) in paths {
            let path =
                if host.is(Host::local()) { std::path::absolute(path)? } else { host.identity().directory.join(path) };
            let found = snapshot::survey(host, &path, whole).unwrap_or_default();
            let size: u64 = found.iter().filter(|(_, stat)| whole && stat.is_file()).map(|(_, stat)| stat.size).sum();
            // A task that frees a full disk must not fail for want of room for the copy.
            if size > 1 << 20 && size > LARGEST.min(self.room() / 2) {
                return self.impossible(change, &path.to_string_lossy(), "it was too large to keep a copy of");
            } else if snapshot_is_unreadable(host, &path, whole, &found) {
                return self.impossible(change, &path.to_string_lossy(), "it could not be read");
            }
            surveys.push((path, whole, found));
        }
        let atomic = self.run.atomic;
        let files = self.files()?;
        for (path, whole, found) in &surveys {
            change.snapshots.push(Snapshot::take(host, path, *whole, found, &files.contents)?);
        }
        // Only --atomic promises to undo a new file or a mode after a loss of power. Old content is always safe.
        let destroys = change.snapshots.iter().any(|snapshot| snapshot.whole && !snapshot.was_absent());
        if destroys {
            files.contents.sync_data()?;
        }
        (change.what, change.commands) = (what.into(), commands.into());
        files.append(&Line::Change(change))?;
        if destroys || atomic {
            files.log.sync_data()?;
        }
        self.begun.insert(self.count, surveys.into_iter().map(|(path, whole, _)| (path, whole)).collect());
        Ok(Some(self.count))
    }

    fn room(&self) -> u64 {
        let disk = self.folder.ancestors().find_map(|folder| Host::local().disk_usage(folder).ok());
        disk.map_or(0, |disk| disk.blocks_available * disk.fragment_size)
    }

    fn impossible(&mut self, change: Change, what: &str, why: &str) -> Result<Option<usize>> {
        let change = Change { what: what.into(), obstacle: Some(why.into()), ..change };
        // One for each task is enough, however long its loop.
        if !self.doubtful.iter().any(|known| (&known.actor.task, &known.what) == (&change.actor.task, &change.what)) {
            self.files.iter().try_for_each(|files| files.append(&Line::Change(change.clone())))?;
            self.doubtful.push(change);
        }
        Ok(None)
    }

    pub fn after(&mut self, id: usize, host: &Host) -> Result<()> {
        let paths = self.begun.remove(&id).unwrap_or_default();
        // A path that cannot be read now gets a mark that nothing matches, and is left alone.
        let marks = paths.iter().map(|(path, whole)| snapshot::fingerprint(host, path, *whole).unwrap_or_default());
        let line = Line::Made(id, marks.collect());
        self.files()?.append(&line)
    }

    /// A task has ended. If it reports no change, the commands that it ran only read the host.
    pub fn verdict(&mut self, changed: bool) -> Result<()> {
        if changed && !self.doubtful.is_empty() {
            self.files()?;
        }
        let idle = std::mem::take(&mut self.doubtful).into_iter().filter(|_| !changed);
        idle.into_iter()
            .try_for_each(|change| self.files.iter().try_for_each(|files| files.append(&Line::Void(change.id))))
    }

    /// What has been written, if anything.
    pub fn finish(self) -> Result<Option<Log>> {
        self.files.map_or(Ok(None), |_| Log::open(&self.folder))
    }
}

/// Another user may replace a file that it cannot read.
fn snapshot_is_unreadable(host: &Host, path: &Path, whole: bool, found: &[(PathBuf, crate::system::Stat)]) -> bool {
    let is_closed = |(name, stat): &(PathBuf, crate::system::Stat)| {
        whole && stat.is_file() && !host.can_access(path.join(name).components().as_path(), libc::R_OK).unwrap_or(false)
    };
    host.identity().uid != 0 && found.iter().any(is_closed) || found.is_empty() && !matches!(host.lstat(path), Ok(None))
}

/// The journal of a run that has ended.
pub struct Log {
    folder: PathBuf,
    pub run: Run,
    pub(super) entries: Vec<Entry>,
}

impl Log {
    /// Nothing for a folder that a kill left before its first line.
    fn open(folder: &Path) -> Result<Option<Log>> {
        let path = folder.join("log");
        let text = Host::local().read_if_exists(&path)?.unwrap_or_default();
        let mut lines = text.split(|&byte| byte == b'\n');
        let Some(run) = own::decode(lines.next().unwrap_or_default(), &path)? else { return Ok(None) };
        let mut entries = BTreeMap::<usize, Entry>::new();
        for line in lines.filter_map(|line| serde_json::from_slice(line).ok()) {
            match line {
                Line::Change(change) => drop(entries.insert(change.id, Entry { change, ..Entry::default() })),
                Line::Made(id, marks) => drop(entries.entry(id).and_modify(|entry| entry.marks = Some(marks))),
                Line::Undoing(id) => drop(entries.entry(id).and_modify(|entry| entry.is_half_undone = true)),
                Line::Void(id) => drop(entries.remove(&id)),
            }
        }
        Ok(Some(Log { folder: folder.into(), run, entries: entries.into_values().collect() }))
    }

    /// That of the last run that changed something.
    pub fn latest(journals: &Path) -> Result<Option<Log>> {
        let logs = own::list(journals).into_iter().rev().filter_map(|folder| Log::open(&folder).transpose());
        logs.into_iter().find(|log| !log.as_ref().is_ok_and(|log| log.entries.is_empty())).transpose()
    }

    /// One that a kill left standing, and whether `--atomic` condemned it.
    pub fn condemned(journals: &Path) -> Result<Option<(Log, bool)>> {
        let Some(folder) = own::list(journals).into_iter().rfind(|folder| folder.join(CONDEMNED).exists()) else {
            return Ok(None);
        };
        let by_atomic = Host::local().read(folder.join(CONDEMNED))? == b"atomic";
        match Log::open(&folder)? {
            Some(log) => Ok(Some((log, by_atomic))),
            None => own::remove(&folder).map(|()| None),
        }
    }

    pub fn condemn(&self) -> Result<()> {
        own::write(&self.folder.join(CONDEMNED), b"rollback", 0o600)
    }

    /// The run stands.
    pub fn keep(self) -> Result<()> {
        let mark = self.folder.join(CONDEMNED);
        if self.run.atomic { own::remove(&mark).and_then(|()| own::sync_folder_of(&mark)) } else { Ok(()) }
    }

    pub fn delete(self) -> Result<()> {
        // Without its log, the rest is nothing.
        own::remove(&self.folder.join("log")).and_then(|()| own::remove(&self.folder))
    }

    pub(super) fn files(&self) -> Result<Files> {
        Files::open(&self.folder)
    }

    /// Removes journals that are too old, too many or too large. The newest goes by age alone.
    pub fn prune(journals: &Path) -> Result<()> {
        let mut total = 0;
        for (index, folder) in own::list(journals).iter().rev().enumerate() {
            let [log, contents] = ["log", "contents"].map(|name| folder.join(name).metadata().ok());
            total += log.iter().chain(&contents).map(|file| file.len()).sum::<u64>();
            let is_old = log.is_none_or(|log| {
                log.modified().ok().and_then(|time| time.elapsed().ok()).is_some_and(|age| age > OLDEST)
            });
            if is_old || index >= MOST_JOURNALS || index > 0 && total > LARGEST {
                own::remove(folder)?;
            }
        }
        Ok(())
    }
}
