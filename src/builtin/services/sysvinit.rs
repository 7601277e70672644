use std::time::Duration;

use super::service::not_found;
use crate::module::prelude::*;
use crate::system::split_words;

pub static MODULE: Module = module!(
    "ansible.builtin.sysvinit",
    "Manages a service through its init script.",
    Params,
    run
)
.rules(&[Rule::OneOf(&["state", "enabled"])]);

choices! {
    pub(crate) enum State { Reloaded = "reloaded", Restarted = "restarted", Started = "started", Stopped = "stopped" }
}

params! {
    struct Params<'a> {
        /// The script in `/etc/init.d`.
        name: &'a str => aliases(&["service"]),
        /// What to make of it now.
        state: Option<State>,
        /// Whether it starts at boot.
        enabled: Option<bool>,
        ..options: SysvinitOptions,
    }
}

params! {
    struct SysvinitOptions<'a> {
        /// More arguments for the init script.
        arguments: Option<&'a str> => aliases(&["args"]),
        /// The service runs if a process's command line has this text.
        pattern: Option<&'a str>,
        /// The seconds between the stop and the start of a restart.
        sleep: i64 = "1",
        /// The levels to enable or disable it in, in place of the script's own.
        runlevels: Vec<&'a str>,
        /// Run the script in a session of its own.
        daemonize: bool = "false",
    }
}

/// Whether the service starts in `level`, which may be `?`.
pub fn is_enabled(host: &Host, name: &str, level: &str) -> bool {
    !host
        .glob(format!("/etc/rc{level}.d/S[0-9][0-9]{name}"))
        .is_empty()
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let name = args.name;
    let script = Path::new("/etc/init.d").join(args.name);
    if !cx.host.is_file(&script) {
        return Err(not_found(name));
    }
    if let Some(enabled) = args.enabled {
        let levels = &args.options.runlevels;
        let checked = if levels.is_empty() {
            &["?"][..]
        } else {
            levels
        };
        if checked
            .iter()
            .any(|level| is_enabled(cx.host, name, level) != enabled)
        {
            let switch = |on: bool| match cx.host.which("update-rc.d") {
                Some(program) => Command::new(program)
                    .args([name, if on { "enable" } else { "disable" }])
                    .args(levels),
                None => {
                    let levels = Some(levels.concat()).filter(|levels| !levels.is_empty());
                    Command::new("chkconfig")
                        .option("--level", levels)
                        .args([name, if on { "on" } else { "off" }])
                }
            };
            let links = || {
                let pattern = format!("[SK][0-9][0-9]{name}");
                let folders = cx.host.glob("/etc/rc?.d");
                Probe::output(
                    Command::of(["find", "-H"])
                        .args(folders)
                        .args(["-name", &pattern]),
                )
            };
            let subject = format!("the runlevels of the service {name}");
            if cx
                .host
                .glob(format!("/etc/rc?.d/[SK][0-9][0-9]{name}"))
                .is_empty()
                && cx.host.which("update-rc.d").is_some()
            {
                let undo = Reversal::setting(
                    &subject,
                    links(),
                    Command::of(["update-rc.d", "-f", name, "remove"]),
                );
                cx.gate
                    .run(Command::of(["update-rc.d", name, "defaults"]), undo)?;
            }
            cx.gate.run(
                switch(enabled),
                Reversal::setting(subject, links(), switch(!enabled)),
            )?;
        }
    }
    let extra = split_words(args.options.arguments.unwrap_or_default())?;
    let action = |verb: &str| {
        Command::default()
            .flag("setsid", args.options.daemonize)
            .arg(&script)
            .arg(verb)
            .args(&extra)
            .in_directory("/")
    };
    let is_running = || match args.options.pattern {
        Some(pattern) => Ok(cx.host.glob("/proc/[0-9]*/cmdline").iter().any(|path| {
            cx.host.read_text(path).is_ok_and(|line| {
                line.unwrap_or_default()
                    .replace('\0', " ")
                    .contains(pattern)
            })
        })),
        None => Ok::<_, Error>(
            cx.host
                .probe(Command::new(&script).arg("status"))?
                .succeeded(),
        ),
    };
    let switch = |verb: &str, back: &str| {
        let probe = match args.options.pattern {
            Some(pattern) => {
                Probe::output(Command::of(["ps", "axww", "-o", "args="])).has("{}", &[pattern])
            }
            None => Probe::success(Command::new(&script).arg("status")),
        };
        let subject = format!("`service {name} {verb}`");
        if cx.gate.has_just_undone(&subject) {
            return Ok(());
        }
        cx.gate.note_background_work();
        cx.gate
            .run(
                action(verb),
                Reversal::setting(subject, probe, action(back)).or_again(action(verb)),
            )
            .map(drop)
    };
    match args
        .state
        .map(|state| is_running().map(|running| (state, running)))
        .transpose()?
    {
        None | Some((State::Started, true) | (State::Stopped, false)) => {}
        Some((State::Stopped, true)) => switch("stop", "start")?,
        Some((_, false)) => switch("start", "stop")?,
        Some((State::Reloaded, true)) => drop(cx.gate.run(action("reload"), Undo::Needless)?),
        Some(_) => {
            if cx.gate.run(action("stop"), Undo::Needless)?.is_some() {
                cx.host
                    .sleep(Duration::from_secs(args.options.sleep.max(0) as u64))?;
                cx.gate.note_background_work();
                cx.gate.run(action("start"), Undo::Needless)?;
            }
        }
    }
    let state = args.state.map(|state| {
        if state == State::Stopped {
            state
        } else {
            State::Started
        }
    });
    Ok(Outcome::new()
        .with("name", name)
        .with_some("enabled", args.enabled)
        .with_some("state", state))
}
