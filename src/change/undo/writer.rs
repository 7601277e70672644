//! Writing the journal of the run in progress. It is never in the run's way: where there is no room for it, the
//! change is made all the same, and is listed as one that cannot be undone.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::copies::{self, Copies};
use super::lines::Edit;
use super::log::{LARGEST, Log, Undoer};
use super::node::{self, LARGEST_HASHED};
use super::record::{
    self, Actor, Change, FORMAT, LOG, Line, Made, RUNNING, Run, Thing, UNCONFIRMED, UNDO_PENDING,
};
use super::snapshot::{Expected, Snapshot};
use crate::change::reversal::Way;
use crate::change::{Intent, Part, Reversal, Undo};
use crate::system::own::{self, Versioned};
use crate::system::{Algorithm, Host, Metadata, Stat};
use crate::value::{ErrorKind, Result, Secrets};

const LARGEST_IN_MEMORY: u64 = 16 << 20;
/// A copy of this size is tried however little room there is.
const SMALL: u64 = 16 << 10;

/// The changes that [`Writer::before`] has recorded, for [`Writer::after`].
#[derive(Default)]
pub struct Ticket {
    changes: Vec<Change>,
    /// The change removes this file, which the run itself had made.
    cancels: Option<PathBuf>,
}

/// A file that did not exist before the run.
struct NewFile {
    changes: Vec<usize>,
    /// Its fingerprint after the last of them.
    mark: String,
}

/// It reaches the disk with the first change.
pub struct Writer {
    folder: PathBuf,
    run: Run,
    log: Option<File>,
    count: usize,
    /// Lines that wait for room on the disk.
    unwritten: Vec<Line>,
    /// Changes that cannot be undone, until their tasks have said whether they were changes at all.
    unconfirmed: Vec<Change>,
    new_files: HashMap<PathBuf, NewFile>,
}

impl Writer {
    pub fn new(journals: &Path, run: Run) -> Writer {
        // They are numbered, since a clock can go back.
        let numbers = own::list(journals)
            .into_iter()
            .filter_map(|path| path.file_name()?.to_str()?.parse::<u64>().ok());
        let folder = journals.join(format!("{:08}", numbers.max().unwrap_or(0) + 1));
        Writer {
            folder,
            run,
            log: None,
            count: 0,
            unwritten: Vec::new(),
            unconfirmed: Vec::new(),
            new_files: HashMap::new(),
        }
    }

    fn log(&mut self) -> Result<&File> {
        let log = match self.log.take() {
            Some(log) => log,
            None => self.create()?,
        };
        Ok(self.log.insert(log))
    }

    fn create(&self) -> Result<File> {
        own::make_folder(self.folder.parent().unwrap_or(&self.folder))?;
        own::make_folder(&self.folder)?;
        record::open(&self.folder.join(RUNNING))?;
        if self.run.is_unconfirmed {
            record::open(&self.folder.join(UNCONFIRMED))?;
        }
        if self.run.atomic {
            own::write(
                &self.folder.join(UNDO_PENDING),
                Undoer::Atomic.word(),
                0o600,
            )?;
        }
        let header = serde_json::to_vec(&Versioned {
            format: FORMAT,
            content: &self.run,
        })
        .map_err(std::io::Error::from)?;
        own::write(&self.folder.join(LOG), &header, 0o600)?;
        own::sync_folder_of(&self.folder)?;
        record::open(&self.folder.join(LOG))
    }

    /// Writes the lines that wait, as far as there is room.
    fn flush(&mut self) -> Result<()> {
        let mut lines = std::mem::take(&mut self.unwritten).into_iter().peekable();
        while let Some(line) = lines.peek() {
            match self.log().and_then(|log| line.append_to(log)) {
                Ok(()) => _ = lines.next(),
                Err(error) => {
                    self.unwritten = lines.collect();
                    return if error.is_disk_full() {
                        Ok(())
                    } else {
                        Err(error)
                    };
                }
            }
        }
        Ok(())
    }

    fn append(&mut self, line: Line) -> Result<()> {
        self.unwritten.push(line);
        self.flush()
    }

    fn new_change(&mut self, actor: &Actor, host: &Host, subject: &str) -> Change {
        self.count += 1;
        Change {
            id: self.count,
            actor: actor.clone(),
            subject: subject.into(),
            uid: host.identity().uid,
            ..Change::default()
        }
    }

