//! Text encodings, by the names that Python gives them.

use encoding_rs::Encoding;

use crate::value::{Error, Result};

enum Charset {
    /// ASCII and Latin-1, which the web's tables read as Windows-1252.
    Below(u32),
    Utf16 {
        big_endian: bool,
        marked: bool,
    },
    Other(&'static Encoding),
}

fn charset(name: &str) -> Result<Charset> {
    let dashed = name.to_lowercase().replace('_', "-");
    Ok(match dashed.replace('-', "").as_str() {
        "ascii" | "usascii" => Charset::Below(0x80),
        "latin1" | "iso88591" | "l1" => Charset::Below(0x100),
        "utf16" => Charset::Utf16 { big_endian: false, marked: true },
        "utf16le" => Charset::Utf16 { big_endian: false, marked: false },
        "utf16be" => Charset::Utf16 { big_endian: true, marked: false },
        bare => [dashed.as_str(), name, bare]
            .iter()
            .find_map(|label| Encoding::for_label(label.as_bytes()))
            .map(Charset::Other)
            .ok_or_else(|| Error::new(format!("unknown encoding: {name}")))?,
    })
}

pub fn encode(text: &str, name: &str) -> Result<Vec<u8>> {
    let bytes = match charset(name)? {
        Charset::Below(limit) => text.chars().map(|letter| ((letter as u32) < limit).then_some(letter as u8)).collect(),
        Charset::Utf16 { big_endian, marked } => {
            let units = marked.then_some(0xfeff).into_iter().chain(text.encode_utf16());
            Some(units.flat_map(if big_endian { u16::to_be_bytes } else { u16::to_le_bytes }).collect())
        }
        Charset::Other(encoding) => {
            Some(encoding.encode(text)).filter(|(.., lossy)| !lossy).map(|(bytes, ..)| bytes.into())
        }
    };
    bytes.ok_or_else(|| Error::new(format!("the text has a character that {name} cannot encode")))
}

pub fn decode(bytes: &[u8], name: &str) -> Result<String> {
    let read = |encoding: &'static Encoding| {
        Some(encoding.decode(bytes)).filter(|(.., lossy)| !lossy).map(|(text, ..)| text.into())
    };
    let text = match charset(name)? {
        Charset::Below(limit) => {
            bytes.iter().map(|&byte| (u32::from(byte) < limit).then_some(char::from(byte))).collect()
        }
        Charset::Utf16 { big_endian, .. } => {
            read(if big_endian { encoding_rs::UTF_16BE } else { encoding_rs::UTF_16LE })
        }
        Charset::Other(encoding) => read(encoding),
    };
    text.ok_or_else(|| Error::new(format!("the bytes are not valid {name}")))
}
