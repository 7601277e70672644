//! One harness that holds every module that writes files to the same laws.

use super::sh;
use crate::sandbox::{Sandbox, has_program};

const SECRET: &str = "hunter2-planted";

/// Each case starts from these files. It may change only what is under `node`.
const START: &str = r#"
mkdir -p node/etc node/tree/sub node/parts files/site/css templates
printf 'one\nkey = old\ntwo\n' > node/etc/conf
echo a > node/tree/sub/a; ln -s sub/a node/tree/link
echo first > node/parts/1; echo second > node/parts/2
echo page > files/site/index; echo style > files/site/css/main; ln -s index files/site/home
echo 'word = {{ word }}' > templates/conf.j2
tar -C files -czf files/site.tar.gz site
"#;

const CASES: &[&str] = &[
    "copy: {content: '{{ word }}', dest: node/new}",
    "copy: {content: '{{ word }}', dest: node/etc/conf, backup: true, validate: 'test -s %s'}",
    "copy: {src: sealed, dest: node/etc/conf}",
    "copy: {src: site, dest: node/www/, mode: '0640', directory_mode: '0750'}",
    "copy: {src: site/, dest: node/www, local_follow: false}",
    "copy: {src: node/tree, dest: node/twin, remote_src: true}",
    "template: {src: conf.j2, dest: node/etc/conf, mode: 'u=rw,go='}",
    "template: {src: conf.j2, dest: node/etc/}",
    "assemble: {src: node/parts, dest: node/whole, delimiter: '{{ word }}'}",
    "lineinfile: {path: node/etc/conf, regexp: '^key =', line: 'key = {{ word }}'}",
    "lineinfile: {path: node/etc/conf, regexp: '^(key) = old', line: '\\1 = {{ word }}', backrefs: true}",
    "lineinfile: {path: node/deep/er/conf, line: '{{ word }}', create: true}",
    "lineinfile: {path: node/etc/conf, search_string: key, state: absent}",
    "blockinfile: {path: node/etc/conf, block: '{{ word }}', insertafter: '^one', append_newline: true}",
    "replace: {path: node/etc/conf, regexp: 'old$', replace: '{{ word }}'}",
    "file: {path: node/a/b/c, state: directory, mode: '0700'}",
    "file: {path: node/tree, mode: 'go-rwx', recurse: true}",
    "file: {path: node/tree, state: absent}",
    "file: {path: node/soft, src: etc/conf, state: link}",
    "file: {path: node/hard, src: etc/conf, state: hard}",
    "file: {path: node/empty, state: touch, access_time: preserve, modification_time: preserve}",
    "file: {path: node/etc/conf, modification_time: '202001020304.05'}",
    "unarchive: {src: site.tar.gz, dest: node}",
    "unarchive: {src: site.tar.gz, dest: node/etc, mode: 'go=', exclude: [css], extra_opts: [--strip-components=1]}",
    "unarchive: {src: site.tar.gz, dest: node, extra_opts: ['--transform=s/site/www/']}",
    "cron: {name: job, job: 'echo {{ word }}', user: root, cron_file: '{{ playbook_dir }}/node/etc/cron'}",
    "yum_repository: {name: own, description: Own, baseurl: 'file:///x', password: '{{ word }}', reposdir: node/etc}",
    "ini_file: {path: node/etc/conf, section: main, option: key, value: '{{ word }}'}",
    "ini_file: {path: node/etc/conf, option: key, state: absent}",
    "sysctl: {sysctl_file: node/etc/conf, name: key, value: '{{ word }}', reload: false}",
    "mount: {fstab: node/etc/fstab, path: /mnt/a, src: //a/b, fstype: cifs, opts: 'password={{ word }}', state: present}",
    "pam_limits: {dest: node/etc/conf, domain: '*', limit_type: hard, limit_item: core, value: 0, comment: '{{ word }}'}",
    "community.general.sudoers: {sudoers_path: node/etc, name: a, user: a, commands: '/bin/{{ word }}', validation: absent}",
    "known_hosts: {path: node/hosts, name: a, key: 'a ssh-ed25519 {{ word }}', hash_host: true}",
    "get_url: {url: 'file://{{ playbook_dir }}/node/parts/1', dest: node/got, password: '{{ word }}'}",
    "command: {argv: [touch, node/made], creates: node/made, stdin: '{{ word }}'}",
    "shell: {cmd: 'echo {{ word }} | tee node/made', creates: node/made}",
];

