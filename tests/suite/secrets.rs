//! Targeted secrets and `haler vault`, with the real `age` at the other end.

use crate::origin::{Fleet, play};
use crate::sandbox::{HALER, Ran, Sandbox, has_program};
use crate::servers::make_ssh_key;

const TOP: &str = "base: {'*': [common], web: [web], db: [db]}\nprod: {db: [db-prod]}\n";
const NODES: [(&str, &str, &str); 3] = [
    ("web", "web", "prod"),
    ("db", "db", "prod"),
    ("devdb", "db", "dev"),
];

/// Made by `ansible-vault` from `token: from-ansible`, with the password `sesame`.
const FROM_ANSIBLE: &str = include_str!("../data/ansible-vault.yml");

pub fn keygen(sandbox: &Sandbox, name: &str) -> String {
    sandbox
        .haler(&["vault", "keygen", "-o", name])
        .ok()
        .stdout
        .trim()
        .into()
}

/// An admin, three nodes and four secrets. Each key is in a file of its holder's name.
fn repository() -> Sandbox {
    let sandbox = Sandbox::new();
    let node = |(name, kind, env)| {
        format!(
            "- {{key: {}, name: {name}1, node_type: {kind}, env: {env}}}\n",
            keygen(&sandbox, name)
        )
    };
    sandbox.write(
        "secrets/recipients.yml",
        format!(
            "admins: [{}]\nnodes:\n{}",
            keygen(&sandbox, "admin"),
            NODES.map(node).concat()
        ),
    );
    sandbox
        .write("secrets/top.yml", TOP)
        .write("group_vars/all.yml", "token: from-group-vars\nport: 80\n");
    for (name, variable) in [
        ("common", "shared"),
        ("web", "token"),
        ("db", "token"),
        ("db-prod", "token"),
    ] {
        let file = format!("secrets/{name}.yml");
        sandbox
            .write(&file, format!("{variable}: secret-of-{name}\n"))
            .haler(&["vault", "encrypt", &file])
            .ok();
    }
    let task =
        "copy: {dest: '{{ playbook_dir }}/out', content: '{{ shared }} {{ token }}', mode: '0600'}";
    sandbox.write(
        "site.yml",
        format!("- hosts: all\n  gather_facts: false\n  tasks:\n  - {task}\n"),
    );
    sandbox
}

fn apply(sandbox: &Sandbox, key: &str, kind: &str, env: &str) -> Ran {
    sandbox.haler(&[
        "apply",
        "site.yml",
        "--identity",
        key,
        "--node-type",
        kind,
        "--env",
        env,
    ])
}

fn edit(sandbox: &Sandbox, script: &str, arguments: &[&str]) -> Ran {
    sandbox
        .write(
            "editor",
            format!("#!/bin/sh\necho \"$1\" >edited\n{script}\n"),
        )
        .chmod("editor", 0o755);
    Ran::of(
        sandbox
            .command(HALER)
            .env("EDITOR", "./editor")
            .args(["vault", "edit"])
            .args(arguments),
    )
}

#[test]
fn each_node_gets_its_own_secrets_above_its_group_vars() {
    let sandbox = repository();
    assert!(!sandbox.path("secrets/web.yml").exists());
    for ((key, kind, env), file) in NODES.into_iter().zip(["web", "db-prod", "db"]) {
        assert_eq!(apply(&sandbox, key, kind, env).ok().stderr, "");
        assert_eq!(
            sandbox.read("out"),
            format!("secret-of-common secret-of-{file}")
        );
    }
}

#[test]
fn a_node_that_lies_gets_an_error_before_any_task() {
    let sandbox = repository();
    apply(&sandbox, "web", "db", "prod")
        .exits(4)
        .says("secrets/db.yml.age")
        .says("not encrypted to this key")
        .never_says("TASK");
    apply(&sandbox, "devdb", "db", "prod")
        .exits(4)
        .says("secrets/db-prod.yml.age");
    assert!(!sandbox.path("out").exists());
}

