//! Taking a run back: by `haler rollback`, by `--atomic`, or after a kill.

use std::collections::BTreeSet;

use super::job::{Purpose, Workspace};
use super::memory::{Mode, RunMemory};
use super::session::{Session, TIME_TO_TIDY};
use super::state::{Applied, State};
use super::{Frame, Hold, Kind, Outcome, Record};
use crate::change::undo::{Log, Run, Step, Undoer, Verdict};
use crate::report::{self, exit};
use crate::run::Options;
use crate::secrets::KeySources;
use crate::system::interrupt;
use crate::value::{Error, ErrorKind, Result};

pub struct Rollback {
    pub check: bool,
    pub extent: Extent,
    /// Give up on what an earlier rollback left, and go on to the run before.
    pub skip: bool,
    /// In place of the keys that the run was given.
    pub keys: Option<KeySources>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// The last pull that changed something.
    Pull,
    /// That pull, and those before it of the same commit.
    Release,
}

impl Rollback {
    pub fn run(&self, frame: Frame) -> Record {
        frame.with_session(if self.check { Kind::Check } else { Kind::Rollback }, |session, record| {
            let logs = self.choose(session)?;
            let Some(run) = logs.first().map(|log| log.run.clone()) else {
                record.end(Outcome::RolledBack, exit::OK);
                return Ok(());
            };
            let earlier = Log::newest_first(&session.journals()).nth(logs.len() + usize::from(self.skip && self.check));
            let has_earlier_pull =
                earlier.transpose()?.is_some_and(|log| log.run.commit == run.commit && !log.was_attempted());
            let withdraws = self.extent == Extent::Release && !run.commit.is_empty() || withdraws_release(&logs[0]);
            let undone =
                session.state.get().applied.iter().rfind(|applied| applied.revision.commit == run.commit).cloned();
            let mut state = session.state.get().clone();
            if withdraws {
                record.rejected = Some(run.commit.clone());
                retire(&mut state, &run.commit);
            }
            let mut left = 0;
            for log in logs {
                let verb = if self.check { "Would undo" } else { "Undoing" };
                session.say(&format!("{verb} the run of {:.10} from {:.0}", log.run.commit, log.run.started));
                left += if self.check {
                    session.preview_undo(&log)?
                } else {
                    session.undo(log, Undoer::Rollback, withdraws)?
                };
            }
            if !self.check {
                left += session.run_handlers(undone.as_ref(), self.keys.as_ref(), record)?;
                if let Some(applied) = state.applied.last() {
                    record.about(&applied.revision);
                }
            }
            if withdraws && has_earlier_pull {
                report::warn(
                    "an earlier pull of this commit has made changes too; `haler rollback` again undoes those",
                );
            }
            self.say_what_follows(session, &state, withdraws)?;
            record.findings.insert("not_undone".into(), left);
            match left {
                0 => record.end(Outcome::RolledBack, exit::OK),
                _ => record.end(Outcome::PartlyUndone, exit::DIFFERENT),
            }
            Ok(())
        })
    }

    /// The journals to undo, newest first. There are none only if the last has just been skipped.
    fn choose(&self, session: &Session) -> Result<Vec<Log>> {
        let mut logs = Log::newest_first(&session.journals());
        if self.skip {
            let Some(attempted) = logs.next().transpose()?.filter(|log| log.was_attempted()) else {
                let error = Error::of(ErrorKind::Usage, "no rollback has left anything to skip");
                return Err(error.hint("leave out --skip"));
            };
            let verb = if self.check { "Would give" } else { "Giving" };
            session.say(&format!(
                "{verb} up on what remains of the run of {:.10}",
                attempted.run.commit
            ));
            if !self.check {
                attempted.delete()?;
            }
        }
        let mut chosen = Vec::from_iter(logs.next().transpose()?);
        if chosen.is_empty() && !self.skip {
            let hint = "a journal is kept for 30 days, for each pull that changed something";
            return Err(Error::new("there is no run to undo").hint(hint));
        }
        while self.extent == Extent::Release
            && let Some(earlier) = logs
                .next()
                .transpose()?
                .filter(|log| log.run.commit == chosen[0].run.commit)
        {
            chosen.push(earlier);
        }
        Ok(chosen)
    }

    /// `state` is as the rollback leaves it.
    fn say_what_follows(&self, session: &Session, state: &State, withdraws: bool) -> Result<()> {
        let hold = Hold::current(session.frame.folder)?;
        if let Some(hold) = hold.as_ref()
            && !self.check
        {
            session.say(&format!("Held back: {hold}"));
        }
        let verb = if self.check { "would" } else { "will" };
        session.say(&match state.applied.last().map(|applied| &applied.revision) {
            Some(revision) if withdraws || hold.is_some() => format!("The node {verb} follow {revision}"),
            Some(revision) => format!(
                "The node {verb} still follow {revision}, so the next pull makes its changes again. \
                 `haler pause` stops that, and `haler rollback --release` withdraws the release"
            ),
            None => format!("The node {verb} follow no release until there is a new commit"),
        });
        Ok(())
    }
}

