//! What a run writes down as it goes, so that a kill at any moment loses nothing.

use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};
use std::sync::Once;

use parking_lot::{Mutex, MutexGuard};

use super::job::Workspace;
use super::session::Session;
use super::watch::{Work, Worked};
use crate::change::undo::{Actor, Ticket, Writer};
use crate::change::{Intent, Journal, Undo};
use crate::report::{self, Observer, Status, Summary, TaskResult, scrub};
use crate::run::{HandlerId, Memory, ModuleCall, Prepared, TaskRecord, TaskStart};
use crate::source::Revision;
use crate::system::{Host, Time};
use crate::value::{Origin, Result};

/// A handler that ends its own run, by restarting haler or the node, would otherwise be started for ever.
const MOST_UNENDED_STARTS: usize = 3;

pub enum Mode {
    /// Nothing is written.
    Check,
    Journaled(Box<Writer>),
    /// For the handlers that follow an undo.
    AfterUndo,
}

/// What the run has done so far. Tasks are named by [`RunMemory::label`].
#[derive(Default)]
pub struct Notes {
    pub changed: Vec<String>,
    /// Those of `changed` that are no handlers, and whose word means something.
    pub predicted: Vec<String>,
    pub unprovable: Vec<String>,
    pub unknown: Vec<String>,
    pub last_failure: Option<String>,
    pub reboot_tasks: Vec<String>,
    pub journal: Option<Box<Writer>>,
    /// Some task has started.
    pub has_begun: bool,
}

pub struct RunMemory<'a> {
    session: &'a Session<'a>,
    commit: &'a str,
    checkout: &'a Path,
    playbooks: &'a [PathBuf],
    check: bool,
    follows_undo: bool,
    first_change: Once,
    /// What to do before the first program whose work cannot be undone on trial.
    before_first_program: Option<(Once, &'a (dyn Fn() + Sync))>,
    /// A task with `changed_when` may run at every pull, so it does not count.
    is_correction: bool,
    notes: Mutex<Notes>,
}

impl<'a> RunMemory<'a> {
    pub fn new(
        session: &'a Session,
        workspace: &'a Workspace,
        revision: &'a Revision,
        mode: Mode,
    ) -> RunMemory<'a> {
        let check = matches!(mode, Mode::Check);
        let follows_undo = matches!(mode, Mode::AfterUndo);
        let journal = if let Mode::Journaled(journal) = mode {
            Some(journal)
        } else {
            None
        };
        let commit = &revision.commit;
        let checkout = workspace.checkout(revision).path();
        let notes = Notes {
            journal,
            ..Notes::default()
        }
        .into();
        RunMemory {
            session,
            commit,
            checkout,
            playbooks: &workspace.job.options.playbooks,
            check,
            follows_undo,
            first_change: Once::new(),
            before_first_program: None,
            is_correction: false,
            notes,
        }
    }

    pub fn before_first_program(
        self,
        work: &'a (dyn Fn() + Sync),
        is_correction: bool,
    ) -> RunMemory<'a> {
        RunMemory {
            before_first_program: Some((Once::new(), work)),
            is_correction,
            ..self
        }
    }

    pub fn run(self, prepared: Prepared, observer: &dyn Observer) -> (Summary, Notes) {
        let summary = prepared.run(observer, &self);
        if let Some(error) = &summary.error {
            report::error(error);
        }
        (summary, self.notes.into_inner())
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock()
    }

    /// A task as people know it: `name (file:line)`.
    fn label(&self, name: &str, origin: Origin) -> String {
        let file = origin.path().map_or(Path::new(""), |file| {
            file.strip_prefix(self.checkout).unwrap_or(file)
        });
        format!("{:.120} ({}:{})", scrub(name), file.display(), origin.line)
    }
}

impl Memory for RunMemory<'_> {
    fn begin(&self, task: TaskStart) -> Box<dyn TaskRecord + '_> {
        self.session.note_task(task.name);
        self.notes().has_begun = true;
        Box::new(RunningTask {
            memory: self,
            name: task.name.into(),
            origin: task.origin,
            is_handler: task.is_handler,
            has_changed_when: task.has_changed_when,
            provisional: RefCell::default(),
        })
    }

    fn pending_handlers(&self) -> Vec<HandlerId> {
        self.session
            .state
            .get()
            .pending_handlers
            .iter()
            .cloned()
            .collect()
    }

    fn belongs_elsewhere(&self, handler: &HandlerId) -> bool {
        self.follows_undo
            || self
                .session
                .state
                .get()
                .playbooks_of_plays
                .get(&handler.play)
                .is_some_and(|playbooks| playbooks != self.playbooks)
    }

    fn handler_starts(&self, handler: &HandlerId) -> Result<bool> {
        if self.check {
            return Ok(true);
        }
        self.session.state.update(|state| {
            state.handler_starts.push(handler.clone());
            state
                .handler_starts
                .iter()
                .filter(|started| *started == handler)
                .count()
                <= MOST_UNENDED_STARTS
        })
    }

    fn handler_ended(&self, handler: &HandlerId, is_done: bool) -> Result<()> {
        if self.check {
            return Ok(());
        }
        self.session.state.update(|state| {
            state.handler_starts.retain(|started| started != handler);
            if is_done {
                state.pending_handlers.remove(handler);
            }
        })
    }
}

