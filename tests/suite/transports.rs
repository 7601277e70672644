//! Reaching a server: https, ssh, proxies, and servers that misbehave.

use std::io::{BufReader, Read, Write};
use std::net::TcpStream;

use crate::origin::Fleet;
use crate::sandbox::{HALER, Ran, has_program};
use crate::servers::{Mood, Request, Server, make_ssh_key, relay};

const TOKEN: &str = "glpat-5ecret-t0ken";

#[test]
fn a_server_that_is_slow_to_come_up_is_tried_again() {
    let mut fleet = Fleet::new();
    let server = Server::git(&mut fleet);
    fleet.release("v1");
    server.set(Mood::Down(3));
    assert_eq!(fleet.pull(&[]).ok().stderr, "");
    // The last connection is the lifeline's, and a run that changes nothing makes none.
    assert_eq!(
        (fleet.out("version"), server.connections()),
        ("v1".into(), 5)
    );
    fleet.pull(&[]).ok();
    assert_eq!(server.connections(), 1);
}

#[test]
fn a_dead_silent_or_dripping_server_leaves_the_last_revision_in_force() {
    let mut fleet = Fleet::new();
    let server = Server::git(&mut fleet);
    let commit = fleet.release("v1");
    server.set(Mood::Down(usize::MAX));
    fleet
        .pull(&["--fetch-timeout", "300ms", "-f"])
        .exits(10)
        .never_says("falling back");
    server.set(Mood::Up);
    fleet.pull(&[]).ok();
    fleet.release("v2");
    for mood in [Mood::Down(usize::MAX), Mood::Silent, Mood::Dripping] {
        server.set(mood);
        fleet.remove("out/version");
        fleet
            .pull(&["--fetch-timeout", "500ms"])
            .exits(10)
            .says("cannot fetch git://")
            .says("falling back");
        let status = fleet.json("status");
        assert_eq!(
            (fleet.out("version"), &status["commit"], &status["result"]),
            ("v1".into(), &commit.clone().into(), &"failed".into())
        );
    }
    fleet.pull(&["--fetch-timeout", "300ms", "-f"]).ok();
    server.set(Mood::Silent);
    fleet.pull(&["--deadline", "1s"]).exits(13);
}

#[test]
fn a_token_is_used_and_never_shown_or_stored() {
    let mut fleet = Fleet::new();
    let _server = Server::https(&mut fleet, &format!("oauth2:{TOKEN}"));
    fleet.release("v1");
    let plain = fleet.url.clone();
    fleet.url = plain.replace("://", &format!("://oauth2:{TOKEN}@"));
    fleet
        .pull(&[])
        .exits(10)
        .says("--ca-file")
        .never_says(TOKEN);
    fleet
        .pull(&["--ca-file", "ca.pem", "-vvv", "--events", "out/events"])
        .ok()
        .never_says(TOKEN);
    fleet
        .pull(&["--ca-file", "ca.pem", "-C", "absent"])
        .exits(10)
        .never_says(TOKEN);
    fleet
        .run(&["pull", "--module-name", &fleet.url])
        .exits(2)
        .never_says(TOKEN);
    fleet
        .run(&["pull", &fleet.url, "-U", &fleet.url, "--ca-file", "ca.pem"])
        .exits(5)
        .never_says(TOKEN);
    Ran::of(fleet.command("grep").args(["-r", TOKEN, "state", "out"])).exits(1);
    assert_eq!(
        (
            fleet.mode("state"),
            fleet.mode("state/checkout"),
            fleet.mode("state/state.json")
        ),
        (0o700, 0o700, 0o600)
    );

    fleet.url = plain.clone();
    fleet
        .pull(&["--ca-file", "ca.pem"])
        .exits(10)
        .says("--credentials-file");
    for text in [
        format!("{TOKEN}\r\n"),
        format!(
            "https://a:b@elsewhere\n{}",
            plain.replace("://", &format!("://oauth2:{TOKEN}@"))
        ),
    ] {
        fleet.write("credentials", text);
        fleet
            .pull(&["--ca-file", "ca.pem", "--credentials-file", "credentials"])
            .ok();
    }
    fleet.write(
        ".netrc",
        format!("machine 127.0.0.1\n login oauth2\n password {TOKEN}\n"),
    );
    Ran::of(
        fleet
            .pulling(&[])
            .env("SSL_CERT_FILE", fleet.path("ca.pem")),
    )
    .ok();
    fleet.url = plain.replace("127.0.0.1", &format!("oauth2:{TOKEN}@localhost"));
    fleet
        .pull(&["--ca-file", "ca.pem"])
        .exits(10)
        .says("server's name");
}

