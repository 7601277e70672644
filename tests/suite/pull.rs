//! `haler pull`: which revision runs, from where, and with what settings.

use std::os::unix::fs::symlink;

use crate::origin::{Fleet, play, versioned};
use crate::sandbox::{HALER, Ran};
use crate::servers::Server;

#[test]
fn follows_tags_branches_commits_and_ranges() {
    let mut fleet = Fleet::new();
    let _server = Server::git(&mut fleet);
    let first = fleet.release("v1.2.0");
    for tag in ["v1.10.0", "v1.9.0", "v2.0.0"] {
        fleet.release(tag);
    }
    fleet.git(&["branch", "stable", "v1.9.0"]);
    let head = fleet.push(&versioned("head"));
    let cases = [
        (&first[..], "v1.2.0"),
        ("v2.0.0", "v2.0.0"),
        ("v1.*", "v1.10.0"),
        ("stable", "v1.9.0"),
        (&first[..8], "v1.2.0"),
    ];
    for (wanted, version) in cases {
        assert_eq!(fleet.pull(&["-C", wanted, "--full"]).ok().stderr, "");
        assert_eq!(fleet.out("version"), version, "{wanted}");
    }
    fleet.pull(&[]).ok().says("changed=1");
    fleet.pull(&[]).ok().says("changed=0");
    let status = fleet.json("status");
    assert_eq!(
        (&status["commit"], &status["result"], &status["exit_code"]),
        (&head.into(), &"ok".into(), &0.into())
    );
    fleet
        .pull(&["-C", "v1.2.1"])
        .exits(10)
        .says("did you mean 'v1.2.0'?");
    fleet
        .pull(&["-C", "^3"])
        .exits(10)
        .says("no tag in the range");
}

#[test]
fn an_unchanged_source_costs_one_listing_and_quiet_prints_nothing() {
    let mut fleet = Fleet::new();
    let server = Server::git(&mut fleet);
    fleet.release("v1");
    fleet.pull(&["-C", "v1"]).ok();
    let packs = || {
        haler::internals::own::list(
            &haler::internals::own::list(&fleet.path("state/git"))[0].join("objects/pack"),
        )
    };
    let before = (packs(), server.connections());
    assert_eq!(fleet.pull(&["-C", "v1", "--quiet"]).ok().output(), "");
    assert_eq!((packs(), server.connections()), (before.0, 1));
}

