//! Ending a run early and tidily, on a signal or at the deadline.
//!
//! A signal only sets a flag. Whatever waits looks at it, and returns an `Interrupted` error.

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::time::{Duration, Instant};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

use crate::value::{Error, ErrorKind, Result};

/// The longest that a wait goes without a look at the flag.
pub const TICK: Duration = Duration::from_millis(50);

static RECEIVED: AtomicI32 = AtomicI32::new(0);

/// Seconds without a look at the raised flag, after which the process is taken to be stuck: in a read from a
/// pipe or a dead mount, say. It must then exit as it is, for it would otherwise hold the node's lock for ever.
const PATIENCE: u32 = 10;
static IS_STUCK: AtomicBool = AtomicBool::new(false);

extern "C" fn note(signal: i32) {
    if RECEIVED
        .compare_exchange(0, signal, Ordering::Relaxed, Ordering::Relaxed)
        .is_ok()
    {
        nix::unistd::alarm::set(PATIENCE);
    } else if signal == libc::SIGALRM {
        IS_STUCK.store(true, Ordering::Relaxed);
    }
}

/// Whether the run has had to end for some time, and nothing has noticed. The main thread looks at this.
pub fn is_stuck() -> bool {
    IS_STUCK.load(Ordering::Relaxed)
}

/// Starts to listen for signals, and sets the deadline.
pub fn arm(deadline: Option<Duration>) {
    let action = SigAction::new(
        SigHandler::Handler(note),
        SaFlags::SA_RESTART,
        SigSet::empty(),
    );
    for signal in [
        Signal::SIGTERM,
        Signal::SIGINT,
        Signal::SIGHUP,
        Signal::SIGALRM,
    ] {
        // SAFETY: the handler makes only calls that are safe in one.
        let _ = unsafe { sigaction(signal, &action) };
    }
    match deadline {
        Some(deadline) => nix::unistd::alarm::set(deadline.as_secs_f64().ceil().max(1.0) as u32),
        None => nix::unistd::alarm::cancel(),
    };
}

/// Forgets an interruption, so that the work of tidying up can run.
pub fn clear() {
    nix::unistd::alarm::cancel();
    RECEIVED.store(0, Ordering::Relaxed);
}

pub fn check() -> Result<()> {
    let received = Signal::try_from(RECEIVED.load(Ordering::Relaxed));
    if received.is_ok() {
        nix::unistd::alarm::set(PATIENCE);
    }
    match received {
        Ok(Signal::SIGALRM) => Err(Error::of(ErrorKind::Interrupted, "the deadline passed")
            .hint("raise --deadline if the run needs longer")),
        Ok(signal) => Err(Error::of(
            ErrorKind::Interrupted,
            format!("the run was ended by {signal}"),
        )),
        Err(_) => Ok(()),
    }
}

pub fn sleep(duration: Duration) -> Result<()> {
    let start = Instant::now();
    while let Some(left) = duration.checked_sub(start.elapsed()) {
        check()?;
        std::thread::sleep(left.min(TICK));
    }
    // The host had time to change.
    super::forget_cached_state();
    Ok(())
}
