//! Broken releases, damaged files and loops: none may keep a fix from a node, or pass for a success.

use std::process::Stdio;

use crate::origin::{Fleet, WAITING_TASK, finish, is_running, play, versioned, wait_for};
use crate::sandbox::{HALER, Ran};

fn on_good_release() -> Fleet {
    let fleet = Fleet::new();
    fleet.push(&versioned("good"));
    fleet.pull(&[]).ok();
    fleet
}

#[track_caller]
fn falls_back(fleet: &Fleet, flags: &[&str]) -> Ran {
    fleet.write("out/version", "drifted");
    let ran = fleet.pull(flags);
    assert_eq!(
        (fleet.out("version").as_str(), ran.code != 0),
        ("good", true),
        "{}",
        ran.output()
    );
    assert_eq!(fleet.json("status")["stale"], true);
    ran
}

#[test]
fn any_failure_before_the_first_task_falls_back() {
    for damage in [
        "sed -i 's/hosts: all/hosts: alll/' local.yml",
        "sed -i 's/hosts: all/hosts: \"{{ unset }}\"/' local.yml",
        "sed -i 's/  tasks:/  vars_files: [gone.yml]\\n&/' local.yml",
        "sed -i 's/  tasks:/  roles: [gone]\\n&/' local.yml",
        "echo '- import_playbook: gone.yml' >>local.yml",
        "mv local.yml other.yml",
        "echo '[]' >local.yml",
        "printf '[defaults]\\ninventory = hosts\\n' >ansible.cfg; printf '#!/bin/sh\\nexit 1\\n' >hosts; chmod +x hosts",
    ] {
        let fleet = on_good_release();
        fleet.push(&versioned("next"));
        fleet.sh(&format!("cd origin; {damage}"));
        fleet.commit_in("origin", &[]);
        falls_back(&fleet, &[]);
        falls_back(&fleet, &[]);
    }
}

#[test]
fn a_crash_or_a_hang_in_loading_falls_back() {
    let inventory = |fleet: &Fleet, script: &str| {
        fleet
            .write("origin/hosts", format!("#!/bin/sh\n{script}\n"))
            .chmod("origin/hosts", 0o755);
        fleet.commit_in(
            "origin",
            &[("ansible.cfg", "[defaults]\ninventory = hosts\n")],
        );
    };
    let fleet = on_good_release();
    inventory(&fleet, "kill -ABRT $PPID; sleep 5");
    falls_back(&fleet, &[]).exits(4).says("haler crashed on it");
    inventory(&fleet, "sleep 60");
    falls_back(&fleet, &["--deadline", "4s"])
        .exits(4)
        .says("not done after 2s");
    assert!(!fleet.outcomes().contains(&"killed".into()));
    inventory(&fleet, "kill -KILL $PPID");
    fleet.pull(&[]).exits(-1);
    falls_back(&fleet, &[]).says("killed whenever it tries");
}

#[test]
fn the_fallback_is_the_last_revision_that_succeeded() {
    let fleet = on_good_release();
    for number in 0..10 {
        fleet.push(&format!("{}  - fail:\n", versioned(&number.to_string())));
        fleet.pull(&[]).exits(2);
    }
    fleet.sh("mv origin gone");
    falls_back(&fleet, &[]).exits(10);
}

#[test]
fn a_name_that_is_a_tag_and_a_branch_is_never_guessed() {
    let fleet = Fleet::new();
    fleet.push(&versioned("old"));
    fleet.git(&["branch", "stable"]);
    fleet.git(&["tag", "release"]);
    for name in ["stable", "release"] {
        fleet.pull(&["-C", name]).ok();
    }
    fleet.git(&["tag", "main"]);
    fleet.push(&versioned("new"));
    fleet.git(&["tag", "stable"]);
    fleet.git(&["branch", "release", "refs/heads/main"]);
    for (name, version) in [("stable", "old"), ("main", "new"), ("release", "old")] {
        fleet.pull(&["-C", name]).ok();
        assert_eq!(fleet.out("version"), version, "{name}");
    }
    fleet.remove("state");
    fleet
        .pull(&["-C", "stable"])
        .exits(10)
        .says("--checkout refs/heads/stable");
}

