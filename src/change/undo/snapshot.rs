//! What was at a path before a change, and putting it back.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::copies::{self, Copies, Stored};
use super::lines::Edit;
use super::name;
use super::node::{self, LARGEST_HASHED, Node, under};
use crate::bail;
use crate::change::Part;
use crate::change::write::MANY_FILES;
use crate::system::Primitives;
use crate::system::{FileKind, Host, LinkKind, Metadata, Stat, System, hidden_name};
use crate::value::Result;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    #[serde(with = "name")]
    pub path: PathBuf,
    pub part: Part,
    /// Each folder before its contents; none when there was nothing.
    pub nodes: Vec<Node>,
    /// The fingerprint of `nodes`.
    pub mark: String,
    /// What the change is meant to leave, where the gate knows it.
    pub expected: Option<Expected>,
    /// How many components the path of the mount point above it has; 0 for the root file system.
    pub mount_depth: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Expected {
    Absent,
    /// A single node with this digest.
    Node(String, Metadata),
    Metadata(Metadata),
}

/// How a change left a path.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct After {
    /// The fingerprint. It is empty, and matches nothing, if the path could not be read.
    pub mark: String,
    pub top: Option<Node>,
    /// For [`Part::Lines`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edit: Option<Edit>,
}

impl Snapshot {
    /// Of what [`node::survey`] found. The files on the devices of `in_memory` are not copied to the disk.
    pub fn take(
        host: &Host,
        path: &Path,
        part: Part,
        found: &[(PathBuf, Stat)],
        copies: &Copies,
        in_memory: &HashSet<u64>,
    ) -> Result<Snapshot> {
        let mut nodes = Vec::new();
        let mut first_names = HashMap::new();
        for (name, stat) in found {
            let mut node = Node::read(host, path, name, stat, part)?;
            let inner = under(path, name);
            let first = *first_names
                .entry((stat.device, stat.inode))
                .or_insert(nodes.len());
            match stat.kind {
                _ if part == Part::Attributes => {}
                FileKind::Link => {
                    node.copy =
                        Some(copies.keep_bytes(host.read_link(&inner)?.as_os_str().as_bytes())?)
                }
                FileKind::File if first < nodes.len() => node.linked_to = Some(first),
                FileKind::File => {
                    node.copy = Some(copies.keep_file(
                        host,
                        &inner,
                        stat.size,
                        in_memory.contains(&stat.device),
                    )?);
                }
                _ => {}
            }
            nodes.push(node);
        }
        let mount_depth = mount_point(host, path).map_or(0, |point| point.components().count());
        Ok(Snapshot {
            path: path.into(),
            part,
            mark: node::fingerprint(&nodes),
            nodes,
            expected: None,
            mount_depth,
        })
    }

    /// The mount point that the path was under, if nothing is mounted there now.
    pub fn missing_volume(&self) -> Option<PathBuf> {
        let point: PathBuf = self.path.components().take(self.mount_depth).collect();
        let is_mounted = || mount_point(Host::local(), &point.join("any")) == Some(point.clone());
        (self.mount_depth > 0 && !is_mounted()).then_some(point)
    }

    pub fn was_absent(&self) -> bool {
        self.nodes.is_empty()
    }

    /// Reads the path once the change has been made.
    pub fn after(&self, host: &Host, copies: &Copies) -> After {
        let Ok(nodes) = node::read(host, &self.path, self.part) else {
            return After::default();
        };
        let is_text = |top: &Node| top.kind == FileKind::File;
        let edit = match self.part {
            Part::Lines
                if nodes.first().is_some_and(is_text) && self.nodes.first().is_none_or(is_text) =>
            {
                self.edit(host, copies).ok().flatten()
            }
            _ => None,
        };
        After {
            mark: node::fingerprint(&nodes),
            top: nodes.into_iter().next(),
            edit,
        }
    }

    fn edit(&self, host: &Host, copies: &Copies) -> Result<Option<Edit>> {
        let old_size = self
            .nodes
            .first()
            .and_then(|top| top.copy.as_ref())
            .map_or(0, |copy| copy.size);
        let new = host.read_range(&self.path, 0, LARGEST_HASHED + 1)?;
        if old_size.max(new.len() as u64) > LARGEST_HASHED {
            return Ok(None);
        }
        Ok(Some(Edit::between(&self.old_content(copies)?, &new)))
    }

    /// Of a single file; empty if there was none.
    pub fn old_content(&self, copies: &Copies) -> Result<Vec<u8>> {
        match self.nodes.first().and_then(|top| top.copy.as_ref()) {
            Some(copy) => copies.bytes(copy),
            None => Ok(Vec::new()),
        }
    }

    /// Fails if any of the copies is damaged or gone.
    pub fn verify(&self, copies: &Copies) -> Result<()> {
        for copy in self.nodes.iter().filter_map(|node| node.copy.as_ref()) {
            copies.read(copy, |_, _| Ok(()))?;
        }
        Ok(())
    }

    /// Removes what a killed change or undo was working on beside the path.
    pub fn remove_leftover(&self) {
        let _ = Host::local().system().remove(&self.hidden_path());
    }

    fn hidden_path(&self) -> PathBuf {
        self.path
            .with_file_name(hidden_name(self.path.file_name().unwrap_or_default(), 0))
    }

