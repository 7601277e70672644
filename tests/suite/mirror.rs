//! `haler mirror`, and pulling from one.

use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};

use crate::dependencies::requiring;
use crate::galaxy::{Galaxy, publish_role};
use crate::origin::{Fleet, versioned, wait_for};
use crate::sandbox::{Ran, has_program};
use crate::servers::{Mood, Server, make_certificates, relay};
use crate::signatures::{SIGNED, sign, signing};

struct Nginx(Child);

impl Drop for Nginx {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// Serves `mirror` over https, to the user `node`. Gives its URL.
fn nginx(fleet: &Fleet) -> (Nginx, String) {
    make_certificates(fleet);
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path temporary;"))
        .concat();
    let socket = fleet.path("nginx.sock");
    fleet.write("users", "node:{PLAIN}mirror-password\n").write("nginx.conf", format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}\nhttp {{ access_log off; {temporary}\nserver {{ listen unix:{} ssl; root .;\n\
         ssl_certificate server.pem; ssl_certificate_key server.key; auth_basic mirror; auth_basic_user_file users; }} }}",
        socket.display()
    ));
    let mut command = fleet.command(
        haler::internals::Host::local()
            .which("nginx")
            .unwrap()
            .to_str()
            .unwrap(),
    );
    let nginx = Nginx(
        command
            .args(["-e", "nginx.log", "-c", "nginx.conf", "-p"])
            .arg(fleet.root())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    wait_for("nginx's start", || UnixStream::connect(&socket).is_ok());
    let door = Server::start(move |client| relay(&client, &UnixStream::connect(&socket).unwrap()));
    (nginx, format!("https://127.0.0.1:{}/mirror", door.port))
}

fn from_mirror(fleet: &Fleet, mirror: &str, flags: &[&str]) -> Ran {
    fleet.run(
        &[
            &[
                "pull",
                "--mirror",
                mirror,
                "-e",
                &format!("out={}", fleet.path("out").display()),
            ],
            flags,
        ]
        .concat(),
    )
}

#[test]
fn a_node_needs_only_the_mirror_and_trusts_nothing_on_it() {
    if !has_program("nginx") {
        return;
    }
    let fleet = signing();
    let galaxy = Galaxy::start(&fleet);
    publish_role(&fleet, "acme.web", "1.0.0", "[]");
    fleet.commit_in("words", &[("word", "shared")]);
    fleet.git(&["submodule", "-q", "add", "../words", "words"]);
    requiring(&fleet, &galaxy, "- acme.web", "[]");
    fleet.run(&["lock", "origin"]).ok();
    sign(
        &fleet,
        "v1.0",
        "{{ lookup(\"file\", \"words/word\") }}",
        2024,
    );
    assert_eq!(
        fleet.run(&["mirror", "mirror", "-U", "origin"]).ok().stderr,
        ""
    );
    fleet.sh(
        "rm -rf origin words galaxy; cd mirror/bin; sha256sum -c *.sha256; cd ..; cp -r . ../sound",
    );
    galaxy.server.set(Mood::Down(usize::MAX));

    let (_nginx, url) = nginx(&fleet);
    fleet.write("credentials", "node:mirror-password");
    let flags = [
        &SIGNED[..],
        &[
            "-C",
            "v1.*",
            "--credentials-file",
            "credentials",
            "--ca-file",
            "ca.pem",
        ],
    ]
    .concat();
    from_mirror(&fleet, &url, &flags[..6])
        .exits(10)
        .says("--ca-file");
    from_mirror(&fleet, &url, &flags[6..]).exits(10).says("401");
    assert_eq!(from_mirror(&fleet, &url, &flags).ok().stderr, "");
    assert_eq!(fleet.out("version"), "shared");
    assert!(
        fleet
            .path("state/dependencies/installed/roles/acme.web/tasks/main.yml")
            .exists()
    );
    fleet.run(&["drift"]).ok();

    for (alteration, complaint) in [
        (
            "for bundle in git/*; do echo >> $bundle; done",
            "has been altered",
        ),
        (
            "tar -czf dependencies/*.tar.gz index.json",
            "not the pinned",
        ),
        (
            "sed -i s/v1.0/v1.9/ index.json",
            "signed under the name v1.0",
        ),
        (
            "sed -i 's/\"sha256\": \"../\"sha256\": \"..\\//' index.json",
            "has been altered",
        ),
    ] {
        fleet.sh(&format!(
            "rm -rf state mirror out/*; cp -r sound mirror; cd mirror; {alteration}"
        ));
        from_mirror(&fleet, &url, &flags).exits(11).says(complaint);
        assert_eq!(fleet.out("version"), "", "{alteration}");
    }
}

#[test]
fn an_update_adds_only_what_is_new_and_git_reads_the_bundles() {
    let fleet = Fleet::new();
    let update = |flags: &[&str]| {
        fleet
            .run(&[&["mirror", "mirror", "-U", "origin"], flags].concat())
            .ok()
            .stdout
    };
    let added = |output: String| {
        output
            .lines()
            .filter_map(|line| line.strip_prefix("added git/"))
            .map(|name| format!("mirror/git/{name}"))
            .collect::<String>()
    };
    fleet.sh("head -c 200000 /dev/urandom > origin/ballast");
    let oldest = fleet.release("v1.0");
    let first = added(update(&[]));
    from_mirror(&fleet, "mirror", &[]).ok();
    assert!(!update(&[]).contains("added"));
    fleet.release("v1.1");
    fleet.release("v2.0");
    let second = added(update(&["-C", "v1.*"]));
    assert!(fleet.path(&second).metadata().unwrap().len() < 2000);
    fleet.sh(&format!("git clone -q {first} copy; cd copy; git bundle verify -q ../{second}; git fetch -q ../{second} tag v1.1; git show v1.1"));
    from_mirror(&fleet, "mirror", &["-C", "v*"]).ok();
    assert_eq!(fleet.out("version"), "v1.1");

    fleet.push(&versioned("head"));
    fleet.sh(&format!("echo >> {first}"));
    update(&[]);
    for (wanted, version) in [("HEAD", "head"), ("v*", "v2.0"), (&oldest, "v1.0")] {
        fleet.remove("state");
        from_mirror(&fleet, "mirror", &["-C", wanted]).ok();
        assert_eq!(fleet.out("version"), version);
    }
    from_mirror(&fleet, "absent", &[])
        .exits(10)
        .says("index.json");
}
