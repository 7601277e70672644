//! `haler install`, into a folder that stands for a node.

use crate::sandbox::{Ran, Sandbox};

const CONFIG: &str = "node/etc/haler/config.yml";

fn install(sandbox: &Sandbox, flags: &[&str]) -> Ran {
    sandbox.haler(
        &[
            &[
                "install",
                "--root=node",
                "--config=/etc/haler/config.yml",
                "--url=https://git.example.test/infra.git",
            ],
            flags,
        ]
        .concat(),
    )
}

fn files(sandbox: &Sandbox) -> Vec<String> {
    let listing = Ran::of(sandbox.command("find").args(["node", "!", "-type", "d"]))
        .ok()
        .stdout;
    let mut files: Vec<_> = listing.lines().map(String::from).collect();
    files.sort();
    files
}

/// The minutes of the day at which a cron file's rows fire.
fn minutes(table: &str) -> Vec<u32> {
    let numbers = |field: &str, all: u32| match field {
        "*" => (0..all).collect(),
        list => list
            .split(',')
            .map(|number| number.parse().unwrap())
            .collect::<Vec<u32>>(),
    };
    let mut times = Vec::new();
    for fields in table
        .lines()
        .filter(|row| row.contains(" * * * root"))
        .map(|row| row.split(' ').collect::<Vec<_>>())
    {
        times.extend(numbers(fields[1], 24).iter().flat_map(|hour| {
            numbers(fields[0], 60)
                .into_iter()
                .map(move |minute| hour * 60 + minute)
        }));
    }
    times.sort();
    times
}

#[test]
fn it_is_idempotent_and_uninstall_reverses_it() {
    for scheduler in ["--scheduler=systemd", "--scheduler=cron"] {
        let sandbox = Sandbox::new();
        sandbox.write("node/etc/haler/identity", "key");
        install(&sandbox, &[scheduler]).ok().says("Installed");
        assert_eq!(sandbox.mode(CONFIG), 0o600);
        install(&sandbox, &[scheduler]).ok().says("Unchanged");
        sandbox
            .haler(&["uninstall", "--root=node", "--config=/etc/haler/config.yml"])
            .ok()
            .says("Removed");
        assert_eq!(
            files(&sandbox)
                .iter()
                .filter(|file| !file.ends_with(".log"))
                .collect::<Vec<_>>(),
            ["node/etc/haler/identity"]
        );
        sandbox
            .haler(&["uninstall", "--root=node", "--config=/etc/haler/config.yml"])
            .ok()
            .says("Nothing");
    }
}

#[test]
fn a_node_has_one_schedule_for_each_instance() {
    let sandbox = Sandbox::new();
    install(&sandbox, &["--scheduler=systemd"]).ok();
    install(&sandbox, &["--scheduler=systemd", "--instance=security"]).ok();
    install(&sandbox, &["--scheduler=cron"]).ok();
    let units: Vec<_> = files(&sandbox)
        .into_iter()
        .filter(|file| file.contains("systemd"))
        .collect();
    assert!(
        units.len() == 5 && units.iter().all(|unit| unit.contains("haler-security.")),
        "{units:?}"
    );
    assert!(
        sandbox
            .read("node/etc/systemd/system/haler-security.service")
            .contains("\"--instance=security\"")
    );
    assert!(
        sandbox
            .read("node/etc/cron.d/haler")
            .contains("\n@reboot root ")
    );
}

#[test]
fn settings_come_back_as_they_were_given() {
    let sandbox = Sandbox::new();
    let odd = "a=\"b c\" 100% 'd'\n$(e) # é";
    sandbox.write("key", "");
    install(
        &sandbox,
        &[
            "--scheduler=cron",
            "-C",
            "1.10",
            "--env=no",
            "-e",
            odd,
            "-vv",
            "-o",
            "--identity=key",
            "a.yml",
            "b.yml",
        ],
    )
    .ok();
    let config = haler::value::yaml::parse(&sandbox.read(CONFIG)).unwrap();
    let expected = haler::map! {
        "url" => "https://git.example.test/infra.git", "scheduler" => "cron", "checkout" => "1.10", "env" => "no",
        "extra_vars" => vec![odd], "verbose" => 2, "only_if_changed" => true, "identity" => vec![sandbox.path("key")],
        "playbooks" => vec!["a.yml", "b.yml"], "watch" => vec![sandbox.path("watched")],
    };
    assert_eq!(config, expected.into());
}

#[test]
fn a_config_file_that_says_the_same_is_left_as_it_is() {
    let (sandbox, config) = (
        Sandbox::new(),
        "# Ours\nurl: https://git.example.test/infra.git\ntags: web\ndiff: no\nevery: 1h\nwatch: none\n",
    );
    install(sandbox.write(CONFIG, config), &["--watch=none"])
        .ok()
        .says("every 1h");
    assert_eq!(sandbox.read(CONFIG), config);
    install(&sandbox, &["--env=prod"]).ok();
    assert!(
        ["env: \"prod\"", "tags: [\"web\"]"]
            .iter()
            .all(|line| sandbox.read(CONFIG).contains(line))
    );
}

#[test]
fn a_path_stays_one_word_in_the_schedule() {
    let sandbox = Sandbox::new();
    let config = "--config=/etc/it's 100% \"$HOME\".yml";
    install(&sandbox, &["--scheduler=systemd", config]).ok();
    let service = sandbox.read("node/etc/systemd/system/haler.service");
    assert!(
        service.contains(r#" "pull" "--config=/etc/it's 100%% \"$$HOME\".yml""#),
        "{service}"
    );
    install(&sandbox, &["--scheduler=cron", config]).ok();
    let table = sandbox.read("node/etc/cron.d/haler");
    assert!(
        table.contains(r#" 'pull' '--config=/etc/it'\''s 100\% "$HOME".yml' >>"#),
        "{table}"
    );
    install(&sandbox, &["--scheduler=cron", "--config=/etc/a\nb"])
        .exits(2)
        .says("cannot name the path");
}

#[test]
fn runs_are_evenly_spaced_and_nodes_differ() {
    let sandbox = Sandbox::new();
    let times = |machine: u32, every: u32| {
        sandbox.write("node/etc/machine-id", machine.to_string());
        install(
            &sandbox,
            &["--scheduler=cron", &format!("--every={every}m")],
        )
        .ok();
        minutes(&sandbox.read("node/etc/cron.d/haler"))
    };
    for every in [1, 7, 30, 45, 90, 360, 1440] {
        let times = times(1, every);
        let gaps: Vec<u32> = times
            .windows(2)
            .map(|pair| pair[1] - pair[0])
            .chain([times[0] + 1440 - times[times.len() - 1]])
            .collect();
        assert!(
            gaps.iter().all(|&gap| gap <= every)
                && gaps.iter().filter(|&&gap| gap != every).count() <= 1,
            "{every}: {gaps:?}"
        );
    }
    let starts: std::collections::HashSet<u32> =
        (0..20).map(|machine| times(machine, 1440)[0]).collect();
    assert!(starts.len() > 15, "{starts:?}");
}

#[test]
fn bad_flags_write_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("node/etc/hostname", "");
    sandbox
        .haler(&["install", "--root=node"])
        .exits(5)
        .says("--url");
    install(&sandbox, &["--every=90s"])
        .exits(2)
        .says("whole minutes");
    install(&sandbox, &["--every=10s", "--scheduler=cron"])
        .exits(2)
        .says("once a minute");
    assert_eq!(files(&sandbox), ["node/etc/hostname"]);
}
