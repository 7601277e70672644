//! What a node tells the fleet's tools: metrics, reports and the terminal.

use std::io::BufReader;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::origin::{Fleet, play};
use crate::sandbox::{HALER, Ran, Sandbox, has_program};
use crate::servers::{Request, Server, respond};

const METRICS: [&str; 4] = ["--metrics-file", "metrics/haler.prom", "--env", "pr\"od"];

fn metric(fleet: &Fleet, name: &str) -> f64 {
    let text = fleet
        .read("metrics/haler.prom")
        .replace("{agent=\"default\"}", "")
        .replace("agent=\"default\",", "");
    text.lines()
        .find_map(|line| line.strip_prefix(&format!("haler_{name} ")))
        .unwrap_or_else(|| panic!("no {name} in {text}"))
        .parse()
        .unwrap()
}

#[test]
fn metrics_follow_every_outcome() {
    let fleet = Fleet::new();
    fleet.pull(&METRICS).exits(10);
    assert_eq!(
        (
            metric(&fleet, "last_run_exit_code"),
            metric(&fleet, "last_success_timestamp_seconds")
        ),
        (10.0, 0.0)
    );
    let commit = fleet.release("v1");
    fleet.pull(&METRICS).ok();
    let success = metric(&fleet, "last_success_timestamp_seconds");
    assert!(success > 0.0 && fleet.read("metrics/haler.prom").contains(&commit));
    assert_eq!(
        (
            metric(&fleet, "last_run_tasks{status=\"changed\"}"),
            fleet.mode("metrics/haler.prom")
        ),
        (1.0, 0o644)
    );

    fleet.write("out/version", "by hand");
    fleet.run(&["drift", METRICS[0], METRICS[1]]).exits(3);
    assert_eq!(
        (
            metric(&fleet, "drift{kind=\"managed\"}"),
            metric(&fleet, "last_run_exit_code")
        ),
        (1.0, 0.0)
    );
    fleet.push("- not: [a play");
    fleet.pull(&METRICS).exits(4);
    assert_eq!(
        (
            metric(&fleet, "stale"),
            metric(&fleet, "last_success_timestamp_seconds")
        ),
        (1.0, success)
    );
    fleet.push(&play("tasks: [{command: sleep 60}]"));
    fleet
        .pull(&[&METRICS[..], &["--deadline", "1s"]].concat())
        .exits(13);
    assert_eq!(
        metric(&fleet, "last_run_outcome{outcome=\"interrupted\"}"),
        1.0
    );
    fleet.run(&["pause"]).ok();
    fleet.pull(&METRICS).ok();
    assert_eq!(metric(&fleet, "paused"), 1.0);
    assert_eq!(std::fs::read_dir(fleet.path("metrics")).unwrap().count(), 1);
    if has_program("promtool") {
        Ran::of(
            fleet
                .command("sh")
                .args(["-c", "promtool check metrics <metrics/haler.prom"]),
        )
        .ok();
    }
}

#[test]
fn the_alerts_pass_their_tests_and_the_dashboard_asks_for_real_metrics() {
    let fleet = Fleet::new();
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/monitoring");
    fleet.pull(&METRICS).exits(10);
    let names = regex::Regex::new(r"haler_\w+").unwrap();
    for file in ["alerts.yml", "dashboard.json"] {
        for name in names.find_iter(&fleet.read(&format!("{folder}/{file}"))) {
            assert!(
                fleet
                    .read("metrics/haler.prom")
                    .contains(&format!("\n{}{{", name.as_str())),
                "{file} has {}",
                name.as_str()
            );
        }
    }
    if has_program("promtool") {
        Ran::of(fleet.command("promtool").args([
            "test",
            "rules",
            &format!("{folder}/alerts.test.yml"),
        ]))
        .ok();
    }
}

