//! Python's methods of strings.

use crate::bail;
use crate::template::call::{Call, Plugin, plugins};
use crate::template::{charset, file, format, limits, operators};
use crate::value::{Error, Result, Value};

pub const METHODS: &[Plugin] = plugins! {
    Contents "split" => |call| split(call, false);
    Contents "rsplit" => |call| split(call, true);
    Contents "splitlines" => |call| {
        let text = call.text();
        let keep = call.bind(["keepends"])?[0].flag(false);
        Ok(lines(&text).map(|(line, whole)| if keep { whole } else { line }).collect::<Value>())
    };
    Contents "partition" => |call| partition(call, false);
    Contents "rpartition" => |call| partition(call, true);
    Contents "strip" => |call| strip(call, true, true);
    Contents "lstrip" => |call| strip(call, true, false);
    Contents "rstrip" => |call| strip(call, false, true);
    Contents "removeprefix" => |call| {
        let text = call.text();
        Ok(text.strip_prefix(&*call.bind(["prefix"])?[0].text()?).unwrap_or(&text).to_owned())
    };
    Contents "removesuffix" => |call| {
        let text = call.text();
        Ok(text.strip_suffix(&*call.bind(["suffix"])?[0].text()?).unwrap_or(&text).to_owned())
    };
    Contents "lower casefold" => |call| Ok(call.as_marked(call.text().to_lowercase()));
    Contents "upper" => |call| Ok(call.as_marked(call.text().to_uppercase()));
    Contents "capitalize" => |call| Ok(call.as_marked(capitalize(&call.text())));
    Contents "title" => |call| {
        let text = call.text();
        let words = text.split_inclusive(|letter: char| !letter.is_alphabetic());
        Ok(call.as_marked(words.map(capitalize).collect()))
    };
    Contents "swapcase" => |call| {
        let swap = |letter: char| if letter.is_lowercase() { letter.to_uppercase().to_string() } else { letter.to_lowercase().to_string() };
        Ok(call.text().chars().map(swap).collect::<String>())
    };
    Contents "replace" => replace;
    Contents "translate" => |call| {
        let table = super::map_of(call.bind(["table"])?[0].required()?)?;
        let translated = |letter: char| match table.get(&Value::from(u32::from(letter))) {
            None => letter.to_string(),
            Some(other) if other.is_null() => String::new(),
            Some(other) => other.as_int().and_then(|code| char::from_u32(code as u32)).map_or_else(|| other.text().into(), String::from),
        };
        Ok(call.text().chars().map(translated).collect::<String>())
    };
    Contents "startswith" => |call| has_affix(call, |text, affix| text.starts_with(affix));
    Contents "endswith" => |call| has_affix(call, |text, affix| text.ends_with(affix));
    Contents "find" => |call| Ok(find(call, false)?.unwrap_or(-1));
    Contents "rfind" => |call| Ok(find(call, true)?.unwrap_or(-1));
    Contents "index" => |call| find(call, false)?.ok_or_else(|| Error::new("substring not found"));
    Contents "rindex" => |call| find(call, true)?.ok_or_else(|| Error::new("substring not found"));
    Contents "count" => |call| window(call).map(|(text, part, _)| text.text().matches(&*part.text()).count());
    Contents "join" => |call| {
        let items = call.render.items(call.bind(["iterable"])?[0].required()?)?;
        match items.iter().find(|item| item.as_str().is_none()) {
            Some(item) => bail!("expected str instance, {} found", item.type_name()),
            None => join(&items, &call.text()),
        }
    };
    Contents "format" => |call| format::braces(&call.text(), &call.positional, &call.named);
    Contents "format_map" => |call| format::braces(&call.text(), &[], super::map_of(call.bind(["mapping"])?[0].required()?)?);
    Contents "ljust" => |call| pad(call, |_, _| 0);
    Contents "rjust" => |call| pad(call, |missing, _| missing);
    Contents "center" => center;
    Contents "zfill" => |call| {
        let text = call.text();
        let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
        let missing = limits::width(call.bind(["width"])?[0].int()?)?.saturating_sub(text.chars().count());
        Ok([sign, &"0".repeat(missing), digits].concat())
    };
    Contents "expandtabs" => |call| {
        let size = limits::width(call.bind(["tabsize"])?[0].int_or(8)?)?;
        let mut out = String::new();
        for piece in call.text().split_inclusive('\t') {
            out.push_str(piece.trim_end_matches('\t'));
            let column = out.chars().rev().take_while(|letter| !"\r\n".contains(*letter)).count();
            let gap = if size > 0 && piece.ends_with('\t') { size - column % size } else { 0 };
            out.extend(std::iter::repeat_n(' ', gap));
            limits::text_length(out.len())?;
        }
        Ok(out)
    };
    Contents "isdigit isdecimal" => |call| Ok(is_all(call, |letter| letter.is_ascii_digit()));
    Contents "isnumeric" => |call| Ok(is_all(call, char::is_numeric));
    Contents "isalpha" => |call| Ok(is_all(call, char::is_alphabetic));
    Contents "isalnum" => |call| Ok(is_all(call, char::is_alphanumeric));
    Contents "isspace" => |call| Ok(is_all(call, char::is_whitespace));
    Contents "isascii" => |call| Ok(call.text().is_ascii());
    Contents "isidentifier" => |call| {
        Ok(is_all(call, |letter| letter == '_' || letter.is_alphanumeric()) && !call.text().starts_with(char::is_numeric))
    };
    Contents "islower" => |call| Ok(is_lower(&call.text()));
    Contents "isupper" => |call| Ok(is_upper(&call.text()));
    Contents "istitle" => |call| {
        Ok(call.text().contains(char::is_uppercase) && call.text() == title(&call.text(), |letter| !letter.is_alphabetic()))
    };
    Contents "encode" => |call| {
        charset::encode(&call.text(), &call.bind(["encoding", "errors"])?[0].text_or("utf-8")).map(Value::from_bytes)
    };
    Contents "decode" => |call| {
        charset::decode(call.input.as_bytes().unwrap_or_default(), &call.bind(["encoding", "errors"])?[0].text_or("utf-8"))
    };
    Contents "hex" => |call| Ok(hex::encode(call.input.as_bytes().unwrap_or_default()));
};

