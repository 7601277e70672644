//! Ansible's YAML: version 1.1, with merge keys, `!vault` and `!unsafe`, and a place for every value.

mod emit;
mod events;
mod scalar;

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
pub use emit::Style;
use events::{Event, Parser, Properties};
pub use scalar::resolve;

use super::{Data, Error, Map, Origin, Result, SourceFile, Value};

pub const MAX_FILE_SIZE: u64 = 64 << 20;
pub const MAX_DEPTH: usize = 128;
/// How many values aliases may add to a file.
pub const MAX_ALIASED: usize = 1_000_000;

/// Reads the documents of one file or string.
pub struct Loader<'text> {
    text: &'text [u8],
    parser: Parser<'text>,
    trusted: bool,
    anchors: HashMap<String, Node>,
    aliased: usize,
    /// Keys that a map has twice. The last one wins, and Ansible warns.
    pub duplicates: Vec<Value>,
}

#[derive(Clone)]
struct Node {
    value: Value,
    /// The count of values and the depth that it has with its aliases written out.
    size: usize,
    height: usize,
}

/// Reads one document whose text is data, never a template.
pub fn parse(text: &str) -> Result<Value> {
    Loader::new(text.as_bytes(), SourceFile::NONE, false).single()
}

impl<'text> Loader<'text> {
    pub fn new(text: &'text [u8], file: SourceFile, trusted: bool) -> Loader<'text> {
        Loader {
            text,
            parser: Parser::new(text, file),
            trusted,
            anchors: HashMap::new(),
            aliased: 0,
            duplicates: Vec::new(),
        }
    }

    /// The only document; null when there is none.
    pub fn single(&mut self) -> Result<Value> {
        self.only_document().or_else(|error| {
            // JSON that YAML refuses: it spells an emoji as two escapes, or has tabs before its brackets.
            let text = str::from_utf8(self.text).unwrap_or_default();
            let value = super::json::parse(text).map_err(|_| error.clone())?;
            let value = value
                .map_leaves(&mut |leaf| leaf.at(error.origin.file.at(1, 0)))
                .at(error.origin.file.at(1, 0));
            Ok(if self.trusted { value.trusted() } else { value })
        })
    }

    fn only_document(&mut self) -> Result<Value> {
        let document = self.document()?.unwrap_or_default();
        match self.document()? {
            Some(second) => Err(Error::parse(
                "invalid YAML: expected one document, found another",
                second.origin(),
            )
            .hint("remove the second '---'")),
            None => Ok(document),
        }
    }

    pub fn document(&mut self) -> Result<Option<Value>> {
        if !matches!(self.next()?.0, Event::DocumentStart) {
            return Ok(None);
        }
        let node = self.node(0, self.trusted)?;
        self.next()?;
        Ok(node.map(|node| node.value))
    }

    fn next(&mut self) -> Result<(Event, Origin)> {
        self.parser.next().map_err(|error| {
            if error.hint.is_some() {
                error
            } else {
                self.with_hint(error)
            }
        })
    }

    /// The line is not quoted in the error, since it may hold a secret.
    fn with_hint(&self, error: Error) -> Error {
        let line = self
            .text
            .split(|&byte| byte == b'\n')
            .nth(error.origin.line.saturating_sub(1) as usize);
        let line = String::from_utf8_lossy(line.unwrap_or_default());
        error.hint(if line.contains('\t') {
            "indent with spaces: YAML does not allow tabs"
        } else if line.contains('\u{a0}') {
            "this line has a no-break space; put a plain one in its place"
        } else if line.contains(": {{") || line.contains("- {{") {
            "quote a value that starts with '{{'"
        } else if line.matches(": ").count() > 1 {
            "quote a value that holds ': '"
        } else {
            "check the indentation, quotes and brackets on this line and the one before"
        })
    }

    /// The next value, or nothing at the end of the enclosing list or map.
    fn node(&mut self, depth: usize, trusted: bool) -> Result<Option<Node>> {
        let (event, origin) = self.next()?;
        let trust =
            |properties: &Properties| trusted && properties.tag.as_deref() != Some("!unsafe");
        let too_deep = || {
            Error::parse(
                format!("the YAML is nested more than {MAX_DEPTH} levels deep"),
                origin,
            )
        };
        let (mut node, properties) = match event {
            _ if depth > MAX_DEPTH => return Err(too_deep()),
            Event::Alias(name) => {
                let node = self.alias(&name, origin)?;
                return if depth + node.height > MAX_DEPTH {
                    Err(too_deep())
                } else {
                    Ok(Some(node))
                };
            }
            Event::Scalar {
                text,
                plain,
                properties,
            } => {
                let value = typed(&text, plain, properties.tag.as_deref())
                    .map_err(|error| error.at(origin))?;
                (
                    Node {
                        value: if trust(&properties) {
                            value.trusted()
                        } else {
                            value
                        },
                        size: 1,
                        height: 0,
                    },
                    properties,
                )
            }
            Event::ListStart(properties) => (
                self.collection(depth, trust(&properties), |_, items| Ok(items.into()))?,
                properties,
            ),
            Event::MapStart(properties) => (
                self.collection(depth, trust(&properties), Loader::map)?,
                properties,
            ),
            Event::DocumentStart | Event::End | Event::StreamEnd => return Ok(None),
        };
        node.value = node.value.at(origin);
        if let Some(anchor) = properties.anchor {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(Some(node))
    }

    fn alias(&mut self, name: &str, origin: Origin) -> Result<Node> {
        let Some(node) = self.anchors.get(name) else {
            return Err(
                Error::parse("invalid YAML: this alias has no anchor before it", origin)
                    .hint("quote a value that starts with '*'"),
            );
        };
        self.aliased += node.size;
        if self.aliased > MAX_ALIASED {
            return Err(Error::parse(
                format!("aliases expand to more than {MAX_ALIASED} values"),
                origin,
            ));
        }
        Ok(node.clone())
    }

    fn collection(
        &mut self,
        depth: usize,
        trusted: bool,
        build: fn(&mut Self, Vec<Value>) -> Result<Value>,
    ) -> Result<Node> {
        let mut items = Vec::new();
        let mut size = 1;
        let mut height = 0;
        while let Some(node) = self.node(depth + 1, trusted)? {
            (size, height) = (size + node.size, height.max(node.height + 1));
            items.push(node.value);
        }
        Ok(Node {
            value: build(self, items)?,
            size,
            height,
        })
    }

    fn map(&mut self, keys_and_values: Vec<Value>) -> Result<Value> {
        let mut own = Map::new();
        let mut merged = Map::new();
        own.reserve_exact(keys_and_values.len() / 2);
        let mut items = keys_and_values.into_iter();
        while let (Some(key), Some(value)) = (items.next(), items.next()) {
            if key.as_str() == Some("<<") {
                for source in value.one_or_many().iter().rev() {
                    merged.update(source.as_map().ok_or_else(|| {
                        Error::parse("'<<' can merge only mappings", source.origin())
                    })?);
                }
            } else if key.as_map().is_some() || key.is_list() {
                return Err(Error::parse(
                    "invalid YAML: a key cannot be a mapping or a list",
                    key.origin(),
                )
                .hint("quote a value that starts with '{{'"));
            } else if own.insert(key.clone(), value).is_some() {
                self.duplicates.push(key);
            }
        }
        if merged.is_empty() {
            return Ok(own.into());
        }
        merged.extend(own);
        Ok(merged.into())
    }
}

fn typed(text: &str, plain: bool, tag: Option<&str>) -> Result<Value> {
    let resolved = || resolve(text).map_or_else(|| text.into(), Value::from);
    let Some(tag) = tag else {
        return Ok(if plain { resolved() } else { text.into() });
    };
    let value = match tag.strip_prefix("tag:yaml.org,2002:").unwrap_or(tag) {
        "!unsafe" if plain => Some(resolved()),
        "!unsafe" | "!" | "str" | "python/unicode" => Some(text.into()),
        "!vault" | "!vault-encrypted" => Some(Data::Sealed(text.into()).into()),
        "null" => Some(Value::NULL),
        "bool" => Value::from(text).to_bool().map(Value::from),
        "int" if resolved().is_integer() => Some(resolved()),
        "int" => resolved().to_int().map(Value::from),
        "float" => resolved().to_float().map(Value::from),
        "timestamp" => Some(resolved()),
        "binary" => BASE64_STANDARD
            .decode(text.split_whitespace().collect::<String>())
            .ok()
            .map(|bytes| Data::Bytes(bytes.into()).into()),
        _ => {
            return Err(Error::parse("invalid YAML: unknown tag", Origin::UNKNOWN)
                .hint("quote a value that starts with '!'"));
        }
    };
    value.ok_or_else(|| {
        Error::parse(
            format!("invalid YAML: the value is not a valid {tag}"),
            Origin::UNKNOWN,
        )
    })
}
