//! What a run tells those who watch it. Everything in an event is already masked.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::value::json;
use crate::value::{Error, Map, Origin};

pub trait Observer: Sync {
    fn notice(&self, event: &Event);
}

/// Several observers as one.
impl Observer for Vec<&dyn Observer> {
    fn notice(&self, event: &Event) {
        for observer in self {
            observer.notice(event);
        }
    }
}

pub enum Event<'a> {
    PlayStarted {
        name: &'a str,
    },
    NoHostsMatched,
    TaskStarted {
        name: &'a str,
        is_handler: bool,
        module: &'a str,
        origin: Origin,
    },
    /// One turn of a loop, with its label.
    Item(&'a TaskResult, &'a str),
    /// A task has finished on one host, after its whole loop.
    Result(&'a TaskResult),
    Retrying {
        host: &'a str,
        task: &'a str,
        left: i64,
    },
    Included {
        what: &'a str,
        hosts: &'a [&'a str],
        label: Option<&'a str>,
    },
    Finished(&'a Summary),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Changed,
    Skipped,
    Failed,
    Unreachable,
}

#[derive(Clone, Debug)]
pub struct TaskResult {
    pub host: String,
    pub delegate: Option<String>,
    pub task: String,
    /// The module's full name.
    pub module: String,
    pub origin: Origin,
    /// The folder of its playbook.
    pub folder: std::path::PathBuf,
    pub tags: Vec<String>,
    pub status: Status,
    /// It failed, and `ignore_errors` let the run go on.
    pub ignored: bool,
    /// The module ran outside haler.
    pub external: bool,
    /// Its items have been reported one by one.
    pub looped: bool,
    /// A command with no `creates`, `removes` or `changed_when`: nothing can say whether it would change again.
    pub unprovable: bool,
    /// An audit did not run it, since it needs the network.
    pub unknown: bool,
    /// The return values, when they are to be shown: on failure, from `debug`, or with `-v`.
    pub fields: Option<Map>,
    /// All the return values, if a callback plugin listens.
    pub returned: Option<Map>,
    pub error: Option<Error>,
    pub diffs: Vec<Diff>,
    pub duration: Duration,
}

#[derive(Clone, Debug)]
pub enum Diff {
    Text {
        subject: String,
        before: String,
        after: String,
    },
    /// A change to the kind or the attributes of a path.
    State {
        subject: String,
        before: Map,
        after: Map,
    },
    /// Something changed, and this is why it is not shown.
    Withheld {
        subject: String,
        reason: &'static str,
    },
}

impl Diff {
    pub fn unified(&self) -> String {
        match self {
            Diff::State {
                subject,
                before,
                after,
            } => {
                let style = json::Style {
                    indent: Some(4),
                    sort_keys: true,
                    unicode: true,
                    ..json::Style::default()
                };
                let text =
                    |state: &Map| style.write(&state.clone().with("path", subject).into()) + "\n";
                Diff::Text {
                    subject: subject.clone(),
                    before: text(before),
                    after: text(after),
                }
                .unified()
            }
            Diff::Withheld { subject, reason } => format!("diff of {subject} withheld: {reason}\n"),
            Diff::Text {
                subject,
                before,
                after,
            } => {
                let diff = similar::TextDiff::from_lines(before.as_str(), after.as_str());
                diff.unified_diff()
                    .header(&format!("before: {subject}"), &format!("after: {subject}"))
                    .to_string()
            }
        }
    }
}

/// One host's line of the recap. As in Ansible, `ok` includes `changed`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub ok: u32,
    pub changed: u32,
    pub unreachable: u32,
    pub failed: u32,
    pub skipped: u32,
    pub rescued: u32,
    pub ignored: u32,
}

impl Counts {
    pub fn named(self) -> [(&'static str, u32); 7] {
        [
            ("ok", self.ok),
            ("changed", self.changed),
            ("unreachable", self.unreachable),
            ("failed", self.failed),
            ("skipped", self.skipped),
            ("rescued", self.rescued),
            ("ignored", self.ignored),
        ]
    }
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Counts) {
        self.ok += other.ok;
        self.changed += other.changed;
        self.unreachable += other.unreachable;
        self.failed += other.failed;
        self.skipped += other.skipped;
        self.rescued += other.rescued;
        self.ignored += other.ignored;
    }
}

#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub hosts: BTreeMap<String, Counts>,
    /// Whether a host ended the run failed, or unreachable.
    pub failed: bool,
    pub unreachable: bool,
    /// What cut the run short: an interruption, which names the task, or a fault that no `rescue` can catch.
    pub error: Option<Error>,
    /// A task asked for the node to reboot, with this command line. The caller records its state and runs it.
    pub reboot: Option<Vec<std::ffi::OsString>>,
}
