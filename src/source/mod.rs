//! From a URL and a ref to a folder that holds exactly that commit.
//!
//! Objects live in a private [`store`] for each URL. A [`Checkout`] is only ever a copy of one tree, so
//! whatever happens to it is mended from the store, and whatever happens to the store from the remote.

mod address;
mod checkout;
mod credentials;
mod known_hosts;
mod library;
mod remote;
mod ssh;
mod store;
mod submodules;
mod tree;
mod wanted;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use address::{Address, conceal_credentials};
pub use checkout::Checkout;
pub use library::start;
use serde::{Deserialize, Serialize};
use store::{Fault, Store};
pub use wanted::{Wanted, version_of};

use crate::report::warn;
use crate::system::{Algorithm, own};
use crate::value::{Error, ErrorKind, Result};

/// How remotes are reached.
#[derive(Clone, Debug, Default)]
pub struct Access {
    /// For each remote, retries included.
    pub timeout: Duration,
    pub private_key: Option<PathBuf>,
    pub accept_host_key: bool,
    pub ca_file: Option<PathBuf>,
    pub credentials_file: Option<PathBuf>,
    /// Use only what is already here.
    pub offline: bool,
}

/// What a ref stood for when it was fetched.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Revision {
    /// The ref's full name; nothing for a commit that was asked for by its id.
    pub name: Option<String>,
    /// What the ref points at: a tag object, or the commit itself.
    pub object: String,
    pub commit: String,
    /// With `--track-subs`: the commit of each submodule, by its path.
    pub submodules: BTreeMap<String, String>,
}

impl Revision {
    pub fn tag(&self) -> Option<&str> {
        self.name.as_deref()?.strip_prefix("refs/tags/")
    }

    pub fn branch(&self) -> Option<&str> {
        self.name.as_deref()?.strip_prefix("refs/heads/")
    }

    pub fn short_name(&self) -> Option<&str> {
        self.tag().or(self.branch())
    }

    pub fn has_content_of(&self, other: &Revision) -> bool {
        (&self.commit, &self.submodules) == (&other.commit, &other.submodules)
    }
}

impl std::fmt::Display for Revision {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.short_name() {
            Some(name) => write!(formatter, "{name} ({:.10})", self.commit),
            None => write!(formatter, "{:.10}", self.commit),
        }
    }
}

/// One repository, and the objects that have been fetched from it.
#[derive(Clone)]
pub struct Source {
    address: Address,
    access: Access,
    /// The folder of all stores.
    stores: PathBuf,
}

impl Source {
    pub fn new(address: Address, access: Access, stores: &Path) -> Source {
        Source { address, access, stores: stores.into() }
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Another repository, reached in the same way.
    fn sibling(&self, address: Address) -> Source {
        Source { address, ..self.clone() }
    }

    fn store_path(&self) -> PathBuf {
        self.stores.join(&Algorithm::Sha256.of(self.address.url().as_bytes())[..24])
    }

    /// Asks the remote what `wanted` is now, and fetches it unless it is already here.
    pub fn fetch(&self, wanted: &Wanted) -> Result<Revision> {
        self.mended(|store| {
            let refs = self.download(store, Some(wanted))?;
            let revision = store.revision(wanted, &refs)?;
            store.keep(&refs)?;
            Ok(revision)
        })
        .map_err(|error| self.not_fetched(error))
    }

    /// Brings the objects of `wanted`, or of all branches and tags, into a store. Gives the refs concerned.
    fn download(&self, store: &Store, wanted: Option<&Wanted>) -> Result<Vec<wanted::Ref>, Fault> {
        if self.access.offline {
            return Err(Error::new("it is not on this node").hint("run `haler pull` first").into());
        }
        remote::download(&self.address, &self.access, store.path(), wanted)
    }

    fn not_fetched(&self, error: Error) -> Error {
        match error.kind {
            ErrorKind::Interrupted | ErrorKind::Refused => error,
            _ => error.with_kind(ErrorKind::Fetch).context(format_args!("cannot fetch {}", self.address.url())),
        }
    }

    /// Does `work` on the store. If that proves damaged, it is fetched anew, and the work is done again.
    fn mended<T>(&self, work: impl Fn(&Store) -> Result<T, Fault>) -> Result<T> {
        let path = self.store_path();
        let damage = match Store::open(&path).and_then(|store| work(&store)) {
            Err(Fault::Damaged(damage)) => damage,
            done => return Ok(done?),
        };
        // The old store stays until the new one is whole: the fallback may still be readable in it.
        let fresh = path.with_extension("new");
        own::remove(&fresh)?;
        let fetched = Store::open(&fresh).and_then(|store| store.keep(&self.download(&store, None)?));
        if let Err(fault) = fetched {
            own::remove(&fresh)?;
            return Err(Error::from(fault).with_kind(ErrorKind::Fetch));
        }
        own::remove(&path)?;
        std::fs::rename(&fresh, &path).map_err(Error::io("replace", &path))?;
        warn(&format!("the local copy of {} was damaged, and has been fetched anew: {damage}", self.address.url()));
        Store::open(&path)
            .and_then(|store| work(&store))
            .map_err(|fault| Error::from(fault).with_kind(ErrorKind::Fetch))
    }

    /// Makes the checkout hold exactly the revision's files, with its submodules.
    pub fn check_out(&self, revision: &Revision, checkout: &Checkout) -> Result<()> {
        // Everything is fetched before the first file changes.
        let parts = submodules::parts(self, revision, false)?;
        for part in &parts {
            let inner = parts.iter().map(|other| other.path.as_str()).filter(|path| *path != part.path);
            let copy = tree::Copy {
                root: checkout.path(),
                submodules: inner.map(|path| checkout.path().join(path)).collect(),
                rescue: checkout.rescue(),
            };
            part.source.mended(|store| copy.make(store, &part.commit, &part.path))?;
        }
        self.mended(|store| checkout.describe(store, &self.address, revision))
    }

    /// Moves each submodule of the revision to the tip of its branch.
    pub fn track_submodules(&self, revision: &mut Revision) -> Result<()> {
        let parts = submodules::parts(self, revision, true)?;
        revision.submodules = parts.into_iter().skip(1).map(|part| (part.path, part.commit)).collect();
        Ok(())
    }
}
