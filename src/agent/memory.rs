//! What a run writes down as it goes, so that a kill at any moment loses nothing.

use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::thread::ThreadId;

use parking_lot::{Mutex, MutexGuard};

use super::job::Site;
use super::session::Session;
use super::watch::{Work, Worked};
use crate::change::undo::{Actor, Ticket, Writer};
use crate::change::{Intent, Journal, Undo};
use crate::report::{self, Event, Observer, Status, Summary, TaskResult, scrub};
use crate::run::{HandlerId, Memory, Prepared, TaskInfo};
use crate::source::Revision;
use crate::system::{Host, Time};
use crate::value::{Origin, Result};

/// Modules that give a file all of its content.
const REWRITING: [&str; 3] = ["ansible.builtin.copy", "ansible.builtin.template", "ansible.builtin.assemble"];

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
    in_handler: bool,
    /// Handlers that are pending only because a running task may yet notify them.
    provisional: Vec<(ThreadId, HandlerId)>,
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
    pub fn new(session: &'a Session, site: &'a Site, revision: &'a Revision, mode: Mode) -> RunMemory<'a> {
        let check = matches!(mode, Mode::Check);
        let follows_undo = matches!(mode, Mode::AfterUndo);
        let journal = if let Mode::Journaled(journal) = mode { Some(journal) } else { None };
        let (commit, checkout, notes) =
            (&revision.commit, site.checkout(revision).path(), Notes { journal, ..Notes::default() }.into());
        RunMemory {
            session,
            commit,
            checkout,
            playbooks: &site.job.options.playbooks,
            check,
            follows_undo,
            first_change: Once::new(),
            before_first_program: None,
            is_correction: false,
            notes,
        }
    }

    pub fn before_first_program(self, work: &'a (dyn Fn() + Sync), is_correction: bool) -> RunMemory<'a> {
        RunMemory { before_first_program: Some((Once::new(), work)), is_correction, ..self }
    }

    pub fn run(self, prepared: Prepared, observer: &dyn Observer) -> (Summary, Notes) {
        let summary = prepared.run(&vec![observer, &self], &self);
        summary.error.iter().for_each(report::error);
        (summary, self.notes.into_inner())
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock()
    }

    /// A task as people know it: `name (file:line)`.
    fn label(&self, name: &str, origin: Origin) -> String {
        let file = origin.path().map_or(Path::new(""), |file| file.strip_prefix(self.checkout).unwrap_or(file));
        format!("{:.120} ({}:{})", scrub(name), file.display(), origin.line)
    }

    fn finished(&self, result: &TaskResult) {
        let (mut notes, label) = (self.notes(), || self.label(&result.task, result.origin));
        if let Some(Err(error)) = notes
            .journal
            .as_mut()
            .map(|journal| journal.verdict(!matches!(result.status, Status::Ok | Status::Skipped)))
        {
            report::warn(&error.to_string());
        }
        match result.status {
            _ if result.unknown => notes.unknown.push(label()),
            Status::Changed => {
                notes.changed.push(label());
                match (notes.in_handler, result.unprovable) {
                    (true, _) => {}
                    (false, true) => notes.unprovable.push(label()),
                    (false, false) => notes.predicted.push(label()),
                }
            }
            Status::Failed | Status::Unreachable => {
                // It may have changed something before it failed, so its handlers stay pending.
                notes.provisional.retain(|(thread, _)| *thread != std::thread::current().id());
                if !result.ignored {
                    let cause = result.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
                    notes.last_failure = Some(format!("{} failed{cause}", label()));
                }
            }
            _ => {}
        }
    }
}

impl Observer for RunMemory<'_> {
    fn notice(&self, event: &Event) {
        match event {
            Event::TaskStarted { name, is_handler, .. } => {
                self.session.note_task(name);
                let mut notes = self.notes();
                notes.has_begun = true;
                notes.in_handler = *is_handler;
            }
            Event::Result(result) => self.finished(result),
            _ => {}
        }
    }
}

