//! The frame around every run: the lock, the deadline, the state, and one record whatever happens.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use super::lock::Lock;
use super::reserve::Reserve;
use super::state::StoredState;
use super::watch::{Watch, Watched};
use super::{History, Kind, Outcome, Publisher, Record, StateFolder};
use crate::builtin::packages::apt;
use crate::change::Scratch;
use crate::change::undo::{Log, Step, Verdict};
use crate::change::{Gate, Mutator, Undo};
use crate::report::{self, Observer, exit};
use crate::system::{Host, interrupt};
use crate::value::{Error, Result};

/// What a run gets to put things in order, once its own deadline may have passed.
pub(super) const TIME_TO_TIDY: Duration = Duration::from_secs(600);

/// What `pull`, `drift` and `rollback` are all given.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub folder: &'a StateFolder,
    pub observer: &'a dyn Observer,
    pub deadline: Option<Duration>,
    pub quiet: bool,
    pub publisher: &'a Publisher,
}

pub(super) struct Session<'a> {
    pub frame: Frame<'a>,
    pub state: StoredState,
    /// The subjects of what this session has undone.
    undone: Mutex<BTreeSet<String>>,
    /// The run before this one, if it was killed.
    pub killed: Option<Record>,
    lock: &'a Lock,
}

/// What it takes to put the run on record from another thread.
struct Running {
    folder: StateFolder,
    publisher: Publisher,
    record: Record,
    task: Option<String>,
}

fn running() -> MutexGuard<'static, Option<Running>> {
    static RUNNING: Mutex<Option<Running>> = Mutex::new(None);
    RUNNING.lock()
}

/// For the main thread, just before it ends a process whose run is stuck.
pub fn record_stuck_run() {
    let running = running().take();
    let task = running.as_ref().and_then(|running| running.task.as_ref());
    let what = task.map_or("it".into(), |task| format!("the task '{task}'"));
    let error = Error::new(format!(
        "the run had to end, and {what} is stuck in a way that cannot be interrupted"
    ));
    report::error(&error);
    let Some(Running {
        folder,
        publisher,
        mut record,
        ..
    }) = running
    else {
        return;
    };
    record.say(&error.to_string());
    record.end(Outcome::Interrupted, exit::INTERRUPTED);
    record.seconds = jiff::Timestamp::now()
        .duration_since(record.started)
        .as_secs_f64();
    // The next run still tidies up as after a kill, but does not record this one again.
    if History(&folder).append(&record).is_ok() {
        Lock::replace_note(&folder, &record);
    }
    publisher.publish(&folder, &record, true);
}

impl Frame<'_> {
    /// Does `work` under the lock. Its error has been printed when this returns, and is in the record.
    pub(super) fn with_session(
        self,
        kind: Kind,
        work: impl FnOnce(&Session, &mut Record) -> Result<()>,
    ) -> Record {
        let mut record = Record::begin(kind);
        let start = Instant::now();
        interrupt::arm(self.deadline);
        let made = self.folder.make();
        let lock = made.clone().and_then(|()| Lock::take(self.folder));
        let done = lock.as_ref().map_err(Clone::clone).and_then(|lock| {
            Reserve(self.folder).release_if_needed();
            let session = self.begin(lock, &record)?;
            let done = work(&session, &mut record);
            interrupt::clear();
            interrupt::arm(Some(TIME_TO_TIDY));
            Reserve(self.folder).release_if_needed();
            session
                .watch()
                .settle()
                .unwrap_or_else(|error| report::warn(&error.to_string()));
            let flushed = session.state.flush();
            done.and(flushed)
        });
        if let Err(error) = done {
            report::error(&error);
            record.fail(&error);
        }
        running().take();
        // cron mails what a run writes to standard error, and a failed task writes nothing there.
        if !record.succeeded() && !report::has_told_error() && kind != Kind::Drift {
            let cause = record
                .message
                .as_ref()
                .map(|message| format!(": {}", message.replace('\n', " ")))
                .unwrap_or_default();
            report::error(&Error::new(format!(
                "the {kind} ended with code {} ({}){cause}",
                record.exit_code, record.outcome
            )));
        }
        record.seconds = start.elapsed().as_millis() as f64 / 1000.0;
        if made.is_ok() {
            History(self.folder)
                .append(&record)
                .unwrap_or_else(|error| report::warn(&error.to_string()));
        }
        if let Ok(lock) = &lock {
            lock.note(None);
        }
        // The run that has the lock will tell how the node is.
        if record.outcome != Outcome::Locked {
            self.publisher.publish(self.folder, &record, self.quiet);
        }
        if lock.is_ok() {
            Reserve(self.folder).take();
        }
        record
    }

    /// The record of a pull that could not even start.
    pub fn record_bad_setting(self, kind: Kind, error: Error) -> Record {
        self.with_session(kind, |_, _| Err(error))
    }

    fn begin<'s>(self, lock: &'s Lock, record: &Record) -> Result<Session<'s>>
    where
        Self: 's,
    {
        let state = StoredState::open(self.folder)?;
        // A pull that has started itself anew finds its own note.
        let killed = Lock::noted(self.folder)
            .filter(|noted| noted.pid != record.pid || noted.commit.is_some());
        if let Some(killed) = &killed {
            if killed.command == Kind::Pull && killed.commit.is_some() {
                state.update(|state| state.settle(false))?;
            }
            if killed.outcome == Outcome::Killed {
                History(self.folder)
                    .append(killed)
                    .unwrap_or_else(|error| report::warn(&error.to_string()));
            }
        }
        lock.note(Some(record));
        lock.await_turn()?;
        lock.share_turn_with_guard();
        if let Some(killed) = &killed {
            Scratch::sweep(killed.pid);
        }
        *running() = Some(Running {
            folder: self.folder.clone(),
            publisher: self.publisher.without_results(),
            record: record.clone(),
            task: None,
        });
        // The time spent waiting is not this run's.
        interrupt::arm(self.deadline);
        Ok(Session {
            frame: self,
            state,
            lock,
            killed,
            undone: Mutex::default(),
        })
    }
}

