//! Taking a run back: by `haler rollback`, by `--atomic`, or after a kill.

use std::collections::BTreeSet;

use super::job::Site;
use super::memory::{Mode, RunMemory};
use super::session::{Session, TIME_TO_TIDY};
use super::state::Applied;
use super::{Frame, Hold, Job, Kind, Outcome, Record};
use crate::change::undo::{Log, Run, Step, Verdict};
use crate::report::{self, exit};
use crate::run::{HandlerId, Options};
use crate::secrets::KeySources;
use crate::system::interrupt;
use crate::value::{Error, ErrorKind, Result};

pub struct Rollback {
    pub check: bool,
    /// In place of the keys that the run was given.
    pub keys: Option<KeySources>,
}

impl Rollback {
    pub fn run(&self, frame: Frame) -> Record {
        frame.conduct(if self.check { Kind::Check } else { Kind::Rollback }, |session, record| {
            let log = Log::latest(&session.journals())?.ok_or_else(|| {
                Error::new("there is no run to undo")
                    .hint("a journal is kept for 30 days, for each pull that changed something")
            })?;
            let verb = if self.check { "Would undo" } else { "Undoing" };
            session.say(&format!("{verb} the run of {:.10} from {:.0}", log.run.commit, log.run.started));
            let undone =
                session.state.get().applied.iter().rfind(|applied| applied.revision.commit == log.run.commit).cloned();
            record.rejected = Some(log.run.commit.clone());
            if !self.check {
                log.condemn()?;
                session.hold_back(&log.run, false)?;
            }
            let mut left = session.undo(log, self.check)?;
            if !self.check {
                left += session.run_handlers(undone.as_ref(), self.keys.as_ref(), record)?;
                session.state.get().applied.last().iter().for_each(|applied| record.about(&applied.revision));
                Hold::current(frame.folder)?.iter().for_each(|hold| session.say(&format!("Held back: {hold}")));
            }
            record.findings.insert("not_undone".into(), left);
            if left == 0 {
                record.end(Outcome::RolledBack, exit::OK)
            } else {
                record.end(Outcome::PartlyUndone, exit::DIFFERENT)
            }
            Ok(())
        })
    }
}