#[test]
fn a_broken_config_gives_way_to_the_last_that_worked() {
    let fleet = Fleet::new();
    fleet.push(&versioned("1"));
    let good =
        serde_json::json!({"url": fleet.url, "extra_vars": {"out": fleet.path("out")}}).to_string();
    let pull = || {
        Ran::of(
            fleet
                .node(&["pull"])
                .env("HALER_CONFIG", fleet.path("config.yml")),
        )
    };
    fleet.write("config.yml", &good);
    pull().ok();
    for (index, broken) in ["evn: prod", "deadline: soon", "env: \"prod", ""]
        .into_iter()
        .enumerate()
    {
        fleet.write("config.yml", broken);
        fleet.push(&versioned(&format!("fix {index}")));
        assert!(
            pull()
                .exits(2)
                .stderr
                .contains("using the last config that worked"),
            "{broken}"
        );
        assert_eq!(fleet.out("version"), format!("fix {index}"));
    }
    fleet.write("config.yml", &good);
    pull().ok();
}

#[test]
fn only_the_plays_of_the_node_need_their_secrets() {
    let fleet = Fleet::new();
    let sealed =
        haler::internals::vault::encrypt(b"db_password: made-up", b"db", None, None).unwrap();
    let plays = format!(
        "- {{hosts: db, roles: [db]}}\n- {{hosts: db, vars_files: [db.yml]}}\n{}",
        versioned("web")
    );
    fleet.commit_in(
        "origin",
        &[
            ("roles/db/vars/main.yml", &sealed),
            ("db.yml", &sealed),
            ("local.yml", &format!("{plays}# web\n")),
        ],
    );
    fleet.write("password", "web").chmod("password", 0o600);
    fleet
        .pull(&["--node-type", "db", "--vault-password-file", "password"])
        .exits(4)
        .says("roles/db/vars/main.yml");
    assert_eq!(fleet.out("version"), "");
    fleet
        .pull(&["--node-type", "web", "--vault-password-file", "password"])
        .ok();
    assert_eq!(fleet.out("version"), "web");
}

#[test]
fn what_a_run_stores_in_the_checkout_lasts() {
    let fleet = Fleet::new();
    let tasks = "tasks:\n- copy: {dest: '{{ out }}/password', content: \"{{ lookup('password', 'credentials/db') }}\"}";
    fleet.commit_in(
        "origin",
        &[("local.yml", &play(tasks)), ("credentials/README", "")],
    );
    fleet.pull(&[]).ok();
    fleet.write("state/checkout/stray", "");
    fleet.git(&["rm", "-q", "credentials/README"]);
    fleet.commit_in("origin", &[]);
    for flags in [&["--check"][..], &[], &[]] {
        fleet.pull(flags).ok().says("changed=0");
    }
    fleet.run(&["drift"]).ok();
    assert!(!fleet.path("state/checkout/stray").exists());
}

#[test]
fn a_pending_handler_is_not_confused_with_its_namesake() {
    let fleet = Fleet::new();
    let twin = |name: &str, more: &str| {
        play(&format!(
            "tasks: [{{copy: {{content: x, dest: '{{{{ out }}}}/{name}'}}, notify: restart}}{more}]\n\
             handlers: [{{name: restart, shell: 'echo {name} >>{{{{ out }}}}/restarts'}}]"
        ))
    };
    fleet.push(&(twin("first", "") + &twin("second", ", {command: 'test -e {{ out }}/healthy'}")));
    fleet.pull(&[]).exits(2);
    fleet.write("out/healthy", "");
    fleet.pull(&[]).ok();
    assert_eq!(fleet.out("restarts"), "first\nsecond\n");
}

#[test]
fn a_handler_that_ends_its_own_run_is_given_up() {
    let fleet = Fleet::new();
    fleet.push(&play(
        "tasks: [{copy: {content: x, dest: '{{ out }}/conf'}, notify: restart}]\n\
         handlers: [{name: restart, shell: 'kill $PPID; sleep 5'}]",
    ));
    let codes: Vec<_> = (0..6).map(|_| fleet.pull(&[]).code).collect();
    assert_eq!(codes, [13, 13, 13, 13, 0, 0]);
}

#[test]
fn a_task_and_its_temporary_file_do_not_outlive_a_killed_run() {
    let fleet = Fleet::new();
    fleet.write("out/wait", "");
    let validate = "sh -c 'echo $$ >{{ out }}/pid; sleep 60' %s";
    for tasks in [
        WAITING_TASK.to_owned(),
        format!("- copy: {{content: x, dest: '{{{{ out }}}}/conf', validate: \"{validate}\"}}"),
    ] {
        fleet.push(&play(&format!("tasks:\n{tasks}")));
        let mut run = fleet.start(&[]);
        run.kill().unwrap();
        run.wait().unwrap();
        wait_for("the task's end", || !is_running(&fleet.out("pid")));
    }
    fleet.push(&play("tasks: []"));
    fleet.pull(&[]).ok();
    assert_eq!(fleet.sh("ls -A out"), "pid\nwait\n");
}

