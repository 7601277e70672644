//! Reading an archive's members, one after the other.

use std::ffi::OsStr;
use std::io::{BufRead, Cursor, Read, Seek};
use std::os::unix::ffi::OsStrExt;

use super::extraction::{Extraction, Member, MemberKind};
use crate::module::prelude::*;

pub fn is_zip(start: &[u8]) -> bool {
    start.starts_with(b"PK\x03\x04") || start.starts_with(b"PK\x05\x06")
}

/// Hands each member to `extraction`, and returns Ansible's name for the format.
pub fn read(content: Content, extraction: &mut Extraction) -> Result<&'static str> {
    match content {
        Content::Bytes(bytes) => read_stream(Cursor::new(bytes), extraction),
        Content::File(host, path) => read_stream(host.open(path)?, extraction),
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new("the file is not a tar or zip archive, or it is damaged").detail(cause.to_string())
}

fn read_stream(mut stream: impl BufRead + Seek, extraction: &mut Extraction) -> Result<&'static str> {
    let (handler, unpacked): (_, Box<dyn Read>) = match stream.fill_buf()? {
        [] => bail!("Invalid archive: the file is 0 bytes"),
        start if is_zip(start) => return zip(stream, extraction).map(|()| "ZipArchive"),
        [0x1f, 0x8b, ..] => ("TgzArchive", Box::new(flate2::bufread::MultiGzDecoder::new(stream))),
        [b'B', b'Z', b'h', ..] => ("TarBzipArchive", Box::new(bzip2::bufread::MultiBzDecoder::new(stream))),
        [0xfd, b'7', b'z', ..] => ("TarXzArchive", Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(stream))),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            ("TarZstdArchive", Box::new(ruzstd::decoding::StreamingDecoder::new(stream).map_err(damaged)?))
        }
        _ => ("TarArchive", Box::new(stream)),
    };
    tar(unpacked, extraction).map(|()| handler)
}

fn tar(stream: impl Read, extraction: &mut Extraction) -> Result<()> {
    use tar::EntryType;
    let mut archive = tar::Archive::new(stream);
    for entry in archive.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let path_of = |bytes: &[u8]| PathBuf::from(OsStr::from_bytes(bytes));
        let (header, target) = (entry.header(), path_of(&entry.link_name_bytes().unwrap_or_default()));
        let kind = match header.entry_type() {
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => MemberKind::File,
            EntryType::Directory => MemberKind::Directory,
            EntryType::Symlink => MemberKind::SymbolicLink(target),
            EntryType::Link => MemberKind::HardLink(target),
            _ => continue,
        };
        let account = |name: Result<Option<&str>, _>, id: std::io::Result<u64>| {
            (name.ok().flatten().unwrap_or_default().to_owned(), id.unwrap_or(0))
        };
        let member = Member {
            name: path_of(&entry.path_bytes()),
            kind,
            size: entry.size(),
            mode: Some(header.mode().map_err(damaged)? & 0o7777),
            owners: Some([account(header.username(), header.uid()), account(header.groupname(), header.gid())]),
            modified: header.mtime().ok().map(|seconds| seconds as i64),
        };
        extraction.put(member, &mut entry)?;
    }
    Ok(())
}

fn zip(stream: impl Read + Seek, extraction: &mut Extraction) -> Result<()> {
    let (mut archive, zone) = (zip::ZipArchive::new(stream).map_err(damaged)?, jiff::tz::TimeZone::system());
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(damaged)?;
        let kind = if entry.is_symlink() {
            let mut target = Vec::new();
            entry.by_ref().take(libc::PATH_MAX as u64).read_to_end(&mut target).map_err(damaged)?;
            MemberKind::SymbolicLink(OsStr::from_bytes(&target).into())
        } else if entry.is_dir() {
            MemberKind::Directory
        } else {
            MemberKind::File
        };
        let modified = entry.last_modified().and_then(|time| {
            let [month, day, hour, minute, second] = [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(|part| part as i8);
            let local = jiff::civil::DateTime::new(time.year() as i16, month, day, hour, minute, second, 0).ok()?;
            Some(zone.to_timestamp(local).ok()?.as_second())
        });
        // As `unzip` does, this drops the set-id bits.
        let mode = entry.unix_mode().map(|mode| mode & 0o777).filter(|&mode| mode != 0);
        let member = Member { name: OsStr::from_bytes(entry.name_raw()).into(), kind, size: entry.size(), mode, owners: None, modified };
        extraction.put(member, &mut entry)?;
    }
    Ok(())
}