#[test]
fn a_damaged_file_is_named_with_its_cause() {
    let sandbox = repository();
    let whole = sandbox.read("secrets/web.yml.age");
    let at = whole.len() - 50;
    let altered = [
        &whole[..at],
        if &whole[at..=at] == "A" { "B" } else { "A" },
        &whole[at + 1..],
    ]
    .concat();
    for damaged in [&whole[..whole.len() - 60], &altered, "", "token: plain\n"] {
        apply(
            sandbox.write("secrets/web.yml.age", damaged),
            "web",
            "web",
            "prod",
        )
        .exits(4)
        .says("web.yml.age")
        .says("truncated or altered");
    }
    apply(
        sandbox.write(
            "secrets/web.yml.age",
            format!("\u{feff}{}", whole.replace('\n', "\r\n")),
        ),
        "web",
        "web",
        "prod",
    )
    .ok();
}

#[test]
fn a_plain_secret_is_refused() {
    let sandbox = repository();
    sandbox.haler(&["check"]).ok();
    sandbox.write("secrets/oops.yml", "token: left-in-the-clear\n");
    sandbox
        .haler(&["check"])
        .exits(4)
        .says("secrets/oops.yml is not encrypted");
    apply(&sandbox, "web", "web", "prod")
        .exits(4)
        .says("haler vault encrypt secrets/oops.yml")
        .never_says("left-in");
}

#[test]
fn a_key_that_others_can_read_is_refused() {
    let sandbox = repository();
    assert_eq!(sandbox.mode("web"), 0o600);
    apply(sandbox.chmod("web", 0o644), "web", "web", "prod")
        .exits(4)
        .says("chmod 600");
    sandbox
        .haler(&["vault", "keygen", "-o", "web"])
        .exits(1)
        .says("never overwritten");
}

#[test]
fn a_program_may_print_the_key() {
    let sandbox = repository();
    let apply = |command| {
        sandbox.haler(&[
            "apply",
            "site.yml",
            "--node-type",
            "web",
            "--identity-command",
            command,
        ])
    };
    apply("cat web").ok();
    apply("cat web; echo no such secret >&2; exit 3")
        .exits(4)
        .says("no such secret")
        .never_says("AGE-SECRET");
}

#[test]
fn rekey_follows_the_recipients_and_says_what_to_rotate() {
    let sandbox = repository();
    let listed = sandbox.read("secrets/recipients.yml");
    let kept: String = listed
        .split_inclusive('\n')
        .filter(|line| !line.contains("devdb1"))
        .collect();
    sandbox.write(
        "secrets/recipients.yml",
        format!(
            "{kept}- {{key: {}, node_type: web}}\n",
            keygen(&sandbox, "new")
        ),
    );
    sandbox
        .haler(&["check"])
        .exits(4)
        .says("the recipients of secrets/db.yml.age are out of date")
        .never_says("of secrets/db-prod");
    sandbox
        .haler(&["vault", "who", "db"])
        .ok()
        .says("node db1 type=db env=prod")
        .says("should no longer read it")
        .never_says("web1");

    let before = sandbox.read("secrets/common.yml.age");
    let untouched = sandbox.read("secrets/db-prod.yml.age");
    sandbox
        .haler(&["vault", "rekey", "--identity", "web"])
        .exits(4);
    assert_eq!(sandbox.read("secrets/common.yml.age"), before);
    let rekeyed = sandbox
        .haler(&["vault", "rekey", "--identity", "admin"])
        .ok();
    rekeyed
        .says("rotate the secrets in secrets/db.yml.age")
        .says("in secrets/common.yml.age")
        .never_says("in secrets/web");
    assert_eq!(sandbox.read("secrets/db-prod.yml.age"), untouched);
    sandbox.haler(&["check"]).ok();
    apply(&sandbox, "new", "web", "prod").ok();
    apply(&sandbox, "devdb", "db", "dev").exits(4);
}

#[test]
fn an_edit_leaves_no_plain_text_and_is_never_lost() {
    let sandbox = repository();
    let arguments = ["web", "--identity", "admin"];
    edit(&sandbox, "echo 'extra: [hard-won' >>\"$1\"", &arguments)
        .exits(4)
        .says("your edit is kept")
        .never_says("hard-won");
    assert!(
        !std::path::Path::new(sandbox.read("edited").trim())
            .parent()
            .unwrap()
            .exists()
    );
    assert!(
        !sandbox
            .read("secrets/web.yml.age.draft")
            .contains("hard-won")
    );
    edit(&sandbox, "sed -i 's/won/won]/' \"$1\"", &arguments).ok();
    assert_eq!(
        sandbox
            .haler(&["vault", "view", "web", "--identity", "web"])
            .ok()
            .stdout,
        "token: secret-of-web\nextra: [hard-won]\n"
    );
    assert!(!sandbox.path("secrets/web.yml.age.draft").exists());
    edit(&sandbox, "true", &arguments).ok().says("unchanged");
    edit(&sandbox, ": >\"$1\"; exit 1", &arguments)
        .exits(1)
        .says("unchanged");
    sandbox.haler(&["check"]).ok();
}

