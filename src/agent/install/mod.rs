//! Writing and removing a node's config file and schedule.

mod cron;
mod systemd;
mod timetable;

use std::path::{Path, PathBuf};
use std::time::Duration;

use timetable::Timetable;

use crate::change::{Attributes, Gate, Ledger, Policy, Unjournaled, Write};
use crate::system::Host;
use crate::value::{Error, ErrorKind, Map, Result, Value, json, yaml};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheduler {
    Systemd,
    Cron,
}

/// One instance's files.
pub struct Installation {
    /// `/`, or a system that is not running, such as an image being built.
    pub root: PathBuf,
    pub instance: Option<String>,
    /// As the scheduled runs will see it.
    pub config: PathBuf,
}

/// What was installed.
pub struct Installed {
    pub changed: bool,
    pub summary: String,
    pub warnings: Vec<String>,
}

impl Installation {
    pub fn install(
        &self,
        settings: &Map,
        every: Duration,
        scheduler: Option<Scheduler>,
        check: bool,
    ) -> Result<Installed> {
        let ledger = Ledger::default();
        let gate = Gate::new(
            Host::local(),
            Policy {
                check,
                ..Policy::default()
            },
            &Unjournaled,
            &ledger,
        );
        let has_systemd = if self.is_live() {
            gate.host().runs_systemd()
        } else {
            gate.host().exists(self.place("/usr/lib/systemd/systemd"))
        };
        let scheduler = scheduler.unwrap_or(if has_systemd {
            Scheduler::Systemd
        } else {
            Scheduler::Cron
        });
        let timetable = Timetable::new(every, &self.seed())?;
        let command = self.command()?;
        match scheduler {
            Scheduler::Systemd if self.is_live() && !has_systemd => {
                return Err(usage("systemd is not running here").hint("use --scheduler cron"));
            }
            Scheduler::Cron => cron::check(self, &timetable)?,
            Scheduler::Systemd => {}
        }
        // A file that says the same already keeps its comments and its layout.
        let old = gate
            .host()
            .read_text(self.place(&self.config))
            .ok()
            .flatten();
        let kept = old.filter(|old| {
            yaml::parse(old).is_ok_and(|old| old.as_map().map(meaning) == Some(meaning(settings)))
        });
        self.write(
            &gate,
            &self.config,
            &kept.unwrap_or_else(|| config_text(settings)),
            0o600,
        )?;
        // The new schedule comes before the old one goes, so that there always is one.
        let logs = match scheduler {
            Scheduler::Systemd => {
                systemd::install(self, &gate, &command, &timetable)?;
                cron::remove(self, &gate)?;
                format!("journalctl -u {}", self.name())
            }
            Scheduler::Cron => {
                cron::install(self, &gate, &command, &timetable)?;
                systemd::remove(self, &gate)?;
                cron::log(self)
            }
        };
        let summary = format!(
            "{} runs at boot and every {}, as {} says. Logs: {logs}",
            self.name(),
            humantime::format_duration(every),
            self.config.display()
        );
        Ok(Installed {
            changed: gate.changed(),
            summary,
            warnings: ledger.warnings.take(),
        })
    }

    /// Keys, state and logs stay. Returns whether there was anything to remove.
    pub fn uninstall(&self) -> Result<bool> {
        let ledger = Ledger::default();
        let gate = Gate::new(Host::local(), Policy::default(), &Unjournaled, &ledger);
        systemd::remove(self, &gate)?;
        cron::remove(self, &gate)?;
        gate.remove(&self.place(&self.config))?;
        gate.remove(&self.place(super::Config::working_copy(&self.config)))?;
        for folder in ["/etc/haler/instances", "/etc/haler"].map(|folder| self.place(folder)) {
            if gate.host().list(&folder)?.is_empty() {
                gate.remove(&folder)?;
            }
        }
        Ok(gate.changed())
    }

    fn is_live(&self) -> bool {
        self.root == Path::new("/")
    }

    /// What the units, the cron file and the log are called.
    fn name(&self) -> String {
        self.instance
            .as_ref()
            .map_or("haler".into(), |instance| format!("haler-{instance}"))
    }

    fn place(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root
            .join(path.as_ref().strip_prefix("/").unwrap_or(path.as_ref()))
    }

    fn write(&self, gate: &Gate, path: impl AsRef<Path>, text: &str, mode: u32) -> Result<bool> {
        let path = self.place(path);
        let written = gate.open_parents(&path).and_then(|_| {
            gate.write(&Write {
                attributes: Attributes::with_mode(mode),
                ..Write::bytes(&path, text)
            })
        });
        Ok(written
            .map_err(|error| {
                if error.errno == Some(libc::EACCES) {
                    error.hint("run it as root")
                } else {
                    error
                }
            })?
            .changed)
    }

    /// What sets this node's runs apart from those of others.
    fn seed(&self) -> String {
        let machine = Host::local()
            .read_text(self.place("/etc/machine-id"))
            .ok()
            .flatten()
            .unwrap_or_default();
        format!(
            "{machine} {} {}",
            Host::local().identity().node_name,
            self.name()
        )
    }

    /// All other settings are in the config file, so that only these words need quoting for a scheduler.
    fn command(&self) -> Result<Vec<String>> {
        let text = |path: &Path| match path
            .to_str()
            .filter(|text| !text.contains(|letter: char| letter.is_control() || letter == '\\'))
        {
            Some(text) => Ok(text.to_owned()),
            None => Err(usage(format!("a schedule cannot name the path {path:?}"))
                .hint("choose one without control characters or backslashes")),
        };
        let program = std::env::current_exe()?;
        let program = Path::new("/").join(program.strip_prefix(&self.root).unwrap_or(&program));
        let instance = self
            .instance
            .iter()
            .map(|name| format!("--instance={name}"));
        Ok([
            text(&program)?,
            "pull".into(),
            format!("--config={}", text(&self.config)?),
        ]
        .into_iter()
        .chain(instance)
        .collect())
    }
}

fn usage(message: impl Into<String>) -> Error {
    Error::of(ErrorKind::Usage, message)
}

/// The settings that are on, each as the list of words that it stands for.
fn meaning(settings: &Map) -> Map {
    let word = |item: &Value| {
        item.as_map().map_or_else(
            || item.text().into(),
            |_| json::Style::default().write(item),
        )
    };
    let on = settings
        .iter()
        .filter(|(_, value)| value.as_bool() != Some(false) && !value.one_or_many().is_empty());
    on.map(|(key, value)| (key, value.one_or_many().iter().map(word).collect::<Value>()))
        .collect()
}

/// Each value is written as JSON, which YAML reads back as it was: `1.10` and `no` stay text.
fn config_text(settings: &Map) -> String {
    let style = json::Style {
        unicode: true,
        ..json::Style::default()
    };
    let lines = settings
        .iter()
        .map(|(key, value)| format!("{}: {}\n", key.text(), style.write(value)));
    ["# The keys are the long flags of `haler pull`, with _ for -.\n".to_owned()]
        .into_iter()
        .chain(lines)
        .collect()
}
