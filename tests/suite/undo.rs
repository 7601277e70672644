//! `haler rollback` and `--atomic`.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use haler::internals::own::list;
use proptest::prelude::*;

use crate::machine::Machine;
use crate::modules::cases::{DEBS, INIT_SCRIPT};
use crate::origin::{Fleet, WAITING_TASK, play, versioned};
use crate::sandbox::{Ran, has_machines, has_program, seeded};

/// All that an undo must bring back.
fn describe(path: &Path) -> Vec<String> {
    let file = path.symlink_metadata().unwrap();
    let content = if file.is_symlink() {
        format!("-> {:?}", path.read_link().unwrap())
    } else {
        format!(
            "{:?}",
            std::fs::read(path)
                .ok()
                .map(|bytes| (bytes, file.modified().unwrap()))
        )
    };
    let xattrs: Vec<_> = xattr::list(path)
        .into_iter()
        .flatten()
        .map(|name| (xattr::get(path, &name).unwrap(), name))
        .collect();
    let own = format!(
        "{path:?} {:o} {}:{} {xattrs:?} {content}",
        file.mode(),
        file.uid(),
        file.gid()
    );
    let inner = if file.is_dir() {
        list(path)
    } else {
        Vec::new()
    };
    [own]
        .into_iter()
        .chain(inner.iter().flat_map(|path| describe(path)))
        .collect()
}

fn furnished() -> Fleet {
    let fleet = Fleet::new();
    fleet
        .write("out/a", "first\n")
        .write("out/b", "second\n")
        .write("out/d/a", "third\n")
        .write("out/d/e/b", [0, 255]);
    for number in 0..16 {
        _ = fleet.write(&format!("out/d/e/{number}"), "one of many");
    }
    fleet.chmod("out/b", 0o4750).chmod("out/d/e", 0o2775);
    std::fs::write(
        fleet
            .path("out/d")
            .join(std::ffi::OsStr::from_bytes(b"caf\xe9")),
        "latin",
    )
    .unwrap();
    std::os::unix::fs::symlink("d/a", fleet.path("out/l")).unwrap();
    let _ = xattr::set(fleet.path("out/d/a"), "user.note", b"kept");
    if nix::unistd::geteuid().is_root() {
        std::os::unix::fs::chown(fleet.path("out/d/a"), Some(12), Some(34)).unwrap();
    }
    fleet
}

/// A config file, a handler that logs what it loads, and then `rest`.
fn service(word: &str, rest: &str) -> String {
    play(&format!(
        "vars: {{word: {word}}}\ntasks:\n- name: Configure\n  copy: {{content: '{{{{ word }}}}', dest: '{{{{ out }}}}/conf'}}\n  notify: load\n{rest}\n\
         handlers:\n- name: load\n  shell: echo {{{{ word }}}}=$(cat {{{{ out }}}}/conf) >> {{{{ out }}}}/../loads\n  changed_when: false"
    ))
}