impl Session<'_> {
    /// Finishes an undo that a kill prevented or cut short. The run that follows sees to the handlers.
    pub(super) fn recover(&self, record: &mut Record) -> Result<()> {
        let Some((log, by_atomic)) = Log::condemned(&self.journals())? else { return Ok(()) };
        let note = format!("the run of {:.10} was cut short, and has been undone", log.run.commit);
        self.hold_back(&log.run, by_atomic)?;
        let left = self.undo(log, false)?;
        report::warn(&note);
        record.say(&note);
        record.findings.insert("not_undone".into(), left);
        Ok(())
    }

    /// `--atomic`, after a run that failed. The record keeps the failure's exit code.
    pub(super) fn undo_at_once(&self, run: &Run, log: Option<Log>, record: &mut Record) -> Result<()> {
        interrupt::clear();
        interrupt::arm(Some(TIME_TO_TIDY));
        let undone = self.state.get().applied.last().cloned();
        // A commit that has worked here, and has changed nothing now, can be tried as often as anyone likes.
        if log.is_some() || undone.as_ref().is_some_and(|applied| !applied.proven) {
            self.hold_back(run, true)?;
        }
        let Some(log) = log else { return Ok(()) };
        report::print(&format!("Undoing the run of {:.10}, since it is --atomic", run.commit));
        let left = self.undo(log, false)? + self.run_handlers(undone.as_ref(), None, record)?;
        record.say(if left == 0 { "the run has been undone" } else { "the run has been undone in part" });
        record.findings.insert("not_undone".into(), left);
        Ok(())
    }

    /// Takes the run's commit out of force, and keeps pulls from applying it again.
    fn hold_back(&self, run: &Run, by_atomic: bool) -> Result<()> {
        let folder = self.frame.folder;
        let state = self.state.get().clone();
        let place = state.applied.iter().position(|applied| applied.revision.commit == run.commit);
        let retired = &state.applied[place.unwrap_or(state.applied.len())..];
        let old = Hold::current(folder)?.unwrap_or_default();
        if !by_atomic {
            // Later commits go too, though they changed nothing: applying one would redo the run.
            let commits =
                retired.iter().map(|applied| &applied.revision.commit).chain(&old.commits).chain([&run.commit]);
            let commits = commits.cloned().collect::<BTreeSet<_>>().into_iter().collect();
            Hold { commits, ..Hold::default() }.save(folder)?;
        } else if !run.stand_in {
            old.after_failure_of(&run.commit).save(folder)?;
        }
        let stays = by_atomic && (run.stand_in || retired.iter().any(|applied| applied.proven));
        self.state.update(|state| {
            state.applied.truncate(place.filter(|_| !stays).unwrap_or(usize::MAX));
            state.settle(false);
        })
    }

    /// Gives the number of changes that remain.
    fn undo(&self, log: Log, check: bool) -> Result<usize> {
        let handlers =
            log.actors().filter_map(|actor| serde_json::from_value::<Vec<HandlerId>>(actor.handlers.clone()).ok());
        let handlers: BTreeSet<_> = handlers.flatten().collect();
        if !check {
            self.state.update(|state| state.pending_handlers.extend(handlers.iter().cloned()))?;
            self.watch().begin()?;
        }
        let (mut left, verb) = (BTreeSet::new(), if check { "would undo" } else { "undone" });
        log.undo(check, &mut |Step { actor, subject, verdict }| match verdict {
            // A path speaks for itself, and a program's name does not.
            Verdict::Undone if subject.contains('/') => self.say(&format!("{verb}: {subject}")),
            Verdict::Undone => self.say(&format!("{verb}: {subject}, for {}", actor.task)),
            Verdict::Left(why) if why.starts_with(&subject) => drop(left.insert(format!("{}: {why}", actor.task))),
            Verdict::Left(why) => drop(left.insert(format!("{}: {subject}: {why}", actor.task))),
        })?;
        left.iter().for_each(|step| report::print(&format!("not undone: {step}")));
        if check {
            handlers.iter().for_each(|handler| self.say(&format!("would run the handler '{}'", handler.name)));
        } else {
            log.delete()?;
        }
        Ok(left.len())
    }

    /// Has services load the restored files, by the revision now in force, or else by the one that was `undone`.
    /// Gives the number of handlers that failed.
    fn run_handlers(&self, undone: Option<&Applied>, keys: Option<&KeySources>, record: &mut Record) -> Result<usize> {
        let state = self.state.get().clone();
        let previous = state.applied.last();
        let Some(Applied { job, revision, .. }) = previous.or(undone).filter(|_| !state.pending_handlers.is_empty())
        else {
            return Ok(0);
        };
        let keys = keys.unwrap_or(&job.options.keys).clone();
        // An older job may date from before signatures were required.
        let job = &Job { signers: undone.map_or(&job.signers, |undone| &undone.job.signers).clone(), ..job.clone() };
        let options = Options { handlers_only: true, keys, ..job.options.clone() };
        let loaded = Site::offline(self.frame.folder, job).and_then(|site| Ok((site.load(revision, options)?, site)));
        let (prepared, site) = match loaded {
            Ok(loaded) => loaded,
            Err(error) if error.is(ErrorKind::Interrupted) => return Err(error),
            // The files are back, and the record must say so. The handlers stay pending.
            Err(error) => {
                let error = error.context(format_args!("the handlers of {revision} have not run"));
                report::error(&error);
                record.say(&error.to_string());
                return Ok(1);
            }
        };
        let (summary, notes) =
            RunMemory::new(self, &site, revision, Mode::Unjournaled).run(prepared, self.frame.observer);
        // With no revision in force, no later run could ever run them.
        self.state.update(|state| state.pending_handlers.retain(|_| previous.is_some()))?;
        notes.last_failure.iter().for_each(|failure| record.say(failure));
        // Undoing a first run may well have removed the service that its handler speaks to.
        Ok(usize::from(previous.is_some() && exit::of_summary(&summary) != exit::OK))
    }
}
