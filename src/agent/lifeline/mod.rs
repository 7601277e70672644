//! Making sure that a run has not cut the node off from its source, and undoing what did.
//!
//! A run's journal is marked as unconfirmed until the source has answered after it. So a kill, a reboot or an outage
//! at the wrong moment only puts the check off until the next pull starts.

mod footing;
mod probe;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

pub use probe::Probe;

use super::session::{Session, TIME_TO_TIDY};
use super::{Hold, Pull, Record};
use crate::change::Intent;
use crate::change::undo::{Actor, Listed, Log, Run, Trial, Writer};
use crate::report;
use crate::system::{Host, interrupt, own};
use crate::value::{Error, ErrorKind, Result};

/// The most that one probe waits, and the least, where `--fetch-timeout` allows as much.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const SHORTEST_WAIT: Duration = Duration::from_secs(5);
/// So many tasks are tried one by one. After those, each group is twice as large as the one before.
const SINGLE_TASKS: usize = 4;
const MOST_SUSPECTS: usize = 10;
const BY_A_PROGRAM: &str = "a command or script";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Reachable,
    /// It is reachable again, now that part of a run has been undone.
    Restored,
    /// No undo helps, so the server is down. The changes have been put back.
    Away,
}

pub(super) struct Lifeline<'a> {
    pub pull: &'a Pull,
    pub session: &'a Session<'a>,
}

/// The changes of one task, last first.
struct Task<'a> {
    log: &'a Log,
    changes: Vec<Listed<'a>>,
}

impl Task<'_> {
    /// A task with handlers has those to tell its services.
    fn services_that_have_loaded_it(&self) -> BTreeSet<&'static str> {
        let mut services = BTreeSet::new();
        for change in self
            .changes
            .iter()
            .filter(|change| change.actor.handlers.is_empty())
        {
            let service = footing::service_of(&change.subject);
            services
                .extend(service.filter(|service| footing::has_loaded(service, &change.subject)));
        }
        services
    }

    /// Whether it has changed a file of a service that the other task has switched.
    fn is_loaded_by(&self, other: &Task) -> bool {
        let mut services = self
            .changes
            .iter()
            .filter_map(|change| footing::service_of(&change.subject));
        services.any(|name| {
            other
                .changes
                .iter()
                .any(|change| change.is_setting() && change.subject.contains(name))
        })
    }
}

