//! The gate: modules decide, and it acts.
//!
//! Each change is compared with the host, shown as a diff, stopped in check mode, journaled, and only
//! then applied. Each method says whether there was anything to change.

mod attributes;
mod diff;
mod journal;
mod mode;
mod mutator;
mod paths;
mod probe;
mod reversal;
mod scratch;
mod steps;
mod stored_command;
pub mod undo;
mod write;

use std::cell::{Cell, Ref, RefCell};

pub use attributes::Attributes;
pub use journal::{HandlerId, Intent, Journal, Unjournaled};
pub use mode::Mode;
pub use mutator::Mutator;
pub use probe::Probe;
pub use reversal::{Listing, PackageManager, Part, Reversal, Undo};
pub use scratch::Scratch;
pub use steps::Steps;
pub use write::{Content, Write, Written};

use crate::report::Diff;
use crate::system::{Command, Host, Output, forget_cached_state, interrupt};
use crate::value::{Error, ErrorKind, Result, Secrets, Value};

/// How one task's changes are treated.
#[derive(Clone, Copy, Default)]
pub struct Policy {
    pub check: bool,
    pub diff: bool,
    /// No diff shows a file that other users cannot read.
    pub withholds_private_diffs: bool,
    /// No later diff shows what this task writes.
    pub no_log: bool,
    /// An audit, which fetches nothing.
    pub offline: bool,
}

/// What one task has changed so far.
#[derive(Default)]
pub struct Ledger {
    pub changed: Cell<bool>,
    pub diffs: RefCell<Vec<Diff>>,
    pub warnings: RefCell<Vec<String>>,
    /// What has flowed into the task's arguments and into what it writes.
    pub secrets: RefCell<Secrets>,
    new_in_bulk: Cell<usize>,
}

impl Ledger {
    pub fn for_task(secrets: Secrets) -> Ledger {
        Ledger {
            secrets: secrets.into(),
            ..Ledger::default()
        }
    }
}

#[derive(Clone, Copy)]
pub struct Gate<'a> {
    host: &'a Host,
    policy: Policy,
    journal: &'a dyn Journal,
    ledger: &'a Ledger,
}

impl<'a> Gate<'a> {
    pub fn new(
        host: &'a Host,
        policy: Policy,
        journal: &'a dyn Journal,
        ledger: &'a Ledger,
    ) -> Gate<'a> {
        Gate {
            host,
            policy,
            journal,
            ledger,
        }
    }

    /// Lends a gate that nothing watches, for haler's own work on a host.
    pub fn unjournaled<T>(host: &Host, work: impl FnOnce(Gate) -> T) -> T {
        work(Gate::new(
            host,
            Policy::default(),
            &Unjournaled,
            &Ledger::default(),
        ))
    }

    /// The same task's gate to another host: the controller, for `fetch`.
    pub fn to(self, host: &'a Host) -> Gate<'a> {
        Gate { host, ..self }
    }

    /// The gate for a part of the task that has a result of its own.
    pub fn within(self, policy: Policy, ledger: &'a Ledger) -> Gate<'a> {
        Gate {
            policy,
            ledger,
            ..self
        }
    }

    /// Takes the diffs and the secrets of such a part.
    pub fn take_over(&self, part: &Ledger) {
        self.ledger.diffs.borrow_mut().extend(part.diffs.take());
        self.ledger
            .secrets
            .borrow_mut()
            .extend(&part.secrets.borrow());
    }

    pub fn host(&self) -> &'a Host {
        self.host
    }

    pub fn policy(&self) -> Policy {
        self.policy
    }

    /// Whether the task has changed anything so far, or would have.
    pub fn changed(&self) -> bool {
        self.ledger.changed.get()
    }

    pub fn secrets(&self) -> Ref<'a, Secrets> {
        self.ledger.secrets.borrow()
    }

    /// For secrets that the task has come by other than through its arguments, as a template does.
    pub fn note_secrets(&self, value: &Value) {
        self.ledger.secrets.borrow_mut().add(value);
    }

    pub fn warn(&self, warning: impl Into<String>) {
        self.ledger.warnings.borrow_mut().push(warning.into());
    }

    /// For a task that only needs the network at times. In an audit it ends the task, whose result is then unknown.
    pub fn need_network(&self) -> Result<()> {
        if self.policy.offline {
            Err(Error::of(ErrorKind::NeedsNetwork, "it needs the network"))
        } else {
            Ok(())
        }
    }

    /// Fails for want of something, except in check mode, where an earlier task may be the one that makes it.
    pub fn fail_unless_check_mode(&self, lack: Error) -> Result<()> {
        if !self.policy.check {
            return Err(lack);
        }
        self.warn(format!(
            "{lack}; that must have changed by this point of a real run"
        ));
        Ok(())
    }

    /// Runs a program that changes the host, and fails unless it exits with 0. It gives `None` in check mode.
    pub fn run(&self, command: Command, undo: impl Into<Undo>) -> Result<Option<Output>> {
        self.attempt(command, undo)?
            .map(Output::checked)
            .transpose()
    }

    /// Like [`Gate::run`], but the exit code is the module's to judge.
    pub fn attempt(&self, command: Command, undo: impl Into<Undo>) -> Result<Option<Output>> {
        let program = command.program().to_string_lossy().into_owned();
        self.perform(&program, undo, |mutator| mutator.run(command))
    }

    /// A change of several steps, or one such as an HTTP request. It gives `None` in check mode.
    pub fn perform<T>(
        &self,
        what: &str,
        undo: impl Into<Undo>,
        change: impl FnOnce(&Mutator) -> Result<T>,
    ) -> Result<Option<T>> {
        self.apply(
            Intent::Action {
                what,
                undo: &undo.into(),
            },
            || change(&Mutator { host: self.host }),
        )
    }

    /// Whether this is a handler that follows the undo of a change with this subject, and so must not make it again.
    pub fn has_just_undone(&self, subject: &str) -> bool {
        self.journal.has_just_undone(subject)
    }

    /// Says that the task has started a service or a job, which goes on working after the task has ended.
    pub fn note_background_work(&self) {
        if !self.policy.check {
            self.journal.note_background_work();
        }
    }

    /// Waits for, or asks about, what only the changes of a real run bring about. It gives `None` in check mode.
    pub fn observe<T>(&self, look: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
        let seen = (!self.policy.check).then(look).transpose();
        forget_cached_state();
        seen
    }

    /// Whether this task should reboot the node: not if an earlier run already has.
    pub fn claim_reboot(&self) -> Result<bool> {
        self.journal.claim_reboot(self.policy.check)
    }

    /// Every change passes through here.
    fn apply<T>(&self, intent: Intent, change: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
        if self.policy.check {
            self.ledger.changed.set(true);
            return Ok(None);
        }
        interrupt::check()?;
        let _span = tracing::debug_span!("change", what = %intent).entered();
        self.journal.before(self.host, intent)?;
        let outcome = change();
        forget_cached_state();
        self.ledger.changed.set(self.changed() || outcome.is_ok());
        self.journal.after(self.host, intent, outcome.is_ok())?;
        outcome.map(Some)
    }
}