#[test]
fn reports_wait_for_the_collector_and_never_change_the_result() {
    let fleet = Fleet::new();
    let is_up = Arc::new(AtomicBool::new(false));
    let got = Arc::new(Mutex::new(Vec::<Value>::new()));
    let up = is_up.clone();
    let received = got.clone();
    let server = Server::start(move |stream| {
        let mut stream = BufReader::new(stream);
        let request = Request::read(&mut stream).unwrap();
        let accepts =
            up.load(Ordering::SeqCst) && request.header("authorization").starts_with("Basic ");
        received
            .lock()
            .unwrap()
            .extend(accepts.then(|| serde_json::from_slice(&request.body).unwrap()));
        respond(
            stream.get_mut(),
            if accepts {
                "204 No Content"
            } else {
                "503 Down"
            },
            "",
            b"",
        );
    });
    let url = format!(
        "http://node:collector-password@127.0.0.1:{}/reports",
        server.port
    );
    let pull = || {
        fleet
            .pull(&["--report-url", &url, "--node-type", "web"])
            .never_says("collector-password")
    };
    fleet.commit_in("origin", &[("group_vars/web.yml", "")]);
    let first = fleet.release("v1");
    assert_eq!(pull().ok().says("The report waits").stderr, "");
    for old in 0..120 {
        fleet.write(&format!("state/reports/1000000000000{old:03}-1.json"), "{}");
    }
    fleet.push(&play("tasks: [{name: Break, fail: {msg: on purpose}}]"));
    is_up.store(true, Ordering::SeqCst);
    pull().exits(2).never_says("The report waits");

    let got = got.lock().unwrap();
    assert_eq!(
        (
            got.len(),
            std::fs::read_dir(fleet.path("state/reports"))
                .unwrap()
                .count()
        ),
        (100, 0)
    );
    assert_eq!(
        (
            &got[98]["commit"],
            &got[98]["result"],
            &got[98]["node_type"]
        ),
        (&first.into(), &"ok".into(), &"web".into())
    );
    assert_eq!(
        (&got[99]["exit_code"], &got[99]["results"][0]["name"]),
        (&2.into(), &"Break".into())
    );
    assert!(got[99]["node"].is_string() && !got[99].to_string().contains("localhost"));
}

#[test]
fn a_report_has_failures_first_and_keeps_text_as_text() {
    let sandbox = Sandbox::new();
    let tasks = "- {name: '<script>1</script>', copy: {dest: '{{ item }}', content: \"<b>&\\e\"}, loop: [out], tags: ['<i>']}\n\
                 - {name: Later, fail: {msg: '</pre>]]>'}, tags: [ssh]}";
    sandbox
        .tasks(tasks, &["--check", "--diff", "--report", "r.html"])
        .exits(2);
    let page = sandbox.read("r.html");
    assert!(
        ["<script", "<b>&", "<i>", "</pre>]]", "\x1b", "://"]
            .iter()
            .all(|raw| !page.contains(raw)),
        "{page}"
    );
    let places =
        ["<h3>Later", "Controls by tag", "<ins>+&#60;b&#62;"].map(|text| page.find(text).unwrap());
    assert!(places.is_sorted());

    sandbox.tasks(tasks, &["--report", "r.xml"]).exits(2);
    assert!(sandbox.read("r.xml").contains("tests=\"2\" failures=\"1\""));
    if has_program("xmllint") {
        Ran::of(sandbox.command("xmllint").args(["--noout", "r.xml"])).ok();
    }
    sandbox
        .tasks("- no_such_module:", &["--report", "r.xml"])
        .exits(4);
    assert!(sandbox.read("r.xml").contains("failures=\"1\""));
    sandbox.haler(&["check", "--report", "r.json"]).exits(4);
    let findings: Value = serde_json::from_str(&sandbox.read("r.json")).unwrap();
    assert_eq!(
        (
            &findings["results"][0]["status"],
            &findings["results"][0]["place"]
        ),
        (&"error".into(), &"site.yml:4".into())
    );
}

#[test]
fn a_terminal_gets_colour_progress_and_the_slowest_tasks() {
    if !has_program("script") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox
        .tasks(
            "- {name: Dawdle, command: 'sleep {{ nap | default(0.6) }}'}",
            &[],
        )
        .ok()
        .never_says("\x1b")
        .never_says("Slowest");
    let ran = Ran::of(sandbox.command("script").args([
        "-qec",
        &format!("'{HALER}' apply site.yml -e nap=4"),
        "/dev/null",
    ]));
    ran.ok()
        .says("Dawdle ... ")
        .says("s\r\x1b[K\x1b[33mchanged")
        .says("Slowest tasks");
}
