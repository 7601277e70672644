//! One task on one host: its loop, its conditions, its retries and its verdict.

use std::time::{Duration, Instant};

use super::invocation::Invocation;
use super::looping::Loop;
use super::{Concluded, Services, TaskRequest, learn};
use crate::inventory::HostId;
use crate::module::Effect;
use crate::playbook::{Keyword, Task};
use crate::report::diagnostics::silence_if;
use crate::report::{Event, Status, TaskResult};
use crate::run::item_result::{Inclusion, ItemResult};
use crate::run::memory::TaskRecord;
use crate::run::scope::register::{NO_TRACEBACK, Progress};
use crate::run::scope::{Position, View};
use crate::system::interrupt;
use crate::value::{Error, ErrorKind, Map, Result, Value};
use crate::vars::Learned;

pub(super) struct Execution<'a> {
    pub services: &'a Services<'a, 'a>,
    pub request: TaskRequest<'a>,
    pub record: &'a dyn TaskRecord,
    pub task: &'a Task,
    pub name: &'a str,
    pub host: HostId,
    /// In a loop: what the host knows, with what the earlier items have added.
    learned: Option<Learned>,
    locals: Map,
    latest: Option<Value>,
    /// Whether `latest` is of the current item, and not of the one before.
    noted: bool,
    earlier: Option<Vec<Value>>,
    started: Instant,
}

