//! Files are never damaged, and root is never led astray.

use super::{contained, sh};
use crate::sandbox::{Sandbox, has_namespaces, has_program};

#[test]
fn a_replaced_file_keeps_its_mode_and_extended_attributes() {
    let sandbox = Sandbox::new();
    sandbox.write("it", "old\n").chmod("it", 0o604);
    let has_xattrs = xattr::set(sandbox.path("it"), "user.note", b"kept").is_ok();
    sandbox
        .tasks(
            "- lineinfile: {path: it, line: new}\n- copy: {dest: it, content: newer}",
            &[],
        )
        .ok();
    assert_eq!(
        (sandbox.read("it"), sandbox.mode("it")),
        ("newer".into(), 0o604)
    );
    assert_eq!(
        xattr::get(sandbox.path("it"), "user.note").ok().flatten(),
        has_xattrs.then(|| b"kept".to_vec())
    );
}

#[test]
fn content_that_fails_validation_never_lands() {
    let sandbox = Sandbox::new();
    sandbox
        .write("d/it", "old")
        .tasks(
            "- copy: {dest: d/it, content: new, validate: 'grep old %s', backup: true}",
            &[],
        )
        .exits(2)
        .says("failed to validate");
    assert_eq!(sh(&sandbox, "ls -A d; cat d/it"), "it\nold");
}

#[test]
fn a_full_disk_leaves_the_old_file_whole() {
    if has_namespaces() {
        let sandbox = Sandbox::new();
        sandbox.write("big", vec![b'x'; 200_000]);
        let tasks = "- copy: {src: big, dest: disk/it}\n  ignore_errors: true\n- shell: ls -A disk > seen; cat disk/it >> seen";
        contained(
            &sandbox,
            "mkdir disk; mount -t tmpfs -o size=64k none disk; echo old > disk/it",
            tasks,
            &[],
        )
        .ok()
        .says("No space left");
        assert_eq!(sandbox.read("seen"), "it\nold\n");
    }
}

#[test]
fn a_file_of_several_megabytes_is_compared_to_its_last_byte() {
    let sandbox = Sandbox::new();
    let mut bytes = vec![7; 3_000_000];
    sandbox.write("it", &bytes);
    bytes[2_999_999] = 8;
    sandbox
        .write("big", &bytes)
        .tasks("- copy: {src: big, dest: it}", &[])
        .ok()
        .says("changed=1");
    assert!(std::fs::read(sandbox.path("it")).unwrap() == bytes);
}

#[test]
fn a_tree_of_many_new_files_arrives_whole() {
    let sandbox = Sandbox::new();
    sh(
        &sandbox,
        "mkdir tree; for n in $(seq 40); do echo $n > tree/$n; done",
    );
    sandbox
        .tasks("- copy: {src: tree/, dest: twin}", &[])
        .ok()
        .says("changed=1");
    sh(&sandbox, "diff -r tree twin");
}

#[test]
fn an_archive_cannot_write_outside_its_destination() {
    for pack in [
        "tar -cPf it.tar --transform 's,^,../outside/,' loot",
        "ln -s ../outside door; tar -cf it.tar door; tar -rf it.tar --transform 's,^,door/,' loot",
        "mkdir door; tar -cf it.tar door; rmdir door; ln -s ../outside dest/door",
        "ln -s ../outside door; ln loot twin; tar -cf it.tar door loot twin --transform 's,^loot$,door/kept,RS'",
    ] {
        let sandbox = Sandbox::new();
        sh(
            &sandbox,
            &format!("mkdir dest outside; echo x > loot; echo y > outside/kept; {pack}"),
        );
        sandbox
            .tasks("- unarchive: {src: it.tar, dest: dest}", &[])
            .exits(2)
            .says("outside its destination");
        assert_eq!(
            sh(&sandbox, "ls -A outside; stat -c %h outside/kept"),
            "kept\n1\n",
            "{pack}"
        );
    }
}

#[test]
fn a_damaged_archive_is_an_error() {
    let sandbox = Sandbox::new();
    sh(
        &sandbox,
        "mkdir dest; seq 50000 > a; tar -czf whole a; head -c 9000 whole > cut; seq 500 > text; : > empty",
    );
    for name in ["cut", "text", "empty"] {
        sandbox
            .tasks(&format!("- unarchive: {{src: {name}, dest: dest}}"), &[])
            .exits(2)
            .never_says("panicked");
    }
    assert_eq!(sh(&sandbox, "ls -A dest"), "");
}

/// Only root can give a link to another user, and only root needs the guard.
#[test]
fn another_users_link_does_not_lead_root_astray() {
    if nix::unistd::geteuid().is_root() {
        let sandbox = Sandbox::new();
        sh(
            &sandbox,
            "mkdir home etc; echo root > etc/shadow; chmod 600 etc/shadow; ln -s ../etc/shadow home/file; ln -s ../etc home/folder; chown -hR 4242 home",
        );
        for task in [
            "lineinfile: {path: home/file, line: x}",
            "copy: {dest: home/folder/shadow, content: x}",
            "copy: {src: home/file, dest: home/stolen, remote_src: true}",
            "file: {path: home/file, mode: '0666'}",
            "file: {path: home/folder/shadow, state: absent}",
            "ansible.posix.authorized_key: {user: root, path: home/file, key: ssh-ed25519 AAAA, manage_dir: false}",
        ] {
            sandbox
                .tasks(&format!("- {task}"), &[])
                .exits(2)
                .says("not theirs");
        }
        sandbox
            .tasks("- file: {path: home, mode: 'a+r', recurse: true}", &[])
            .ok()
            .says("not followed");
        assert_eq!(
            (sandbox.read("etc/shadow"), sandbox.mode("etc/shadow")),
            ("root\n".into(), 0o600)
        );
    }
}

#[test]
fn programs_run_with_tmp_mounted_noexec() {
    if has_namespaces() && has_program("ssh-keygen") {
        let sandbox = Sandbox::new();
        sandbox.write("hello", "#!/bin/sh\necho \"$1\" > said\n");
        let tasks = "- script: hello 'two words'\n- community.crypto.openssh_keypair: {path: key, type: ed25519}";
        contained(
            &sandbox,
            "mkdir tmp; mount -t tmpfs -o noexec none tmp; export TMPDIR=$PWD/tmp",
            tasks,
            &[],
        )
        .ok();
        assert_eq!(sandbox.read("said"), "two words\n");
    }
}

#[test]
fn an_audit_fetches_nothing() {
    let sandbox = Sandbox::new();
    let root = sandbox.root().display();
    let commit = "git -c user.name=t -c user.email=t@example.test commit -qm 1";
    let task = format!(
        "unarchive: {{src: 'file://{root}/it.tar', dest: '{root}/dest', remote_src: true}}"
    );
    sandbox.write(
        "origin/local.yml",
        format!("[{{hosts: all, gather_facts: false, tasks: [{task}]}}]"),
    );
    sh(
        &sandbox,
        &format!(
            "mkdir dest; echo x > a; tar -cf it.tar a; cd origin; git init -q; git add .; {commit}"
        ),
    );
    sandbox
        .haler(&["pull", "-U", "origin", "--state-dir=state"])
        .ok();
    sh(&sandbox, "rm it.tar dest/a");
    sandbox
        .haler(&["drift", "--state-dir=state"])
        .ok()
        .says("network");
}