    /// Records how to undo a change that is about to be made. Its subject is stored with the task's `secrets` masked.
    pub fn before(
        &mut self,
        actor: &Actor,
        host: &Host,
        intent: Intent,
        secrets: &Secrets,
    ) -> Result<Ticket> {
        let mut ticket = Ticket::default();
        match (intent, intent.path()) {
            (
                Intent::Action {
                    undo: Undo::Parts(parts),
                    ..
                },
                _,
            ) => {
                for part in parts {
                    ticket
                        .changes
                        .extend(self.record_reversal(actor, host, part, secrets)?);
                }
            }
            (
                Intent::Action {
                    what,
                    undo: Undo::Impossible,
                },
                _,
            ) => {
                let change = self.new_change(actor, host, &secrets.mask(what));
                self.record_obstacle(change, "it has no undo")?;
            }
            (_, None) => {}
            (_, Some(path)) => {
                let path = absolute(host, path);
                // A file that comes and goes within the run leaves nothing to undo, and may be a key.
                if matches!(intent, Intent::Remove(_)) && self.is_new_and_untouched(host, &path) {
                    ticket.cancels = Some(path);
                    return Ok(ticket);
                }
                let change = self.new_change(actor, host, "");
                let (part, expected) = expectation(intent);
                ticket
                    .changes
                    .extend(self.record(change, host, &[(path, part)], expected)?);
            }
        }
        // Only --atomic promises to undo a new file or a mode after a loss of power. Old content is always safe.
        let destroys = ticket.changes.iter().any(has_copies);
        if let Some(log) = &self.log
            && (destroys || self.run.atomic && !ticket.changes.is_empty())
        {
            log.sync_data()?;
        }
        Ok(ticket)
    }

    fn is_new_and_untouched(&self, host: &Host, path: &Path) -> bool {
        let Some(file) = self.new_files.get(path) else {
            return false;
        };
        node::read(host, path, Part::Whole)
            .is_ok_and(|nodes| node::fingerprint(&nodes) == file.mark)
    }

    fn record_reversal(
        &mut self,
        actor: &Actor,
        host: &Host,
        reversal: &Reversal,
        secrets: &Secrets,
    ) -> Result<Option<Change>> {
        let reversal = &reversal.anchored(host);
        let mut change = self.new_change(actor, host, &secrets.mask(&reversal.subject));
        let run = |command| host.probe(command);
        let thing = match &reversal.way {
            Way::None(why) => return self.record_obstacle(change, why).map(|()| None),
            Way::Paths => Ok(None),
            Way::Setting(probes) => {
                let before = probes
                    .iter()
                    .map(|probe| probe.read(host, &run))
                    .collect::<Result<_>>();
                before.map(|before| {
                    Some(Thing::Setting {
                        probes: probes.clone(),
                        before,
                        again: reversal.again.clone(),
                    })
                })
            }
            Way::Listing(listing) => listing.read(&run).map(|before| {
                Some(Thing::Listing {
                    listing: listing.clone(),
                    before: hex::encode(before),
                })
            }),
            Way::Packages(manager, names) => Ok(Some(Thing::Packages {
                manager: manager.clone(),
                names: names.clone(),
            })),
        };
        change.thing = match thing {
            Ok(thing) => thing,
            Err(error) if error.is(ErrorKind::Interrupted) => return Err(error),
            Err(_) => {
                return self
                    .record_obstacle(change, "it could not be read")
                    .map(|()| None);
            }
        };
        change.commands = reversal.commands.clone();
        change.owned_files = reversal.owned_files.clone();
        let paths = reversal
            .paths
            .iter()
            .map(|(path, part)| Ok((absolute(host, path), *part)));
        self.record(change, host, &paths.collect::<Result<Vec<_>>>()?, None)
    }

    /// Takes the snapshots and writes the change. `None` if it cannot be undone after all.
    fn record(
        &mut self,
        mut change: Change,
        host: &Host,
        paths: &[(PathBuf, Part)],
        expected: Option<Expected>,
    ) -> Result<Option<Change>> {
        let copies = Copies::of(&self.folder);
        let sizes = copies.sizes();
        for (path, part) in paths {
            match self.snapshot(host, path, *part) {
                Ok(snapshot) => change.snapshots.push(Snapshot {
                    expected: expected.clone(),
                    ..snapshot
                }),
                Err(why) => {
                    copies.truncate(sizes);
                    let subject = if change.subject.is_empty() {
                        path.display().to_string()
                    } else {
                        change.subject
                    };
                    let Change { id, actor, uid, .. } = change;
                    return self
                        .record_obstacle(
                            Change {
                                id,
                                actor,
                                uid,
                                subject,
                                ..Change::default()
                            },
                            why,
                        )
                        .map(|()| None);
                }
            }
        }
        if has_copies(&change) {
            copies.sync()?;
        }
        if self.log.is_none() && self.unwritten.is_empty() {
            self.write_unconfirmed()?;
        }
        self.append(Line::Change(Box::new(change.clone())))?;
        Ok(Some(change))
    }