/// Every path under `node`, with all about it that a module could change.
fn snapshot(sandbox: &Sandbox) -> String {
    sh(
        sandbox,
        r"find node -printf '%p %y %m %U:%G %i %T@ %l\n' | sort; find node -type f -exec cksum {} + | sort",
    )
}

fn obeys_the_laws(sandbox: &Sandbox, task: &str) {
    let seal = |text: &str| {
        haler::internals::vault::encrypt(text.as_bytes(), b"password", None, None).unwrap()
    };
    sandbox
        .write("password", "password")
        .write("secret.yml", seal(&format!("word: {SECRET}")))
        .write("files/sealed", seal(SECRET));
    let apply = |flags: &[&str]| {
        let flags = [
            flags,
            &[
                "-vvv",
                "--diff",
                "--events=events",
                "--vault-password-file=password",
                "-e@secret.yml",
            ],
        ]
        .concat();
        sandbox
            .tasks(
                &format!("- {task}\n  register: result\n- debug: var=result"),
                &flags,
            )
            .ok()
            .never_says(SECRET)
    };
    // With no `register` and no `-v`, a module takes its shortcuts.
    let apply_unread = |flags: &[&str]| {
        let flags = [flags, &["--vault-password-file=password", "-e@secret.yml"]].concat();
        sandbox
            .tasks(&format!("- {task}"), &flags)
            .ok()
            .never_says(SECRET)
    };
    let start = snapshot(sandbox);
    apply(&["--check"]).says("changed=1");
    apply_unread(&["--check"]).says("changed=1");
    assert_eq!(
        snapshot(sandbox),
        start,
        "check mode changed something: {task}"
    );
    apply(&[]).says("changed=1");
    let end = snapshot(sandbox);
    assert!(end != start && !end.contains(".haler-"), "{task}\n{end}");
    apply(&["--check"]).says("changed=0");
    apply(&[]).says("changed=0");
    apply_unread(&[]).says("changed=0");
    assert_eq!(
        snapshot(sandbox),
        end,
        "a second run changed something: {task}"
    );
    assert!(!sandbox.read("events").contains(SECRET), "{task}");
}

#[test]
fn file_modules_obey_the_laws() {
    for task in CASES {
        let sandbox = Sandbox::new();
        sh(&sandbox, START);
        obeys_the_laws(&sandbox, task);
    }
}

#[test]
fn every_kind_of_archive_obeys_them() {
    let packers = [
        ("zip", "zip -qry ../packed site"),
        ("xz", "tar -cJf ../packed.zip site"),
        ("bzip2", "tar -cjf ../packed.zip site"),
        ("zstd", "tar --zstd -cf ../packed.zip site"),
    ];
    for (_, pack) in packers
        .iter()
        .filter(|(program, _)| has_program(program) && has_program("unzip"))
    {
        let sandbox = Sandbox::new();
        // The name says zip each time: it is the content that counts.
        sh(&sandbox, &format!("{START}\ncd files; {pack}"));
        obeys_the_laws(&sandbox, "unarchive: {src: packed.zip, dest: node}");
        sh(&sandbox, "diff -r --no-dereference files/site node/site");
    }
}

#[test]
fn a_key_pair_obeys_them() {
    if has_program("ssh-keygen") {
        let sandbox = Sandbox::new();
        sh(&sandbox, START);
        obeys_the_laws(
            &sandbox,
            "community.crypto.openssh_keypair: {path: node/key, type: ed25519, passphrase: '{{ word }}'}",
        );
        assert_eq!(
            sh(&sandbox, &format!("ssh-keygen -y -P {SECRET} -f node/key")).trim(),
            sandbox.read("node/key.pub").trim()
        );
        assert_eq!(
            (sandbox.mode("node/key"), sandbox.mode("node/key.pub")),
            (0o600, 0o644)
        );
        sandbox
            .tasks(
                "- community.crypto.openssh_keypair: {path: node/key, type: ed25519}",
                &[],
            )
            .exits(2)
            .says("passphrase");
    }
}

#[test]
fn a_new_file_from_a_secret_is_private() {
    let sandbox = Sandbox::new();
    sh(&sandbox, START);
    obeys_the_laws(&sandbox, "template: {src: conf.j2, dest: node/new}");
    assert_eq!(
        (sandbox.read("node/new"), sandbox.mode("node/new")),
        (format!("word = {SECRET}\n"), 0o600)
    );
}
