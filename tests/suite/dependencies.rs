//! `requirements.yml` and `haler lock`.

use serde_json::json;

use crate::galaxy::{Galaxy, TOKEN, logging, publish_collection, publish_role};
use crate::origin::{Fleet, play};
use crate::sandbox::Ran;
use crate::servers::Mood;

/// A repository whose `ansible.cfg` names the test's Galaxy, so that no other is ever asked.
pub fn requiring(fleet: &Fleet, galaxy: &Galaxy, requirements: &str, roles: &str) {
    let config = format!("[galaxy]\nserver = {}\n", galaxy.url);
    fleet.commit_in(
        "origin",
        &[
            ("ansible.cfg", &config),
            ("requirements.yml", requirements),
            ("local.yml", &play(&format!("roles: {roles}"))),
        ],
    );
}

/// The roles that a pull ran, in order.
fn log_of(fleet: &Fleet, flags: &[&str], code: i32) -> String {
    fleet.remove("out/log");
    fleet.pull(flags).exits(code);
    fleet.out("log").trim().replace('\n', ", ")
}

#[test]
fn galaxy_ranges_and_indirect_dependencies_resolve_as_ansible_galaxy_resolves_them() {
    let fleet = Fleet::new();
    let galaxy = Galaxy::start(&fleet);
    for version in &["1.9.0", "1.10.0"] {
        publish_role(&fleet, "acme.base", version, "[]");
    }
    for version in &["1.0.0", "2.0.0"] {
        publish_role(&fleet, "acme.web", version, "[{role: acme.base}]");
    }
    for version in &["1.0.0", "1.5.0", "2.0.0", "2.1.0-rc.1"] {
        publish_collection(&fleet, "acme.core", version, json!({}));
    }
    publish_collection(&fleet, "acme.util", "0.1.0", json!({}));
    publish_collection(
        &fleet,
        "acme.app",
        "1.0.0",
        json!({"acme.core": ">=1.0.0", "acme.util": "*"}),
    );
    publish_collection(&fleet, "acme.app", "1.1.0", json!({"acme.core": ">=2.0.0"}));
    let requirements = "roles:\n- {name: acme.web, version: 1.0.0}\ncollections:\n- acme.app\n- {name: acme.core, version: '<2.0.0'}";
    requiring(
        &fleet,
        &galaxy,
        requirements,
        "[acme.web, acme.app.main, acme.core.main, acme.util.main]",
    );
    let expected =
        "acme.base 1.10.0, acme.web 1.0.0, acme.app 1.0.0, acme.core 1.5.0, acme.util 0.1.0";
    assert_eq!(log_of(&fleet, &[], 0), expected);
    // Where Ansible is at hand, it proves the test's server right.
    if haler::internals::Host::local()
        .which("ansible-galaxy")
        .is_some()
    {
        fleet.sh("cd origin; LC_ALL=C.UTF-8 ansible-galaxy install -r requirements.yml; cd ..; ours=state/dependencies/installed
                  diff -r -x .galaxy_install_info .ansible/roles $ours/roles
                  diff -r -x '*.info' .ansible/collections/ansible_collections $ours/ansible_collections");
    }

    // The node keeps what it first got, without the network, also when it is tampered with.
    publish_role(&fleet, "acme.base", "3.0.0", "[]");
    fleet.write(
        "state/dependencies/installed/roles/acme.base/tasks/main.yml",
        logging("tampered"),
    );
    fleet.write(
        ".ansible/roles/acme.base/tasks/main.yml",
        logging("left over"),
    );
    galaxy.server.connections();
    assert_eq!(
        (log_of(&fleet, &[], 0), galaxy.server.connections()),
        (expected.into(), 0)
    );
    requiring(
        &fleet,
        &galaxy,
        &requirements.replace("1.0.0", "2.0.0"),
        "[acme.web]",
    );
    assert_eq!(log_of(&fleet, &[], 0), "acme.base 1.10.0, acme.web 2.0.0");

    for (requirements, complaint) in [
        (
            "collections: [{name: acme.app, version: 1.1.0}, {name: acme.core, version: '<2'}]",
            "no version of the collection",
        ),
        (
            "collections: [acme.absent]",
            "no Galaxy server has this collection",
        ),
        ("- acme.absent", "no Galaxy server has this role"),
        ("- acme.web,9.0.0", "no such version"),
    ] {
        requiring(&fleet, &galaxy, requirements, "[]");
        fleet
            .pull(&[])
            .exits(10)
            .says(complaint)
            .says("falling back");
    }
    galaxy.server.set(Mood::Down(usize::MAX));
    assert_eq!(
        log_of(&fleet, &["--fetch-timeout", "500ms"], 10),
        "acme.base 1.10.0, acme.web 2.0.0"
    );
    fleet.pull(&["--skip-requirements"]).ok();
    fleet.commit_in(
        "origin",
        &[("roles/acme.web/tasks/main.yml", &logging("own copy"))],
    );
    fleet.pull(&["--locked"]).ok();
}

#[test]
fn roles_and_collections_come_from_git_archives_and_paths() {
    let fleet = Fleet::new();
    let galaxy = Galaxy::start(&fleet);
    publish_role(&fleet, "acme.packed", "1.0.0", "[]");
    publish_collection(&fleet, "acme.linked", "1.0.0", json!({}));
    fleet.commit_in("ntp", &[("tasks/main.yml", &logging("ntp v1"))]);
    fleet.git_in("ntp", &["tag", "v1"]);
    fleet.commit_in("ntp", &[("tasks/main.yml", &logging("ntp head"))]);
    let described = |name: &str| format!("{{namespace: acme, name: {name}, version: 1.0.0}}");
    fleet.commit_in(
        "many",
        &[
            ("one/galaxy.yml", &described("one")),
            ("one/roles/main/tasks/main.yml", &logging("one")),
        ],
    );
    fleet.commit_in(
        "origin",
        &[
            ("own/galaxy.yml", &described("own")),
            ("own/roles/main/tasks/main.yml", &logging("own")),
        ],
    );
    let root = fleet.root().display();
    let web = &galaxy.url;
    let collections = format!(
        "collections:\n- git+file://{root}/many\n- {{name: '{web}/download/acme.linked/1.0.0.tar.gz', type: url}}\n- {{source: ./own, type: dir}}"
    );
    fleet
        .write("origin/collections/requirements.yml", collections)
        .write("origin/more.yml", format!("- git+file://{root}/ntp"));
    fleet.write(
        "origin/roles/requirements.yml",
        format!("\u{feff}- include: more.yml\r\n- src: {web}/download/acme.packed/1.0.0.tar.gz\r\n  name: packed"),
    );
    let roles = "[time, ntp, packed, acme.one.main, acme.linked.main, acme.own.main]";
    requiring(
        &fleet,
        &galaxy,
        &format!("- {{src: '{root}/ntp', scm: git, version: v1, name: time}}"),
        roles,
    );
    let expected = "ntp v1, ntp head, acme.packed 1.0.0, one, acme.linked 1.0.0, own";
    assert_eq!(log_of(&fleet, &[], 0), expected);
    fleet.run(&["lock", "origin"]).ok();
    fleet.commit_in("origin", &[]);
    fleet.commit_in("ntp", &[("tasks/main.yml", &logging("ntp later"))]);
    fleet.remove("state");
    assert_eq!(log_of(&fleet, &["--locked"], 0), expected);
}

#[test]
fn a_lock_is_stable_moves_one_entry_at_a_time_and_is_enforced() {
    let fleet = Fleet::new();
    let galaxy = Galaxy::start(&fleet);
    let publish = |version| {
        publish_role(&fleet, "acme.web", version, "[]");
        publish_collection(&fleet, "acme.app", version, json!({}));
    };
    publish("1.0.0");
    fleet.run(&["lock", "origin"]).exits(5);
    let requirements = "roles: [acme.web]\ncollections: [acme.app]";
    requiring(&fleet, &galaxy, requirements, "[acme.web, acme.app.main]");
    fleet.pull(&["--locked"]).exits(11).says("haler lock");
    fleet
        .run(&["lock", "origin"])
        .ok()
        .says("+ role acme.web 1.0.0");
    let first = fleet.read("origin/requirements.lock");
    let listed = fleet.sh("cd build/acme.web-1.0.0; for name in meta/main.yml tasks/main.yml; do printf 'file %.64s %s\\0' \"$(sha256sum $name)\" $name; done | sha256sum");
    assert!(
        first.contains(&format!("sha256: {}", &listed[..64])),
        "{first}"
    );
    publish("2.0.0");
    fleet.run(&["lock", "origin"]).ok().says("up to date");
    assert_eq!(fleet.read("origin/requirements.lock"), first);
    fleet
        .run(&["lock", "origin", "--update", "acme.ap"])
        .exits(2)
        .says("did you mean");
    fleet
        .run(&["lock", "origin", "--update", "acme.app"])
        .ok()
        .never_says("acme.web");
    fleet.commit_in("origin", &[]);
    assert_eq!(
        log_of(&fleet, &["--locked"], 0),
        "acme.web 1.0.0, acme.app 2.0.0"
    );

    requiring(
        &fleet,
        &galaxy,
        &requirements.replace("acme.web", "'acme.web,2.0.0'"),
        "[acme.web]",
    );
    assert_eq!(log_of(&fleet, &[], 11), "acme.web 1.0.0, acme.app 2.0.0");
    fleet.git(&["revert", "--no-edit", "HEAD"]);
    fleet.sh("cp galaxy/acme.web/2.0.0.tar.gz galaxy/acme.web/1.0.0.tar.gz; rm -r state");
    fleet
        .pull(&["-f"])
        .exits(11)
        .says("role acme.web 1.0.0: its content has the hash");
    for lock in [
        first.replace("name: acme.web", "name: ../../escape"),
        first.replace("format: 1", "format: 2"),
        "[".into(),
    ] {
        fleet.commit_in("origin", &[("requirements.lock", &lock)]);
        fleet.pull(&[]).exits(11).says("requirements.lock");
    }
}

#[test]
fn a_private_galaxy_gets_its_token_and_nothing_else_does() {
    let fleet = Fleet::new();
    let galaxy = Galaxy::start(&fleet);
    publish_collection(&fleet, "acme.app", "1.0.0", json!({}));
    requiring(
        &fleet,
        &galaxy,
        "collections: [acme.app]",
        "[acme.app.main]",
    );
    fleet.commit_in(
        "origin",
        &[(
            "ansible.cfg",
            &format!(
                "[galaxy]\nserver_list = hub\n[galaxy_server.hub]\nurl = {}/private/api/",
                galaxy.url
            ),
        )],
    );
    fleet.pull(&[]).exits(10).says("401");
    Ran::of(
        fleet
            .pulling(&[])
            .env("ANSIBLE_GALAXY_SERVER_HUB_TOKEN", TOKEN),
    )
    .ok()
    .never_says(TOKEN);
    Ran::of(fleet.command("grep").args(["-r", TOKEN, "state"])).exits(1);
    fleet.sh("echo >> galaxy/acme.app/1.0.0.tar.gz");
    fleet
        .run(&["lock", "origin", "--galaxy-server", &galaxy.url])
        .exits(11)
        .says("hash that the server states");
}

#[test]
fn no_archive_name_or_url_reaches_outside() {
    let fleet = Fleet::new();
    let galaxy = Galaxy::start(&fleet);
    let out = fleet.path("out").display().to_string();
    fleet.sh(&format!(
        "mkdir galaxy build; cd build; echo x > file; ln -s {out} door; ln -s ../../../.. up; ln file twin
         tar -P -cf ../galaxy/dots.tar --transform 's|file|../../../../out/file|' file
         tar -P -cf ../galaxy/absolute.tar --transform 's|file|{out}/file|' file
         tar -cf ../galaxy/through.tar --transform 's|file|door/file|' door file
         tar -P -cf ../galaxy/hard.tar --transform 's|file|../../../../.gitconfig|RS' file twin
         tar -cf ../galaxy/link.tar up file; echo nonsense > ../galaxy/nonsense.tar"
    ));
    for name in ["dots", "absolute", "through", "hard", "link", "nonsense"] {
        requiring(
            &fleet,
            &galaxy,
            &format!("- {}/download/{name}.tar", galaxy.url),
            "[]",
        );
        fleet.pull(&[]).exits(11).says(if name == "nonsense" {
            "not a tar archive"
        } else {
            "leads out of its folder"
        });
    }
    for requirement in [
        "- {src: acme.web, name: ../../out/role}",
        "- {src: '--upload-pack=touch out/ran', scm: git}",
        "- git+ssh://-oProxyCommand=touch/x",
        "- include: ../../.gitconfig",
        "collections: [{name: ../acme.app, type: galaxy}]",
        "collections: [{name: ../.., type: dir}]",
        "role: []",
    ] {
        requiring(&fleet, &galaxy, requirement, "[]");
        fleet.pull(&[]).exits(4).says("requirements.yml:1");
    }
    requiring(
        &fleet,
        &galaxy,
        &format!(
            "- {{src: '{}', scm: git, version: '--orphan=x'}}",
            fleet.url
        ),
        "[]",
    );
    fleet
        .pull(&[])
        .exits(10)
        .says("no tag, branch or commit '--orphan=x'");
    assert_eq!(fleet.sh("ls -A out"), "");
}

#[test]
fn check_fetches_requirements_when_asked_and_sees_a_stale_lock_without() {
    let fleet = Fleet::new();
    let galaxy = Galaxy::start(&fleet);
    publish_role(&fleet, "acme.base", "1.0.0", "[]");
    requiring(&fleet, &galaxy, "roles: [acme.base]", "[acme.base]");
    let haler =
        |arguments: &[&str]| Ran::of(fleet.node(arguments).current_dir(fleet.path("origin")));
    haler(&["check"]).exits(4).says("pass --fetch-requirements");
    haler(&["check", "--fetch-requirements"])
        .ok()
        .says("errors=0");
    haler(&["lock"]).ok();
    requiring(&fleet, &galaxy, "roles: [acme.other]", "[]");
    haler(&["check"]).exits(4).says("requirements.lock");
}
