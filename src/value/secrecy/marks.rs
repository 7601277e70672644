//! Marking values, and making copies of them that are fit to print.

use std::sync::Arc;

use super::known::{self, Weight};
use super::{Grade, MASK, Secrets, scrub};
use crate::value::{Data, Map, Value};

impl Value {
    /// Marks all that is in the value as a credential, and has its text masked from now on.
    pub fn secret(self) -> Value {
        self.marked(Grade::Credential)
    }

    pub fn secret_if(self, secret: bool) -> Value {
        if secret { self.secret() } else { self }
    }

    /// Marks all that is in the value with at least this grade.
    pub fn marked(self, grade: Grade) -> Value {
        self.map_leaves(&mut |leaf| {
            if leaf.is_null() || leaf.is_omit() || leaf.as_str().is_some_and(str::is_empty) {
                return leaf;
            } else if grade == Grade::Credential && leaf.as_bool().is_none() && !leaf.is_lazy() {
                known::register_content(leaf.as_bytes().unwrap_or(leaf.text().as_bytes()));
            }
            leaf.marked_whole(grade)
        })
    }

    /// For a decrypted value whose name does not tell. If it could be an ordinary word, it makes only those files
    /// private that it flows into.
    pub(super) fn marked_as_presumed_credential(self) -> Value {
        let text = self.text();
        let is_word =
            |word: &str| word.len() < 12 && word.chars().all(|letter| letter.is_ascii_lowercase());
        let is_wordy = text.split([' ', '-', '_', '.']).all(is_word);
        if !self.is_lazy() {
            known::register_as(
                &text,
                if is_wordy || text.len() < 6 {
                    Weight::Masked
                } else {
                    Weight::Private
                },
            );
        }
        self.marked_whole(Grade::Credential)
    }

    /// Marks a leaf, and does not register it.
    pub fn marked_whole(self, grade: Grade) -> Value {
        known::note_use();
        Value {
            grade: self.grade.max(Some(grade)),
            spans: None,
            ..self
        }
    }

    /// Marks the spans of a text that hold these.
    pub fn with_spans(self, spans: Secrets) -> Value {
        match spans.grade() {
            Some(grade) => Value {
                grade: Some(grade),
                spans: Some(Arc::new(spans)),
                ..self
            },
            None => self,
        }
    }

    /// A leaf that stands for the same as `other`, in another type or encoding.
    pub fn marked_like(self, other: &Value) -> Value {
        match (other.grade, &other.spans) {
            (Some(grade), None) => self.map_leaves(&mut |leaf| leaf.marked_whole(grade)),
            (Some(_), Some(_)) => self.derived_from(std::slice::from_ref(other), &[]),
            (None, _) => self,
        }
    }

    /// The highest grade of the value, or of anything in it.
    pub fn grade(&self) -> Option<Grade> {
        self.grade
    }

    /// Whether the value is, or holds, a secret of either grade.
    pub fn is_secret(&self) -> bool {
        self.grade.is_some()
    }

    pub fn holds_credential(&self) -> bool {
        self.grade == Some(Grade::Credential)
    }

    /// A copy that is safe to print.
    pub fn masked(&self) -> Value {
        match (&self.data, &self.spans) {
            (Data::List(items), _) => items
                .iter()
                .map(Value::masked)
                .collect::<Value>()
                .at(self.origin),
            (Data::Map(map), _) => {
                let mut masked = Map::new();
                for (key, item) in map.iter() {
                    let mut key = key.masked();
                    while masked.contains_key(&key) {
                        key = format!("{}*", key.text()).into();
                    }
                    masked.insert(key, item.masked());
                }
                Value::from(masked).at(self.origin)
            }
            (Data::Str(text), Some(spans)) => scrub(&spans.mask_spans(text)).into_owned().into(),
            (Data::Sealed(_), _) => MASK.into(),
            _ if self.grade.is_some() => MASK.into(),
            (Data::Null | Data::Bool(_) | Data::Transient(_), _) => self.clone(),
            _ => match scrub(&self.text()) {
                std::borrow::Cow::Owned(scrubbed) => scrubbed.into(),
                std::borrow::Cow::Borrowed(_) => self.clone(),
            },
        }
    }
}
