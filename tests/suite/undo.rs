//! `haler rollback` and `--atomic`.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use haler::system::own::list;
use proptest::prelude::*;

use crate::origin::{Fleet, WAITING_TASK, play, versioned};
use crate::sandbox::{Ran, seeded};

/// All that an undo must bring back.
fn describe(path: &Path) -> Vec<String> {
    let file = path.symlink_metadata().unwrap();
    let content = match file.is_symlink() {
        true => format!("-> {:?}", path.read_link().unwrap()),
        false => format!("{:?}", std::fs::read(path).ok().map(|bytes| (bytes, file.modified().unwrap()))),
    };
    let xattrs: Vec<_> =
        xattr::list(path).into_iter().flatten().map(|name| (xattr::get(path, &name).unwrap(), name)).collect();
    let own = format!("{path:?} {:o} {}:{} {xattrs:?} {content}", file.mode(), file.uid(), file.gid());
    let inner = if file.is_dir() { list(path) } else { Vec::new() };
    [own].into_iter().chain(inner.iter().flat_map(|path| describe(path))).collect()
}

fn furnished() -> Fleet {
    let fleet = Fleet::new();
    fleet.write("out/a", "first\n").write("out/b", "second\n").write("out/d/a", "third\n").write("out/d/e/b", [0, 255]);
    (0..16).for_each(|number| _ = fleet.write(&format!("out/d/e/{number}"), "one of many"));
    fleet.chmod("out/b", 0o4750).chmod("out/d/e", 0o2775);
    std::fs::write(fleet.path("out/d").join(std::ffi::OsStr::from_bytes(b"caf\xe9")), "latin").unwrap();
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
    let path = prop::sample::select(&["a", "b", "l", "n", "d", "d/a", "d/e", "d/e/b", "d/n", "n/n/n"][..]);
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
        format!("- {}\n  ignore_errors: true\n", action.replace("PATH", &format!("'{{{{ out }}}}/{path}'")))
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
    assert_eq!((list(&fleet.path("state/journal")).len(), fleet.mode("state/journal")), (2, 0o700));
    fleet.run(&["rollback", "--check"]).ok().says("would undo").says("would run the handler 'load'");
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
    assert_eq!((fleet.out("conf"), fleet.json("status")["held"].is_null()), ("mended".into(), true));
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
    fleet.write("out/edited", "y").write("out/folder/theirs", "z");
    for flags in [&["rollback", "--check"][..], &["rollback"]] {
        let ran = fleet.run(flags).exits(3).says("edited has been changed since").says("folder has gained files");
        ran.says("not undone: Migrate (local.yml:").never_says("Look");
    }
    assert_eq!(["edited", "untouched", "folder/own", "folder/theirs"].map(|name| fleet.out(name)), ["y", "", "", "z"]);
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
    (0..23).for_each(|number| drop(fleet.pull(&["-e", &format!("number={number}")]).ok()));
    let journals = list(&fleet.path("state/journal"));
    assert_eq!(journals.len(), 20);
    Ran::of(fleet.command("touch").args(["-d", "40 days ago"]).arg(journals[0].join("log"))).ok();
    fleet.pull(&["-e", "number=22"]).ok();
    assert_eq!(list(&fleet.path("state/journal")), journals[1..]);
    std::fs::write(journals[19].join("log"), "{\"format\": 2}\n").unwrap();
    fleet.run(&["rollback"]).exits(1).says("upgrade haler");
}

#[test]
fn atomic_undoes_a_failed_health_check_and_tries_again_with_back_off() {
    let fleet = Fleet::new();
    fleet.push(&service("good", ""));
    fleet.pull(&["--atomic"]).ok();
    fleet.push(&service("new", "- meta: flush_handlers\n- assert: {that: \"(out ~ '/healthy') is exists\"}"));
    let codes: Vec<_> =
        (0..7).map(|_| (fleet.pull(&["--atomic"]).code, assert_eq!(fleet.out("conf"), "good")).0).collect();
    assert_eq!(codes, [2, 2, 0, 2, 0, 0, 0]);
    assert_eq!(fleet.read("loads"), format!("good=good\n{}", "new=new\ngood=good\n".repeat(3)));
    fleet.write("out/healthy", "");
    fleet.pull(&["--atomic"]).ok();
    assert_eq!((fleet.out("conf"), fleet.json("status")["held"].is_null()), ("new".into(), true));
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
    fleet.pull(&["--atomic"]).ok().says("has been undone").says("Held back");
    assert_eq!((fleet.out("conf"), fleet.read("loads").contains("slow")), ("good".into(), false));
}

/// These were written by the first release. Every later one must read them.
#[test]
fn state_and_journals_of_format_1_still_open() {
    let fleet = Fleet::new();
    let commit = fleet.push(&service("kept", ""));
    fleet.pull(&[]).ok();
    let ids = fleet.root().metadata().unwrap();
    let fill = |text: &str| {
        let text = text.replace("ROOT", fleet.root().to_str().unwrap()).replace("COMMIT", &commit);
        text.replace("UID", &ids.uid().to_string()).replace("GID", &ids.gid().to_string())
    };
    fleet.write("state/state.json", fill(include_str!("../data/format-1/state.json")));
    fleet.write("state/journal/00000002/log", fill(include_str!("../data/format-1/journal")));
    fleet.write("state/journal/00000002/contents", "older");
    fleet.write("state/history.jsonl", fill(include_str!("../data/format-1/history.jsonl")));
    fleet.run(&["status"]).ok().says("2025-03-04T05:06:07Z").says("handler 'load'");
    fleet.run(&["rollback"]).ok();
    assert_eq!((fleet.mode("out/conf"), fleet.read("loads")), (0o640, "kept=kept\nkept=older\n".into()));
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
    assert_eq!((fleet.out("version").as_str(), &status["outcome"]), ("1", &"partly_undone".into()));
    assert_eq!(status["pending_handlers"].as_array().unwrap().len(), 1);
}