struct RunningTask<'a> {
    memory: &'a RunMemory<'a>,
    name: String,
    origin: Origin,
    is_handler: bool,
    has_changed_when: bool,
    /// Handlers that are pending only because this task may yet notify them.
    provisional: RefCell<Vec<HandlerId>>,
}

impl RunningTask<'_> {
    fn label(&self) -> String {
        self.memory.label(&self.name, self.origin)
    }
}

impl TaskRecord for RunningTask<'_> {
    fn journal<'a>(&'a self, call: &'a ModuleCall<'a>) -> Box<dyn Journal + 'a> {
        Box::new(TaskJournal {
            memory: self.memory,
            task: self,
            call,
            actor: OnceCell::new(),
            begun: RefCell::default(),
        })
    }

    fn finish(&self, result: &TaskResult) {
        let mut notes = self.memory.notes();
        if let Some(journal) = &mut notes.journal
            && let Err(error) =
                journal.verdict(!matches!(result.status, Status::Ok | Status::Skipped))
        {
            report::warn(&error.to_string());
        }
        match result.status {
            _ if result.unknown => notes.unknown.push(self.label()),
            Status::Changed => {
                notes.changed.push(self.label());
                match (self.is_handler, result.unprovable) {
                    (true, _) => {}
                    (false, true) => notes.unprovable.push(self.label()),
                    (false, false) => notes.predicted.push(self.label()),
                }
            }
            Status::Failed | Status::Unreachable if !result.ignored => {
                let cause = result
                    .error
                    .as_ref()
                    .map(|error| format!(": {error}"))
                    .unwrap_or_default();
                notes.last_failure = Some(format!("{} failed{cause}", self.label()));
            }
            _ => {}
        }
    }

    fn settle_handlers(&self, notified: &[HandlerId]) -> Result<()> {
        let state = &self.memory.session.state;
        let mut idle = self.provisional.take();
        idle.retain(|handler| !notified.contains(handler));
        let is_stored = |due| state.get().pending_handlers.contains(due);
        if self.memory.check || idle.is_empty() && notified.iter().all(is_stored) {
            return Ok(());
        }
        state.update(|state| {
            state
                .pending_handlers
                .retain(|handler| !idle.contains(handler));
            state.notify(notified, self.memory.playbooks);
        })
    }
}

struct TaskJournal<'a> {
    memory: &'a RunMemory<'a>,
    task: &'a RunningTask<'a>,
    call: &'a ModuleCall<'a>,
    actor: OnceCell<Actor>,
    /// The changes being made, each with its start: one can hold another, as a write holds its backup.
    begun: RefCell<Vec<(Ticket, Time)>>,
}

impl TaskJournal<'_> {
    /// Stores the task's handlers as pending, before its first change.
    fn actor(&self) -> Result<Actor> {
        if let Some(actor) = self.actor.get() {
            return Ok(actor.clone());
        }
        let memory = self.memory;
        let task = self.task;
        let state = &self.memory.session.state;
        let mut handlers = if self.call.on_node {
            (self.call.handlers)()
        } else {
            Vec::new()
        };
        let actor = Actor {
            task: task.label(),
            handlers: handlers.clone(),
            masks_path: false,
        };
        handlers.retain(|handler| !state.get().pending_handlers.contains(handler));
        if !handlers.is_empty() {
            state.update(|state| state.notify(&handlers, memory.playbooks))?;
            task.provisional.borrow_mut().extend(handlers);
        }
        Ok(self.actor.get_or_init(|| actor).clone())
    }

    fn work(&self, host: &Host, intent: Intent) -> Work {
        let Some(path) = intent.path() else {
            return Work::Program;
        };
        let folder = path
            .parent()
            .filter(|folder| *folder != Path::new(""))
            .unwrap_or(Path::new("."));
        let real = host
            .real_path(folder)
            .unwrap_or(folder.into())
            .join(path.file_name().unwrap_or_default());
        let real = real.to_string_lossy().into_owned();
        match intent {
            Intent::Write { .. } if self.call.rewrites_file => Work::Rewrite(real),
            Intent::Remove(_) => Work::Remove(real),
            _ => Work::Change(real),
        }
    }
}

