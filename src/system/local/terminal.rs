//! Running a program on a terminal of its own, and answering its prompts.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use fancy_regex::Regex;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::termios::{LocalFlags, SetArg, tcgetattr, tcsetattr};

use super::process;
use crate::bail;
use crate::system::guard::{self, Guarded};
use crate::system::{Command, Output, Prompt, interrupt};
use crate::value::{Error, Result};

/// A program that asks for a password turns the echo off after its prompt, and drops what was typed before.
const BEFORE_ANSWER: Duration = Duration::from_millis(50);

/// The command's `timeout` holds for each wait. `limit` holds for them all.
pub fn converse(
    command: &Command,
    prompts: Vec<Prompt>,
    echo: bool,
    limit: Option<Duration>,
) -> Result<Output> {
    let failed = Error::io::<std::io::Error>("run", command.program());
    let terminal = nix::pty::openpty(None, None).map_err(|errno| failed(errno.into()))?;
    if let Ok(mut settings) = tcgetattr(&terminal.slave) {
        settings.local_flags.set(LocalFlags::ECHO, echo);
        let _ = tcsetattr(&terminal.slave, SetArg::TCSANOW, &settings);
    }
    let mut process = process::prepare(command);
    process
        .stdin(terminal.slave.try_clone()?)
        .stdout(terminal.slave.try_clone()?)
        .stderr(terminal.slave);
    // SAFETY: between the fork and the exec, this makes two system calls and allocates nothing.
    unsafe {
        process.pre_exec(|| {
            nix::unistd::setsid()?;
            Ok(nix::errno::Errno::result(libc::ioctl(0, libc::TIOCSCTTY, 0)).map(drop)?)
        });
    }
    guard::prepare();
    let mut child = process.spawn().map_err(&failed)?;
    let _guarded = Guarded::new(child.id(), command.grace);
    drop(process);
    let mut terminal = File::from(terminal.master);
    let mut said = Vec::new();
    let patience = Patience {
        each: command.timeout,
        end: limit.map(|limit| Instant::now() + limit),
    };
    let answered = answer(&mut terminal, &mut said, prompts, patience, || {
        !matches!(child.try_wait(), Ok(None))
    });
    if let Err(error) = answered {
        process::end_group(child.id(), || matches!(child.try_wait(), Ok(None)));
        return Err(error.with("stdout", String::from_utf8_lossy(&said)));
    }
    Ok(process::output(command, child.wait()?, said, Vec::new()))
}

struct Patience {
    each: Option<Duration>,
    end: Option<Instant>,
}

fn answer(
    terminal: &mut File,
    said: &mut Vec<u8>,
    mut prompts: Vec<Prompt>,
    patience: Patience,
    mut has_exited: impl FnMut() -> bool,
) -> Result<()> {
    let patterns = prompts
        .iter()
        .map(|prompt| Regex::new(&prompt.pattern))
        .collect::<Result<Vec<_>, _>>()?;
    let mut unanswered = String::new();
    let mut since = Instant::now();
    let mut buffer = [0; 4096];
    loop {
        interrupt::check()?;
        if patience.each.is_some_and(|each| since.elapsed() > each)
            || patience.end.is_some_and(|end| Instant::now() > end)
        {
            bail!("command exceeded timeout");
        }
        let is_ready = poll(
            &mut [PollFd::new(terminal.as_fd(), PollFlags::POLLIN)],
            interrupt::TICK.as_millis() as u16,
        ) == Ok(1);
        match is_ready.then(|| terminal.read(&mut buffer)) {
            Some(Ok(length @ 1..)) => {
                said.extend(&buffer[..length]);
                unanswered.push_str(&String::from_utf8_lossy(&buffer[..length]));
            }
            _ if has_exited() => return Ok(()),
            _ => std::thread::sleep(Duration::from_millis(2)),
        }
        let found = patterns
            .iter()
            .enumerate()
            .filter_map(|(index, pattern)| Some((pattern.find(&unanswered).ok()??.range(), index)));
        if let Some((place, index)) = found
            .filter(|(place, _)| !place.is_empty())
            .min_by_key(|(place, _)| place.start)
        {
            let prompt = &mut prompts[index];
            let Some(answer) = prompt.answers.first() else {
                bail!("No remaining responses for a prompt")
            };
            std::thread::sleep(BEFORE_ANSWER);
            terminal.write_all(answer.as_bytes())?;
            prompt.answers.drain(..usize::from(!prompt.repeats));
            unanswered.drain(..place.end);
            since = Instant::now();
        }
    }
}