fn task() -> impl Strategy<Value = String> {
    let path = prop::sample::select(
        &[
            "a", "b", "l", "n", "d", "d/a", "d/e", "d/e/b", "d/n", "n/n/n",
        ][..],
    );
    let action = prop::sample::select(
        &[
            "copy: {dest: PATH, content: new}",
            "copy: {dest: PATH, content: newer, mode: '0600', backup: true}",
            "copy: {dest: PATH, src: local.yml}",
            "lineinfile: {path: PATH, line: added, create: true}",
            "file: {path: PATH, state: absent}",
            "file: {path: PATH, state: directory, mode: '0750'}",
            "file: {path: PATH, state: directory, mode: 'go-rwx', recurse: true}",
            "file: {path: PATH, state: touch}",
            "file: {path: PATH, mode: '0741'}",
            "file: {path: PATH, state: link, src: b, force: true, follow: false}",
        ][..],
    );
    (action, path).prop_map(|(action, path)| {
        format!(
            "- {}\n  ignore_errors: true\n",
            action.replace("PATH", &format!("'{{{{ out }}}}/{path}'"))
        )
    })
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn any_run_ended_anywhere_is_undone_exactly(tasks in prop::collection::vec(task(), 1..14), ending in 0..4, moment in 0.0..1.0) {
        let fleet = furnished();
        let start = describe(&fleet.path("out"));
        let mut tasks = tasks;
        if ending == 1 {
            tasks.insert((moment * tasks.len() as f64) as usize + 1, "- fail:\n".into());
        }
        fleet.push(&play(&format!("tasks:\n- copy: {{dest: '{{{{ out }}}}/begun', content: x}}\n{}- fail:", tasks.concat())));
        match ending {
            0 => {
                fleet.pull(&[]).exits(2);
                let changed = describe(&fleet.path("out"));
                fleet.run(&["rollback", "--check"]).ok();
                prop_assert_eq!(describe(&fleet.path("out")), changed);
                fleet.run(&["rollback"]).ok();
            }
            1 => drop(fleet.pull(&["--atomic"]).exits(2).never_says("not undone")),
            _ => {
                // The kill falls in the run, or in the undo that follows its failure.
                let mut run = fleet.pulling(&["--atomic"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
                while !fleet.path("out/begun").exists() && run.try_wait().unwrap().is_none() {
                    std::thread::sleep(Duration::from_micros(200));
                }
                std::thread::sleep(Duration::from_millis(5 * tasks.len() as u64).mul_f64(moment));
                run.kill().unwrap();
                run.wait().unwrap();
                fleet.push(&play("tasks: []"));
                fleet.pull(&[]).ok().never_says("not undone");
            }
        }
        prop_assert_eq!(describe(&fleet.path("out")), start);
    }
}

#[test]
fn rollback_runs_handlers_by_the_previous_commit_and_holds_the_new_one_back() {
    let fleet = Fleet::new();
    let good = fleet.push(&service("good", ""));
    fleet.pull(&[]).ok();
    fleet.push(&service("bad", ""));
    fleet.pull(&[]).ok();
    fleet.commit_in("origin", &[("README", "changes nothing on the node")]);
    fleet.pull(&[]).ok();
    assert_eq!(
        (
            list(&fleet.path("state/journal")).len(),
            fleet.mode("state/journal")
        ),
        (2, 0o700)
    );
    fleet
        .run(&["rollback", "--check"])
        .ok()
        .says("would undo")
        .says("would run the handler 'load'");
    assert_eq!(fleet.out("conf"), "bad");
    fleet.run(&["rollback"]).ok();
    assert_eq!(fleet.read("loads"), "good=good\nbad=bad\ngood=good\n");

    fleet.remove("out/conf");
    fleet.pull(&[]).ok().says("Held back");
    let status = fleet.json("status");
    assert_eq!(
        (fleet.out("conf"), &status["commit"], &status["outcome"]),
        ("good".into(), &good.into(), &"held".into())
    );
    fleet.run(&["resume"]).ok();
    fleet.pull(&[]).ok();
    assert_eq!(fleet.out("conf"), "bad");
    fleet.run(&["rollback"]).ok();
    fleet.push(&service("mended", ""));
    fleet.pull(&[]).ok();
    assert_eq!(
        (fleet.out("conf"), fleet.json("status")["held"].is_null()),
        ("mended".into(), true)
    );
}

#[test]
fn rollback_leaves_later_work_alone_and_lists_what_it_cannot_undo() {
    let fleet = Fleet::new();
    fleet.run(&["rollback"]).exits(1).says("no run to undo");
    fleet.push(&play(
        "tasks:\n- file: {path: '{{ out }}/folder', state: directory}\n\
         - copy: {content: x, dest: '{{ out }}/{{ item }}'}\n  loop: [edited, untouched, folder/own]\n\
         - {name: Migrate, command: 'true'}\n- {name: Look, command: 'true', changed_when: false}",
    ));
    fleet.pull(&[]).ok();
    fleet
        .write("out/edited", "y")
        .write("out/folder/theirs", "z");
    for flags in [&["rollback", "--check"][..], &["rollback"]] {
        let ran = fleet
            .run(flags)
            .exits(3)
            .says("edited has been changed since")
            .says("folder has gained files");
        ran.says("not undone: Migrate (local.yml:")
            .never_says("Look");
    }
    assert_eq!(
        ["edited", "untouched", "folder/own", "folder/theirs"].map(|name| fleet.out(name)),
        ["y", "", "", "z"]
    );
    fleet.pull(&[]).ok().says("Held back");
    assert_eq!(fleet.out("untouched"), "");
}

#[test]
fn a_run_that_changes_nothing_writes_no_journal_and_old_ones_are_pruned() {
    let fleet = Fleet::new();
    fleet.push(&play("tasks:\n- command: 'true'\n  changed_when: false"));
    fleet.pull(&[]).ok();
    assert!(!fleet.path("state/journal").exists());
    fleet.push(&versioned("{{ number }}"));
    for number in 0..23 {
        drop(fleet.pull(&["-e", &format!("number={number}")]).ok());
    }
    let journals = list(&fleet.path("state/journal"));
    assert_eq!(journals.len(), 20);
    Ran::of(
        fleet
            .command("touch")
            .args(["-d", "40 days ago"])
            .arg(journals[0].join("log")),
    )
    .ok();
    fleet.pull(&["-e", "number=22"]).ok();
    assert_eq!(list(&fleet.path("state/journal")), journals[1..]);
    std::fs::write(journals[19].join("log"), "{\"format\": 3}\n").unwrap();
    fleet.run(&["rollback"]).exits(1).says("upgrade haler");
}

#[test]
fn atomic_undoes_a_failed_health_check_and_tries_again_with_back_off() {
    let fleet = Fleet::new();
    fleet.push(&service("good", ""));
    fleet.pull(&["--atomic"]).ok();
    fleet.push(&service(
        "new",
        "- meta: flush_handlers\n- assert: {that: \"(out ~ '/healthy') is exists\"}",
    ));
    let codes: Vec<_> = (0..7)
        .map(|_| {
            (
                fleet.pull(&["--atomic"]).code,
                assert_eq!(fleet.out("conf"), "good"),
            )
                .0
        })
        .collect();
    assert_eq!(codes, [2, 2, 0, 2, 0, 0, 0]);
    assert_eq!(
        fleet.read("loads"),
        format!("good=good\n{}", "new=new\ngood=good\n".repeat(3))
    );
    fleet.write("out/healthy", "");
    fleet.pull(&["--atomic"]).ok();
    assert_eq!(
        (fleet.out("conf"), fleet.json("status")["held"].is_null()),
        ("new".into(), true)
    );
}

#[test]
fn atomic_undoes_a_run_that_was_ended_or_killed() {
    let fleet = Fleet::new();
    fleet.push(&service("good", ""));
    fleet.pull(&["--atomic"]).ok();
    fleet.write("out/wait", "");
    fleet.push(&service("slow", WAITING_TASK));
    fleet.pull(&["--atomic", "--deadline", "3s"]).exits(13);
    assert_eq!(fleet.out("conf"), "good");
    let mut run = fleet.start(&["--atomic"]);
    run.kill().unwrap();
    run.wait().unwrap();
    assert_eq!(fleet.out("conf"), "slow");
    fleet
        .pull(&["--atomic"])
        .ok()
        .says("has been undone")
        .says("Held back");
    assert_eq!(
        (fleet.out("conf"), fleet.read("loads").contains("slow")),
        ("good".into(), false)
    );
}

/// These were written by the first release. Every later one must read them.
#[test]
fn state_and_history_of_format_1_still_open() {
    let fleet = Fleet::new();
    let commit = fleet.push(&service("kept", ""));
    fleet.pull(&[]).ok();
    let fill = |text: &str| {
        text.replace("ROOT", fleet.root().to_str().unwrap())
            .replace("COMMIT", &commit)
    };
    fleet.write(
        "state/state.json",
        fill(include_str!("../data/format-1/state.json")),
    );
    fleet.write(
        "state/history.jsonl",
        fill(include_str!("../data/format-1/history.jsonl")),
    );
    fleet
        .run(&["status"])
        .ok()
        .says("2025-03-04T05:06:07Z")
        .says("handler 'load'");
    fleet.pull(&[]).ok();
    assert_eq!(fleet.read("loads"), "kept=kept\nkept=kept\n");
}

/// A machine as the first release left it after these tasks, with the journal that it wrote.
fn machine_with_journal_of_format_1() -> Machine {
    let machine = Machine::new();
    machine.sh(DEBS);
    machine
        .sh("useradd ann; echo old >/srv/conf; chmod 640 /srv/conf; mkdir -p /srv/tree/sub; echo a >/srv/tree/sub/a");
    machine.release(&[
        "copy: {content: new, dest: /srv/conf}",
        "file: {path: /srv/tree, state: absent}",
        "apt: {name: tool}",
        "cron: {name: own, user: ann, job: own}",
        "user: {name: ann, groups: adm, append: true, create_home: false}",
        "iptables: {chain: INPUT, jump: ACCEPT}",
    ]);
    machine.run("haler pull").ok();
    machine.fleet.write(
        "state/journal/00000001/log",
        include_str!("../data/format-1/journal/log"),
    );
    machine.fleet.write(
        "state/journal/00000001/contents",
        include_str!("../data/format-1/journal/contents"),
    );
    machine
}

#[test]
fn a_journal_of_format_1_opens_and_its_unguarded_steps_do_not_run() {
    if !has_machines() || !has_program("crontab") || !has_program("iptables") {
        return;
    }
    let machine = machine_with_journal_of_format_1();
    machine.sh("mkdir /var/lib/tool; echo rows >/var/lib/tool/data; usermod -aG sudo ann; iptables -N LATER");
    machine.sh("{ crontab -u ann -l; echo '@daily later'; } | crontab -u ann -");
    let rollback = machine
        .run("haler rollback")
        .exits(3)
        .says("undone: the package tool")
        .says("undone: the package library");
    rollback
        .says("crontab: haler 0.1.0 recorded no way")
        .says("usermod: haler 0.1.0")
        .says("iptables: haler 0.1.0");
    let seen = "cat /srv/conf /srv/tree/sub/a /var/lib/tool/data; stat -c %a /srv/conf; dpkg-query -Wf '${db:Status-Status}\\n' tool
        id -nG ann; iptables -S LATER; crontab -u ann -l | tail -1";
    assert_eq!(
        machine.sh(seen),
        "old\na\nrows\n640\nconfig-files\nann adm sudo\n-N LATER\n@daily later\n"
    );

    let damaged = machine_with_journal_of_format_1();
    damaged.sh("sed -i s/old/odd/ state/journal/00000001/contents");
    damaged
        .run("haler rollback")
        .exits(3)
        .says("/srv/conf: the journal's copy is damaged");
    assert_eq!(damaged.sh("cat /srv/conf /srv/tree/sub/a"), "newa\n");
}

fn two_files() -> Fleet {
    let fleet = Fleet::new();
    fleet.push(&versioned("1"));
    fleet.pull(&[]).ok();
    fleet.write("out/a", "old a").write("out/b", "old b");
    fleet.push(&play(
        "tasks:\n- copy: {content: new, dest: '{{ out }}/{{ item }}'}\n  loop: [a, b]",
    ));
    fleet.pull(&[]).ok();
    fleet
}

#[test]
fn a_damaged_journal_restores_nothing_wrong_and_is_never_passed_over() {
    for damage in [
        "sed -i 's/old a/odd a/' contents",
        "truncate -s 2 contents",
        "rm contents",
        "rm log",
        ": >log",
        "sed -i 1s/commit/comm/ log; sed -i '1s/{/[/' log",
        "sed -i '2s/420/511/' log",
        "sed -i '2s/.\\{9\\}$//' log",
        "sed -i '4,$d' log",
    ] {
        let fleet = two_files();
        fleet.sh(&format!("cd state/journal/00000002; {damage}"));
        for _ in 0..2 {
            fleet.run(&["rollback"]).exits(3).says("not undone");
            assert!(
                ["old a", "new"].contains(&&*fleet.out("a")) && fleet.mode("out/a") == 0o644,
                "{damage}"
            );
            assert_eq!(fleet.out("version"), "1", "{damage}");
        }
        fleet.run(&["rollback", "--skip"]).ok();
        assert_eq!(fleet.out("version"), "", "{damage}");
    }
}

#[test]
fn what_a_rollback_leaves_can_be_tried_again() {
    let fleet = two_files();
    fleet.run(&["rollback", "--skip"]).exits(2);
    fleet.write("out/a", "by hand");
    fleet
        .run(&["rollback"])
        .exits(3)
        .says("The journal is kept");
    fleet.write("out/a", "new").write("out/b", "new");
    fleet.run(&["rollback"]).ok();
    assert_eq!(
        ["a", "b", "version"].map(|name| fleet.out(name)),
        ["old a", "new", "1"]
    );
}

#[test]
fn only_the_rollback_of_a_release_withdraws_it() {
    let fleet = Fleet::new();
    for tag in ["v1.0.0", "v1.1.0"] {
        fleet.release(tag);
        fleet.pull(&["-C", "v1.*"]).ok();
    }
    let correct = || {
        fleet.write("out/version", "drifted");
        fleet.pull(&["-C", "v1.*"]).ok();
    };
    correct();
    fleet
        .run(&["rollback"])
        .ok()
        .says("will still follow v1.1.0");
    assert_eq!(
        (fleet.out("version"), fleet.json("status")["held"].is_null()),
        ("drifted".into(), true)
    );
    correct();
    fleet
        .run(&["rollback", "--release", "--check"])
        .says("would follow v1.0.0");
    fleet
        .run(&["rollback", "--release"])
        .says("will follow v1.0.0");
    fleet.pull(&["-C", "v1.*"]).ok().says("Held back");
    assert_eq!(fleet.out("version"), "v1.0.0");
}

#[test]
fn atomic_goes_on_enforcing_a_commit_that_has_converged() {
    let fleet = Fleet::new();
    fleet.push(&service(
        "good",
        "- assert: {that: \"(out ~ '/outage') is not exists\"}",
    ));
    fleet.pull(&["--atomic"]).ok();
    fleet.write("out/outage", "");
    for _ in 0..4 {
        fleet.write("out/conf", "drifted");
        fleet.pull(&["--atomic"]).exits(2);
        assert_eq!(
            (fleet.out("conf"), fleet.json("status")["held"].is_null()),
            ("good".into(), true)
        );
    }
}

#[test]
fn an_edit_just_after_a_kill_is_later_work() {
    let fleet = Fleet::new();
    fleet.write("out/conf", "old").write("out/wait", "");
    let validate =
        "sh -c 'echo $$ >{{ out }}/pid; while test -e {{ out }}/wait; do sleep 0.02; done' %s";
    fleet.push(&play(&format!(
        "tasks:\n- copy: {{content: new, dest: '{{{{ out }}}}/conf', validate: \"{validate}\"}}"
    )));
    let mut run = fleet.start(&["--atomic"]);
    run.kill().unwrap();
    run.wait().unwrap();
    fleet.write("out/conf", "by hand");
    fleet.remove("out/wait");
    fleet.push(&play("tasks: []"));
    fleet
        .pull(&["--atomic"])
        .ok()
        .says("conf has been changed since");
    assert_eq!(fleet.out("conf"), "by hand");
}

#[test]
fn a_full_disk_stops_neither_a_cleanup_nor_an_undo_nor_the_next_fetch() {
    if !has_machines() {
        return;
    }
    let machine = Machine::new();
    machine.sh("mkdir state; mount -t tmpfs -o size=4m small state; mkdir state/app many; seq 1500 | (cd many; xargs -I. sh -c 'echo . >f.'); tar -cf many.tar many");
    let configure = |word: &str| format!("copy: {{content: {word}, dest: HOME/state/app/conf}}");
    machine.release(&[&configure("good")]);
    machine.sh("chmod 700 state; haler pull --atomic");
    machine.release(&[
        &configure("bad"),
        "unarchive: {src: HOME/many.tar, dest: HOME/state/app, remote_src: true}",
    ]);
    machine
        .run("haler pull --atomic")
        .exits(2)
        .says("No space left")
        .never_says("not undone");
    assert_eq!(machine.sh("cat state/app/*"), "good");

    machine.run("cat /dev/urandom >state/app/huge.log").exits(1);
    machine.release(&[
        "file: {path: HOME/state/app/huge.log, state: absent}",
        &configure("mended"),
    ]);
    machine.run("haler pull").ok();
    assert_eq!(
        machine.sh("cat state/app/*; test $(df -k --output=used state | tail -1) -lt 1000"),
        "mended"
    );
    machine
        .run("haler rollback")
        .exits(3)
        .says("huge.log: there was no room");
}

#[test]
fn holes_take_no_room_and_what_was_in_memory_stays_there() {
    if !has_machines() {
        return;
    }
    let machine = Machine::new();
    let sum = machine.sh("echo start >image; truncate -s 2G image; echo end >>image; echo in-memory-only >/run/key; tail -c9 image | cksum");
    machine.release(&[
        "file: {path: HOME/image, state: absent}",
        "copy: {content: other, dest: /run/key}",
        "copy: {content: \"{{ 'short-' ~ 'lived' }}\", dest: /srv/key}",
        "file: {path: /srv/key, state: absent}",
    ]);
    machine.sh("haler pull; test $(du -sk state/journal | cut -f1) -lt 200");
    // The sandbox itself may be in memory, and then so is the journal.
    machine.sh("! grep -r short-lived state; test $(stat -fc %T .) = tmpfs || ! grep -r in-memory-only state");
    machine.run("haler rollback").ok();
    assert_eq!(
        machine.sh("test $(du -k image | cut -f1) -lt 200; head -c6 image; cat /run/key; tail -c9 image | cksum"),
        format!("start\nin-memory-only\n{sum}")
    );
    assert!(!machine.sh("ls -A /run").contains("haler"));
}

#[test]
fn a_rollback_whose_handlers_cannot_be_loaded_is_partial() {
    let fleet = Fleet::new();
    fleet.write("vars.yml", "a: 1");
    for version in ["1", "2"] {
        fleet.push(&play(&format!(
            "tasks: [{{copy: {{dest: '{{{{ out }}}}/version', content: '{version}'}}, notify: load}}]\n\
             handlers: [{{name: load, debug: {{msg: loaded}}}}]"
        )));
        fleet.pull(&["-e", "@vars.yml"]).ok();
    }
    fleet.remove("vars.yml");
    fleet.run(&["rollback"]).exits(3).says("have not run");
    let status = fleet.json("status");
    assert_eq!(
        (fleet.out("version").as_str(), &status["outcome"]),
        ("1", &"partly_undone".into())
    );
    assert_eq!(status["pending_handlers"].as_array().unwrap().len(), 1);
}

#[test]
fn a_handler_that_only_the_undone_commit_has_still_runs_and_starts_no_stopped_service() {
    let fleet = Fleet::new();
    fleet.write("out/conf", "old");
    let first = fleet.push(&play("tasks: []"));
    fleet.pull(&[]).ok();
    fleet.push(&service("new", ""));
    fleet.pull(&[]).ok();
    fleet.run(&["rollback"]).ok();
    assert_eq!(fleet.read("loads"), "new=new\nnew=old\n");
    assert_eq!(
        fleet.git_in("state/checkout", &["rev-parse", "HEAD"]),
        first
    );

    if has_machines() {
        let machine = Machine::new();
        machine.sh(INIT_SCRIPT);
        machine.fleet.push(&play(
            "tasks: [{copy: {content: x, dest: /srv/conf}, notify: restart}]\n\
             handlers: [{name: restart, sysvinit: {name: own, state: restarted}}]",
        ));
        machine.sh("haler pull; test -e /run/own; haler rollback; test ! -e /run/own");
    }
}

#[test]
fn a_run_of_some_tags_does_not_turn_atomic_off() {
    let fleet = Fleet::new();
    fleet.push(&service("new", "- fail:\n- {ping: , tags: some}"));
    fleet.pull(&["--atomic", "-t", "some"]).ok();
    fleet.pull(&["--atomic"]).exits(2);
    assert_eq!(fleet.out("conf"), "");
}
