//! What a Python module imports, as one zip archive. It travels to the user and the host that run the module, so
//! neither needs Ansible, or a right to read the repository.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use zip::write::SimpleFileOptions;

use super::{Plugins, needs_python, split};
use crate::system::{Algorithm, Host};
use crate::value::{Error, Result};

#[derive(Clone, Serialize, Deserialize)]
pub struct Archive {
    pub sha256: String,
    pub base64: Arc<str>,
    /// The repository's own `module_utils`, as they are imported.
    pub own_utils: Vec<String>,
}

/// Modules with the same key share an archive.
#[derive(PartialEq)]
pub(super) struct Key {
    package: String,
    collections: BTreeSet<String>,
    module_utils: Vec<PathBuf>,
    /// A module that starts itself anew under another Python must be in the archive itself.
    respawning: Option<String>,
}

/// The collections whose code this Python text imports by their full names.
pub fn collections_named_in(source: &[u8]) -> BTreeSet<String> {
    const PREFIX: &str = " ansible_collections.";
    let name_at = |at: usize| {
        let mut words = source[at + PREFIX.len()..]
            .split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_');
        Some(format!(
            "{}.{}",
            str::from_utf8(words.next()?).ok()?,
            str::from_utf8(words.next()?).ok()?
        ))
    };
    memchr::memmem::find_iter(source, PREFIX)
        .filter_map(name_at)
        .collect()
}

impl Plugins {
    /// The name under which Python knows the module, and its archive.
    pub fn archive(&self, name: &str, source: &[u8]) -> Result<(String, Archive)> {
        let runtime = self
            .runtime()
            .ok_or_else(|| needs_python(&format!("the module {name}")))?;
        let mut collections = collections_named_in(source);
        let module = match split(name) {
            Some(("ansible.builtin", short)) => format!("ansible.modules.{short}"),
            Some((collection, short)) => {
                collections.insert(collection.into());
                format!("ansible_collections.{collection}.plugins.modules.{short}")
            }
            None => format!("ansible.legacy.{}", name.replace('.', "_")),
        };
        let key = Key {
            package: module.rsplit_once('.').unwrap_or_default().0.into(),
            collections,
            module_utils: self.places.read().module_utils.iter().cloned().collect(),
            respawning: memchr::memmem::find(source, b"respawn")
                .is_some()
                .then(|| module.clone()),
        };
        let mut archives = self.archives.lock();
        if let Some((_, archive)) = archives.iter().find(|(known, _)| *known == key) {
            return Ok((module, archive.clone()));
        }
        let archive = self.pack(&key, &runtime.site, source)?;
        archives.push((key, archive.clone()));
        Ok((module, archive))
    }

    fn pack(&self, key: &Key, site: &Path, source: &[u8]) -> Result<Archive> {
        let mut files = Files::new();
        // The first folder wins, and any of them over ansible-core.
        for folder in &key.module_utils {
            add_folder(&mut files, folder, "ansible/module_utils")?;
        }
        let own_utils = files
            .keys()
            .filter(|path| *path != Path::new("ansible/module_utils/__init__.py"));
        let own_utils = own_utils
            .filter_map(|path| {
                Some(format!(
                    "ansible.module_utils.{}",
                    Path::new(path.iter().nth(2)?).file_stem()?.to_str()?
                ))
            })
            .collect();
        let mut ahead: Vec<_> = files
            .values()
            .flat_map(|text| collections_named_in(text))
            .chain(key.collections.clone())
            .collect();
        let mut seen = BTreeSet::new();
        while let Some(name) = ahead.pop() {
            if seen.insert(name.clone())
                && let Some(folder) = self.collection(&name)
            {
                let place = format!(
                    "ansible_collections/{}/plugins/module_utils",
                    name.replace('.', "/")
                );
                ahead.extend(add_folder(
                    &mut files,
                    &folder.join("plugins/module_utils"),
                    &place,
                )?);
            }
        }
        add_folder(
            &mut files,
            &site.join("ansible/module_utils"),
            "ansible/module_utils",
        )?;
        files.insert(
            "ansible/release.py".into(),
            Host::local().read(site.join("ansible/release.py"))?,
        );
        files.insert(
            "ansible/__init__.py".into(),
            b"from .release import __author__, __version__".into(),
        );
        if let Some(module) = &key.respawning {
            files.insert(
                format!("{}.py", module.replace('.', "/")).into(),
                source.into(),
            );
        }
        let package = PathBuf::from(key.package.replace('.', "/"));
        let folders = files
            .keys()
            .filter_map(|path| path.parent())
            .chain([&*package])
            .flat_map(Path::ancestors);
        for folder in folders
            .filter(|folder| folder.parent().is_some())
            .map(PathBuf::from)
            .collect::<BTreeSet<_>>()
        {
            files.entry(folder.join("__init__.py")).or_default();
        }
        let bytes = zipped(&files).map_err(|cause| Error::new(cause.to_string()))?;
        Ok(Archive {
            sha256: Algorithm::Sha256.of(&bytes),
            base64: BASE64_STANDARD.encode(bytes).into(),
            own_utils,
        })
    }
}

type Files = BTreeMap<PathBuf, Vec<u8>>;

/// Gives the collections that the files import.
fn add_folder(files: &mut Files, folder: &Path, place: &str) -> Result<BTreeSet<String>> {
    let mut imported = BTreeSet::new();
    for path in Host::local().files_under(folder) {
        if path.extension() == Some("py".as_ref())
            && let Ok(inner) = path.strip_prefix(folder)
        {
            let text = Host::local().read(&path)?;
            imported.extend(collections_named_in(&text));
            files.entry(Path::new(place).join(inner)).or_insert(text);
        }
    }
    Ok(imported)
}

fn zipped(files: &Files) -> zip::result::ZipResult<Vec<u8>> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (path, text) in files {
        archive.start_file_from_path(
            path,
            SimpleFileOptions::DEFAULT.compression_method(zip::CompressionMethod::Stored),
        )?;
        archive.write_all(text)?;
    }
    Ok(archive.finish()?.into_inner())
}
