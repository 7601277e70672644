//! Choosing the revision that a pull applies, and applying it.

use std::ffi::OsString;

use super::job::{Purpose, Site};
use super::memory::{Mode, RunMemory};
use super::reserve::Reserve;
use super::session::Session;
use super::{Frame, Hold, Job, Kind, Leave, Outcome, Pause, Record, Watched, policy, reboot};
use crate::change::undo::{self, Log, Writer};
use crate::report::{self, exit};
use crate::run::Prepared;
use crate::source::{Access, Address, Revision, Wanted};
use crate::system::interrupt;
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
    pub atomic: bool,
    pub verify_idempotent: bool,
    pub watched: Watched,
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
    /// Every outcome of a pull is the record that this gives. It is stored and published before any reboot.
    pub fn run(&self, frame: Frame) -> Record {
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
            let purpose = if kind == Kind::Check { Purpose::Look } else { Purpose::Apply { clean: self.clean } };
            let site = Site::open(frame.folder, &self.job, self.address.clone(), self.access.clone(), purpose)?;
            let mut run = Run { pull: self, session, site, record, reboot: &mut reboot };
            let done = run.converge();
            if let Some(checkout) = run.site.live_checkout()
                && self.purge
                && !checkout.purge()?
            {
                session.say(&format!("{} was not made by haler, so it is not purged", checkout.path().display()));
            }
            done
        });

        let Some(Err(error)) = reboot.map(|command| reboot::perform(&command)) else { return record };
        frame.conduct(kind, |session, failed| {
            *failed = record;
            session.state.update(|state| state.reboots.withdraw()).and(Err(error))
        })
    }
}

