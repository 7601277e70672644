use std::collections::{HashMap, HashSet};

use super::service::not_found;
use crate::facts::platform::is_chroot;
use crate::module::prelude::*;
use crate::system::Walk;

pub static MODULE: Module = module!(
    "ansible.builtin.systemd_service",
    "Manages a unit of systemd.",
    Params,
    run
)
.aliases(&["ansible.builtin.systemd"])
.rules(&[
    Rule::RequiredBy("state", &["name"]),
    Rule::RequiredBy("enabled", &["name"]),
    Rule::RequiredBy("masked", &["name"]),
]);

choices! {
    pub(crate) enum State { Reloaded = "reloaded", Restarted = "restarted", Started = "started", Stopped = "stopped" }
}

params! {
    struct Params<'a> {
        /// The unit; `.service` can be left out.
        name: Option<&'a str> => aliases(&["service", "unit"]),
        /// What to make of it now.
        state: Option<State>,
        /// Whether it starts at boot.
        enabled: Option<bool>,
        ..options: SystemdOptions,
    }
}

choices! {
    pub(crate) enum Scope { System = "system", User = "user", Global = "global" }
}

params! {
    struct SystemdOptions<'a> {
        /// Whether the unit is barred from starting.
        masked: Option<bool>,
        /// First have systemd read its units again.
        daemon_reload: bool = "false" => aliases(&["daemon-reload"]),
        /// First have systemd start itself anew.
        daemon_reexec: bool = "false" => aliases(&["daemon-reexec"]),
        /// Replace links that are in the way.
        force: Option<bool>,
        /// Do not wait for the unit to start or stop.
        no_block: bool = "false",
        /// Whose units.
        scope: Scope = "system",
    }
}

const OWN_UNITS: &str = "/etc/systemd/system";

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let name = args.name.unwrap_or_default();
    let systemd = Systemd { args, cx };
    if name.contains(['*', '?', '[']) {
        bail!("{name} is a pattern; name one unit, or loop over several");
    }
    let mut changed = false;
    for (is_wanted, verb) in [
        (args.options.daemon_reload, "daemon-reload"),
        (args.options.daemon_reexec, "daemon-reexec"),
    ] {
        if is_wanted && !systemd.is_offline() {
            cx.gate.run(systemd.command(verb), Undo::Needless)?;
        }
    }
    let outcome = Outcome::new()
        .with("name", args.name)
        .with("status", Map::new());
    if name.is_empty() || (!cx.is_result_read && systemd.is_plainly_settled()?) {
        return Ok(outcome.changed(false));
    }
    let status = systemd.status()?;
    let property = |name| status.get(name).and_then(Value::as_str);
    let script = Path::new("/etc/init.d").join(name.trim_end_matches(".service"));
    let is_known = property("LoadState").map_or_else(
        || {
            systemd
                .enablement()
                .is_ok_and(|(_, word)| !word.is_empty() && word != "not-found")
        },
        |state| state != "not-found",
    );
    let require = || {
        if is_known || cx.host.exists(&script) {
            Ok(())
        } else {
            Err(not_found(name))
        }
    };
    if let Some(masked) = args.options.masked
        && masked != (systemd.enablement()?.1 == "masked")
    {
        systemd
            .switch(["mask", "unmask"], masked)
            .or_else(|error| require().and(Err(error)))?;
        changed = true;
    }
    if let Some(enabled) = args.enabled {
        require()?;
        if enabled != systemd.enablement()?.0 {
            systemd.switch(["enable", "disable"], enabled)?;
            changed = true;
        }
    }
    if let Some(state) = args.state {
        require()?;
        changed |= match (state, property("ActiveState").map(is_running)) {
            (_, None) => {
                cx.warn("systemd is not running here, so the unit is neither started nor stopped.");
                false
            }
            (State::Started, Some(true)) => false,
            (State::Stopped, Some(false)) if property("ActiveState") != Some("deactivating") => {
                false
            }
            (State::Stopped, _) | (_, Some(false)) => systemd
                .switch(["start", "stop"], state != State::Stopped)
                .map(|()| true)?,
            (State::Restarted, _) => systemd.act("restart", Undo::Needless).map(|()| true)?,
            _ => systemd.act("reload", Undo::Needless).map(|()| true)?,
        };
    }
    let state = args.state.map(|state| {
        if state == State::Stopped {
            state
        } else {
            State::Started
        }
    });
    Ok(outcome
        .with("status", status)
        .with_some("enabled", args.enabled)
        .with_some("state", state)
        .changed(changed))
}

