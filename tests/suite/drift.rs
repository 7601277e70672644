//! `haler drift`, `--verify-idempotent`, and tasks that flap.

use crate::origin::{Fleet, play};
use crate::sandbox::Ran;
use crate::servers::{Request, Server, respond};

fn watched_node() -> Fleet {
    let fleet = Fleet::new();
    fleet
        .write("watched/kept", "private words")
        .write("watched/doomed", "")
        .write("watched/sub/mode", "");
    fleet.push(&play(
        "tasks:\n- name: Greet\n  copy: {content: \"hello\\n\", dest: '{{ out }}/../watched/motd'}\n\
         - name: Audit\n  shell: echo read >> {{ out }}/audits\n  check_mode: false\n  changed_when: false\n\
         - name: Eager\n  copy: {content: x, dest: '{{ out }}/eager'}\n  check_mode: false",
    ));
    fleet.pull(&["--watch-ignore", "**/*.log"]).ok();
    fleet
}

#[test]
fn managed_drift_is_shown_with_a_diff_and_nothing_is_fetched_or_changed() {
    let fleet = watched_node();
    fleet.push("[");
    fleet.pull(&["--check"]).exits(4);
    fleet.remove("origin");
    fleet.remove("out/audits");
    assert_eq!(fleet.run(&["drift"]).ok().output(), "No drift\n");
    fleet.write("watched/motd", "defaced\n");
    fleet.remove("out/eager");
    fleet
        .run(&["drift"])
        .exits(3)
        .says("-defaced\n+hello")
        .says("Greet (local.yml:5)")
        .says("Eager");
    assert_eq!(
        (
            fleet.read("watched/motd"),
            fleet.out("eager"),
            fleet.out("audits")
        ),
        ("defaced\n".into(), "".into(), "read\nread\n".into())
    );
    assert_eq!(fleet.json("status")["drift"]["findings"]["managed"], 2);
    fleet.pull(&["-f", "--watch-ignore", "**/*.log"]).ok();
    fleet.run(&["drift"]).ok();
    Fleet::new().run(&["drift"]).exits(1).says("haler pull");
}

#[test]
fn unmanaged_drift_stays_reported_until_it_is_accepted() {
    let fleet = watched_node();
    let by_hand = "cd watched; cp -p kept ../was; echo -n 'PRIVATE WORDS' > kept; touch -r ../was kept; rm doomed; \
                   chmod 777 sub/mode; echo > added; echo > noise.log; echo defaced > motd";
    Ran::of(fleet.command("sh").args(["-ec", by_hand])).ok();
    fleet.push(&play(
        "tasks:\n- shell: cd {{ out }}/../watched; echo > by-command; echo more >> kept\n\
         - copy: {content: newer, dest: '{{ out }}/../watched/motd'}",
    ));
    fleet.pull(&["--watch-ignore", "**/*.log"]).ok();
    let json: serde_json::Value =
        serde_json::from_str(&fleet.run(&["drift", "--json"]).exits(3).stdout).unwrap();
    let expected = [("added", "added"), ("doomed", "removed"), ("kept", "changed"), ("sub/mode", "changed")]
        .map(|(name, change)| serde_json::json!({"subject": fleet.path("watched").join(name), "change": change}));
    assert_eq!(json["drift"]["unmanaged"], serde_json::json!(expected));
    fleet
        .run(&["drift"])
        .exits(3)
        .never_says("PRIVATE")
        .never_says("private");
    fleet.run(&["status"]).ok().says("4 unmanaged");
    fleet.run(&["drift", "--accept"]).ok().says("Accepted");
    fleet.run(&["drift"]).ok();
}

#[test]
fn verify_idempotent_names_what_would_change_again() {
    let fleet = Fleet::new();
    let steady = "tasks:\n- {name: Steady, copy: {content: x, dest: '{{ out }}/steady'}}\n- name: Once\n  command: touch {{ out }}/once creates={{ out }}/once";
    fleet.push(&play(steady));
    fleet.pull(&["--verify-idempotent"]).ok().says("Idempotent");
    fleet.push(&play(&format!("{steady}\n- {{name: Touch, file: {{path: '{{{{ out }}}}/t', state: touch}}}}\n- {{name: Bare, command: 'true'}}")));
    let ran = fleet
        .pull(&["--verify-idempotent"])
        .exits(3)
        .says("would change again: Touch")
        .says("changed_when: Bare");
    ran.never_says("again: Steady").never_says("again: Once");
    assert_eq!(fleet.json("status")["findings"]["not_idempotent"], 2);
}

