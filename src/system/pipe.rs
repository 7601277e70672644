//! The primitives, forwarded to a second haler process: this binary as another user, or over ssh.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::thread::JoinHandle;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Host, Local, Primitives, interrupt};
use crate::value::{Error, ErrorKind, Result};

/// The far end's first line. Whatever comes before it is a login script's chatter.
const GREETING: &str = concat!("haler-pipe ", env!("CARGO_PKG_VERSION"));

pub enum Pipe {
    Direct(Mutex<Line>),
    /// To a peer of the process behind that host, so that `become` needs no second connection.
    Relayed(Host, u64),
}

pub struct Line {
    child: Child,
    requests: Option<ChildStdin>,
    replies: BufReader<ChildStdout>,
    complaints: Option<JoinHandle<Vec<u8>>>,
    /// What a broken line means: an unreachable host, or a failed task.
    broken: ErrorKind,
}

impl Pipe {
    /// Starts `command`, which must end up running [`serve`]. `converse` is given each line that comes
    /// before the greeting, and says whether it has answered it.
    pub(super) fn open(
        mut command: std::process::Command,
        broken: ErrorKind,
        mut converse: impl FnMut(&str, &mut ChildStdin) -> Result<bool>,
    ) -> Result<Pipe> {
        let program = std::path::PathBuf::from(command.get_program());
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
        let mut child = command
            .spawn()
            .map_err(|cause| Error::io("run", &program)(cause).with_kind(broken))?;
        let (Some(mut requests), Some(replies), Some(mut stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three streams are piped")
        };
        let complaints = std::thread::spawn(move || {
            let mut said = Vec::new();
            let _ = stderr
                .by_ref()
                .take(1 << 16)
                .read_to_end(&mut said)
                .and_then(|_| io::copy(&mut stderr, &mut io::sink()));
            said
        });
        let mut line = Line {
            child,
            requests: None,
            replies: BufReader::new(replies),
            complaints: Some(complaints),
            broken,
        };
        let mut chatter = String::new();
        loop {
            let mut text = Vec::new();
            line.await_reply()?;
            if !matches!(line.replies.read_until(b'\n', &mut text), Ok(1..)) {
                drop(requests);
                return Err(line.failure("haler could not start", &chatter));
            }
            let text = String::from_utf8_lossy(&text);
            if text.trim_end().ends_with(GREETING) {
                line.requests = Some(requests);
                return Ok(Pipe::Direct(Mutex::new(line)));
            } else if !converse(text.trim_end(), &mut requests)
                .map_err(|error| error.with_kind(broken))?
            {
                chatter.push_str(&text);
            }
        }
    }

    /// Hangs up, and waits for the far end to exit. One that is stuck in a request is left to the hang-up.
    pub(super) fn close(&self) {
        if let Pipe::Direct(line) = self
            && let Some(mut line) = line.try_lock()
        {
            line.requests = None;
            let _ = line.child.wait();
        }
    }

    pub(super) fn call<T: DeserializeOwned>(
        &self,
        name: &str,
        arguments: &impl Serialize,
    ) -> Result<T> {
        decode::<Result<T>>(&self.exchange(&encode(&(name, arguments))?)?)?
    }

    pub(super) fn exchange(&self, request: &[u8]) -> Result<Vec<u8>> {
        let mut line = match self {
            Pipe::Direct(line) => line.lock(),
            Pipe::Relayed(host, peer) => {
                return Ok(host.system().relay(*peer, request)?.into_vec());
            }
        };
        let sent = line
            .requests
            .as_mut()
            .is_some_and(|requests| write_frame(requests, request).is_ok());
        if sent {
            line.await_reply()?;
        }
        sent.then(|| read_frame(&mut line.replies).ok())
            .flatten()
            .ok_or_else(|| line.failure("the connection was lost", ""))
    }
}

/// A peer ends with the host that stands for it.
impl Drop for Pipe {
    fn drop(&mut self) {
        if let Pipe::Relayed(host, peer) = self {
            let _ = host.system().close_peer(*peer);
        }
    }
}

impl Line {
    /// Waits for input. When the run is interrupted it hangs up, which ends the far end's work too.
    fn await_reply(&mut self) -> Result<()> {
        use std::os::fd::AsFd;

        use nix::poll::{PollFd, PollFlags, poll};
        let tick = interrupt::TICK.as_millis() as u16;
        while self.replies.buffer().is_empty()
            && poll(
                &mut [PollFd::new(
                    self.replies.get_ref().as_fd(),
                    PollFlags::POLLIN,
                )],
                tick,
            ) != Ok(1)
        {
            interrupt::check().inspect_err(|_| self.requests = None)?;
        }
        Ok(())
    }

    fn failure(&mut self, message: &str, chatter: &str) -> Error {
        self.requests = None;
        let _ = self.child.wait();
        let said = self
            .complaints
            .take()
            .and_then(|reader| reader.join().ok())
            .unwrap_or_default();
        Error::of(self.broken, message)
            .detail(format!("{chatter}{}", String::from_utf8_lossy(&said)).trim())
    }
}

/// The far end: answers requests on standard input until it closes, as `user` if one is named.
#[expect(
    clippy::disallowed_methods,
    reason = "standard output is the line here"
)]
pub fn serve(user: Option<&str>) -> Result<()> {
    use std::os::fd::AsFd;
    user.map(super::escalation::give_up_root).transpose()?;
    interrupt::arm(None);
    std::thread::spawn(|| {
        // A hang-up in the middle of a request must end the program that the request is running.
        let stdin = io::stdin();
        while nix::poll::poll(
            &mut [nix::poll::PollFd::new(
                stdin.as_fd(),
                nix::poll::PollFlags::empty(),
            )],
            None::<u16>,
        ) != Ok(1)
        {}
        let _ = nix::sys::signal::raise(nix::sys::signal::SIGHUP);
    });
    // Unbuffered: standard output would be flushed at each newline byte.
    let mut replies = std::fs::File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let system = Local::default();
    let mut requests = io::stdin().lock();
    replies.write_all(format!("{GREETING}\n").as_bytes())?;
    while let Ok(request) = read_frame(&mut requests) {
        let (name, arguments) = postcard::take_from_bytes::<&str>(&request).map_err(garbled)?;
        write_frame(&mut replies, &super::answer(&system, name, arguments)?)?;
    }
    // An account can only be changed once it has no process.
    super::local::forks::end_servers();
    Ok(())
}

fn write_frame(stream: &mut impl Write, frame: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(frame.len() as u64).to_le_bytes(), frame].concat())
}

fn read_frame(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    let mut frame = Vec::new();
    stream.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    // The length is not trusted with an allocation: the far end may belong to another user.
    let read = stream.take(length).read_to_end(&mut frame)?;
    if read as u64 == length {
        Ok(frame)
    } else {
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}

pub(super) fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(message)
        .map_err(|_| Error::new("a path that is not UTF-8 cannot be sent to another user or host"))
}

pub(super) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(garbled)
}

fn garbled(cause: postcard::Error) -> Error {
    Error::new(format!(
        "the other haler process sent something unreadable: {cause}"
    ))
}
