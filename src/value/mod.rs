//! Data as playbooks see it. A value knows where it came from, and carries two marks:
//! only *trusted* text is ever a template, and a *secret* is never printed.

mod coerce;
mod error;
pub mod ini;
mod integer;
pub mod json;
mod list;
mod map;
mod origin;
mod python;
pub mod secrecy;
pub mod yaml;

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use error::{Error, ErrorKind, Result};
pub use list::Items;
pub use map::Map;
pub use origin::{Origin, SourceFile};
pub use python::float_text;
pub use secrecy::{Grade, MASK, Secrets};

/// An immutable value; cloning one never copies its contents.
#[derive(Clone, Default)]
pub struct Value {
    data: Data,
    origin: Origin,
    trusted: bool,
    /// On a list or a map, this and `lazy` say that something inside has the mark.
    grade: Option<Grade>,
    /// The secrets in a text of which only those are marked.
    spans: Option<Arc<Secrets>>,
    lazy: bool,
    shape: Shape,
    /// How many lists and maps are within one another here, up to 255.
    depth: u8,
}

/// What a template knows of a value beyond its data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shape {
    #[default]
    Plain,
    Tuple,
    /// A tuple that `groupby` makes, of a `grouper` and a `list`.
    Group,
    /// A list or a map that is spelled out in the template.
    Literal,
    /// Text that is safe in HTML.
    Markup,
    /// A path whose last part came out null or empty, so that it names the folder above what was meant.
    CutShort,
}

#[derive(Clone, Default, Debug)]
pub enum Data {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    /// One that does not fit `Int`.
    BigInt(Arc<num_bigint::BigInt>),
    Float(f64),
    Str(Arc<str>),
    /// Bytes that need not be UTF-8: `!!binary`, or decoded base64.
    Bytes(Arc<[u8]>),
    Date(jiff::civil::Date),
    DateTime(jiff::civil::DateTime, Option<jiff::tz::Offset>),
    /// The difference of two dates.
    Duration(jiff::SignedDuration),
    List(Arc<Items>),
    Map(Arc<Map>),
    /// The cipher text of a `!vault` value, decrypted when a template first reads it.
    Sealed(Arc<str>),
    /// `omit`: whatever holds it is left out.
    Omit,
    /// What exists only while a template renders, such as a macro. It never leaves `template/`.
    Transient(Arc<dyn std::any::Any + Send + Sync>),
}

impl Value {
    pub const NULL: Value = Value {
        data: Data::Null,
        origin: Origin::UNKNOWN,
        trusted: false,
        grade: None,
        spans: None,
        lazy: false,
        shape: Shape::Plain,
        depth: 0,
    };

    pub fn data(&self) -> &Data {
        &self.data
    }

    pub fn origin(&self) -> Origin {
        self.origin
    }

    pub fn at(self, origin: Origin) -> Value {
        Value { origin, ..self }
    }

    /// Text when the bytes are UTF-8, else the bytes as they are.
    pub fn from_bytes(bytes: Vec<u8>) -> Value {
        String::from_utf8(bytes).map_or_else(
            |error| Data::Bytes(error.into_bytes().into()).into(),
            Value::from,
        )
    }

    /// A tuple lasts until its template's result is resolved, and is a list from then on.
    pub fn tuple(items: impl IntoIterator<Item = Value>) -> Value {
        Value {
            shape: Shape::Tuple,
            lazy: true,
            ..items.into_iter().collect()
        }
    }

    pub fn is_tuple(&self) -> bool {
        matches!(self.shape, Shape::Tuple | Shape::Group)
    }

    pub fn shape(&self) -> Shape {
        self.shape
    }

    pub fn shaped(self, shape: Shape) -> Value {
        Value {
            shape,
            lazy: self.lazy || shape == Shape::Tuple,
            ..self
        }
    }

    pub fn depth(&self) -> usize {
        self.depth.into()
    }

    /// Marks all text in the value as written by the playbook's author.
    pub fn trusted(self) -> Value {
        self.map_leaves(&mut |leaf| match &leaf.data {
            Data::Str(text) => Value {
                trusted: true,
                lazy: has_template_syntax(text),
                ..leaf
            },
            _ => leaf,
        })
    }

    /// Marks all text in the value as data, never to be evaluated.
    pub fn untrusted(self) -> Value {
        self.map_leaves(&mut |leaf| Value {
            trusted: false,
            lazy: matches!(leaf.data, Data::Sealed(_)),
            ..leaf
        })
    }

    /// A piece of this value's text, with its origin and marks.
    pub fn excerpt(&self, text: &str) -> Value {
        let value = Value::from(text).marked_like(self).at(self.origin);
        if self.trusted { value.trusted() } else { value }
    }

