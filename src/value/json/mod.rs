//! JSON in, and JSON out exactly as Python's `json.dumps` writes it.

mod read;

use std::fmt;

pub use read::{parse, parse_start};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::ser::{Serialize, Serializer};

use super::{Data, Map, Result, Value, float_text};

/// The arguments of `json.dumps`. The default is Python's.
#[derive(Clone, Copy, Default)]
pub struct Style<'a> {
    pub indent: Option<usize>,
    pub sort_keys: bool,
    /// The opposite of `ensure_ascii`.
    pub unicode: bool,
    /// What stands between items, and after a key.
    pub separators: Option<(&'a str, &'a str)>,
}

impl Style<'_> {
    pub fn write(&self, value: &Value) -> String {
        let mut out = String::new();
        self.value(value, 0, &mut out);
        out
    }

    fn value(&self, value: &Value, depth: usize, out: &mut String) {
        match value.data() {
            Data::Null | Data::Omit => out.push_str("null"),
            Data::Bool(flag) => out.push_str(if *flag { "true" } else { "false" }),
            Data::Int(_) | Data::BigInt(_) => out.push_str(&value.repr()),
            Data::Float(number) => out.push_str(
                &float_text(*number)
                    .replace("inf", "Infinity")
                    .replace("nan", "NaN"),
            ),
            Data::List(items) => self.entries(
                ['[', ']'],
                items.iter().map(|item| (None, item)),
                depth,
                out,
            ),
            Data::Map(map) => {
                let mut entries: Vec<_> = map.iter().collect();
                // `1` and `"1"` are one key in JSON.
                if map.keys().any(|key| key.as_str().is_none()) {
                    let by_text: indexmap::IndexMap<_, _> = entries
                        .into_iter()
                        .map(|entry| (entry.0.text(), entry))
                        .collect();
                    entries = by_text.into_values().collect();
                }
                if self.sort_keys {
                    let rank = |key: &Value| key.as_number().unwrap_or(f64::INFINITY);
                    entries.sort_by(|(a, _), (b, _)| {
                        rank(a)
                            .total_cmp(&rank(b))
                            .then_with(|| a.text().cmp(&b.text()))
                    });
                }
                self.entries(
                    ['{', '}'],
                    entries.into_iter().map(|(key, item)| (Some(key), item)),
                    depth,
                    out,
                );
            }
            Data::Str(text) => self.string(text, out),
            _ => self.string(&value.iso_format('T'), out),
        }
    }

    fn entries<'v>(
        &self,
        [open, close]: [char; 2],
        entries: impl ExactSizeIterator<Item = (Option<&'v Value>, &'v Value)>,
        depth: usize,
        out: &mut String,
    ) {
        let (comma, colon) = self
            .separators
            .unwrap_or((if self.indent.is_some() { "," } else { ", " }, ": "));
        let indent = if entries.len() > 0 { self.indent } else { None };
        let new_line = |depth: usize, out: &mut String| {
            if let Some(indent) = indent {
                out.push('\n');
                out.extend(std::iter::repeat_n(' ', indent * depth));
            }
        };
        out.push(open);
        for (index, (key, item)) in entries.enumerate() {
            out.push_str(if index > 0 { comma } else { "" });
            new_line(depth + 1, out);
            if let Some(key) = key {
                let is_word = key.is_null() || key.as_bool().is_some();
                self.string(
                    &if is_word {
                        self.write(key).into()
                    } else {
                        key.text()
                    },
                    out,
                );
                out.push_str(colon);
            }
            self.value(item, depth + 1, out);
        }
        new_line(depth, out);
        out.push(close);
    }

    fn string(&self, text: &str, out: &mut String) {
        for letter in serde_json::Value::from(text).to_string().chars() {
            if self.unicode || letter < '\x7f' {
                out.push(letter);
            } else {
                out.extend(
                    letter
                        .encode_utf16(&mut [0; 2])
                        .iter()
                        .map(|unit| format!("\\u{unit:04x}")),
                );
            }
        }
    }
}

/// Serialising does not mask: call [`Value::masked`] on what is shown or stored.
impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.data() {
            Data::Null | Data::Omit => serializer.serialize_unit(),
            Data::Bool(flag) => serializer.serialize_bool(*flag),
            Data::Int(number) => serializer.serialize_i64(*number),
            Data::BigInt(number) => match u64::try_from(&**number) {
                Ok(number) => serializer.serialize_u64(number),
                Err(_) => serializer.collect_str(number),
            },
            Data::Float(number) => serializer.serialize_f64(*number),
            Data::List(items) => serializer.collect_seq(items.iter()),
            Data::Map(map) => {
                serializer.collect_map(map.iter().map(|(key, item)| (key.text(), item)))
            }
            _ => serializer.serialize_str(&self.iso_format('T')),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

macro_rules! visit_scalars {
    ($($method:ident: $kind:ty),*) => {$(
        fn $method<E>(self, scalar: $kind) -> Result<Value, E> {
            Ok(scalar.into())
        }
    )*};
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::NULL)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element::<Value>().transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut pairs: A) -> Result<Value, A::Error> {
        let map: Result<Map, _> =
            std::iter::from_fn(|| pairs.next_entry::<Value, Value>().transpose()).collect();
        map.map(Value::from)
    }
}