impl Journal for TaskJournal<'_> {
    fn before(&self, host: &Host, intent: Intent) -> Result<()> {
        let memory = self.memory;
        if memory.check {
            return Ok(());
        }
        let masks_path = self.call.no_log
            || intent
                .path()
                .map(Path::to_string_lossy)
                .is_some_and(|path| self.call.secrets.mask(&path) != path);
        let actor = Actor {
            masks_path,
            ..self.actor()?
        };
        memory.first_change.call_once(|| {
            memory
                .session
                .watch()
                .begin()
                .unwrap_or_else(|error| report::warn(&error.to_string()))
        });
        let started = Time::now();
        let mut journaled = Intent::Action {
            what: "a change on another host",
            undo: &Undo::Impossible,
        };
        if self.call.on_node {
            memory.session.watch().note(&Worked {
                work: self.work(host, intent),
                from: started,
                to: None,
            });
            journaled = intent;
            if let (Intent::Action { undo, .. }, Some((once, work))) =
                (intent, &memory.before_first_program)
                && undo.is_beyond_trial()
                && !(memory.is_correction && self.task.has_changed_when)
            {
                once.call_once(work);
            }
        }
        let ticket = match &mut memory.notes().journal {
            Some(journal) => journal.before(&actor, host, journaled, self.call.secrets)?,
            None => Ticket::default(),
        };
        self.begun.borrow_mut().push((ticket, started));
        Ok(())
    }

    fn after(&self, host: &Host, intent: Intent, succeeded: bool) -> Result<()> {
        let Some((ticket, from)) = self.begun.borrow_mut().pop() else {
            return Ok(());
        };
        if self.call.on_node {
            self.memory.session.watch().note(&Worked {
                work: self.work(host, intent),
                from,
                to: Some(Time::now()),
            });
        }
        self.memory
            .notes()
            .journal
            .as_mut()
            .map_or(Ok(()), |journal| journal.after(ticket, host, succeeded))
    }

    fn is_unfinished(&self, work: &str) -> bool {
        self.call.on_node && self.memory.session.state.get().unfinished.contains(work)
    }

    fn set_unfinished(&self, work: &str, is_unfinished: bool) -> Result<()> {
        if self.memory.check || !self.call.on_node || self.is_unfinished(work) == is_unfinished {
            return Ok(());
        }
        self.memory.session.state.update(|state| {
            if is_unfinished {
                state.unfinished.insert(work.into());
            } else {
                state.unfinished.remove(work);
            }
        })
    }

    fn has_just_undone(&self, subject: &str) -> bool {
        self.memory.follows_undo && self.memory.session.has_undone(subject)
    }

    fn note_background_work(&self) {
        if self.call.on_node && !self.memory.check {
            let watch = self.memory.session.watch();
            watch
                .begin()
                .unwrap_or_else(|error| report::warn(&error.to_string()));
            watch.note(&Worked {
                work: Work::Program,
                from: Time::now(),
                to: None,
            });
        }
    }

    fn holds_secret(&self, path: &Path) -> bool {
        self.memory
            .session
            .state
            .get()
            .secret_files
            .contains(&*path.to_string_lossy())
    }

    fn note_secret(&self, path: &Path) -> Result<()> {
        if self.memory.check || self.holds_secret(path) {
            return Ok(());
        }
        self.memory.session.state.update(|state| {
            // Files with random names would otherwise grow the list for ever.
            if state.secret_files.len() % 256 == 255 {
                state
                    .secret_files
                    .retain(|file| !matches!(Host::local().lstat(file), Ok(None)));
            }
            state.secret_files.insert(path.to_string_lossy().into());
        })
    }

    fn claim_reboot(&self, check: bool) -> Result<bool> {
        let memory = self.memory;
        let state = &self.memory.session.state;
        let task = self.task.origin.to_string();
        memory.notes().reboot_tasks.push(task.clone());
        if check || memory.check {
            state.get().reboots.clone().claim(memory.commit, &task)
        } else {
            state
                .update(|state| state.reboots.claim(memory.commit, &task))?
                .and_then(|is_due| state.flush().map(|()| is_due))
        }
    }
}
