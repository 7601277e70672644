//! What was at a path before a change, and putting it back.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::name;
use crate::bail;
use crate::change::write::MANY_FILES;
use crate::system::{Algorithm, FileKind, Host, LinkKind, Metadata, Stat, System, Time, Walk};
use crate::value::{Error, Result};

const CHUNK: u64 = 1 << 20;
/// A larger file is known by its size and time, since hashing it would double the cost of the change.
const LARGEST_HASHED: u64 = 32 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    #[serde(with = "name")]
    pub path: PathBuf,
    /// Content too, and all that is under a folder; else only the path's own attributes.
    pub whole: bool,
    /// Each folder before its contents; none when there was nothing.
    nodes: Vec<Node>,
    /// The fingerprint at the time.
    pub mark: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Node {
    /// From the snapshot's path.
    #[serde(with = "name")]
    name: PathBuf,
    kind: FileKind,
    mode: u32,
    uid: u32,
    gid: u32,
    accessed: Time,
    modified: Time,
    /// Values in hexadecimal.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    xattrs: BTreeMap<String, String>,
    /// Where a file's content or a link's target starts in `contents`, and its length.
    #[serde(default)]
    content: (u64, u64),
    /// The index of an earlier node that is the same file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    linked_to: Option<usize>,
}

fn under(path: &Path, name: &Path) -> PathBuf {
    if name.as_os_str().is_empty() { path.into() } else { path.join(name) }
}

/// What is at a path now, by name from that path.
pub fn survey(host: &Host, path: &Path, whole: bool) -> Result<Vec<(PathBuf, Stat)>> {
    let Some(top) = host.lstat(path)? else { return Ok(Vec::new()) };
    let inner = if whole && top.is_dir() { host.walk(path, Walk::default())? } else { Vec::new() };
    Ok([(PathBuf::new(), top)].into_iter().chain(inner.iter().map(|entry| (entry.path().into(), entry.stat))).collect())
}

fn xattrs(host: &Host, path: &Path) -> Result<BTreeMap<String, String>> {
    Ok(host.xattrs(path)?.into_iter().map(|(name, value)| (name, hex::encode(value))).collect())
}

/// Differs whenever someone has worked on the path. Undoing later changes brings it back.
pub fn fingerprint(host: &Host, path: &Path, whole: bool) -> Result<String> {
    let mut text = String::new();
    for (name, stat) in survey(host, path, whole)? {
        let path = under(path, &name);
        let content = match stat.kind {
            FileKind::Link => format!("{:?}", host.read_link(&path)?.as_os_str().as_bytes()),
            FileKind::File if whole && stat.size <= LARGEST_HASHED => host.hash(&path, Algorithm::Sha256)?,
            FileKind::File => format!("{} {} {}", stat.size, stat.modified.seconds, stat.modified.nanoseconds),
            FileKind::Directory => "folder".into(),
            _ => "special".into(),
        };
        let (name, xattrs) = (hex::encode(name.as_os_str().as_bytes()), serde_json::json!(xattrs(host, &path)?));
        text += &format!("{name} {} {} {} {content} {xattrs}\n", stat.mode, stat.uid, stat.gid);
    }
    Ok(Algorithm::Sha256.of(text.as_bytes())[..32].into())
}

impl Snapshot {
    /// Of what [`survey`] found. Contents are appended to `contents`.
    pub fn take(
        host: &Host,
        path: &Path,
        whole: bool,
        found: &[(PathBuf, Stat)],
        mut contents: &File,
    ) -> Result<Snapshot> {
        let full =
            |cause| Error::from(cause).context(format_args!("cannot keep a copy of {} in the journal", path.display()));
        let (mut nodes, mut files, mut end) = (Vec::new(), HashMap::new(), contents.metadata()?.len());
        for (name, stat) in found {
            let (path, start) = (under(path, name), end);
            let first = *files.entry((stat.device, stat.inode)).or_insert(nodes.len());
            let linked_to = Some(first).filter(|&first| first < nodes.len() && stat.is_file());
            let mut keep = |bytes: &[u8]| contents.write_all(bytes).map(|()| end += bytes.len() as u64).map_err(full);
            if whole && stat.is_link() {
                keep(host.read_link(&path)?.as_os_str().as_bytes())?;
            } else if whole && stat.is_file() && linked_to.is_none() {
                (0..stat.size.div_ceil(CHUNK))
                    .try_for_each(|index| keep(&host.read_range(&path, index * CHUNK, CHUNK)?))?;
            }
            let Stat { kind, mode, uid, gid, accessed, modified, .. } = *stat;
            let (name, xattrs, content) = (name.clone(), xattrs(host, &path)?, (start, end - start));
            nodes.push(Node { name, kind, mode, uid, gid, accessed, modified, xattrs, content, linked_to });
        }
        Ok(Snapshot { path: path.into(), whole, nodes, mark: fingerprint(host, path, whole)? })
    }