#[test]
fn status_names_tasks_that_fight_over_a_file() {
    let fleet = Fleet::new();
    let task = |name: &str, file: &str| {
        format!("- {{name: {name}, copy: {{content: {name}, dest: '{{{{ out }}}}/{file}'}}}}\n")
    };
    fleet.push(&play(&format!(
        "tasks:\n{}{}{}",
        task("Left", "shared"),
        task("Right", "shared"),
        task("Calm", "own")
    )));
    for flapping in [&[][..], &[], &["Left (local.yml:5)", "Right (local.yml:6)"]] {
        fleet.pull(&[]).ok();
        assert_eq!(
            fleet.json("status")["flapping"],
            serde_json::json!(flapping)
        );
    }
}

#[test]
fn one_instance_s_work_is_not_drift_to_another() {
    let fleet = watched_node();
    fleet.push(&play(
        "tasks:\n- command: touch {{ out }}/../watched/theirs",
    ));
    fleet.pull(&["--instance", "other"]).ok();
    fleet.run(&["drift"]).ok();
}

#[test]
fn a_task_that_needs_the_network_is_unknown() {
    let fleet = Fleet::new();
    let server = Server::start(|mut stream| {
        Request::read(&mut std::io::BufReader::new(&stream));
        respond(&mut stream, "200 OK", "", b"payload");
    });
    let url = format!("http://127.0.0.1:{}/file", server.port);
    fleet.push(&play(&format!(
        "tasks:\n- {{name: Download, get_url: {{url: '{url}', dest: '{{{{ out }}}}/file', force: true}}}}"
    )));
    fleet.pull(&[]).ok();
    server.connections();
    fleet
        .run(&["drift"])
        .ok()
        .says("Unknown without the network:\n  Download");
    assert_eq!(server.connections(), 0);
}

#[test]
fn looking_moves_no_checkout_and_stores_nothing() {
    let fleet = Fleet::new();
    let tasks = "tasks:
- file: {src: '{{ playbook_dir }}/conf', dest: '{{ out }}/conf', state: link}
- {shell: 'echo run >>{{ out }}/runs', check_mode: false}
- {shell: 'echo look >>{{ out }}/runs', check_mode: false, changed_when: false}
- assert: {that: \"lookup('password', out ~ '/stored') == lookup('password', out ~ '/stored')\"}
- {command: 'true', async: 5, poll: 0, register: job}
- {async_status: {jid: '{{ job.ansible_job_id }}'}, register: done, until: done.finished, retries: 50, delay: 0.1}";
    fleet.commit_in("origin", &[("local.yml", &play(tasks)), ("conf", "one")]);
    fleet.pull(&[]).ok();
    fleet.remove("out/stored");
    fleet.remove(".ansible_async");
    fleet.run(&["drift"]).ok();
    assert_eq!(fleet.out("runs"), "run\nlook\nlook\n");
    fleet.commit_in("origin", &[("conf", "two")]);
    fleet.pull(&["--check"]).ok();
    assert_eq!(fleet.out("conf"), "one");
    assert!(
        ["out/stored", ".ansible_async", "state/preview"]
            .iter()
            .all(|name| !fleet.path(name).exists())
    );
}

#[test]
fn an_edit_during_a_pull_is_drift_unless_the_run_explains_it() {
    let fleet = Fleet::new();
    fleet
        .write("watched/inner/gone", "")
        .write("watched/edited", "");
    fleet.push(&play("tasks: []"));
    fleet.pull(&[]).ok();
    fleet.push(&play(
        "tasks:
- shell: cd {{ out }}/../watched; mkdir by-program; touch by-program/file
- copy: {content: own, dest: '{{ out }}/../watched/{{ item }}'}
  loop: [by-task, overwritten]
- copy: {content: \"1\\n\", dest: '{{ out }}/pid'}
- wait_for: {path: '{{ out }}/go', sleep: 0}",
    ));
    let run = fleet.start(&[]);
    std::thread::sleep(std::time::Duration::from_millis(50));
    fleet.remove("watched/inner/gone");
    fleet
        .write("watched/added", "")
        .write("watched/edited", "x")
        .write("watched/overwritten", "x")
        .write("out/go", "");
    crate::origin::finish(run).ok();
    let drift = fleet
        .run(&["drift"])
        .exits(3)
        .says("watched/added")
        .says("watched/edited");
    assert!(
        drift
            .stdout
            .lines()
            .any(|line| line.contains("added") && line.contains("overwritten")),
        "{}",
        drift.stdout
    );
    drift.never_says("by-program").says("inner/gone");
}
