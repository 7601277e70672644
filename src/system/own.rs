//! haler's own files on the controller: state, journal, caches. They are private, whole or absent, and versioned.

use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Host, Metadata};
use crate::system::Primitives;
use crate::value::{Error, Result};

/// The version of every format that haler stores, but for the journal's. Adding a field with a default does not raise it.
pub const FORMAT: u32 = 1;

/// A record with the version of its format beside its own fields.
#[derive(Serialize, Deserialize)]
pub struct Versioned<T> {
    pub format: u32,
    #[serde(flatten)]
    pub content: T,
}

impl<T> Versioned<T> {
    pub fn new(content: T) -> Versioned<T> {
        Versioned {
            format: FORMAT,
            content,
        }
    }
}

/// Makes a folder that only its owner can enter. Missing folders above it are ordinary ones.
pub fn make_folder(path: &Path) -> Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    let parents = path.parent().map_or(Ok(()), make_open_folder);
    parents
        .and_then(|()| DirBuilder::new().recursive(true).mode(0o700).create(path))
        .map_err(Error::io("create", path))
}

/// Makes a folder and those above it as 0755, whatever the umask.
pub fn make_open_folder(path: &Path) -> std::io::Result<()> {
    if path.as_os_str().is_empty() || path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), make_open_folder)?;
    DirBuilder::new().recursive(true).mode(0o755).create(path)?;
    // A folder that hands its group down keeps doing so.
    fs::set_permissions(
        path,
        Permissions::from_mode(path.metadata()?.mode() & 0o2000 | 0o755),
    )
}

/// Replaces a file in one step that outlasts a loss of power.
pub fn write(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let system = Host::local().system();
    let staged = system.stage(path)?;
    if let Err(error) = system.append(staged.id, bytes) {
        return system.discard(staged.id).and(Err(error));
    }
    system.commit(
        staged.id,
        Metadata {
            mode: Some(mode),
            ..Metadata::default()
        },
    )?;
    sync_folder_of(path)
}

pub fn sync_folder_of(path: &Path) -> Result<()> {
    let folder = path
        .parent()
        .filter(|folder| *folder != Path::new(""))
        .unwrap_or(Path::new("."));
    File::open(folder)
        .and_then(|folder| folder.sync_all())
        .map_err(Error::io("sync", folder))
}

/// Removes a file or a tree, if there is one.
pub fn remove(path: &Path) -> Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
    .map_err(Error::io("remove", path))
}

/// What is in a folder, by name; empty when it cannot be listed.
pub fn list(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}

pub fn encode(content: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(&Versioned::new(content))
        .map_err(|cause| Error::new(cause.to_string()))?;
    bytes.push(b'\n');
    Ok(bytes)
}

/// `None` when the text is damaged. A newer format is an error: it must never be taken for damage, and replaced.
pub fn decode<T: DeserializeOwned>(bytes: &[u8], name: &Path) -> Result<Option<T>> {
    let Some(format) = format_of(bytes) else {
        return Ok(None);
    };
    require_known(format, name)?;
    Ok(serde_json::from_slice(bytes).ok())
}

/// The version that a stored record states; `None` when the record is damaged.
pub fn format_of(bytes: &[u8]) -> Option<u64> {
    #[derive(Deserialize)]
    struct Version {
        format: u64,
    }
    serde_json::from_slice::<Version>(bytes)
        .ok()
        .map(|version| version.format)
}

pub fn require_known(format: u64, name: &Path) -> Result<()> {
    if format <= FORMAT.into() {
        Ok(())
    } else {
        Err(too_new(format, name))
    }
}

pub fn too_new(format: u64, name: &Path) -> Error {
    Error::new(format!(
        "{} has format {format}, which is newer than this haler reads",
        name.display()
    ))
    .hint("upgrade haler; the file has been left as it is")
}

pub fn save(path: &Path, content: &impl Serialize) -> Result<()> {
    write(path, &encode(content)?, 0o600)
}

/// `None` when the file is missing or damaged.
pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    Host::local()
        .read_if_exists(path)?
        .map_or(Ok(None), |bytes| decode(&bytes, path))
}
