//! A node is never stranded: kills, damage, bad commits, full disks and runs that collide.

use std::process::Stdio;
use std::time::Duration;

use haler::internals::own::list;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::origin::{Fleet, WAITING_TASK, finish, is_running, play, versioned, wait_for};
use crate::sandbox::{HALER, Ran, has_namespaces};
use crate::servers::Server;

fn lingering() -> Fleet {
    let fleet = Fleet::new();
    fleet.write("out/wait", "");
    fleet.push(&play(&format!("tasks:\n{WAITING_TASK}")));
    fleet
}

/// A change, then `between`, then the handler that logs `word`.
fn notifying(word: &str, between: &str) -> String {
    play(&format!(
        "vars: {{word: {word}}}\ntasks:\n- copy: {{content: x, dest: '{{{{ out }}}}/conf'}}\n  notify: restart\n{between}\n\
         handlers:\n- name: restart\n  shell: echo {{{{ word }}}} >> {{{{ out }}}}/restarts"
    ))
}

#[test]
fn a_second_run_names_the_first_and_the_lock_dies_with_its_process() {
    let fleet = lingering();
    let mut first = fleet.start(&[]);
    fleet
        .pull(&[])
        .exits(12)
        .says(&format!("process {}", first.id()));
    assert_eq!(fleet.json("status")["running"]["pid"], first.id());
    first.kill().unwrap();
    first.wait().unwrap();
    assert_eq!(fleet.json("status")["outcome"], "killed");
    let orphan = fleet.out("pid");
    fleet.push(&versioned("next"));
    fleet.pull(&[]).ok();
    assert!(!is_running(&orphan));
    assert_eq!(fleet.outcomes(), ["locked", "killed", "converged"]);
}

