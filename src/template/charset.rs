//! Between bytes and text: character sets by their names in Python, and bytes that belong to none.

use crate::system::{Command, Host};
use crate::value::{Error, Result};

/// While bytes are text, each stray one is this code point plus its value: the end of a private-use plane.
const ESCAPE: u32 = 0x10_FF00;

fn bare(name: &str) -> String {
    name.to_lowercase().replace(['-', '_'], "")
}

pub fn encode(text: &str, name: &str) -> Result<Vec<u8>> {
    if bare(name) == "utf8" {
        Ok(text.into())
    } else {
        convert(text.as_bytes(), name, "-t", "-f")
    }
}

/// A byte-order mark is dropped.
pub fn decode(bytes: &[u8], name: &str) -> Result<String> {
    let bytes = if bare(name) == "utf8" {
        bytes.into()
    } else {
        convert(bytes, name, "-f", "-t")?
    };
    let text = String::from_utf8(bytes)
        .map_err(|_| Error::new(format!("the text does not fit the encoding {name}")))?;
    Ok(text
        .strip_prefix('\u{feff}')
        .filter(|_| bare(name) == "utf8")
        .map(String::from)
        .unwrap_or(text))
}

/// glibc's `iconv` knows far more character sets than are worth carrying.
fn convert(bytes: &[u8], name: &str, own_side: &str, other_side: &str) -> Result<Vec<u8>> {
    let iconv = |name: &str| Command::of(["iconv", own_side, name, other_side, "UTF-8"]);
    let spellings = [name.replace('_', "-"), bare(name), name.into()];
    let is_known = |name: &&String| {
        Host::local()
            .probe(iconv(name))
            .is_ok_and(|output| output.succeeded())
    };
    let known = spellings
        .iter()
        .find(is_known)
        .ok_or_else(|| Error::new(format!("unknown encoding: {name}")))?;
    match Host::local().probe(iconv(known).stdin(bytes))? {
        output if output.succeeded() => Ok(output.stdout),
        output => Err(
            Error::new(format!("the text does not fit the encoding {name}"))
                .detail(output.err().trim()),
        ),
    }
}

pub fn has_escapes(text: &str) -> bool {
    memchr::memchr(0xF4, text.as_bytes()).is_some()
}

/// Text from which [`unescape`] gives back the same bytes, UTF-8 or not.
pub fn escape(bytes: Vec<u8>) -> String {
    let bytes = match String::from_utf8(bytes) {
        Ok(text) if !has_escapes(&text) => return text,
        Ok(text) => text.into_bytes(),
        Err(error) => error.into_bytes(),
    };
    let mut text = String::with_capacity(bytes.len());
    let escaped = |byte: u8| char::from_u32(ESCAPE + u32::from(byte));
    for chunk in bytes.utf8_chunks() {
        for letter in chunk.valid().chars() {
            match u32::from(letter) {
                ..ESCAPE => text.push(letter),
                _ => text.extend(letter.to_string().bytes().filter_map(escaped)),
            }
        }
        text.extend(chunk.invalid().iter().copied().filter_map(escaped));
    }
    text
}

pub fn unescape(text: String) -> Vec<u8> {
    if !has_escapes(&text) {
        return text.into_bytes();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for letter in text.chars() {
        match u32::from(letter).checked_sub(ESCAPE) {
            Some(byte) => bytes.push(byte as u8),
            None => bytes.extend(letter.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes
}
