//! The node at a glance. It takes no lock and changes nothing.

use jiff::Timestamp;
use serde_json::json;

use super::lock::Lock;
use super::state::State;
use super::{History, Hold, Kind, Outcome, Pause, Record, StateFolder};
use crate::run::HandlerId;
use crate::source::Revision;
use crate::value::Result;

const FLAPPING_RUNS: usize = 3;

#[derive(Default)]
pub struct Status {
    /// The last run that could change the node; else the last of any kind. One that met the lock was no run.
    pub last: Option<Record>,
    /// The revision in force.
    pub applied: Option<Revision>,
    pub last_success: Option<Timestamp>,
    pub running: Option<Record>,
    pub paused: Option<Pause>,
    pub held: Option<Hold>,
    pub pending_handlers: Vec<HandlerId>,
    /// Tasks that changed on each of the last three runs of one commit.
    pub flapping: Vec<String>,
    /// The last `haler drift` that came to an answer.
    pub drift: Option<Record>,
}

impl Status {
    pub fn read(folder: &StateFolder) -> Result<Status> {
        let (mut state, _) = State::read(folder)?;
        let records = History(folder).records()?;
        let last =
            |is_wanted: fn(&Record) -> bool| records.iter().rfind(|record| is_wanted(record));
        Ok(Status {
            last: last(|record| {
                matches!(record.command, Kind::Pull | Kind::Rollback)
                    && record.outcome != Outcome::Locked
            })
            .or(last(|record| record.outcome != Outcome::Locked))
            .cloned(),
            applied: state.applied.pop().map(|applied| applied.revision),
            last_success: last(Record::is_success).map(|record| record.started),
            running: if Lock::is_held(folder) {
                Lock::noted(folder)
            } else {
                None
            },
            paused: Pause::current(folder)?,
            held: Hold::current(folder)?,
            pending_handlers: state.pending_handlers.into_iter().collect(),
            flapping: flapping(&records),
            drift: last(|record| record.command == Kind::Drift && !record.findings.is_empty())
                .cloned(),
        })
    }

    /// The last run's record, with the rest beside it. `commit` is the one in force when that run had none.
    pub fn to_json(&self) -> serde_json::Value {
        let mut json = self.last.as_ref().map_or(
            json!({"commit": null, "result": null, "exit_code": null}),
            Record::to_json,
        );
        if let Some(applied) = self.applied.as_ref()
            && json["commit"].is_null()
        {
            (json["commit"], json["ref"]) = (json!(applied.commit), json!(applied.short_name()));
        }
        json["last_success"] = json!(self.last_success);
        json["running"] = json!(
            self.running
                .as_ref()
                .map(|run| json!({"pid": run.pid, "started": run.started}))
        );
        json["paused"] = json!(self.paused);
        json["held"] = json!(self.held);
        json["pending_handlers"] = json!(self.pending_handlers);
        json["flapping"] = json!(self.flapping);
        json["drift"] = json!(
            self.drift
                .as_ref()
                .map(|drift| json!({"checked": drift.started, "findings": drift.findings}))
        );
        json
    }
}

fn flapping(records: &[Record]) -> Vec<String> {
    let ran = records
        .iter()
        .rev()
        .filter(|record| record.command == Kind::Pull && record.tasks != Default::default());
    let runs: Vec<_> = ran.take(FLAPPING_RUNS).collect();
    if runs.len() < FLAPPING_RUNS || runs.iter().any(|run| run.commit != runs[0].commit) {
        return Vec::new();
    }
    runs[0]
        .changed
        .iter()
        .filter(|task| runs.iter().all(|run| run.changed.contains(task)))
        .cloned()
        .collect()
}
