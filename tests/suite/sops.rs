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
        whole.replace(line, "other: 5432"),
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

#[test]
fn numbers_rules_and_keys_are_read_as_sops_reads_them() {
    let Some(sandbox) = sealed(&[]) else { return };
    sandbox.write(
        "in.json",
        r#"{"port": 5432, "pin": "0123", "open": {"a": "ENC[AES256_GCM,x]"}}"#,
    );
    for rule in [
        "--encrypted-regex=^p",
        "--unencrypted-regex=^o",
        "--unencrypted-suffix=pen",
    ] {
        let script = r#"mkdir -p group_vars; sops --disable-version-check -e --age "$(age-keygen -y key)" "$1" in.json >group_vars/all.sops.json
{ echo AGE-PLUGIN-YUBIKEY-1QQ; cat key; } >keys"#;
        Ran::of(sandbox.command("sh").args(["-ec", script, "-", rule])).ok();
        let task = r#"- assert: {that: ["port | string == '5432'", "pin == '0123'", "open.a | length == 17"]}"#;
        sandbox.tasks(task, &["--identity", "key"]).ok();
        let mut apply = sandbox.command(env!("CARGO_BIN_EXE_haler"));
        Ran::of(
            apply
                .args(["apply", "site.yml"])
                .env("SOPS_AGE_KEY_FILE", "keys")
                .env("SOPS_AGE_KEY", ""),
        )
        .ok();
        let file = "group_vars/all.sops.json";
        sandbox.write(file, sandbox.read(file).replacen("type:str", "type:int", 1));
        assert_ne!(
            sandbox
                .tasks(task, &["--identity", "key"])
                .says("altered")
                .code,
            0
        );
    }
}

#[test]
fn cipher_text_is_never_a_value() {
    let Some(sandbox) = sealed(&["group_vars/all/own.sops.yml"]) else {
        return;
    };
    let task = "- assert: {that: [port == 5432, sops is undefined]}";
    sandbox.write(
        "ansible.cfg",
        "[defaults]\nvars_plugins_enabled = community.sops.sops,host_group_vars",
    );
    sandbox.tasks(task, &["--identity", "key"]).ok();
    sandbox.write("ansible.cfg", "");
    assert_ne!(
        sandbox
            .tasks(task, &["--identity", "key"])
            .says("no vars plugin opens it")
            .code,
        0
    );
}
