//! What a real run writes down as it goes, so that a kill at any moment loses nothing.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::ThreadId;

use super::state::StoredState;
use crate::change::{Intent, Journal};
use crate::report::{Event, Observer, Status, TaskResult, scrub};
use crate::run::{HandlerId, Memory, TaskInfo};
use crate::system::Host;
use crate::value::{Origin, Result};

const MOST_CHANGED: usize = 20;

/// What the run has done so far.
#[derive(Default)]
pub struct Notes {
    pub changed: Vec<String>,
    pub last_failure: Option<String>,
    pub reboot_tasks: Vec<String>,
    /// Handlers that are pending only because a running task may yet notify them.
    provisional: Vec<(ThreadId, HandlerId)>,
}

pub struct RunMemory<'a> {
    state: &'a StoredState,
    commit: &'a str,
    checkout: &'a Path,
    /// In check mode nothing is written.
    check: bool,
    notes: Mutex<Notes>,
}

impl<'a> RunMemory<'a> {
    pub fn new(state: &'a StoredState, commit: &'a str, checkout: &'a Path, check: bool) -> RunMemory<'a> {
        RunMemory { state, commit, checkout, check, notes: Mutex::default() }
    }

    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A task as people know it: `name (file:line)`.
    pub fn label(&self, name: &str, origin: Origin) -> String {
        let file = origin.path().map_or(Path::new(""), |file| file.strip_prefix(self.checkout).unwrap_or(file));
        format!("{:.120} ({}:{})", scrub(name), file.display(), origin.line)
    }

    fn finished(&self, result: &TaskResult) {
        let mut notes = self.notes();
        match result.status {
            Status::Changed if notes.changed.len() < MOST_CHANGED => {
                notes.changed.push(self.label(&result.task, result.origin));
            }
            Status::Failed | Status::Unreachable => {
                // It may have changed something before it failed, so its handlers stay pending.
                notes.provisional.retain(|(thread, _)| *thread != std::thread::current().id());
                if !result.ignored {
                    let cause = result.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
                    notes.last_failure = Some(format!("{} failed{cause}", self.label(&result.task, result.origin)));
                }
            }
            _ => {}
        }
    }
}

impl Observer for RunMemory<'_> {
    fn notice(&self, event: &Event) {
        if let Event::Result(result) = event {
            self.finished(result);
        }
    }
}

impl Memory for RunMemory<'_> {
    fn journal<'a>(&'a self, task: &'a TaskInfo<'a>) -> Box<dyn Journal + 'a> {
        Box::new(TaskJournal { memory: self, task })
    }

    fn task_done(&self, notified: &[HandlerId]) -> Result<()> {
        let mut notes = self.notes();
        let own = notes.provisional.extract_if(.., |(thread, _)| *thread == std::thread::current().id());
        let idle: Vec<_> = own.map(|(_, handler)| handler).filter(|handler| !notified.contains(handler)).collect();
        if self.check || idle.is_empty() && notified.iter().all(|due| self.state.get().pending_handlers.contains(due)) {
            return Ok(());
        }
        self.state.update(|state| {
            state.pending_handlers.retain(|handler| !idle.contains(handler));
            state.pending_handlers.extend(notified.iter().cloned());
        })
    }

    fn pending_handlers(&self) -> Vec<HandlerId> {
        self.state.get().pending_handlers.iter().cloned().collect()
    }

    fn handler_done(&self, handler: &HandlerId) -> Result<()> {
        if self.check { Ok(()) } else { self.state.update(|state| drop(state.pending_handlers.take(handler))) }
    }
}

struct TaskJournal<'a> {
    memory: &'a RunMemory<'a>,
    task: &'a TaskInfo<'a>,
}

impl TaskJournal<'_> {
    fn is_remembered(&self) -> bool {
        self.task.on_node && !self.memory.check
    }
}

impl Journal for TaskJournal<'_> {
    fn before(&self, _host: &Host, _intent: Intent) -> Result<()> {
        if !self.is_remembered() {
            return Ok(());
        }
        let (state, mut handlers) = (self.memory.state, (self.task.handlers)());
        handlers.retain(|handler| !state.get().pending_handlers.contains(handler));
        if !handlers.is_empty() {
            state.update(|state| state.pending_handlers.extend(handlers.iter().cloned()))?;
            self.memory.notes().provisional.extend(handlers.into_iter().map(|new| (std::thread::current().id(), new)));
        }
        Ok(())
    }

    fn holds_secret(&self, path: &Path) -> bool {
        self.memory.state.get().secret_files.contains(&*path.to_string_lossy())
    }

    fn note_secret(&self, path: &Path) -> Result<()> {
        if self.holds_secret(path) {
            return Ok(());
        }
        self.memory.state.update(|state| {
            // Files with random names would otherwise grow the list for ever.
            state.secret_files.retain(|file| !matches!(Host::local().lstat(file), Ok(None)));
            state.secret_files.insert(path.to_string_lossy().into());
        })
    }

    fn claim_reboot(&self, check: bool) -> Result<bool> {
        let (memory, task) = (self.memory, self.task.origin.to_string());
        memory.notes().reboot_tasks.push(task.clone());
        match check || memory.check {
            true => memory.state.get().reboots.clone().claim(memory.commit, &task),
            false => memory.state.update(|state| state.reboots.claim(memory.commit, &task))?,
        }
    }
}
