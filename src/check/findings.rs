//! What `haler check` has found.

use std::collections::BTreeMap;
use std::path::Path;

use crate::value::{Error, Origin};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// The run would fail.
    Error,
    /// The run may fail, or do less than was meant.
    Warning,
    Note,
}

/// In the order of their places, each once.
#[derive(Default)]
pub struct Findings(BTreeMap<(Place, String), (Severity, Error)>);

type Place = (Option<&'static Path>, u32, u32);

impl Findings {
    pub fn add(&mut self, severity: Severity, error: Error) {
        let Origin { line, column, .. } = error.origin;
        self.0.insert(
            ((error.origin.path(), line, column), error.message.clone()),
            (severity, error),
        );
    }

    pub fn errors(&mut self, errors: impl IntoIterator<Item = Error>) {
        for error in errors {
            self.add(Severity::Error, error);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Severity, Error)> {
        self.0.values()
    }
}
