//! One task on one host: its loop, its conditions, its retries and its verdict.

use std::time::{Duration, Instant};

use super::effects::learn;
use super::include::Inclusion;
use super::invocation::Invocation;
use super::looping::Loop;
use super::register::{NO_TRACEBACK, Progress};
use super::runner::Runner;
use super::turn::Turn;
use super::view::{Standpoint, View};
use crate::inventory::HostId;
use crate::module::Effect;
use crate::playbook::Task;
use crate::report::{Event, Status, TaskResult};
use crate::system::interrupt;
use crate::value::{Error, ErrorKind, Map, Result, Value};
use crate::vars::Learned;

pub(super) struct Execution<'a> {
    pub runner: &'a Runner<'a>,
    pub task: &'a Task,
    pub name: &'a str,
    pub host: HostId,
    /// In a loop: what the host knows, with what the earlier turns have added.
    learned: Option<Learned>,
    locals: Map,
    latest: Option<Value>,
    /// Whether `latest` is of the current item, and not of the one before.
    noted: bool,
    earlier: Option<Vec<Value>>,
    started: Instant,
}

/// What the runner takes in when a task has finished on a host.
pub(super) struct Finished {
    pub host: HostId,
    pub status: Status,
    pub changed: bool,
    pub ignored: bool,
    pub error: Option<Error>,
    pub result: Value,
    pub registered: Map,
    /// Each with the host that it is for, when that is a delegate.
    pub effects: Vec<(Option<HostId>, Effect)>,
    pub inclusions: Vec<Inclusion>,
    pub topics: Vec<String>,
}

