//! A mapping that keeps the order of its keys, as Python's does.

use std::ops::{Deref, DerefMut};

use indexmap::{Equivalent, IndexMap};

use super::Value;

type Entries = IndexMap<Value, Value, foldhash::fast::RandomState>;

/// Keys may be any value; `map.get("name")` finds a text key.
#[derive(Clone, Default, Debug, PartialEq, Eq)]
pub struct Map(Entries);

/// Builds a [`Map`]: `map! { "rc" => 0, "stdout" => text }`.
#[macro_export]
macro_rules! map {
    ($($key:expr => $value:expr),* $(,)?) => {
        $crate::value::Map::from_iter([$(($crate::value::Value::from($key), $crate::value::Value::from($value))),*])
    };
}

impl Map {
    pub fn new() -> Map {
        Map::default()
    }

    pub fn set(&mut self, key: impl Into<Value>, value: impl Into<Value>) {
        self.0.insert(key.into(), value.into());
    }

    pub fn with(mut self, key: impl Into<Value>, value: impl Into<Value>) -> Map {
        self.set(key, value);
        self
    }

    /// Removes an entry and keeps the order of the others.
    pub fn take(&mut self, key: &str) -> Option<Value> {
        self.0.shift_remove(key)
    }

    /// Sets each of `other`'s entries here.
    pub fn update(&mut self, other: &Map) {
        self.0.extend(
            other
                .iter()
                .map(|(key, value)| (key.clone(), value.clone())),
        );
    }

    /// Like [`Map::update`], but where both sides hold a map the two are merged.
    pub fn merge(&mut self, other: &Map) {
        for (key, value) in other {
            let merged = match (self.get(key).and_then(Value::as_map), value.as_map()) {
                (Some(lower), Some(upper)) => {
                    let mut merged = lower.clone();
                    merged.merge(upper);
                    merged.into()
                }
                _ => value.clone(),
            };
            self.0.insert(key.clone(), merged);
        }
    }
}

impl Equivalent<Value> for str {
    fn equivalent(&self, key: &Value) -> bool {
        key.as_str() == Some(self)
    }
}

impl Deref for Map {
    type Target = Entries;

    fn deref(&self) -> &Entries {
        &self.0
    }
}

impl DerefMut for Map {
    fn deref_mut(&mut self) -> &mut Entries {
        &mut self.0
    }
}

impl<K: Into<Value>, V: Into<Value>> FromIterator<(K, V)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Map {
        Map(pairs
            .into_iter()
            .map(|(key, value)| (key.into(), value.into()))
            .collect())
    }
}

impl IntoIterator for Map {
    type Item = (Value, Value);
    type IntoIter = indexmap::map::IntoIter<Value, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a> IntoIterator for &'a Map {
    type Item = (&'a Value, &'a Value);
    type IntoIter = indexmap::map::Iter<'a, Value, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}
