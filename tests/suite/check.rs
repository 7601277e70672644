//! `haler check`, `haler doc`, and the README's example.

use crate::sandbox::{HALER, Ran, Sandbox};

#[test]
fn one_pass_lists_every_fault_with_its_place() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "site.yml",
        "- hosts: all
  roles: [web, absent]
  tasks:
    - copy: {content: x, dest: made}
    - coppy: {}
    - {pacman: {}, when: arch}
    - file: {path: x, stat: absent}
    - file: {path: x, state: gone}
    - debug: {msg: '{{ 1 | nofilter }}'}
    - {debug: {}, when: x is notest, notify: nohandler}
    - include_tasks: more.yml
    - command: uptime
    - mine:",
    );
    sandbox.write(
        "more.yml",
        "- debug: {msg: \"{{ lookup('nolookup') }}\"}\n- lineinfile: {line: x}",
    );
    sandbox
        .write(
            "roles/web/tasks/main.yml",
            "- include_tasks: 'on-{{ os }}.yml'",
        )
        .write("roles/web/tasks/on-mars.yml", "- rover:");
    sandbox
        .write("roles/web/templates/a.j2", "fine\n{% if %}")
        .write("roles/web/action_plugins/act.py", "");
    sandbox
        .write("library/mine.py", "import ansible.module_utils")
        .write("group_vars/db.yml", "a: [");
    sandbox.write(
        "roles/web/vars/main.yml",
        "$ANSIBLE_VAULT;1.1;AES256\n3030\n",
    );
    let ran = sandbox.haler(&["check"]).exits(4);
    let findings: Vec<&str> = ran
        .stdout
        .lines()
        .filter(|line| !line.starts_with(' '))
        .collect();
    let expected = [
        ("group_vars/db.yml:2:", "error: invalid YAML"),
        ("more.yml:1:", "nolookup"),
        ("more.yml:2:", "missing required arguments: path"),
        (
            "roles/web/action_plugins/act.py:1:",
            "error: haler does not run",
        ),
        ("roles/web/tasks/on-mars.yml:1:", "'rover'"),
        ("roles/web/templates/a.j2:2:", "error"),
        ("roles/web/vars/main.yml:", "note: no key"),
        ("site.yml:2:", "'absent' was not found"),
        (
            "site.yml:5:",
            "error: couldn't resolve module/action 'coppy'",
        ),
        ("site.yml:6:", "warning: if this task is reached"),
        ("site.yml:7:", "stat"),
        ("site.yml:8:", "must be one of"),
        ("site.yml:9:", "nofilter"),
        ("site.yml:10:", "notest"),
        ("site.yml:10:", "nohandler"),
        ("site.yml:12:", "note: nothing can prove"),
        ("site.yml:13:", "needs ansible-core"),
        ("errors=13", "warnings=1 notes=3"),
    ];
    assert_eq!(findings.len(), expected.len(), "{}", ran.stdout);
    for (finding, (place, words)) in findings.iter().zip(expected) {
        assert!(
            finding.starts_with(place) && finding.contains(words),
            "{place} {words} in:\n{}",
            ran.stdout
        );
    }
    assert!(!sandbox.path("made").exists());
}

#[test]
fn the_readmes_demonstration_runs_from_a_checkout() {
    let sandbox = Sandbox::new();
    let setup = format!(
        "mkdir playbooks && cp -r '{}/playbooks/demo' playbooks && git init -q && git add -A && git -c user.name=t -c user.email=t@example.test commit -qm demo",
        env!("CARGO_MANIFEST_DIR")
    );
    Ran::of(sandbox.command("sh").args(["-ec", &setup])).ok();
    let demo = || {
        Ran::of(
            sandbox
                .command("sh")
                .arg("playbooks/demo/run")
                .env("HALER", HALER),
        )
        .ok()
        .never_says("made-up-token")
    };
    assert_eq!(demo().says("changed=2").says("\"workers\": 8").stderr, "");
    assert!(
        sandbox
            .read("target/demo/app/app.conf")
            .ends_with("token = made-up-token-for-the-demo\n")
    );
    demo().says("changed=0");
    sandbox
        .haler(&["check", "playbooks/demo/site.yml"])
        .ok()
        .says("errors=0 warnings=0");
}

#[test]
fn the_reference_is_what_the_declarations_say() {
    let sandbox = Sandbox::new();
    let page = sandbox.haler(&["doc", "--markdown"]).ok().stdout;
    assert!(
        page == include_str!("../../docs/modules.md"),
        "run `haler doc --markdown >docs/modules.md`"
    );
    sandbox
        .haler(&["doc", "lineinfile"])
        .ok()
        .says("path (path; required; also ");
    sandbox
        .haler(&["doc", "lineinfle"])
        .exits(4)
        .says("did you mean 'lineinfile'?");
}
