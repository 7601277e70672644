//! Real git servers on loopback. Each is started for one connection, from a port that the test already holds.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod};

use crate::origin::Fleet;
use crate::sandbox::{Ran, Sandbox};

#[derive(Clone, Copy, PartialEq)]
pub enum Mood {
    Up,
    /// Hangs up on this many more connections.
    Down(usize),
    Silent,
    Dripping,
}

pub struct Server {
    pub port: u16,
    mood: Arc<Mutex<Mood>>,
    connections: Arc<AtomicUsize>,
}

/// One HTTP request.
pub struct Request {
    pub method: String,
    pub target: String,
    headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn read(stream: &mut impl BufRead) -> Option<Request> {
        let mut line =
            || Some(stream.by_ref().lines().next()?.ok()?).filter(|line| !line.is_empty());
        let first = line()?;
        let headers = std::iter::from_fn(line).filter_map(|line| {
            line.split_once(": ")
                .map(|(name, value)| (name.to_lowercase(), value.into()))
        });
        let mut words = first.split(' ').map(String::from);
        let mut request = Request {
            method: words.next()?,
            target: words.next()?,
            headers: headers.collect(),
            body: Vec::new(),
        };
        let length = request.header("content-length").parse().unwrap_or(0);
        stream.take(length).read_to_end(&mut request.body).ok()?;
        Some(request)
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers
            .iter()
            .find(|(known, _)| known == name)
            .map_or("", |(_, value)| value)
    }
}

pub fn respond(stream: &mut impl Write, status: &str, headers: &str, body: &[u8]) {
    let head = format!(
        "HTTP/1.1 {status}\r\n{headers}Content-Length: {}\r\n\r\n",
        body.len()
    );
    let _ = stream.write_all(&[head.as_bytes(), body].concat());
}

/// Writes `ca.pem`, and `server.pem` and `server.key` for 127.0.0.1.
pub fn make_certificates(sandbox: &Sandbox) {
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    for rest in [
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        "-subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1,DNS:git.example.com -addext basicConstraints=CA:FALSE",
    ] {
        Ran::of(
            sandbox
                .command("openssl")
                .args(request.split(' '))
                .args(rest.split(' ')),
        )
        .ok();
    }
}

pub fn make_ssh_key(sandbox: &Sandbox, name: &str, kind: &str) {
    let _ = std::fs::remove_file(sandbox.path(name));
    Ran::of(
        sandbox
            .command("ssh-keygen")
            .args(["-q", "-t", kind, "-N", "", "-C", "test", "-f", name]),
    )
    .ok();
}

fn hand_over(mut command: Command, stream: TcpStream) {
    let output = OwnedFd::from(stream.try_clone().unwrap());
    let _ = command
        .stdin(OwnedFd::from(stream))
        .stdout(output)
        .stderr(Stdio::null())
        .status();
}

/// Carries bytes both ways until the client has finished.
pub fn relay(client: &TcpStream, far: &impl AsFd) {
    // Any stream socket reads, writes and shuts down as this one does.
    let far = TcpStream::from(far.as_fd().try_clone_to_owned().unwrap());
    std::thread::scope(|threads| {
        threads.spawn(|| {
            (
                std::io::copy(&mut &far, &mut &*client),
                client.shutdown(Shutdown::Both),
            )
        });
        let _ = (
            std::io::copy(&mut &*client, &mut &far),
            far.shutdown(Shutdown::Both),
        );
    });
}

