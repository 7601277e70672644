//! The diagnostic log: which fetches, tasks, changes and programs there were, and how long each took.

use std::cell::RefCell;
use std::io::{self, Write};

use tracing::Level;
use tracing::subscriber::{DefaultGuard, NoSubscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::fmt::time::uptime;
use tracing_subscriber::layer::SubscriberExt;

use crate::value::secrecy::Secrets;
use crate::value::{Error, ErrorKind, Result};

thread_local! {
    /// The secrets of the task that this thread is running.
    static SECRETS: RefCell<Secrets> = RefCell::default();
}

/// Turns the log on if `filter`, the value of `HALER_LOG`, or `-vvv` asks for it.
pub fn start(filter: Option<&str>, verbosity: u8) -> Result<()> {
    let targets = match filter {
        Some(text) if !text.is_empty() => parse(text)?,
        _ if verbosity >= 3 => Targets::new().with_target("haler", Level::DEBUG),
        _ => return Ok(()),
    };
    let lines = tracing_subscriber::fmt()
        .with_max_level(Level::TRACE)
        .with_span_events(FmtSpan::CLOSE)
        .with_timer(uptime())
        .with_target(false)
        .with_writer(|| Sink)
        .finish();
    tracing::subscriber::set_global_default(lines.with(targets))
        .map_err(|cause| Error::new(cause.to_string()))
}

fn parse(text: &str) -> Result<Targets> {
    let wrong = || {
        Error::of(ErrorKind::Usage, format!("HALER_LOG is '{text}', which is no filter"))
            .hint("write a level, such as `debug`, or pairs such as `haler::source=debug,haler::run=info`")
    };
    let targets: Targets = text.parse().map_err(|_| wrong())?;
    // A misspelt level would pass for the name of a target.
    if targets
        .iter()
        .all(|(target, _)| target.starts_with("haler"))
    {
        Ok(targets)
    } else {
        Err(wrong())
    }
}

/// While the guard lives, this thread logs nothing. `no_log` is only asked when the log is on.
pub fn silence_if(no_log: impl FnOnce() -> bool) -> Option<DefaultGuard> {
    let is_silent = tracing::dispatcher::has_been_set() && no_log();
    is_silent.then(|| tracing::subscriber::set_default(NoSubscriber::new()))
}

/// While this lives, the log masks a task's secrets.
pub struct TaskMask(());

impl TaskMask {
    pub fn new(secrets: &Secrets) -> Option<TaskMask> {
        tracing::dispatcher::has_been_set().then(|| {
            SECRETS.set(secrets.clone());
            TaskMask(())
        })
    }
}

impl Drop for TaskMask {
    fn drop(&mut self) {
        SECRETS.take();
    }
}

/// It is given one whole line at a time.
struct Sink;

impl Write for Sink {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(line);
        super::complain(&SECRETS.with_borrow(|secrets| secrets.mask(text.trim())));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
