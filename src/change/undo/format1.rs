//! Journals of format 1, read as today's lines.
//!
//! Their reverse commands state no condition, and some purge packages or restore a whole crontab or firewall. None
//! runs as it was written unless a condition can be found for it.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::copies::{Copies, Stored};
use super::name;
use super::node::{self, LARGEST_HASHED, Node};
use super::record::{Actor, Change, LOG, Line, Made, Run, Thing};
use super::snapshot::{After, Snapshot};
use crate::change::stored_command::StoredCommand;
use crate::change::{PackageManager, Part, Probe};
use crate::system::{Algorithm, Command, FileKind, Host, own};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum OldLine {
    Change(OldChange),
    Made(usize, Vec<String>),
    Undoing(usize),
    Void(usize),
}

#[derive(Deserialize)]
struct OldChange {
    id: usize,
    actor: Actor,
    what: String,
    uid: u32,
    snapshots: Vec<OldSnapshot>,
    commands: Vec<StoredCommand>,
    obstacle: Option<String>,
}

#[derive(Deserialize)]
struct OldSnapshot {
    #[serde(with = "name")]
    path: PathBuf,
    whole: bool,
    nodes: Vec<OldNode>,
    mark: String,
}

#[derive(Deserialize)]
struct OldNode {
    #[serde(flatten)]
    node: Node,
    /// Where its bytes start in `contents`, and their length.
    content: (u64, u64),
}

/// Format 1 does not say whether a run was a correction. It was not if it is its commit's first.
pub fn follows_same_commit(journal: &Path, run: &Run) -> bool {
    let earlier = own::list(journal.parent().unwrap_or(journal))
        .into_iter()
        .rfind(|other| other.as_path() < journal);
    let text = earlier
        .and_then(|earlier| Host::local().read_range(earlier.join(LOG), 0, 4096).ok())
        .unwrap_or_default();
    let header = text.split(|&byte| byte == b'\n').next().unwrap_or_default();
    serde_json::from_slice::<Run>(header).is_ok_and(|earlier| earlier.commit == run.commit)
}

/// Adds the line to `lines`, and says whether it could be read.
pub fn read_line(text: &[u8], journal: &Path, lines: &mut Vec<Line>) -> bool {
    let Ok(old) = serde_json::from_slice(text) else {
        return false;
    };
    let line = match old {
        OldLine::Change(change) => Line::Change(Box::new(convert(change, &Copies::of(journal)))),
        OldLine::Made(id, marks) => {
            let paths = marks
                .into_iter()
                .map(|mark| After {
                    mark,
                    ..After::default()
                })
                .collect();
            let mut made = Made {
                id,
                paths,
                ..Made::default()
            };
            if let Some(Line::Change(change)) = lines
                .iter()
                .rfind(|line| matches!(line, Line::Change(change) if change.id == id))
                && let Some(Thing::Packages { manager, names }) = &change.thing
            {
                made.packages = manager.presumed_stamps(names, end_of_run(journal));
            }
            Line::Made(made)
        }
        OldLine::Undoing(id) => Line::Undoing(id),
        OldLine::Void(id) => Line::Void(id),
    };
    lines.push(line);
    true
}

/// In seconds since 1970. Nothing but the run wrote to `contents`, and a run has an hour unless it is told otherwise.
fn end_of_run(journal: &Path) -> f64 {
    let modified = |name| {
        Host::local()
            .stat(journal.join(name))
            .ok()
            .flatten()
            .map_or(0.0, |file| file.modified.as_float())
    };
    modified(LOG).min(modified("contents") + 3600.0)
}

fn convert(old: OldChange, copies: &Copies) -> Change {
    let OldChange {
        id,
        actor,
        what,
        uid,
        snapshots,
        commands,
        obstacle,
    } = old;
    let snapshots = snapshots
        .into_iter()
        .map(|snapshot| convert_snapshot(snapshot, copies))
        .collect();
    let mut change = Change {
        id,
        actor,
        subject: what,
        uid,
        snapshots,
        obstacle,
        ..Change::default()
    };
    let Some(first) = commands.first() else {
        return change;
    };
    let first = first.command();
    let words: Vec<String> = first
        .argv
        .iter()
        .map(|word| word.to_string_lossy().into())
        .collect();
    let program = first
        .program()
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let owned = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
    match (
        &*program,
        &words.iter().map(String::as_str).collect::<Vec<_>>()[1.min(words.len())..],
    ) {
        ("dpkg", ["--remove", names @ ..]) => {
            change.thing = Some(Thing::Packages {
                manager: PackageManager::Dpkg,
                names: owned(names),
            });
        }
        ("rpm", ["--erase", "--", names @ ..]) => {
            change.thing = Some(Thing::Packages {
                manager: PackageManager::Rpm { root: "/".into() },
                names: owned(names),
            });
        }
        ("systemctl", [verb @ ("start" | "stop" | "enable" | "disable"), "--", unit]) => {
            let question = if matches!(*verb, "start" | "stop") {
                "is-active"
            } else {
                "is-enabled"
            };
            let probe = Probe::success(Command::of(["systemctl", question, "--", unit]));
            let before = Probe::digest(if matches!(*verb, "start" | "enable") {
                "yes"
            } else {
                ""
            });
            change.thing = Some(Thing::Setting {
                probes: vec![probe],
                before: vec![before],
                again: Vec::new(),
            });
            change.commands = commands;
        }
        // ufw's files are the condition of its reload.
        ("ufw", _) if !change.snapshots.is_empty() => change.commands = commands,
        _ => {
            change.obstacle =
                Some("haler 0.1.0 recorded no way to tell this change from later work".into())
        }
    }
    change
}

/// Format 1 has no checksums, but a snapshot's fingerprint covers its content. A copy that does not match it gets a
/// checksum that fails.
fn convert_snapshot(old: OldSnapshot, copies: &Copies) -> Snapshot {
    let mut nodes: Vec<Node> = Vec::new();
    for OldNode {
        mut node,
        content: (start, size),
    } in old.nodes
    {
        node.digest = match (node.kind, node.linked_to.and_then(|index| nodes.get(index))) {
            (FileKind::Directory, _) => node::FOLDER.into(),
            (_, Some(first)) => first.digest.clone(),
            (FileKind::File | FileKind::Link, None) if old.whole => {
                let mut copy = Stored {
                    start,
                    size,
                    extents: vec![(0, size)],
                    ..Stored::default()
                };
                let mut bytes = Vec::new();
                let keep = |_, piece: &[u8]| {
                    if size <= LARGEST_HASHED {
                        bytes.extend(piece);
                    }
                    Ok(())
                };
                copy.crc = copies.scan(&copy, keep).unwrap_or_default();
                node.copy = Some(copy);
                match node.kind {
                    FileKind::Link => node::digest_of_link(&bytes),
                    _ if size <= LARGEST_HASHED => Algorithm::Sha256.of(&bytes),
                    _ => node::digest_of_large_file(size, node.modified),
                }
            }
            _ => "special".into(),
        };
        nodes.push(node);
    }
    if old.whole && node::fingerprint(&nodes) != old.mark {
        for copy in nodes.iter_mut().filter_map(|node| node.copy.as_mut()) {
            copy.crc = !copy.crc;
        }
    }
    let part = if old.whole {
        Part::Whole
    } else {
        Part::Attributes
    };
    Snapshot {
        path: old.path,
        part,
        nodes,
        mark: old.mark,
        expected: None,
        mount_depth: 0,
    }
}