    /// The error says why there can be none.
    fn snapshot(&mut self, host: &Host, path: &Path, part: Part) -> Result<Snapshot, &'static str> {
        const NO_ROOM: &str = "there was no room to keep a copy of it";
        const UNREADABLE: &str = "it could not be read";
        let found = node::survey(host, path, part).map_err(|_| UNREADABLE)?;
        let copies = Copies::of(&self.folder);
        let mut in_memory = HashSet::new();
        if part != Part::Attributes && found.iter().any(|(_, stat)| !stat.is_dir()) {
            in_memory = self.devices_in_memory(host, path, &found);
            let size = |wanted: bool| -> u64 {
                let files = found.iter().filter(|(_, stat)| {
                    stat.is_file() && in_memory.contains(&stat.device) == wanted
                });
                files
                    .map(|(_, stat)| stat.size.min(stat.blocks * 512))
                    .sum()
            };
            let [on_disk, held] = copies.sizes();
            if size(false) > SMALL && on_disk + size(false) > self.allowance(on_disk)
                || held + size(true) > LARGEST_IN_MEMORY
            {
                return Err(NO_ROOM);
            }
            if self.log.is_none() && self.unwritten.is_empty() {
                self.write_unconfirmed().map_err(|_| NO_ROOM)?;
            }
            self.log().map_err(|_| NO_ROOM)?;
        }
        Snapshot::take(host, path, part, &found, &copies, &in_memory).map_err(|error| {
            if error.is_disk_full() {
                NO_ROOM
            } else {
                UNREADABLE
            }
        })
    }

    /// The devices of the tree whose files must not reach the disk. There are none if the journal is in memory too.
    fn devices_in_memory(
        &self,
        host: &Host,
        path: &Path,
        found: &[(PathBuf, Stat)],
    ) -> HashSet<u64> {
        let mut devices = HashMap::new();
        for (name, stat) in found.iter().filter(|(_, stat)| stat.is_file()) {
            devices
                .entry(stat.device)
                .or_insert_with(|| copies::is_in_memory(host, &node::under(path, name)));
        }
        devices.retain(|_, is_in_memory| {
            *is_in_memory && !copies::is_in_memory(Host::local(), &self.folder)
        });
        devices.into_keys().collect()
    }

    /// The most that this journal may take of the disk: half of the room that there would be without it, and none of
    /// the disk's last twentieth. So a task that frees a full disk does free it.
    fn allowance(&self, taken: u64) -> u64 {
        let Some(disk) = self
            .folder
            .ancestors()
            .find_map(|folder| Host::local().disk_usage(folder).ok())
        else {
            return 0;
        };
        let spared = (disk.size() / 20).min(LARGEST);
        LARGEST.min((disk.room() + taken).saturating_sub(spared) / 2)
    }

    /// One for each task and subject is enough, however long the task's loop.
    fn record_obstacle(&mut self, change: Change, why: &str) -> Result<()> {
        if self
            .unconfirmed
            .iter()
            .any(|known| known.actor.task == change.actor.task && known.subject == change.subject)
        {
            return Ok(());
        }
        let change = Change {
            obstacle: Some(why.into()),
            ..change
        };
        if self.has_begun() {
            self.append(Line::Change(Box::new(change.clone())))?;
        }
        self.unconfirmed.push(change);
        Ok(())
    }

    fn has_begun(&self) -> bool {
        self.log.is_some() || !self.unwritten.is_empty()
    }

    /// A run whose commands all report no change writes no journal, so they wait until something else begins one.
    fn write_unconfirmed(&mut self) -> Result<()> {
        self.unwritten.extend(
            self.unconfirmed
                .iter()
                .map(|change| Line::Change(Box::new(change.clone()))),
        );
        self.flush()
    }

    /// Records how the change has left things. What cannot be read now is treated as after a kill.
    pub fn after(&mut self, ticket: Ticket, host: &Host, succeeded: bool) -> Result<()> {
        if succeeded
            && let Some(file) = ticket.cancels.and_then(|path| self.new_files.remove(&path))
        {
            self.unwritten
                .extend(file.changes.into_iter().map(Line::Void));
        }
        let copies = Copies::of(&self.folder);
        for change in ticket.changes {
            let Ok(made) = read_made(&change, host, &copies, succeeded) else {
                continue;
            };
            self.track_new_file(&change, &made);
            self.unwritten.push(Line::Made(made));
        }
        self.flush()
    }

    fn track_new_file(&mut self, change: &Change, made: &Made) {
        let ([snapshot], [after], "") = (&change.snapshots[..], &made.paths[..], &*change.subject)
        else {
            return;
        };
        let earlier = self
            .new_files
            .remove(&snapshot.path)
            .filter(|file| file.mark == snapshot.mark);
        let is_file = after
            .top
            .as_ref()
            .is_some_and(|top| top.kind == crate::system::FileKind::File);
        if is_file && (snapshot.was_absent() || earlier.is_some()) {
            let mut changes = earlier.map(|file| file.changes).unwrap_or_default();
            changes.push(change.id);
            self.new_files.insert(
                snapshot.path.clone(),
                NewFile {
                    changes,
                    mark: after.mark.clone(),
                },
            );
        }
    }

    /// A task has ended. If it reports no change, the commands that it ran only read the host.
    pub fn verdict(&mut self, changed: bool) -> Result<()> {
        if changed && !self.has_begun() {
            self.write_unconfirmed()?;
        } else if !changed && self.has_begun() {
            self.unwritten
                .extend(self.unconfirmed.iter().map(|change| Line::Void(change.id)));
        }
        self.unconfirmed.clear();
        self.flush()
    }

    /// What has been recorded, if anything. The lines that there is still no room for are in it too.
    pub fn finish(mut self) -> Result<Option<Log>> {
        if !self.has_begun() {
            return Ok(None);
        }
        self.append(Line::End)?;
        own::remove(&self.folder.join(RUNNING))?;
        let mut log = Log::open(&self.folder, self.unwritten)?;
        log.run = self.run;
        Ok(Some(log))
    }
}