#[test]
fn a_stuck_read_ends_with_its_timeout_or_is_named_at_the_deadline() {
    let fleet = Fleet::new();
    fleet.sh("mkfifo out/pipe");
    let stuck = "tasks:\n- name: Stuck\n  lineinfile: {path: '{{ out }}/pipe', line: x}";
    fleet.push(&play(&format!("{stuck}\n  timeout: 1")));
    fleet.pull(&[]).exits(2).says("Timed out after 1 second");
    fleet.push(&play(stuck));
    fleet.pull(&["--deadline", "2s"]).exits(13);
    let status = fleet.json("status");
    assert_eq!(
        (
            &status["exit_code"],
            status["message"].as_str().unwrap().contains("'Stuck'")
        ),
        (&13.into(), true)
    );
    fleet.push(&versioned("next"));
    fleet.pull(&[]).ok();
    assert_eq!(fleet.outcomes(), ["failed", "interrupted", "converged"]);
}

#[test]
fn a_damaged_pause_or_hold_fails_safe() {
    let fleet = on_good_release();
    fleet.push(&versioned("bad"));
    fleet.pull(&[]).ok();
    fleet.run(&["rollback"]).ok();
    fleet.write("state/hold.json", "{\"form");
    fleet.pull(&[]).ok().says("was damaged").says("Held back");
    assert_eq!(fleet.out("version"), "good");
    fleet.push(&versioned("mended"));
    fleet.write("state/pause.json", "");
    fleet.pull(&[]).ok().says("stays paused");
    fleet.run(&["resume"]).ok();
    fleet.pull(&[]).ok();
    assert_eq!(fleet.out("version"), "mended");
}

#[test]
fn haler_starts_in_128_megabytes_of_address_space() {
    let fleet = Fleet::new();
    fleet.push(&versioned("{{ 6 * 7 }}"));
    fleet.sh(&format!(
        "ulimit -v 131072; {HALER} pull -U origin --state-dir state -e out=$PWD/out"
    ));
    assert_eq!(fleet.out("version"), "42");
}

#[test]
fn nothing_passes_for_a_success_that_is_none() {
    let fleet = Fleet::new();
    fleet.push(&versioned("web"));
    fleet.pull(&["--check"]).ok();
    assert_eq!(fleet.json("status")["outcome"], "checked");
    assert!(fleet.pull(&["--node-type", "web"]).ok().stderr.is_empty());
    assert!(
        fleet
            .pull(&["--node-type", "wbe"])
            .ok()
            .stderr
            .contains("names the node type 'wbe'")
    );
    fleet.run(&["status"]).ok().says("'wbe'");
    fleet.push(&play("tasks: [{name: Doomed, fail: }]"));
    let stderr = fleet.pull(&[]).exits(2).stderr;
    assert!(
        stderr.lines().count() == 1 && stderr.contains("Doomed"),
        "{stderr}"
    );
    fleet
        .haler(&["install", "--root", "image", "-U", &fleet.url, "--check"])
        .ok()
        .says("Would install");
    assert!(!fleet.path("image").exists());
}

#[test]
fn meeting_the_lock_does_not_replace_the_last_result() {
    let fleet = on_good_release();
    fleet.write("out/wait", "");
    fleet.push(&play(&format!("tasks:\n{WAITING_TASK}")));
    let run = fleet.start(&[]);
    let second = fleet
        .pulling(&["--metrics-file", "metrics"])
        .stderr(Stdio::null())
        .status()
        .unwrap();
    assert_eq!(
        (second.code(), &fleet.json("status")["outcome"]),
        (Some(12), &"converged".into())
    );
    assert!(!fleet.path("metrics").exists());
    fleet.remove("out/wait");
    finish(run).ok();
}

#[test]
fn a_file_that_a_task_left_in_the_checkout_does_not_keep_later_commits_from_loading() {
    let fleet = Fleet::new();
    fleet.write("origin/group_vars/all/own.yml", "own: 1\n");
    fleet.push(&play(
        "tasks:\n- copy: {dest: '{{ playbook_dir }}/group_vars/all/made.yml', content: 'a: [', force: false}",
    ));
    fleet.pull(&[]).ok();
    fleet.push(&versioned("mended"));
    fleet
        .pull(&[])
        .ok()
        .says("haler-rescued/group_vars/all/made.yml");
    assert_eq!(fleet.out("version"), "mended");
}
