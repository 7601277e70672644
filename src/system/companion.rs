//! A program that lasts, and that haler talks to through a socket on its standard input.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind as IoKind, IoSlice, Read, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, killpg};
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use nix::unistd::Pid;

use super::local::process;
use super::{Command, interrupt};
use crate::value::{Error, ErrorKind, Result};

pub struct Companion {
    child: Child,
    socket: BufReader<UnixStream>,
    /// The start of a line whose end has not come yet.
    unfinished: Vec<u8>,
    /// Its standard error.
    complaints: File,
}

impl Companion {
    /// The program must end when its input does.
    pub fn start(command: &Command) -> Result<Companion> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(interrupt::TICK))?;
        let complaints = File::from(
            memfd_create("complaints", MFdFlags::MFD_CLOEXEC).map_err(std::io::Error::from)?,
        );
        let child = process::prepare(command)
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(complaints.try_clone()?)
            .spawn()
            .map_err(Error::io("run", command.program()))?;
        Ok(Companion {
            child,
            socket: BufReader::new(socket),
            unfinished: Vec::new(),
            complaints,
        })
    }

    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        self.socket
            .get_mut()
            .write_all(bytes)
            .map_err(|_| self.ended())
    }

    /// Sends the length of `bytes` with the open `files` attached, and then `bytes`.
    pub(super) fn send_with(&mut self, bytes: &[u8], files: &[RawFd]) -> Result<()> {
        let length = (bytes.len() as u64).to_le_bytes();
        let attached = [ControlMessage::ScmRights(files)];
        let socket = self.socket.get_ref().as_raw_fd();
        sendmsg::<()>(
            socket,
            &[IoSlice::new(&length)],
            &attached,
            MsgFlags::MSG_NOSIGNAL,
            None,
        )
        .map_err(|_| self.ended())?;
        self.send(bytes)
    }

    pub(super) fn has_spoken(&self) -> bool {
        let mut socket = [PollFd::new(
            self.socket.get_ref().as_fd(),
            PollFlags::POLLIN,
        )];
        !self.socket.buffer().is_empty() || poll(&mut socket, 0u8) == Ok(1)
    }

    /// The next line, if it comes within a moment.
    pub(super) fn poll_line(&mut self) -> Result<Option<Vec<u8>>> {
        match self.socket.read_until(b'\n', &mut self.unfinished) {
            Ok(_) if self.unfinished.ends_with(b"\n") => {
                Ok(Some(std::mem::take(&mut self.unfinished)))
            }
            Err(cause) if cause.kind() == IoKind::WouldBlock => Ok(None),
            _ => Err(self.ended()),
        }
    }

    /// Waits for the next line, until `limit` or the end of the run.
    pub fn line(&mut self, limit: Option<Instant>) -> Result<Vec<u8>> {
        // A quick answer comes sooner than a sleeping process wakes.
        let asked = Instant::now();
        while !self.has_spoken() && asked.elapsed() < Duration::from_micros(200) {
            std::thread::yield_now();
        }
        loop {
            if let Some(line) = self.poll_line()? {
                return Ok(line);
            }
            interrupt::check()?;
            if limit.is_some_and(|limit| Instant::now() > limit) {
                return Err(Error::of(ErrorKind::TimedOut, "timed out"));
            }
        }
    }

    fn ended(&mut self) -> Error {
        let mut said = Vec::new();
        let _ = self
            .complaints
            .rewind()
            .and_then(|()| self.complaints.read_to_end(&mut said));
        let said = String::from_utf8_lossy(&said);
        let mut error =
            Error::new("Python has ended").detail(said.lines().last().unwrap_or_default());
        error.errno = Some(libc::EPIPE);
        error
    }
}

impl Drop for Companion {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL);
        let _ = self.child.wait();
    }
}
