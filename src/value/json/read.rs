//! JSON as Python reads it: with integers of any size, `NaN` and `Infinity`.

use crate::value::{Error, ErrorKind, Map, Result, Value, yaml};

pub fn parse(text: &str) -> Result<Value> {
    let (value, rest) = parse_start(text)?;
    let mut reader = Reader { text, rest };
    reader.skip_space();
    if reader.rest.is_empty() {
        Ok(value)
    } else {
        Err(reader.fault("trailing characters"))
    }
}

/// The value that the text starts with, and what follows it.
pub fn parse_start(text: &str) -> Result<(Value, &str)> {
    let mut reader = Reader { text, rest: text };
    Ok((reader.value(0)?, reader.rest))
}

struct Reader<'t> {
    text: &'t str,
    rest: &'t str,
}

impl Reader<'_> {
    fn fault(&self, why: &str) -> Error {
        let read = &self.text[..self.text.len() - self.rest.len()];
        let line = read.matches('\n').count() + 1;
        let column = read.rsplit('\n').next().unwrap_or(read).chars().count() + 1;
        Error::of(
            ErrorKind::Parse,
            format!("invalid JSON: {why} at line {line} column {column}"),
        )
    }

    fn skip_space(&mut self) {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\r', '\n']);
    }

    fn take(&mut self, mark: &str) -> bool {
        self.skip_space();
        self.rest
            .strip_prefix(mark)
            .inspect(|rest| self.rest = rest)
            .is_some()
    }

    fn value(&mut self, depth: usize) -> Result<Value> {
        if depth > yaml::MAX_DEPTH {
            return Err(self.fault("it is nested too deep"));
        }
        if self.take("[") {
            return Ok(self.entries("]", |reader| reader.value(depth + 1))?.into());
        } else if self.take("{") {
            let pair = |reader: &mut Self| {
                let key = reader.string()?;
                if reader.take(":") {
                    Ok((key, reader.value(depth + 1)?))
                } else {
                    Err(reader.fault("expected `:`"))
                }
            };
            return Ok(Map::from_iter(self.entries("}", pair)?).into());
        } else if self.rest.starts_with('"') {
            return self.string();
        }
        let length = self
            .rest
            .find(|letter: char| !letter.is_ascii_alphanumeric() && !"+-.".contains(letter));
        let (word, rest) = self.rest.split_at(length.unwrap_or(self.rest.len()));
        let value = word_value(word).ok_or_else(|| self.fault("expected value"))?;
        self.rest = rest;
        Ok(value)
    }

    fn entries<T>(
        &mut self,
        closing: &str,
        entry: impl Fn(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut entries = Vec::new();
        while !self.take(closing) {
            if !entries.is_empty() && !self.take(",") {
                return Err(self.fault(&format!("expected `,` or `{closing}`")));
            }
            entries.push(entry(self)?);
        }
        Ok(entries)
    }

    fn string(&mut self) -> Result<Value> {
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
        let Some(Ok(text)) = strings.next() else {
            return Err(self.fault("expected a valid string"));
        };
        self.rest = &self.rest[strings.byte_offset()..];
        Ok(text.into())
    }
}

fn word_value(word: &str) -> Option<Value> {
    let digits = word.strip_prefix('-').unwrap_or(word);
    Some(match word {
        "null" => Value::NULL,
        "true" => true.into(),
        "false" => false.into(),
        "NaN" | "Infinity" | "-Infinity" => word.parse::<f64>().ok()?.into(),
        _ if !digits.starts_with(|first: char| first.is_ascii_digit()) => return None,
        // This holds the number to JSON's grammar.
        _ if serde_json::from_str::<serde::de::IgnoredAny>(word).is_err() => return None,
        _ if word.contains(['.', 'e', 'E']) => word.parse::<f64>().ok()?.into(),
        _ => Value::parse_integer(word, 10)?,
    })
}