pub fn is_lower(text: &str) -> bool {
    text.contains(char::is_lowercase) && !text.contains(char::is_uppercase)
}

pub fn is_upper(text: &str) -> bool {
    text.contains(char::is_uppercase) && !text.contains(char::is_lowercase)
}

fn is_all(call: &Call, test: fn(char) -> bool) -> bool {
    !call.text().is_empty() && call.text().chars().all(test)
}

/// Each line without its ending, and with it.
pub fn lines(mut rest: &str) -> impl Iterator<Item = (&str, &str)> {
    const ENDINGS: [char; 10] = [
        '\n', '\r', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}',
    ];
    std::iter::from_fn(move || {
        let end = rest.find(ENDINGS).unwrap_or(rest.len());
        let ending = if rest[end..].starts_with("\r\n") {
            2
        } else {
            rest[end..].chars().next().map_or(0, char::len_utf8)
        };
        let whole;
        (whole, rest) = rest.split_at(end + ending);
        (!whole.is_empty()).then(|| (&whole[..end], whole))
    })
}

pub fn capitalize(text: &str) -> String {
    // `ß` becomes `Ss`.
    let mut letters = text.chars();
    let mut capital = letters.next().into_iter().flat_map(char::to_uppercase);
    let first = capital.next();
    first
        .into_iter()
        .chain(capital.chain(letters).flat_map(char::to_lowercase))
        .collect()
}

/// Capitalises the first letter, and each that follows one that `parts_words`.
pub fn title(text: &str, parts_words: fn(char) -> bool) -> String {
    let mut out = String::new();
    let mut starts_word = true;
    for letter in text.chars() {
        if starts_word {
            out.extend(letter.to_uppercase())
        } else {
            out.extend(letter.to_lowercase())
        }
        starts_word = parts_words(letter);
    }
    out
}

pub fn join(items: &[Value], separator: &str) -> Result<String> {
    let parts: Vec<_> = items.iter().map(file::text_of).collect();
    limits::text_length(parts.iter().map(|part| part.len() + separator.len()).sum())?;
    Ok(parts.join(separator))
}

pub fn replace(call: &Call) -> Result<String> {
    let [old, new, count] = call.bind(["old", "new", "count"])?;
    let text = call.text();
    let old = old.text()?;
    let new = new.text()?;
    let count = count.int_or(-1)?.try_into().unwrap_or(usize::MAX);
    limits::text_length(
        text.matches(&*old)
            .take(count)
            .count()
            .saturating_mul(new.len()),
    )?;
    Ok(text.replacen(&*old, &new, count))
}

