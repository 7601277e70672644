//! A dependency's files: hashed, packed, and unpacked without ever leaving their folder.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use flate2::write::GzEncoder;
use tar::EntryType;

use crate::system::own;
use crate::system::{Algorithm, Entry, Host, Walk};
use crate::value::{Error, ErrorKind, Result};

/// Unpacked. An archive that holds more is a bomb.
const LARGEST: u64 = 2 << 30;

/// Whether a relative path, read as text, stays under the folder that it starts from.
pub fn stays_inside(path: &Path) -> bool {
    let depth = path
        .components()
        .try_fold(0_usize, |depth, step| match step {
            Component::Normal(_) => Some(depth + 1),
            Component::CurDir => Some(depth),
            Component::ParentDir => depth.checked_sub(1),
            _ => None,
        });
    depth.is_some()
}

fn unsafe_path(path: &Path) -> Error {
    Error::of(
        ErrorKind::Refused,
        format!("its member {} leads out of its folder", path.display()),
    )
}

fn files(folder: &Path) -> Result<impl Iterator<Item = Entry>> {
    Ok(Host::local()
        .walk(folder, Walk::default())?
        .into_iter()
        .filter(|entry| !entry.stat.is_dir()))
}

/// The SHA-256 of a list that has, for each file in order: its kind, a space, the SHA-256 of its content or
/// target, a space, its path, and a zero byte. Lock files hold it, so it can never change.
pub fn digest(folder: &Path) -> Result<String> {
    let host = Host::local();
    let mut list = Vec::new();
    let real_folder = host.real_path(folder)?;
    for entry in files(folder)? {
        let path = folder.join(entry.path());
        let (kind, hash) = if entry.stat.is_link() {
            // What it leads to would be outside the hash.
            if !host
                .real_path(&path)
                .is_ok_and(|target| target.starts_with(&real_folder))
            {
                return Err(unsafe_path(entry.path()));
            }
            (
                "link",
                Algorithm::Sha256.of(host.read_link(&path)?.as_os_str().as_bytes()),
            )
        } else if entry.stat.is_file() {
            (
                if entry.stat.mode & 0o100 == 0 {
                    "file"
                } else {
                    "program"
                },
                host.hash(&path, Algorithm::Sha256)?,
            )
        } else {
            ("special", String::new())
        };
        list.extend(
            [
                format!("{kind} {hash} ").as_bytes(),
                entry.path().as_os_str().as_bytes(),
                b"\0",
            ]
            .concat(),
        );
    }
    Ok(Algorithm::Sha256.of(&list))
}

/// The same files always give the same archive.
pub fn pack(folder: &Path, archive: impl Write) -> Result<()> {
    let mut builder = tar::Builder::new(GzEncoder::new(archive, flate2::Compression::default()));
    builder.mode(tar::HeaderMode::Deterministic);
    builder.follow_symlinks(false);
    for entry in files(folder)? {
        builder.append_path_with_name(folder.join(entry.path()), entry.path())?;
    }
    Ok(builder.into_inner()?.finish().map(drop)?)
}

/// `folder` is new and empty.
pub fn unpack(archive: File, folder: &Path) -> Result<()> {
    let damaged = |cause: io::Error| match cause.raw_os_error() {
        Some(_) => Error::io("unpack into", folder)(cause),
        None => Error::of(ErrorKind::Refused, "it is not a tar archive, or is damaged"),
    };
    let mut archive = BufReader::new(archive);
    let stream: Box<dyn Read> = match archive.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(archive)),
        [b'B', b'Z', b'h', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(archive)),
        [0xfd, b'7', b'z', ..] => Box::new(liblzma::bufread::XzDecoder::new(archive)),
        _ => Box::new(archive),
    };
    for member in tar::Archive::new(stream.take(LARGEST))
        .entries()
        .map_err(damaged)?
    {
        let mut member = member.map_err(damaged)?;
        let kind = member.header().entry_type();
        let target = member
            .link_name()
            .map_err(damaged)?
            .unwrap_or_default()
            .into_owned();
        let path = place(folder, &member.path().map_err(damaged)?)?;
        if !matches!(
            kind,
            EntryType::Regular | EntryType::Symlink | EntryType::Link
        ) {
            continue;
        }
        let original = (kind == EntryType::Link)
            .then(|| place(folder, &target))
            .transpose()?;
        let mode = if member.header().mode().map_err(damaged)? & 0o100 == 0 {
            0o644
        } else {
            0o755
        };
        let mut write = || {
            path.parent().map_or(Ok(()), own::make_open_folder)?;
            if kind == EntryType::Symlink {
                return symlink(&target, &path);
            }
            let _ = fs::remove_file(&path);
            if let Some(original) = &original {
                return fs::hard_link(original, &path);
            }
            let mut file = File::create_new(&path)?;
            file.set_permissions(Permissions::from_mode(mode))?;
            io::copy(&mut member, &mut file).map(drop)
        };
        write().map_err(damaged)?;
    }
    Ok(())
}

/// Where a member goes. No part of the way there may be a link.
fn place(folder: &Path, name: &Path) -> Result<PathBuf> {
    let mut path = folder.to_owned();
    for step in name.components().filter(|step| *step != Component::CurDir) {
        path.push(step);
        if !matches!(step, Component::Normal(_)) || path.is_symlink() {
            return Err(unsafe_path(name));
        }
    }
    Ok(path)
}

/// Unpacks each file of a zip archive to the place in `folder` that `place_of` gives it, if any.
pub fn unzip(
    archive: &Path,
    folder: &Path,
    place_of: &dyn Fn(&Path) -> Option<PathBuf>,
) -> Result<()> {
    let damaged = |_| Error::of(ErrorKind::Refused, "it is not a zip archive, or is damaged");
    let file = File::open(archive).map_err(Error::io("read", archive))?;
    let mut archive = zip::ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
    let mut room = LARGEST;
    for index in 0..archive.len() {
        let member = archive.by_index(index).map_err(damaged)?;
        let Some(inner) = member.enclosed_name().and_then(|name| place_of(&name)) else {
            continue;
        };
        if !member.is_file() {
            continue;
        }
        let path = place(folder, &inner)?;
        let mode = if member.unix_mode().unwrap_or(0) & 0o100 == 0 {
            0o644
        } else {
            0o755
        };
        let write = || {
            path.parent().map_or(Ok(()), own::make_open_folder)?;
            let mut file = File::create(&path)?;
            file.set_permissions(Permissions::from_mode(mode))?;
            io::copy(&mut member.take(room), &mut file)
        };
        room -= write().map_err(Error::io("unpack into", folder))?;
    }
    Ok(())
}