    /// Makes the path exactly as it was.
    pub fn restore(&self, copies: &Copies) -> Result<()> {
        let host = Host::local();
        if self.part == Part::Attributes {
            return self
                .nodes
                .first()
                .map_or(Ok(()), |top| top.restore_attributes(&self.path));
        }
        let found = node::survey(host, &self.path, self.part)?;
        // A tree leaves its place in one step, so that a kill cannot make half of it look like later work.
        if self.was_absent()
            && found.len() > 1
            && host
                .system()
                .rename(&self.path, &self.hidden_path())
                .is_ok()
        {
            return host.system().remove(&self.hidden_path());
        }
        let kept: HashSet<_> = self
            .nodes
            .iter()
            .map(|node| (&node.name, node.kind == FileKind::Directory))
            .collect();
        for (name, stat) in found.iter().rev() {
            if !kept.contains(&(name, stat.is_dir())) {
                host.system().remove(&under(&self.path, name))?;
            }
        }
        self.remake_all(&self.nodes.iter().collect::<Vec<_>>(), copies)
    }

    /// Brings back what is missing of a tree, and leaves alone each file that is there.
    pub fn fill_in(&self, copies: &Copies) -> Result<()> {
        let mut missing = Vec::new();
        for node in &self.nodes {
            let found = Host::local().lstat(under(&self.path, &node.name))?;
            if found.is_none_or(|found| found.is_dir() && node.kind == FileKind::Directory) {
                missing.push(node);
            }
        }
        self.remake_all(&missing, copies)
    }

    fn remake_all(&self, nodes: &[&Node], copies: &Copies) -> Result<()> {
        let host = Host::local();
        for node in nodes {
            self.remake(node, copies)?;
        }
        // Folders come last, since filling them changes their times and may need rights that they will not have.
        for node in nodes.iter().rev() {
            let path = under(&self.path, &node.name);
            if host.lstat(&path)?.is_some() {
                node.restore_attributes(&path)?;
            }
        }
        if self.nodes.len() >= MANY_FILES {
            host.system().sync(&self.path)?;
        }
        // Whoever listened on a socket makes it again.
        let is_device = |node: &&&Node| {
            matches!(
                node.kind,
                FileKind::Fifo | FileKind::BlockDevice | FileKind::CharDevice
            )
        };
        let mut devices = nodes
            .iter()
            .filter(is_device)
            .map(|node| under(&self.path, &node.name));
        if let Some(lost) = devices.find(|path| !host.exists(path)) {
            bail!(
                "{} was a device or a pipe, which haler does not make",
                lost.display()
            );
        }
        Ok(())
    }

    fn remake(&self, node: &Node, copies: &Copies) -> Result<()> {
        let host = Host::local();
        let path = under(&self.path, &node.name);
        if let Some(first) = node.linked_to.and_then(|index| self.nodes.get(index)) {
            return host
                .system()
                .link(&path, &under(&self.path, &first.name), LinkKind::Hard);
        }
        match (node.kind, &node.copy) {
            (FileKind::File, Some(copy)) => {
                let must_sync = self.nodes.len() < MANY_FILES || host.exists(&path);
                let fill = |staged| fill_from(copies, copy, staged);
                replace_file(&path, node.metadata(), must_sync, fill, || {
                    copies.bytes(copy)
                })
            }
            (FileKind::Link, Some(copy)) => host.system().link(
                &path,
                Path::new(OsStr::from_bytes(&copies.bytes(copy)?)),
                LinkKind::Symbolic,
            ),
            (FileKind::File | FileKind::Link, None) => Err(copies::damaged()),
            (FileKind::Directory, _) if !host.is_dir(&path) => {
                host.system().make_directory(&path, 0o700)
            }
            _ => Ok(()),
        }
    }
}

/// The nearest folder above the path that is on another device than its own parent.
fn mount_point(host: &Host, path: &Path) -> Option<PathBuf> {
    let mut folders = path
        .ancestors()
        .skip(1)
        .filter_map(|folder| Some((folder, host.stat(folder).ok()??.device)));
    let (mut point, device) = folders.next()?;
    for (folder, other) in folders {
        if other != device {
            return Some(point.into());
        }
        point = folder;
    }
    None
}

fn fill_from(copies: &Copies, copy: &Stored, staged: u64) -> Result<()> {
    let system = Host::local().system();
    let mut end = 0;
    copies.read(copy, |offset, bytes| {
        system.append_hole(staged, offset - end)?;
        end = offset + bytes.len() as u64;
        system.append(staged, bytes)
    })?;
    system.append_hole(staged, copy.size - end)
}

/// Gives a file new content in one step. A mount point, or a file on a full disk, is written in place.
pub fn replace_file(
    path: &Path,
    metadata: Metadata,
    must_sync: bool,
    fill: impl FnOnce(u64) -> Result<()>,
    content: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<()> {
    let host = Host::local();
    let system = host.system();
    let commit = if must_sync {
        System::commit
    } else {
        System::commit_unsynced
    };
    let replaced = system.stage(path).and_then(|staged| match fill(staged.id) {
        Ok(()) => commit(system, staged.id, metadata),
        Err(error) => system.discard(staged.id).and(Err(error)),
    });
    match replaced {
        Err(error) if error.errno == Some(libc::EBUSY) || error.is_disk_full() => {
            match host.lstat(path)? {
                Some(found) if found.is_file() && found.links == 1 => {
                    system.overwrite(path, &content()?)
                }
                _ => Err(error),
            }
        }
        replaced => replaced,
    }
}
