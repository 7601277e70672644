//! `haler lock` and `haler mirror`: the commands that prepare a repository's dependencies for nodes.

use std::path::PathBuf;

use super::pull::anchored;
use super::settings::ConfigFlags;
use super::source_flags::{AccessFlags, SourceFlags};
use crate::report::{self, exit, print};
use crate::source::dependencies::{Cache, LOCK_FILE, Relock};
use crate::source::{self, Source, Wanted};
use crate::system::{Host, interrupt};
use crate::value::Result;

/// Pin each role and collection of requirements.yml by the hash of its content, in requirements.lock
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
        }
        .run(&cache)?;
        for change in &changes {
            print(change);
        }
        print(&format!(
            "{LOCK_FILE} {}",
            if changes.is_empty() {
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
