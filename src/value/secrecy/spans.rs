//! The secret texts that have flowed into one value, or into one task.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::known::forms;
use super::{Grade, masked, scrub, stands_alone};
use crate::value::{Error, Value};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Secrets(BTreeMap<Arc<str>, Grade>);

impl Secrets {
    pub fn of(value: &Value) -> Secrets {
        let mut secrets = Secrets::default();
        secrets.add(value);
        secrets
    }

    /// Adds all that is marked in the value, its keys included.
    pub fn add(&mut self, value: &Value) {
        let Some(grade) = value.grade() else { return };
        if let Some(map) = value.as_map() {
            for (key, item) in map {
                self.add(key);
                self.add(item);
            }
        } else if let Some(items) = value.as_list() {
            for item in items {
                self.add(item);
            }
        } else if let Some(spans) = &value.spans {
            self.extend(spans);
        } else {
            self.insert(&value.text(), grade);
        }
    }

    pub fn extend(&mut self, other: &Secrets) {
        for (text, grade) in &other.0 {
            let known = self.0.entry(text.clone()).or_insert(*grade);
            *known = (*grade).max(*known);
        }
    }

    fn insert(&mut self, text: &str, grade: Grade) {
        if !text.trim().is_empty() {
            let known = self.0.entry(text.trim().into()).or_insert(grade);
            *known = grade.max(*known);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The highest among them.
    pub fn grade(&self) -> Option<Grade> {
        self.0.values().copied().max()
    }

    pub fn has_credential(&self) -> bool {
        self.grade() == Some(Grade::Credential)
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(|text| &**text)
    }

    pub fn credentials(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter(|(_, grade)| **grade == Grade::Credential)
            .map(|(text, _)| &**text)
    }

    /// Whether the bytes hold one of the credentials, however short.
    pub fn have_credential_in(&self, bytes: &[u8]) -> bool {
        self.credentials().any(|credential| {
            let mut found =
                memchr::memmem::find_iter(bytes, credential).map(|at| at..at + credential.len());
            found.any(|range| credential.len() >= 8 || stands_alone(bytes, &range))
        })
    }

    /// Those that are in the text, each in the form that it has there, and whether every credential is.
    pub(super) fn found_in(&self, text: &str) -> (Secrets, bool) {
        let mut found = Secrets::default();
        let mut has_all_credentials = true;
        for (secret, &grade) in &self.0 {
            let is_there = |form: &str| text.contains(form);
            if is_there(secret) {
                found.0.insert(secret.clone(), grade);
            } else if let Some(form) = forms(secret)
                .into_iter()
                .find(|form| is_there(form) && !form.eq_ignore_ascii_case(secret))
            {
                found.insert(&form, grade);
            } else if secret.contains('\n') && secret.lines().all(|line| is_there(line.trim())) {
                for line in secret.lines() {
                    found.insert(line, grade);
                }
            } else if grade == Grade::Credential {
                has_all_credentials = false;
            }
        }
        (found, has_all_credentials)
    }

    /// Those that a program or an error has quoted in the text: whole, or of a credential also a line or a word.
    pub fn quoted_in(&self, text: &str) -> Secrets {
        let mut quoted = Secrets::default();
        for (secret, &grade) in &self.0 {
            let mut parts = vec![&**secret];
            if grade == Grade::Credential && secret.len() <= 1 << 12 {
                parts.extend(
                    secret
                        .lines()
                        .chain(secret.split_whitespace())
                        .map(str::trim)
                        .filter(|part| part.len() >= 4),
                );
            }
            for part in parts {
                let is_long = grade == Grade::Credential && part.len() >= 8;
                if occurrences(text, part)
                    .any(|range| is_long || stands_alone(text.as_bytes(), &range))
                {
                    quoted.insert(part, grade);
                }
            }
        }
        quoted
    }

    /// For a text that these have flowed into. A short one is looked for inside words only if it stands nowhere alone.
    pub(super) fn mask_spans(&self, text: &str) -> String {
        let mut ranges = Vec::new();
        for (secret, &grade) in &self.0 {
            let all: Vec<_> = occurrences(text, secret).collect();
            let alone: Vec<_> = all
                .iter()
                .filter(|range| stands_alone(text.as_bytes(), range))
                .cloned()
                .collect();
            let is_long = grade == Grade::Credential && secret.len() > super::known::SHORTEST;
            ranges.extend(if is_long || alone.is_empty() {
                all
            } else {
                alone
            });
        }
        masked(text, ranges)
    }

    /// For a text that may quote these.
    pub fn mask(&self, text: &str) -> String {
        self.quoted_in(text).mask_spans(&scrub(text))
    }

    pub fn mask_error(&self, mut error: Error) -> Error {
        if !self.is_empty() {
            error.message = self.mask(&error.message);
            error.hint = error.hint.as_deref().map(|hint| self.mask(hint));
            error.detail = error.detail.as_deref().map(|detail| self.mask(detail));
        }
        error
    }

    /// Marks the spans of a task's result that quote these.
    pub fn mark_quotes(&self, value: Value) -> Value {
        value.map_leaves(&mut |leaf| match leaf.as_str() {
            Some(text) if leaf.grade().is_none() || leaf.spans.is_some() => {
                let mut spans = self.quoted_in(text);
                spans.add(&leaf);
                leaf.with_spans(spans)
            }
            None if leaf.as_bytes().is_some() => match self.quoted_in(&leaf.text()).grade() {
                Some(grade) => leaf.marked_whole(grade),
                None => leaf,
            },
            _ => leaf,
        })
    }
}

fn occurrences<'a>(text: &'a str, secret: &'a str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices(secret)
        .map(|(at, _)| at..at + secret.len())
}