impl Session<'_> {
    /// Tells the operator of something that is no fault.
    pub fn say(&self, text: &str) {
        if !self.frame.quiet {
            report::print(text);
        }
    }

    pub fn note_undone(&self, step: &Step) {
        if matches!(step.verdict, Verdict::Undone) {
            self.undone.lock().insert(step.subject.clone());
        }
    }

    pub fn has_undone(&self, subject: &str) -> bool {
        self.undone.lock().contains(subject)
    }

    pub fn forget_undone(&self) {
        self.undone.lock().clear();
    }

    /// Names the task that is starting, in case it gets stuck.
    pub fn note_task(&self, name: &str) {
        if let Some(running) = &mut *running() {
            running.task = Some(name.into());
        }
    }

    pub fn journals(&self) -> PathBuf {
        self.frame.folder.file("journal")
    }

    pub fn watch(&self) -> Watch<'_> {
        Watch(self.frame.folder)
    }

    /// Takes the baseline of unmanaged drift, unless there is one of these paths.
    pub fn watch_from_now(&self, watched: &Watched) {
        if self.state.get().watched.as_ref() != Some(watched) || !self.watch().has_baseline() {
            let taken = self.watch().extend(watched).and_then(|()| {
                self.state
                    .update(|state| state.watched = Some(watched.clone()))
            });
            taken.unwrap_or_else(|error| report::warn(&error.to_string()));
        }
    }

    /// Sees to what an earlier run left half done.
    pub fn mend(&self, record: &mut Record) -> Result<()> {
        let repair = |what: &str, work: fn(&Mutator) -> Result<()>| {
            self.watch().explaining(|| {
                Gate::unjournaled(Host::local(), |gate| {
                    gate.perform(what, Undo::Needless, work)
                })
            })
        };
        // Only the machine's own agent looks after its packages unasked; the `apt` module does so for any run.
        if self.frame.folder.is_system_wide() && apt::mend::is_needed(Host::local()) {
            report::warn(apt::mend::MENDED);
            repair("dpkg", apt::mend::run)?;
        }
        if Host::local().identity().uid == 0 && apt::policy::is_left_behind(Host::local()) {
            repair("policy-rc.d", apt::policy::restore)?;
        }
        if self.killed.is_some() {
            Log::sweep(&self.journals())?;
        }
        self.recover(record)
    }

    /// Keeps the record as it is now, in case the run is killed.
    pub fn checkpoint(&self, record: &Record) {
        self.lock.note(Some(&Record {
            outcome: Outcome::Killed,
            exit_code: 137,
            ..record.clone()
        }));
        if let Some(running) = &mut *running() {
            running.record = record.clone();
        }
    }
}
