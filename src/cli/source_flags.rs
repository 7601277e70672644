//! The flags that say where a repository is, and how to reach it.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::pull::anchored;
use crate::source::dependencies::Policy;
use crate::source::{Access, Address, Signers, Wanted};
use crate::value::{Error, ErrorKind, Result};

/// `30s`, `10m`, `1h 30m`, or a bare number of seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(i32::MAX as u64);
    let parsed = text
        .parse()
        .map(Duration::from_secs)
        .or_else(|_| humantime::parse_duration(text));
    parsed
        .ok()
        .filter(|length| *length <= LONGEST)
        .ok_or_else(|| "write a duration like 30s, 10m or 2h".into())
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Source", about = None, long_about = None)]
pub struct SourceFlags {
    /// The repository: a path, or an https, ssh, git or file URL
    #[arg(short = 'U', long)]
    pub url: Option<String>,
    /// A tag, a branch, a commit, or a range of tags such as 'v1.*' or '^1.4' [default: the default branch]
    #[arg(short = 'C', long, value_name = "REF")]
    pub checkout: Option<String>,
    #[command(flatten)]
    pub access: AccessFlags,
}

#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct AccessFlags {
    /// How long to keep trying a server; 0 for one try with no limit
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "1m")]
    pub fetch_timeout: Duration,
    /// Add the ssh key of a new server to known_hosts; a changed key is still refused
    #[arg(long)]
    pub accept_host_key: bool,
    /// Credentials for https: a token, user:password, or lines like https://user:password@host
    #[arg(long, value_name = "FILE")]
    pub credentials_file: Option<PathBuf>,
    /// Also trust the certificate authorities in this PEM file
    #[arg(long, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
}

impl AccessFlags {
    pub fn access(&self, private_key: Option<PathBuf>) -> Access {
        Access {
            timeout: self.fetch_timeout,
            private_key,
            accept_host_key: self.accept_host_key,
            ca_file: self.ca_file.as_ref().map(anchored),
            credentials_file: self.credentials_file.as_ref().map(anchored),
            ..Access::default()
        }
    }
}

impl SourceFlags {
    pub fn address(&self) -> Result<Address> {
        let missing = || {
            Error::of(ErrorKind::NothingToRun, "no repository was named")
                .hint("pass --url, or set `url` in the config file")
        };
        Address::parse(self.url.as_deref().ok_or_else(missing)?)
    }

    pub fn wanted(&self) -> Result<Wanted> {
        Wanted::parse(self.checkout.as_deref())
    }
}

/// What a node asks of a revision and of its dependencies.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Supply chain", about = None, long_about = None)]
pub struct SupplyFlags {
    /// Require a signature by a key in this file: OpenSSH's allowed signers, or OpenPGP public keys
    #[arg(long, value_name = "FILE")]
    pub allowed_signers: Vec<PathBuf>,
    /// Require a signature by a key that git is configured to trust
    #[arg(long)]
    pub verify_commit: bool,
    /// Follow a tag that now names another commit
    #[arg(long)]
    pub allow_moved_tag: bool,
    /// Follow a signed branch or range also when it goes back
    #[arg(long)]
    pub allow_downgrade: bool,
    /// Refuse requirements that have no requirements.lock; signatures imply it
    #[arg(long)]
    pub locked: bool,
    /// Do not install requirements.yml
    #[arg(long)]
    pub skip_requirements: bool,
    /// The Galaxy server [default: that of ansible.cfg, else the public one]
    #[arg(long, value_name = "URL")]
    pub galaxy_server: Option<String>,
    /// Fetch everything from this folder or URL, written by `haler mirror`
    #[arg(long, value_name = "FOLDER|URL")]
    pub mirror: Option<String>,
}

impl SupplyFlags {
    pub fn signers(&self) -> Signers {
        Signers {
            files: self.allowed_signers.iter().map(anchored).collect(),
            as_git_does: self.verify_commit,
        }
    }

    pub fn dependencies(&self) -> Policy {
        let locked = self.locked || self.signers().are_required();
        Policy {
            skip: self.skip_requirements,
            locked,
            galaxy_server: self.galaxy_server.clone(),
        }
    }

    pub fn mirror(&self) -> Result<Option<Address>> {
        match self.mirror.as_deref().map(Address::parse).transpose()? {
            Some(mirror) if !mirror.is_local() && !mirror.is_http() => Err(Error::of(
                ErrorKind::Usage,
                "--mirror takes a folder, or an http or https URL",
            )),
            mirror => Ok(mirror),
        }
    }
}