/// Whether undoing this run takes its commit out of force: not if it only corrected drift, nor a second time.
fn withdraws_release(log: &Log) -> bool {
    !log.run.is_correction && !log.was_attempted() && !log.run.commit.is_empty()
}

/// Takes the commit out of force, with those that came after it. Gives them all.
fn retire(state: &mut State, commit: &str) -> Vec<Applied> {
    let place = state
        .applied
        .iter()
        .position(|applied| applied.revision.commit == commit);
    state
        .applied
        .split_off(place.unwrap_or(state.applied.len()))
}

impl Session<'_> {
    /// Finishes an undo that a kill prevented or cut short. The run that follows sees to the handlers.
    pub(super) fn recover(&self, record: &mut Record) -> Result<()> {
        let Some((log, undoer)) = Log::pending(&self.journals())? else {
            return Ok(());
        };
        let note = format!(
            "the run of {:.10} was cut short, and has been undone",
            log.run.commit
        );
        let withdraws = withdraws_release(&log);
        let left = self.undo(log, undoer, withdraws)?;
        let note = if left == 0 { note } else { note + " in part" };
        report::warn(&note);
        record.say(&note);
        record.findings.insert("not_undone".into(), left);
        Ok(())
    }

    /// `--atomic`, after a run that failed. The record keeps the failure's exit code.
    pub(super) fn undo_at_once(
        &self,
        run: &Run,
        log: Option<Log>,
        record: &mut Record,
    ) -> Result<()> {
        interrupt::clear();
        interrupt::arm(Some(TIME_TO_TIDY));
        let undone = self.state.get().applied.last().cloned();
        let Some(log) = log else {
            return self.hold_back(run, Undoer::Atomic);
        };
        report::print(&format!(
            "Undoing the run of {:.10}, since it is --atomic",
            run.commit
        ));
        let left = self.undo(log, Undoer::Atomic, true)?
            + self.run_handlers(undone.as_ref(), None, record)?;
        record.say(if left == 0 {
            "the run has been undone"
        } else {
            "the run has been undone in part"
        });
        record.findings.insert("not_undone".into(), left);
        Ok(())
    }

    /// Takes the run's commit out of force, and keeps pulls from applying it again.
    fn hold_back(&self, run: &Run, undoer: Undoer) -> Result<()> {
        let folder = self.frame.folder;
        let old = Hold::current(folder)?.unwrap_or_default();
        let retired = retire(&mut self.state.get().clone(), &run.commit);
        match undoer {
            Undoer::Rollback => Hold {
                commits: self.commits_to_hold(&run.commit)?,
                ..Hold::default()
            }
            .save(folder)?,
            Undoer::Atomic if run.stand_in || retired.iter().any(|applied| applied.proven) => {
                return Ok(());
            }
            Undoer::Atomic => old.after_failure_of(&run.commit).save(folder)?,
        }
        self.retire(&run.commit)
    }

    /// Later commits go too, though they may have changed nothing: applying one would redo the run.
    pub(super) fn commits_to_hold(&self, commit: &str) -> Result<Vec<String>> {
        let retired = retire(&mut self.state.get().clone(), commit)
            .into_iter()
            .map(|applied| applied.revision.commit);
        let held = Hold::current(self.frame.folder)?
            .unwrap_or_default()
            .commits;
        Ok(retired
            .chain(held)
            .chain([commit.into()])
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect())
    }

    pub(super) fn retire(&self, commit: &str) -> Result<()> {
        self.state.update(|state| drop(retire(state, commit)))
    }

    /// Gives the number of changes that remain. The journal stays while any of them can be tried again.
    fn undo(&self, log: Log, undoer: Undoer, withdraws: bool) -> Result<usize> {
        log.begin_undo(undoer)?;
        let hold_back = || {
            if withdraws {
                self.hold_back(&log.run, undoer)
            } else {
                Ok(())
            }
        };
        let must_hold_later = match hold_back() {
            Err(error) if !error.is_disk_full() => return Err(error),
            held => held.is_err(),
        };
        self.state.update(|state| {
            state.settle(false);
            state
                .pending_handlers
                .extend(log.actors().flat_map(|actor| actor.handlers.clone()));
        })?;
        let mut remains = Remains::default();
        let mut watch = |step: Step| {
            self.note_undone(&step);
            remains.take(step, |line| self.say(&format!("undone: {line}")));
        };
        self.watch().explaining(|| log.undo(false, &mut watch))?;
        if must_hold_later {
            hold_back()?;
        }
        let count = remains.print();
        if remains.can_be_retried {
            self.say("The journal is kept: `haler rollback` tries again, and `haler rollback --skip` goes on to the run before");
            log.keep_rest()?;
        } else {
            log.delete()?;
        }
        Ok(count)
    }

    fn preview_undo(&self, log: &Log) -> Result<usize> {
        let mut remains = Remains::default();
        log.undo(true, &mut |step| {
            remains.take(step, |line| self.say(&format!("would undo: {line}")))
        })?;
        let count = remains.print();
        for handler in log
            .actors()
            .flat_map(|actor| actor.handlers.clone())
            .collect::<BTreeSet<_>>()
        {
            self.say(&format!("would run the handler '{}'", handler.name));
        }
        Ok(count)
    }

    /// Has services load the restored files, by the revision now in force. A handler that only the `undone` revision
    /// has runs by that one. Gives the number of revisions whose handlers failed.
    pub(super) fn run_handlers(
        &self,
        undone: Option<&Applied>,
        keys: Option<&KeySources>,
        record: &mut Record,
    ) -> Result<usize> {
        let in_force = self.state.get().applied.last().cloned();
        // An older job may date from before signatures were required.
        let in_force = in_force.map(|mut applied| {
            applied.job.signers = undone.map_or(applied.job.signers.clone(), |undone| {
                undone.job.signers.clone()
            });
            applied
        });
        if let Some(applied) = &in_force
            && !self.run_handlers_of(applied, keys, record)?
        {
            return Ok(1);
        }
        let is_other = |undone: &&Applied| {
            in_force
                .as_ref()
                .is_none_or(|applied| applied.revision != undone.revision)
        };
        if let Some(undone) = undone.filter(is_other)
            && !self.state.get().pending_handlers.is_empty()
        {
            // The undo may well have removed the service that such a handler speaks to, and no later run has it.
            self.run_handlers_of(undone, keys, record)?;
            let own = &undone.job.options.playbooks;
            self.state.update(
                |State {
                     pending_handlers,
                     playbooks_of_plays,
                     ..
                 }| {
                    pending_handlers.retain(|handler| {
                        playbooks_of_plays
                            .get(&handler.play)
                            .is_some_and(|others| others != own)
                    });
                },
            )?;
            if let Some(Applied { job, revision, .. }) = &in_force {
                let workspace =
                    Workspace::offline(self.frame.folder, job, Purpose::Apply { clean: false })?;
                workspace
                    .source
                    .check_out(revision, workspace.checkout(revision))?;
            }
        }
        Ok(0)
    }

    /// Says whether all went well. A handler that the revision lacks stays pending.
    fn run_handlers_of(
        &self,
        applied: &Applied,
        keys: Option<&KeySources>,
        record: &mut Record,
    ) -> Result<bool> {
        if self.state.get().pending_handlers.is_empty() {
            return Ok(true);
        }
        let Applied { job, revision, .. } = applied;
        let keys = keys.unwrap_or(&job.options.keys).clone();
        let options = Options {
            handlers_only: true,
            keys,
            ..job.options.clone()
        };
        let workspace = Workspace::offline(self.frame.folder, job, Purpose::Apply { clean: false });
        let (prepared, workspace) = match workspace
            .and_then(|workspace| Ok((workspace.load(revision, options)?, workspace)))
        {
            Ok(loaded) => loaded,
            Err(error) if error.is(ErrorKind::Interrupted) => return Err(error),
            // The files are back, and the record must say so. The handlers stay pending.
            Err(error) => {
                let error = error.context(format_args!("the handlers of {revision} have not run"));
                report::error(&error);
                record.say(&error.to_string());
                return Ok(false);
            }
        };
        let (summary, notes) = RunMemory::new(self, &workspace, revision, Mode::AfterUndo)
            .run(prepared, self.frame.observer);
        if let Some(failure) = &notes.last_failure {
            record.say(failure);
        }
        Ok(exit::of_summary(&summary) == exit::OK)
    }
}

/// What an undo leaves.
#[derive(Default)]
struct Remains {
    lines: BTreeSet<String>,
    can_be_retried: bool,
}

impl Remains {
    /// A step that is undone goes to `say` at once. The others are listed at the end.
    fn take(
        &mut self,
        Step {
            actor,
            subject,
            verdict,
        }: Step,
        say: impl Fn(&str),
    ) {
        self.can_be_retried |= matches!(verdict, Verdict::Left(_));
        match verdict {
            // A path speaks for itself.
            Verdict::Undone if subject.starts_with('/') => say(&subject),
            Verdict::Undone => say(&format!("{subject}, for {}", actor.task)),
            Verdict::Left(why) | Verdict::Impossible(why) => {
                let named = if why.starts_with(&subject) {
                    ""
                } else {
                    &subject
                };
                let parts: Vec<&str> = [&actor.task, named, &why]
                    .into_iter()
                    .filter(|part| !part.is_empty())
                    .collect();
                self.lines.insert(parts.join(": "));
            }
        }
    }

    fn print(&self) -> usize {
        for line in &self.lines {
            report::print(&format!("not undone: {line}"));
        }
        self.lines.len()
    }
}