fn is_running(active_state: &str) -> bool {
    matches!(active_state, "active" | "activating" | "reloading")
}

fn is_wanted(host: &Host, unit: &str) -> Result<bool> {
    let wanted = host.cached("wanted units", || {
        let entries = host.walk(
            OWN_UNITS,
            Walk {
                depth: Some(2),
                lenient: true,
                ..Walk::default()
            },
        )?;
        let links = entries
            .iter()
            .filter_map(|entry| Some(entry.path().to_str()?.split_once(".wants/")?.1.to_owned()));
        Ok(links.collect::<HashSet<_>>())
    })?;
    Ok(wanted.contains(unit))
}

/// A package's unit that has no way to be enabled counts as enabled.
fn is_static(host: &Host, unit: &str) -> bool {
    const VENDOR_UNITS: &str = "/usr/lib/systemd/system";
    let has_install = |file: &Path| {
        host.read_text(file)
            .ok()
            .flatten()
            .map(|text| text.contains("[Install]"))
    };
    let Some((name, kind)) = unit.rsplit_once('.') else {
        return false;
    };
    // A drop-in is for one unit, for all whose names start alike, or for a whole kind.
    let starts = name
        .match_indices(['-', '@'])
        .map(|(at, _)| format!("{}.{kind}.d", &name[..=at]));
    let drop_ins: Vec<_> = starts
        .chain([format!("{unit}.d"), format!("{kind}.d")])
        .collect();
    for folder in [
        OWN_UNITS,
        "/run/systemd/system",
        "/usr/local/lib/systemd/system",
        VENDOR_UNITS,
    ] {
        let folder = Path::new(folder);
        if folder != VENDOR_UNITS && host.exists(folder.join(unit)) {
            return false;
        }
        for drop_in in drop_ins.iter().map(|name| folder.join(name)) {
            let files = host.list(&drop_in).unwrap_or_default();
            if files
                .iter()
                .any(|file| has_install(&drop_in.join(file.path())) == Some(true))
            {
                return false;
            }
        }
    }
    has_install(&Path::new(VENDOR_UNITS).join(unit)) == Some(false)
}

/// For each unit that systemd has loaded: its load, active and sub states.
pub struct Units(pub HashMap<String, [String; 3]>);

impl Units {
    /// The kinds that are listed.
    const KINDS: [&str; 3] = ["service", "socket", "timer"];

    pub fn read(host: &Host) -> Result<std::sync::Arc<Units>> {
        host.cached("", || {
            let list = [
                "systemctl",
                "list-units",
                "--all",
                "--plain",
                "--no-legend",
                "--full",
                "--type",
                &Units::KINDS.join(","),
            ];
            let listing = host.probe(Command::of(list).untranslated())?.out();
            let rows = listing.lines().filter_map(|line| {
                let mut words = line.split_whitespace().map(String::from);
                Some((words.next()?, [words.next()?, words.next()?, words.next()?]))
            });
            Ok(Units(rows.collect()))
        })
    }
}

struct Systemd<'a> {
    args: &'a Params<'a>,
    cx: &'a Context<'a>,
}

