//! Secrets are planted, a node is put through all that might show them, and every byte is searched.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::origin::{Fleet, play};
use crate::sandbox::{HALER, Ran, Sandbox};
use crate::secrets::keygen;

const TASKS: &str = r#"tasks:
- debug: {msg: '{{ token }} {{ token | upper }} {{ token | b64encode }}'}
- debug: {var: token}
- debug: {var: 'hostvars[inventory_hostname]'}
- debug: {msg: 'port 22 stays readable'}
- name: 'named after {{ token | upper }}'
  debug: {msg: '{{ item }}'}
  loop: ['{{ token | upper }}', '{{ pin }}']
- debug: {msg: labelled}
  loop: [1]
  loop_control: {label: '{{ token | reverse }}'}
- debug: {msg: "{{ {token | upper: 'as a key'} }}"}
- debug: {msg: '{{ item }}'}
  with_dict: "{{ {token | upper: 1} }}"
- set_fact: {derived: '{{ token | b64encode }}', cacheable: true}
- debug: {var: derived}
- copy: {dest: '{{ out }}/whole', content: '{{ token | upper }}'}
- template: {dest: '{{ out }}/page', src: page.j2}
- copy: {dest: '{{ out }}/sealed', src: sealed.txt.age}
- lineinfile: {path: '{{ out }}/line', create: true, regexp: '^key=', line: 'key={{ token | b64encode }}'}
- lineinfile: {path: '{{ out }}/line', line: 'release={{ release }}'}
- ini_file: {path: '{{ out }}/ini', section: a, option: b, value: '{{ token | upper }}'}
- slurp: {src: '{{ out }}/whole'}
- shell: 'echo {{ token }} | tr a-z A-Z'
  register: shouted
  notify: tell
- debug: {var: shouted}
- shell: 'echo $KEY | rev'
  environment: {KEY: '{{ token }}'}
- ignore_errors: true
  block:
  - shell: 'echo {{ token | upper }} >&2; exit 1'
  - command: '/no/such/{{ token | upper }}'
  - fail: {msg: '{{ token | upper }}'}
  - assert: {that: token == 'x', fail_msg: '{{ derived }}'}
  - debug: {msg: '{{ token | upper | from_json }}'}
  - debug: {msg: '{{ {}[token | upper] }}'}
  - file: {path: '{{ out }}/x', state: '{{ token | upper }}'}
  - file: {path: '{{ out }}/page', mode: '{{ token | upper }}'}
  - file: {path: '/no/{{ token | upper }}', state: file}
  - copy: {src: '{{ token | upper }}', dest: '{{ out }}/x'}
  - copy: {dest: '{{ out }}/x', content: '{{ token | upper }}', validate: 'sh -c "cat %s; false"'}
  - get_url: {url: 'http://127.0.0.1:1/{{ token | upper }}', dest: '{{ out }}/x'}
  - uri: {url: 'http://127.0.0.1:1/{{ token | upper }}'}
  - include_vars: '{{ token | upper }}.yml'
  - {debug: {msg: x}, loop: '{{ token | upper }}'}
  - {debug: {msg: x}, delegate_to: localhost, retries: '{{ token | upper }}', until: true}
- block: [{fail: {msg: '{{ token | upper }}'}}]
  rescue: [{debug: {var: ansible_failed_result}}, {debug: {var: ansible_failed_task}}]
- shell: 'echo {{ token | upper }}; exit 1'
  when: release == 2
handlers:
- {name: tell, debug: {msg: '{{ shouted.stdout }}'}}
"#;

fn forms(secret: &str) -> Vec<String> {
    let encoded = |text: &str| BASE64_STANDARD.encode(text)[..16].to_owned();
    vec![
        secret.into(),
        secret.to_uppercase(),
        secret.chars().rev().collect(),
        encoded(secret),
        encoded(&secret.to_uppercase()),
    ]
}

/// Each file under `folder` that holds one of the texts.
fn holders(folder: &Path, texts: &[String]) -> Vec<std::path::PathBuf> {
    let entries = haler::internals::Host::local()
        .walk(folder, Default::default())
        .unwrap();
    let holds = |path: &std::path::PathBuf| {
        std::fs::read(path).is_ok_and(|bytes| {
            texts
                .iter()
                .any(|text| memchr::memmem::find(&bytes, text.as_bytes()).is_some())
        })
    };
    entries
        .iter()
        .map(|entry| folder.join(entry.path()))
        .filter(holds)
        .collect()
}

