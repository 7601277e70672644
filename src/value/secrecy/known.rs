//! The credentials that this process has seen, and finding them in any text.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use parking_lot::RwLock;

use super::grading::{assigned_credentials, looks_random};
use super::{masked, stands_alone};

/// A shorter text would be found by chance in all output. It is masked only in the values that it flows into.
pub(super) const SHORTEST: usize = 3;
/// From this length on, a credential is also looked for in encodings.
const SHORTEST_ENCODED: usize = 6;

/// What follows from finding a text.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Weight {
    /// It is masked. It may be an ordinary word or line, so a file that has it by chance stays as it is.
    Masked,
    /// It also makes a new file private, and withholds a diff.
    Private,
}

#[derive(Default)]
struct Known {
    /// By their first bytes.
    texts: HashMap<[u8; SHORTEST], HashMap<Box<[u8]>, Weight>, foldhash::fast::RandomState>,
    /// For each pair of bytes: whether any text starts with it.
    starts: Vec<bool>,
}

static KNOWN: LazyLock<RwLock<Known>> = LazyLock::new(RwLock::default);
static IS_IN_USE: AtomicBool = AtomicBool::new(false);

/// Whether any value has been marked. Until then nothing needs to be traced.
pub fn is_in_use() -> bool {
    IS_IN_USE.load(Ordering::Relaxed)
}

pub(super) fn note_use() {
    IS_IN_USE.store(true, Ordering::Relaxed);
}

fn pair(bytes: &[u8]) -> usize {
    usize::from(bytes[0]) << 8 | usize::from(bytes[1])
}

impl Known {
    fn add(&mut self, text: &[u8], weight: Weight) {
        let Some(start) = text.first_chunk() else {
            return;
        };
        // So would `yes` and `200`.
        if text.len() == SHORTEST
            && (text.iter().all(u8::is_ascii_alphabetic) || text.iter().all(u8::is_ascii_digit))
        {
            return;
        }
        // A password such as `admin` or `3600` makes only those files private that it flows into.
        let is_ordinary = text.len() == SHORTEST
            || text.len() < SHORTEST_ENCODED && text.iter().all(u8::is_ascii_digit)
            || text.len() < 12 && text.iter().all(u8::is_ascii_lowercase);
        let weight = if is_ordinary { Weight::Masked } else { weight };
        self.starts.resize(1 << 16, false);
        self.starts[pair(text)] = true;
        let known = self
            .texts
            .entry(*start)
            .or_default()
            .entry(text.into())
            .or_insert(weight);
        *known = weight.max(*known);
    }

    fn add_forms(&mut self, text: &str, weight: Weight) {
        for form in forms(text) {
            self.add(form.as_bytes(), weight);
        }
    }

    fn find<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = (Range<usize>, Weight)> {
        let searched = if self.texts.is_empty() { &[] } else { text };
        let starts = searched
            .windows(SHORTEST)
            .enumerate()
            .filter(|(_, start)| self.starts[pair(start)]);
        starts.flat_map(move |(at, start)| {
            let candidates = self.texts.get(start).into_iter().flatten();
            let found = candidates.filter(move |(known, _)| text[at..].starts_with(known));
            found
                .map(move |(known, weight)| (at..at + known.len(), *weight))
                .filter(|(range, _)| {
                    !may_be_chance(&text[range.clone()]) || stands_alone(text, range)
                })
        })
    }
}

/// A short text, a number or a plain word counts only where it is not part of a longer one.
fn may_be_chance(text: &[u8]) -> bool {
    text.len() < SHORTEST_ENCODED
        || text.len() < 12
            && (text.iter().all(u8::is_ascii_lowercase) || text.iter().all(u8::is_ascii_digit))
}

/// The text as it is, and as JSON, Python, a shell, YAML, XML, a URL, base64 and hexadecimal write it.
pub(super) fn forms(text: &str) -> Vec<String> {
    let unquoted = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
    let json = |text: &str| unquoted(serde_json::json!(text).to_string());
    let mut forms = vec![text.to_owned()];
    if !text.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        let encoded = url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        forms.extend([
            json(text),
            json(&json(text)),
            unquoted(crate::value::json::Style::default().write(&text.into())),
            unquoted(crate::value::Value::from(text).repr()),
            text.replace('\'', "''"),
            text.replace('\'', r#"'"'"'"#),
            text.replace('\'', r"'\''"),
            text.replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;")
                .replace('"', "&quot;"),
            encoded.replace('+', "%20"),
            encoded.replace('+', "%20").replace("%2F", "/"),
            encoded,
        ]);
    }
    if text.len() >= SHORTEST_ENCODED {
        forms.push(hex::encode(text));
        if !may_be_chance(text.as_bytes()) {
            forms.extend([text.to_uppercase(), text.to_lowercase()]);
        }
        // Inside a longer text, base64 depends on the position. The letters at both ends depend on the neighbours.
        for shift in 0..3 {
            let encoded =
                BASE64_STANDARD_NO_PAD.encode([&[0, 0][..shift], text.as_bytes()].concat());
            forms.push(encoded[(shift * 4).div_ceil(3)..(shift + text.len()) * 4 / 3].to_owned());
        }
    }
    forms.sort();
    forms.dedup();
    forms
}

fn known() -> parking_lot::RwLockWriteGuard<'static, Known> {
    KNOWN.write()
}

/// Has a credential masked from now on, wherever it turns up: whole, line by line, or by its telling words.
pub fn register(credential: &str) {
    register_as(credential, Weight::Private);
}

