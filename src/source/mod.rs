//! From a URL and a ref to a folder that holds exactly that commit.
//!
//! Objects live in a private [`store`] for each URL. A [`Checkout`] is only ever a copy of one tree, so
//! whatever happens to it is mended from the store, and whatever happens to the store from the remote.

mod address;
mod checkout;
mod credentials;
pub mod dependencies;
mod known_hosts;
mod library;
mod mirror;
mod preview;
mod remote;
mod signature;
mod ssh;
mod store;
mod submodules;
mod tree;
mod wanted;
mod web;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use address::{Address, conceal_credentials};
pub use checkout::Checkout;
pub use library::start;
pub use mirror::publish;
pub use preview::Preview;
use serde::{Deserialize, Serialize};
pub use signature::Signers;
use store::{Fault, Store};
pub use wanted::{Wanted, version_of};

use crate::report::warn;
use crate::system::{Algorithm, own};
use crate::value::{Error, ErrorKind, Result};

/// How remotes are reached.
#[derive(Clone, Default)]
pub struct Access {
    /// For each remote, retries included.
    pub timeout: Duration,
    pub private_key: Option<PathBuf>,
    pub accept_host_key: bool,
    pub ca_file: Option<PathBuf>,
    pub credentials_file: Option<PathBuf>,
    /// Fetch from this mirror alone.
    pub mirror: Option<Address>,
    /// Use only what is already here.
    pub offline: bool,
    /// Ask for the list of refs, and download nothing.
    pub lists_only: bool,
}

/// What a ref stood for when it was fetched.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Revision {
    /// The ref's full name; `None` for a commit that was asked for by its id.
    pub name: Option<String>,
    /// What the ref points at: a tag object, or the commit itself.
    pub object: String,
    pub commit: String,
    /// When `object` was made, by its own word, in seconds since 1970.
    pub time: i64,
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

    pub fn is_annotated(&self) -> bool {
        self.object != self.commit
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
    /// What a mirror calls this repository.
    key: String,
}

impl Source {
    pub fn new(address: Address, access: Access, stores: &Path) -> Source {
        Source {
            address,
            access,
            stores: stores.into(),
            key: String::new(),
        }
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    /// The repository of a submodule, reached in the same way.
    fn submodule(&self, url: &str) -> Result<Source> {
        let address = self.address.join(url)?;
        let is_direct = !self.access.offline && self.access.mirror.is_none();
        if is_direct && address.is_local() && !self.address.is_local() {
            return Err(Error::of(
                ErrorKind::Fetch,
                "a submodule of a remote repository names a path on this node",
            ));
        }
        Ok(Source {
            key: format!("{} {}", self.key, address::public(url)),
            address,
            ..self.clone()
        })
    }

    fn store_path(&self) -> PathBuf {
        self.stores
            .join(&Algorithm::Sha256.of(self.address.url().as_bytes())[..24])
    }

    /// Asks the remote what `wanted` is now, and fetches it unless it is already here.
    pub fn fetch(&self, wanted: &Wanted) -> Result<Revision> {
        self.mended(|store| {
            let refs = self.download(store, Some(wanted))?;
            let revision = store.revision(wanted, &refs)?;
            store.keep(&refs)?;
            Ok(revision)
        })
        .map_err(|error| {
            web::not_fetched(self.access.mirror.as_ref().unwrap_or(&self.address), error)
        })
    }

    /// Asks the remote for its refs, only to see that it answers, and has what is `wanted`.
    pub fn list(mut self, wanted: Option<&Wanted>) -> Result<()> {
        self.access.lists_only = true;
        let listed =
            Store::open(&self.store_path()).and_then(|store| self.download(&store, wanted));
        listed.map(drop).map_err(|fault| {
            web::not_fetched(
                self.access.mirror.as_ref().unwrap_or(&self.address),
                fault.into(),
            )
        })
    }

    /// Brings the objects of `wanted`, or of all branches and tags, into a store. Gives the refs concerned.
    fn download(&self, store: &Store, wanted: Option<&Wanted>) -> Result<Vec<wanted::Ref>, Fault> {
        if self.access.offline {
            return Err(Error::new("it is not on this node")
                .hint("run `haler pull` first")
                .into());
        }
        let _span = tracing::info_span!("fetch", url = %self.address.url()).entered();
        match &self.access.mirror {
            Some(mirror) => mirror::download(mirror, &self.key, &self.access, store, wanted),
            None => remote::download(&self.address, &self.access, store, wanted),
        }
    }

    /// Whether one commit has the other in its history, as far as the store can tell.
    pub fn descends(&self, child: &str, ancestor: &str) -> bool {
        let ask = |store: Store| {
            store
                .repository
                .graph_descendant_of(store.commit(child)?.id(), store.commit(ancestor)?.id())
        };
        Store::open(&self.store_path()).is_ok_and(|store| ask(store).unwrap_or(false))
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
        let fetched =
            Store::open(&fresh).and_then(|store| store.keep(&self.download(&store, None)?));
        if let Err(fault) = fetched {
            own::remove(&fresh)?;
            return Err(web::not_fetched(&self.address, fault.into()));
        }
        own::remove(&path)?;
        std::fs::rename(&fresh, &path).map_err(Error::io("replace", &path))?;
        warn(&format!(
            "the local copy of {} was damaged, and has been fetched anew: {damage}",
            self.address.url()
        ));
        Store::open(&path)
            .and_then(|store| work(&store))
            .map_err(|fault| Error::from(fault).with_kind(ErrorKind::Fetch))
    }

    /// Makes the checkout hold exactly the revision's files, with its submodules.
    pub fn check_out(&self, revision: &Revision, checkout: &Checkout) -> Result<()> {
        // Everything is fetched before the first file changes.
        let parts = submodules::parts(self, revision, false)?;
        let kept = checkout.kept_files();
        for part in &parts {
            let inner = parts
                .iter()
                .map(|other| other.path.as_str())
                .filter(|path| *path != part.path);
            let copy = tree::Copy {
                root: checkout.path(),
                submodules: inner.map(|path| checkout.path().join(path)).collect(),
                rescue: checkout.rescue(),
                kept: &kept,
            };
            part.source
                .mended(|store| copy.make(store, &part.commit, &part.path))?;
        }
        self.mended(|store| checkout.describe(store, &self.address, revision))
    }

    /// Has the files that a run has added to the checkout outlast its repairs, as a stored password must.
    pub fn keep_new_files(&self, checkout: &Checkout) -> Result<()> {
        let Some(commit) = checkout.commit() else {
            return Ok(());
        };
        let store = Store::open(&self.store_path())?;
        let tree = store
            .commit(&commit)
            .and_then(|commit| commit.tree())
            .map_err(Fault::from)?;
        checkout.keep_files(&tree::strays(&store, &tree, checkout.path()).map_err(Fault::from)?)
    }

    /// Moves each submodule of the revision to the tip of its branch.
    pub fn track_submodules(&self, revision: &mut Revision) -> Result<()> {
        let parts = submodules::parts(self, revision, true)?;
        revision.submodules = parts
            .into_iter()
            .filter(|part| part.is_tracked)
            .map(|part| (part.path, part.commit))
            .collect();
        Ok(())
    }
}