/// The path without links in its folders, since a link such as `current` may point elsewhere by the time of an undo.
fn absolute(host: &Host, path: &Path) -> PathBuf {
    let path = host.absolute(path);
    match (
        path.parent().map(|folder| host.real_path(folder)),
        path.file_name(),
    ) {
        (Some(Ok(folder)), Some(name)) => folder.join(name),
        _ => path,
    }
}

fn has_copies(change: &Change) -> bool {
    change
        .snapshots
        .iter()
        .flat_map(|snapshot| &snapshot.nodes)
        .any(|node| node.copy.is_some())
}

/// How much of its path a change is about, and what it is meant to leave there.
fn expectation(intent: Intent) -> (Part, Option<Expected>) {
    let node = |digest| Some(Expected::Node(digest, Metadata::default()));
    match intent {
        Intent::Write {
            content,
            metadata,
            is_edit,
            ..
        } => {
            let is_hashed = content.size().is_ok_and(|size| size <= LARGEST_HASHED);
            let digest = if is_hashed {
                content.checksum(Algorithm::Sha256).ok()
            } else {
                None
            };
            (
                if is_edit { Part::Lines } else { Part::Whole },
                digest.map(|digest| Expected::Node(digest, metadata)),
            )
        }
        Intent::SymbolicLink { target, .. } => (
            Part::Whole,
            node(node::digest_of_link(target.as_os_str().as_bytes())),
        ),
        Intent::Folder(_) => (Part::Whole, node(node::FOLDER.into())),
        Intent::Remove(_) => (Part::Whole, Some(Expected::Absent)),
        Intent::Metadata(_, metadata) => (Part::Attributes, Some(Expected::Metadata(metadata))),
        Intent::Xattr(_) | Intent::Action { .. } => (Part::Attributes, None),
    }
}

/// Reads how a change has left its paths, and its setting, its listing or its packages.
pub(super) fn read_made(
    change: &Change,
    host: &Host,
    copies: &Copies,
    succeeded: bool,
) -> Result<Made> {
    let paths = change
        .snapshots
        .iter()
        .map(|snapshot| snapshot.after(host, copies))
        .collect();
    let mut made = Made {
        id: change.id,
        paths,
        ..Made::default()
    };
    let run = |command| host.probe(command);
    match &change.thing {
        // It is now in its other state, or on its way there.
        Some(Thing::Setting { probes, .. })
            if succeeded && matches!(&probes[..], [only] if only.is_yes_or_no) => {}
        Some(Thing::Setting { probes, .. }) => {
            made.readings = probes
                .iter()
                .map(|probe| probe.read(host, &run))
                .collect::<Result<_>>()?;
        }
        Some(Thing::Listing { listing, before }) => {
            made.edit = Some(Edit::between(
                &hex::decode(before).unwrap_or_default(),
                &listing.read(&run)?,
            ));
        }
        Some(Thing::Packages { manager, names }) => made.packages = manager.stamps(host, names)?,
        None => {}
    }
    Ok(made)
}
