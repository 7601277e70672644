//! A run's results, kept to be written as a report when it has ended.

use std::path::Path;

use parking_lot::Mutex;
use serde::Serialize;

use super::{Diff, Event, Observer, Status, TaskResult, describe, scrub};
use crate::value::Origin;

/// A report stays fit to open, however much one task changed.
const LONGEST_TEXT: usize = 64 << 10;

/// A task on a host, or a finding of `haler check`. All its text has been scrubbed.
#[derive(Clone, Default, Serialize)]
pub struct Entry {
    pub name: String,
    /// `failed`, `unreachable`, `changed`, `ignored`, `ok` or `skipped`; from `check`, `error`, `warning` or `note`.
    pub status: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub host: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub module: String,
    pub place: String,
    pub tags: Vec<String>,
    pub seconds: f64,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub diff: String,
}

impl Entry {
    pub fn is_failure(&self) -> bool {
        matches!(&*self.status, "failed" | "unreachable" | "error")
    }

    /// `file:line`, from `folder`.
    pub fn place_of(origin: Origin, folder: &Path) -> String {
        let path = origin.path().unwrap_or(Path::new(""));
        format!(
            "{}:{}",
            path.strip_prefix(folder).unwrap_or(path).display(),
            origin.line
        )
    }
}

#[derive(Default)]
pub struct Transcript {
    entries: Mutex<Vec<Entry>>,
    /// The items of the loop that is running, by host.
    items: Mutex<Vec<TaskResult>>,
}

impl Transcript {
    /// `localhost` goes by the node's name.
    pub fn entries(&self, node: &str) -> Vec<Entry> {
        let mut entries = self.entries.lock().clone();
        for entry in entries.iter_mut().filter(|entry| entry.host == "localhost") {
            entry.host = node.into();
        }
        entries
    }
}

impl Observer for Transcript {
    fn notice(&self, event: &Event) {
        let mut items = self.items.lock();
        match *event {
            Event::Item(item, _) if item.error.is_some() || !item.diffs.is_empty() => {
                items.push(item.clone())
            }
            Event::Result(result) => {
                let parts: Vec<_> = items
                    .extract_if(.., |item| item.host == result.host)
                    .chain([result.clone()])
                    .collect();
                self.entries.lock().push(entry(result, &parts));
            }
            _ => {}
        }
    }
}

fn entry(result: &TaskResult, parts: &[TaskResult]) -> Entry {
    let bounded = |text: String| {
        let text = scrub(&text);
        if text.len() > LONGEST_TEXT {
            format!(
                "{}\n[cut short]",
                &text[..text.floor_char_boundary(LONGEST_TEXT)]
            )
        } else {
            text.into()
        }
    };
    let status = match result.status {
        _ if result.ignored => "ignored",
        Status::Ok => "ok",
        Status::Changed => "changed",
        Status::Skipped => "skipped",
        Status::Failed => "failed",
        Status::Unreachable => "unreachable",
    };
    let errors: indexmap::IndexSet<_> = parts
        .iter()
        .filter_map(|part| part.error.as_ref())
        .map(describe)
        .collect();
    Entry {
        name: bounded(result.task.clone()),
        status: status.into(),
        host: result.host.clone(),
        module: result.module.clone(),
        place: Entry::place_of(result.origin, &result.folder),
        tags: result.tags.iter().map(|tag| bounded(tag.clone())).collect(),
        seconds: result.duration.as_millis() as f64 / 1000.0,
        message: bounded(Vec::from_iter(errors).join("\n")),
        diff: bounded(
            parts
                .iter()
                .flat_map(|part| &part.diffs)
                .map(Diff::unified)
                .collect(),
        ),
    }
}