impl<'a> Execution<'a> {
    pub fn new(
        services: &'a Services<'a, 'a>,
        request: TaskRequest<'a>,
        record: &'a dyn TaskRecord,
    ) -> Execution<'a> {
        let TaskRequest {
            task, name, host, ..
        } = request;
        Execution {
            services,
            request,
            record,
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
            register: self.task.own(Keyword::Register),
            latest: self.latest.as_ref(),
            earlier: self.earlier.as_deref(),
            whole: None,
        }
    }

    fn with_view<T>(&self, progress: Progress, look: impl FnOnce(&View) -> T) -> T {
        let at = Position {
            host: Some(self.host),
            stage: Some(self.services.play),
            frame: Some(&self.task.frame),
            origin: self.task.origin,
            task: Some(self.task),
            learned: self.learned.as_ref(),
            locals: Some(&self.locals),
            progress: Some(&progress),
        };
        look(&View::new(self.services.world, at))
    }

    fn look<T>(&self, look: impl FnOnce(&View) -> T) -> T {
        self.with_view(self.progress(), look)
    }

    pub fn run(mut self) -> Concluded {
        // Its loop, conditions and arguments may run lookups.
        let _silence = silence_if(|| self.look(|view| view.no_log().unwrap_or(true)));
        let mut effects = Vec::new();
        let mut inclusions = Vec::new();
        let mut whole = match self.look(|view| Loop::of(self.task, view)) {
            Ok(Some(items)) => self.run_loop(&items, &mut effects, &mut inclusions),
            Ok(None) => self.run_item(),
            // `when` may be there to say that there is nothing to loop over.
            Err(error) => {
                match self.look(|view| view.first_false(self.task.frame.gathered(Keyword::When))) {
                    Ok(Some(condition)) if error.is(ErrorKind::Undefined) => {
                        ItemResult::skipped_by(condition)
                    }
                    _ => self.classified(error.into()),
                }
            }
        };
        effects.extend(
            whole
                .effects
                .drain(..)
                .map(|effect| (whole.facts_go_to, effect)),
        );
        inclusions.extend(whole.inclusion.take());
        let result = if self.is_result_read() || whole.error.is_some() {
            whole.value().into()
        } else {
            Value::NULL
        };
        let registered = self.registered(&result).unwrap_or_else(|error| {
            whole = self.classified(error.into());
            Map::new()
        });
        if whole.error.is_some() {
            // A task that fails sets nothing, even where the failure is ignored.
            effects.retain(|(_, effect)| matches!(effect, Effect::Reboot(_)));
        }
        if inclusions.is_empty() || whole.error.is_some() {
            self.report(&mut whole, None);
        }
        Concluded {
            whole,
            result,
            registered,
            effects,
            inclusions,
        }
    }

    /// Whether anything can look at the result. If not, a module spares itself the costly return values, and a loop
    /// that grows a list does not hold every stage of it.
    pub fn is_result_read(&self) -> bool {
        let conditions = [
            Keyword::When,
            Keyword::ChangedWhen,
            Keyword::FailedWhen,
            Keyword::Until,
            Keyword::LoopControl,
        ];
        let mut conditions = conditions
            .into_iter()
            .filter_map(|keyword| self.task.own(keyword));
        self.task.own(Keyword::Register).is_some()
            || self.request.is_rescuable
            || self.services.world.options.verbosity > 0
            || self.services.world.has_callbacks
            || conditions.any(|condition| condition.text().contains("_task"))
    }

    fn registered(&self, whole: &Value) -> Result<Map> {
        let progress = Progress {
            whole: Some(whole),
            ..self.progress()
        };
        let value = |name: &Value| match progress.var(&name.text()).unwrap_or_default() {
            _ if self.task.own(Keyword::Register) == Some(name) => Ok(whole.clone()),
            projection => self.with_view(progress, |view| view.render(&projection)),
        };
        progress
            .names()
            .into_iter()
            .map(|name| Ok((name, value(name)?)))
            .collect()
    }

    fn run_loop(
        &mut self,
        items: &Loop,
        effects: &mut Vec<(Option<HostId>, Effect)>,
        inclusions: &mut Vec<Inclusion>,
    ) -> ItemResult {
        self.earlier = Some(Vec::new());
        self.learned = Some(self.services.world.learned[self.host].clone());
        let mut whole = ItemResult {
            skipped: true,
            ..ItemResult::default()
        };
        let keeps_results = self.is_result_read();
        let mut added = std::collections::HashSet::new();
        for index in 0..items.len() {
            self.locals = items.locals(index);
            let mut item = items
                .pause_before(index)
                .and_then(|()| interrupt::check())
                .map_or_else(ItemResult::from, |()| self.run_item());
            let label = if item.no_log {
                "(censored due to no_log)".into()
            } else {
                self.look(|view| items.label(index, view))
            };
            // The inventory does not yet have what the earlier items added.
            if let [Effect::AddHost { name, groups, vars }] = &item.effects[..] {
                item.changed &=
                    added.insert((name.clone(), groups.clone(), Value::from(vars.clone())))
                        || self.task.own(Keyword::ChangedWhen).is_some();
            }
            if keeps_results {
                self.note(&item);
            }
            for effect in item.effects.drain(..) {
                if item.facts_go_to.is_none()
                    && let Some(learned) = &mut self.learned
                {
                    learn(learned, &effect, self.services.world.project.files.merge);
                }
                // A variable that is set again replaces its earlier value.
                match (effects.last_mut(), &effect) {
                    (
                        Some((
                            host,
                            Effect::SetVars {
                                vars,
                                cacheable: false,
                            },
                        )),
                        Effect::SetVars {
                            vars: newer,
                            cacheable: false,
                        },
                    ) if *host == item.facts_go_to => vars.update(newer),
                    _ => effects.push((item.facts_go_to, effect)),
                }
            }
            let stop = self
                .holds(self.task.loop_control("break_when"))
                .unwrap_or_else(|error| {
                    item.fail_in("break_when", error);
                    item = self.classified(std::mem::take(&mut item));
                    self.note(&item);
                    Some(true)
                });
            match item.inclusion.take() {
                Some(inclusion) => inclusions.push(Inclusion {
                    label: Some(label),
                    locals: self.locals.clone(),
                    ..inclusion
                }),
                None => self.report(&mut item, Some(&label)),
            }
            whole.absorb(item);
            if stop == Some(true) || whole.is_interrupted() {
                break;
            }
        }
        let results: Vec<Value> = if keeps_results {
            self.earlier
                .iter()
                .flatten()
                .chain(&self.latest)
                .cloned()
                .collect()
        } else {
            Vec::new()
        };
        let message = match whole.status() {
            Status::Skipped if items.len() == 0 => "No items in the list",
            Status::Skipped => "All items skipped",
            Status::Ok | Status::Changed => "All items completed",
            Status::Failed | Status::Unreachable => "One or more items failed",
        };
        whole.fields =
            crate::map! { "results" => results, "msg" => message, "skipped" => whole.skipped };
        if items.len() == 0 {
            whole
                .fields
                .extend(crate::map! { "skipped_reason" => message, "skip_reason" => message });
        }
        whole
    }

    /// Makes `item` the newest result. In a loop, a result of the same item is replaced, and one of the item before is kept.
    fn note(&mut self, item: &ItemResult) {
        let mut value = item.value();
        value.update(&self.locals);
        let previous = self.latest.replace(value.into());
        if !std::mem::replace(&mut self.noted, true)
            && let Some(earlier) = &mut self.earlier
        {
            earlier.extend(previous.clone());
        }
    }

    /// Whether all the conditions hold; `None` when there are none.
    fn holds(&self, conditions: Option<&Value>) -> Result<Option<bool>> {
        let conditions = conditions
            .map(Value::one_or_many)
            .filter(|conditions| !conditions.is_empty());
        conditions
            .map(|conditions| self.look(|view| Ok(view.first_false(conditions)?.is_none())))
            .transpose()
    }

    fn run_item(&mut self) -> ItemResult {
        self.noted = false;
        let item = match self.look(|view| view.first_false(self.task.frame.gathered(Keyword::When)))
        {
            Ok(Some(condition)) => ItemResult::skipped_by(condition),
            Ok(None) => self.attempts().unwrap_or_else(ItemResult::from),
            Err(error) => error.into(),
        };
        self.classified(item)
    }

    /// Adds whether the result may be shown, and whether its failure counts.
    fn classified(&self, mut item: ItemResult) -> ItemResult {
        let ignoring = match item.status() {
            Status::Failed if !item.is_interrupted() => Some(Keyword::IgnoreErrors),
            Status::Unreachable => Some(Keyword::IgnoreUnreachable),
            _ => None,
        };
        self.look(|view| {
            if let Some(error) = item
                .error
                .take_if(|error| error.is(ErrorKind::Undefined) && error.hint.is_none())
            {
                item.error = Some(error.hint("define it, or give it a `| default(...)`"));
            }
            // Where `no_log` cannot be rendered, nothing is shown.
            item.no_log = view.no_log().unwrap_or(true);
            item.ignored =
                ignoring.is_some_and(|keyword| matches!(view.flag(keyword), Ok(Some(true))));
        });
        item
    }

    fn attempts(&mut self) -> Result<ItemResult> {
        let until = self.task.own(Keyword::Until);
        let (retries, delay) = self.look(|view| {
            Ok::<_, Error>((view.number(Keyword::Retries)?, view.number(Keyword::Delay)?))
        })?;
        let retries = retries
            .or(until.map(|_| 3.0))
            .map_or(0, |retries| retries.max(0.0) as i64);
        let mut attempt = 0;
        // They are rendered once, so each try is the same.
        let mut arguments = None;
        loop {
            attempt += 1;
            let mut item = self.look(|view| Invocation::new(self, view).run(&mut arguments))?;
            if retries > 0 {
                item.fields.set("attempts", attempt);
            }
            if matches!(item.status(), Status::Unreachable)
                || item.is_interrupted()
                || item
                    .error
                    .as_ref()
                    .is_some_and(|error| error.is(ErrorKind::TimedOut))
            {
                return Ok(item);
            }
            self.judge(&mut item);
            if retries == 0
                || self.services.world.is_rehearsal(self.task)
                || self.holds(until)?.unwrap_or(item.error.is_none())
            {
                return Ok(item);
            } else if attempt > retries {
                item.fields.set("attempts", retries);
                // `failed_when` has the last word.
                if self.task.own(Keyword::FailedWhen).is_none() {
                    item.error.get_or_insert_with(|| {
                        Error::new(format!(
                            "the `until` condition was still false after {retries} retries"
                        ))
                    });
                }
                return Ok(item);
            }
            let host = self.services.world.inventory.name(self.host);
            self.services.observer.notice(&Event::Retrying {
                host,
                task: self.name,
                left: retries - attempt + 1,
            });
            interrupt::sleep(Duration::from_secs_f64(delay.unwrap_or(5.0).max(0.0)))?;
        }
    }

    /// Applies `changed_when` and `failed_when`, which see the result and the facts that came with it.
    fn judge(&mut self, item: &mut ItemResult) {
        if ![Keyword::ChangedWhen, Keyword::FailedWhen, Keyword::Until]
            .iter()
            .any(|&keyword| self.task.own(keyword).is_some())
        {
            return;
        }
        let learned = self
            .learned
            .get_or_insert_with(|| self.services.world.learned[self.host].clone());
        for effect in &item.effects {
            learn(learned, effect, self.services.world.project.files.merge);
        }
        self.note(item);
        for &keyword in if item.skipped {
            &[][..]
        } else {
            &[Keyword::ChangedWhen, Keyword::FailedWhen]
        } {
            let verdict = match self.holds(self.task.own(keyword)) {
                Ok(Some(verdict)) => verdict,
                Ok(None) => continue,
                Err(error) => {
                    item.fail_in(keyword.as_str(), error);
                    return self.note(item);
                }
            };
            if keyword == Keyword::ChangedWhen {
                item.changed = verdict;
            } else {
                item.fields.set("failed_when_result", verdict);
                item.fields.extend(item.error.as_ref().map(|_| {
                    (
                        "failed_when_suppressed_exception".into(),
                        NO_TRACEBACK.into(),
                    )
                }));
                item.error = verdict.then(|| {
                    item.error
                        .take()
                        .unwrap_or_else(|| Error::new("its `failed_when` condition is true"))
                });
            }
            self.note(item);
        }
    }

    pub fn report(&self, item: &mut ItemResult, label: Option<&str>) {
        let Services {
            world,
            play,
            observer,
            ..
        } = self.services;
        let task = self.task;
        if world.is_rehearsal(task) {
            return;
        }
        let (fields, error) = item.printable(world.options.verbosity > 0);
        let diffs = std::mem::take(&mut item.diffs);
        let result = TaskResult {
            host: world.inventory.name(self.host).into(),
            delegate: item.delegate.clone(),
            task: self.name.into(),
            module: task.action.name().into(),
            origin: task.origin,
            folder: world.folder.clone(),
            tags: play.tags(world, task).unwrap_or_default(),
            status: item.status(),
            ignored: item.ignored,
            external: item.external,
            looped: self.earlier.is_some(),
            unprovable: item.unprovable,
            unknown: item.unknown,
            fields,
            returned: world.has_callbacks.then(|| {
                item.printable(true)
                    .0
                    .unwrap_or_default()
                    .with("changed", item.changed)
                    .with("failed", item.error.is_some())
            }),
            error: error.map(|error| error.at(task.origin)),
            diffs: if item.no_log { Vec::new() } else { diffs },
            duration: self.started.elapsed(),
        };
        match label {
            Some(label) => observer.notice(&Event::Item(&result, label)),
            None => {
                observer.notice(&Event::Result(&result));
                self.record.finish(&result);
            }
        }
    }
}
