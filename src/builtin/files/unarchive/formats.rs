//! Reading an archive's members, one after the other.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::{BufRead, Cursor, Read, Seek};
use std::os::unix::ffi::OsStrExt;

use super::extraction::{Extraction, Member, MemberKind};
use crate::module::prelude::*;
use crate::system::{FileKind, Walk};
use crate::template::charset;

pub fn is_zip(content: Content) -> Result<bool> {
    Ok([b"PK\x03\x04", b"PK\x05\x06"]
        .map(|magic| &magic[..])
        .contains(&&*content.part(0, content.size()?.min(4))?))
}

/// Hands each member to `extraction`, and returns Ansible's name for the format.
pub fn read_tar(content: Content, extraction: &mut Extraction) -> Result<&'static str> {
    match content {
        Content::Bytes(bytes) => read_stream(Cursor::new(bytes), extraction),
        Content::File(host, path) => read_stream(host.open(path)?, extraction),
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new("the file is not a tar or zip archive, or it is damaged").detail(cause.to_string())
}

fn read_stream(mut stream: impl BufRead, extraction: &mut Extraction) -> Result<&'static str> {
    let (handler, unpacked): (_, Box<dyn Read>) = match stream.fill_buf()? {
        [] => bail!("the archive is an empty file"),
        [0x1f, 0x8b, ..] => (
            "TgzArchive",
            Box::new(flate2::bufread::MultiGzDecoder::new(stream)),
        ),
        [b'B', b'Z', b'h', ..] => (
            "TarBzipArchive",
            Box::new(bzip2::bufread::MultiBzDecoder::new(stream)),
        ),
        [0xfd, b'7', b'z', ..] => (
            "TarXzArchive",
            Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(stream)),
        ),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => (
            "TarZstdArchive",
            Box::new(ruzstd::decoding::StreamingDecoder::new(stream).map_err(damaged)?),
        ),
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
        let header = entry.header();
        let target = path_of(&entry.link_name_bytes().unwrap_or_default());
        let kind = match header.entry_type() {
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => MemberKind::File,
            EntryType::Directory => MemberKind::Directory,
            EntryType::Symlink => MemberKind::SymbolicLink(target),
            EntryType::Link => MemberKind::HardLink(target),
            _ => continue,
        };
        let account = |name: Result<Option<&str>, _>, id: std::io::Result<u64>| {
            (
                name.ok().flatten().unwrap_or_default().to_owned(),
                id.unwrap_or(0),
            )
        };
        let member = Member {
            name: path_of(&entry.path_bytes()),
            kind,
            size: entry.size(),
            mode: header.mode().map_err(damaged)? & 0o7777,
            owners: Some([
                account(header.username(), header.uid()),
                account(header.groupname(), header.gid()),
            ]),
            modified: header.mtime().ok().map(|seconds| seconds as i64),
        };
        extraction.put(member, &mut entry)?;
    }
    Ok(())
}

pub fn read_zip(content: Content, umask: u32, extraction: &mut Extraction) -> Result<&'static str> {
    match content {
        Content::Bytes(bytes) => zip(Cursor::new(bytes), umask, extraction)?,
        Content::File(host, path) => zip(host.open(path)?, umask, extraction)?,
    }
    Ok("ZipArchive")
}

fn zip(stream: impl Read + Seek, umask: u32, extraction: &mut Extraction) -> Result<()> {
    let mut archive = zip::ZipArchive::new(stream).map_err(damaged)?;
    for index in 0..archive.len() {
        if archive.by_index_raw(index).map_err(damaged)?.encrypted() {
            return Err(Error::new("the archive is encrypted")
                .hint("give unzip its password in `extra_opts`"));
        }
        let mut entry = archive.by_index(index).map_err(damaged)?;
        let is_from_unix = entry.system() == zip::System::Unix;
        let mut name = entry.name_raw().to_vec();
        // unzip takes the old code page to Latin-1.
        if !is_from_unix
            && str::from_utf8(&name).is_err()
            && let Ok(text) = charset::decode(&name, "cp850")
        {
            name = charset::encode(&text, "latin-1").unwrap_or(name);
        }
        if !is_from_unix && !name.contains(&b'/') {
            name = name
                .iter()
                .map(|&byte| if byte == b'\\' { b'/' } else { byte })
                .collect();
        }
        let kind = if name.ends_with(b"/") {
            MemberKind::Directory
        } else if entry.is_symlink() {
            let mut target = Vec::new();
            entry
                .by_ref()
                .take(libc::PATH_MAX as u64)
                .read_to_end(&mut target)
                .map_err(damaged)?;
            MemberKind::SymbolicLink(OsStr::from_bytes(&target).into())
        } else {
            MemberKind::File
        };
        // As under unzip, no member gets a set-id bit.
        let is_read_only = entry.external_attributes() & 1 == 1;
        let mode = match entry.external_attributes() >> 16 {
            mode if is_from_unix || mode != 0 => mode & 0o777,
            _ if matches!(kind, MemberKind::Directory) => 0o777 & !umask,
            _ if is_read_only => 0o444 & !umask,
            _ => 0o666 & !umask,
        };
        let member = Member {
            name: OsStr::from_bytes(&name).into(),
            kind,
            size: entry.size(),
            mode,
            owners: None,
            modified: zip_time(&entry),
        };
        extraction.put(member, &mut entry)?;
    }
    Ok(())
}

