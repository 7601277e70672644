//! `haler pull`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;

use super::run_flags::{KeyFlags, RunFlags};
use super::settings::ConfigFlags;
use super::source_flags::{SourceFlags, SupplyFlags, duration};
use crate::agent::{
    self, Config, Frame, Job, Kind, Permissions, Probe, Publisher, Unloadable, Watched,
};
use crate::report::{Console, EventFile, Observer, exit};
use crate::run::Options;
use crate::secrets::KeySources;
use crate::source::{Access, Revision};
use crate::system::{Host, Invocation};
use crate::value::{Error, Result};

/// Fetch a repository and apply its playbooks to this node, as ansible-pull does
#[derive(Args)]
#[command(
    version,
    after_help = "\
Examples:
  haler pull -U https://git.example.com/infra.git -C v1.2.0 --node-type web --env prod
  haler pull site.yml -U git@git.example.com:infra.git -C 'v1.*' --check --diff

Each flag can also be a variable, such as HALER_NODE_TYPE, or a key in the config file, such as node_type."
)]
pub struct Pull {
    /// Playbooks in the repository [default: FQDN.yml, HOSTNAME.yml or local.yml]
    #[arg(value_name = "PLAYBOOK")]
    pub playbooks: Vec<PathBuf>,
    /// Change nothing, and say what would change
    #[arg(long)]
    pub check: bool,
    /// Run only if this revision has not been applied with success
    #[arg(short, long)]
    pub only_if_changed: bool,
    /// When the fetch fails, apply the last good revision and exit with its code; overrides -o
    #[arg(short, long)]
    pub force: bool,
    /// First wait for a random time, up to this long
    #[arg(short, long, value_name = "SECONDS", value_parser = duration)]
    pub sleep: Option<Duration>,
    /// Where the checkout goes [default: in the state folder]
    #[arg(short, long, value_name = "FOLDER")]
    pub directory: Option<String>,
    /// Set aside local edits in an existing clone, and follow a moved tag
    #[arg(long)]
    pub clean: bool,
    /// Delete the checkout afterwards, and follow a moved tag
    #[arg(long)]
    pub purge: bool,
    /// Undo the run if it fails, is ended or is killed
    #[arg(long)]
    pub atomic: bool,
    /// Do not check, after a run that changed something, that the next pull can still reach the source
    #[arg(long)]
    pub no_lifeline: bool,
    /// Stop requiring the signatures that earlier pulls have required
    #[arg(long)]
    pub allow_unsigned: bool,
    #[arg(long, hide = true, value_parser = from_json::<Probe>)]
    pub probe: Option<Probe>,
    #[arg(long, hide = true, value_parser = from_json::<Unloadable>)]
    pub unloadable: Option<Unloadable>,
    #[arg(long, hide = true, value_parser = from_json::<Revision>)]
    pub try_loading: Option<Revision>,
    #[arg(skip)]
    pub invocation: Invocation,
    #[arg(skip)]
    pub config_file: Config,
    /// After a successful run, name each task that would change again, and exit 3
    #[arg(long)]
    pub verify_idempotent: bool,
    /// What `haler drift` watches: a path, a pattern, `packages`, or `none` [default: /etc, /usr/local, authorized_keys files, packages]
    #[arg(long, value_name = "PATH")]
    pub watch: Vec<String>,
    /// A pattern of paths that `haler drift` passes over
    #[arg(long, value_name = "PATTERN", value_parser = |text: &str| glob::Pattern::new(text).map(|_| text.to_owned()))]
    pub watch_ignore: Vec<String>,
    /// Move submodules to the tips of their branches
    #[arg(long)]
    pub track_subs: bool,
    /// Fetch the whole history, as haler always does
    #[arg(long)]
    pub full: bool,
    /// The kind of repository
    #[arg(short, long, value_name = "KIND", value_parser = ["git"])]
    pub module_name: Option<String>,
    #[command(flatten)]
    pub session: SessionFlags,
    #[command(flatten)]
    pub source: SourceFlags,
    #[command(flatten)]
    pub supply: SupplyFlags,
    #[command(flatten)]
    pub flags: RunFlags,
}

fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(text)
}

/// The flags of each command that takes the node's lock.
#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct SessionFlags {
    /// End the run after this long; 0 for never
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "1h")]
    pub deadline: Duration,
    /// Print nothing when nothing changed
    #[arg(long)]
    pub quiet: bool,
    /// Write the node's status here after each run, for node_exporter's textfile collector
    #[arg(long, value_name = "FILE")]
    pub metrics_file: Option<PathBuf>,
    /// Write the run's results here: as JUnit XML to a .xml file, as a page to a .html file, else as JSON
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Post a JSON report of each run here; reports wait while it is down
    #[arg(long, value_name = "URL")]
    pub report_url: Option<String>,
    #[command(flatten)]
    pub config: ConfigFlags,
}

impl SessionFlags {
    /// Does `work` with the console and the events file as its observers. `known` is what a pull can add for the
    /// publisher.
    pub fn within<T>(
        &self,
        known: Publisher,
        console: &dyn Observer,
        events: Option<&Path>,
        work: impl FnOnce(Frame) -> T,
    ) -> Result<T> {
        crate::source::start();
        let metrics_file = self.metrics_file.as_ref().map(anchored);
        let report_file = self.report.as_ref().map(anchored);
        let publisher = &Publisher {
            metrics_file,
            report_file,
            report_url: self.report_url.clone(),
            ..known
        };
        let transcript = publisher
            .wants_results()
            .then_some(&publisher.transcript as _);
        let events = events.map(EventFile::open).transpose()?;
        let observers: Vec<&dyn Observer> = [console]
            .into_iter()
            .chain(events.as_ref().map(|file| file as _))
            .chain(transcript)
            .collect();
        let deadline = Some(self.deadline).filter(|deadline| !deadline.is_zero());
        Ok(work(Frame {
            folder: &self.config.folder()?,
            observer: &observers,
            deadline,
            quiet: self.quiet,
            publisher,
        }))
    }
}

/// What the operator names from here is stored for later runs, which start elsewhere, so it is made absolute.
pub fn anchored(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    let path = path
        .to_str()
        .and_then(|text| Host::local().expand_home(text))
        .map_or(path.into(), PathBuf::from);
    std::path::absolute(&path).unwrap_or(path)
}

/// A file that is not here stays relative, and is looked for in the checkout.
fn anchor_options(options: &mut Options) {
    let anchor = |path: &mut PathBuf| {
        *path = Some(anchored(&*path))
            .filter(|path| path.exists())
            .unwrap_or(path.clone())
    };
    let after_at = |text: &mut String| {
        let (label, file) = text.split_at(text.find('@').map_or(0, |at| at + 1));
        let mut file = PathBuf::from(file);
        anchor(&mut file);
        *text = format!("{label}{}", file.display());
    };
    for text in options.keys.vault_ids.iter_mut() {
        after_at(text);
    }
    for text in options
        .extra_vars
        .iter_mut()
        .filter(|vars| vars.starts_with('@'))
    {
        after_at(text);
    }
    let files = [
        &mut options.private_key,
        &mut options.become_password_file,
        &mut options.ansible_python,
    ];
    for path in files
        .into_iter()
        .flatten()
        .chain(&mut options.keys.identities)
        .chain(&mut options.module_path)
    {
        anchor(path);
    }
}

/// Keys that were named now, for a command that otherwise uses those of the last pull.
pub fn given_keys(flags: &KeyFlags) -> Option<KeySources> {
    let mut options = Options {
        keys: flags.sources(),
        ..Options::default()
    };
    anchor_options(&mut options);
    Some(options.keys).filter(|keys| {
        !keys.identities.is_empty() || keys.identity_command.is_some() || !keys.vault_ids.is_empty()
    })
}

