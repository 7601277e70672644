//! `get_url`, `uri`, `wait_for` and the `url` lookup, against servers on loopback.

use std::io::{BufReader, Read, Write};

use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod, SslVerifyMode};
use serde_json::json;

use super::converges;
use crate::sandbox::{Sandbox, has_program};
use crate::servers::{Mood, Request, Server, make_certificates, respond};

const DIGEST: &str = "5891b5b522d5df086d0ff0b110fbd9d21bb4fc7163af34d08286a2e846f6be03";

fn answer(stream: impl Read + Write) {
    let mut stream = BufReader::new(stream);
    let Some(request) = Request::read(&mut stream) else {
        return;
    };
    let out = stream.get_mut();
    let login = request.header("authorization");
    match request
        .target
        .split_once('?')
        .unwrap_or((&request.target, ""))
    {
        ("/file", _) if !request.header("if-modified-since").is_empty() => {
            respond(out, "304 Not Modified", "", b"")
        }
        ("/file", _) => respond(
            out,
            "200 OK",
            "Content-Disposition: attachment; filename=\"../named\"\r\n",
            b"hello\n",
        ),
        ("/sums", _) => respond(
            out,
            "200 OK",
            "",
            format!("00  other\n{DIGEST} *file\n").as_bytes(),
        ),
        ("/short", _) => drop(out.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nhalf")),
        ("/go", to) => respond(
            out,
            "302 Found",
            &format!("Location: {to}\r\nSet-Cookie: a=b; Path=/\r\n"),
            b"",
        ),
        ("/basic", _) if login.is_empty() => respond(
            out,
            "401 Unauthorized",
            "WWW-Authenticate: Basic realm=\"r\"\r\n",
            b"",
        ),
        ("/missing", _) => respond(out, "404 Not Found", "", b""),
        (path, _) => {
            let echo = json!({"path": path, "login": login, "method": request.method, "body": String::from_utf8_lossy(&request.body)});
            respond(
                out,
                "200 OK",
                "Content-Type: application/json\r\nFailed: yes\r\n",
                echo.to_string().as_bytes(),
            )
        }
    }
}

fn site() -> (Sandbox, Server, String) {
    let server = Server::start(answer);
    let base = format!("http://127.0.0.1:{}", server.port);
    (Sandbox::new(), server, base)
}

#[test]
fn a_download_is_checked_and_made_once() {
    let (sandbox, server, base) = site();
    let get = |more: &str, flags: &[&str]| sandbox.tasks(&format!("- get_url: {{{more}}}"), flags);
    converges(|flags| get(&format!("url: '{base}/file', dest: a, mode: '0640'"), flags));
    converges(|flags| {
        get(
            &format!("url: '{base}/file', dest: b, checksum: 'sha256:{base}/sums'"),
            flags,
        )
    });
    assert_eq!(
        (sandbox.read("a"), sandbox.mode("a")),
        ("hello\n".into(), 0o640)
    );
    assert!(server.connections() > 0);
    get(
        &format!("url: '{base}/file', dest: a, checksum: 'sha256:{DIGEST}'"),
        &[],
    )
    .ok();
    assert_eq!(
        server.connections(),
        0,
        "a file with the right digest is not fetched"
    );

    sandbox.write("folder/kept", "old");
    get(&format!("url: '{base}/file', dest: folder"), &[]).ok();
    assert_eq!(sandbox.read("folder/named"), "hello\n");
    for (source, complaint) in [
        ("file', checksum: 'sha1:00", "did not match"),
        ("short", "broke off"),
        ("missing", "404"),
    ] {
        get(
            &format!("url: '{base}/{source}', dest: folder/kept, force: true"),
            &[],
        )
        .exits(2)
        .says(complaint);
        assert_eq!(sandbox.read("folder/kept"), "old");
    }
}

#[test]
fn requests_carry_bodies_logins_and_redirects() {
    let (sandbox, _server, base) = site();
    let (_, _other, elsewhere) = site();
    let socket = std::os::unix::net::UnixListener::bind(sandbox.path("socket")).unwrap();
    std::thread::spawn(move || socket.incoming().flatten().for_each(answer));
    for (request, that) in [
        (
            format!("url: '{base}', method: POST, body: {{a: [1]}}, body_format: json"),
            "r.json.body | from_json == {'a': [1]}",
        ),
        (
            format!(
                "url: '{base}', method: PUT, body: {{a: [b c, d]}}, body_format: form-urlencoded"
            ),
            "r.json.body == 'a=b+c&a=d'",
        ),
        (
            format!("url: '{base}/basic', user: u, password: p"),
            "r.json.login == 'Basic dTpw'",
        ),
        (
            format!("url: '{base}/go?/here', user: u, force_basic_auth: true"),
            "r.json.login != '' and r.redirected and r.cookies.a == 'b'",
        ),
        (
            format!("url: '{base}/go?{elsewhere}', user: u, force_basic_auth: true"),
            "r.json.login == ''",
        ),
        (
            format!("url: '{base}/go?/here', method: POST, status_code: 302"),
            "r.location == '/here'",
        ),
        (
            "url: 'http://docker/info', unix_socket: socket".into(),
            "r.json.path == '/info'",
        ),
    ] {
        sandbox
            .tasks(
                &format!("- {{uri: {{{request}}}, register: r}}\n- assert: {{that: \"{that}\"}}"),
                &[],
            )
            .ok()
            .says("changed=0");
    }
    sandbox
        .tasks(&format!("- uri: {{url: '{base}/missing'}}"), &[])
        .exits(2)
        .says("Status code was 404 and not [200]");
    sandbox
        .tasks(&format!("- uri: {{url: '{base}/missing'}}"), &["--check"])
        .ok()
        .says("skipped=1");
    sandbox
        .tasks(
            &format!("- assert: {{that: \"lookup('url', '{base}/file') == 'hello'\"}}"),
            &[],
        )
        .ok();
}

#[test]
fn the_tasks_environment_names_the_proxy() {
    let (sandbox, _server, base) = site();
    let (_, proxy, address) = site();
    for (exempt, connections) in [("example.com,127.0.0.0/8", 0), ("example.com", 1)] {
        sandbox
            .tasks(
                &format!(
                    "- {{uri: {{url: '{base}/a'}}, environment: {{http_proxy: '{address}', no_proxy: '{exempt}'}}}}"
                ),
                &[],
            )
            .ok();
        assert_eq!(proxy.connections(), connections);
    }
}

#[test]
fn https_checks_the_server_and_shows_a_client_certificate() {
    if !has_program("openssl") {
        return;
    }
    let sandbox = Sandbox::new();
    make_certificates(&sandbox);
    let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
    tls.set_private_key_file(sandbox.path("server.key"), SslFiletype::PEM)
        .unwrap();
    tls.set_certificate_chain_file(sandbox.path("server.pem"))
        .unwrap();
    tls.set_ca_file(sandbox.path("ca.pem")).unwrap();
    tls.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
    let tls = tls.build();
    let server = Server::start(move |stream| tls.accept(stream).map_or((), answer));
    let ask = |more: &str| {
        sandbox.tasks(
            &format!(
                "- uri: {{url: 'https://127.0.0.1:{}/', {more}}}",
                server.port
            ),
            &[],
        )
    };
    let identity = "client_cert: server.pem, client_key: server.key";
    ask(identity).exits(2).says("certificate verify failed");
    ask("ca_path: ca.pem").exits(2);
    ask(&format!("{identity}, ca_path: ca.pem")).ok();
    ask(&format!("{identity}, validate_certs: false")).ok();
}

#[test]
fn a_server_that_drips_or_says_nothing_cannot_hold_a_task() {
    let (sandbox, server, base) = site();
    for mood in [Mood::Silent, Mood::Dripping] {
        server.set(mood);
        sandbox
            .tasks(
                &format!("- get_url: {{url: '{base}', dest: a, timeout: 1}}"),
                &[],
            )
            .exits(2)
            .says("Request failed");
    }
}

#[test]
fn waiting_ends_on_a_greeting_a_text_or_the_timeout() {
    let sandbox = Sandbox::new();
    let server = Server::start(|mut stream| drop(stream.write_all(b"SSH-2.0-Test\r\n")));
    let greeted = format!(
        "- {{wait_for: {{port: {}, search_regex: 'SSH-(?P<v>[\\d.]+)'}}, register: r}}",
        server.port
    );
    sandbox
        .tasks(&format!("{greeted}\n- assert: {{that: r.match_groupdict.v == '2.0'}}\n- wait_for_connection:"), &[])
        .ok();
    sandbox.tasks("- shell: (sleep 0.2; echo ready >log) >/dev/null 2>&1 &\n- wait_for: {path: log, search_regex: ^ready$, sleep: 0}", &[]).ok();
    sandbox
        .tasks("- wait_for: {path: log, state: absent, timeout: 0}", &[])
        .exits(2)
        .says("Timeout when waiting for file log to be absent");
}
