//! Choosing the revision that a pull applies, and applying it.

use std::ffi::OsString;

use super::job::Site;
use super::memory::RunMemory;
use super::session::Session;
use super::{Frame, Job, Kind, Leave, Outcome, Pause, Record, policy, reboot};
use crate::report::{self, Observer, exit};
use crate::run::Prepared;
use crate::source::{Access, Address, Revision, Wanted};
use crate::value::{Error, ErrorKind, Result};

pub struct Pull {
    pub job: Job,
    pub address: Address,
    pub wanted: Wanted,
    pub access: Access,
    pub leave: Leave,
    pub only_if_changed: bool,
    pub force: bool,
    pub clean: bool,
    pub purge: bool,
    pub track_submodules: bool,
}

/// A pull under way.
struct Run<'a> {
    pull: &'a Pull,
    session: &'a Session<'a>,
    site: Site<'a>,
    record: &'a mut Record,
    reboot: &'a mut Option<Vec<OsString>>,
}

impl Pull {
    /// Every outcome of a pull is the record that this gives. `publish` sees it before any reboot.
    pub fn run(&self, frame: Frame, publish: &dyn Fn(&Record)) -> Record {
        let kind = if self.job.options.check { Kind::Check } else { Kind::Pull };
        let mut reboot = None;
        let record = frame.conduct(kind, |session, record| {
            record.url = Some(self.job.url.clone());
            if let Some(pause) = Pause::current(frame.folder)?.filter(|_| kind == Kind::Pull) {
                session.say(&format!("Paused {pause}"));
                record.say(&pause.reason);
                record.end(Outcome::Paused, exit::OK);
                return Ok(());
            }
            let site = Site::open(frame.folder, &self.job, self.address.clone(), self.access.clone(), self.clean)?;
            let mut run = Run { pull: self, session, site, record, reboot: &mut reboot };
            let done = run.converge();
            if self.purge && !run.site.checkout.purge()? {
                session
                    .say(&format!("{} was not made by haler, so it is not purged", run.site.checkout.path().display()));
            }
            done
        });
        publish(&record);
        let Some(Err(error)) = reboot.map(|command| reboot::perform(&command)) else { return record };
        let failed = frame.conduct(kind, |session, failed| {
            *failed = record;
            session.state.update(|state| state.reboots.withdraw()).and(Err(error))
        });
        publish(&failed);
        failed
    }
}

impl Run<'_> {
    fn converge(&mut self) -> Result<()> {
        let revision = match self.fetch() {
            Ok(revision) => revision,
            Err(fault) => return self.fall_back(fault, None),
        };
        let admitted = policy::admit(&self.site, &self.session.state.get(), &revision, self.pull.leave);
        match admitted.and_then(|()| self.load(&revision)) {
            Ok(prepared) => self.apply(&revision, prepared),
            Err(fault) => self.fall_back(fault, Some(&revision)),
        }
    }

    fn fetch(&self) -> Result<Revision> {
        let mut revision = self.site.source.fetch(&self.pull.wanted)?;
        if self.pull.track_submodules {
            self.site.source.track_submodules(&mut revision)?;
        }
        Ok(revision)
    }

    /// Nothing when `--only-if-changed` finds the revision applied.
    fn load(&self, revision: &Revision) -> Result<Option<Prepared>> {
        let (job, state) = (&self.pull.job, self.session.state.get());
        let is_applied = state
            .last(|other| other.has_playbooks_of(job))
            .is_some_and(|last| last.settled && last.revision.has_content_of(revision) && last.job.has_scope_of(job));
        drop(state);
        if self.pull.only_if_changed && is_applied && !self.pull.force {
            return Ok(None);
        }
        self.site.load(revision, job.options.clone()).map(Some)
    }

    /// Applies the last accepted revision in place of one that got no further than `fault`.
    fn fall_back(&mut self, fault: Error, rejected: Option<&Revision>) -> Result<()> {
        let (job, forced) = (&self.pull.job, self.pull.force && fault.is(ErrorKind::Fetch));
        self.record.rejected = rejected.map(|revision| revision.commit.clone());
        let state = self.session.state.get();
        let last = state.last(|other| other.is_like(job));
        let last = last.or(state.last(|other| forced && other.has_playbooks_of(job))).map(|last| last.revision.clone());
        drop(state);
        let has_fallback =
            matches!(fault.kind, ErrorKind::Parse | ErrorKind::Secret | ErrorKind::Fetch | ErrorKind::Refused);
        let Some(last) = last.filter(|last| has_fallback && Some(last) != rejected) else { return Err(fault) };
        report::error(&fault);
        report::warn(&format!("falling back to the last accepted revision, {last}"));
        self.record.fail(&fault);
        self.record.stale = true;
        let (outcome, code) = (self.record.outcome, self.record.exit_code);
        match self.load(&last) {
            Ok(prepared) => self.apply(&last, prepared)?,
            Err(error) if error.is(ErrorKind::Interrupted) => return Err(error),
            Err(error) => {
                let error = error.context("the last accepted revision cannot run either");
                report::error(&error);
                self.record.say(&error.to_string());
                self.record
                    .end(outcome, if error.is(ErrorKind::Refused) { exit::of_error(&error) } else { exit::FAILED });
                return Ok(());
            }
        }
        match self.record.outcome {
            Outcome::Interrupted => {}
            _ if forced => {}
            _ if self.record.succeeded() => self.record.end(outcome, code),
            _ => self.record.end(Outcome::Failed, exit::FAILED),
        }
        Ok(())
    }

    fn apply(&mut self, revision: &Revision, prepared: Option<Prepared>) -> Result<()> {
        let (session, job) = (self.session, &self.pull.job);
        let (state, check) = (&session.state, job.options.check);
        self.record.about(revision);
        if !check {
            state.update(|state| state.accept(job, revision))?;
        }
        let Some(prepared) = prepared else {
            session.say(&format!("{revision} is already applied; nothing to do"));
            self.record.end(Outcome::Unchanged, exit::OK);
            return if check { Ok(()) } else { state.update(|state| state.settle(true)) };
        };
        session.checkpoint(self.record);
        session.say(&format!("{} {revision} from {}", if check { "Checking" } else { "Applying" }, job.url));
        let memory = RunMemory::new(state, &revision.commit, self.site.checkout.path(), check);
        let summary = prepared.run(&vec![session.frame.observer, &memory as &dyn Observer], &memory);
        summary.error.iter().for_each(report::error);
        let notes = std::mem::take(&mut *memory.notes());
        self.record.sum_up(&summary);
        self.record.changed = notes.changed;
        if let Some(failure) = notes.last_failure.filter(|_| summary.failed || summary.unreachable) {
            self.record.say(&failure);
        }
        if check {
            return Ok(());
        }
        let settled = self.record.outcome == Outcome::Converged;
        *self.reboot = summary.reboot;
        state.update(|state| {
            state.settle(settled);
            if settled && job.options.tags.is_empty() && job.options.skip_tags.is_empty() {
                state.reboots.keep_only(&notes.reboot_tasks);
            }
        })
    }
}
