//! The git module, with the real git.

use super::{converges, sh};
use crate::sandbox::Sandbox;

fn origin() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(
        ".gitconfig",
        "[user]\nname = test\nemail = test@example.test\n",
    );
    sh(
        &sandbox,
        "git init -qb main origin; cd origin; for n in 1 2; do echo $n > a; git add a; git commit -qm $n; git tag -am $n v$n; done",
    );
    sandbox
}

fn task(arguments: &str) -> String {
    format!("- git: {{repo: '{{{{ playbook_dir }}}}/origin', dest: clone, {arguments}}}")
}

#[test]
fn a_clone_follows_its_version() {
    for depth in [0, 1] {
        let sandbox = origin();
        let settle = |version: &str| {
            converges(|flags| {
                sandbox.tasks(
                    &task(&format!("version: '{version}', depth: {depth}")),
                    flags,
                )
            });
            sandbox.read("clone/a")
        };
        assert_eq!(settle("v1"), "1\n");
        assert_eq!(settle("HEAD"), "2\n");
        sh(&sandbox, "cd origin; echo 3 > a; git commit -qam 3");
        assert_eq!(settle("main"), "3\n");
        assert_eq!(
            settle(&sh(&sandbox, "git -C origin rev-parse 'v2^{}'")[..10]),
            "2\n"
        );
    }
}

#[test]
fn local_work_is_only_lost_by_force() {
    let sandbox = origin();
    sandbox.tasks(&task(""), &[]).ok();
    sandbox
        .write("clone/a", "mine")
        .tasks(&task(""), &[])
        .exits(2)
        .says("Local modifications");
    sh(&sandbox, "git -C clone commit -qam mine");
    sandbox
        .tasks(&task(""), &[])
        .exits(2)
        .says("local commits will be lost");
    assert_eq!(sandbox.read("clone/a"), "mine");
    converges(|flags| sandbox.tasks(&task("force: true"), flags));
    assert_eq!(sandbox.read("clone/a"), "2\n");
}

#[test]
fn an_unsigned_commit_is_never_checked_out() {
    let sandbox = origin();
    sandbox
        .tasks(&task("verify_commit: true"), &[])
        .exits(2)
        .says("Failed to verify");
    assert!(!sandbox.path("clone/a").exists());
    sandbox.tasks(&task(""), &[]).ok();
    assert_eq!(sandbox.read("clone/a"), "2\n");
}

#[test]
fn a_password_in_the_url_stays_out_of_gits_arguments() {
    let sandbox = Sandbox::new();
    sandbox.write("spy", "#!/bin/sh\necho \"$*\" > arguments\nprintf 'url=https://git.example.test\\n' | git \"$1\" \"$2\" \"$3\" \"$4\" credential fill > filled\nexit 1\n");
    let task = "- git: {repo: 'https://ann:p%40ss@git.example.test/a.git', dest: clone, executable: ./spy}";
    sandbox.chmod("spy", 0o755).tasks(task, &[]).exits(2);
    assert!(
        sandbox
            .read("arguments")
            .contains(" https://git.example.test/a.git ")
    );
    assert!(
        sandbox
            .read("filled")
            .contains("username=ann\npassword=p@ss\n")
    );
}

#[test]
fn a_folder_that_git_refuses_is_never_taken_for_half_a_clone() {
    for place in [
        "dest: '{{ out }}/data', bare: true",
        "dest: '{{ out }}/tree', separate_git_dir: '{{ out }}/data'",
    ] {
        let fleet = crate::origin::Fleet::new();
        fleet.write("out/data/config", "own");
        fleet.push(&crate::origin::play(&format!(
            "tasks:\n- git: {{repo: '{}', {place}}}",
            fleet.url
        )));
        for _ in 0..2 {
            fleet.pull(&[]);
            assert_eq!(fleet.out("data/config"), "own");
        }
    }
}