pub fn split(call: &Call, from_right: bool) -> Result<Value> {
    let [separator, most] = call.bind(["sep", "maxsplit"])?;
    if call.input.as_bytes().is_none() {
        call.string()?;
    }
    let text = &*call.text();
    let pieces = usize::try_from(most.int_or(-1)?).map_or(usize::MAX, |most| most + 1);
    let mut parts: Vec<&str> = match separator.value().map(Value::text).as_deref() {
        Some("") => bail!("empty separator"),
        Some(separator) if from_right => text.rsplitn(pieces, separator).collect(),
        Some(separator) => text.splitn(pieces, separator).collect(),
        None => words(text, pieces, from_right),
    };
    if from_right {
        parts.reverse();
    }
    Ok(parts.into())
}

fn words(mut rest: &str, most: usize, from_right: bool) -> Vec<&str> {
    let mut words = Vec::new();
    loop {
        rest = if from_right {
            rest.trim_end()
        } else {
            rest.trim_start()
        };
        let cut = if from_right {
            rest.rsplit_once(char::is_whitespace)
                .map(|(rest, word)| (word, rest))
        } else {
            rest.split_once(char::is_whitespace)
        };
        let (word, remaining) = match cut {
            Some(parts) if words.len() + 1 < most => parts,
            _ => break,
        };
        words.push(word);
        rest = remaining;
    }
    words.extend(Some(rest).filter(|rest| !rest.is_empty()));
    words
}

fn partition(call: &Call, from_right: bool) -> Result<Value> {
    let text = call.text();
    let separator = call.bind(["sep"])?[0].text()?;
    let parts = match if from_right {
        text.rsplit_once(&*separator)
    } else {
        text.split_once(&*separator)
    } {
        Some((before, after)) => [before, &separator, after],
        None if from_right => ["", "", &text],
        None => [&text, "", ""],
    };
    Ok(Value::tuple(parts.map(Value::from)))
}

pub fn strip(call: &Call, start: bool, end: bool) -> Result<String> {
    let text = call.text();
    let letters = call.bind(["chars"])?[0].value().map(Value::text);
    let is_stripped = |letter: char| {
        letters
            .as_ref()
            .map_or(letter.is_whitespace(), |letters| letters.contains(letter))
    };
    let text = if start {
        text.trim_start_matches(is_stripped)
    } else {
        &text
    };
    Ok(if end {
        text.trim_end_matches(is_stripped)
    } else {
        text
    }
    .into())
}

/// The part of the text that `start` and `end` leave, what to look for in it, and where the part starts.
fn window(call: &Call) -> Result<(Value, Value, i64)> {
    let [wanted, start, end] = call.bind(["sub", "start", "end"])?;
    let start = start.optional_int()?;
    let end = end.optional_int()?;
    let part = if start.or(end).is_some() {
        operators::slice(&call.input, start, end, 1)?
    } else {
        call.input.clone()
    };
    let offset = start.map_or(0, |start| {
        if start < 0 {
            (start + call.text().chars().count() as i64).max(0)
        } else {
            start
        }
    });
    match wanted.required()? {
        wanted if wanted.as_bytes().is_some() || wanted.is_list() => {
            Ok((part, wanted.clone(), offset))
        }
        other => bail!("the argument must be str, not {}", other.type_name()),
    }
}

fn has_affix(call: &Call, test: fn(&str, &str) -> bool) -> Result<bool> {
    window(call).map(|(text, affixes, _)| {
        affixes
            .one_or_many()
            .iter()
            .any(|affix| test(&text.text(), &affix.text()))
    })
}

fn find(call: &Call, from_right: bool) -> Result<Option<i64>> {
    let (text, part, offset) = window(call)?;
    if offset > call.text().chars().count() as i64 {
        return Ok(None);
    }
    let text = text.text();
    let part = part.text();
    let found = if from_right {
        text.rfind(&*part)
    } else {
        text.find(&*part)
    };
    Ok(found.map(|at| offset.saturating_add(text[..at].chars().count() as i64)))
}

pub fn center(call: &Call) -> Result<String> {
    pad(call, |missing, width| missing / 2 + (missing & width & 1))
}

/// `before` says how much of the missing width goes in front.
fn pad(call: &Call, before: fn(usize, usize) -> usize) -> Result<String> {
    let [width, fill] = call.bind(["width", "fillchar"])?;
    let text = call.text();
    let width = limits::width(width.int_or(80)?)?;
    let fill: String = fill.text_or(" ").chars().take(1).collect();
    let missing = width.saturating_sub(text.chars().count());
    Ok(
        fill.repeat(before(missing, width))
            + &text
            + &fill.repeat(missing - before(missing, width)),
    )
}
