//! `haler lock` and `haler mirror`: the commands that prepare a repository's dependencies for nodes.

use std::path::PathBuf;

use super::pull::anchored;
use super::settings::ConfigFlags;
use super::source_flags::{AccessFlags, SourceFlags};
use crate::report::{self, exit, print};
use crate::source::dependencies::{Cache, LOCK_FILE, Relock, Wish};
use crate::source::{self, Source, Wanted};
use crate::system::{Host, interrupt};
use crate::value::Result;

/// Pin what the repository needs by its hash, in requirements.lock: roles, collections, and ansible-core for what is not native
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  haler lock\n  haler lock --update geerlingguy.nginx")]
pub struct Lock {
    /// The repository's top folder
    #[arg(value_name = "FOLDER", default_value = ".")]
    folder: PathBuf,
    /// Move this entry to the newest version that the requirements allow; with no name, move all
    #[arg(long, value_name = "NAME", num_args = 0..=1)]
    update: Option<Vec<String>>,
    /// The Galaxy server [default: that of ansible.cfg, else the public one]
    #[arg(long, value_name = "URL")]
    galaxy_server: Option<String>,
    /// A Python that nodes have, such as 3.12 [default: those of the lock file, else 3.9 to 3.14]
    #[arg(long = "python", value_name = "VERSION", value_delimiter = ',')]
    pythons: Vec<String>,
    /// A library that a plugin or a module imports, such as 'dnspython>=2' [default: those of the lock file]
    #[arg(long = "python-package", value_name = "REQUIREMENT")]
    packages: Vec<String>,
    /// The index of Python packages [default: PIP_INDEX_URL, else the public one]
    #[arg(long, value_name = "URL")]
    python_index: Option<String>,
    /// Pin only what requirements.yml names, for nodes that have Ansible installed
    #[arg(long, conflicts_with_all = ["pythons", "packages", "python_index"])]
    no_python: bool,
    /// The private key for ssh
    #[arg(long, value_name = "FILE")]
    private_key: Option<PathBuf>,
    #[command(flatten)]
    access: AccessFlags,
}

/// Write a static mirror of a repository, its locked dependencies and haler itself, for closed networks
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  haler mirror /srv/www/infra -U https://git.example.com/infra.git
  haler mirror /srv/www/infra -U https://git.example.com/infra.git -C 'v1.*'

Without --checkout it takes all branches and tags; without --url, the repository in the current folder.
With --state-dir it keeps its clones there, and the next update fetches only what is new.")]
pub struct Mirror {
    /// The mirror's folder
    #[arg(value_name = "FOLDER")]
    folder: PathBuf,
    /// The private key for ssh
    #[arg(long, value_name = "FILE")]
    private_key: Option<PathBuf>,
    #[command(flatten)]
    source: SourceFlags,
    #[command(flatten)]
    config: ConfigFlags,
}

/// A folder for the work, which is removed also when a signal ends it.
pub fn begin() -> Result<tempfile::TempDir> {
    source::start();
    interrupt::arm(None);
    Ok(tempfile::tempdir()?)
}

impl Lock {
    pub fn run(self) -> Result<u8> {
        let scratch = begin()?;
        let cache = Cache::new(scratch.path(), None, self.access.access(self.private_key));
        let update = self.update.as_deref();
        let galaxy_server = self.galaxy_server.as_deref();
        let changes = Relock {
            folder: &anchored(&self.folder),
            update,
            galaxy_server,
            python: Wish {
                skip: self.no_python,
                versions: &self.pythons,
                packages: &self.packages,
                index: self.python_index.as_deref(),
            },
        }
        .run(&cache)?;
        for change in changes.iter().flatten() {
            print(change);
        }
        print(&format!(
            "{LOCK_FILE} {}",
            if changes.is_none() {
                "is up to date"
            } else {
                "has been written"
            }
        ));
        Ok(exit::OK)
    }
}

impl Mirror {
    pub fn run(mut self) -> Result<u8> {
        let scratch = begin()?;
        // Elsewhere than in a repository, bare or not, the error asks for a URL.
        if [".git", "HEAD"]
            .iter()
            .any(|name| Host::local().exists(anchored(name)))
        {
            self.source.url.get_or_insert(".".into());
        }
        let kept = self.config.folder()?.file("mirror");
        let stores = if self.config.state_dir.is_some() {
            &kept
        } else {
            scratch.path()
        };
        let source = Source::new(
            self.source.address()?,
            self.source.access.access(self.private_key),
            stores,
        );
        let wanted = self
            .source
            .checkout
            .as_deref()
            .map(|text| Wanted::parse(Some(text)))
            .transpose()?;
        let published = source::publish(
            &source,
            wanted.as_ref(),
            &anchored(&self.folder),
            scratch.path(),
        )?;
        for path in &published.added {
            print(&format!("added {path}"));
        }
        if !published.unlocked.is_empty() {
            let names = published.unlocked.join(", ");
            report::warn(&format!(
                "nodes will refuse these, which have requirements and no {LOCK_FILE}: {names}"
            ));
        }
        for error in published.faults.iter() {
            report::error(error);
        }
        if published.faults.is_empty() {
            print(&format!(
                "The mirror in {} is up to date",
                self.folder.display()
            ));
        }
        Ok(published.faults.first().map_or(exit::OK, exit::of_error))
    }
}
