//! A mapping that keeps the order of its keys, as Python's does.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, OnceLock};

use indexmap::{Equivalent, IndexMap};

use super::{Data, Shape, Value};

type Entries = IndexMap<Value, Value, foldhash::fast::RandomState>;

/// Keys may be any value; `map.get("name")` finds a text key.
///
/// `all | combine({...})` in a loop is how playbooks build a map, so laying one over another copies nothing until the result is read.
#[derive(Clone, Default)]
pub struct Map(Entries, Option<Box<Beneath>>);

/// The map that another lies over.
#[derive(Clone)]
struct Beneath {
    map: Arc<Map>,
    /// Both in one piece, once they have been read.
    whole: OnceLock<Entries>,
}

/// Smaller maps are simply copied.
const SMALLEST_SHARED: usize = 64;

/// One part after another: a long chain would overflow the stack.
impl Drop for Beneath {
    fn drop(&mut self) {
        let mut next = Arc::get_mut(&mut self.map).and_then(|map| map.1.take());
        while let Some(mut part) = next {
            next = Arc::get_mut(&mut part.map).and_then(|map| map.1.take());
        }
    }
}

impl Value {
    /// This map with the entries of `upper` set. It costs only as much as those, unless this one is read in between.
    pub fn updated(mut self, upper: Map) -> Value {
        let Data::Map(mut map) = std::mem::take(&mut self.data) else {
            return upper.into();
        };
        // To build on one that has been read would keep a whole copy of every stage.
        let is_large = map
            .1
            .as_ref()
            .map_or(map.0.len() >= SMALLEST_SHARED, |beneath| {
                beneath.whole.get().is_none()
            });
        // The marks of an entry that is replaced must go with it.
        if !is_large || self.lazy || self.grade.is_some() {
            Arc::make_mut(&mut map).extend(upper);
            return Value::from(Data::Map(map));
        }
        for (key, item) in upper.iter() {
            self.grade = self.grade.max(key.grade);
            self.note_item(item);
        }
        match Arc::get_mut(&mut map) {
            Some(own) => own.0.extend(upper),
            None => {
                map = Arc::new(Map(
                    upper.into_iter().collect(),
                    Some(Box::new(Beneath {
                        map,
                        whole: OnceLock::new(),
                    })),
                ))
            }
        }
        Value {
            data: Data::Map(map),
            shape: Shape::Plain,
            ..self
        }
    }
}

impl PartialEq for Map {
    fn eq(&self, other: &Map) -> bool {
        **self == **other
    }
}

impl Eq for Map {}

impl std::fmt::Debug for Map {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (**self).fmt(formatter)
    }
}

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

    /// Whether it lies over another, so that reading it is costly.
    pub fn is_layered(&self) -> bool {
        self.1.is_some()
    }

    pub fn set(&mut self, key: impl Into<Value>, value: impl Into<Value>) {
        self.insert(key.into(), value.into());
    }

    pub fn with(mut self, key: impl Into<Value>, value: impl Into<Value>) -> Map {
        self.set(key, value);
        self
    }

    /// Removes an entry and keeps the order of the others.
    pub fn take(&mut self, key: &str) -> Option<Value> {
        self.shift_remove(key)
    }

    /// Sets each of `other`'s entries here.
    pub fn update(&mut self, other: &Map) {
        self.extend(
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
            self.insert(key.clone(), merged);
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
        let Some(beneath) = &self.1 else {
            return &self.0;
        };
        beneath.whole.get_or_init(|| {
            let parts: Vec<&Map> =
                std::iter::successors(Some(self), |part| Some(&part.1.as_ref()?.map)).collect();
            parts
                .iter()
                .rev()
                .flat_map(|part| part.0.iter().map(|(key, item)| (key.clone(), item.clone())))
                .collect()
        })
    }
}

impl DerefMut for Map {
    fn deref_mut(&mut self) -> &mut Entries {
        if self.1.is_some() {
            *self = Map((**self).clone(), None);
        }
        &mut self.0
    }
}

impl<K: Into<Value>, V: Into<Value>> FromIterator<(K, V)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Map {
        Map(
            pairs
                .into_iter()
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
            None,
        )
    }
}

impl IntoIterator for Map {
    type Item = (Value, Value);
    type IntoIter = indexmap::map::IntoIter<Value, Value>;

    fn into_iter(mut self) -> Self::IntoIter {
        std::mem::take(&mut *self).into_iter()
    }
}

impl<'a> IntoIterator for &'a Map {
    type Item = (&'a Value, &'a Value);
    type IntoIter = indexmap::map::Iter<'a, Value, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}