#[test]
fn nothing_that_haler_prints_or_stores_holds_a_secret() {
    let fleet = Fleet::new();
    let secrets = ["first-planted-secret", "rotated-second-secret"];
    let key = keygen(&fleet, "key");
    let texts = secrets.map(forms).concat();
    fleet.write("tmp/.keep", "").write("told/.keep", "");
    let mut output = String::new();
    let mut run = |command: &mut std::process::Command| {
        let ran = Ran::of(command.env("TMPDIR", fleet.path("tmp")));
        output += &ran.output();
        ran
    };
    for (release, secret) in (1..).zip(secrets) {
        fleet
            .write(
                "origin/group_vars/all/vault.yml",
                format!("token: {secret}\npin: '22'\n"),
            )
            .write("origin/sealed.txt", secret.to_uppercase());
        fleet
            .haler(&[
                "vault",
                "encrypt",
                "origin/group_vars/all/vault.yml",
                "origin/sealed.txt",
                "-r",
                &key,
            ])
            .ok();
        let plain = format!("release: {release}\nout: {}\n", fleet.path("out").display());
        fleet.commit_in(
            "origin",
            &[
                ("local.yml", &play(TASKS)),
                ("page.j2", "{{ token | b64encode }}\n"),
                ("group_vars/all/plain.yml", &plain),
            ],
        );
        let told = [
            "--identity",
            "key",
            "--diff",
            "--events",
            "told/events",
            "--metrics-file",
            "told/haler.prom",
            "--report-url",
            "http://127.0.0.1:1/",
        ];
        let reports = ["html", "json", "xml"].map(|form| format!("--report=told/{release}.{form}"));
        for flags in [
            &["--check"][..],
            &[&reports[0]],
            &["-v", &reports[1]],
            &["-vvvv", &reports[2]],
        ] {
            let ran = run(&mut fleet.pulling(&[&told, flags].concat()));
            if flags != ["--check"] {
                ran.exits(if release == 1 { 0 } else { 2 })
                    .says("port 22 stays readable");
            }
        }
        assert_eq!(
            (fleet.out("whole"), fleet.mode("out/whole")),
            (secret.to_uppercase(), 0o600)
        );
        fleet.write(
            "out/page",
            format!("edited by hand, beside {}", secret.to_uppercase()),
        );
        for command in [
            &["drift"][..],
            &["drift", "--json"],
            &["status"],
            &["status", "--json"],
            &["history", "--json"],
            &["vars"],
        ] {
            run(&mut fleet.node(command));
        }
    }
    run(&mut fleet.node(&["rollback"]));
    let leaks: Vec<_> = output
        .lines()
        .filter(|line| texts.iter().any(|text| line.contains(text)))
        .collect();
    assert!(leaks.is_empty(), "{}", leaks.join("\n"));
    assert_eq!(
        [
            holders(&fleet.path("told"), &texts),
            holders(&fleet.path("tmp"), &texts)
        ]
        .concat(),
        [] as [&Path; 0]
    );
    // An undo record must hold the old content, and so is as private as the key.
    assert_eq!(fleet.mode("state"), 0o700);
    for path in holders(&fleet.path("state"), &texts) {
        assert!(
            path.starts_with(fleet.path("state/journal")),
            "{}",
            path.display()
        );
        assert_eq!(
            fleet.mode(path.to_str().unwrap()) & 0o077,
            0,
            "{}",
            path.display()
        );
    }
}

#[test]
fn a_path_made_from_a_secret_is_masked_in_diffs_and_in_a_rollback() {
    let fleet = Fleet::new();
    let key = keygen(&fleet, "key");
    fleet.write("origin/group_vars/all/vault.yml", "pin: qzx7\n");
    fleet
        .haler(&[
            "vault",
            "encrypt",
            "origin/group_vars/all/vault.yml",
            "-r",
            &key,
        ])
        .ok();
    fleet.push(&play(
        "tasks:
- file: {path: '{{ out }}/{{ pin }}/inner', state: directory}
- copy: {dest: '{{ out }}/{{ pin }}.txt', content: x}
- {file: {path: '{{ out }}/unlogged-qzx7', state: touch}, no_log: true}
- copy: {dest: '{{ out }}/plain', content: '{{ pin }}'}",
    ));
    fleet
        .pull(&["--identity", "key", "--diff"])
        .ok()
        .says("out/********.txt")
        .never_says("qzx7");
    fleet.write("out/qzx7.txt", "edited");
    fleet
        .run(&["rollback"])
        .exits(3)
        .says("out/plain")
        .says("has been changed since")
        .never_says("qzx7");
    assert!(!fleet.path("out/qzx7").exists());
}

#[test]
fn a_secret_stays_with_a_file_that_other_tasks_copy_or_edit() {
    let sandbox = Sandbox::new();
    let key = keygen(&sandbox, "key");
    sandbox
        .write("group_vars/all.yml", "pin: qzx7\n")
        .write("parts/a", "qzx7\n");
    sandbox
        .haler(&["vault", "encrypt", "group_vars/all.yml", "-r", &key])
        .ok();
    // A crontab of the test's own.
    sandbox.write("table", "#Ansible: first\n* * * * * echo qzx7\n");
    sandbox
        .write(
            "bin/crontab",
            "#!/bin/sh\nif [ $1 = -l ]; then /bin/cat ~/table; else /bin/cat >~/table; fi\n",
        )
        .chmod("bin/crontab", 0o755);
    sandbox.write(
        "site.yml",
        r#"- hosts: localhost
  gather_facts: false
  tasks:
  - copy: {dest: ~/parts/a, content: "{{ pin }}\n"}
  - lineinfile: {path: ~/parts/../parts/a, line: plain}
  - copy: {src: ~/parts/a, dest: ~/copy, remote_src: true}
  - assemble: {src: ~/parts, dest: ~/whole}
  - cron: {name: first, job: "echo {{ pin }}"}
  - cron: {name: second, job: echo plain}
"#,
    );
    for flags in [&["--check"][..], &[]] {
        let mut apply = sandbox.command(HALER);
        apply
            .args(["apply", "site.yml", "--identity", "key", "--diff"])
            .args(flags)
            .env("PATH", sandbox.path("bin"));
        Ran::of(&mut apply)
            .ok()
            .says("changed=4")
            .never_says("qzx7");
    }
    assert_eq!(
        (sandbox.mode("copy"), sandbox.mode("whole")),
        (0o600, 0o600)
    );
    assert!(sandbox.read("table").contains("echo plain"));
}
