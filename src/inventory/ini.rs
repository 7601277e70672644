//! Inventories in INI form.

use super::{Inventory, names};
use crate::bail;
use crate::value::secrecy::{Naming, grade_decrypted};
use crate::value::{Error, Map, Result, SourceFile, Value, json, yaml};

enum Section {
    Hosts,
    Vars,
    Children,
}

impl Inventory {
    /// Each host also gets `common`, which says where it was listed.
    pub fn read_ini(
        &mut self,
        text: &str,
        file: SourceFile,
        secret: bool,
        common: &Map,
    ) -> Result<()> {
        let mut group = "ungrouped";
        let mut section = Section::Hosts;
        let text = crate::value::ini::plain_lines(text);
        for (index, line) in text.lines().map(str::trim).enumerate() {
            let origin = file.at(index + 1, 0);
            let pair = |text: &str| {
                text.split_once('=').map(|(key, value)| {
                    let value = literal(value.trim()).at(origin).trusted();
                    (
                        Value::from(key.trim()),
                        if secret {
                            grade_decrypted(value, Naming::of(key), false)
                        } else {
                            value
                        },
                    )
                })
            };
            let header = line.strip_prefix('[').and_then(|line| line.split_once(']'));
            let header = header.filter(|(_, after)| {
                after.is_empty() || after.trim_start().starts_with(['#', ';'])
            });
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
                                bail!(
                                    "a section is [GROUP], [GROUP:vars] or [GROUP:children], and not :{kind}"
                                )
                            }
                        };
                        self.add_group(group);
                    }
                    (None, Section::Vars) => self.set_group_vars(
                        group,
                        &Map::from_iter([
                            pair(line).ok_or_else(|| Error::new("expected key=value"))?
                        ]),
                    ),
                    (None, Section::Children) => {
                        self.nest(line.split('#').next().unwrap_or(line).trim(), group)?
                    }
                    (None, Section::Hosts) => {
                        let words = shlex::split(line)
                            .ok_or_else(|| Error::new("a quote is not closed"))?;
                        let Some((pattern, pairs)) = words
                            .split_first()
                            .filter(|(name, _)| !name.ends_with(':') && *name != "---")
                        else {
                            bail!(
                                "expected a host's name; a YAML inventory needs a name that ends in .yml"
                            );
                        };
                        let (hosts, mut vars) = names::expand(pattern)?;
                        for word in pairs {
                            vars.extend([pair(word).ok_or_else(|| {
                                Error::new("expected key=value after the host's name")
                            })?]);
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
    let read = as_yaml(text).and_then(|literal| match literal.trim_end() {
        number if number.starts_with(|first: char| first == '-' || first.is_ascii_digit()) => {
            json::parse(number).ok()
        }
        "" => None,
        other if other.starts_with(['[', '{', '\'', '"', 'T', 'F', '~']) => yaml::parse(other).ok(),
        _ => None,
    });
    read.unwrap_or_else(|| text.into())
}

/// YAML reads Python's literals once tuples are lists and the comment is gone. `None` for text that has a
/// bare word, such as `[a, b]`, which only YAML would read.
fn as_yaml(text: &str) -> Option<String> {
    let mut yaml = String::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next().filter(|&first| first != '#') {
        let length = match first {
            '\'' | '"' => rest[1..].find(first)? + 2,
            _ if first.is_alphabetic() => rest
                .find(|letter: char| !letter.is_alphabetic())
                .unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        let (token, after) = rest.split_at(length);
        yaml.push_str(match token {
            "None" => "~",
            "True" | "False" => token,
            "(" if text.contains(',') => "[",
            ")" if text.contains(',') => "]",
            "b" if after.starts_with(['\'', '"']) => "",
            "~" => return None,
            _ if first.is_alphabetic() => return None,
            _ => token,
        });
        rest = after;
    }
    Some(yaml)
}
