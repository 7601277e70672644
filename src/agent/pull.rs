//! One pull: fetching, loading and running what [`Choice`] says, and recording what came of it.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use super::choice::{Choice, Ending, Event, Known, Role, Step};
use super::config::Config;
use super::job::{Purpose, Verified, Workspace};
use super::lifeline::{Lifeline, Verdict};
use super::loading::{self, Unloadable};
use super::memory::{Mode, Notes, RunMemory};
use super::reserve::Reserve;
use super::session::Session;
use super::state::State;
use super::{
    Frame, Hold, Job, Kind, Outcome, Pause, Permissions, Record, Watched, node_type, policy, reboot,
};
use crate::change::undo::{self, Log, Writer};
use crate::report::{self, Summary, exit};
use crate::run::Prepared;
use crate::source::{Access, Address, Revision, Wanted};
use crate::system::{Invocation, generation, interrupt};
use crate::value::{Error, ErrorKind, Result};

pub struct Pull {
    pub job: Job,
    pub address: Address,
    pub wanted: Wanted,
    pub access: Access,
    pub permissions: Permissions,
    pub only_if_changed: bool,
    pub force: bool,
    pub clean: bool,
    pub purge: bool,
    pub track_submodules: bool,
    pub atomic: bool,
    pub verify_idempotent: bool,
    pub has_lifeline: bool,
    pub watched: Watched,
    pub config: Config,
    /// How to start this same pull again.
    pub invocation: Invocation,
    /// The commit whose loading has just crashed or hung this process, before it started anew.
    pub unloadable: Option<Unloadable>,
}

/// A pull under way.
struct Run<'a> {
    pull: &'a Pull,
    session: &'a Session<'a>,
    workspace: Workspace<'a>,
    record: &'a mut Record,
    reboot: &'a mut Option<Vec<OsString>>,
    /// How long the source took to answer; `None` if it has not.
    answered_in: Option<Duration>,
}

impl Pull {
    /// Every outcome of a pull is the record that this gives. It is stored and published before any reboot.
    pub fn run(&self, frame: Frame) -> Record {
        let kind = if self.job.options.check {
            Kind::Check
        } else {
            Kind::Pull
        };
        let mut reboot = None;
        let record = frame.with_session(kind, |session, record| {
            record.url = Some(self.job.url.clone());
            if let Some(pause) = Pause::current(frame.folder)?
                && kind == Kind::Pull
            {
                session.say(&format!("Paused {pause}"));
                record.say(&pause.reason);
                record.end(Outcome::Paused, exit::OK);
                return Ok(());
            }
            self.config.complain(record);
            let purpose = if kind == Kind::Check {
                Purpose::Look
            } else {
                Purpose::Apply { clean: self.clean }
            };
            let workspace = Workspace::open(
                frame.folder,
                &self.job,
                self.address.clone(),
                self.access.clone(),
                purpose,
            )?;
            let mut run = Run {
                pull: self,
                session,
                workspace,
                record,
                reboot: &mut reboot,
                answered_in: None,
            };
            let done = run.converge();
            if let Some(checkout) = run.workspace.live_checkout()
                && self.purge
                && !checkout.purge()?
            {
                session.say(&format!(
                    "{} was not made by haler, so it is not purged",
                    checkout.path().display()
                ));
            }
            if self.config.is_broken() && record.succeeded() {
                record.end(Outcome::Failed, exit::FAILED);
            }
            done
        });

        let Some(Err(error)) = reboot.map(|command| reboot::perform(&command)) else {
            return record;
        };
        frame.with_session(kind, |session, failed| {
            *failed = record;
            session
                .state
                .update(|state| state.reboots.withdraw())
                .and(Err(error))
        })
    }
}