    pub fn is_trusted(&self) -> bool {
        self.trusted
    }

    /// Whether the value is, or holds, a template or a sealed value: something left to resolve.
    pub fn is_lazy(&self) -> bool {
        self.lazy
    }

    /// Rebuilds the value with `change` applied to all that is neither a list nor a map.
    pub fn map_leaves(self, change: &mut impl FnMut(Value) -> Value) -> Value {
        match self.data {
            Data::List(items) => {
                let items = items.into_vec().into_iter();
                items
                    .map(|item| item.map_leaves(change))
                    .collect::<Value>()
                    .at(self.origin)
            }
            Data::Map(map) => {
                let pairs = Arc::unwrap_or_clone(map).into_iter();
                Value::from(
                    pairs
                        .map(|(key, item)| (key, item.map_leaves(change)))
                        .collect::<Map>(),
                )
                .at(self.origin)
            }
            _ => change(self),
        }
    }

    /// Calls `visit` on all that is neither a list nor a map.
    pub fn each_leaf(&self, visit: &mut impl FnMut(&Value)) {
        match &self.data {
            Data::List(items) => items.iter().for_each(|item| item.each_leaf(visit)),
            Data::Map(map) => map.values().for_each(|item| item.each_leaf(visit)),
            _ => visit(self),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.data, Data::Null)
    }

    pub fn is_omit(&self) -> bool {
        matches!(self.data, Data::Omit)
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Data::Bool(flag) = self.data {
            Some(flag)
        } else {
            None
        }
    }

    pub fn as_int(&self) -> Option<i64> {
        if let Data::Int(number) = self.data {
            Some(number)
        } else {
            None
        }
    }

    /// Any of Python's numbers: an integer, a float or a boolean.
    pub fn as_number(&self) -> Option<f64> {
        match self.data {
            Data::Int(number) => Some(number as f64),
            Data::BigInt(ref number) => num_traits::ToPrimitive::to_f64(&**number),
            Data::Float(number) => Some(number),
            Data::Bool(flag) => Some(f64::from(flag)),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Data::Str(text) = &self.data {
            Some(text)
        } else {
            None
        }
    }

    pub fn as_bytes(&self) -> Option<&[u8]> {
        if let Data::Bytes(bytes) = &self.data {
            Some(bytes)
        } else {
            self.as_str().map(str::as_bytes)
        }
    }

    pub fn is_list(&self) -> bool {
        matches!(self.data, Data::List(_))
    }

    pub fn as_list(&self) -> Option<&[Value]> {
        if let Data::List(items) = &self.data {
            Some(items)
        } else {
            None
        }
    }

    pub fn as_map(&self) -> Option<&Map> {
        if let Data::Map(map) = &self.data {
            Some(map)
        } else {
            None
        }
    }

    /// The entry of a map; `None` for any other kind of value.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.as_map()?.get(key)
    }

