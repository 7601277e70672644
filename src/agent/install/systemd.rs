//! A service, and two timers that start it.
//!
//! The run at boot has a timer of its own, which is enabled but not started: one whose time since boot has passed
//! fires as soon as it starts, and would get in the way of the first run.

use std::path::{Path, PathBuf};

use super::{Installation, Timetable};
use crate::change::{Gate, Undo};
use crate::system::{Command, LinkKind};
use crate::value::Result;

const FOLDER: &str = "/etc/systemd/system";
const HEADER: &str =
    "# Written by `haler install`. For changes of your own, use `systemctl edit`.\n";

/// The service, the timer and the boot timer. An instance's name has no dot, so none can be another's.
fn units(installation: &Installation) -> [String; 3] {
    ["service", "timer", "boot.timer"].map(|ending| format!("{}.{ending}", installation.name()))
}

fn wanted(installation: &Installation, timer: &str) -> PathBuf {
    installation
        .place(FOLDER)
        .join("timers.target.wants")
        .join(timer)
}

fn needrestart_file(installation: &Installation) -> String {
    format!("/etc/needrestart/conf.d/{}.conf", installation.name())
}

fn systemctl<'w>(
    installation: &Installation,
    gate: &Gate,
    words: impl IntoIterator<Item = &'w str>,
) -> Result<()> {
    if installation.is_live() && !gate.policy().check && gate.host().runs_systemd() {
        gate.host()
            .probe(Command::new("systemctl").args(words))?
            .checked()?;
    }
    Ok(())
}

pub fn install(
    installation: &Installation,
    gate: &Gate,
    command: &[String],
    timetable: &Timetable,
) -> Result<()> {
    let [service, timer, boot_timer] = units(installation);
    // systemd expands variables in the arguments, but not in the program's path.
    let quoted = command.iter().enumerate().map(|(index, word)| {
        let word = word.replace('"', "\\\"").replace('%', "%%");
        format!(
            "\"{}\"",
            if index == 0 {
                word
            } else {
                word.replace('$', "$$")
            }
        )
    });
    let service_text = format!(
        "[Unit]
Description=Pull and apply this node's configuration
Wants=network-online.target
After=network-online.target

[Service]
Type=oneshot
ExecStart={}
# Another run holds the lock.
SuccessExitStatus=12
# haler ends its own tasks, and lets a package manager finish first. Daemons that a task started live on.
KillMode=process
TimeoutStopSec=11min
",
        quoted.collect::<Vec<_>>().join(" ")
    );
    let seconds = match timetable.every {
        every @ ..60 => format!("{}/{every}", timetable.second()),
        _ => timetable.second().to_string(),
    };
    let times: String = timetable
        .rows()
        .iter()
        .map(|(hours, minutes)| format!("OnCalendar={hours}:{minutes}:{seconds} UTC\n"))
        .collect();
    let timer_text = |when: &str, times: &str| {
        format!(
            "[Unit]\nDescription=Start {service} {when}\n\n[Timer]\nUnit={service}\n{times}AccuracySec=1s\n\n[Install]\nWantedBy=timers.target\n"
        )
    };
    let at_boot = timer_text(
        "at boot",
        &format!("OnStartupSec={}s\n", 1 + timetable.second() / 2),
    );
    let mut changed = false;
    for (unit, text) in [
        (&service, service_text),
        (&timer, timer_text("on schedule", &times)),
        (&boot_timer, at_boot),
    ] {
        changed |= installation.write(
            gate,
            Path::new(FOLDER).join(unit),
            &format!("{HEADER}{text}"),
            0o644,
        )?;
    }
    // needrestart would restart the service from inside its own apt task, and each would wait for the other.
    let exemption = format!("{HEADER}$nrconf{{override_rc}}{{qr(^\\Q{service}\\E$)}} = 0;\n");
    installation.write(gate, needrestart_file(installation), &exemption, 0o644)?;
    for timer in [&timer, &boot_timer] {
        gate.open_parents(&wanted(installation, timer))?;
        changed |= gate.link(
            &wanted(installation, timer),
            &Path::new(FOLDER).join(timer),
            LinkKind::Symbolic,
        )?;
    }
    if changed {
        systemctl(installation, gate, ["daemon-reload"])?;
    }
    systemctl(
        installation,
        gate,
        [if changed { "restart" } else { "start" }, &timer],
    )
}

/// A run in progress is left to finish.
pub fn remove(installation: &Installation, gate: &Gate) -> Result<()> {
    let [service, timers @ ..] = units(installation);
    let file = |unit: &str| installation.place(FOLDER).join(unit);
    let exemption = installation.place(needrestart_file(installation));
    if gate.remove(&exemption)? {
        for folder in exemption.ancestors().skip(1).take(2) {
            if gate.host().list(folder)?.is_empty() {
                gate.remove(folder)?;
            }
        }
    }
    let mut changed = false;
    for timer in &timers {
        if gate.host().exists(file(timer)) {
            gate.perform("systemctl stop", Undo::Needless, |_| {
                systemctl(installation, gate, ["stop", timer])
            })?;
        }
        changed |= gate.remove(&wanted(installation, timer))? | gate.remove(&file(timer))?;
    }
    if gate.remove(&file(&service))? | changed {
        // `reset-failed` is an error for a service that has never failed.
        let _ = systemctl(installation, gate, ["reset-failed", &service]);
        systemctl(installation, gate, ["daemon-reload"])?;
    }
    Ok(())
}