/// The exact time where the archive has one; else its local time, which counts in steps of two seconds.
fn zip_time<R: Read>(entry: &zip::read::ZipFile<R>) -> Option<i64> {
    for field in entry.extra_data_fields() {
        if let zip::ExtraField::ExtendedTimestamp(times) = field
            && let Some(seconds) = times.mod_time()
        {
            return Some(seconds.into());
        }
    }
    let time = entry.last_modified()?;
    let day =
        jiff::civil::Date::new(time.year() as i16, time.month() as i8, time.day() as i8).ok()?;
    let clock = jiff::civil::Time::new(
        time.hour() as i8,
        time.minute() as i8,
        time.second() as i8,
        0,
    )
    .ok()?;
    Some(
        jiff::tz::TimeZone::system()
            .to_timestamp(day.to_datetime(clock))
            .ok()?
            .as_second(),
    )
}

/// Like [`read_tar`], by way of the program that knows the format or the options. It unpacks out of the way.
pub fn read_by_program(
    cx: &Context,
    content: Content,
    is_zip: bool,
    options: &[&str],
    extraction: &mut Extraction,
) -> Result<&'static str> {
    let (name, handler) = if is_zip {
        ("unzip", "ZipArchive")
    } else {
        ("tar", "TarArchive")
    };
    let Some(program) = cx.host.which(name) else {
        let lack = Error::new(format!("Unable to find required '{name}' program"))
            .hint("install it in an earlier task");
        return cx.gate.fail_unless_check_mode(lack).map(|()| handler);
    };
    let packed = cx.gate.scratch_for_large_files()?;
    let unpacked = cx.gate.scratch_for_large_files()?;
    let archive = match content {
        Content::File(host, path) if host.is(cx.host) => host.real_path(path)?,
        _ => packed.file("archive", content, 0o600)?,
    };
    let run = |before: &[&str], after: &[&str]| {
        let command = Command::new(&program)
            .args(before)
            .arg(&archive)
            .args(after)
            .untranslated();
        let output = cx
            .host
            .probe(command.in_directory(unpacked.path()))?
            .checked();
        output.map_err(|error| error.context("Unable to list files in the archive"))
    };
    // A zip archive need not have members for its folders, and then says nothing of their permissions.
    let listing = if is_zip {
        run(&[&["-q", "-o"], options].concat(), &[])
            .and_then(|_| run(&["-Z1"], &[]))?
            .out()
    } else {
        run(&["--extract", "--file"], options).map(|_| String::new())?
    };
    let listed: HashSet<&Path> = listing.lines().map(Path::new).collect();
    for entry in cx.host.walk(unpacked.path(), Walk::default())? {
        let path = unpacked.path().join(entry.path());
        let stat = entry.stat;
        let kind = match stat.kind {
            FileKind::File => MemberKind::Unpacked(path),
            FileKind::Link => MemberKind::SymbolicLink(cx.host.read_link(&path)?),
            FileKind::Directory
                if !is_zip || listed.contains(entry.path()) || cx.host.list(&path)?.is_empty() =>
            {
                MemberKind::Directory
            }
            _ => continue,
        };
        let owners = (!is_zip).then(|| [stat.uid, stat.gid].map(|id| (String::new(), id.into())));
        let name = entry.path().into();
        let modified = Some(stat.modified.seconds);
        extraction.put(
            Member {
                name,
                kind,
                size: stat.size,
                mode: stat.mode,
                owners,
                modified,
            },
            &mut std::io::empty(),
        )?;
    }
    Ok(handler)
}