#[test]
fn instances_keep_apart_and_take_turns() {
    let mut fleet = lingering();
    let first = fleet.start(&["--instance", "security"]);
    let check = play("tasks:\n- command: test ! -e {{ out }}/wait");
    let commit = fleet.commit_in("app", &[("local.yml", &check)]);
    fleet.url = fleet.path("app").display().to_string();
    let second = fleet
        .pulling(&["--instance", "app"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let status = || fleet.run(&["status", "--instance", "app"]).ok();
    wait_for("the second instance's start", || {
        status().stdout.contains("Running")
    });
    fleet
        .pull(&["--instance", "third", "--deadline", "1s"])
        .exits(13)
        .says("waiting for another instance");
    fleet.remove("out/wait");
    finish(first).ok();
    finish(second).ok();
    status().says(&commit[..10]);
    fleet
        .run(&["status", "--instance", "security"])
        .ok()
        .never_says(&commit[..10]);
    fleet.run(&["status", "--instance", "../up"]).exits(2);
}

#[test]
fn a_handler_survives_a_kill_and_runs_with_current_variables() {
    let fleet = lingering();
    fleet.push(&notifying("old", WAITING_TASK));
    let mut first = fleet.start(&[]);
    first.kill().unwrap();
    first.wait().unwrap();
    fleet.remove("out/wait");
    fleet.commit_in(
        "origin",
        &[
            ("local.yml", &notifying("new", "")),
            ("other.yml", &versioned("v1").replace("Main", "Other")),
        ],
    );
    fleet.pull(&["--check"]).ok();
    fleet.pull(&["other.yml"]).ok();
    fleet.run(&["status"]).ok().says("handler 'restart'");
    assert_eq!(fleet.out("restarts"), "");
    fleet.pull(&[]).ok();
    fleet.pull(&[]).ok();
    assert_eq!(fleet.out("restarts"), "new\n");
}

#[test]
fn a_handler_survives_a_failure_and_is_dropped_once_it_has_vanished() {
    let fleet = Fleet::new();
    fleet.push(&notifying("one", "- command: test -e {{ out }}/healthy"));
    fleet.pull(&[]).exits(2);
    fleet.write("out/healthy", "");
    fleet.pull(&[]).ok();
    assert_eq!(fleet.out("restarts"), "one\n");
    for file in &["out/conf", "out/healthy"] {
        fleet.remove(file);
    }
    fleet.pull(&[]).exits(2);
    fleet.push(&versioned("v2"));
    fleet.pull(&[]).ok().says("restart");
    fleet.pull(&[]).ok().never_says("restart");
}

#[test]
fn a_change_that_changed_when_denies_notifies_nobody() {
    let fleet = Fleet::new();
    fleet.push(&play(
        "tasks:\n- command: 'true'\n  changed_when: false\n  notify: restart\nhandlers:\n- name: restart\n  fail:",
    ));
    fleet.pull(&[]).ok();
    fleet.pull(&[]).ok();
}

#[test]
fn after_a_kill_at_any_moment_the_next_run_needs_no_help() {
    let mut fleet = Fleet::new();
    let _server = Server::git(&mut fleet);
    fleet.commit_in("origin", &[("local.yml", &play(
        "tasks:\n- copy: {src: 'files/{{ item }}', dest: '{{ out }}/{{ item }}'}\n  loop: [a, b, c]\n  notify: load\n\
         handlers:\n- name: load\n  copy: {src: '{{ out }}/c', dest: '{{ out }}/loaded', remote_src: true}",
    ))]);
    let mut span = Duration::from_millis(100);
    let mut seed = 1_u64;
    let mut kills = 0;
    for round in 0.. {
        let text = format!("round {round}");
        fleet.commit_in(
            "origin",
            &["files/a", "files/b", "files/c"].map(|name| (name, text.as_str())),
        );
        if round % 20 == 0 {
            fleet.remove("state");
        }
        // Several times, so that the run which mends is itself killed.
        for _ in 0..3 {
            seed = seed
                .wrapping_mul(6364136223846793005)
                .wrapping_add(1442695040888963407);
            let mut run = fleet
                .pulling(&[])
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            std::thread::sleep(span.mul_f64((seed >> 40) as f64 / f64::from(1 << 24)));
            run.kill().unwrap();
            // The span follows the length of a run on this machine, so that nearly every kill lands.
            match run.wait().unwrap().code() {
                None => (kills, span) = (kills + 1, span.mul_f64(1.03)),
                Some(code) => (_, span) = (assert_eq!(code, 0), span.mul_f64(0.88)),
            }
        }
        fleet.pull(&[]).ok();
        assert_eq!(
            ["a", "b", "c", "loaded"].map(|name| fleet.out(name)),
            [text.as_str(); 4]
        );
        assert_eq!(
            list(&fleet.path("out")).len(),
            4,
            "a half-written file was left"
        );
        if kills >= 200 {
            break;
        }
    }
}

#[test]
fn the_deadline_and_sigterm_end_a_task_and_its_children() {
    let fleet = lingering();
    fleet.pull(&["--deadline", "3s"]).exits(13).says("deadline");
    let run = fleet.start(&[]);
    kill(Pid::from_raw(run.id() as i32), Signal::SIGTERM).unwrap();
    finish(run).exits(13).says("SIGTERM");
    assert!(!is_running(&fleet.out("pid")));
    assert!(
        fleet.json("status")["message"]
            .as_str()
            .unwrap()
            .contains("Linger")
    );
    assert_eq!(fleet.outcomes(), ["interrupted", "interrupted"]);
}

#[test]
fn a_commit_that_does_not_parse_leaves_the_last_one_in_force() {
    let fleet = Fleet::new();
    let good = fleet.push(&versioned("good"));
    fleet.pull(&[]).ok();
    for flaw in ["  - [", "  - no_such_module: {}"] {
        let bad = fleet.push(&format!("{}{flaw}\n", versioned("bad")));
        fleet.remove("out/version");
        fleet
            .pull(&[])
            .exits(4)
            .says("local.yml")
            .says("falling back");
        let status = fleet.json("status");
        assert_eq!(
            (fleet.out("version"), &status["commit"], &status["rejected"]),
            ("good".into(), &good.clone().into(), &bad.into())
        );
    }
    fleet.remove("out");
    fleet.pull(&[]).exits(2);
    fleet.write("out/version", "");
    fleet.push(&format!("{}  - fail:\n", versioned("half")));
    fleet.pull(&[]).exits(2).never_says("falling back");
    assert_eq!(fleet.out("version"), "half");
    fleet.push(&versioned("mended"));
    fleet.pull(&[]).ok();
}

#[test]
fn damage_to_the_checkout_the_objects_or_the_state_is_repaired() {
    let mut fleet = Fleet::new();
    let _server = Server::git(&mut fleet);
    fleet.commit_in(
        "origin",
        &[
            ("bin/tool", "#!/bin/sh\n"),
            ("group_vars/all.yml", "word: good"),
        ],
    );
    fleet.chmod("origin/bin/tool", 0o755);
    std::os::unix::fs::symlink("bin/tool", fleet.path("origin/link")).unwrap();
    fleet.push(&versioned("{{ word }}"));
    fleet.git(&["tag", "v1"]);
    fleet.pull(&["-C", "v1"]).ok();
    for damage in [
        "cd checkout; cp -p group_vars/all.yml ../was; echo -n 'word: evil' > group_vars/all.yml; touch -r ../was group_vars/all.yml",
        "cd checkout; mkdir host_vars; echo 'word: stray' > host_vars/localhost.yml; chmod 644 bin/tool; mkfifo pipe",
        "cd checkout; rm -r bin link; ln -s ../../out bin; echo text > link; touch .git/index.lock",
        "rm -r checkout/.git; echo nonsense > checkout/.git",
        "chmod u+w git/*/objects/pack/*; truncate -s 100 git/*/objects/pack/*.pack",
        "chmod u+w git/*/objects/pack/*; truncate -s 10 git/*/objects/pack/*.idx",
        "for file in git/*/config git/*/HEAD git/*/refs/*; do echo '[[' > $file; done",
        "rm -r git",
        "echo '{\"format\": 1, \"appl' > state.json; head -c 99 /dev/urandom | tee -a history.jsonl >> lock",
    ] {
        Ran::of(
            fleet
                .command("sh")
                .args(["-ec", damage])
                .current_dir(fleet.path("state")),
        )
        .ok();
        fleet.remove("out/version");
        fleet.pull(&["-C", "v1"]).ok();
        assert_eq!(
            (fleet.out("version"), list(&fleet.path("out")).len()),
            ("good".into(), 1),
            "{damage}"
        );
        Ran::of(fleet.command("diff").args([
            "-r",
            "--no-dereference",
            "-x",
            ".git",
            "origin",
            "state/checkout",
        ]))
        .ok();
        assert_eq!(
            fleet.git_in("state/checkout", &["status", "--short"]),
            "",
            "{damage}"
        );
    }
    fleet.push(&versioned("moved"));
    fleet.git(&["tag", "-f", "v1"]);
    fleet.pull(&["-C", "v1"]).exits(11);
    fleet
        .write("state/state.json", "")
        .write("state/state.copy.json", "");
    fleet.pull(&["-C", "v1"]).ok().says("started anew");
}

#[test]
fn state_of_a_newer_format_is_refused_and_left_alone() {
    let fleet = Fleet::new();
    fleet.release("v1");
    let newer = r#"{"format": 2, "applied": "of another shape"}"#;
    fleet.write("state/state.json", newer);
    fleet.pull(&[]).exits(1).says("upgrade haler");
    fleet.run(&["status"]).exits(1);
    assert_eq!(
        (fleet.read("state/state.json"), fleet.out("version")),
        (newer.into(), "".into())
    );
}

#[test]
fn a_thousand_runs_do_not_outgrow_the_retention() {
    let fleet = Fleet::new();
    for release in 0..30 {
        fleet.push(&versioned(&format!("release {release}")));
        fleet.pull(&[]).ok();
    }
    let success = fleet.json("status")["last_success"].clone();
    fleet.run(&["pause", "--reason", &"long ".repeat(50)]).ok();
    for _ in 30..1000 {
        drop(fleet.pull(&[]).ok());
    }
    let size = |name: &str| std::fs::metadata(fleet.path(name)).unwrap().len();
    assert!(size("state/history.jsonl") < 130 << 10 && size("state/state.json") < 16 << 10);
    assert!(list(&list(&fleet.path("state/git"))[0].join("objects/pack")).len() < 2 * 24);
    assert_eq!(fleet.json("status")["last_success"], success);
    assert!(fleet.outcomes().len() > 100);
}

#[test]
fn a_full_disk_is_a_clear_error_and_leaves_files_and_state_whole() {
    if !has_namespaces() {
        return;
    }
    let fleet = Fleet::new();
    fleet.release("v1");
    fleet.push(&versioned("v2"));
    let script = r#"mkdir disk && mount -t tmpfs -o size=1m none disk && mkdir disk/out || exit
        pull() { "$0" pull -U origin -e out=$PWD/disk/out --state-dir disk/state "$@" >> log 2>&1; echo $? $(cat disk/out/version); }
        pull -C v1; rm disk/state/reserve; cat /dev/zero > disk/filler; pull -C v1; pull -C main; rm disk/filler; pull -C main"#;
    let ran = Ran::of(
        fleet
            .command("unshare")
            .args(["-rm", "sh", "-c", script, HALER]),
    )
    .ok();
    assert_eq!(
        ran.stdout,
        "0 v1\n0 v1\n10 v1\n0 v2\n",
        "{}",
        fleet.read("log")
    );
    assert!(
        fleet.read("log").contains("No space left on device")
            && !fleet.read("log").contains("damaged")
    );
}

#[test]
fn a_reboot_ends_the_run_and_cannot_loop() {
    let fleet = Fleet::new();
    let script = format!(
        "#!/bin/sh\ncd {}; test ! -e out/broken && {HALER} status --state-dir state >> out/reboots\n",
        fleet.root().display()
    );
    fleet
        .write("bin/shutdown", script)
        .chmod("bin/shutdown", 0o755)
        .write("out/broken", "");
    let reboot = format!(
        "tasks:\n  - reboot: {{search_paths: [{}]}}",
        fleet.path("bin").display()
    );
    let release = |version: &str| fleet.push(&versioned(version).replace("tasks:", &reboot));
    let reboots = || fleet.out("reboots").matches("ok: rebooting").count();
    release("v1");
    fleet.pull(&["--check"]).ok().says("changed=2");
    fleet.pull(&[]).exits(1).says("cannot reboot");
    fleet.remove("out/broken");
    fleet.pull(&["-o"]).ok();
    assert_eq!((reboots(), fleet.out("version")), (1, "".into()));
    fleet.pull(&["-o"]).ok();
    fleet.pull(&[]).ok().says("changed=0");
    assert_eq!((reboots(), fleet.out("version")), (1, "v1".into()));
    for (version, code) in [("v2", 0), ("v3", 0), ("v4", 2)] {
        release(version);
        fleet.pull(&[]).exits(code);
    }
    assert_eq!(reboots(), 3);
}

#[test]
fn a_task_that_is_stuck_inside_haler_does_not_keep_the_lock() {
    let fleet = Fleet::new();
    fleet.sh("mkfifo out/pipe");
    fleet.push(&play("tasks:\n- slurp: {src: '{{ out }}/pipe'}"));
    fleet.pull(&["--deadline", "2s"]).exits(13);
    fleet.push(&versioned("next"));
    fleet.pull(&[]).ok();
}

/// The node's `/var/lib` is an empty one of the test's own, and its dpkg a script.
#[test]
fn an_interrupted_dpkg_is_mended_by_the_next_run() {
    if !has_namespaces() {
        return;
    }
    let fleet = Fleet::new();
    fleet.push(&play("tasks: []"));
    let dpkg = format!(
        "#!/bin/sh\necho \"$@\" >> {}; rm /var/lib/dpkg/updates/0000\n",
        fleet.path("out/dpkg").display()
    );
    fleet.write("bin/dpkg", dpkg).chmod("bin/dpkg", 0o755);
    let script = r#"mount -t tmpfs none /var/lib; mkdir -p /var/lib/dpkg/updates; touch /var/lib/dpkg/updates/0000
        PATH=$PWD/bin:$PATH; "$0" pull -U origin --check; test ! -e out/dpkg; "$0" pull -U origin; "$0" pull -U origin"#;
    Ran::of(
        fleet
            .command("unshare")
            .args(["-rm", "sh", "-ec", script, HALER]),
    )
    .ok()
    .says("dpkg had been interrupted");
    assert_eq!(
        fleet.out("dpkg"),
        "--force-confdef --force-confold --configure -a\n"
    );
}
