//! Releases that cut a node off from its source, against a real git server on a machine's own loopback.

use proptest::prelude::*;

use crate::machine::Machine;
use crate::sandbox::{has_machines, has_program, seeded};

const SERVE: &str =
    "git daemon --detach --pid-file=/run/server --listen=127.0.0.1 --reuseaddr --export-all --base-path=$PWD
    until git ls-remote git://127.0.0.1/origin >/dev/null 2>&1; do sleep 0.02; done";
const STOP: &str = "kill $(cat /run/server); while git ls-remote git://127.0.0.1/origin >/dev/null 2>&1; do sleep 0.02; done";

/// Each cuts the node off in its own way. The second text is what names it.
const SEVERING: [[&str; 2]; 6] = [
    [
        "{name: Tidy, lineinfile: {path: /etc/hosts, search_string: source.test, state: absent}}",
        "Tidy",
    ],
    [
        "{name: Close, iptables: {chain: OUTPUT, protocol: tcp, destination_port: 9418, destination: 127.0.0.2, jump: REJECT}}",
        "Close",
    ],
    [
        "shell: sed -i /source.test/d /etc/hosts",
        "a command or script that changed /etc/hosts",
    ],
    [
        "{command: iptables -A OUTPUT -d 127.0.0.2 -j REJECT, changed_when: false}",
        "the rules of iptables",
    ],
    [
        "{name: Configure, lineinfile: {path: /etc/haler/config.yml, line: 'evn: prod'}}",
        "Configure",
    ],
    [
        "{name: Empty, copy: {dest: /etc/haler/password, content: ''}}",
        "Empty",
    ],
];

