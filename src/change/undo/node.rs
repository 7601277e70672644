//! What is at a path, in enough detail to tell whether anyone has worked on it.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::copies::Stored;
use super::name;
use crate::change::Part;
use crate::system::Primitives;
use crate::system::{Algorithm, FileKind, Host, Metadata, Stat, Time, Walk};
use crate::value::Result;

/// A larger file is known by its size and time, since hashing it would double the cost of the change.
pub const LARGEST_HASHED: u64 = 32 << 20;
pub const FOLDER: &str = "folder";

/// One file, folder or link.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    /// From the top of the tree; empty for the top itself.
    #[serde(with = "name")]
    pub name: PathBuf,
    pub kind: FileKind,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub accessed: Time,
    pub modified: Time,
    /// Values in hexadecimal.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub xattrs: BTreeMap<String, String>,
    /// Stands for a file's content or a link's target.
    #[serde(default)]
    pub digest: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy: Option<Stored>,
    /// The index of an earlier node that is the same file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub linked_to: Option<usize>,
}

pub fn under(path: &Path, name: &Path) -> PathBuf {
    if name.as_os_str().is_empty() {
        path.into()
    } else {
        path.join(name)
    }
}

/// What is at a path now, by name from that path, each folder before its contents.
pub fn survey(host: &Host, path: &Path, part: Part) -> Result<Vec<(PathBuf, Stat)>> {
    let Some(top) = host.lstat(path)? else {
        return Ok(Vec::new());
    };
    let mut found = vec![(PathBuf::new(), top)];
    if part != Part::Attributes && top.is_dir() {
        found.extend(
            host.walk(path, Walk::default())?
                .iter()
                .map(|entry| (entry.path().into(), entry.stat)),
        );
    }
    Ok(found)
}

/// The nodes at a path now; none when there is nothing.
pub fn read(host: &Host, path: &Path, part: Part) -> Result<Vec<Node>> {
    survey(host, path, part)?
        .iter()
        .map(|(name, stat)| Node::read(host, path, name, stat, part))
        .collect()
}

pub fn xattrs(host: &Host, path: &Path) -> Result<BTreeMap<String, String>> {
    Ok(host
        .xattrs(path)?
        .into_iter()
        .map(|(name, value)| (name, hex::encode(value)))
        .collect())
}

pub fn digest_of_link(target: &[u8]) -> String {
    format!("{target:?}")
}

pub fn digest_of_large_file(size: u64, modified: Time) -> String {
    format!("{size} {} {}", modified.seconds, modified.nanoseconds)
}

/// Differs whenever someone has worked on the nodes. Undoing later changes brings it back.
pub fn fingerprint(nodes: &[Node]) -> String {
    let mut text = String::new();
    for Node {
        name,
        mode,
        uid,
        gid,
        digest,
        xattrs,
        ..
    } in nodes
    {
        let name = hex::encode(name.as_os_str().as_bytes());
        text += &format!(
            "{name} {mode} {uid} {gid} {digest} {}\n",
            serde_json::json!(xattrs)
        );
    }
    Algorithm::Sha256.of(text.as_bytes())[..32].into()
}

impl Node {
    pub fn read(host: &Host, top: &Path, name: &Path, stat: &Stat, part: Part) -> Result<Node> {
        let path = under(top, name);
        let Stat {
            kind,
            mode,
            uid,
            gid,
            accessed,
            modified,
            size,
            ..
        } = *stat;
        let digest = match kind {
            FileKind::Link => digest_of_link(host.read_link(&path)?.as_os_str().as_bytes()),
            FileKind::File if part != Part::Attributes && size <= LARGEST_HASHED => {
                host.hash(&path, Algorithm::Sha256)?
            }
            FileKind::File => digest_of_large_file(size, modified),
            FileKind::Directory => FOLDER.into(),
            _ => "special".into(),
        };
        let xattrs = xattrs(host, &path)?;
        Ok(Node {
            name: name.into(),
            kind,
            mode,
            uid,
            gid,
            accessed,
            modified,
            xattrs,
            digest,
            copy: None,
            linked_to: None,
        })
    }

    pub fn metadata(&self) -> Metadata {
        Metadata {
            uid: Some(self.uid),
            gid: Some(self.gid),
            mode: (self.kind != FileKind::Link).then_some(self.mode),
            accessed: Some(self.accessed),
            modified: Some(self.modified),
        }
    }

    /// Gives the path this node's owner, mode, times and extended attributes.
    pub fn restore_attributes(&self, path: &Path) -> Result<()> {
        let host = Host::local();
        // The owner comes before the extended attributes, since a new owner drops a file's capabilities.
        host.system().set_metadata(path, self.metadata())?;
        let present = xattrs(host, path)?;
        let gone = present
            .keys()
            .filter(|name| !self.xattrs.contains_key(*name));
        for name in gone.chain(self.xattrs.keys()) {
            if present.get(name) != self.xattrs.get(name) {
                let value = self
                    .xattrs
                    .get(name)
                    .and_then(|value| hex::decode(value).ok());
                host.system().set_xattr(path, name, value.as_deref())?;
            }
        }
        Ok(())
    }
}