impl Lifeline<'_> {
    /// Journals of the node's footing, as it was before the first program of each unconfirmed run.
    fn footings(&self) -> PathBuf {
        self.session.frame.folder.file("lifeline/footing")
    }

    /// The journal of a trial, by which what it has undone is put back.
    fn redo(&self) -> PathBuf {
        self.session.frame.folder.file("lifeline/redo")
    }

    pub fn is_unconfirmed(&self) -> bool {
        self.footings().exists() || Log::has_unconfirmed(&self.session.journals())
    }

    /// The source has answered.
    pub fn confirm(&self) -> Result<()> {
        Log::confirm(&self.session.journals())?;
        own::remove(&self.session.frame.folder.file("lifeline"))?;
        self.session.state.update(|state| state.lifeline_trials = 0)
    }

    /// A command has no undo of its own, so what it could cut the node off with is recorded before the first one.
    pub fn record_footing(&self, run: &Run) {
        let mut writer = Writer::new(
            &self.footings(),
            Run {
                atomic: false,
                ..run.clone()
            },
        );
        let actor = Actor {
            task: BY_A_PROGRAM.into(),
            ..Actor::default()
        };
        let intent = Intent::Action {
            what: "",
            undo: &footing::way_back(self.pull),
        };
        if let Err(error) = writer
            .before(&actor, Host::local(), intent, &Default::default())
            .and_then(|_| writer.finish())
        {
            report::warn(&error.to_string());
        }
    }

    /// On a node's first pull, closing the network may be meant.
    pub fn report_only(&self, record: &mut Record) -> Result<()> {
        if let Some(fault) = self.fault(LONGEST_WAIT, self.pull.config.is_broken())? {
            let note = format!(
                "the next pull will not work: {fault}; nothing is undone, since this is the node's first"
            );
            report::warn(&note);
            record.say(&note);
            record.is_cut_off = true;
        }
        Ok(())
    }

    /// Why the next pull would not work; `None` if it would.
    fn fault(&self, wait: Duration, may_use_working_config: bool) -> Result<Option<Error>> {
        let allowed = self.pull.access.timeout;
        match Probe::send(
            self.pull,
            if allowed.is_zero() {
                wait
            } else {
                wait.min(allowed)
            },
            may_use_working_config,
        ) {
            Err(error) if error.is(ErrorKind::Interrupted) => Err(error),
            sent => Ok(sent.err()),
        }
    }

    /// Probes, and if that fails looks for the changes that are to blame. `answered_in` is how long this pull's own
    /// fetch took. It is `None` for the check of an earlier pull's changes.
    pub fn check(&self, answered_in: Option<Duration>, record: &mut Record) -> Result<Verdict> {
        let session = self.session;
        interrupt::arm(Some(TIME_TO_TIDY));
        let verdict = self.find_cause(answered_in, record);
        // The run that follows has its full time.
        interrupt::arm(session.frame.deadline);
        verdict
    }

    fn find_cause(&self, answered_in: Option<Duration>, record: &mut Record) -> Result<Verdict> {
        let session = self.session;
        let wait = answered_in.map_or(SHORTEST_WAIT * 2, |time| {
            (time * 4).clamp(SHORTEST_WAIT, LONGEST_WAIT)
        });
        session
            .watch()
            .explaining(|| Trial::put_back(&self.redo()))?;
        // A config that was broken before this pull's own run is not that run's doing.
        let is_lenient = answered_in.is_some() && self.pull.config.is_broken();
        let Some(fault) = self.fault(LONGEST_WAIT, is_lenient)? else {
            return Ok(Verdict::Reachable);
        };
        report::warn(&format!(
            "the next pull would not work: {fault}; trying without the last changes"
        ));
        let trials = session.state.update(|state| {
            state.lifeline_trials += 1;
            state.lifeline_trials
        })?;
        let logs = Log::unconfirmed(&session.journals())?;
        let footings = Log::sealed(&self.footings())?;
        let (suspects, others): (Vec<_>, Vec<_>) = logs
            .iter()
            .flat_map(tasks)
            .partition(|task| self.is_suspect(task));
        let mut stages = vec![suspects, footings.iter().flat_map(tasks).collect()];
        // In a long outage, services are not disturbed at every pull.
        if trials.is_power_of_two() {
            stages.push(others);
        }
        let mut trial = Trial::new(&self.redo());
        let mut reloaded = BTreeSet::new();
        for group in stages.iter().flat_map(|stage| groups(stage)) {
            let mut undone = self.try_without(group, &mut trial, &mut reloaded, record)?;
            if !undone.is_empty() && self.fault(wait, is_lenient)?.is_none() {
                // Stopping a service has helped, and its next start would load the same files.
                for task in stages[0]
                    .iter()
                    .filter(|task| group.iter().any(|blamed| task.is_loaded_by(blamed)))
                {
                    undone.extend(self.try_without(
                        std::slice::from_ref(task),
                        &mut trial,
                        &mut reloaded,
                        record,
                    )?);
                }
                trial.keep()?;
                return self
                    .blame(&undone, &fault, record)
                    .map(|()| Verdict::Restored);
            }
        }
        let handlers = trial
            .actors()
            .flat_map(|actor| actor.handlers.clone())
            .collect::<Vec<_>>();
        session.watch().explaining(|| trial.abandon())?;
        session.forget_undone();
        for table in reloaded {
            footing::reload(table);
        }
        session
            .state
            .update(|state| state.pending_handlers.extend(handlers))?;
        session.run_handlers(None, None, record)?;
        let note = format!(
            "the source does not answer, with or without the last changes, so they stand: {fault}"
        );
        report::warn(&note);
        record.say(&note);
        record.is_cut_off = true;
        Ok(Verdict::Away)
    }

    fn is_suspect(&self, task: &Task) -> bool {
        task.changes
            .iter()
            .any(|change| footing::is_suspect(self.pull, &change.subject))
    }

    /// Undoes the tasks and runs their handlers. Gives those of which anything was undone.
    fn try_without<'t, 'l>(
        &self,
        group: &'t [Task<'l>],
        trial: &mut Trial<'l>,
        reloaded: &mut BTreeSet<&'static str>,
        record: &mut Record,
    ) -> Result<Vec<(&'t Task<'l>, String)>> {
        let session = self.session;
        let mut undone = Vec::new();
        for task in group {
            let loaded = task.services_that_have_loaded_it();
            let mut subjects = Vec::new();
            for change in &task.changes {
                for step in session
                    .watch()
                    .explaining(|| trial.undo(task.log, change))?
                {
                    session.say(&format!(
                        "undone: {}, for {}",
                        step.subject, step.actor.task
                    ));
                    session.note_undone(&step);
                    session.state.update(|state| {
                        state.pending_handlers.extend(step.actor.handlers.clone())
                    })?;
                    subjects.push(step.subject);
                }
            }
            if !subjects.is_empty() {
                for service in loaded {
                    footing::reload(service);
                    reloaded.insert(service);
                }
            }
            match task
                .changes
                .first()
                .map(|change| change.actor.task.as_str())
            {
                _ if subjects.is_empty() => {}
                Some(BY_A_PROGRAM) => undone.push((
                    task,
                    format!("{BY_A_PROGRAM} that changed {}", subjects.join(", ")),
                )),
                name => undone.push((task, name.unwrap_or_default().into())),
            }
        }
        if !undone.is_empty() {
            session.run_handlers(None, None, record)?;
        }
        Ok(undone)
    }

    /// Names the tasks, and holds back the release that brought them. A correction has no release to hold.
    fn blame(&self, undone: &[(&Task, String)], fault: &Error, record: &mut Record) -> Result<()> {
        let session = self.session;
        record.suspects = undone
            .iter()
            .take(MOST_SUSPECTS)
            .map(|(_, name)| name.clone())
            .collect();
        let note = format!(
            "undid {}, which cut the node off from its source ({fault})",
            record.suspects.join(", ")
        );
        report::error(
            &Error::new(&note).hint("mend it in a new commit; pass --no-lifeline if it is meant"),
        );
        record.say(&note);
        session.state.update(|state| state.settle(false))?;
        let mut runs = undone.iter().map(|(task, _)| &task.log.run);
        if let Some(run) = runs.rfind(|run| !run.is_correction && !run.stand_in) {
            let commits = session.commits_to_hold(&run.commit)?;
            Hold {
                commits,
                suspects: record.suspects.clone(),
                ..Hold::default()
            }
            .save(session.frame.folder)?;
            session.retire(&run.commit)?;
        }
        self.confirm()
    }
}

/// The tasks of a run that can be undone, last first.
fn tasks(log: &Log) -> Vec<Task<'_>> {
    let mut tasks: Vec<Task> = Vec::new();
    for change in log.changes().rev() {
        match tasks
            .last_mut()
            .filter(|task| task.changes[0].actor.task == change.actor.task)
        {
            Some(task) => task.changes.push(change),
            None => tasks.push(Task {
                log,
                changes: vec![change],
            }),
        }
    }
    tasks
}

fn groups<'t, 'l>(mut tasks: &'t [Task<'l>]) -> Vec<&'t [Task<'l>]> {
    let mut groups = Vec::new();
    while !tasks.is_empty() {
        let size = 1 << (groups.len() + 1).saturating_sub(SINGLE_TASKS);
        let (group, rest) = tasks.split_at(tasks.len().min(size));
        groups.push(group);
        tasks = rest;
    }
    groups
}
