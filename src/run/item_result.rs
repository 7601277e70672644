//! The result of running a task once: the whole task, or one item of its loop.

use crate::change::Ledger;
use crate::inventory::HostId;
use crate::module::{Effect, Outcome};
use crate::report::{Diff, Status};
use crate::run::scope::register::result_value;
use crate::value::{Error, ErrorKind, MASK, Map, Result, Secrets, Value};

const CENSORED: &str =
    "the output has been hidden due to the fact that 'no_log: true' was specified for this result";

/// What one item of an include asks for.
#[derive(Clone)]
pub(crate) struct Inclusion {
    pub args: Map,
    pub locals: Map,
    pub label: Option<String>,
}

#[derive(Default)]
pub(crate) struct ItemResult {
    pub fields: Map,
    pub changed: bool,
    pub skipped: bool,
    /// It failed, or its host was unreachable.
    pub error: Option<Error>,
    pub effects: Vec<Effect>,
    pub diffs: Vec<Diff>,
    pub inclusion: Option<Inclusion>,
    /// What a change notifies.
    pub topics: Vec<String>,
    pub delegate: Option<String>,
    /// Who gets the facts and variables, when that is the delegate.
    pub facts_go_to: Option<HostId>,
    pub shown: bool,
    pub external: bool,
    pub unprovable: bool,
    pub unknown: bool,
    pub no_log: bool,
    pub ignored: bool,
}

impl From<Outcome> for ItemResult {
    fn from(outcome: Outcome) -> ItemResult {
        let Outcome {
            fields,
            changed,
            skipped,
            shown,
            effects,
        } = outcome;
        ItemResult {
            fields,
            changed: changed == Some(true),
            skipped,
            shown,
            effects,
            ..ItemResult::default()
        }
    }
}

impl From<Error> for ItemResult {
    fn from(mut error: Error) -> ItemResult {
        let mut fields = std::mem::take(&mut error.fields);
        fields
            .entry("msg".into())
            .or_insert_with(|| error.to_value());
        let changed = fields
            .take("changed")
            .is_some_and(|changed| changed.is_truthy());
        ItemResult {
            fields,
            changed,
            error: Some(error),
            ..ItemResult::default()
        }
    }
}

impl ItemResult {
    /// A module's answer, with what its gate saw.
    pub fn of(outcome: Result<Outcome>, ledger: &Ledger) -> ItemResult {
        let mut item = outcome.map_or_else(ItemResult::from, |outcome| ItemResult {
            changed: !outcome.skipped && outcome.changed.unwrap_or(ledger.changed.get()),
            ..outcome.into()
        });
        let warnings = ledger.warnings.borrow();
        item.fields
            .extend((!warnings.is_empty()).then(|| ("warnings".into(), warnings.clone().into())));
        ItemResult {
            diffs: ledger.diffs.take(),
            ..item
        }
    }

    pub fn skipped_by(condition: &Value) -> ItemResult {
        let fields = crate::map! { "skip_reason" => "Conditional result was False", "false_condition" => condition.clone().untrusted() };
        ItemResult {
            fields,
            skipped: true,
            ..ItemResult::default()
        }
    }

    pub fn status(&self) -> Status {
        match &self.error {
            Some(error) if error.is(ErrorKind::Unreachable) => Status::Unreachable,
            Some(_) => Status::Failed,
            None if self.skipped => Status::Skipped,
            None if self.changed => Status::Changed,
            None => Status::Ok,
        }
    }

    pub fn is_interrupted(&self) -> bool {
        self.error
            .as_ref()
            .is_some_and(|error| error.is(ErrorKind::Interrupted))
    }

    /// One of the task's conditions could not be evaluated. What the module did and said still stands.
    pub fn fail_in(&mut self, keyword: &str, error: Error) {
        self.fields
            .set(format!("{keyword}_result"), error.to_value());
        self.fields
            .entry("msg".into())
            .or_insert_with(|| error.to_value());
        self.error.get_or_insert(error);
    }

    /// Takes one item's result into that of the whole loop.
    pub fn absorb(&mut self, item: ItemResult) {
        if item.error.is_some() {
            self.ignored |= item.ignored;
            if self.error.is_none() || item.is_interrupted() || item.status() == Status::Unreachable
            {
                self.error = item.error;
            }
        }
        for topic in item.topics {
            if !self.topics.contains(&topic) {
                self.topics.push(topic);
            }
        }
        self.skipped &= item.skipped;
        self.changed |= item.changed;
        self.external |= item.external;
        self.unprovable |= item.unprovable;
        self.unknown |= item.unknown;
        self.no_log |= item.no_log;
    }

    /// As `register` has it.
    pub fn value(&self) -> Map {
        result_value(&self.fields, self.status(), self.changed)
    }

    /// Marks the spans of the result that quote what the task was given.
    pub fn mark_quotes(&mut self, secrets: &Secrets) {
        if secrets.is_empty() {
            return;
        }
        let facts = self.effects.iter_mut().filter_map(|effect| {
            if let Effect::Facts(facts) = effect {
                Some(facts)
            } else {
                None
            }
        });
        for value in self
            .fields
            .values_mut()
            .chain(facts.flat_map(|facts| facts.values_mut()))
        {
            *value = secrets.mark_quotes(std::mem::take(value));
        }
        self.error = self.error.take().map(|error| secrets.mask_error(error));
    }

    /// The return values and the error, fit to print. The values are left out unless there is a reason to show them.
    pub fn printable(&self, verbose: bool) -> (Option<Map>, Option<Error>) {
        let shown = verbose || self.error.is_some() || (self.shown && !self.no_log);
        if self.no_log {
            let error = self
                .error
                .as_ref()
                .map(|error| Error::of(error.kind, CENSORED).at(error.origin));
            return (
                shown.then(|| crate::map! { "censored" => CENSORED, "changed" => self.changed }),
                error,
            );
        }
        let fields = shown.then(|| {
            let mut fields = if self.shown && self.error.is_none() {
                self.fields.clone()
            } else {
                self.value()
            };
            fields.retain(|name, _| !["failed", "exception", "warnings"].contains(&&*name.text()));
            if !self.shown {
                fields.take("diff");
            }
            if let Some(error) = self.error.as_ref().filter(|error| error.secret) {
                fields.set("msg", error.to_string());
                for said in ["stdout", "stdout_lines", "stderr", "stderr_lines"] {
                    fields
                        .entry(said.into())
                        .and_modify(|said| *said = MASK.into());
                }
            }
            Value::from(fields).masked().into_map().unwrap_or_default()
        });
        (fields, self.error.clone())
    }
}
