//! Secrecy, in two grades.
//!
//! A [`Grade::Credential`] is known by its text: once it has been [`register`]ed it is masked wherever it turns up,
//! and a new file that holds it is private. A [`Grade::Setting`] is masked only in the values that it flows into.
//! Masking makes a copy to print, and never changes what a task computes.

mod derive;
mod grading;
mod known;
mod marks;
mod spans;

pub use grading::{Naming, grade_decrypted};
pub use known::{
    holds_credential, is_in_use, mask_hashes_and_keys, may_hold_credential, register,
    register_content, scrub,
};
use serde::{Deserialize, Serialize};
pub use spans::Secrets;

/// What stands in output for a secret.
pub const MASK: &str = "********";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    /// It was encrypted, and is evidently a plain setting: a port, a host, a switch.
    Setting,
    Credential,
}

/// Whether the text at `range` is not part of a longer word. An escape such as `\n` before it is no letter.
fn stands_alone(text: &[u8], range: &std::ops::Range<usize>) -> bool {
    let is_letter = |index: usize| text.get(index).is_some_and(u8::is_ascii_alphanumeric);
    let follows_escape = range.start >= 2 && text[range.start - 2] == b'\\';
    let is_joined_before =
        range.start > 0 && is_letter(range.start - 1) && is_letter(range.start) && !follows_escape;
    let is_joined_after = is_letter(range.end) && is_letter(range.end - 1);
    !is_joined_before && !is_joined_after
}

/// The text with one mask for each run of the ranges, which may overlap.
fn masked(text: &str, mut ranges: Vec<std::ops::Range<usize>>) -> String {
    ranges.sort_by_key(|range| range.start);
    let mut result = String::new();
    let mut done = None;
    for range in ranges {
        let end = text.ceil_char_boundary(range.end);
        if done.is_none_or(|done| range.start > done) {
            result += &text
                [done.unwrap_or(0)..text.floor_char_boundary(range.start).max(done.unwrap_or(0))];
            result += MASK;
        }
        done = done.max(Some(end));
    }
    result + &text[done.unwrap_or(0)..]
}
