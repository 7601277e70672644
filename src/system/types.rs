//! What the primitives take and give.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Read};
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::digest::{Digest, DynDigest};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub uid: u32,
    pub gid: u32,
    pub real_uid: u32,
    pub real_gid: u32,
    pub umask: u32,
    pub directory: PathBuf,
    pub environment: BTreeMap<String, String>,
    /// These four are `uname`'s.
    pub node_name: String,
    pub kernel_release: String,
    pub kernel_version: String,
    pub machine: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileKind {
    File,
    Directory,
    Link,
    Fifo,
    Socket,
    BlockDevice,
    CharDevice,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time {
    pub seconds: i64,
    pub nanoseconds: i64,
}

impl Time {
    pub fn now() -> Time {
        let now = jiff::Timestamp::now();
        Time {
            seconds: now.as_second(),
            nanoseconds: now.subsec_nanosecond().into(),
        }
    }

    pub fn as_float(self) -> f64 {
        self.seconds as f64 + self.nanoseconds as f64 / 1e9
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stat {
    pub kind: FileKind,
    /// The permission bits alone.
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub size: u64,
    pub inode: u64,
    pub device: u64,
    /// The number of the device that this file stands for.
    pub rdev: u64,
    pub links: u64,
    pub blocks: u64,
    pub block_size: u64,
    pub accessed: Time,
    pub modified: Time,
    pub status_changed: Time,
}

impl Stat {
    pub fn is_file(&self) -> bool {
        self.kind == FileKind::File
    }

    pub fn is_dir(&self) -> bool {
        self.kind == FileKind::Directory
    }

    pub fn is_link(&self) -> bool {
        self.kind == FileKind::Link
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Walk {
    /// 1 lists the folder itself and goes no deeper.
    pub depth: Option<usize>,
    /// Also enter links to folders, unless that would go round in a circle.
    pub follow: bool,
    /// Pass over what cannot be read, as `find` does.
    pub lenient: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub(super) relative: OsString,
    /// Of the entry itself, also when it is a link.
    pub stat: Stat,
}

impl Entry {
    /// The path from the folder that was walked.
    pub fn path(&self) -> &Path {
        Path::new(&self.relative)
    }
}

/// What to set on a file; nothing leaves it as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metadata {
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub mode: Option<u32>,
    pub accessed: Option<Time>,
    pub modified: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LinkKind {
    Symbolic,
    Hard,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Staged {
    pub id: u64,
    pub path: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Account {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub comment: String,
    pub home: PathBuf,
    pub shell: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Address {
    pub interface: String,
    pub address: IpAddr,
    pub netmask: IpAddr,
    pub broadcast: Option<IpAddr>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DiskUsage {
    pub block_size: u64,
    pub fragment_size: u64,
    pub blocks: u64,
    pub blocks_available: u64,
    pub inodes: u64,
    pub inodes_available: u64,
    /// The file system is tmpfs or ramfs.
    pub is_in_memory: bool,
}

impl DiskUsage {
    pub fn size(&self) -> u64 {
        self.blocks.saturating_mul(self.fragment_size)
    }

    pub fn room(&self) -> u64 {
        self.blocks_available.saturating_mul(self.fragment_size)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Algorithm {
    Md5,
    Sha1,
    Sha224,
    Sha256,
    Sha384,
    Sha512,
}

impl Algorithm {
    pub fn named(name: &str) -> Option<Algorithm> {
        Some(match name {
            "md5" => Algorithm::Md5,
            "sha1" => Algorithm::Sha1,
            "sha224" => Algorithm::Sha224,
            "sha256" => Algorithm::Sha256,
            "sha384" => Algorithm::Sha384,
            "sha512" => Algorithm::Sha512,
            _ => return None,
        })
    }

    fn hasher(self) -> Box<dyn DynDigest> {
        match self {
            Algorithm::Md5 => Box::new(md5::Md5::new()),
            Algorithm::Sha1 => Box::new(sha1::Sha1::new()),
            Algorithm::Sha224 => Box::new(sha2::Sha224::new()),
            Algorithm::Sha256 => Box::new(sha2::Sha256::new()),
            Algorithm::Sha384 => Box::new(sha2::Sha384::new()),
            Algorithm::Sha512 => Box::new(sha2::Sha512::new()),
        }
    }

    /// The hexadecimal digest.
    pub fn of(self, bytes: &[u8]) -> String {
        let mut hasher = self.hasher();
        hasher.update(bytes);
        hex::encode(hasher.finalize())
    }

    pub fn of_stream(self, stream: impl Read) -> io::Result<String> {
        use io::BufRead;
        let mut hasher = self.hasher();
        let mut stream = io::BufReader::with_capacity(1 << 16, stream);
        while let chunk @ [_, ..] = stream.fill_buf()? {
            hasher.update(chunk);
            let length = chunk.len();
            stream.consume(length);
        }
        Ok(hex::encode(hasher.finalize()))
    }
}
