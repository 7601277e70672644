//! Standard output and standard error.
//!
//! Values are masked by their marks before they become text. The sink is the second line: it removes
//! each decrypted secret that is long enough not to occur by chance, however it got into the text.

#![expect(clippy::disallowed_methods, reason = "this is the one place that prints")]

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError, RwLock};

use crate::value::{Error, MASK, Value};

/// Removing shorter text, such as `22`, would garble output that has nothing to do with the secret.
const SHORTEST_CONCEALED: usize = 8;

/// Longest first, so that a secret that holds another is removed whole.
static CONCEALED: RwLock<BTreeSet<(Reverse<usize>, String)>> = RwLock::new(BTreeSet::new());
static TOLD_ERROR: AtomicBool = AtomicBool::new(false);
static WARNED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Keeps the text in `secret` out of all later output.
pub fn conceal(secret: &Value) {
    let mut concealed = CONCEALED.write().unwrap_or_else(PoisonError::into_inner);
    secret.each_leaf(&mut |leaf| {
        if let Some(text) = leaf.as_str().map(str::trim).filter(|text| text.len() >= SHORTEST_CONCEALED) {
            concealed.insert((Reverse(text.len()), text.into()));
        }
    });
}

/// Removes concealed secrets. All text that is stored or sent, and not printed, goes through this.
pub fn scrub(text: &str) -> Cow<'_, str> {
    let concealed = CONCEALED.read().unwrap_or_else(PoisonError::into_inner);
    let fitting = concealed.range((Reverse(text.len()), String::new())..);
    fitting.fold(
        text.into(),
        |text, (_, secret)| if text.contains(secret) { text.replace(secret, MASK).into() } else { text },
    )
}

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
    if WARNED.lock().unwrap_or_else(PoisonError::into_inner).insert(text.into()) {
        complain(&format!("[WARNING]: {text}"));
    }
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
    let place = if error.origin.is_known() { format!("\n  at {}", error.origin) } else { String::new() };
    let hint = error.hint.as_ref().map(|hint| format!("\n  hint: {hint}")).unwrap_or_default();
    format!("{error}{place}{hint}")
}

/// Writes `text` and a newline to standard error.
pub fn complain(text: &str) {
    let text = scrub(text);
    super::log::note("WARNING", &text);
    let _away = super::progress::cleared();
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}