#[test]
fn vars_shows_each_value_and_its_file() {
    let sandbox = repository();
    let vars = |more: &[&str]| {
        sandbox.haler(&[&["vars", "--node-type", "db", "--env", "prod"], more].concat())
    };
    let masked = vars(&["--identity", "admin"])
        .ok()
        .says("port: 80  # group_vars/all.yml:2")
        .never_says("secret-of");
    masked.says("token: \"********\"  # secrets/db-prod.yml.age:1");
    vars(&["token", "--identity", "admin", "--reveal"])
        .ok()
        .says("secret-of-db-prod")
        .never_says("port");
    vars(&["--identity", "web"])
        .ok()
        .says("no key opens secrets/db.yml.age");
    vars(&["token", "--identity", "web", "--reveal"]).exits(4);
    vars(&["prot"]).exits(1).says("did you mean 'port'?");
}

#[test]
fn a_pull_refuses_plain_secrets_and_vars_shows_what_it_applied() {
    let fleet = Fleet::new();
    let recipients = format!(
        "admins: [{}]\nnodes: [{{key: {}, node_type: web}}]",
        keygen(&fleet, "admin"),
        keygen(&fleet, "key")
    );
    let files = [
        ("secrets/top.yml", "base: {web: [web]}"),
        ("secrets/recipients.yml", &recipients),
        ("secrets/web.yml", "token: only-for-web"),
    ];
    fleet.commit_in("origin", &files);
    let playbook = play("tasks: [{assert: {that: token == 'only-for-web'}}]");
    let flags = ["--node-type", "web", "--identity", "key"];
    fleet.push(&playbook);
    fleet
        .pull(&flags)
        .exits(4)
        .says("secrets/web.yml is not encrypted")
        .never_says("TASK");
    fleet
        .haler(&["vault", "encrypt", "origin/secrets/web.yml"])
        .ok();
    fleet.push(&playbook);
    fleet.pull(&flags).ok();
    fleet
        .run(&["vars", "token", "--reveal"])
        .ok()
        .says("token: \"only-for-web\"  # secrets/web.yml.age:1");
}

#[test]
fn check_lists_files_that_will_be_private_with_no_key() {
    let sandbox = repository();
    sandbox
        .write("group_vars/web.yml", "url: 'https://u:{{ token }}@h'\n")
        .write("templates/app.j2", "{{ url }}");
    let tasks = [
        "template: {src: app.j2, dest: /a}",
        "copy: {content: '{{ port }}', dest: /b}",
        "copy: {content: '{{ url }}', dest: /c, mode: u=rw}",
    ];
    sandbox.write(
        "site.yml",
        format!("- hosts: all\n  tasks:\n  - {}\n", tasks.join("\n  - ")),
    );
    sandbox
        .haler(&["check"])
        .ok()
        .says("site.yml:3:5: note: this task writes a credential to a file")
        .never_says("site.yml:4")
        .never_says("site.yml:5");
}

#[test]
fn ansible_vault_opens_whole_and_inline_and_imports() {
    let sandbox = repository();
    sandbox
        .write("password", "sesame\r\n")
        .write(
            "pass-client.sh",
            "#!/bin/sh\n[ \"$2\" = prod ] && echo sesame\n",
        )
        .chmod("pass-client.sh", 0o755);
    sandbox
        .write("group_vars/web/vault.yml", FROM_ANSIBLE)
        .write("wrong", "open\n");
    for key in [
        ["--vault-password-file", "password"],
        ["--vault-id", "prod@pass-client.sh"],
    ] {
        assert_eq!(
            sandbox
                .haler(&[&["vault", "view", "group_vars/web/vault.yml"], &key[..]].concat())
                .ok()
                .stdout,
            "token: from-ansible\n"
        );
    }
    sandbox
        .haler(&[
            "vault",
            "view",
            "group_vars/web/vault.yml",
            "--vault-id",
            "wrong",
        ])
        .exits(4)
        .says("password is wrong");
    sandbox
        .haler(&[
            "vault",
            "import",
            "group_vars/web/vault.yml",
            "--vault-id",
            "password",
        ])
        .ok();
    sandbox
        .haler(&[
            "vault",
            "view",
            "group_vars/web/vault.yml",
            "--identity",
            "web",
        ])
        .ok()
        .says("from-ansible");
    sandbox
        .haler(&[
            "vault",
            "view",
            "group_vars/web/vault.yml",
            "--identity",
            "db",
        ])
        .exits(4);

    let inline = sandbox
        .haler(&[
            "vault",
            "encrypt-string",
            "{{ odd }}",
            "-n",
            "pin",
            "--vault-id",
            "prod@password",
        ])
        .ok()
        .stdout;
    sandbox
        .write("old.yml", format!("# kept\n{inline}after: 1\n"))
        .haler(&[
            "vault",
            "import",
            "old.yml",
            "moved",
            "--vault-id",
            "password",
        ])
        .ok();
    assert_eq!(
        sandbox
            .haler(&["vault", "view", "moved", "--identity", "admin"])
            .ok()
            .stdout,
        "# kept\npin: !unsafe \"{{ odd }}\"\nafter: 1\n"
    );
}

