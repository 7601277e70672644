use std::time::Duration;

use super::service::{self, not_found};
use crate::module::prelude::*;
use crate::system::split_words;

pub static MODULE: Module = Module::new("ansible.builtin.sysvinit", "Manages a service through its init script.", run)
    .params(&[
        Param::str("name", "The script in `/etc/init.d`.").aliases(&["service"]).required(),
        service::STATE,
        service::ENABLED,
    ])
    .shared(&[OPTIONS])
    .rules(&[Rule::OneOf(&["state", "enabled"])]);

pub const OPTIONS: &[Param] = &[
    Param::str("arguments", "More arguments for the init script.").aliases(&["args"]),
    Param::str("pattern", "The service runs if a process's command line has this text."),
    Param::int("sleep", "The seconds between the stop and the start of a restart.").default("1"),
    Param::list("runlevels", "The levels to enable or disable it in, in place of the script's own."),
    Param::bool("daemonize", "Run the script in a session of its own.").default("false"),
];

/// Whether the service starts in `level`, which may be `?`.
pub fn is_enabled(host: &Host, name: &str, level: &str) -> bool {
    !host.glob(format!("/etc/rc{level}.d/S[0-9][0-9]{name}")).is_empty()
}

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let (name, script) = (args.str("name"), Path::new("/etc/init.d").join(args.str("name")));
    if !cx.host.is_file(&script) {
        return Err(not_found(name));
    }
    if let Some(enabled) = args.opt_flag("enabled") {
        let levels = args.strs("runlevels");
        let checked = if levels.is_empty() { &["?"][..] } else { &levels };
        if checked.iter().any(|level| is_enabled(cx.host, name, level) != enabled) {
            let switch = |on: bool| match cx.host.which("update-rc.d") {
                Some(program) => {
                    Command::new(program).args([name, if on { "enable" } else { "disable" }]).args(&levels)
                }
                None => {
                    let levels = Some(levels.concat()).filter(|levels| !levels.is_empty());
                    Command::new("chkconfig").option("--level", levels).args([name, if on { "on" } else { "off" }])
                }
            };
            let links = || {
                let pattern = format!("[SK][0-9][0-9]{name}");
                let folders = cx.host.glob("/etc/rc?.d");
                Probe::output(Command::of(["find", "-H"]).args(folders).args(["-name", &pattern]))
            };
            let subject = format!("the runlevels of the service {name}");
            if cx.host.glob(format!("/etc/rc?.d/[SK][0-9][0-9]{name}")).is_empty()
                && cx.host.which("update-rc.d").is_some()
            {
                let undo = Reversal::setting(&subject, links(), Command::of(["update-rc.d", "-f", name, "remove"]));
                cx.gate.run(Command::of(["update-rc.d", name, "defaults"]), undo)?;
            }
            cx.gate.run(switch(enabled), Reversal::setting(subject, links(), switch(!enabled)))?;
        }
    }
    let extra = split_words(args.str("arguments"))?;
    let action = |verb: &str| {
        Command::default().flag("setsid", args.flag("daemonize")).arg(&script).arg(verb).args(&extra).in_directory("/")
    };
    let is_running = || match args.opt_str("pattern") {
        Some(pattern) => Ok(cx.host.glob("/proc/[0-9]*/cmdline").iter().any(|path| {
            cx.host.read_text(path).is_ok_and(|line| line.unwrap_or_default().replace('\0', " ").contains(pattern))
        })),
        None => Ok::<_, Error>(cx.host.probe(Command::new(&script).arg("status"))?.succeeded()),
    };
    let switch = |verb: &str, back: &str| {
        let probe = match args.opt_str("pattern") {
            Some(pattern) => Probe::output(Command::of(["ps", "axww", "-o", "args="])).has("{}", &[pattern]),
            None => Probe::success(Command::new(&script).arg("status")),
        };
        let subject = format!("`service {name} {verb}`");
        if cx.gate.has_just_undone(&subject) {
            return Ok(());
        }
        cx.gate.note_background_work();
        cx.gate.run(action(verb), Reversal::setting(subject, probe, action(back)).or_again(action(verb))).map(drop)
    };
    match args.opt_str("state").map(|state| is_running().map(|running| (state, running))).transpose()? {
        None | Some(("started", true) | ("stopped", false)) => {}
        Some(("stopped", true)) => switch("stop", "start")?,
        Some((_, false)) => switch("start", "stop")?,
        Some(("reloaded", true)) => drop(cx.gate.run(action("reload"), Undo::Needless)?),
        Some(_) => {
            if cx.gate.run(action("stop"), Undo::Needless)?.is_some() {
                cx.host.sleep(Duration::from_secs(args.int("sleep").unwrap_or(0).max(0) as u64))?;
                cx.gate.note_background_work();
                cx.gate.run(action("start"), Undo::Needless)?;
            }
        }
    }
    let state = args.opt_str("state").map(|state| if state == "stopped" { state } else { "started" });
    Ok(Outcome::new().with("name", name).with_some("enabled", args.opt_flag("enabled")).with_some("state", state))
}
