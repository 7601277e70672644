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
            "- include_tasks: 'on-{{ os }}.yml'\n- template: {src: a.j2, dest: made}",
        )
        .write("roles/web/tasks/on-mars.yml", "- rover:");
    sandbox.write("roles/web/templates/a.j2", "fine\n{% if %}");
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
        .filter(|line| !line.is_empty() && !line.starts_with(' '))
        .collect();
    let expected = [
        ("group_vars/db.yml:2:", "error: invalid YAML"),
        ("more.yml:1:", "nolookup"),
        ("more.yml:2:", "missing required arguments: path"),
        ("roles/web/tasks/main.yml:1:", "note: only the run knows"),
        ("roles/web/tasks/on-mars.yml:1:", "'rover'"),
        ("roles/web/templates/a.j2:2:", "error"),
        ("roles/web/vars/main.yml:", "note: no key"),
        ("site.yml:2:", "'absent' was not found"),
        (
            "site.yml:5:",
            "error: couldn't resolve module/action 'coppy'",
        ),
        ("site.yml:6:", "warning: couldn't resolve"),
        ("site.yml:7:", "stat"),
        ("site.yml:8:", "must be one of"),
        ("site.yml:9:", "nofilter"),
        ("site.yml:10:", "notest"),
        ("site.yml:10:", "nohandler"),
        ("site.yml:12:", "note: nothing can prove"),
        ("site.yml:13:", "it needs Python"),
        ("By cause", ""),
        ("verdict=blocked", "errors=11 warnings=2 notes=4"),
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

#[test]
fn each_unknown_plugin_is_named_with_its_line() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "page.j2",
        "{{ a | lowr }}\n{{ b is evn }} {{ lookup('fil') }} {{ c | map('uper') }}",
    );
    sandbox.write(
        "site.yml",
        "- {hosts: all, tasks: [{template: {src: page.j2, dest: x}}, {ping: , when: a ==}]}",
    );
    let report: serde_json::Value = sandbox
        .haler(&["check", "--json"])
        .exits(4)
        .says("Syntax error")
        .stdout
        .parse()
        .unwrap();
    let findings = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["file"] == "page.j2");
    let mut hints: Vec<_> = findings
        .map(|finding| format!("{} {}", finding["line"], finding["hint"].as_str().unwrap()))
        .collect();
    hints.sort();
    assert_eq!(
        hints,
        [(1, "lower"), (2, "even"), (2, "file"), (2, "upper")]
            .map(|(line, name)| format!("{line} did you mean '{name}'?"))
    );
}

/// The verdict on a role with these tasks, in which `MISSING` stands for a module that exists nowhere.
fn verdict(tasks: &str, flags: &[&str]) -> String {
    let sandbox = Sandbox::new();
    let missing = "example.nowhere.widget: {}";
    sandbox
        .write("site.yml", "- {hosts: all, roles: [tool]}")
        .write("group_vars/all.yml", "source: upstream")
        .write("group_vars/db.yml", "varies: true")
        .write("filter_plugins/own.py", "class FilterModule:\n    def filters(self):\n        return {'twice': str}")
        .write("roles/tool/defaults/main.yml", "{wanted: true, extras: false, varies: false, doubled: '{{ 1 | twice }}', bad: '{{ 1 | thrice }}'}")
        .write("inventory.yml", "---\nall:\n  hosts:\n    localhost:")
        .write("roles/tool/templates/outer.j2", "{% include 'inner.j2' %}")
        .write("roles/tool/templates/inner.j2", "{{ bad }}")
        .write("roles/tool/vars/Debian.yml", "from_file: true")
        .write("roles/tool/tasks/main.yml", tasks.replace("MISSING", missing))
        .write("roles/tool/tasks/Debian.yml", "- ping:")
        .write("roles/tool/tasks/RedHat.yml", format!("- {missing}"))
        .write("roles/other/tasks/main.yml", format!("- {missing}"));
    let ran = sandbox.haler(&[&["check", "--json"], flags].concat());
    let report: serde_json::Value = ran.stdout.parse().unwrap();
    assert_eq!(ran.code, if report["verdict"] == "blocked" { 4 } else { 0 });
    assert!(!sandbox.path("ran").exists());
    report["verdict"].as_str().unwrap().into()
}

#[test]
fn the_verdict_follows_what_the_node_comes_to() {
    let by_family = "- include_tasks: '{{ ansible_os_family }}.yml'";
    for (tasks, expected) in [
        (
            "- {MISSING, when: \"ansible_facts.system == 'Linux'\"}",
            "blocked",
        ),
        (
            "- {MISSING, when: [wanted | bool, source == 'upstream']}",
            "blocked",
        ),
        (
            "- include_vars: '{{ ansible_os_family }}.yml'\n- {MISSING, when: from_file}",
            "blocked",
        ),
        (
            "- set_fact: {extras: true}\n- {MISSING, when: extras}",
            "blocked",
        ),
        (
            "- include_tasks: '{{ role_path }}/tasks/RedHat.yml'",
            "blocked",
        ),
        (
            "- {include_role: {name: '{{ item }}'}, loop: [other]}",
            "blocked",
        ),
        ("- debug: {msg: '{{ bad }}'}", "blocked"),
        ("- template: {src: outer.j2, dest: x}", "blocked"),
        ("- debug: {msg: \"{{ lookup('vars', 'bad') }}\"}", "blocked"),
        ("- {MISSING, when: extras}", "native"),
        ("- {MISSING, tags: never}", "native"),
        ("- {MISSING, loop: []}", "native"),
        (
            "- {MISSING, when: \"ansible_os_family == 'FreeBSD'\"}",
            "native",
        ),
        (
            "- file: {path: x, old: '{{ nothing | default(omit) }}'}",
            "native",
        ),
        (by_family, "native"),
        ("- debug: {msg: '{{ doubled }}'}", "needs_python"),
        (
            "- {ping: , register: extras}\n- {MISSING, when: extras}",
            "needs_python",
        ),
        (
            "- {MISSING, when: ansible_facts.services is defined}",
            "needs_python",
        ),
        ("- {MISSING, when: varies}", "needs_python"),
        (
            "- {MISSING, when: \"lookup('pipe', 'touch ran')\"}",
            "needs_python",
        ),
    ] {
        assert_eq!(verdict(tasks, &[]), expected, "{tasks}");
    }
    assert_eq!(verdict(by_family, &["--system", "rocky"]), "blocked");
}

#[test]
fn a_cause_is_summed_up_and_a_hint_is_no_wild_guess() {
    let sandbox = Sandbox::new();
    sandbox.write("group_vars/web.yml", "").write(
        "site.yml",
        format!(
            "- {{hosts: web, tasks: [{}]}}\n- {{hosts: wbe, tasks: []}}",
            "win_file: {}, ".repeat(50)
        ),
    );
    let ran = sandbox
        .haler(&["check"])
        .exits(4)
        .says("   50  error    couldn't resolve module/action 'win_file'")
        .says("did you mean 'web'?")
        .never_says("ini_file");
    assert!(ran.stdout.lines().count() < 20, "{}", ran.stdout);
}
