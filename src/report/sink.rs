//! Standard output and standard error.
//!
//! Values are masked by their marks before they become text. The sink is the second line: it masks each
//! credential, however it got into the text.

#![expect(
    clippy::disallowed_methods,
    reason = "this is the one place that prints"
)]

use std::io::{self, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use indexmap::IndexSet;
use parking_lot::Mutex;

use crate::value::Error;
use crate::value::secrecy::scrub;

static TOLD_ERROR: AtomicBool = AtomicBool::new(false);
static WARNED: LazyLock<Mutex<IndexSet<String>>> = LazyLock::new(Mutex::default);

/// Writes `text` and a newline to standard output.
pub fn print(text: &str) {
    let text = scrub(text);
    super::log::note("INFO", &text);
    let _away = super::progress::cleared();
    print_unmasked(format!("{text}\n").as_bytes());
}

/// For commands whose job is to show a secret.
pub fn print_unmasked(bytes: &[u8]) {
    // A closed pipe must not stop a run half-way.
    let mut out = io::stdout().lock();
    let _ = out.write_all(bytes).and_then(|()| out.flush());
}

/// Writes a warning to standard error, once.
pub fn warn(text: &str) {
    if WARNED.lock().insert(text.into()) {
        complain(&format!("[WARNING]: {text}"));
    }
}

/// The warnings so far, masked and in order, without the first `skipped`.
pub fn warnings_from(skipped: usize) -> Vec<String> {
    let warned = WARNED.lock();
    warned
        .iter()
        .skip(skipped)
        .map(|text| scrub(text).into_owned())
        .collect()
}

/// Whether an error has been written to standard error.
pub fn has_told_error() -> bool {
    TOLD_ERROR.load(Ordering::Relaxed)
}

pub fn error(error: &Error) {
    TOLD_ERROR.store(true, Ordering::Relaxed);
    complain(&format!("[ERROR]: {}", describe(error)));
}

/// An error with its place and its hint.
pub fn describe(error: &Error) -> String {
    let place = if error.origin.is_known() {
        format!("\n  at {}", error.origin)
    } else {
        String::new()
    };
    let hint = error
        .hint
        .as_ref()
        .map(|hint| format!("\n  hint: {hint}"))
        .unwrap_or_default();
    format!("{error}{place}{hint}")
}

/// Writes `text` and a newline to standard error.
pub fn complain(text: &str) {
    let text = scrub(text);
    super::log::note("WARNING", &text);
    let _away = super::progress::cleared();
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}
