//! Between bytes and text: character sets by their names in Python, and bytes that belong to none.

use std::ffi::CString;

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
        convert(text.as_bytes(), name, |name| Converter::open("UTF-8", name))
    }
}

/// A byte-order mark is dropped.
pub fn decode(bytes: &[u8], name: &str) -> Result<String> {
    let bytes = if bare(name) == "utf8" {
        bytes
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(bytes)
            .into()
    } else {
        convert(bytes, name, |name| Converter::open(name, "UTF-8"))?
    };
    String::from_utf8(bytes).map_err(|_| misfit(name))
}

fn misfit(name: &str) -> Error {
    Error::new(format!("the text does not fit the encoding {name}"))
}

fn convert(bytes: &[u8], name: &str, open: fn(&str) -> Option<Converter>) -> Result<Vec<u8>> {
    let spellings = [name.replace('_', "-"), bare(name), name.into()];
    let converter = spellings.iter().find_map(|name| open(name));
    let converter = converter.ok_or_else(|| Error::new(format!("unknown encoding: {name}")))?;
    converter.convert(bytes).ok_or_else(|| misfit(name))
}

/// The C library's `iconv`. It has Python's character sets, where the web's standard takes Latin-1 for another.
struct Converter(libc::iconv_t);

impl Converter {
    fn open(from: &str, to: &str) -> Option<Converter> {
        let from = CString::new(from).ok()?;
        let to = CString::new(to).ok()?;
        // SAFETY: both are C strings.
        let handle = unsafe { libc::iconv_open(to.as_ptr(), from.as_ptr()) };
        if handle as isize == -1 {
            None
        } else {
            Some(Converter(handle))
        }
    }

    fn convert(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        // No character set needs more than this for one byte, with its marks and shifts.
        let mut output = vec![0; bytes.len() * 8 + 16];
        let mut input = bytes.as_ptr().cast_mut().cast();
        let mut input_left = bytes.len();
        let mut end = output.as_mut_ptr().cast();
        let mut room = output.len();
        // SAFETY: each pointer comes with the length of its buffer. The second call writes the final shift.
        let is_whole = unsafe {
            libc::iconv(self.0, &mut input, &mut input_left, &mut end, &mut room) != usize::MAX
                && libc::iconv(
                    self.0,
                    std::ptr::null_mut(),
                    std::ptr::null_mut(),
                    &mut end,
                    &mut room,
                ) != usize::MAX
        };
        output.truncate(output.len() - room);
        is_whole.then_some(output)
    }
}

impl Drop for Converter {
    fn drop(&mut self) {
        // SAFETY: the handle is open.
        unsafe { libc::iconv_close(self.0) };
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
