//! Arguments written as one string: `dest=/etc/motd mode=0644`, or a command line.

use crate::template::unescape_argument;
use crate::value::{Error, Map, Result, Value};

/// The parameter that holds the words which are not `key=value`.
pub const FREE_FORM: &str = "_raw_params";

/// What a module makes of words that are not `key=value`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FreeForm {
    /// It refuses them.
    None,
    /// They are its subject: `include_vars: main.yml`.
    Subject,
    /// They are a command line, so only a few keys, such as `creates=`, are parameters.
    Command,
}

const COMMAND_KEYS: [&str; 8] = [
    "creates",
    "removes",
    "chdir",
    "executable",
    "warn",
    "stdin",
    "stdin_add_newline",
    "strip_empty_ends",
];

/// Splits `line` into parameters, each with the line's marks. The other words go under [`FREE_FORM`].
pub fn key_values(line: &Value, free_form: FreeForm) -> Result<Map> {
    let text = line.text();
    let unbalanced = || {
        Error::parse(
            "the arguments have an unbalanced quote or template delimiter",
            line.origin(),
        )
        .hint("close it, or give the arguments as a mapping, where a command goes under `cmd:`")
    };
    let mut parameters = Map::new();
    let mut rest = String::new();
    for (space, word) in words(&text).ok_or_else(unbalanced)? {
        let is_key = |key: &str| match free_form {
            FreeForm::Command => COMMAND_KEYS.contains(&key),
            _ => {
                !key.is_empty()
                    && !key.ends_with('\\')
                    && (!key.contains(['{', '"', '\'']) || key.ends_with("}}"))
            }
        };
        match word.split_once('=').filter(|(key, _)| is_key(key)) {
            Some((key, value)) => parameters.set(
                line.excerpt(key),
                line.excerpt(unquote(&unescape_argument(value))),
            ),
            None if word == "\\" => {}
            None => rest.extend([
                if rest.is_empty() { "" } else { space },
                &word.replace(
                    "\\=",
                    if free_form == FreeForm::Command {
                        "\\="
                    } else {
                        "="
                    },
                ),
            ]),
        }
    }
    if !rest.is_empty() {
        // A here-document needs its last newline.
        let end = if free_form == FreeForm::Command {
            &text[text.trim_end().len()..]
        } else {
            ""
        };
        parameters.set(FREE_FORM, line.excerpt(&(rest + end)));
    }
    Ok(parameters)
}

/// Each word with the white space before it. Quotes and template delimiters keep a word together.
fn words(text: &str) -> Option<Vec<(&str, &str)>> {
    let bytes = text.as_bytes();
    let mut found = Vec::new();
    let mut gap = 0;
    let mut start = None;
    let mut quote = None;
    let mut depths = [0usize; 3];
    for (at, &byte) in bytes.iter().enumerate() {
        if matches!(byte, b' ' | b'\n' | b'\r') && quote.is_none() && depths == [0; 3] {
            if let Some(start) = start.take() {
                let continues = &text[start..at] == "\\";
                found.push((&text[gap..start], &text[start..at]));
                gap = at + usize::from(continues && byte == b'\n');
            }
            continue;
        }
        start.get_or_insert(at);
        let previous = at.checked_sub(1).map(|before| bytes[before]);
        if matches!(byte, b'"' | b'\'')
            && previous != Some(b'\\')
            && quote.is_none_or(|open| open == byte)
        {
            quote = quote.xor(Some(byte));
        }
        for (depth, (opener, closer)) in
            depths
                .iter_mut()
                .zip([(b'{', b'}'), (b'%', b'%'), (b'#', b'#')])
        {
            if (previous, byte) == (Some(b'{'), opener)
                && (opener != b'{' || bytes.get(at + 1) != Some(&b'{'))
            {
                *depth += 1;
            } else if (previous, byte) == (Some(closer), b'}') {
                *depth = depth.saturating_sub(1);
            }
        }
    }
    found.extend(start.map(|start| (&text[gap..start], &text[start..])));
    // After a line continuation, the space before the backslash is the one that counts.
    for index in 1..found.len() {
        if found[index - 1].1 == "\\" && found[index].0.is_empty() {
            found[index].0 = " ";
        }
    }
    (quote.is_none() && depths == [0; 3]).then_some(found)
}

fn unquote(text: &str) -> &str {
    let inside = |quote| {
        text.strip_prefix(quote)?
            .strip_suffix(quote)
            .filter(|inside| !inside.ends_with('\\'))
    };
    inside('"').or_else(|| inside('\'')).unwrap_or(text)
}