impl Memory for RunMemory<'_> {
    fn journal<'a>(&'a self, task: &'a TaskInfo<'a>) -> Box<dyn Journal + 'a> {
        Box::new(TaskJournal { memory: self, task, actor: OnceCell::new(), begun: RefCell::default() })
    }

    fn task_done(&self, notified: &[HandlerId]) -> Result<()> {
        let (mut notes, state) = (self.notes(), &self.session.state);
        let own = notes.provisional.extract_if(.., |(thread, _)| *thread == std::thread::current().id());
        let idle: Vec<_> = own.map(|(_, handler)| handler).filter(|handler| !notified.contains(handler)).collect();
        if self.check || idle.is_empty() && notified.iter().all(|due| state.get().pending_handlers.contains(due)) {
            return Ok(());
        }
        state.update(|state| {
            state.pending_handlers.retain(|handler| !idle.contains(handler));
            state.notify(notified, self.playbooks);
        })
    }

    fn pending_handlers(&self) -> Vec<HandlerId> {
        self.session.state.get().pending_handlers.iter().cloned().collect()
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
            state.handler_starts.iter().filter(|started| *started == handler).count() <= MOST_UNENDED_STARTS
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

struct TaskJournal<'a> {
    memory: &'a RunMemory<'a>,
    task: &'a TaskInfo<'a>,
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
        let (memory, task, state) = (self.memory, self.task, &self.memory.session.state);
        let mut handlers = if task.on_node { (task.handlers)() } else { Vec::new() };
        let actor = Actor {
            task: memory.label(task.name, task.origin),
            handlers: serde_json::json!(handlers),
            masks_path: false,
        };
        handlers.retain(|handler| !state.get().pending_handlers.contains(handler));
        if !handlers.is_empty() {
            state.update(|state| state.notify(&handlers, memory.playbooks))?;
            memory.notes().provisional.extend(handlers.into_iter().map(|new| (std::thread::current().id(), new)));
        }
        Ok(self.actor.get_or_init(|| actor).clone())
    }

    fn work(&self, host: &Host, intent: Intent) -> Work {
        let Some(path) = intent.path() else { return Work::Program };
        let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let real = host.real_path(folder).unwrap_or(folder.into()).join(path.file_name().unwrap_or_default());
        let real = real.to_string_lossy().into_owned();
        match intent {
            Intent::Write { .. } if REWRITING.contains(&self.task.module) => Work::Rewrite(real),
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
        let masks_path = self.task.no_log
            || intent.path().map(Path::to_string_lossy).is_some_and(|path| self.task.secrets.mask(&path) != path);
        let actor = Actor { masks_path, ..self.actor()? };
        memory
            .first_change
            .call_once(|| memory.session.watch().begin().unwrap_or_else(|error| report::warn(&error.to_string())));
        let started = Time::now();
        let mut journaled = Intent::Action { what: "a change on another host", undo: &Undo::Impossible };
        if self.task.on_node {
            memory.session.watch().note(&Worked { work: self.work(host, intent), from: started, to: None });
            journaled = intent;
            if let (Intent::Action { undo, .. }, Some((once, work))) = (intent, &memory.before_first_program)
                && undo.is_beyond_trial()
                && !(memory.is_correction && self.task.has_changed_when)
            {
                once.call_once(work);
            }
        }
        let ticket = match &mut memory.notes().journal {
            Some(journal) => journal.before(&actor, host, journaled, self.task.secrets)?,
            None => Ticket::default(),
        };
        self.begun.borrow_mut().push((ticket, started));
        Ok(())
    }

    fn after(&self, host: &Host, intent: Intent, succeeded: bool) -> Result<()> {
        let Some((ticket, from)) = self.begun.borrow_mut().pop() else { return Ok(()) };
        if self.task.on_node {
            self.memory.session.watch().note(&Worked { work: self.work(host, intent), from, to: Some(Time::now()) });
        }
        self.memory.notes().journal.as_mut().map_or(Ok(()), |journal| journal.after(ticket, host, succeeded))
    }

    fn is_unfinished(&self, work: &str) -> bool {
        self.task.on_node && self.memory.session.state.get().unfinished.contains(work)
    }

    fn set_unfinished(&self, work: &str, is_unfinished: bool) -> Result<()> {
        if self.memory.check || !self.task.on_node || self.is_unfinished(work) == is_unfinished {
            return Ok(());
        }
        self.memory.session.state.update(|state| match is_unfinished {
            true => drop(state.unfinished.insert(work.into())),
            false => drop(state.unfinished.remove(work)),
        })
    }

    fn has_just_undone(&self, subject: &str) -> bool {
        self.memory.follows_undo && self.memory.session.has_undone(subject)
    }

    fn note_background_work(&self) {
        if self.task.on_node && !self.memory.check {
            let watch = self.memory.session.watch();
            watch.begin().unwrap_or_else(|error| report::warn(&error.to_string()));
            watch.note(&Worked { work: Work::Program, from: Time::now(), to: None });
        }
    }

    fn holds_secret(&self, path: &Path) -> bool {
        self.memory.session.state.get().secret_files.contains(&*path.to_string_lossy())
    }

    fn note_secret(&self, path: &Path) -> Result<()> {
        if self.memory.check || self.holds_secret(path) {
            return Ok(());
        }
        self.memory.session.state.update(|state| {
            // Files with random names would otherwise grow the list for ever.
            if state.secret_files.len() % 256 == 255 {
                state.secret_files.retain(|file| !matches!(Host::local().lstat(file), Ok(None)));
            }
            state.secret_files.insert(path.to_string_lossy().into());
        })
    }

    fn claim_reboot(&self, check: bool) -> Result<bool> {
        let (memory, state, task) = (self.memory, &self.memory.session.state, self.task.origin.to_string());
        memory.notes().reboot_tasks.push(task.clone());
        match check || memory.check {
            true => state.get().reboots.clone().claim(memory.commit, &task),
            // A claim that is not on the disk would let the node reboot for ever.
            false => state
                .update(|state| state.reboots.claim(memory.commit, &task))?
                .and_then(|is_due| state.flush().map(|()| is_due)),
        }
    }
}