impl Pull {
    pub fn request(&self) -> Result<agent::Pull> {
        let mirror = self.supply.mirror()?;
        let address = match &mirror {
            Some(mirror) if self.source.url.is_none() => mirror.clone(),
            _ => self.source.address()?,
        };
        let watched_path = |text: &String| match text.as_str() {
            word if ["packages", "none"].contains(&word) || word.starts_with("~*") => word.into(),
            path => anchored(path).to_string_lossy().into_owned(),
        };
        let mut options = Options {
            check: self.check,
            ..self.flags.options(PathBuf::new(), self.playbooks.clone())
        };
        anchor_options(&mut options);
        let had_default_identity = options
            .keys
            .default_identity
            .as_ref()
            .is_some_and(|file| file.exists());
        let mut signers = self.supply.signers();
        if !signers.are_required() && !self.allow_unsigned {
            signers = agent::required_signers(&self.session.config.folder()?);
        }
        let mut dependencies = self.supply.dependencies();
        dependencies.locked |= signers.are_required();
        Ok(agent::Pull {
            has_lifeline: !self.no_lifeline,
            config: Config {
                had_default_identity,
                ..self.config_file.clone()
            },
            invocation: self.invocation.clone(),
            unloadable: self.unloadable.clone(),
            wanted: self.source.wanted()?,
            access: Access {
                mirror,
                ..self.source.access.access(options.private_key.clone())
            },
            job: Job {
                url: address.url().into(),
                wanted: self.source.checkout.clone(),
                directory: self
                    .directory
                    .as_ref()
                    .map(|directory| anchored(Host::local().expand(directory))),
                signers,
                dependencies,
                options,
            },
            address,
            permissions: Permissions {
                moved_tag: self.supply.allow_moved_tag,
                downgrade: self.supply.allow_downgrade,
                discards_checkout: self.clean || self.purge,
            },
            only_if_changed: self.only_if_changed,
            force: self.force,
            clean: self.clean,
            purge: self.purge,
            track_submodules: self.track_subs,
            atomic: self.atomic,
            verify_idempotent: self.verify_idempotent,
            watched: Watched {
                paths: self.watch.iter().map(watched_path).collect(),
                ignored: self.watch_ignore.clone(),
            },
        })
    }

    pub fn run(self) -> Result<u8> {
        if let Some(probe) = &self.probe {
            crate::source::start();
            return probe
                .answer(&self.request()?, &self.session.config.folder()?)
                .map(|()| exit::OK);
        } else if let Some(revision) = &self.try_loading {
            crate::source::start();
            return self
                .request()?
                .try_loading(revision, &self.session.config.folder()?)
                .map(|()| exit::OK);
        }
        let pulled = self.request().and_then(|request| {
            if let Some(longest) = self.sleep
                && self.unloadable.is_none()
            {
                std::thread::sleep(
                    longest.mul_f64(f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX)),
                );
            }
            self.within(self.flags.events.as_deref(), |frame| request.run(frame))
        });
        pulled.or_else(|fault| self.refuse(fault))
    }

    /// Ends a pull that cannot start. A node that has run before must not go on showing that run as its last.
    pub fn refuse(&self, fault: Error) -> Result<u8> {
        if !self.session.config.folder()?.path().is_dir() {
            return Err(fault);
        }
        self.within(None, |frame| {
            frame.record_bad_setting(if self.check { Kind::Check } else { Kind::Pull }, fault)
        })
    }

    fn within(
        &self,
        events: Option<&Path>,
        work: impl FnOnce(Frame) -> agent::Record,
    ) -> Result<u8> {
        let known = Publisher {
            node_type: self.flags.node.node_type.clone(),
            env: self.flags.node.env.clone(),
            ca_file: self.source.access.ca_file.as_ref().map(anchored),
            ..Publisher::default()
        };
        self.session
            .within(known, &Console::new(self.session.quiet), events, |frame| {
                work(frame).exit_code
            })
    }
}
