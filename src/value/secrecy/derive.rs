//! What a filter, a method or an operator makes of secrets.

use std::collections::HashMap;

use super::known::register_derived;
use super::{Grade, Secrets};
use crate::value::{Data, Map, Value};

/// A number below this says little of what it was computed from, as a length or a count does.
const SMALL: f64 = 100_000.0;
/// A longer text that was only chosen by a setting, as a file is by its name, is not that setting.
const LONGEST_SETTING: usize = 200;

/// All that one operation was given.
struct Inputs<'a> {
    /// The secrets that it computed with.
    secrets: Secrets,
    /// Each leaf and key, by its text.
    leaves: HashMap<String, &'a Value>,
}

fn gather<'a>(value: &'a Value, leaves: &mut HashMap<String, &'a Value>) {
    match value.data() {
        Data::List(items) => items.iter().for_each(|item| gather(item, leaves)),
        Data::Map(map) => map
            .iter()
            .flat_map(|(key, item)| [key, item])
            .for_each(|part| gather(part, leaves)),
        Data::Transient(_) | Data::Sealed(_) => {}
        _ => {
            let known = leaves.entry(value.text().into_owned()).or_insert(value);
            if value.grade > known.grade {
                *known = value;
            }
        }
    }
}

impl Value {
    /// Marks what is new in the result of an operation that has computed with `used`, and was also given `seen`.
    pub fn derived_from(self, used: &[Value], seen: &[Value]) -> Value {
        if !used.iter().any(Value::is_secret) || !self.has_new_leaf() {
            return self;
        }
        let mut inputs = Inputs {
            secrets: Secrets::default(),
            leaves: HashMap::new(),
        };
        for value in used {
            inputs.secrets.add(value);
        }
        for value in used.iter().chain(seen) {
            gather(value, &mut inputs.leaves);
        }
        inputs.mark(self)
    }

    /// What has a place in a file, or a mark, has only been passed on.
    fn has_new_leaf(&self) -> bool {
        match &self.data {
            Data::List(items) => items.iter().any(Value::has_new_leaf),
            Data::Map(map) => map
                .iter()
                .any(|(key, item)| key.has_new_leaf() || item.has_new_leaf()),
            Data::Null | Data::Bool(_) | Data::Sealed(_) | Data::Transient(_) => false,
            _ => self.grade.is_none() && !self.origin.is_known() && !self.is_omit(),
        }
    }
}

impl Inputs<'_> {
    fn mark(&self, value: Value) -> Value {
        match &value.data {
            _ if !value.has_new_leaf() => value,
            Data::List(items) => {
                let marked: Value = items.iter().map(|item| self.mark(item.clone())).collect();
                Value {
                    origin: value.origin,
                    shape: value.shape,
                    lazy: value.lazy,
                    ..marked
                }
            }
            Data::Map(map) => {
                let marked: Map = map
                    .iter()
                    .map(|(key, item)| (self.mark_key(key), self.mark(item.clone())))
                    .collect();
                Value::from(marked).at(value.origin)
            }
            _ => self.mark_leaf(value),
        }
    }

    /// A field's name, as `dict2items` or `from_json` makes one, stays readable.
    fn mark_key(&self, key: &Value) -> Value {
        let text = key.text();
        let is_field = text
            .chars()
            .all(|letter| letter.is_ascii_lowercase() || letter == '_')
            && text.len() < 20;
        if is_field && !self.leaves.contains_key(&*text) {
            key.clone()
        } else {
            self.mark(key.clone())
        }
    }

    fn mark_leaf(&self, leaf: Value) -> Value {
        let text = leaf.text().into_owned();
        if let Some(same) = self.leaves.get(&text) {
            return Value {
                grade: same.grade,
                spans: same.spans.clone(),
                ..leaf
            };
        } else if text.trim().is_empty()
            || leaf.as_str().is_none() && leaf.to_float().is_some_and(|number| number.abs() < SMALL)
        {
            return leaf;
        }
        let (found, has_all_credentials) = self.secrets.found_in(&text);
        let sources: Vec<&Value> = self
            .leaves
            .iter()
            .filter(|(whole, _)| whole.contains(&text))
            .map(|(_, source)| *source)
            .collect();
        if !sources.is_empty() {
            // It is a piece of an input. Where that piece cuts through no secret, it keeps just the spans that it has.
            let shown = found.mask_spans(&text);
            let is_clean = |source: &&Value| match (&source.spans, source.grade) {
                (Some(spans), _) => spans.mask_spans(&source.text()).contains(&shown),
                (None, grade) => grade.is_none(),
            };
            return match sources.iter().filter_map(|source| source.grade).max() {
                Some(grade) if !sources.iter().all(is_clean) => whole(leaf, &text, grade),
                _ => leaf.with_spans(found),
            };
        }
        if !has_all_credentials {
            whole(leaf, &text, Grade::Credential)
        } else if !found.is_empty() {
            leaf.with_spans(found)
        } else if text.len() <= LONGEST_SETTING && !text.contains('\n') {
            whole(leaf, &text, Grade::Setting)
        } else {
            leaf
        }
    }
}

fn whole(leaf: Value, text: &str, grade: Grade) -> Value {
    if grade == Grade::Credential {
        register_derived(text);
    }
    leaf.marked_whole(grade)
}