impl Server {
    pub fn start(serve: impl Fn(TcpStream) + Send + Sync + 'static) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let server = Server {
            port,
            mood: Arc::new(Mutex::new(Mood::Up)),
            connections: Arc::default(),
        };
        let mood = server.mood.clone();
        let connections = server.connections.clone();
        let serve = Arc::new(serve);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                connections.fetch_add(1, Ordering::SeqCst);
                let mut mood = mood.lock().unwrap();
                let serve = serve.clone();
                match *mood {
                    Mood::Down(left @ 1..) => *mood = Mood::Down(left - 1),
                    Mood::Silent => drop(std::thread::spawn(move || {
                        std::io::copy(&mut stream, &mut std::io::sink())
                    })),
                    Mood::Dripping => drop(std::thread::spawn(move || {
                        while stream.write_all(b"f").is_ok() {
                            std::thread::sleep(Duration::from_millis(20));
                        }
                    })),
                    Mood::Up | Mood::Down(0) => drop(std::thread::spawn(move || serve(stream))),
                }
            }
        });
        server
    }

    pub fn set(&self, mood: Mood) {
        *self.mood.lock().unwrap() = mood;
    }

    /// How many since the last time that this was asked.
    pub fn connections(&self) -> usize {
        self.connections.swap(0, Ordering::SeqCst)
    }

    /// `git daemon`, which becomes the fleet's URL.
    pub fn git(fleet: &mut Fleet) -> Server {
        let root = fleet.root().to_owned();
        let server = Server::start(move |stream| {
            let mut daemon = Command::new("git");
            daemon
                .args([
                    "daemon",
                    "--inetd",
                    "--export-all",
                    "--log-destination=none",
                ])
                .env("HOME", &root);
            daemon.arg(format!("--base-path={}", root.display()));
            hand_over(daemon, stream);
        });
        fleet.url = format!("git://127.0.0.1:{}/origin", server.port);
        server
    }

    /// `git http-backend` behind TLS, for the holder of `login` alone.
    pub fn https(fleet: &mut Fleet, login: &str) -> Server {
        make_certificates(fleet);
        let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
        tls.set_private_key_file(fleet.path("server.key"), SslFiletype::PEM)
            .unwrap();
        tls.set_certificate_chain_file(fleet.path("server.pem"))
            .unwrap();
        let tls = tls.build();
        let root = fleet.root().to_owned();
        let expected = format!("Basic {}", BASE64_STANDARD.encode(login));
        let server = Server::start(move |stream| {
            let Ok(mut stream) = tls.accept(stream).map(BufReader::new) else {
                return;
            };
            while let Some(request) = Request::read(&mut stream) {
                if request.header("authorization") != expected {
                    respond(
                        stream.get_mut(),
                        "401 Unauthorized",
                        "WWW-Authenticate: Basic realm=\"git\"\r\n",
                        b"",
                    );
                    continue;
                }
                let (path, query) = request
                    .target
                    .split_once('?')
                    .unwrap_or((&request.target, ""));
                let mut backend = Command::new("git");
                backend
                    .arg("http-backend")
                    .env("GIT_PROJECT_ROOT", &root)
                    .env("GIT_HTTP_EXPORT_ALL", "1")
                    .env("HOME", &root);
                backend
                    .env("PATH_INFO", path)
                    .env("QUERY_STRING", query)
                    .env("REQUEST_METHOD", &request.method);
                backend.env("CONTENT_TYPE", request.header("content-type"));
                let mut backend = backend
                    .stdin(Stdio::piped())
                    .stdout(Stdio::piped())
                    .stderr(Stdio::null())
                    .spawn()
                    .unwrap();
                let _ = backend.stdin.take().unwrap().write_all(&request.body);
                let reply = backend.wait_with_output().unwrap().stdout;
                let end = reply
                    .windows(4)
                    .position(|bytes| bytes == b"\r\n\r\n")
                    .unwrap();
                let headers = String::from_utf8_lossy(&reply[..end + 2]);
                let status = headers
                    .lines()
                    .find_map(|line| line.strip_prefix("Status: "))
                    .unwrap_or("200 OK");
                respond(stream.get_mut(), status, &headers, &reply[end + 4..]);
            }
        });
        fleet.url = format!("https://127.0.0.1:{}/origin", server.port);
        server
    }

    /// OpenSSH's server, with `host_key`, for the holder of `client_key`.
    pub fn ssh(fleet: &mut Fleet) -> Server {
        for name in &["host_key", "client_key"] {
            make_ssh_key(fleet, name, "ed25519");
        }
        let root = fleet.root().display().to_string();
        let settings = format!(
            "HostKey {root}/host_key\nAuthorizedKeysFile {root}/client_key.pub\nStrictModes no\nUsePAM no\n\
             PasswordAuthentication no\nKbdInteractiveAuthentication no\nSetEnv HOME={root}\n"
        );
        let config = fleet.write("sshd_config", settings).path("sshd_config");
        let server = Server::start(move |stream| {
            // As root it needs a folder under /run, which it gets in a namespace of its own.
            let mut sshd = Command::new(if nix::unistd::geteuid().is_root() {
                "unshare"
            } else {
                "env"
            });
            if nix::unistd::geteuid().is_root() {
                sshd.args([
                    "-m",
                    "sh",
                    "-c",
                    "mount -t tmpfs none /run && mkdir /run/sshd && exec \"$@\"",
                    "sh",
                ]);
            }
            sshd.args(["/usr/sbin/sshd", "-i", "-e", "-f"]).arg(&config);
            hand_over(sshd, stream);
        });
        let user = nix::unistd::User::from_uid(nix::unistd::geteuid())
            .unwrap()
            .unwrap()
            .name;
        fleet.url = format!("ssh://{user}@127.0.0.1:{}{root}/origin", server.port);
        server
    }
}
