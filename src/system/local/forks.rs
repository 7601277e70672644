//! Programs that a lasting server forks, which is much faster than starting each. `haler_forks.py` is such a server.

use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Instant;

use parking_lot::Mutex;

use crate::system::{Command, Companion};
use crate::value::{Error, Result};

const MOST_KEPT: usize = 8;

/// Those that wait for a request, each with the command that started it. The last was used last.
static IDLE: Mutex<Vec<(Command, Companion)>> = Mutex::new(Vec::new());

pub fn end_servers() {
    IDLE.lock().clear();
}

pub struct Forked {
    pub id: u32,
    /// Its standard output and error.
    pub pipes: [Option<OwnedFd>; 2],
    server: Option<(Command, Companion)>,
    status: Option<ExitStatus>,
}

impl Forked {
    pub fn start(command: &Command, request: &[u8]) -> Result<Forked> {
        let limit = command.timeout.map(|timeout| Instant::now() + timeout);
        let command = Command {
            timeout: None,
            ..command.clone()
        };
        let idle = IDLE
            .lock()
            .extract_if(.., |(started_by, _)| *started_by == command)
            .next();
        if let Some((_, server)) = idle {
            match Forked::ask(server, &command, request, limit) {
                // A server ends when it finds itself out of date.
                Err(error) if error.errno == Some(libc::EPIPE) => {}
                forked => return forked,
            }
        }
        Forked::ask(Companion::start(&command)?, &command, request, limit)
    }

    fn ask(
        mut server: Companion,
        command: &Command,
        request: &[u8],
        limit: Option<Instant>,
    ) -> Result<Forked> {
        let (output, their_output) = std::io::pipe()?;
        let (errors, their_errors) = std::io::pipe()?;
        server.send_with(
            request,
            &[their_output.as_raw_fd(), their_errors.as_raw_fd()],
        )?;
        Ok(Forked {
            id: number(&server.line(limit)?)?,
            pipes: [Some(output.into()), Some(errors.into())],
            server: Some((command.clone(), server)),
            status: None,
        })
    }

    /// With `waits`, it gives the program a moment to end.
    pub fn try_wait(&mut self, waits: bool) -> Result<Option<ExitStatus>> {
        if let Some((_, server)) = &mut self.server
            && (waits || server.has_spoken())
            && let Some(line) = server.poll_line()?
        {
            self.status = Some(ExitStatus::from_raw(number(&line)?));
            let mut idle = IDLE.lock();
            idle.extend(self.server.take());
            if idle.len() > MOST_KEPT {
                idle.remove(0);
            }
        }
        Ok(self.status)
    }
}

fn number<T: std::str::FromStr>(line: &[u8]) -> Result<T> {
    String::from_utf8_lossy(line)
        .trim()
        .parse()
        .map_err(|_| Error::new("the fork server's answer is no number"))
}
