//! How Python prints and judges a value, which playbooks have come to rely on.

use std::borrow::Cow;
use std::fmt::Write;

use super::{Data, Error, Result, Value};

impl Value {
    /// Python's `str()`. It does not mask: print through `report`.
    pub fn text(&self) -> Cow<'_, str> {
        match self.data() {
            Data::Str(text) | Data::Sealed(text) => Cow::Borrowed(text),
            Data::Bytes(bytes) => String::from_utf8_lossy(bytes),
            Data::Date(date) => date.to_string().into(),
            Data::DateTime(..) => self.iso_format(' ').into(),
            _ => self.repr().into(),
        }
    }

    /// Like [`Value::text`], but bytes that are not UTF-8 are an error.
    pub fn whole_text(&self) -> Result<Cow<'_, str>> {
        match self.data() {
            Data::Bytes(bytes) if str::from_utf8(bytes).is_err() => Err(Error::new(
                "the value holds bytes that are not UTF-8, and must be text",
            )
            .at(self.origin())),
            _ => Ok(self.text()),
        }
    }

    /// Python's `repr()`.
    pub fn repr(&self) -> String {
        let joined = |parts: Vec<String>| parts.join(", ");
        match self.data() {
            Data::Null => "None".into(),
            Data::Bool(flag) => if *flag { "True" } else { "False" }.into(),
            Data::Int(number) => number.to_string(),
            Data::BigInt(number) => number.to_string(),
            Data::Float(number) => float_text(*number),
            Data::Str(text) | Data::Sealed(text) => quoted(text),
            Data::Bytes(bytes) => format!("b'{}'", bytes.escape_ascii()),
            Data::Date(date) => format!(
                "datetime.date({}, {}, {})",
                date.year(),
                date.month(),
                date.day()
            ),
            Data::DateTime(time, _) => {
                let second = if time.second() == 0 {
                    String::new()
                } else {
                    format!(", {}", time.second())
                };
                let day = format!("{}, {}, {}", time.year(), time.month(), time.day());
                format!(
                    "datetime.datetime({day}, {}, {}{second})",
                    time.hour(),
                    time.minute()
                )
            }
            Data::List(items) if self.is_tuple() => format!(
                "({}{})",
                joined(items.iter().map(Value::repr).collect()),
                if items.len() == 1 { "," } else { "" }
            ),
            Data::List(items) => format!("[{}]", joined(items.iter().map(Value::repr).collect())),
            Data::Map(map) => {
                format!(
                    "{{{}}}",
                    joined(
                        map.iter()
                            .map(|(key, item)| format!("{}: {}", key.repr(), item.repr()))
                            .collect()
                    )
                )
            }
            Data::Omit => "<<Omit>>".into(),
            Data::Duration(span) => duration_text(*span),
            Data::Transient(_) => "<object>".into(),
        }
    }

    /// Python's `isoformat()` for a date and time; the text of anything else.
    pub fn iso_format(&self, separator: char) -> String {
        let Data::DateTime(time, zone) = self.data() else {
            return self.text().into_owned();
        };
        let mut text = format!("{}{separator}{}", time.date(), time.strftime("%H:%M:%S"));
        if time.subsec_nanosecond() > 0 {
            let _ = write!(text, ".{:06}", time.subsec_nanosecond() / 1000);
        }
        if let Some(minutes) = zone.map(|zone| zone.seconds() / 60) {
            let _ = write!(
                text,
                "{}{:02}:{:02}",
                if minutes < 0 { '-' } else { '+' },
                minutes.abs() / 60,
                minutes.abs() % 60
            );
        }
        text
    }

    pub fn is_truthy(&self) -> bool {
        match self.data() {
            Data::Null => false,
            Data::Str(text) => !text.is_empty(),
            Data::Bytes(bytes) => !bytes.is_empty(),
            Data::List(items) => !items.is_empty(),
            Data::Map(map) => !map.is_empty(),
            Data::Duration(span) => !span.is_zero(),
            _ => self.as_number() != Some(0.0),
        }
    }

    pub fn type_name(&self) -> &'static str {
        match self.data() {
            Data::Null => "NoneType",
            Data::Bool(_) => "bool",
            Data::Int(_) | Data::BigInt(_) => "int",
            Data::Float(_) => "float",
            Data::Str(_) if self.shape == super::Shape::Markup => "Markup",
            Data::Str(_) | Data::Sealed(_) => "str",
            Data::Bytes(_) => "bytes",
            Data::Date(_) => "date",
            Data::DateTime(..) => "datetime",
            Data::Duration(_) => "timedelta",
            Data::Transient(_) => "object",
            Data::List(_) if self.is_tuple() => "tuple",
            Data::List(_) => "list",
            Data::Map(_) => "dict",
            Data::Omit => "omit",
        }
    }
}

/// A float as Python prints it: `1.0`, `1e+20`, `1e-05`.
pub fn float_text(number: f64) -> String {
    // Rust switches to an exponent at the same sizes, but writes it bare.
    let text = format!("{number:?}").to_lowercase();
    match text
        .split_once('e')
        .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)))
    {
        Some((digits, power)) => format!("{digits}e{power:+03}"),
        None => text,
    }
}

/// `1 day, 3:04:05`
fn duration_text(span: jiff::SignedDuration) -> String {
    const DAY: i128 = 86_400_000_000;
    let days = span.as_micros().div_euclid(DAY);
    let rest = span.as_micros().rem_euclid(DAY);
    let seconds = rest / 1_000_000;
    let fraction = rest % 1_000_000;
    let days = if days == 0 {
        String::new()
    } else {
        format!("{days} day{}, ", if days.abs() == 1 { "" } else { "s" })
    };
    let fraction = if fraction == 0 {
        String::new()
    } else {
        format!(".{fraction:06}")
    };
    format!(
        "{days}{}:{:02}:{:02}{fraction}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    )
}

fn quoted(text: &str) -> String {
    let quote = if text.contains('\'') && !text.contains('"') {
        '"'
    } else {
        '\''
    };
    let mut out = String::from(quote);
    for letter in text.chars() {
        match letter {
            '\n' | '\r' | '\t' | '\\' => out.extend(letter.escape_default()),
            _ if letter == quote => out.extend(['\\', quote]),
            _ if letter.is_control() || "\u{a0}\u{ad}".contains(letter) => {
                let _ = write!(out, "\\x{:02x}", letter as u32);
            }
            '\u{2000}'..='\u{200f}' | '\u{2028}'..='\u{202f}' | '\u{3000}' | '\u{feff}' => {
                let _ = write!(out, "\\u{:04x}", letter as u32);
            }
            _ => out.push(letter),
        }
    }
    out.push(quote);
    out
}