impl Run<'_> {
    fn is_check(&self) -> bool {
        self.pull.job.options.check
    }

    fn lifeline(&self) -> Lifeline<'_> {
        Lifeline {
            pull: self.pull,
            session: self.session,
        }
    }

    fn converge(&mut self) -> Result<()> {
        if !self.is_check() {
            self.remember_signers()?;
            self.workspace.keep_files_of_killed_run(self.session);
            self.session.mend(self.record)?;
            let lifeline = Lifeline {
                pull: self.pull,
                session: self.session,
            };
            if self.pull.has_lifeline && lifeline.is_unconfirmed() {
                lifeline.check(None, self.record)?;
            }
        }
        let mut choice = Choice::new(self.pull.wanted.is_range(), self.pull.force);
        let mut step = Step::Fetch(Vec::new());
        loop {
            let event = match &step {
                Step::Fetch(without) => self.fetch(without)?,
                Step::Run(revision, role) => self.run(revision, *role)?,
                Step::Stop(Ending(outcome, code)) => {
                    self.record.end(*outcome, *code);
                    return Ok(());
                }
            };
            let known = self.known()?;
            let is_new_try = matches!(event, Event::Fetched(_));
            let names_commit = is_new_try || matches!(event, Event::Severed);
            step = choice.next(&step, event, &known);
            self.record.rejected = choice.rejected.clone();
            if let Some(hold) = known.hold
                && names_commit
                && !matches!(step, Step::Run(_, Role::Asked))
            {
                self.note_hold(&hold, is_new_try)?;
            }
        }
    }

    /// A mistyped path does not bind later pulls.
    fn remember_signers(&self) -> Result<()> {
        let signers = &self.pull.job.signers;
        let state = &self.session.state;
        let known = state.get().signers.clone().unwrap_or_default();
        let is_turned_off =
            !signers.are_required() && state.get().required_signers().are_required();
        if is_turned_off || known != *signers && signers.check_files().is_ok() {
            state.update(|state| state.signers = Some(signers.clone()))?;
        }
        Ok(())
    }

    fn known(&self) -> Result<Known> {
        let job = &self.pull.job;
        let hold = Hold::current(self.session.frame.folder)?;
        let state = self.session.state.get();
        Ok(Known {
            fallback: state.fallback(|other| other.is_like(job)).cloned(),
            fallback_of_any_ref: state.fallback(|other| other.has_playbooks_of(job)).cloned(),
            hold,
        })
    }

    fn note_hold(&mut self, hold: &Hold, counts: bool) -> Result<()> {
        self.session.say(&format!("Held back: {hold}"));
        if !hold.suspects.is_empty() && self.record.suspects.is_empty() {
            self.record.suspects = hold.suspects.clone();
            self.record.say(&format!("held back: {hold}"));
        }
        if counts && !self.is_check() {
            hold.count_run(self.session.frame.folder)
        } else {
            Ok(())
        }
    }

    /// Prints a fault, puts it on record, and gives the ending that it stands for.
    fn fault(&mut self, error: &Error) -> Ending {
        report::error(error);
        self.record.fail(error);
        self.ending()
    }

    fn ending(&self) -> Ending {
        Ending(self.record.outcome, self.record.exit_code)
    }

    fn fetch(&mut self, without: &[String]) -> Result<Event> {
        Ok(match self.ask_source(without) {
            Ok(revision) => {
                if !self.is_check() {
                    self.lifeline().confirm()?;
                    self.record.is_cut_off = false;
                    Hold::mend(
                        self.session.frame.folder,
                        &self.session.state.get(),
                        &revision,
                    )?;
                }
                Event::Fetched(revision)
            }
            // The refusal of the higher tags is the fault, and has been told.
            Err(error) if !without.is_empty() && !error.is(ErrorKind::Interrupted) => {
                Event::NotFetched(self.ending())
            }
            Err(error) => Event::NotFetched(self.fault(&error)),
        })
    }

    fn ask_source(&mut self, without: &[String]) -> Result<Revision> {
        let job = &self.pull.job;
        let followed = self
            .session
            .state
            .get()
            .last(|other| other.is_like(job))
            .map(|last| last.revision.clone());
        let wanted = self.pull.wanted.for_node(followed.as_ref(), without);
        let start = Instant::now();
        report::waiting_for((!self.session.frame.quiet).then_some("Fetching"));
        let fetched = self.workspace.source.fetch(&wanted);
        report::waiting_for(None);
        let mut revision = fetched?;
        self.answered_in = Some(start.elapsed());
        if self.pull.track_submodules
            && self
                .workspace
                .source
                .verify(&revision, &job.signers)
                .is_ok()
        {
            self.workspace.source.track_submodules(&mut revision)?;
        }
        Ok(revision)
    }

    fn run(&mut self, revision: &Revision, role: Role) -> Result<Event> {
        let stand_in = |error: Error| match role {
            Role::Asked => error,
            _ if error.is(ErrorKind::Interrupted) => error,
            _ => error.context(format_args!(
                "the last good revision, {revision}, cannot run either"
            )),
        };
        let verified = match self.workspace.verify(revision) {
            Ok(verified) => verified,
            Err(error) if error.is(ErrorKind::Refused) => {
                return Ok(Event::Unsigned(self.fault(&stand_in(error))));
            }
            Err(error) => return Ok(Event::NotLoaded(self.fault(&stand_in(error)))),
        };
        let mut loaded = self.load(revision, &verified, role);
        while loaded
            .as_ref()
            .is_err_and(|error| self.workspace.sets_aside_cause_of(error))
        {
            loaded = self.load(revision, &verified, role);
        }
        let prepared = match loaded {
            Ok(prepared) => prepared,
            Err(error) => return Ok(Event::NotLoaded(self.fault(&stand_in(error)))),
        };
        if role == Role::Fallback {
            report::warn(&format!(
                "falling back to the last good revision, {revision}"
            ));
            self.record.stale = true;
        } else if self.answered_in.is_some() && !self.is_check() {
            self.pull.config.remember();
        }
        self.apply(revision, prepared, role)
    }

    /// `None` when `--only-if-changed` finds the revision applied.
    fn load(
        &self,
        revision: &Revision,
        verified: &Verified,
        role: Role,
    ) -> Result<Option<Prepared>> {
        let Run {
            pull,
            session,
            workspace,
            ..
        } = self;
        let job = &pull.job;
        let state = session.state.get().clone();
        if role == Role::Asked {
            policy::admit(workspace, &state, &pull.wanted, revision, pull.permissions)?;
        }
        let last = state.last(|other| other.has_playbooks_of(job));
        let is_applied = last.is_some_and(|last| {
            last.settled && last.revision.has_content_of(revision) && last.job.has_scope_of(job)
        });
        if pull.only_if_changed && is_applied && !pull.force {
            return Ok(None);
        }
        let load = || workspace.load_verified(verified, job.options.clone());
        let has_fallback = state
            .fallback(|other| other.is_like(job))
            .is_some_and(|fallback| fallback != revision);
        let prepared = match role {
            Role::Asked if has_fallback => {
                loading::supervised(pull, session, self.record, revision, load)?
            }
            _ => load()?,
        };
        Ok(Some(prepared))
    }

    fn apply(
        &mut self,
        revision: &Revision,
        prepared: Option<Prepared>,
        role: Role,
    ) -> Result<Event> {
        let session = self.session;
        let job = &self.pull.job;
        let before = session.state.get().clone();
        let unrecorded = self.record.clone();
        self.record.about(revision);
        if !self.is_check() {
            session.state.update(|state| state.accept(job, revision))?;
        }
        node_type::warn_if_unnamed(job, self.workspace.checkout(revision).path(), self.record);
        let Some(prepared) = prepared else {
            session.say(&format!("{revision} is already applied; nothing to do"));
            self.record.end(Outcome::Unchanged, exit::OK);
            if !self.is_check() {
                session.state.update(|state| state.settle(true))?;
            }
            return self.ran(revision, role);
        };
        let is_first = before
            .applied
            .iter()
            .all(|applied| !applied.proven && applied.revision.has_content_of(revision))
            && Hold::current(session.frame.folder)?.is_none();
        let run = undo::Run {
            commit: revision.commit.clone(),
            started: self.record.started,
            // What fails a commit that has converged here is not the commit, and its corrections are still wanted.
            atomic: self.pull.atomic && !before.has_proven(job, revision),
            stand_in: role != Role::Asked,
            is_correction: before.has_converged_on(job, revision),
            is_unconfirmed: self.pull.has_lifeline && !is_first && self.answered_in.is_some(),
        };
        let (summary, notes) = self.play(revision, prepared, &run);
        self.record.sum_up(&summary, &notes);
        if !notes.has_begun && summary.error.is_some() {
            // No task has started, so the revision was never in force.
            *self.record = Record {
                commit: unrecorded.commit,
                name: unrecorded.name,
                ..self.record.clone()
            };
            if !self.is_check() {
                session.state.update(|state| {
                    *state = State {
                        applied: before.applied,
                        pins: before.pins,
                        ..state.clone()
                    }
                })?;
            }
            return Ok(Event::NotLoaded(self.ending()));
        } else if self.is_check() {
            return Ok(Event::Ran(self.ending()));
        }
        let has_changed = !notes.changed.is_empty();
        let unprovable = notes.unprovable.clone();
        self.wind_up(&run, summary, notes)?;
        if self.check_lifeline(&run, is_first && has_changed)? == Verdict::Restored {
            *self.reboot = None;
            return Ok(Event::Severed);
        }
        if self.record.outcome == Outcome::Converged && self.pull.verify_idempotent {
            self.verify_idempotent(revision, &unprovable)?;
        }
        self.ran(revision, role)
    }

    fn ran(&self, revision: &Revision, role: Role) -> Result<Event> {
        let folder = self.session.frame.folder;
        // A new commit ends a hold, and so does a new try that goes well.
        let is_over =
            |hold: Hold| self.record.succeeded() || !hold.commits.contains(&revision.commit);
        if !self.is_check() && role == Role::Asked && Hold::current(folder)?.is_some_and(is_over) {
            Hold::end(folder)?;
        }
        Ok(Event::Ran(self.ending()))
    }

    fn play(&self, revision: &Revision, prepared: Prepared, run: &undo::Run) -> (Summary, Notes) {
        let session = self.session;
        let url = &self.pull.job.url;
        if self.is_check() {
            session.say(&format!("Checking {revision} from {url}"));
            return RunMemory::new(session, &self.workspace, revision, Mode::Check)
                .run(prepared, session.frame.observer);
        }
        session.checkpoint(self.record);
        session.say(&format!("Applying {revision} from {url}"));
        let lifeline = self.lifeline();
        let record_footing = || lifeline.record_footing(run);
        let journal = Box::new(Writer::new(&session.journals(), run.clone()));
        let mut memory =
            RunMemory::new(session, &self.workspace, revision, Mode::Journaled(journal));
        if run.is_unconfirmed {
            memory = memory.before_first_program(&record_footing, run.is_correction);
        }
        let unchanged = generation();
        let ran = memory.run(prepared, session.frame.observer);
        Reserve(session.frame.folder).release_if_needed();
        if generation() != unchanged {
            self.workspace.keep_new_files();
        }
        ran
    }

    /// Closes the journal, undoes a failed `--atomic` run, and stores how the run went.
    fn wind_up(&mut self, run: &undo::Run, summary: Summary, notes: Notes) -> Result<()> {
        let session = self.session;
        let options = &self.pull.job.options;
        let succeeded = self.record.succeeded();
        match notes.journal.map_or(Ok(None), |journal| journal.finish())? {
            log if run.atomic && !succeeded => return session.undo_at_once(run, log, self.record),
            // Its tasks say that they changed nothing, as they do of temporary files.
            Some(log) if succeeded && notes.changed.is_empty() && log.has_only_paths() => {
                log.delete()?
            }
            Some(log) => log.keep()?,
            None => {}
        }
        let settled = self.record.outcome == Outcome::Converged;
        session.state.update(|state| {
            state.settle(settled);
            if let Some(last) = state.applied.last_mut() {
                last.is_rebooting = summary.reboot.is_some();
            }
            if settled && options.tags.is_empty() && options.skip_tags.is_empty() {
                state.reboots.keep_only(&notes.reboot_tasks);
            }
        })?;
        *self.reboot = summary.reboot;
        Log::prune(&session.journals())?;
        session
            .watch()
            .settle()
            .unwrap_or_else(|error| report::warn(&error.to_string()));
        if settled {
            session.watch_from_now(&self.pull.watched);
        }
        Ok(())
    }

    /// Proves that the next pull can work, if this one has changed anything.
    fn check_lifeline(&mut self, run: &undo::Run, is_first_change: bool) -> Result<Verdict> {
        let lifeline = Lifeline {
            pull: self.pull,
            session: self.session,
        };
        // A run that had to end leaves the proof to the next pull.
        if !self.pull.has_lifeline || self.record.outcome == Outcome::Interrupted {
            return Ok(Verdict::Reachable);
        } else if is_first_change {
            return lifeline
                .report_only(self.record)
                .map(|()| Verdict::Reachable);
        } else if !run.is_unconfirmed || !lifeline.is_unconfirmed() {
            return Ok(Verdict::Reachable);
        }
        let verdict = lifeline.check(self.answered_in, self.record)?;
        match verdict {
            // What the run did may only show after the reboot.
            Verdict::Reachable if self.reboot.is_some() => {}
            Verdict::Reachable => lifeline.confirm()?,
            Verdict::Away | Verdict::Restored => {}
        }
        Ok(verdict)
    }

    fn verify_idempotent(&mut self, revision: &Revision, unprovable: &[String]) -> Result<()> {
        let (summary, notes) = self.session.audit(
            &self.workspace,
            revision,
            self.pull.job.options.clone(),
            &Vec::new(),
        )?;
        interrupt::check()?;
        let failure = notes
            .last_failure
            .or(summary.error.as_ref().map(Error::to_string));
        let found: Vec<_> = (notes
            .predicted
            .iter()
            .map(|task| format!("would change again: {task}")))
        .chain(
            unprovable
                .iter()
                .map(|task| format!("unprovable without creates, removes or changed_when: {task}")),
        )
        .chain(match failure {
            Some(failure) if exit::of_summary(&summary) != exit::OK => {
                Some(format!("in the second pass: {failure}"))
            }
            _ => None,
        })
        .collect();
        for task in &notes.unknown {
            self.session
                .say(&format!("not verified, since it needs the network: {task}"));
        }
        for finding in &found {
            report::print(finding);
        }
        self.record
            .findings
            .insert("not_idempotent".into(), found.len());
        if found.is_empty() {
            self.session
                .say("Idempotent: the second pass found nothing to change");
        } else {
            self.record.say(&found.join("; "));
            self.record.end(Outcome::NotIdempotent, exit::DIFFERENT);
        }
        Ok(())
    }
}