impl Systemd<'_> {
    fn command(&self, verb: &str) -> Command {
        let args = self.args;
        let host = self.cx.host;
        let mut command = Command::new("systemctl").untranslated();
        if args.options.scope != Scope::System {
            let own_folder = format!("/run/user/{}", host.identity().uid);
            command = command.arg(format!("--{}", args.options.scope));
            command = command.env(
                "XDG_RUNTIME_DIR",
                host.env("XDG_RUNTIME_DIR").unwrap_or(&own_folder),
            );
        }
        command
            .flag("--no-block", args.options.no_block)
            .flag("--force", args.options.force.unwrap_or(false))
            .arg(verb)
    }

    fn for_unit(&self, verb: &str) -> Command {
        self.command(verb)
            .args(["--", self.args.name.unwrap_or_default()])
    }

    fn is_offline(&self) -> bool {
        let host = self.cx.host;
        host.env("SYSTEMD_OFFLINE") == Some("1") || !host.runs_systemd() || is_chroot(host)
    }

    /// Whether the unit's files and one listing, which all tasks share, show that there is nothing to do.
    fn is_plainly_settled(&self) -> Result<bool> {
        let args = self.args;
        let host = self.cx.host;
        let state = self.args.state;
        if args.options.scope != Scope::System
            || matches!(state, Some(State::Restarted | State::Reloaded))
            || self.is_offline()
        {
            return Ok(false);
        }
        let units = Units::read(host)?;
        let name = args.name.unwrap_or_default();
        let name = if Units::KINDS
            .iter()
            .any(|kind| name.ends_with(&format!(".{kind}")))
        {
            name.into()
        } else {
            format!("{name}.service")
        };
        let [load, active, _] = units.0.get(&name).map_or(["", "inactive", ""], |states| {
            states.each_ref().map(String::as_str)
        });
        let is_masked = host
            .read_link(Path::new(OWN_UNITS).join(&name))
            .is_ok_and(|target| target == Path::new("/dev/null"));
        Ok((is_masked || load == "loaded")
            && active != "deactivating"
            && state.is_none_or(|state| (state == State::Started) == is_running(active))
            && args.options.masked.is_none_or(|masked| masked == is_masked)
            && match args.enabled {
                Some(true) => !is_masked && (is_wanted(host, &name)? || is_static(host, &name)),
                Some(false) => is_masked,
                None => true,
            })
    }

    /// Empty when systemd cannot be asked.
    fn status(&self) -> Result<Map> {
        let output = self.cx.host.probe(self.for_unit("show"))?;
        // A template has no state, but can be enabled.
        let needs_answer = self.args.state.is_some() && !self.is_offline();
        let listing = if needs_answer {
            output.checked()?.out()
        } else {
            output.out()
        };
        Ok(listing
            .lines()
            .filter_map(|line| line.split_once('='))
            .collect())
    }

    /// Whether the unit starts at boot, and systemd's word for that.
    fn enablement(&self) -> Result<(bool, String)> {
        let output = self.cx.host.probe(self.command("is-enabled").args([
            "--full",
            "--",
            self.args.name.unwrap_or_default(),
        ]))?;
        // After the word come the lasting links that enabling has made, if there are any.
        let said = output.out();
        let is_enabled =
            output.succeeded() && !matches!(said.trim(), "enabled-runtime" | "indirect" | "alias");
        Ok((is_enabled, said.lines().next().unwrap_or_default().into()))
    }

    /// Takes the first of two opposite verbs when `on`, else the second.
    fn switch(&self, verbs: [&str; 2], on: bool) -> Result<()> {
        let (verb, back) = if on {
            (verbs[0], verbs[1])
        } else {
            (verbs[1], verbs[0])
        };
        let probe = match verbs[0] {
            "start" => Probe::output(self.for_unit("is-active"))
                .has("^(?:active|activating|reloading)$", &[]),
            _ => Probe::output(self.for_unit("is-enabled")),
        };
        let subject = format!(
            "`systemctl {verb} {}`",
            self.args
                .name
                .unwrap_or_default()
                .trim_end_matches(".service")
        );
        if self.cx.gate.has_just_undone(&subject) {
            return Ok(());
        }
        self.act(
            verb,
            Reversal::setting(subject, probe, self.for_unit(back))
                .or_again(self.for_unit(verb))
                .into(),
        )
    }

    fn act(&self, verb: &str, undo: Undo) -> Result<()> {
        if matches!(verb, "start" | "restart" | "reload") {
            self.cx.gate.note_background_work();
        }
        let start = if verb.ends_with("mask") {
            "Failed"
        } else {
            "Unable"
        };
        let done = self.cx.gate.perform(
            &format!("systemctl {verb} {}", self.args.name.unwrap_or_default()),
            undo,
            |mutator| mutator.run(self.for_unit(verb))?.checked(),
        );
        done.map(drop).map_err(|error| {
            error.context(format_args!(
                "{start} to {verb} service {}",
                self.args.name.unwrap_or_default()
            ))
        })
    }
}