impl<'a> Execution<'a> {
    pub fn new(runner: &'a Runner<'a>, task: &'a Task, name: &'a str, host: HostId) -> Execution<'a> {
        Execution {
            runner,
            task,
            name,
            host,
            learned: None,
            locals: Map::new(),
            latest: None,
            noted: false,
            earlier: None,
            started: Instant::now(),
        }
    }

    fn progress(&self) -> Progress<'_> {
        Progress {
            register: self.task.own("register"),
            latest: self.latest.as_ref(),
            earlier: self.earlier.as_deref(),
            whole: None,
        }
    }

    fn with_view<T>(&self, progress: Progress, look: impl FnOnce(&View) -> T) -> T {
        let at = Standpoint {
            host: Some(self.host),
            stage: Some(&self.runner.stage),
            frame: Some(&self.task.frame),
            origin: self.task.origin,
            task: Some(self.task),
            learned: self.learned.as_ref(),
            locals: Some(&self.locals),
            progress: Some(&progress),
        };
        look(&View::new(&self.runner.world, at))
    }

    fn look<T>(&self, look: impl FnOnce(&View) -> T) -> T {
        self.with_view(self.progress(), look)
    }

    pub fn run(mut self) -> Finished {
        let host = self.runner.world.inventory.name(self.host);
        let _span = tracing::info_span!("task", name = %self.name, %host).entered();
        let mut effects = Vec::new();
        let mut inclusions = Vec::new();
        let mut whole = match self.look(|view| Loop::of(self.task, view)) {
            Ok(Some(items)) => self.run_loop(&items, &mut effects, &mut inclusions),
            Ok(None) => self.turn(),
            // `when` may be there to say that there is nothing to loop over.
            Err(error) => match self.look(|view| view.first_false(self.task.frame.gathered("when"))) {
                Ok(Some(condition)) if error.is(ErrorKind::Undefined) => Turn::skipped_by(condition),
                _ => self.classified(error.into()),
            },
        };
        effects.extend(whole.effects.drain(..).map(|effect| (whole.facts_go_to, effect)));
        inclusions.extend(whole.inclusion.take());
        let result = if self.keeps_results() || whole.error.is_some() { whole.value().into() } else { Value::NULL };
        let registered = self.registered(&result).unwrap_or_else(|error| {
            whole = self.classified(error.into());
            Map::new()
        });
        if inclusions.is_empty() || whole.error.is_some() {
            self.report(&mut whole, None);
        }
        let (status, Turn { changed, ignored, error, topics, .. }) = (whole.status(), whole);
        Finished { host: self.host, status, changed, ignored, error, result, registered, effects, inclusions, topics }
    }

    /// A loop that grows a list would otherwise hold every stage of it.
    fn keeps_results(&self) -> bool {
        let conditions = ["when", "changed_when", "failed_when", "until", "loop_control"]
            .into_iter()
            .filter_map(|keyword| self.task.own(keyword));
        self.task.own("register").is_some()
            || self.runner.rescuable
            || conditions.into_iter().any(|condition| condition.text().contains("_task"))
    }

    fn registered(&self, whole: &Value) -> Result<Map> {
        let progress = Progress { whole: Some(whole), ..self.progress() };
        let value = |name: &Value| match progress.var(&name.text()).unwrap_or_default() {
            _ if self.task.own("register") == Some(name) => Ok(whole.clone()),
            projection => self.with_view(progress, |view| view.render(&projection)),
        };
        progress.names().into_iter().map(|name| Ok((name, value(name)?))).collect()
    }

    fn run_loop(
        &mut self,
        items: &Loop,
        effects: &mut Vec<(Option<HostId>, Effect)>,
        inclusions: &mut Vec<Inclusion>,
    ) -> Turn {
        (self.earlier, self.learned) = (Some(Vec::new()), Some(self.runner.world.learned[self.host].clone()));
        let (mut whole, keeps_results) = (Turn { skipped: true, ..Turn::default() }, self.keeps_results());
        let mut added = std::collections::HashSet::new();
        for index in 0..items.len() {
            self.locals = items.locals(index);
            let mut turn =
                items.pause_before(index).and_then(|()| interrupt::check()).map_or_else(Turn::from, |()| self.turn());
            let label = if turn.no_log {
                "(censored due to no_log)".into()
            } else {
                self.look(|view| items.label(index, view))
            };
            // The inventory does not yet have what the earlier items added.
            if let [Effect::AddHost { name, groups, vars }] = &turn.effects[..] {
                turn.changed &= added.insert((name.clone(), groups.clone(), Value::from(vars.clone())))
                    || self.task.own("changed_when").is_some();
            }
            if keeps_results {
                self.note(&turn);
            }
            for effect in turn.effects.drain(..) {
                self.learned
                    .iter_mut()
                    .filter(|_| turn.facts_go_to.is_none())
                    .for_each(|learned| learn(learned, &effect, self.runner.world.project.files.merge));
                // A variable that is set again replaces its earlier value.
                match (effects.last_mut(), &effect) {
                    (
                        Some((host, Effect::SetVars { vars, cacheable: false })),
                        Effect::SetVars { vars: newer, cacheable: false },
                    ) if *host == turn.facts_go_to => vars.update(newer),
                    _ => effects.push((turn.facts_go_to, effect)),
                }
            }
            let stop = self.holds(self.task.loop_control("break_when")).unwrap_or_else(|error| {
                turn.fail_in("break_when", error);
                turn = self.classified(std::mem::take(&mut turn));
                self.note(&turn);
                Some(true)
            });
            match turn.inclusion.take() {
                Some(inclusion) => {
                    inclusions.push(Inclusion { label: Some(label), locals: self.locals.clone(), ..inclusion })
                }
                None => self.report(&mut turn, Some(&label)),
            }
            whole.absorb(turn);
            if stop == Some(true) || whole.is_interrupted() {
                break;
            }
        }
        let results: Vec<Value> =
            self.earlier.iter().flatten().chain(&self.latest).filter(|_| keeps_results).cloned().collect();
        let message = match whole.status() {
            Status::Skipped if items.len() == 0 => "No items in the list",
            Status::Skipped => "All items skipped",
            Status::Ok | Status::Changed => "All items completed",
            Status::Failed | Status::Unreachable => "One or more items failed",
        };
        whole.fields = crate::map! { "results" => results, "msg" => message, "skipped" => whole.skipped };
        if items.len() == 0 {
            whole.fields.extend(crate::map! { "skipped_reason" => message, "skip_reason" => message });
        }
        whole
    }

    /// Makes `turn` the newest result. In a loop, a result of the same item is replaced, and one of the item before is kept.
    fn note(&mut self, turn: &Turn) {
        let mut value = turn.value();
        value.update(&self.locals);
        let previous = self.latest.replace(value.into());
        if !std::mem::replace(&mut self.noted, true) {
            self.earlier.iter_mut().for_each(|earlier| earlier.extend(previous.clone()));
        }
    }

    /// Whether all the conditions hold; nothing when there are none.
    fn holds(&self, conditions: Option<&Value>) -> Result<Option<bool>> {
        let conditions = conditions.map(Value::one_or_many).filter(|conditions| !conditions.is_empty());
        conditions.map(|conditions| self.look(|view| Ok(view.first_false(conditions)?.is_none()))).transpose()
    }

    fn turn(&mut self) -> Turn {
        self.noted = false;
        let turn = match self.look(|view| view.first_false(self.task.frame.gathered("when"))) {
            Ok(Some(condition)) => Turn::skipped_by(condition),
            Ok(None) => self.attempts().unwrap_or_else(Turn::from),
            Err(error) => error.into(),
        };
        self.classified(turn)
    }

    /// Adds whether the result may be shown, and whether its failure counts.
    fn classified(&self, mut turn: Turn) -> Turn {
        let ignoring = match turn.status() {
            Status::Failed if !turn.is_interrupted() => Some("ignore_errors"),
            Status::Unreachable => Some("ignore_unreachable"),
            _ => None,
        };
        self.look(|view| {
            if let Some(error) = turn.error.take_if(|error| error.is(ErrorKind::Undefined) && error.hint.is_none()) {
                turn.error = Some(error.hint("define it, or give it a `| default(...)`"));
            }
            // Where `no_log` cannot be rendered, nothing is shown.
            turn.no_log = view.no_log().unwrap_or(true);
            turn.ignored = ignoring.is_some_and(|keyword| matches!(view.flag(keyword), Ok(Some(true))));
        });
        turn
    }

    fn attempts(&mut self) -> Result<Turn> {
        let until = self.task.own("until");
        let (retries, delay) = self.look(|view| Ok::<_, Error>((view.number("retries")?, view.number("delay")?)))?;
        let retries = retries.or(until.map(|_| 3.0)).map_or(0, |retries| retries.max(0.0) as i64);
        let mut attempt = 0;
        loop {
            attempt += 1;
            let mut turn = self.look(|view| Invocation::new(self, view).run())?;
            if retries > 0 {
                turn.fields.set("attempts", attempt);
            }
            if matches!(turn.status(), Status::Unreachable)
                || turn.is_interrupted()
                || turn.error.as_ref().is_some_and(|error| error.is(ErrorKind::TimedOut))
            {
                return Ok(turn);
            }
            self.judge(&mut turn);
            if retries == 0 || self.runner.is_rehearsal(self.task) || self.holds(until)?.unwrap_or(turn.error.is_none())
            {
                return Ok(turn);
            } else if attempt > retries {
                turn.fields.set("attempts", retries);
                // `failed_when` has the last word.
                if self.task.own("failed_when").is_none() {
                    turn.error.get_or_insert_with(|| {
                        Error::new(format!("the `until` condition was still false after {retries} retries"))
                    });
                }
                return Ok(turn);
            }
            let host = self.runner.world.inventory.name(self.host);
            self.runner.observer.notice(&Event::Retrying { host, task: self.name, left: retries - attempt + 1 });
            interrupt::sleep(Duration::from_secs_f64(delay.unwrap_or(5.0).max(0.0)))?;
        }
    }

    /// Applies `changed_when` and `failed_when`, which see the result and the facts that came with it.
    fn judge(&mut self, turn: &mut Turn) {
        if !["changed_when", "failed_when", "until"].iter().any(|keyword| self.task.own(keyword).is_some()) {
            return;
        }
        let learned = self.learned.get_or_insert_with(|| self.runner.world.learned[self.host].clone());
        turn.effects.iter().for_each(|effect| learn(learned, effect, self.runner.world.project.files.merge));
        self.note(turn);
        for keyword in if turn.skipped { &[][..] } else { &["changed_when", "failed_when"] } {
            let verdict = match self.holds(self.task.own(keyword)) {
                Ok(Some(verdict)) => verdict,
                Ok(None) => continue,
                Err(error) => {
                    turn.fail_in(keyword, error);
                    return self.note(turn);
                }
            };
            if *keyword == "changed_when" {
                turn.changed = verdict;
            } else {
                turn.fields.set("failed_when_result", verdict);
                turn.fields.extend(
                    turn.error.as_ref().map(|_| ("failed_when_suppressed_exception".into(), NO_TRACEBACK.into())),
                );
                turn.error = verdict
                    .then(|| turn.error.take().unwrap_or_else(|| Error::new("its `failed_when` condition is true")));
            }
            self.note(turn);
        }
    }

    pub fn report_skipped(&self, condition: &Value) {
        self.report(&mut Turn::skipped_by(condition), None);
    }

    /// For a fault that the runner met on the task's behalf. Returns the result.
    pub fn report_failed(&self, error: Error) -> Value {
        let mut turn = Turn::from(error);
        self.report(&mut turn, None);
        turn.value().into()
    }

    fn report(&self, turn: &mut Turn, label: Option<&str>) {
        let (runner, task) = (self.runner, self.task);
        if runner.is_rehearsal(task) {
            return;
        }
        let (fields, error) = turn.printable(runner.world.options.verbosity > 0);
        let diffs = std::mem::take(&mut turn.diffs);
        let result = TaskResult {
            host: runner.world.inventory.name(self.host).into(),
            delegate: turn.delegate.clone(),
            task: self.name.into(),
            module: task.action.name().into(),
            origin: task.origin,
            tags: runner.stage.tags(&runner.world, task).unwrap_or_default(),
            status: turn.status(),
            ignored: turn.ignored,
            external: turn.external,
            looped: self.earlier.is_some(),
            unprovable: turn.unprovable,
            unknown: turn.unknown,
            fields,
            error: error.map(|error| error.at(task.origin)),
            diffs: if turn.no_log { Vec::new() } else { diffs },
            duration: self.started.elapsed(),
        };
        runner.observer.notice(&label.map_or(Event::Result(&result), |label| Event::Item(&result, label)));
    }
}
