//! The diagnostic log, and warnings in events and reports.

use crate::origin::{Fleet, play};
use crate::sandbox::Ran;

#[test]
fn the_log_names_each_step_and_no_secret() {
    let fleet = Fleet::new();
    let vault = haler::internals::vault::encrypt(b"{pin: q7, port: 8127}", b"password", None, None)
        .unwrap();
    fleet
        .write("origin/group_vars/all.yml", vault)
        .write("origin/ansible.cfg", "")
        .write("password", "password");
    fleet.push(&play(
        "tasks:
- {name: Greet, command: 'true {{ pin }} {{ port }} plain'}
- {name: Quiet, command: true unlogged, no_log: true}
- {set_fact: {a: \"{{ lookup('pipe', 'echo unlogged') }}\"}, no_log: true}
- copy: {dest: '{{ out }}/file', content: x}",
    ));
    let pull = |filter: &str| {
        Ran::of(
            fleet
                .pulling(&["--vault-password-file=password"])
                .env("HALER_LOG", filter),
        )
        .ok()
    };
    let log = pull("debug")
        .never_says("q7 ")
        .never_says("8127 ")
        .never_says("unlogged")
        .stderr;
    for step in [
        "config file: ",
        "checkout/ansible.cfg",
        "fetch{",
        "task{name=Quiet",
        "plain rc=0}",
        "what=write /",
    ] {
        assert!(log.contains(step), "{step} is not in:\n{log}");
    }
    pull("info").says("task{name=Greet").never_says("program{");
    pull("debg").says("HALER_LOG is 'debg'").never_says("task{");
    assert_eq!(pull("").stderr, "");
}

#[test]
fn a_warning_reaches_the_events_and_the_reports() {
    let fleet = Fleet::new();
    fleet.push(&play("tasks: [ping: ]"));
    for report in ["report.json", "report.html"] {
        fleet
            .pull(&[
                "--node-type",
                "wbe",
                "--events",
                "events",
                "--report",
                report,
            ])
            .ok();
        assert!(
            fleet
                .read(report)
                .to_lowercase()
                .split("warning")
                .skip(1)
                .any(|after| after.contains("wbe"))
        );
    }
    assert!(
        fleet
            .read("events")
            .lines()
            .any(|line| line.contains(r#""event":"warning""#) && line.contains("wbe"))
    );
}
