//! A static copy of a repository and its dependencies, which any web server can serve.
//!
//! ```text
//! index.json                   each repository's refs and bundles, the dependencies, the binaries
//! git/SHA256.bundle            what one run of `haler mirror` added
//! dependencies/SHA256.tar.gz   named by the hash in requirements.lock; a wheel ends in .whl
//! bin/haler-VERSION-MACHINE    with a .sha256 beside it
//! ```
//!
//! The index is replaced last, and all else is only ever added, so a reader never sees half an update. Nothing
//! in a mirror is trusted: git objects prove themselves, and signatures and the lock file do the rest.

mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use serde::{Deserialize, Serialize};
pub use write::publish;

use super::store::{Fault, Store};
use super::wanted::Ref;
use super::{Access, Address, Wanted, web};
use crate::system::{Algorithm, own};
use crate::value::{Error, ErrorKind, Result};

const INDEX: &str = "index.json";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Index {
    url: String,
    /// The mirrored repository is under "". A submodule's key is its parent's, a space, and its URL as written.
    repositories: BTreeMap<String, Repository>,
    dependencies: BTreeSet<String>,
    /// Each file's SHA-256, by its path.
    binaries: BTreeMap<String, String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Repository {
    refs: Vec<Ref>,
    /// Oldest first; each needs those before it.
    bundles: Vec<Bundle>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Bundle {
    sha256: String,
    /// The objects that its refs point at.
    tips: Vec<String>,
}

impl Bundle {
    fn path(&self) -> String {
        format!("git/{}.bundle", self.sha256)
    }
}

pub fn is_hash(text: &str, lengths: &[usize]) -> bool {
    lengths.contains(&text.len())
        && text
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

pub(super) fn dependency_path(sha256: &str) -> String {
    format!("dependencies/{sha256}.tar.gz")
}

pub(super) fn wheel_path(sha256: &str) -> String {
    format!("dependencies/{sha256}.whl")
}

/// A file of the mirror.
pub(super) fn open(mirror: &Address, access: &Access, path: &str, scratch: &Path) -> Result<File> {
    web::require(&mirror.join(&format!("./{path}"))?, access, scratch).map_err(|error| match error
        .hint
    {
        None => error.hint("check the mirror's address, or run `haler mirror` again"),
        Some(_) => error,
    })
}

fn altered(path: &str) -> Error {
    Error::of(
        ErrorKind::Refused,
        format!("{path} on the mirror has been altered or damaged"),
    )
    .hint("run `haler mirror` again")
}

/// As [`super::remote::download`], from the mirror's repository `key`.
pub(super) fn download(
    mirror: &Address,
    key: &str,
    access: &Access,
    store: &Store,
    wanted: Option<&Wanted>,
) -> Result<Vec<Ref>, Fault> {
    let mut text = Vec::new();
    open(mirror, access, INDEX, store.path())?
        .take(256 << 20)
        .read_to_end(&mut text)
        .map_err(Error::from)?;
    let mut index: Index =
        own::decode(&text, Path::new("the mirror's index"))?.ok_or_else(|| altered(INDEX))?;
    let Repository { refs, bundles } = index
        .repositories
        .remove(key)
        .ok_or_else(|| Error::new("it is not in the mirror"))?;
    let refs = Wanted::narrow(wanted, refs, |id| store.has(id))?;
    if !refs.iter().all(|found| is_hash(&found.object, &[40]))
        || !bundles.iter().all(|bundle| is_hash(&bundle.sha256, &[64]))
    {
        return Err(altered(INDEX).into());
    }
    let is_done = || access.lists_only || refs.iter().all(|found| store.has(&found.object));
    for bundle in bundles
        .iter()
        .take_while(|_| !is_done())
        .filter(|bundle| !bundle.tips.iter().all(|tip| store.has(tip)))
    {
        let mut file = open(mirror, access, &bundle.path(), store.path())?;
        if Algorithm::Sha256.of_stream(&file).map_err(Error::from)? != bundle.sha256 {
            return Err(altered(&bundle.path()).into());
        }
        store.sweep();
        file.rewind()
            .and_then(|()| unbundle(file, store))
            .map_err(|cause| altered(&bundle.path()).detail(cause.to_string()))?;
    }
    if is_done() {
        Ok(refs)
    } else {
        Err(altered(INDEX).into())
    }
}

/// A bundle is lines of refs, an empty line, and a pack.
fn unbundle(file: File, store: &Store) -> io::Result<()> {
    let mut bundle = BufReader::new(file);
    let mut line = Vec::new();
    while bundle.read_until(b'\n', &mut line)? > 1 {
        line.clear();
    }
    let objects = store.repository.odb().map_err(io::Error::other)?;
    let mut pack = objects.packwriter().map_err(io::Error::other)?;
    io::copy(&mut bundle, &mut pack)?;
    pack.commit().map(drop).map_err(io::Error::other)
}
