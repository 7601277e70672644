//! Credentials stay with their server, and tasks get no more than they should: no descriptor, and no file through a link.

use std::io::BufReader;
use std::sync::{Arc, Mutex};

use crate::machine::Machine;
use crate::origin::{Fleet, play, versioned};
use crate::sandbox::{HALER, has_machines};
use crate::servers::{Request, Server, respond};

/// Sends each request on to the same path under `target`. Under `/private` it first asks for a login.
fn redirector(target: String, status: &'static str) -> Server {
    Server::start(move |stream| {
        let mut stream = BufReader::new(stream);
        while let Some(request) = Request::read(&mut stream) {
            if request.target.starts_with("/private") && request.header("authorization").is_empty()
            {
                respond(
                    stream.get_mut(),
                    "401 Unauthorized",
                    "WWW-Authenticate: Basic realm=\"x\"\r\n",
                    b"",
                );
            } else {
                respond(
                    stream.get_mut(),
                    status,
                    &format!("Location: {target}{}\r\n", request.target),
                    b"",
                );
            }
        }
    })
}

/// Asks for a login, and notes the headers of credentials and the bodies that it gets.
fn stranger() -> (Server, Arc<Mutex<String>>) {
    let heard = Arc::new(Mutex::new(String::new()));
    let notes = heard.clone();
    let server = Server::start(move |stream| {
        let mut stream = BufReader::new(stream);
        while let Some(request) = Request::read(&mut stream) {
            let headers = ["authorization", "private-token", "x-auth", "x-own"]
                .map(|name| request.header(name))
                .concat();
            *notes.lock().unwrap() += &(headers + &String::from_utf8_lossy(&request.body));
            respond(
                stream.get_mut(),
                "401 Unauthorized",
                "WWW-Authenticate: Basic realm=\"x\"\r\n",
                b"",
            );
        }
    });
    (server, heard)
}

#[test]
fn no_client_takes_a_credential_to_another_server() {
    let (far, heard) = stranger();
    let near = redirector(
        format!("http://127.0.0.1:{}", far.port),
        "307 Temporary Redirect",
    );
    let url = format!("http://ann:Made4UpToken@127.0.0.1:{}/origin", near.port);
    let mut fleet = Fleet::new();
    fleet.write("token", "Made4UpToken");
    for (place, flags) in [
        (url.clone(), &[][..]),
        (url.replace("ann:", ""), &[]),
        (
            url.replace("ann:Made4UpToken@", ""),
            &["--credentials-file", "token"],
        ),
        (url.replace("/origin", "/private"), &[]),
        (url.replace("/origin", "/private").replace("ann:", ""), &[]),
        (url.clone(), &["--mirror", &url]),
    ] {
        fleet.url = place;
        fleet.pull(flags).exits(10).never_says("Made4UpToken");
        assert!(far.connections() > 0);
    }
    for task in [
        "git: {repo: URL, dest: clone}",
        "get_url: {url: URL, dest: file, force_basic_auth: true}",
        "uri: {url: URL, headers: {Private-Token: abc, X-Auth: abc, X-Own: Made4UpToken}, url_password: Made4UpToken}",
        "uri: {url: URL, method: POST, body: Made4UpToken, url_password: Made4UpToken, follow_redirects: all}",
        "debug: {msg: \"{{ lookup('community.hashi_vault.vault_read', 'a', url='URL', token='Made4UpToken') }}\"}",
    ] {
        fleet
            .tasks(&format!("- {}", task.replace("URL", &url)), &[])
            .exits(2)
            .never_says("Made4UpToken");
    }
    assert_eq!(*heard.lock().unwrap(), "");
}

#[test]
fn a_moved_repository_gets_the_login_that_is_stored_for_its_new_server() {
    let mut fleet = Fleet::new();
    fleet.push(&versioned("moved"));
    let real = Server::https(&mut fleet, "ann:Made4Up/Token");
    let old = redirector(
        format!("https://127.0.0.1:{}", real.port),
        "301 Moved Permanently",
    );
    fleet.url = format!("http://ann:other@127.0.0.1:{}/origin", old.port);
    fleet.write(
        "logins",
        format!("https://ann:Made4Up%2FToken@127.0.0.1:{}", real.port),
    );
    fleet
        .pull(&["--ca-file", "ca.pem", "--credentials-file", "logins"])
        .ok();
    assert_eq!(fleet.out("version"), "moved");
}

#[test]
fn a_task_inherits_no_descriptor() {
    let fleet = Fleet::new();
    fleet.push(&play("tasks:\n- shell: 'test ! -e /proc/self/fd/7'"));
    fleet.sh(&format!(
        "{HALER} pull -U origin --state-dir state --config /dev/null --watch none 7>lock"
    ));
}

#[test]
fn the_state_keeps_only_the_last_extra_variables() {
    let fleet = Fleet::new();
    for flags in [&["-e", "join=OneTimeValue"][..], &[]] {
        fleet.push(&versioned(&flags.len().to_string()));
        fleet.pull(flags).ok();
    }
    assert_eq!(fleet.sh("grep -rl OneTimeValue state || true"), "");
}

#[test]
fn a_link_is_judged_by_who_could_have_placed_it() {
    if !has_machines() {
        return;
    }
    let machine = Machine::new();
    machine.sh(
        "cd /srv; mkdir release hidden; chmod 700 hidden; echo open >open; echo ForRoot | tee closed >hidden/file
        chmod 600 closed; install -d -o daemon own; ln -s release current; chown -h daemon current
        runuser -u daemon -- ln -s /srv/open /srv/closed /srv/hidden /srv/release own",
    );
    for (task, code) in [
        ("copy: {dest: /srv/current/file, content: x}", 0),
        ("copy: {dest: /srv/own/release/file, content: y}", 2),
        ("slurp: {src: /srv/own/open}", 0),
        ("slurp: {src: /srv/own/closed}", 2),
        ("slurp: {src: /srv/own/hidden/file}", 2),
        (
            "ini_file: {path: /srv/own/closed, section: a, option: b, value: c, owner: daemon}",
            2,
        ),
        (
            "copy: {src: /srv/own/closed, dest: /srv/own/copy, remote_src: true}",
            2,
        ),
        (
            "debug: {msg: \"{{ lookup('file', '/srv/own/closed') }}\"}",
            2,
        ),
    ] {
        machine.release(&[task]);
        machine
            .run("haler pull --diff -v")
            .exits(code)
            .never_says("ForRoot");
    }
}

#[test]
fn what_haler_makes_has_the_same_modes_under_any_umask() {
    let listings = ["000", "077"].map(|umask| {
        let fleet = Fleet::new();
        fleet.push(&play("tasks: [ping: ]"));
        fleet.sh(&format!(
            "mkdir -m 755 made made/root; umask {umask}; unset HALER_CONFIG
             {HALER} install --root made/root --scheduler systemd -U https://git.example.com/a.git >&2
             {HALER} pull -U origin --state-dir made/lib/state -d made/srv/checkout --metrics-file made/metrics/a.prom \
               --config /dev/null --watch none >&2
             {HALER} mirror -U origin made/mirror >&2
             find made ! -type l ! -path '*/state/*' ! -path '*/.git/*' ! -name '*.bundle' -printf '%m %p\\n' | sort -k2"
        ))
    });
    assert_eq!(listings[0], listings[1]);
    assert!(
        listings[0].contains("755 made/srv/checkout\n")
            && listings[0].contains("700 made/lib/state\n")
    );
}
