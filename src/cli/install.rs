//! `haler install` and `haler uninstall`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use super::pull::{Pull, anchored};
use super::settings::{self, ConfigFlags};
use super::source_flags::duration;
use crate::agent::{Installation, Scheduler};
use crate::report::{exit, print, warn};
use crate::value::{Map, Result, Value};

/// Write the config file from pull's flags, and have systemd or cron run pull
#[derive(Args)]
#[command(
    long_about = None,
    after_help = "\
Example:
  haler install -U https://git.example.com/infra.git -C 'v1.*' --node-type web --env prod --every 30m --now

Settings that the config file already has stay, unless a flag replaces them. With --check, nothing is written."
)]
pub struct Install {
    // First, since the other fields take their values out of the matches.
    #[command(flatten)]
    given: Given,
    /// The time between runs
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "30m")]
    every: Duration,
    /// What starts the runs [default: systemd where it runs, else cron]
    #[arg(long, value_name = "NAME", value_parser = ["systemd", "cron"])]
    scheduler: Option<String>,
    /// Then pull once, and exit with that run's code; the schedule stays either way
    #[arg(long, conflicts_with = "root")]
    now: bool,
    #[command(flatten)]
    root: RootFlag,
    #[command(flatten)]
    pull: Pull,
}

/// Remove the config file and the schedule; keys, state and logs stay
#[derive(Args)]
#[command(after_help = "Example:\n  haler uninstall --instance security")]
pub struct Uninstall {
    #[command(flatten)]
    root: RootFlag,
    #[command(flatten)]
    config: ConfigFlags,
}

#[derive(Args)]
#[command(about = None, long_about = None)]
struct RootFlag {
    /// Work on the system in this folder, such as an image, and start nothing
    #[arg(long, value_name = "FOLDER")]
    root: Option<PathBuf>,
}

impl RootFlag {
    fn installation(&self, flags: &ConfigFlags) -> Installation {
        let config = flags.config.as_ref().map_or_else(
            || settings::default_file(flags.instance.as_deref()),
            anchored,
        );
        Installation {
            root: self.root.as_ref().map_or("/".into(), anchored),
            instance: flags.instance.clone(),
            config,
        }
    }
}

impl Install {
    pub fn run(self) -> Result<u8> {
        self.pull.request()?;
        let installation = self.root.installation(&self.pull.session.config);
        let scheduler = self.scheduler.map(|name| {
            if name == "cron" {
                Scheduler::Cron
            } else {
                Scheduler::Systemd
            }
        });
        let installed = installation.install(
            &self.given.settings(),
            self.every,
            scheduler,
            self.pull.check,
        )?;
        for warning in &installed.warnings {
            warn(warning);
        }
        let verb = if self.pull.check {
            "Would install"
        } else {
            "Installed"
        };
        print(&format!(
            "{}: {}",
            if installed.changed { verb } else { "Unchanged" },
            installed.summary
        ));
        if !self.now || self.pull.check {
            return Ok(exit::OK);
        }
        let mut words: Vec<OsString> = ["haler", "pull", "--sleep=0", "--config"]
            .map(Into::into)
            .into();
        words.extend(
            [installation.config.into()].into_iter().chain(
                installation
                    .instance
                    .map(|name| format!("--instance={name}").into()),
            ),
        );
        // A scheduled run may have come first by a moment. Its deadline bounds the wait.
        loop {
            match super::run(&words)? {
                exit::LOCKED => std::thread::sleep(Duration::from_secs(10)),
                code => return Ok(code),
            }
        }
    }
}

impl Uninstall {
    pub fn run(self) -> Result<u8> {
        let removed = self.root.installation(&self.config).uninstall()?;
        print(if removed {
            "Removed the config file and the schedule"
        } else {
            "Nothing was installed"
        });
        Ok(exit::OK)
    }
}

/// The flags as they were written, so that a new flag of `pull` needs nothing here.
struct Given(ArgMatches);

impl Given {
    fn settings(&self) -> Map {
        let command = Install::augment_args(Command::new("install"));
        let is_given = |flag: &&Arg| {
            self.0.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine)
        };
        let flags = command
            .get_arguments()
            .filter(is_given)
            .map(|flag| (settings::key(flag), flag));
        let kept = flags.filter(|(key, _)| {
            !["check", "config", "instance", "now", "root"].contains(&key.as_str())
        });
        kept.map(|(key, flag)| (key.clone(), self.value(&key, flag)))
            .collect()
    }

    fn value(&self, key: &str, flag: &Arg) -> Value {
        let id = flag.get_id().as_str();
        let mut words = self
            .0
            .get_raw(id)
            .into_iter()
            .flatten()
            .map(|word| lasting(key, flag, &word.to_string_lossy()));
        match flag.get_action() {
            ArgAction::SetTrue => true.into(),
            ArgAction::Count => u32::from(self.0.get_count(id)).into(),
            ArgAction::Append => words.collect(),
            _ => words.next_back().into(),
        }
    }
}

/// Scheduled runs start elsewhere, so a path from here becomes absolute. One that is not here is the checkout's.
fn lasting(key: &str, flag: &Arg, word: &str) -> String {
    let names_path = flag
        .get_value_names()
        .unwrap_or_default()
        .iter()
        .any(|name| name.contains("FILE") || name.contains("FOLDER"));
    let (label, path) = match key {
        "extra_vars" if word.starts_with('@') => word.split_at(1),
        "vault_id" => word.split_at(word.find('@').map_or(0, |at| at + 1)),
        _ if names_path || key == "url" => ("", word),
        _ => return word.into(),
    };
    let is_made_later =
        ["directory", "events", "metrics_file", "report", "state_dir"].contains(&key);
    if Path::new(path).is_relative() && (is_made_later || Path::new(path).exists()) {
        format!("{label}{}", anchored(path).display())
    } else {
        word.into()
    }
}

impl FromArgMatches for Given {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Given, clap::Error> {
        Ok(Given(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0 = matches.clone();
        Ok(())
    }
}

impl Args for Given {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}