pub(super) fn register_as(credential: &str, weight: Weight) {
    let credential = credential.trim();
    let mut known = known();
    if credential.len() <= 1 << 14 {
        known.add_forms(credential, weight);
    }
    for password in assigned_credentials(credential)
        .chain(login_ranges(credential).map(|range| &credential[range]))
    {
        known.add_forms(password, Weight::Private);
    }
    for line in credential
        .lines()
        .map(str::trim)
        .filter(|line| *line != credential && !line.starts_with("-----"))
    {
        let is_token = !line.contains(' ') && line.len() >= 16;
        if is_token
            && (looks_random(line, 16) || line.bytes().all(|byte| byte.is_ascii_alphanumeric()))
        {
            known.add(line.as_bytes(), Weight::Private);
        } else if line.len() >= SHORTEST_ENCODED {
            known.add(line.as_bytes(), Weight::Masked);
            known.add(
                serde_json::json!(line)
                    .to_string()
                    .trim_matches('"')
                    .as_bytes(),
                Weight::Masked,
            );
        }
    }
    let is_telling = |word: &&str| {
        word.len() >= 8 && word.bytes().skip(1).any(|byte| !byte.is_ascii_lowercase())
    };
    for word in credential
        .split(|letter: char| !letter.is_ascii_alphanumeric())
        .filter(is_telling)
    {
        known.add(word.as_bytes(), Weight::Masked);
    }
}

/// For what a filter has made of a credential. Its lines may be those of a whole config file, so only all of it counts.
pub(super) fn register_derived(text: &str) {
    if (SHORTEST_ENCODED..1 << 14).contains(&text.trim().len()) {
        let mut known = known();
        known.add(text.trim().as_bytes(), Weight::Masked);
        known.add(
            serde_json::json!(text.trim())
                .to_string()
                .trim_matches('"')
                .as_bytes(),
            Weight::Masked,
        );
    }
}

/// For the content of an encrypted file. One that is large or not text is known only where it flows.
pub fn register_content(bytes: &[u8]) {
    if let Ok(text) = std::str::from_utf8(bytes)
        && text.len() <= 1 << 20
    {
        register(text);
    }
}

/// Whether the bytes hold a credential that would not be there by chance.
pub fn holds_credential(bytes: &[u8]) -> bool {
    KNOWN
        .read()
        .find(bytes)
        .any(|(_, weight)| weight == Weight::Private)
}

/// Whether the bytes hold a credential's text, if only by chance.
pub fn may_hold_credential(bytes: &[u8]) -> bool {
    KNOWN.read().find(bytes).next().is_some()
}

/// The lone token or the password of each `scheme://user:password@host`.
pub(super) fn login_ranges(text: &str) -> impl Iterator<Item = Range<usize>> {
    memchr::memmem::find_iter(text.as_bytes(), "://").filter_map(|at| {
        let start = at + 3;
        let authority = text[start..]
            .split(|letter: char| letter.is_whitespace() || "/?#\"'<>".contains(letter))
            .next()?;
        let end = authority.rfind('@')?;
        let Some(colon) = authority[..end].find(':') else {
            let is_token =
                text[..at].ends_with("https") && (end >= 14 || looks_random(&authority[..end], 10));
            return is_token.then_some(start..start + end);
        };
        (colon + 1 < end).then_some(start + colon + 1..start + end)
    })
}

/// Masks each known credential, and each password in a URL. All text that is printed, stored or sent goes through this.
pub fn scrub(text: &str) -> Cow<'_, str> {
    let known = KNOWN.read();
    let ranges: Vec<_> = known
        .find(text.as_bytes())
        .map(|(range, _)| range)
        .chain(login_ranges(text))
        .collect();
    if ranges.is_empty() {
        text.into()
    } else {
        masked(text, ranges).into()
    }
}

/// For diffs, which may show files that haler knows nothing about.
pub fn mask_hashes_and_keys(text: &str) -> String {
    let mut ranges = Vec::new();
    let is_hash_letter =
        |letter: char| letter.is_ascii_alphanumeric() || "$./+=,_-".contains(letter);
    let schemes = [
        "$1$", "$2a$", "$2b$", "$2y$", "$5$", "$6$", "$7$", "$y$", "$gy$", "$apr1$", "$argon2",
        "$pbkdf2", "$scrypt$", "$sha1$",
    ];
    for scheme in schemes.into_iter().chain([
        "{SHA}",
        "{SSHA}",
        "grub.pbkdf2.",
        "SCRAM-SHA-256$",
        "AGE-SECRET-KEY-",
    ]) {
        for (at, _) in text.match_indices(scheme) {
            let start = at + scheme.len();
            let length = text[start..]
                .find(|letter| !is_hash_letter(letter))
                .unwrap_or(text.len() - start);
            // `$1$2` in a rewrite rule is no hash.
            if length >= 8 {
                ranges.push(start..start + length);
            }
        }
    }
    for (at, _) in text.match_indices("-----BEGIN ") {
        let title = text[at + 11..].split("-----").next().unwrap_or_default();
        let start = (at + 11 + title.len() + 5).min(text.len());
        if title.contains("PRIVATE KEY") {
            let body =
                &text[start..start + text[start..].find("-----END").unwrap_or(text.len() - start)];
            let indent = body.len() - body.trim_start().len();
            ranges.push(start + indent..start + body.trim_end().len().max(indent));
        }
    }
    masked(text, ranges)
}