fn node() -> Option<Machine> {
    if !has_machines() || !has_program("iptables") || !has_program("ip") {
        return None;
    }
    let machine = Machine::new();
    machine.sh("ip link set lo up; echo '127.0.0.2 source.test' >/etc/hosts; echo 'hosts: files' >/etc/nsswitch.conf
        mkdir /etc/haler; echo made-up >/etc/haler/password; chmod 600 /etc/haler/password
        printf '%s\\n' 'url: git://source.test/origin' 'fetch_timeout: 300ms' 'metrics_file: /run/metrics' \
            'vault_password_file: /etc/haler/password' >/etc/haler/config.yml");
    machine.release(&[&version(0)]);
    serve(&machine);
    Some(machine)
}

fn serve(machine: &Machine) {
    machine.sh(&SERVE.replace(
        "--listen=127.0.0.1",
        "--listen=127.0.0.1 --listen=127.0.0.2",
    ));
}

fn version(number: usize) -> String {
    format!("copy: {{dest: /srv/version, content: '{number}'}}")
}

const PULL: &str = "unset HALER_URL HALER_CONFIG; haler pull";

#[test]
fn a_release_that_cuts_the_lifeline_is_undone_named_and_held() {
    for [task, suspect] in SEVERING {
        let Some(machine) = node() else { return };
        machine.sh(PULL);
        machine.release(&[
            "copy: {dest: /srv/before, content: x}",
            task,
            &version(1),
            "{name: Harmless, copy: {dest: /srv/after, content: x}}",
        ]);
        for _ in 0..2 {
            machine.run(PULL).exits(14).says(suspect);
            assert_eq!(
                machine.sh("cat /srv/version /srv/before /srv/after"),
                "0xx",
                "{task}"
            );
            let status = machine
                .run("haler status --json")
                .says("\"severed\"")
                .says(suspect)
                .never_says("Harmless");
            assert!(status.stdout.contains("\"suspects\""));
            machine
                .run("cat /run/metrics")
                .says("haler_lifeline_suspect{")
                .says(suspect);
        }
        machine.release(&[&version(2)]);
        machine.sh(PULL);
        assert_eq!(
            machine.sh("cat /srv/version; grep -c '^haler_lifeline_suspect' /run/metrics || true"),
            "20\n"
        );
    }
}

#[test]
fn an_outage_is_not_held_against_the_release() {
    let Some(machine) = node() else { return };
    machine.sh(PULL);
    machine.release(&[
        "lineinfile: {path: /etc/hosts, line: 127.0.0.3 other}",
        "iptables: {chain: INPUT, source: 192.0.2.1, jump: DROP}",
        "sysctl: {name: net.ipv4.ip_default_ttl, value: 70}",
        &version(1),
        "shell: {cmd: 'kill $(cat /run/server); touch /run/stopped', creates: /run/stopped}",
    ]);
    let seen = "cat /srv/version /proc/sys/net/ipv4/ip_default_ttl; grep -c other /etc/hosts; iptables -S | grep -c 192.0";
    machine
        .run(PULL)
        .ok()
        .says("does not answer, with or without the last changes");
    assert_eq!(machine.sh(seen), "170\n1\n1\n");
    machine.run(PULL).exits(10);
    assert_eq!(machine.sh(seen), "170\n1\n1\n");
    serve(&machine);
    machine
        .run(PULL)
        .ok()
        .says("changed=0")
        .never_says("Held back");
    machine
        .run("haler rollback --release")
        .says("undone: /srv/version");
}

#[test]
fn a_first_pull_only_reports_and_the_check_can_be_turned_off() {
    let Some(machine) = node() else { return };
    machine.release(&[SEVERING[0][0]]);
    machine.run(PULL).ok().says("the next pull will not work");
    machine
        .run("haler status --json; cat /run/metrics")
        .says("\"cut_off\": true")
        .says("haler_cut_off{agent=\"default\"} 1");
    machine.sh("echo '127.0.0.2 source.test' >/etc/hosts");
    machine.release(&[SEVERING[0][0], &version(1)]);
    machine
        .run(&format!("{PULL} --no-lifeline"))
        .ok()
        .never_says("next pull");
    machine.run(PULL).exits(10);
}

#[test]
fn what_cuts_the_node_off_only_after_its_reboot_is_undone_by_the_next_pull() {
    let Some(machine) = node() else { return };
    machine.sh(PULL);
    machine.fleet.push(&crate::origin::play(
        "tasks:\n- {name: Filter, copy: {dest: /srv/rules, content: '-A OUTPUT -d 127.0.0.2 -j REJECT'}, notify: load}\n\
         - reboot: {reboot_command: 'true'}\n\
         handlers: [{name: load, shell: 'iptables -F; test ! -e /srv/rules || iptables $(cat /srv/rules)'}]",
    ));
    machine.sh(PULL);
    machine.sh("iptables $(cat /srv/rules)");
    machine.run(PULL).exits(14).says("undid Filter");
    machine.release(&[&version(2)]);
    assert_eq!(machine.sh(&format!("{PULL} >&2; cat /srv/version")), "2");
}

#[derive(Clone, Debug)]
enum Release {
    Good,
    Unloadable,
    Failing,
    Severing(usize),
}

/// What happens to the pull of a release, after its last task.
#[derive(Clone, Debug)]
enum Accident {
    None,
    Kill,
    Outage,
    /// The server is down from before the pull.
    LongOutage,
}

fn turn() -> impl Strategy<Value = (Release, Accident, bool)> {
    let release = prop_oneof![
        1 => Just(Release::Good),
        1 => Just(Release::Unloadable),
        1 => Just(Release::Failing),
        3 => (0..SEVERING.len()).prop_map(Release::Severing),
    ];
    let accident = prop::sample::select(
        &[
            Accident::None,
            Accident::Kill,
            Accident::Outage,
            Accident::LongOutage,
        ][..],
    );
    (release, accident, any::<bool>())
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..seeded(12) })]

    #[test]
    fn a_good_release_always_reaches_the_node(turns in prop::collection::vec(turn(), 2..6)) {
        let Some(machine) = node() else { return Ok(()) };
        machine.sh(PULL);
        let mut told = String::new();
        for (index, (release, accident, is_atomic)) in turns.iter().enumerate() {
            let task = match release {
                Release::Good => "ping:",
                Release::Unloadable => "import_tasks: missing.yml",
                Release::Failing => "fail:",
                Release::Severing(way) => SEVERING[*way][0],
            };
            let mishap = match accident {
                Accident::Kill => "kill -9 $PPID",
                Accident::Outage => "kill $(cat /run/server)",
                Accident::None | Accident::LongOutage => "true",
            };
            let once = format!("shell: {{cmd: 'touch /run/{index}; {mishap}', creates: /run/{index}}}");
            machine.release(&[&version(index + 1), task, &once]);
            if matches!(accident, Accident::LongOutage) {
                machine.sh(STOP);
            }
            told += &machine.run(&format!("{PULL} {}", if *is_atomic { "--atomic" } else { "" })).output();
            machine.sh(&format!("touch /run/{index}"));
            if machine.run("git ls-remote git://127.0.0.1/origin").code != 0 {
                serve(&machine);
            }
        }
        machine.release(&[&version(99)]);
        let last = machine.run(PULL);
        prop_assert_eq!(machine.sh("cat /srv/version"), "99", "{}{}", told, last.output());
        // That pull may have started with a broken config, and have said so.
        machine.run(PULL).ok();
    }
}

