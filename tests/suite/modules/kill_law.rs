//! The law of kills, which every module that changes a host must pass: killed before or after any of its steps, it is
//! finished by the next run.

use super::cases::{CASES, DEBS, PROGRAMS};
use crate::machine::Machine;
use crate::sandbox::{has_machines, has_program};

/// Tasks whose steps the cases of the undo law do not reach, each with its start and its look.
const LONG_TASKS: &[[&str; 3]] = &[
    [
        "user: {name: ann, password: '$1$own', update_password: on_create, generate_ssh_key: true, ssh_key_type: ed25519}",
        "",
        "getent shadow ann; ls -A /home/ann /home/ann/.ssh; ssh-keygen -lf /home/ann/.ssh/id_ed25519.pub | wc -l",
    ],
    [
        "user: {name: ann}",
        "useradd ann",
        "cd /home; find ann -printf '%p %u %m\\n' | sort",
    ],
    [
        "file: {path: /srv/a/b, state: directory, owner: daemon, mode: '0750'}",
        "",
        "cd /srv; find . -printf '%p %u %m\\n' | sort",
    ],
    [
        "unarchive: {src: HOME/a.tar, dest: /srv, remote_src: true, creates: /srv/tree}",
        "mkdir tree; touch tree/a tree/b; tar -cf a.tar tree",
        "find /srv | sort",
    ],
    [
        "timezone: {name: Asia/Tokyo}",
        "ln -sf /usr/share/zoneinfo/UTC /etc/localtime; echo UTC >/etc/timezone",
        "readlink /etc/localtime; cat /etc/timezone",
    ],
    [
        "dpkg_divert: {path: /srv/file, divert: /srv/new, rename: true}",
        "echo old >/srv/file; dpkg-divert --local --rename --add /srv/file; echo own >/srv/file",
        "dpkg-divert --list '/srv/*'; grep -r . /srv | sort",
    ],
    [
        "apt_repository: {repo: 'deb [trusted=yes] file:HOME/more ./'}",
        "DEBS; mv repo more; : >/etc/apt/sources.list; apt-get update",
        "apt-cache pkgnames tool",
    ],
    [
        "apt: {name: tool, policy_rc_d: 101}",
        "DEBS; echo own >/usr/sbin/policy-rc.d",
        "cat /usr/sbin/*policy-rc.d /usr/sbin/.haler*; dpkg-query -W tool",
    ],
];

/// A node with a baseline, so that the run notes each step when it begins and when it ends.
fn ready(task: &str, before: &str) -> Machine {
    let machine = Machine::new();
    machine.sh(&before.replace("DEBS;", &format!("{DEBS}\n")));
    machine.release(&[]);
    machine.sh("haler pull");
    machine.release(&[task]);
    machine
}

fn is_finished_after_any_kill([task, before, look]: [&str; 3]) {
    let see = |machine: &Machine| {
        machine
            .run(&format!("set +e\n{look}"))
            .stdout
            .replace(machine.fleet.root().to_str().unwrap(), "HOME")
    };
    let whole = ready(task, before);
    let trace = "strace -f -o trace -P $HOME/state/baseline.before.json -e trace=write";
    whole.sh(&format!("{trace} haler pull --no-lifeline"));
    let notes = whole.fleet.read("trace").matches(" write(").count();
    assert!(notes >= 3, "{task} made no step");
    // The first note comes before any step, and a task of one step has nothing to finish but its last.
    for moment in if notes == 3 { 3..=3 } else { 3..=notes } {
        let machine = ready(task, before);
        let killed = machine.run(&format!(
            "{trace} -e inject=write:signal=KILL:when={moment} haler pull --no-lifeline"
        ));
        assert_eq!(
            killed.code,
            137,
            "{task}, at note {moment}\n{}",
            killed.output()
        );
        let next = machine.run("haler pull --no-lifeline");
        assert_eq!(
            (next.code, see(&machine)),
            (0, see(&whole)),
            "{task}, at note {moment}\n{}",
            next.output()
        );
    }
}

fn all_are_finished(tasks: Vec<[&str; 3]>) {
    if has_machines()
        && PROGRAMS
            .iter()
            .chain(&["strace"])
            .all(|program| has_program(program))
    {
        let obeys = |task: &&[&str; 3]| {
            std::thread::scope(|scope| {
                scope
                    .spawn(|| is_finished_after_any_kill(**task))
                    .join()
                    .is_ok()
            })
        };
        let broken: Vec<_> = tasks
            .iter()
            .filter(|task| !obeys(task))
            .map(|[task, ..]| task)
            .collect();
        assert!(broken.is_empty(), "{broken:#?}");
    }
}

#[test]
fn every_module_is_finished_after_a_kill() {
    // Each run of `tempfile` makes another file.
    let cases = CASES
        .iter()
        .filter(|case| !case.task.starts_with("tempfile"));
    all_are_finished(
        cases
            .map(|case| [case.task, case.before, case.look])
            .collect(),
    );
}

#[test]
fn long_tasks_are_finished_after_a_kill() {
    all_are_finished(LONG_TASKS.into());
}

#[test]
fn a_kill_inside_git_or_apt_is_cleared_up() {
    if !has_machines() {
        return;
    }
    // The filter, and the package's script, kill haler and all that it has started.
    let machine = Machine::new();
    machine.sh(DEBS);
    machine.sh(r#"printf '#!/bin/sh\nif rm %s/armed 2>/dev/null; then pkill -9 "haler|git|apt-get|dpkg"; fi; cat\n' $PWD >/srv/stop; chmod +x /srv/stop
        git config --global filter.stop.smudge /srv/stop; git init -q far; echo 'b filter=stop' >far/.gitattributes"#);
    machine.release(&["git: {repo: HOME/far, dest: /srv/clone}"]);
    for version in ["1", "2"] {
        machine
            .sh(&format!("cd far; echo {version} | tee a b >c; git add .; git commit -qm {version}; touch ../armed"));
        machine.run("haler pull").exits(137);
        assert_eq!(
            machine.sh("haler pull >&2; cat /srv/clone/[abc] | xargs"),
            format!("{version} {version} {version}\n")
        );
    }
    machine.sh("echo own >/usr/sbin/policy-rc.d; echo 'DPkg::Pre-Invoke {\"/srv/stop </dev/null\";};' >>/etc/apt/apt.conf; touch armed");
    machine.release(&["apt: {name: tool, policy_rc_d: 101}"]);
    machine.run("haler pull").exits(137);
    machine.release(&[]);
    assert_eq!(
        machine.sh("haler pull >&2; cat /usr/sbin/policy-rc.d"),
        "own\n"
    );
}
