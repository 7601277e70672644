//! A file in `/etc/cron.d`, and a log that logrotate keeps small.

use super::{Installation, Timetable, usage};
use crate::change::Gate;
use crate::system::Host;
use crate::value::Result;

const HEADER: &str = "# Written by `haler install`.\n";

fn files(installation: &Installation) -> [String; 2] {
    ["cron.d", "logrotate.d"].map(|folder| format!("/etc/{folder}/{}", installation.name()))
}

pub fn log(installation: &Installation) -> String {
    format!("/var/log/{}.log", installation.name())
}

pub fn check(installation: &Installation, timetable: &Timetable) -> Result<()> {
    if timetable.every < 60 {
        Err(
            usage("cron cannot run anything more often than once a minute")
                .hint("use --every 1m, or --scheduler systemd"),
        )
    } else if installation.is_live()
        && !["cron", "crond"]
            .iter()
            .any(|daemon| Host::local().which(daemon).is_some())
    {
        Err(
            usage("cron is not installed, so nothing would start the runs")
                .hint("install cron or cronie first"),
        )
    } else {
        Ok(())
    }
}

pub fn install(
    installation: &Installation,
    gate: &Gate,
    command: &[String],
    timetable: &Timetable,
) -> Result<()> {
    let [table, rotation] = files(installation);
    let log = log(installation);
    // To cron, a bare `%` ends the command, even between quotes.
    let quoted = command
        .iter()
        .map(|word| format!("'{}'", word.replace('\'', r"'\''").replace('%', r"\%")));
    let job = format!(
        "root sleep {}; exec {} >>{log} 2>&1\n",
        timetable.second(),
        quoted.collect::<Vec<_>>().join(" ")
    );
    let rows: String = timetable
        .rows()
        .iter()
        .map(|(hours, minutes)| format!("{minutes} {hours} * * * {job}"))
        .collect();
    if !gate.host().exists(installation.place(&log)) {
        installation.write(gate, &log, "", 0o600)?;
    }
    installation.write(
        gate,
        table,
        &format!("{HEADER}SHELL=/bin/sh\n@reboot {job}{rows}"),
        0o644,
    )?;
    let rules = "  weekly\n  maxsize 10M\n  rotate 4\n  compress\n  delaycompress\n  missingok\n  notifempty\n  create 0600 root root\n";
    installation.write(
        gate,
        rotation,
        &format!("{HEADER}{log} {{\n{rules}}}\n"),
        0o644,
    )?;
    if installation.is_live() && gate.host().which("logrotate").is_none() {
        gate.warn(format!(
            "logrotate is not installed, so {log} will grow until it is"
        ));
    }
    Ok(())
}

pub fn remove(installation: &Installation, gate: &Gate) -> Result<()> {
    files(installation)
        .iter()
        .try_for_each(|file| gate.remove(&installation.place(file)).map(drop))
}
