//! Regular expressions and replacement strings in Python's dialect.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::{Arc, LazyLock};

use fancy_regex::{Captures, Regex, RegexBuilder};
use parking_lot::Mutex;

use crate::value::{Error, Result};

/// A regular expression in Python's dialect, compiled once for the process. Flags go first: `(?m)^a`.
pub fn regex(pattern: &str) -> Result<Arc<Regex>> {
    static COMPILED: LazyLock<Mutex<HashMap<String, Arc<Regex>>>> = LazyLock::new(Mutex::default);
    let mut compiled = COMPILED.lock();
    if let Some(regex) = compiled.get(pattern) {
        return Ok(regex.clone());
    }
    let built = RegexBuilder::new(&translate(pattern))
        .backtrack_limit(20_000_000)
        .build();
    let regex = built.map_err(|cause| {
        Error::new("invalid regular expression").detail(format!("{pattern}: {cause}"))
    })?;
    Ok(compiled
        .entry(pattern.into())
        .or_insert(Arc::new(regex))
        .clone())
}

/// Whether `pattern` matches anywhere in `text`. Plain words, anchored or not, are never compiled.
pub fn regex_matches(pattern: &str, text: &str) -> Result<bool> {
    let word = pattern.strip_prefix('^').unwrap_or(pattern);
    if word.contains(['\\', '.', '^', '$', '*', '+', '?', '{', '[', '(', ')', '|']) {
        return Ok(regex(pattern)?.is_match(text)?);
    }
    Ok(if word.len() < pattern.len() {
        text.starts_with(word)
    } else {
        text.contains(word)
    })
}

impl From<fancy_regex::Error> for Error {
    fn from(cause: fancy_regex::Error) -> Error {
        Error::new("the regular expression gave up").detail(cause.to_string())
    }
}

fn translate(pattern: &str) -> String {
    let mut out = String::with_capacity(pattern.len() + 8);
    let mut rest = pattern;
    let mut in_class = false;
    let mut multiline = false;
    while let Some(letter) = next(&mut rest) {
        match letter {
            '\\' => escape(&mut rest, in_class, &mut out),
            ']' if in_class => {
                in_class = false;
                out.push(']');
            }
            // Rust reads these as nested classes and set operations.
            '[' | '&' | '~' | ' ' | '#' if in_class => literal(letter, &mut out),
            '-' if in_class
                && (out.ends_with('-') || rest.starts_with('-') && out.ends_with('[')) =>
            {
                literal(letter, &mut out)
            }
            '-' if in_class && matches!(out.as_bytes(), [.., b'\\', b'w' | b'd' | b's']) => {
                literal(letter, &mut out)
            }
            _ if in_class => out.push(letter),
            '[' => {
                in_class = true;
                out.push('[');
                for (opening, written) in [('^', "^"), (']', r"\]")] {
                    if let Some(after) = rest.strip_prefix(opening) {
                        out.push_str(written);
                        rest = after;
                    }
                }
            }
            '(' if rest.starts_with('?') => {
                let flags = &rest[1..rest[1..]
                    .find(|letter| !"aiLmsux".contains(letter))
                    .map_or(1, |end| end + 1)];
                multiline |= flags.contains('m');
                rest = &rest[1 + flags.len()..];
                let kept = flags.replace(['a', 'L', 'u'], "");
                match rest.strip_prefix(')') {
                    Some(after) if kept.is_empty() && !flags.is_empty() => rest = after,
                    _ => out.extend(["(?", &kept]),
                }
            }
            '{' => match rest
                .split_once('}')
                .filter(|(bounds, _)| is_repetition(bounds))
            {
                Some((bounds, _)) => out.push_str(if bounds.starts_with(',') { "{0" } else { "{" }),
                None => literal('{', &mut out),
            },
            // Python's `$` also matches before a final newline.
            '$' if !multiline => out.push_str(r"(?=\n?\z)"),
            _ => out.push(letter),
        }
    }
    out
}

fn is_repetition(bounds: &str) -> bool {
    !bounds.is_empty()
        && bounds
            .replacen(',', "", 1)
            .bytes()
            .all(|byte| byte.is_ascii_digit())
}

fn next(rest: &mut &str) -> Option<char> {
    let letter = rest.chars().next()?;
    *rest = &rest[letter.len_utf8()..];
    Some(letter)
}

fn literal(letter: char, out: &mut String) {
    let _ = write!(out, "\\x{{{:x}}}", letter as u32);
}