#[test]
fn one_inline_value_is_tried_first_and_the_others_only_when_used() {
    let sandbox = Sandbox::new();
    sandbox
        .write("password", "sesame\n")
        .write("wrong", "open\n");
    let sealed = |name, id| {
        sandbox
            .haler(&[
                "vault",
                "encrypt-string",
                "inline-secret",
                "-n",
                name,
                "--vault-id",
                id,
            ])
            .ok()
            .stdout
    };
    let variables = [
        sealed("first", "web@password"),
        sealed("unused", "web@wrong"),
        sealed("theirs", "db@wrong"),
    ];
    sandbox.write("group_vars/all.yml", variables.concat());
    let task = "- assert: {that: first == 'inline-secret'}";
    sandbox.tasks(task, &["--vault-id", "web@password"]).ok();
    sandbox
        .tasks(task, &["--vault-id", "web@wrong"])
        .exits(4)
        .says("group_vars/all.yml:1")
        .never_says("TASK");
}

#[test]
fn age_reads_our_files_and_we_read_its() {
    if !has_program("age") || !has_program("ssh-keygen") {
        return;
    }
    let sandbox = repository();
    let run = |program, arguments: &[&str]| Ran::of(sandbox.command(program).args(arguments)).ok();
    assert_eq!(
        run("age", &["-d", "-i", "web", "secrets/web.yml.age"]).stdout,
        "token: secret-of-web\n"
    );
    run("age-keygen", &["-o", "theirs"]);
    make_ssh_key(&sandbox, "ed25519", "ed25519");
    make_ssh_key(&sandbox, "rsa", "rsa");
    sandbox.write("theirs.pub", run("age-keygen", &["-y", "theirs"]).stdout);
    for key in ["theirs", "ed25519", "rsa"] {
        let public = format!("{key}.pub");
        for form in [&["--armor"][..], &[]] {
            sandbox.write("plain.yml", "a: 1\n");
            run(
                "age",
                &[form, &["-R", &public, "-o", "sealed.age", "plain.yml"]].concat(),
            );
            assert_eq!(
                sandbox
                    .haler(&["vault", "view", "sealed.age", "--identity", key])
                    .ok()
                    .stdout,
                "a: 1\n"
            );
        }
        sandbox
            .haler(&[
                "vault",
                "encrypt",
                "plain.yml",
                "-r",
                sandbox.read(&public).trim(),
            ])
            .ok();
        assert_eq!(
            run("age", &["-d", "-i", key, "plain.yml.age"]).stdout,
            "a: 1\n"
        );
    }
}

#[test]
fn ansible_vault_reads_our_files_where_it_is_installed() {
    // The tests need no Ansible, so this one is skipped in CI too.
    if haler::internals::Host::local()
        .which("ansible-vault")
        .is_none()
    {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox
        .write("password", "sesame\n")
        .write("a.yml", "a: é\n")
        .haler(&["vault", "encrypt", "a.yml", "--vault-id", "prod@password"])
        .ok();
    let mut theirs = sandbox.command("ansible-vault");
    Ran::of(theirs.env("LANG", "C.UTF-8").args([
        "decrypt",
        "--vault-id",
        "prod@password",
        "a.yml",
    ]))
    .ok();
    assert_eq!(sandbox.read("a.yml"), "a: é\n");
}