#[test]
fn https_goes_through_a_proxy() {
    let mut fleet = Fleet::new();
    let server = Server::https(&mut fleet, "me:password");
    fleet.release("v1");
    fleet.url = fleet.url.replace("://", "://me:password@");
    let proxy = Server::start(move |mut client| {
        let request = Request::read(&mut BufReader::new(&client)).unwrap();
        assert_eq!(
            (request.method.as_str(), request.target),
            ("CONNECT", format!("127.0.0.1:{}", server.port))
        );
        let far = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
        client
            .write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
            .unwrap();
        relay(&client, &far);
    });
    let pull = |bypassed: &str| {
        let proxy = format!("http://127.0.0.1:{}", proxy.port);
        Ran::of(
            fleet
                .pulling(&["--ca-file", "ca.pem"])
                .env("https_proxy", proxy)
                .env("no_proxy", bypassed),
        )
        .ok()
    };
    pull("");
    assert!(proxy.connections() > 0);
    pull("127.0.0.1");
    assert_eq!(proxy.connections(), 0);
}

/// `pull` runs a pull with the given flags, and keeps its known hosts in `.ssh/known_hosts`.
fn check_ssh(pull: impl Fn(&Fleet, &[&str]) -> Ran) {
    let mut fleet = Fleet::new();
    let _server = Server::ssh(&mut fleet);
    fleet.write(".ssh/known_hosts", "");
    fleet.release("v1");
    let accepting = ["--private-key", "client_key", "--accept-host-key"];
    pull(&fleet, &accepting[..2])
        .exits(10)
        .says("--accept-host-key");
    assert_eq!(pull(&fleet, &accepting).ok().stderr, "");
    fleet.release("v2");
    pull(&fleet, &accepting[..2]).ok();
    assert_eq!(fleet.out("version"), "v2");
    make_ssh_key(&fleet, "stranger", "ed25519");
    pull(&fleet, &["--private-key", "stranger"])
        .exits(10)
        .says("--private-key");
    let known = fleet.read(".ssh/known_hosts");
    fleet.write(
        ".ssh/known_hosts",
        format!("{known}@revoked * {}", fleet.read("host_key.pub")),
    );
    pull(&fleet, &accepting).exits(10).says("revoked");
    fleet.write(".ssh/known_hosts", &known);
    make_ssh_key(&fleet, "host_key", "ed25519");
    pull(&fleet, &accepting).exits(10).says("HAS CHANGED");
    assert_eq!(fleet.read(".ssh/known_hosts"), known);
}

#[test]
fn ssh_accepts_a_new_host_and_never_a_changed_key() {
    if has_program("/usr/sbin/sshd") {
        check_ssh(|fleet, flags| {
            let ssh = format!(
                "ssh -F /dev/null -o UserKnownHostsFile={}",
                fleet.path(".ssh/known_hosts").display()
            );
            Ran::of(fleet.pulling(flags).env("GIT_SSH_COMMAND", ssh))
        });
    }
}

#[test]
fn ssh_works_on_a_node_that_has_no_ssh_program() {
    if has_program("/usr/sbin/sshd") && crate::sandbox::has_namespaces() {
        check_ssh(|fleet, flags| {
            let pull = fleet.pulling(flags);
            let script = "while test -f \"$(command -v ssh)\"; do mount --bind /dev/null $(command -v ssh); hash -r; done; exec \"$@\"";
            let mut hidden = fleet.command("unshare");
            hidden
                .args(["-rm", "sh", "-c", script, "sh", HALER])
                .args(pull.get_args())
                .args(["--state-dir", "state"]);
            Ran::of(&mut hidden)
        });
    }
}

#[test]
fn a_healthy_download_may_outlast_the_fetch_timeout() {
    let mut fleet = Fleet::new();
    let server = Server::git(&mut fleet);
    fleet.sh("head -c 4000000 /dev/urandom > origin/ballast");
    fleet.release("v1");
    let narrow = Server::start(move |client| {
        let far = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
        std::thread::scope(|threads| {
            threads.spawn(|| std::io::copy(&mut &client, &mut &far));
            std::io::copy(&mut (&far).take(3_000_000), &mut &client).unwrap();
            std::thread::sleep(std::time::Duration::from_secs(9));
            let _ = std::io::copy(&mut &far, &mut &client);
        });
    });
    fleet.url = format!("git://127.0.0.1:{}/origin", narrow.port);
    fleet.pull(&["--fetch-timeout", "8s"]).ok();
}
