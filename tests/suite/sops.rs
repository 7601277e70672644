//! Files that the real sops has written.

use crate::sandbox::{Ran, Sandbox, has_program};

const PLAIN: &str = r#"# A comment.
db_password: Planted-credential
port: 5432
ratio: 1.5
enabled: true
empty: ""
nothing: null
greeting: "{{ 'a' ~ 'b' }}"
lines: "é\n2\n"
nested:
  list:
  # A comment in a list.
  - one
  - {two: [2]}
open_unencrypted: {text: as it is, number: 3, ratio: 0.25, flag: false}
"#;

fn sealed(files: &[&str]) -> Option<Sandbox> {
    if !has_program("sops") || !has_program("age-keygen") {
        return None;
    }
    let sandbox = Sandbox::new();
    sandbox.write("plain.yml", PLAIN).write(
        "ansible.cfg",
        "[defaults]\nvars_plugins_enabled = host_group_vars,community.sops.sops",
    );
    let script = r#"age-keygen -o key; for file; do mkdir -p "${file%/*}"; kind=yaml; case $file in *.json) kind=json;; esac
sops --disable-version-check -e --age "$(age-keygen -y key)" --output-type $kind plain.yml >"$file"; done"#;
    Ran::of(sandbox.command("sh").args(["-ec", script, "-"]).args(files)).ok();
    Some(sandbox)
}

#[test]
fn the_vars_plugin_and_load_vars_give_what_was_encrypted() {
    for file in [
        "group_vars/all.sops.yaml",
        "host_vars/localhost/own.sops.json",
    ] {
        let Some(sandbox) = sealed(&[file, "vars/more.sops.yml"]) else {
            return;
        };
        let tasks = "- include_vars: {file: plain.yml, name: plain}
- community.sops.load_vars: {file: more.sops.yml, name: as_text}
- community.sops.load_vars: {file: more.sops.yml, name: rendered, expressions: evaluate-on-load}
- {assert: {that: \"lookup('vars', item) == plain[item]\"}, loop: '{{ plain | list }}'}
- assert: {that: [rendered == plain, as_text.greeting | length == 15, port is integer]}
- debug: {var: db_password}";
        sandbox
            .tasks(tasks, &["--identity", "key"])
            .ok()
            .never_says("Planted");
        sandbox
            .haler(&["check", "site.yml"])
            .ok()
            .says("verdict=native");
    }
}

#[test]
fn an_altered_file_or_a_missing_key_stops_the_run() {
    let file = "group_vars/all/own.sops.yml";
    let Some(sandbox) = sealed(&[file]) else {
        return;
    };
    let task = "- copy: {content: '{{ db_password }}', dest: made}";
    let whole = sandbox.read(file);
    assert_ne!(sandbox.tasks(task, &[]).says("cannot decrypt").code, 0);
    let line = whole
        .lines()
        .find(|line| line.starts_with("port:"))
        .unwrap();
    for altered in [
        whole.replace(line, ""),
        whole.replace(line, "port: 1"),
        whole.replace("port:", "other:"),
        whole.replace("as it is", "changed"),
        PLAIN.into(),
    ] {
        sandbox.write(file, altered);
        assert_ne!(
            sandbox
                .tasks(task, &["--identity", "key"])
                .says("cannot decrypt")
                .code,
            0
        );
        assert!(!sandbox.path("made").exists());
    }
}
