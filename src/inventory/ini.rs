//! Inventories in INI form.

use super::{Inventory, names};
use crate::bail;
use crate::value::{Data, Error, Map, Result, SourceFile, Value, json, yaml};

enum Section {
    Hosts,
    Vars,
    Children,
}

impl Inventory {
    /// Each host also gets `common`, which says where it was listed.
    pub fn read_ini(&mut self, text: &str, file: SourceFile, secret: bool, common: &Map) -> Result<()> {
        let (mut group, mut section) = ("ungrouped", Section::Hosts);
        for (index, line) in text.trim_start_matches('\u{feff}').lines().map(str::trim).enumerate() {
            let origin = file.at(index + 1, 0);
            let pair = |text: &str| {
                text.split_once('=').map(|(key, value)| {
                    (Value::from(key.trim()), literal(value.trim()).at(origin).trusted().secret_if(secret))
                })
            };
            let header = line.strip_prefix('[').and_then(|line| line.split_once(']'));
            let header = header.filter(|(_, after)| after.is_empty() || after.trim_start().starts_with(['#', ';']));
            let mut read = || -> Result<()> {
                match (header, &section) {
                    _ if line.is_empty() || line.starts_with(['#', ';']) => {}
                    (Some((title, _)), _) => {
                        (group, section) = match title.split_once(':') {
                            _ if title.is_empty() || title.contains(char::is_whitespace) => {
                                bail!("a group's name cannot be empty or hold a space")
                            }
                            None => (title, Section::Hosts),
                            Some((name, "hosts")) => (name, Section::Hosts),
                            Some((name, "vars")) => (name, Section::Vars),
                            Some((name, "children")) => (name, Section::Children),
                            Some((_, kind)) => {
                                bail!("a section is [GROUP], [GROUP:vars] or [GROUP:children], and not :{kind}")
                            }
                        };
                        self.add_group(group);
                    }
                    (None, Section::Vars) => self.set_group_vars(
                        group,
                        &Map::from_iter([pair(line).ok_or_else(|| Error::new("expected key=value"))?]),
                    ),
                    (None, Section::Children) => self.nest(line.split('#').next().unwrap_or(line).trim(), group)?,
                    (None, Section::Hosts) => {
                        let words = shlex::split(line).ok_or_else(|| Error::new("a quote is not closed"))?;
                        let Some((pattern, pairs)) =
                            words.split_first().filter(|(name, _)| !name.ends_with(':') && *name != "---")
                        else {
                            bail!("expected a host's name; a YAML inventory needs a name that ends in .yml");
                        };
                        let (hosts, mut vars) = names::expand(pattern)?;
                        for word in pairs {
                            vars.extend([
                                pair(word).ok_or_else(|| Error::new("expected key=value after the host's name"))?
                            ]);
                        }
                        self.add_hosts(&hosts, &vars, group, common);
                    }
                }
                Ok(())
            };
            read().map_err(|error| Error::parse(format!("invalid inventory: {error}"), origin))?;
        }
        Ok(())
    }
}

/// A value is what Python would read as a literal, or else text.
fn literal(text: &str) -> Value {
    let number = || json::parse(text).ok().filter(|value| matches!(value.data(), Data::Int(_) | Data::Float(_)));
    let read = match text.as_bytes() {
        b"True" | b"False" => Some((text == "True").into()),
        b"None" => Some(Value::NULL),
        [b'[' | b'{' | b'\'' | b'"', ..] if is_python(text) => yaml::parse(text).ok(),
        _ => number(),
    };
    read.unwrap_or_else(|| text.into())
}

/// YAML reads Python's lists and strings too, but also `[a, b]`, which Python does not.
fn is_python(text: &str) -> bool {
    let mut quote = None;
    let outside_quotes = text.split(|letter| {
        let inside = quote.is_some();
        if matches!(letter, '\'' | '"') && quote.is_none_or(|open| open == letter) {
            quote = quote.xor(Some(letter));
        }
        inside || !letter.is_alphabetic()
    });
    outside_quotes.into_iter().all(|word| ["", "True", "False"].contains(&word))
}
