//! The two grades of secret: a vault changes no result, and a credential is found wherever it turns up.

use crate::origin::{Fleet, play};
use crate::sandbox::Ran;

const VARIABLES: &str = r#"
site_port: 8080
site_name: example
site_tls: true
token_ttl: 3600
admin_password: admin
db_password: "Zq81's \"pass\""
api_token: 73914628
tls_key: "-----BEGIN PRIVATE KEY-----\nZq82AAAABBBBCCCCDDDD\nZq83AAAABBBBCCCCDDDD\n-----END PRIVATE KEY-----\n"
tokens: {Zq84Zq84Zq84: ann}
"#;
const TELLING: [&str; 5] = ["Zq81", "73914628", "Zq82", "Zq83", "Zq84"];

fn fleet(is_vaulted: bool, tasks: &str) -> Fleet {
    let fleet = Fleet::new();
    let vault =
        haler::internals::vault::encrypt(VARIABLES.as_bytes(), b"password", None, None).unwrap();
    fleet
        .write(
            "origin/group_vars/all/site.yml",
            if is_vaulted { &vault } else { VARIABLES },
        )
        .write("password", "password");
    fleet.push(&play(&format!("tasks:\n{tasks}")));
    fleet
}

fn pull(fleet: &Fleet, flags: &[&str]) -> Ran {
    let ran = fleet.pull(&[&["--vault-password-file", "password"], flags].concat());
    TELLING
        .iter()
        .fold(ran, |ran, telling| ran.never_says(telling))
}

#[test]
fn a_vault_changes_only_the_mode_of_a_file_that_holds_a_credential() {
    let tasks = "- copy: {dest: '{{ out }}/site', content: 'listen {{ site_port }}; name {{ site_name }}; {{ token_ttl }} /admin'}
- copy: {dest: '{{ out }}/word', content: '{{ admin_password }}'}
- {copy: {dest: '{{ out }}/chosen', content: '{% if db_password %}yes{% endif %}'}, when: site_tls}
- {shell: 'echo plain >{{ out }}/by-shell', environment: {KEY: '{{ db_password }}'}}
- {command: 'echo {{ api_token }}', async: 10, poll: 0, register: job}
- {async_status: {jid: '{{ job.ansible_job_id }}'}, register: ended, until: ended.finished, retries: 100, delay: 0.05}
- copy: {dest: '{{ out }}/token', content: '{{ ended.stdout }}'}
- copy: {dest: '{{ out }}/json', content: '{{ {\"password\": db_password} | to_json }}'}
- copy: {dest: '{{ out }}/encoded', content: '{{ (\"ann:\" ~ db_password) | b64encode }}'}
- debug: {msg: an example of plain words}";
    let [plain, vaulted] = [false, true].map(|is_vaulted| fleet(is_vaulted, tasks));
    plain.pull(&[]).ok();
    pull(&vaulted, &["--diff", "-v"])
        .ok()
        .says("an example of plain words")
        .says("+yes");
    for name in [
        "site", "chosen", "by-shell", "word", "token", "json", "encoded",
    ] {
        let path = format!("out/{name}");
        let mode = if ["word", "token", "json", "encoded"].contains(&name) {
            0o600
        } else {
            plain.mode(&path)
        };
        assert_eq!(
            (vaulted.out(name), vaulted.mode(&path)),
            (plain.out(name), mode),
            "{name}"
        );
    }
}

#[test]
fn a_credential_is_found_by_its_text_and_the_rest_can_be_read() {
    let fleet = fleet(
        true,
        "- copy: {dest: '{{ out }}/all', content: '{{ db_password }} {{ api_token }} {{ tls_key }}'}
- command: 'cat {{ out }}/all'
- shell: 'grep Zq8[3] {{ out }}/all'
- debug: {msg: '{{ item.value }}'}
  with_dict: '{{ tokens }}'
- debug: {msg: \"{{ lookup('password', '/dev/null chars=Z length=20') }}\"}
- debug: {msg: 'https://ann:in-a-link@example.com/'}
- {copy: {dest: '{{ out }}/new', content: '{{ db_password }}', validate: 'sh -c \"cat %s; false\"'}, ignore_errors: true}
- name: Log in to the database
  shell: 'echo {{ api_token }} is refused by the server >&2; false'",
    );
    let ran = pull(&fleet, &["-v"])
        .exits(2)
        .never_says("ZZZZZZ")
        .never_says("in-a-link");
    ran.says("Log in to the database")
        .says("******** is refused by the server");
}

#[test]
fn a_diff_shows_no_credential_hash_or_work_of_an_unlogged_task() {
    let fleet = fleet(
        true,
        "- {copy: {dest: '{{ out }}/unlogged', content: 'OnlyHere', force: false}, no_log: true}
- lineinfile: {path: '{{ out }}/unlogged', line: added}
- lineinfile: {path: '{{ out }}/shadow', line: 'bob:*'}
- copy: {dest: '{{ out }}/private', content: 'managed', mode: '0600'}",
    );
    fleet.write("out/shadow", "ann:$6$salt$HashOfHerPassword:1\n");
    pull(&fleet, &["--diff"])
        .ok()
        .says("+bob:*")
        .never_says("OnlyHere")
        .never_says("HashOfHer");
    fleet.write("out/private", "ByHand");
    fleet
        .run(&["drift"])
        .exits(3)
        .says("out/private")
        .never_says("ByHand");
    fleet.run(&["drift", "--diff"]).exits(3).says("ByHand");
}
