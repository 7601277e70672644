//! What `haler check` has found.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Serialize;

use crate::value::{Error, Origin};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The run would fail.
    Error,
    /// The run may fail, or do less than was meant.
    Warning,
    Note,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Native,
    NeedsPython,
    Blocked,
}

/// Whether the node comes to a place in the repository.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    /// No Linux does.
    Never,
    /// Not with the variables and tags as they are, or only another Linux.
    Off,
    /// It depends on what only the run knows.
    Maybe,
    Certain,
}

/// In the order of their places, each once.
#[derive(Default)]
pub struct Findings {
    all: BTreeMap<(Place, String), (Severity, Error)>,
    /// All that is not native and that some Linux node may come to, as `module docker_container`, with whether it is there.
    pub uses: BTreeMap<String, bool>,
    /// The collections that those, or roles, are in.
    pub collections: BTreeSet<String>,
    /// Whether any of them is in Python, or may be.
    pub may_need_python: bool,
    pub(super) needs_python: bool,
    pub(super) locked: BTreeSet<String>,
}

type Place = (Option<&'static Path>, u32, u32);

impl Findings {
    pub(super) fn new(locked: &[String]) -> Findings {
        Findings {
            locked: locked.iter().cloned().collect(),
            ..Findings::default()
        }
    }

    /// Of two with the same place and words, the graver stays.
    pub fn add(&mut self, severity: Severity, error: Error) {
        let Origin { line, column, .. } = error.origin;
        let key = ((error.origin.path(), line, column), error.message.clone());
        if self
            .all
            .get(&key)
            .is_none_or(|(known, _)| severity < *known)
        {
            self.all.insert(key, (severity, error));
        }
    }

    pub fn errors(&mut self, errors: impl IntoIterator<Item = Error>) {
        for error in errors {
            self.add(Severity::Error, error);
        }
    }

    /// A mistake, which fails wherever it is reached.
    pub(super) fn mistake(&mut self, reach: Reach, error: Error) {
        let severity = match reach {
            Reach::Certain | Reach::Maybe => Severity::Error,
            Reach::Off => Severity::Warning,
            Reach::Never => Severity::Note,
        };
        self.add(severity, error);
    }

    /// Something that is not there. Portable roles name such things on purpose, behind conditions.
    pub(super) fn lack(&mut self, reach: Reach, error: Error) {
        self.mistake(
            if reach == Reach::Maybe {
                Reach::Off
            } else {
                reach
            },
            error,
        );
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Severity, Error)> {
        self.all.values()
    }

    pub fn verdict(&self) -> Verdict {
        if self
            .iter()
            .any(|(severity, _)| *severity == Severity::Error)
        {
            Verdict::Blocked
        } else if self.needs_python {
            Verdict::NeedsPython
        } else {
            Verdict::Native
        }
    }
}