#[test]
fn finds_the_playbook_by_host_name_and_runs_several_from_the_checkout() {
    let fleet = Fleet::new();
    let host = nix::unistd::gethostname().unwrap().into_string().unwrap();
    let ask_git = play(
        "tasks:\n- shell: git describe > {{ out }}/git; git status --short >> {{ out }}/git\n- command: touch {{ out }}/{{ lookup('pipe', 'cat name') }}",
    );
    let own = format!("{}.yml", host.split('.').next().unwrap());
    fleet.commit_in(
        "origin",
        &[
            (&own, &versioned("own")),
            ("git.yml", &ask_git),
            ("name", "from-checkout"),
        ],
    );
    fleet.release("v1");
    fleet.pull(&[]).ok();
    assert_eq!(fleet.out("version"), "own");
    fleet.pull(&["local.yml", "git.yml", "-C", "v1"]).ok();
    assert_eq!(
        (fleet.out("version"), fleet.out("git")),
        ("v1".into(), "v1\n".into())
    );
    assert!(fleet.path("out/from-checkout").exists());
    fleet
        .pull(&["missing.yml"])
        .exits(5)
        .says("no playbook missing.yml");
    fleet.run(&["pull"]).exits(5).says("--url");
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_config_file() {
    let fleet = Fleet::new();
    fleet.commit_in(
        "origin",
        &[(
            "site.yml",
            &versioned("{{ node_type }} {{ env }} {{ word }}"),
        )],
    );
    let out = fleet.path("out").display().to_string();
    let config = format!(
        "\u{feff}url: {}\r\nplaybooks: [site.yml]\r\nnode_type: db\r\nenv: dev\r\nquiet: yes\r\nextra_vars: {{out: {out}, word: filed}}",
        fleet.url
    );
    fleet.write("config.yml", config);
    let pull = |flags: &[&str], variables: &[(&str, &str)]| {
        Ran::of(
            fleet
                .node(&[&["pull", "--config", "config.yml"], flags].concat())
                .envs(variables.iter().copied()),
        )
    };
    pull(&[], &[]).ok();
    assert_eq!(fleet.out("version"), "db dev filed");
    assert_eq!(pull(&[], &[]).ok().stdout, "");
    pull(
        &["--env", "prod"],
        &[
            ("HALER_ENV", "test"),
            ("HALER_NODE_TYPE", "web"),
            ("HALER_QUIET", "0"),
        ],
    )
    .ok()
    .says("Applying");
    assert_eq!(fleet.out("version"), "web prod filed");
    for (config, complaint) in [
        ("node_tipe: web", "did you mean 'node_type'?"),
        ("checkout: 1.10", "put quotes"),
        ("[", "config.yml"),
    ] {
        fleet.write("config.yml", config);
        pull(&[], &[]).exits(2).says(complaint);
    }
    fleet
        .run(&["pull", "--config", "absent.yml"])
        .exits(2)
        .says("absent.yml");
    fleet
        .pull(&["--ask-vault-pass"])
        .exits(2)
        .says("--ask-vault-pass");
    fleet.pull(&["-m", "hg"]).exits(2).says("--module-name");
}

#[test]
fn stands_in_for_ansible_pull_in_an_empty_environment() {
    let fleet = Fleet::new();
    fleet.write("vars.yml", format!("out: {}", fleet.path("out").display()));
    fleet.push(&play(
        "tasks:\n- shell: echo $PATH > {{ out }}/path\n  tags: wanted\n- fail:",
    ));
    symlink(HALER, fleet.path("ansible-pull")).unwrap();
    let mut command = fleet.command(fleet.path("ansible-pull").to_str().unwrap());
    command.env_clear().env("LC_ALL", "xx_XX.UTF-8").args([
        "-U",
        "origin",
        "-i",
        "localhost",
        "-e",
        "@vars.yml",
        "-t",
        "wanted",
    ]);
    command
        .args(["-s", "0", "--state-dir", "state", "--config", "/dev/null"])
        .env("HALER_WATCH", fleet.path("watched"));
    assert_eq!(Ran::of(&mut command).ok().stderr, "");
    assert!(fleet.out("path").contains("/usr/sbin"));
}

#[test]
fn fails_when_no_play_matches_or_the_inventory_is_missing() {
    let fleet = Fleet::new();
    fleet.push(&versioned("v1").replace("hosts: all", "hosts: db"));
    fleet
        .pull(&["--node-type", "web", "--env", "prod"])
        .exits(1)
        .says("web_prod");
    fleet
        .pull(&["--node-type", "db", "-i", "hosts.ini"])
        .exits(1)
        .says("hosts.ini");
    fleet
        .pull(&["-C", "release-*"])
        .exits(2)
        .says("not a range");
    assert_eq!(fleet.outcomes(), ["failed"; 3]);
}

#[test]
fn only_if_changed_runs_until_a_real_run_succeeds() {
    let fleet = Fleet::new();
    fleet.push(&play(
        "tasks:\n- shell: echo ran >> {{ out }}/log; test -e {{ out }}/healthy",
    ));
    let runs_after = |flags: &[&str]| {
        fleet.pull(flags).ok();
        fleet.out("log").lines().count()
    };
    assert_eq!(runs_after(&["-o", "--check"]), 0);
    fleet.pull(&["-o"]).exits(2);
    fleet.write("out/healthy", "");
    assert_eq!(runs_after(&["-o"]), 2);
    assert_eq!(runs_after(&["-o"]), 2);
    assert_eq!(runs_after(&["-o", "-f"]), 3);
    fleet.commit_in("origin", &[("README", "new")]);
    assert_eq!(runs_after(&["-o", "--check"]), 3);
    assert_eq!(runs_after(&["-o"]), 4);
}

#[test]
fn applies_what_the_remote_now_says() {
    let mut fleet = Fleet::new();
    let _server = Server::git(&mut fleet);
    fleet.push(&versioned("one"));
    fleet.git(&["checkout", "-q", "-b", "topic"]);
    fleet.push(&versioned("two"));
    fleet.pull(&["-C", "topic"]).ok();
    fleet.git(&["reset", "-q", "--hard", "main"]);
    fleet.push(&versioned("forced"));
    fleet.pull(&["-C", "topic"]).ok();
    assert_eq!(fleet.out("version"), "forced");
    fleet.git(&["checkout", "-q", "main"]);
    fleet.git(&["branch", "-D", "topic"]);
    fleet
        .pull(&["-C", "topic"])
        .exits(10)
        .says("no tag, branch or commit 'topic'")
        .says("falling back");
    assert_eq!(fleet.json("status")["stale"], true);
    fleet.commit_in("other", &[("local.yml", &versioned("other"))]);
    fleet.url = fleet.url.replace("origin", "other");
    fleet.pull(&[]).ok();
    assert_eq!(fleet.out("version"), "other");
}

#[test]
fn a_moved_tag_is_refused_unless_allowed() {
    let fleet = Fleet::new();
    fleet.release("v1");
    fleet.pull(&["-C", "v1"]).ok();
    for flag in ["--allow-moved-tag", "--clean", "--purge"] {
        let before = fleet.out("version");
        fleet.push(&versioned(flag));
        fleet.git(&["tag", "-f", "v1"]);
        fleet.remove("out/version");
        fleet.pull(&["-C", "v1", "-f"]).exits(11).says("has moved");
        assert_eq!(fleet.out("version"), before);
        fleet.pull(&["-C", "v1", flag]).ok();
        assert_eq!(fleet.out("version"), flag);
    }
}

#[test]
fn submodules_stand_at_their_recorded_commit_unless_tracked() {
    let mut fleet = Fleet::new();
    let _server = Server::git(&mut fleet);
    fleet.commit_in("inner", &[("word", "deep")]);
    fleet.commit_in("role", &[("word", "recorded")]);
    fleet.git_in("role", &["submodule", "-q", "add", "../inner", "inner"]);
    fleet.commit_in("role", &[]);
    fleet.git(&["submodule", "-q", "add", "../role", "roles/one"]);
    fleet.push(&versioned(
        "{{ lookup(\"file\", \"roles/one/word\") }} {{ lookup(\"file\", \"roles/one/inner/word\") }}",
    ));
    fleet.commit_in("role", &[("word", "newer")]);
    for (flags, text) in [
        (&[][..], "recorded deep"),
        (&["--track-subs"], "newer deep"),
        (&[], "recorded deep"),
    ] {
        fleet.pull(&[&["-o"], flags].concat()).ok();
        assert_eq!(fleet.out("version"), text);
    }
    fleet.git(&[
        "config",
        "-f",
        ".gitmodules",
        "submodule.roles/one.url",
        fleet.path("role").to_str().unwrap(),
    ]);
    fleet.commit_in("origin", &[]);
    fleet.pull(&[]).exits(10).says("names a path on this node");
}

#[test]
fn a_folder_that_haler_did_not_make_loses_nothing() {
    let fleet = Fleet::new();
    fleet.release("v1");
    fleet.write("papers/thesis", "mine").chmod("papers", 0o755);
    fleet
        .pull(&["-d", "papers", "--clean", "--purge"])
        .exits(1)
        .says("neither haler's nor a clone");
    assert_eq!(
        (fleet.read("papers/thesis"), fleet.mode("papers")),
        ("mine".into(), 0o755)
    );

    fleet.git_in(".", &["clone", "-q", "origin", "clean"]);
    fleet.git_in(".", &["clone", "-q", "origin", "edited"]);
    let unpushed = fleet.commit_in("clean", &[("notes", "unpushed")]);
    fleet.release("v2");
    fleet
        .pull(&["-d", "clean", "--purge"])
        .ok()
        .says("not purged");
    assert_eq!(fleet.out("version"), "v2");
    assert_eq!(fleet.git_in("clean", &["rev-parse", "main"]), unpushed);
    assert_eq!(fleet.git_in("clean", &["status", "--short"]), "");

    fleet.write("edited/local.yml", "my edit");
    fleet
        .pull(&["-d", "edited"])
        .exits(1)
        .says("local changes, such as local.yml");
    assert_eq!(fleet.read("edited/local.yml"), "my edit");
    fleet
        .pull(&["-d", "edited", "--clean"])
        .ok()
        .says("haler-rescued");
    Ran::of(
        fleet
            .command("grep")
            .args(["-r", "my edit", "edited/.git/haler-rescued"]),
    )
    .ok();
}

#[test]
fn purge_deletes_the_checkout_and_keeps_the_fallback() {
    let fleet = Fleet::new();
    fleet.release("v1");
    fleet.pull(&["-d", "deep/checkout", "--purge"]).ok();
    assert!(!fleet.path("deep/checkout").exists());
    fleet.remove("origin");
    fleet.remove("out/version");
    fleet.pull(&["-d", "deep/checkout"]).exits(10);
    assert_eq!(
        (fleet.out("version"), fleet.mode("deep/checkout")),
        ("v1".into(), 0o755)
    );
}

#[test]
fn a_tree_cannot_write_outside_the_checkout() {
    let fleet = Fleet::new();
    fleet.release("v1");
    for name in ["..", ".git"] {
        let script = format!(
            "git commit-tree -m Bad $(printf '040000 tree %s\\t{name}\\n' $(git rev-parse v1^{{tree}}) | git mktree)"
        );
        let commit = Ran::of(
            fleet
                .command("sh")
                .args(["-c", &script])
                .current_dir(fleet.path("origin")),
        )
        .ok()
        .stdout;
        fleet.git(&["update-ref", "refs/heads/bad", commit.trim()]);
        fleet.pull(&["-C", "bad"]).exits(11).says("unsafe path");
    }
    assert!(
        !fleet.path("state/local.yml").exists()
            && !fleet.path("state/checkout/.git/local.yml").exists()
    );
}

#[test]
fn a_pause_holds_runs_until_it_ends() {
    let fleet = Fleet::new();
    fleet.release("v1");
    fleet
        .run(&["pause", "--reason", "disk swap", "--for", "2h"])
        .ok();
    fleet.pull(&[]).ok().says("disk swap");
    fleet.run(&["status"]).ok().says("paused").says("disk swap");
    assert_eq!(fleet.out("version"), "");
    fleet.run(&["resume"]).ok();
    fleet.pull(&[]).ok();
    fleet.run(&["pause", "--for", "0s"]).ok();
    fleet.pull(&[]).ok();
    assert_eq!(fleet.outcomes(), ["paused", "converged", "converged"]);
}

#[test]
fn a_node_opens_its_own_secrets_and_no_others() {
    let fleet = Fleet::new();
    fleet.push(&versioned("{{ node_type }} {{ env }} {{ word }}"));
    for group in ["web", "db"] {
        crate::servers::make_ssh_key(&fleet, group, "ed25519");
        #[expect(deprecated, reason = "nodes do have such keys")]
        let recipient: age::ssh::Recipient = fleet.read(&format!("{group}.pub")).parse().unwrap();
        let sealed =
            age::encrypt(&recipient, format!("word: secret-of-{group}").as_bytes()).unwrap();
        fleet.write(&format!("origin/group_vars/{group}/vault.yml.age"), sealed);
    }
    fleet.commit_in("origin", &[]);
    fleet.git(&["tag", "v1.2.0"]);
    let pull = |key: &str| {
        fleet.pull(&[
            "-C",
            "v1.2.0",
            "--node-type",
            "web",
            "--env",
            "prod",
            "--identity",
            key,
            "--diff",
        ])
    };
    pull("db").exits(4);
    pull("web").ok().never_says("secret-of");
    assert_eq!(fleet.out("version"), "web prod secret-of-web");
    pull("web").ok().says("changed=0");
    fleet.write("out/version", "defaced");
    fleet
        .run(&["drift"])
        .exits(3)
        .says("withheld")
        .never_says("secret-of");
    Ran::of(fleet.command("grep").args(["-r", "secret-of", "state"])).exits(1);
}

#[test]
fn state_is_private_also_in_a_folder_that_holds_other_things() {
    let fleet = Fleet::new();
    fleet.release("v1");
    fleet.write("state/theirs", "").chmod("state", 0o777);
    fleet.pull(&[]).exits(1).says("is shared");
    fleet.chmod("state", 0o755);
    fleet.pull(&[]).ok();
    assert_eq!(fleet.mode("state"), 0o755);
    assert_eq!(
        fleet.sh(
            "find state -type d ! -perm -001 -prune -o -type f -perm -004 ! -name theirs -print"
        ),
        ""
    );
}

#[test]
fn a_fault_in_the_config_file_reaches_the_status_and_the_metrics() {
    let fleet = Fleet::new();
    fleet.push(&versioned("1"));
    for (fault, complaint) in [
        ("node_tipe: web", "node_tipe"),
        ("deadline: soon", "--deadline"),
        ("quiet: [1]", "quiet"),
    ] {
        let pull = |more: &str| {
            fleet.write("config.yml", format!("metrics_file: haler.prom\n{more}"));
            fleet.pull(&["--config", "config.yml"])
        };
        pull("").ok();
        pull(fault).exits(2).says(complaint);
        fleet
            .run(&["status", "--config", "config.yml"])
            .ok()
            .says("exit code 2")
            .says(complaint);
        assert!(
            fleet
                .read("haler.prom")
                .contains("haler_last_run_exit_code{agent=\"default\"} 2")
        );
    }
}