impl Run<'_> {
    fn converge(&mut self) -> Result<()> {
        if !self.pull.job.options.check {
            self.session.mend(self.record)?;
        }
        let revision = match self.fetch() {
            Ok(revision) => revision,
            Err(fault) => return self.fall_back(fault, None),
        };
        if let Some(hold) = Hold::current(self.session.frame.folder)?.filter(|hold| hold.keeps_back(&revision.commit)) {
            return self.stay_back(hold, &revision);
        }
        let admitted =
            policy::admit(&self.site, &self.session.state.get(), &self.pull.wanted, &revision, self.pull.leave);
        match admitted.and_then(|()| self.load(&revision)) {
            Ok(prepared) => self.apply(&revision, prepared, false),
            Err(fault) => self.fall_back(fault, Some(&revision)),
        }
    }

    fn fetch(&self) -> Result<Revision> {
        crate::report::waiting_for(Some("Fetching").filter(|_| !self.session.frame.quiet));
        let fetched = self.site.source.fetch(&self.pull.wanted);
        crate::report::waiting_for(None);
        let mut revision = fetched?;
        if self.pull.track_submodules {
            self.site.source.verify(&revision, &self.pull.job.signers)?;
            self.site.source.track_submodules(&mut revision)?;
        }
        Ok(revision)
    }

    /// Nothing when `--only-if-changed` finds the revision applied.
    fn load(&self, revision: &Revision) -> Result<Option<Prepared>> {
        let job = &self.pull.job;
        let is_applied =
            self.session.state.get().last(|other| other.has_playbooks_of(job)).is_some_and(|last| {
                last.settled && last.revision.has_content_of(revision) && last.job.has_scope_of(job)
            });
        if self.pull.only_if_changed && is_applied && !self.pull.force {
            return self.site.source.verify(revision, &job.signers).map(|()| None);
        }
        self.site.load(revision, job.options.clone()).map(Some)
    }

    /// The last accepted revision, perhaps of another ref.
    fn last(&self, of_any_ref: bool) -> Option<Revision> {
        let (job, state) = (&self.pull.job, self.session.state.get());
        let last =
            state.last(|other| other.is_like(job)).or(state.last(|other| of_any_ref && other.has_playbooks_of(job)));
        last.map(|last| last.revision.clone())
    }

    /// Converges the revision before the one that is held back.
    fn stay_back(&mut self, hold: Hold, held: &Revision) -> Result<()> {
        self.session.say(&format!("Held back: {hold}"));
        self.record.rejected = Some(held.commit.clone());
        if !self.pull.job.options.check {
            hold.count_run(self.session.frame.folder)?;
        }
        match self.last(true).filter(|last| !hold.commits.contains(&last.commit)) {
            Some(last) => self.apply(&last, self.load(&last)?, true)?,
            // Nothing stands in for the commit, so its failure is still the state of the node.
            None => self.record.end(Outcome::Held, if hold.failures > 0 { exit::FAILED } else { exit::OK }),
        }
        if matches!(self.record.outcome, Outcome::Converged | Outcome::Unchanged) {
            self.record.outcome = Outcome::Held;
        }
        Ok(())
    }

    /// Applies the last accepted revision in place of one that got no further than `fault`.
    fn fall_back(&mut self, fault: Error, rejected: Option<&Revision>) -> Result<()> {
        use ErrorKind::{Fetch, Parse, Refused, Secret};
        let forced = self.pull.force && fault.is(Fetch);
        self.record.rejected = rejected.map(|revision| revision.commit.clone());
        let last = self
            .last(forced)
            .filter(|last| matches!(fault.kind, Parse | Secret | Fetch | Refused) && Some(last) != rejected);
        let Some(last) = last else { return Err(fault) };
        report::error(&fault);
        self.record.fail(&fault);
        let (outcome, code) = (self.record.outcome, self.record.exit_code);
        match self.load(&last) {
            Ok(prepared) => {
                report::warn(&format!("falling back to the last accepted revision, {last}"));
                self.record.stale = true;
                self.apply(&last, prepared, true)?;
            }
            Err(error) if error.is(ErrorKind::Interrupted) => return Err(error),
            Err(error) => {
                let error = error.context(format_args!("the last accepted revision, {last}, cannot run either"));
                report::error(&error);
                self.record.fail(&error);
                if !error.is(Refused) {
                    self.record.end(Outcome::Failed, exit::FAILED);
                }
                return Ok(());
            }
        }
        match self.record.outcome {
            _ if forced => {}
            Outcome::Interrupted => {}
            Outcome::Converged | Outcome::Unchanged | Outcome::Rebooting | Outcome::NotIdempotent => {
                self.record.end(outcome, code)
            }
            _ => self.record.end(Outcome::Failed, exit::FAILED),
        }
        Ok(())
    }

    /// With `stand_in`, it is not the revision that was asked for.
    fn apply(&mut self, revision: &Revision, prepared: Option<Prepared>, stand_in: bool) -> Result<()> {
        let (session, job) = (self.session, &self.pull.job);
        self.record.about(revision);
        let is_proven = session.state.get().has_proven(job, revision);
        let run = undo::Run {
            commit: revision.commit.clone(),
            started: self.record.started,
            // What fails a commit that has converged here is not the commit, and its corrections are still wanted.
            atomic: self.pull.atomic && !is_proven,
            stand_in,
            is_correction: session.state.get().has_converged_on(job, revision),
        };
        if !job.options.check {
            session.state.update(|state| state.accept(job, revision))?;
        }
        match prepared {
            None => {
                session.say(&format!("{revision} is already applied; nothing to do"));
                self.record.end(Outcome::Unchanged, exit::OK);
                if !job.options.check {
                    session.state.update(|state| state.settle(true))?;
                }
            }
            Some(prepared) if job.options.check => {
                session.say(&format!("Checking {revision} from {}", job.url));
                let (summary, notes) =
                    RunMemory::new(session, &self.site, revision, Mode::Check).run(prepared, session.frame.observer);
                self.record.sum_up(&summary, &notes);
            }
            Some(prepared) => self.change_node(revision, prepared, run)?,
        }
        // A new commit ends a hold, and so does a new try that goes well.
        let is_over = |hold: Hold| self.record.succeeded() || !hold.commits.contains(&revision.commit);
        if !job.options.check && !stand_in && Hold::current(session.frame.folder)?.is_some_and(is_over) {
            Hold::end(session.frame.folder)?;
        }
        Ok(())
    }

    fn change_node(&mut self, revision: &Revision, prepared: Prepared, run: undo::Run) -> Result<()> {
        let (session, pull, options) = (self.session, self.pull, &self.pull.job.options);
        session.checkpoint(self.record);
        session.say(&format!("Applying {revision} from {}", pull.job.url));
        let mode = Mode::Journaled(Box::new(Writer::new(&session.journals(), run.clone())));
        let (summary, notes) =
            RunMemory::new(session, &self.site, revision, mode).run(prepared, session.frame.observer);
        self.record.sum_up(&summary, &notes);
        Reserve(session.frame.folder).release_if_needed();
        let (log, succeeded) = (notes.journal.map_or(Ok(None), |journal| journal.finish())?, self.record.succeeded());
        match log {
            _ if run.atomic && !succeeded => return session.undo_at_once(&run, log, self.record),
            // Its tasks have disowned whatever they did, as they do with temporary files.
            Some(log) if succeeded && notes.changed.is_empty() && log.has_only_paths() => log.delete()?,
            Some(log) => log.keep()?,
            None => {}
        }
        *self.reboot = summary.reboot;
        let settled = self.record.outcome == Outcome::Converged;
        session.state.update(|state| {
            state.settle(settled);
            if settled && options.tags.is_empty() && options.skip_tags.is_empty() {
                state.reboots.keep_only(&notes.reboot_tasks);
            }
        })?;
        Log::prune(&session.journals())?;
        session.watch().settle().unwrap_or_else(|error| report::warn(&error.to_string()));
        if settled {
            session.watch_from_now(&pull.watched);
        }
        if settled && pull.verify_idempotent { self.verify_idempotent(revision, &notes.unprovable) } else { Ok(()) }
    }

    fn verify_idempotent(&mut self, revision: &Revision, unprovable: &[String]) -> Result<()> {
        let (summary, notes) = self.session.audit(&self.site, revision, self.pull.job.options.clone(), &Vec::new())?;
        interrupt::check()?;
        let failure = notes.last_failure.or(summary.error.as_ref().map(Error::to_string));
        let found: Vec<_> = (notes.predicted.iter().map(|task| format!("would change again: {task}")))
            .chain(unprovable.iter().map(|task| format!("unprovable without creates, removes or changed_when: {task}")))
            .chain(
                failure
                    .filter(|_| exit::of_summary(&summary) != exit::OK)
                    .map(|failure| format!("in the second pass: {failure}")),
            )
            .collect();
        notes
            .unknown
            .iter()
            .for_each(|task| self.session.say(&format!("not verified, since it needs the network: {task}")));
        found.iter().for_each(|finding| report::print(finding));
        self.record.findings.insert("not_idempotent".into(), found.len());
        if found.is_empty() {
            self.session.say("Idempotent: the second pass found nothing to change");
        } else {
            self.record.say(&found.join("; "));
            self.record.end(Outcome::NotIdempotent, exit::DIFFERENT);
        }
        Ok(())
    }
}
