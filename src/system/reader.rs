//! A host's file as a stream.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;

use super::Host;
use crate::value::{Error, Result};

struct Reader<'a> {
    host: &'a Host,
    path: PathBuf,
    position: u64,
    size: u64,
}

impl Host {
    pub fn open<P: Into<PathBuf>>(&self, path: P) -> Result<impl BufRead + Seek + use<'_, P>> {
        let path = path.into();
        let stat = self
            .stat(&path)?
            .ok_or_else(|| Error::io("read", &path)(nix::errno::Errno::ENOENT))?;
        let capacity = stat.size.clamp(1 << 12, 1 << 17) as usize;
        Ok(BufReader::with_capacity(
            capacity,
            Reader {
                host: self,
                path,
                position: 0,
                size: stat.size,
            },
        ))
    }
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self
            .host
            .read_range(&self.path, self.position, buffer.len() as u64)
            .map_err(io::Error::other)?;
        self.position += bytes.len() as u64;
        bytes.as_slice().read(buffer)
    }
}

impl Seek for Reader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.size.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