#[test]
fn a_config_that_keeps_the_next_pull_from_applying_anything_is_undone() {
    for line in [
        "checkout: mian",
        "limit: nosuch",
        "playbooks: [sit.yml]",
        "directory: /etc",
        "check: true",
        "verify_commit: true",
    ] {
        let Some(machine) = node() else { return };
        machine.sh(PULL);
        machine.release(&[&format!(
            "{{name: Configure, lineinfile: {{path: /etc/haler/config.yml, line: '{line}'}}}}"
        )]);
        machine.run(PULL).exits(14).says("undid Configure");
        machine.release(&[
            "lineinfile: {path: /etc/haler/config.yml, line: 'checkout: main'}",
            &version(2),
        ]);
        assert_eq!(
            machine.sh(&format!("{PULL} >&2; haler pull >&2; cat /srv/version")),
            "2",
            "{line}"
        );
    }
}

/// A stand-in for systemctl with one unit. `nftables` loads its file into iptables.
const SYSTEMCTL: &str = r#"mkdir -p bin /run/systemd/system; cat >bin/systemctl <<'END'
#!/bin/sh
case "$*" in
  *show*) echo LoadState=loaded; test -e /run/on && echo ActiveState=active || echo ActiveState=inactive ;;
  *is-active*) test -e /run/on && echo active ;;
  *try-reload*) test ! -e /run/on || { iptables -F; sh /etc/nftables.conf; } ;;
  *start*) touch /run/on; iptables -F; sh /etc/nftables.conf ;;
  *stop*) rm /run/on; iptables -F ;;
esac
END
chmod +x bin/systemctl; echo true >/etc/nftables.conf"#;

#[test]
fn a_firewall_file_is_undone_whichever_task_has_loaded_it() {
    for (before, state) in [("", "started"), ("touch /run/on", "restarted")] {
        let Some(machine) = node() else { return };
        machine.sh(&format!("{SYSTEMCTL}\n{before}\n{PULL}"));
        machine.release(&[
            "{name: Filter, copy: {dest: /etc/nftables.conf, content: 'iptables -A OUTPUT -d 127.0.0.2 -j REJECT'}}",
            &format!("systemd: {{name: nftables, state: {state}}}"),
        ]);
        machine.run(PULL).exits(14).says("Filter");
        machine.sh("systemctl restart nftables; git ls-remote git://source.test/origin");
    }
}

#[test]
fn a_trial_in_an_outage_loses_no_write_repeats_no_command_and_leaves_services_running() {
    let Some(machine) = node() else { return };
    machine.sh(&format!("{SYSTEMCTL}\n{PULL}"));
    machine.release(&[
        "systemd: {name: dns-cache, state: started}",
        "copy: {dest: /srv/data, content: '', force: false}",
        "shell: 'echo once >>/srv/migrated; kill $(cat /run/server)'",
        "shell: '(until test -e /run/go; do sleep 0.05; done; echo later; touch /run/done) >>/srv/data 2>&1 </dev/null &'",
    ]);
    machine.run(PULL).ok().says("so they stand");
    machine.run(&format!("{PULL} -o")).exits(10);
    let seen = "touch /run/go; until test -e /run/done; do sleep 0.05; done; cat /srv/data /srv/migrated /run/on";
    assert_eq!(machine.sh(seen), "later\nonce\n");
}

#[test]
fn a_command_that_first_runs_in_a_later_pull_is_taken_back_too() {
    let Some(machine) = node() else { return };
    machine.sh(PULL);
    machine.release(&[
        "shell: {cmd: 'sed -i /source.test/d /etc/hosts; rm /run/due', removes: /run/due}",
    ]);
    machine.sh(&format!("{PULL}; touch /run/due"));
    machine.run(PULL).exits(14).says("changed /etc/hosts");
    machine.sh(PULL);
}
