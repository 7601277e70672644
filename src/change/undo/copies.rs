//! The old bytes of files. What was only ever in memory is kept in memory, and holes take no room.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::record;
use crate::system::{Host, own};
use crate::value::{Error, Result};

const ON_DISK: &str = "contents";
/// A link to a private file on a tmpfs.
const IN_MEMORY: &str = "memory";
const CHUNK: u64 = 1 << 20;

/// Where a journal has one file's content, or one link's target.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stored {
    pub start: u64,
    pub size: u64,
    /// The offset and length of each part of the file that is not a hole. They are stored one after the other.
    pub extents: Vec<(u64, u64)>,
    pub crc: u32,
    pub is_in_memory: bool,
}

pub struct Copies {
    journal: PathBuf,
}

/// The pieces in which a file is copied, each as its offset and length.
fn chunks(extents: &[(u64, u64)]) -> impl Iterator<Item = (u64, u64)> {
    extents.iter().flat_map(|&(offset, length)| {
        (0..length)
            .step_by(CHUNK as usize)
            .map(move |done| (offset + done, CHUNK.min(length - done)))
    })
}

pub fn damaged() -> Error {
    Error::new("the journal's copy is damaged")
}

/// Whether the path, or the nearest folder above it that exists, is on a tmpfs.
pub fn is_in_memory(host: &Host, path: &Path) -> bool {
    path.ancestors()
        .find_map(|folder| host.disk_usage(folder).ok())
        .is_some_and(|disk| disk.is_in_memory)
}

impl Copies {
    pub fn of(journal: &Path) -> Copies {
        Copies {
            journal: journal.into(),
        }
    }

    pub fn keep_file(
        &self,
        host: &Host,
        path: &Path,
        size: u64,
        is_in_memory: bool,
    ) -> Result<Stored> {
        let stored = Stored {
            size,
            extents: host.extents(path)?,
            is_in_memory,
            ..Stored::default()
        };
        self.keep(stored, |offset, length| {
            host.read_range(path, offset, length)
        })
    }

    pub fn keep_bytes(&self, bytes: &[u8]) -> Result<Stored> {
        let size = bytes.len() as u64;
        let stored = Stored {
            size,
            extents: vec![(0, size)],
            ..Stored::default()
        };
        self.keep(stored, |offset, length| {
            Ok(bytes[offset as usize..][..length as usize].into())
        })
    }

    fn keep(
        &self,
        mut stored: Stored,
        read: impl Fn(u64, u64) -> Result<Vec<u8>>,
    ) -> Result<Stored> {
        let mut file = if stored.is_in_memory {
            self.memory_to_write()?
        } else {
            self.disk_to_write()?
        };
        stored.start = file.metadata()?.len();
        let mut crc = flate2::Crc::new();
        for (offset, length) in chunks(&stored.extents) {
            let mut bytes = read(offset, length)?;
            // A log may be cut short while it is copied.
            bytes.resize(length as usize, 0);
            crc.update(&bytes);
            file.write_all(&bytes)?;
        }
        let end = stored
            .extents
            .last()
            .map_or(0, |(offset, length)| offset + length);
        Ok(Stored {
            crc: crc.sum(),
            size: stored.size.max(end),
            ..stored
        })
    }

    fn disk_to_write(&self) -> Result<File> {
        record::open(&self.journal.join(ON_DISK))
    }

    fn memory_to_write(&self) -> Result<File> {
        let link = self.journal.join(IN_MEMORY);
        if !link.is_symlink() {
            let host = Host::local();
            let mut folders = [
                "/run",
                host.env("XDG_RUNTIME_DIR").unwrap_or("/run"),
                "/dev/shm",
            ]
            .into_iter();
            let folder = folders
                .find(|folder| {
                    is_in_memory(host, Path::new(folder))
                        && matches!(host.can_access(folder, libc::W_OK), Ok(true))
                })
                .ok_or_else(|| Error::new("found no tmpfs to keep a copy on"))?;
            let (_, path) = tempfile::Builder::new()
                .prefix(".haler-journal-")
                .rand_bytes(16)
                .tempfile_in(folder)?
                .keep()
                .map_err(|failed| failed.error)?;
            std::os::unix::fs::symlink(path, &link)?;
        }
        self.memory()
    }

    /// After a reboot, another user may have made a file of the same name.
    fn memory(&self) -> Result<File> {
        let open = |path| {
            File::options()
                .read(true)
                .append(true)
                .custom_flags(libc::O_NOFOLLOW)
                .open(path)
        };
        let is_own = |file: &File| {
            file.metadata()
                .is_ok_and(|found| found.uid() == Host::local().identity().uid)
        };
        let file = fs::read_link(self.journal.join(IN_MEMORY))
            .and_then(open)
            .ok()
            .filter(is_own);
        file.ok_or_else(|| Error::new("its old content was kept in memory, and is gone"))
    }

    /// The bytes that the copies take on the disk and in memory.
    pub fn sizes(&self) -> [u64; 2] {
        [ON_DISK, IN_MEMORY].map(|name| {
            self.journal
                .join(name)
                .metadata()
                .map_or(0, |file| file.len())
        })
    }

    /// Drops all that was kept since [`Copies::sizes`] gave `sizes`.
    pub fn truncate(&self, sizes: [u64; 2]) {
        for (file, size) in [self.disk_to_write(), self.memory()].into_iter().zip(sizes) {
            let _ = file.map(|file| file.set_len(size));
        }
    }

    pub fn sync(&self) -> Result<()> {
        Ok(self.disk_to_write()?.sync_data()?)
    }

    pub fn delete(&self) -> Result<()> {
        if self.memory().is_ok() {
            own::remove(&fs::read_link(self.journal.join(IN_MEMORY))?)?;
        }
        own::remove(&self.journal.join(ON_DISK))
    }

    /// Hands over each piece with its offset in the file, and gives the checksum of them all.
    pub fn scan(
        &self,
        stored: &Stored,
        mut take: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<u32> {
        let mut crc = flate2::Crc::new();
        if stored.extents.is_empty() {
            return Ok(crc.sum());
        }
        let file = if stored.is_in_memory {
            self.memory()?
        } else {
            File::open(self.journal.join(ON_DISK)).map_err(|_| damaged())?
        };
        let mut position = stored.start;
        for (offset, length) in chunks(&stored.extents) {
            let mut bytes = vec![0; length as usize];
            file.read_exact_at(&mut bytes, position)
                .map_err(|_| damaged())?;
            position += length;
            crc.update(&bytes);
            take(offset, &bytes)?;
        }
        Ok(crc.sum())
    }

    /// Like [`Copies::scan`], and it fails at the end if what it handed over was damaged.
    pub fn read(&self, stored: &Stored, take: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
        if self.scan(stored, take)? == stored.crc {
            Ok(())
        } else {
            Err(damaged())
        }
    }

    pub fn bytes(&self, stored: &Stored) -> Result<Vec<u8>> {
        let mut whole = vec![0; stored.size as usize];
        self.read(stored, |offset, bytes| {
            whole[offset as usize..][..bytes.len()].copy_from_slice(bytes);
            Ok(())
        })?;
        Ok(whole)
    }
}
