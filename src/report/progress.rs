//! On a terminal: a line that counts the seconds of a long fetch or task, and is gone before anything is printed.

#![expect(
    clippy::disallowed_methods,
    reason = "it is a part of the one place that prints"
)]

use std::io::IsTerminal;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use super::{print_unmasked, scrub};

const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Line {
    doing: Option<(String, Instant)>,
    is_shown: bool,
}

static LINE: Mutex<Line> = Mutex::new(Line {
    doing: None,
    is_shown: false,
});

pub(super) fn on_terminal() -> bool {
    static IS: LazyLock<bool> = LazyLock::new(|| {
        std::io::stdout().is_terminal()
            && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
    });
    *IS
}

/// Takes the line away. It stays away while the guard is held.
pub(super) fn cleared() -> MutexGuard<'static, Line> {
    let mut line = LINE.lock();
    if std::mem::take(&mut line.is_shown) {
        print_unmasked(b"\r\x1b[K");
    }
    line
}

/// Says what is being waited for from now on, if anything.
pub fn waiting_for(what: Option<&str>) {
    static TICKER: std::sync::Once = std::sync::Once::new();
    if on_terminal() {
        let short = |what: &str| {
            scrub(what)
                .chars()
                .filter(|letter| !letter.is_control())
                .take(60)
                .collect()
        };
        cleared().doing = what.map(|what| (short(what), Instant::now()));
        TICKER.call_once(|| drop(std::thread::Builder::new().spawn(tick)));
    }
}

fn tick() {
    loop {
        std::thread::sleep(Duration::from_millis(500));
        let mut line = cleared();
        if let Some((what, since)) = line
            .doing
            .as_ref()
            .filter(|(_, since)| since.elapsed() >= PATIENCE)
        {
            print_unmasked(format!("{what} ... {}s", since.elapsed().as_secs()).as_bytes());
            line.is_shown = true;
        }
    }
}