    pub fn was_absent(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn restore(&self, contents: &File) -> Result<()> {
        let (host, mut lost) = (Host::local(), None);
        if self.whole {
            let kept: HashSet<_> =
                self.nodes.iter().map(|node| (&node.name, node.kind == FileKind::Directory)).collect();
            for (name, stat) in survey(host, &self.path, true)?.iter().rev() {
                if !kept.contains(&(name, stat.is_dir())) {
                    host.system().remove(&under(&self.path, name))?;
                }
            }
            for node in &self.nodes {
                if !self.remake(node, contents)? {
                    lost = Some(under(&self.path, &node.name));
                }
            }
        }
        // Folders last, since filling them changes their times and may need rights that they will not have.
        for node in
            self.nodes.iter().rev().filter(|node| matches!(host.lstat(under(&self.path, &node.name)), Ok(Some(_))))
        {
            node.restore_attributes(&under(&self.path, &node.name))?;
        }
        if self.nodes.len() >= MANY_FILES {
            host.system().sync(&self.path)?;
        }
        match lost {
            Some(path) => bail!("{} was a device or a pipe, which haler does not make", path.display()),
            None => Ok(()),
        }
    }

    /// Says whether it could.
    fn remake(&self, node: &Node, contents: &File) -> Result<bool> {
        let (host, path) = (Host::local(), under(&self.path, &node.name));
        let (system, (start, length)) = (host.system(), node.content);
        let read = |offset: u64, length: u64| {
            let mut bytes = vec![0; length as usize];
            let read = contents.read_exact_at(&mut bytes, start + offset);
            read.map(|()| bytes).map_err(|_| Error::new("the journal's copy is damaged"))
        };
        match (node.kind, node.linked_to.and_then(|index| self.nodes.get(index))) {
            (FileKind::File, Some(first)) => system.link(&path, &under(&self.path, &first.name), LinkKind::Hard)?,
            (FileKind::File, None) => {
                let staged = system.stage(&path)?;
                let mut offsets = (0..length).step_by(CHUNK as usize);
                if let Err(error) =
                    offsets.try_for_each(|at| system.append(staged.id, &read(at, CHUNK.min(length - at))?))
                {
                    return system.discard(staged.id).and(Err(error));
                }
                let is_spared = self.nodes.len() >= MANY_FILES && !host.exists(&path);
                let commit = if is_spared { System::commit_unsynced } else { System::commit };
                match commit(system, staged.id, node.metadata()) {
                    // It is a mount point, as /etc/hosts is in a container.
                    Err(error) if error.errno == Some(libc::EBUSY) => system.overwrite(&path, &read(0, length)?)?,
                    committed => committed?,
                }
            }
            (FileKind::Link, _) => {
                let target = read(0, length.min(CHUNK))?;
                system.link(&path, Path::new(std::ffi::OsStr::from_bytes(&target)), LinkKind::Symbolic)?;
            }
            (FileKind::Directory, _) if !host.is_dir(&path) => system.make_directory(&path, 0o700)?,
            // Whoever listened on a socket makes it again.
            (FileKind::Directory | FileKind::Socket, _) => {}
            (kind, _) => return Ok(host.lstat(&path)?.is_some_and(|stat| stat.kind == kind)),
        }
        Ok(true)
    }
}

impl Node {
    fn metadata(&self) -> Metadata {
        let mode = Some(self.mode).filter(|_| self.kind != FileKind::Link);
        Metadata {
            uid: Some(self.uid),
            gid: Some(self.gid),
            mode,
            accessed: Some(self.accessed),
            modified: Some(self.modified),
        }
    }

    fn restore_attributes(&self, path: &Path) -> Result<()> {
        let host = Host::local();
        // The owner comes before the extended attributes, since a new owner drops a file's capabilities.
        host.system().set_metadata(path, self.metadata())?;
        let present = xattrs(host, path)?;
        for name in present.keys().chain(self.xattrs.keys()).filter(|name| present.get(*name) != self.xattrs.get(*name))
        {
            let value = self.xattrs.get(name).and_then(|value| hex::decode(value).ok());
            host.system().set_xattr(path, name, value.as_deref())?;
        }
        Ok(())
    }
}
