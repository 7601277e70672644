//! Git over the system's `ssh`, so that its configuration, certificates and revocations all hold.

use std::cell::RefCell;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::{Arc, Once};
use std::time::Duration;

use git2::transport::{Service, SmartSubtransport, SmartSubtransportStream, Transport};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use parking_lot::Mutex;

use super::{Access, Address};
use crate::system::{Host, environment};

thread_local! {
    /// libgit2 has one transport for the whole process, and tells it nothing but the URL.
    static SESSION: RefCell<Option<Arc<Session>>> = const { RefCell::new(None) };
}

pub struct Session {
    access: Access,
    child: Mutex<Option<Child>>,
}

/// How git would start ssh: a line for the shell.
fn configured_command() -> Option<String> {
    let variable = |name| Host::local().env(name).filter(|value| !value.is_empty());
    let configured = || {
        git2::Config::open_default()
            .ok()?
            .get_string("core.sshCommand")
            .ok()
    };
    let program = || Some(shlex::try_quote(variable("GIT_SSH")?).ok()?.into_owned());
    variable("GIT_SSH_COMMAND")
        .map(String::from)
        .or_else(configured)
        .or_else(program)
}

impl Session {
    pub fn new(access: &Access) -> Arc<Session> {
        Arc::new(Session {
            access: access.clone(),
            child: Mutex::default(),
        })
    }

    /// Where there is no ssh program, libgit2's own libssh2 stays in place.
    pub fn serve_this_thread(self: &Arc<Session>) {
        static REGISTERED: Once = Once::new();
        SESSION.set(Some(self.clone()));
        if Host::local().which("ssh").is_some() || configured_command().is_some() {
            // SAFETY: remotes are opened one at a time, and this one has not yet looked for its transport.
            REGISTERED.call_once(|| unsafe {
                let _ = git2::transport::register("ssh", |remote| {
                    Transport::smart(remote, false, Spawner)
                });
            });
        }
    }

    fn start(&self, url: &str) -> io::Result<Stream> {
        let target = Address::parse(url).ok().and_then(|address| address.ssh());
        let target = target.ok_or_else(|| io::Error::other("not an ssh URL"))?;
        let mut command = match configured_command() {
            Some(line) => {
                let mut shell = Command::new("/bin/sh");
                shell.args(["-c", &format!("{line} \"$@\""), "ssh"]);
                shell
            }
            None => Command::new("ssh"),
        };
        command.args(["-o", "BatchMode=yes"]);
        if self.access.accept_host_key {
            command.args(["-o", "StrictHostKeyChecking=accept-new"]);
        }
        if let Some(key) = &self.access.private_key {
            command.args(["-o", "IdentitiesOnly=yes", "-i"]).arg(key);
        }
        command.args(
            target
                .port
                .iter()
                .flat_map(|port| ["-p".into(), port.to_string()]),
        );
        command.arg(target.user.map_or(target.host.clone(), |user| {
            format!("{user}@{}", target.host)
        }));
        // Hosting services and git-shell read this quoting, and no other.
        command.arg(format!(
            "git-upload-pack '{}'",
            target.path.replace('\'', r"'\''")
        ));
        command.env_clear().envs(environment()).process_group(0);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        *self.child.lock() = Some(child);
        pipes
            .map(|(input, output)| Stream { input, output })
            .ok_or_else(|| io::ErrorKind::BrokenPipe.into())
    }

    /// Ends ssh, and gives what it complained of.
    pub fn end(&self) -> Option<String> {
        let mut child = self.child.lock().take()?;
        // Its last words, and the server's, may be a moment behind the end of its output.
        for _ in 0..200 {
            if !matches!(child.try_wait(), Ok(None)) {
                break;
            }
            std::thread::sleep(Duration::from_micros(500));
        }
        if matches!(child.try_wait(), Ok(None)) {
            let _ = killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL);
        }
        let failed = child.wait().is_ok_and(|status| !status.success());
        let mut pipe = child.stderr.take()?;
        let mut said = Vec::new();
        // A shared connection's master keeps the pipe open.
        fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).ok()?;
        let _ = pipe.read_to_end(&mut said);
        let said = String::from_utf8_lossy(&said);
        let lines: Vec<_> = said
            .lines()
            .map(|line| line.trim_matches(['@', ' ', '\r']))
            .filter(|line| !line.is_empty())
            .collect();
        Some(lines.join(" ")).filter(|said| failed && !said.is_empty())
    }
}

struct Spawner;

impl SmartSubtransport for Spawner {
    fn action(
        &self,
        url: &str,
        _: Service,
    ) -> Result<Box<dyn SmartSubtransportStream>, git2::Error> {
        let started =
            SESSION.with_borrow(|session| session.as_ref().map(|session| session.start(url)));
        match started.unwrap_or_else(|| Err(io::ErrorKind::NotConnected.into())) {
            Ok(stream) => Ok(Box::new(stream)),
            Err(cause) => Err(git2::Error::from_str(&format!("cannot run ssh: {cause}"))),
        }
    }

    fn close(&self) -> Result<(), git2::Error> {
        Ok(())
    }
}

struct Stream {
    input: ChildStdin,
    output: ChildStdout,
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.output.read(buffer)
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.input.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.input.flush()
    }
}