/// `\0`, `\07` or `\101`, when `rest` follows the backslash of one.
fn octal(rest: &mut &str) -> Option<char> {
    let length = rest
        .bytes()
        .take(3)
        .take_while(|byte| (b'0'..=b'7').contains(byte))
        .count();
    let (digits, after) = rest.split_at(length);
    if length != 3 && !digits.starts_with('0') {
        return None;
    }
    let letter = char::from_u32(u32::from_str_radix(digits, 8).ok()?)?;
    *rest = after;
    Some(letter)
}

fn escape(rest: &mut &str, in_class: bool, out: &mut String) {
    if let Some(letter) = octal(rest) {
        return literal(letter, out);
    }
    match next(rest) {
        Some('Z') => out.push_str(r"\z"),
        Some('b') if in_class => literal('\x08', out),
        Some(letter) if letter.is_ascii_alphanumeric() => out.extend(['\\', letter]),
        Some(letter) => literal(letter, out),
        None => out.push('\\'),
    }
}

/// Fills in a Python replacement string: `\1`, `\g<1>`, `\g<name>` and escapes such as `\n`.
/// A group that took no part in the match is empty.
pub fn expand_replacement(captures: &Captures<'_, str>, replacement: &str) -> Result<String> {
    let invalid =
        |what: &str| Error::new(format!("the replacement has {what}")).detail(replacement);
    let numbered = |number: usize| match captures.get(number) {
        None if number >= captures.len() => Err(invalid("an invalid group reference")),
        group => Ok(group.map_or("", |group| group.as_str())),
    };
    let mut out = String::new();
    let mut rest = replacement;
    while let Some((before, after)) = rest.split_once('\\') {
        out.push_str(before);
        rest = after;
        let digits = rest.bytes().take(2).take_while(u8::is_ascii_digit).count();
        if let Some(letter) = octal(&mut rest) {
            out.push(letter);
        } else if let Ok(number) = rest[..digits].parse() {
            out.push_str(numbered(number)?);
            rest = &rest[digits..];
        } else if let Some((name, after)) = rest
            .strip_prefix("g<")
            .and_then(|named| named.split_once('>'))
        {
            let named = || Ok(captures.name(name).map_or("", |group| group.as_str()));
            out.push_str(name.parse().map_or_else(|_| named(), numbered)?);
            rest = after;
        } else {
            let letter = next(&mut rest).ok_or_else(|| invalid("a backslash at its end"))?;
            match "\\abfnrtv".find(letter) {
                Some(index) => out.push(b"\\\x07\x08\x0c\n\r\t\x0b"[index].into()),
                None if letter.is_ascii_alphabetic() => return Err(invalid("a bad escape")),
                None => out.extend(['\\', letter]),
            }
        }
    }
    Ok(out + rest)
}

/// Python's `re.subn`: the new text and the count of replacements. A `limit` of 0 means all.
pub fn regex_replace(
    regex: &Regex,
    text: &str,
    replacement: &str,
    limit: usize,
) -> Result<(String, usize)> {
    let mut out = String::new();
    let mut done = 0;
    let mut count = 0;
    for captures in regex_captures(regex, text).take(if limit == 0 { usize::MAX } else { limit }) {
        let captures = captures?;
        let Some(whole) = captures.get(0) else {
            continue;
        };
        out.push_str(&text[done..whole.start()]);
        out.push_str(&expand_replacement(&captures, replacement)?);
        super::limits::text_length(out.len().saturating_sub(text.len()))?;
        (done, count) = (whole.end(), count + 1);
    }
    Ok((out + &text[done..], count))
}

/// Python's `re.finditer`, which unlike Rust's also finds an empty match right after another match.
pub fn regex_captures<'t>(
    regex: &Regex,
    text: &'t str,
) -> impl Iterator<Item = Result<Captures<'t, str>>> {
    let mut position = Some(0);
    std::iter::from_fn(move || {
        let captures = regex
            .captures_from_pos(text, position.take()?)
            .map_err(Error::from)
            .transpose()?;
        if let Some(whole) = captures.as_ref().ok().and_then(|captures| captures.get(0)) {
            let step = if whole.range().is_empty() {
                text[whole.end()..].chars().next().map(char::len_utf8)
            } else {
                Some(0)
            };
            position = step.map(|step| whole.end() + step);
        }
        Some(captures)
    })
}