    /// A list's items, no items for null, or else the value as the only item.
    pub fn one_or_many(&self) -> &[Value] {
        match &self.data {
            Data::List(items) => items,
            Data::Null => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// The map, without a copy when this is its only owner.
    pub fn into_map(self) -> Option<Map> {
        if let Data::Map(map) = self.data {
            Some(Arc::unwrap_or_clone(map))
        } else {
            None
        }
    }

    pub fn into_list(self) -> Option<Vec<Value>> {
        if let Data::List(items) = self.data {
            Some(items.into_vec())
        } else {
            None
        }
    }
}

pub fn has_template_syntax(text: &str) -> bool {
    let bytes = text.as_bytes();
    memchr::memchr_iter(b'{', bytes).any(|at| matches!(bytes.get(at + 1), Some(b'{' | b'%' | b'#')))
        || text.starts_with("#jinja2:")
}

impl Value {
    /// Takes into a list or a map the marks of one more item.
    fn note_item(&mut self, item: &Value) {
        self.grade = self.grade.max(item.grade);
        self.lazy |= item.lazy | item.is_omit();
        self.depth = self.depth.max(item.depth.saturating_add(1));
    }
}

impl From<Data> for Value {
    fn from(data: Data) -> Value {
        let mut value = Value::NULL;
        match &data {
            Data::List(items) => {
                for item in items.iter() {
                    value.note_item(item);
                }
            }
            Data::Map(map) => {
                for (key, item) in map.iter() {
                    value.grade = value.grade.max(key.grade);
                    value.note_item(item);
                }
            }
            Data::Sealed(_) | Data::Transient(_) => value.lazy = true,
            _ => {}
        }
        Value { data, ..value }
    }
}

macro_rules! value_from {
    ($($kind:ty => $make:expr;)*) => {$(
        impl From<$kind> for Value {
            fn from(source: $kind) -> Value {
                let make: fn($kind) -> Data = $make;
                make(source).into()
            }
        }
    )*};
}

value_from! {
    bool => Data::Bool;
    i64 => Data::Int;
    i32 => |number| Data::Int(number.into());
    u32 => |number| Data::Int(number.into());
    u64 => |number| i64::try_from(number).map_or_else(|_| Data::BigInt(Arc::new(number.into())), Data::Int);
    usize => |number| Data::Int(number as i64);
    f64 => Data::Float;
    &str => |text| Data::Str(text.into());
    &String => |text| Data::Str(text.as_str().into());
    String => |text| Data::Str(text.into());
    Arc<str> => Data::Str;
    std::borrow::Cow<'_, str> => |text| Data::Str(text.into());
    &Path => |path| Value::from_bytes(path.as_os_str().as_encoded_bytes().into()).data;
    &PathBuf => |path| Value::from(path.as_path()).data;
    PathBuf => |path| Value::from(path.as_path()).data;
    Map => |map| Data::Map(Arc::new(map));
}

impl From<&Value> for Value {
    fn from(value: &Value) -> Value {
        value.clone()
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(option: Option<T>) -> Value {
        option.map_or(Value::NULL, Into::into)
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Value {
        items.into_iter().collect()
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Value {
        Data::List(Arc::new(
            Vec::from_iter(items.into_iter().map(Into::into)).into(),
        ))
        .into()
    }
}

/// Python's equality: `1 == 1.0 == True`, and a map's order does not count. Marks never do.
impl PartialEq for Value {
    fn eq(&self, other: &Value) -> bool {
        match (&self.data, &other.data) {
            (Data::Null, Data::Null) | (Data::Omit, Data::Omit) => true,
            (Data::Str(a), Data::Str(b)) | (Data::Sealed(a), Data::Sealed(b)) => a == b,
            (Data::List(a), Data::List(b)) => self.is_tuple() == other.is_tuple() && a[..] == b[..],
            (Data::Map(a), Data::Map(b)) => a == b,
            _ => self.partial_cmp(other) == Some(Ordering::Equal),
        }
    }
}

impl Eq for Value {}

/// Python's order; `None` where Python refuses to compare.
impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Value) -> Option<Ordering> {
        match (&self.data, &other.data) {
            (Data::Int(a), Data::Int(b)) => Some(a.cmp(b)),
            (Data::BigInt(_), Data::Int(_) | Data::BigInt(_)) | (Data::Int(_), Data::BigInt(_)) => {
                self.to_big_int().partial_cmp(&other.to_big_int())
            }
            // A float holds fewer digits, so a tie is settled among integers.
            (Data::Int(_) | Data::BigInt(_), Data::Float(number))
                if self.as_number() == Some(*number) && number.is_finite() =>
            {
                self.partial_cmp(&Value::truncated(*number)?)
            }
            (Data::Float(_), Data::Int(_) | Data::BigInt(_)) => {
                other.partial_cmp(self).map(Ordering::reverse)
            }
            (Data::Str(a), Data::Str(b)) => Some(a.cmp(b)),
            (Data::Bytes(a), Data::Bytes(b)) => Some(a.cmp(b)),
            (Data::Date(a), Data::Date(b)) => Some(a.cmp(b)),
            (Data::Duration(a), Data::Duration(b)) => Some(a.cmp(b)),
            (Data::DateTime(a, None), Data::DateTime(b, None)) => Some(a.cmp(b)),
            (Data::DateTime(a, Some(zone_a)), Data::DateTime(b, Some(zone_b))) => Some(
                zone_a
                    .to_timestamp(*a)
                    .ok()?
                    .cmp(&zone_b.to_timestamp(*b).ok()?),
            ),
            (Data::List(_), Data::List(_)) if self.is_tuple() != other.is_tuple() => None,
            (Data::List(a), Data::List(b)) => match a.iter().zip(b.iter()).find(|(a, b)| a != b) {
                Some((a, b)) => a.partial_cmp(b),
                None => Some(a.len().cmp(&b.len())),
            },
            _ => self.as_number()?.partial_cmp(&other.as_number()?),
        }
    }
}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match &self.data {
            // Exactly as `str` hashes, so that a map can be searched by `&str`.
            Data::Str(text) => text.hash(state),
            Data::List(items) => items[..].hash(state),
            Data::Map(map) => {
                let hasher = foldhash::fast::FixedState::default();
                let hashes = map
                    .iter()
                    .map(|pair| std::hash::BuildHasher::hash_one(&hasher, pair));
                hashes.fold(0, u64::wrapping_add).hash(state);
            }
            _ => self
                .as_number()
                .map(|number| (number + 0.0).to_bits())
                .hash(state),
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.masked().repr())
    }
}
