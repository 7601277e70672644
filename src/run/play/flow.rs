//! Steps in order, all hosts in step with each other: blocks, roles, and what a task's result sets off.

use std::sync::Arc;

use parking_lot::Mutex;

use super::runner::{Runner, Standing};
use crate::inventory::HostId;
use crate::map;
use crate::playbook::{Action, Block, Keyword, Role, Step, Task};
use crate::report::{Event, Status};
use crate::run::item_result::ItemResult;
use crate::run::scope::View;
use crate::run::stack_size;
use crate::run::task::{self, Services, TaskReport, TaskRequest};
use crate::settings::Setting;
use crate::system::{Wildcard, interrupt};
use crate::value::{ErrorKind, Result, Value};

impl<'memory> Runner<'memory> {
    pub fn steps(&mut self, steps: &[Step], hosts: &[HostId]) -> Result<()> {
        for step in steps {
            let hosts = self.active(hosts);
            match step {
                _ if hosts.is_empty() || self.reboot.is_some() => break,
                Step::Task(task) if self.is_selected(task)? => self.task(task, &hosts)?,
                Step::Task(_) => {}
                Step::Block(block) => self.block(block, &hosts)?,
                Step::Role(role, steps) => self.role(role, steps, &hosts)?,
            }
        }
        Ok(())
    }

    fn block(&mut self, block: &Block, hosts: &[HostId]) -> Result<()> {
        let was_rescuable = self.rescuable;
        self.rescuable |= !block.rescue.is_empty();
        self.steps(&block.body, hosts)?;
        self.rescuable = was_rescuable;
        if !block.rescue.is_empty() {
            let failed = self.restore(hosts, Standing::Failed);
            self.steps(&block.rescue, &failed)?;
        }
        self.despite_failure(hosts, |runner| runner.steps(&block.always, hosts))
    }

    fn role(&mut self, role: &Role, steps: &[Step], hosts: &[HostId]) -> Result<()> {
        let is_due = |&host: &HostId| {
            role.allows_duplicates
                || !self
                    .stage
                    .completed_roles
                    .contains(&(role.identity.clone(), host))
        };
        let hosts: Vec<HostId> = hosts.iter().copied().filter(is_due).collect();
        let before: Vec<u32> = hosts
            .iter()
            .map(|&host| self.records[host].tasks_run)
            .collect();
        self.steps(steps, &hosts)?;
        self.restore(&hosts, Standing::LeftRole);
        for (&host, before) in hosts.iter().zip(before) {
            if self.records[host].standing == Standing::Active
                && self.records[host].tasks_run > before
            {
                self.stage
                    .completed_roles
                    .insert((role.identity.clone(), host));
            }
        }
        Ok(())
    }

    pub fn view<'v>(&'v self, task: &'v Task, host: Option<HostId>) -> View<'v> {
        self.stage
            .view_at(&self.world, host, &task.frame, task.origin)
    }

    /// By `--start-at-task` and the tags. The tasks that a handler includes always are.
    fn is_selected(&mut self, task: &Task) -> Result<bool> {
        if let Some(start) = &self.start_at {
            let names = [task.name.text().into_owned(), task.title(&task.name.text())];
            if !names
                .iter()
                .any(|name| name == start || Wildcard::new(start).matches(name))
            {
                return Ok(false);
            }
            self.start_at = None;
        }
        Ok(task.is_handler
            || self
                .world
                .options
                .selects(&self.stage.tags(&self.world, task)?))
    }

    pub fn task(&mut self, task: &Arc<Task>, hosts: &[HostId]) -> Result<()> {
        interrupt::check()?;
        let view = self.view(task, hosts.first().copied());
        view.layers()?;
        let name = task.title(&view.label(&task.name));
        // A keyword that cannot be rendered fails the task when it runs.
        let is_on = |keyword| view.flag(keyword).ok().flatten();
        let once = is_on(Keyword::RunOnce) == Some(true)
            || crate::builtin::find(task.action.name()).is_some_and(|module| module.runs_once);
        let fatal = is_on(Keyword::AnyErrorsFatal)
            .unwrap_or(self.world.project.settings.is_on(Setting::AnyErrorsFatal));
        let width = view
            .number(Keyword::Throttle)
            .ok()
            .flatten()
            .filter(|&limit| limit >= 1.0)
            .map_or(usize::MAX, |limit| limit as usize)
            .min(self.world.options.forks());
        drop(view);
        if !self.world.is_rehearsal(task) {
            self.observer.notice(&Event::TaskStarted {
                name: &name,
                is_handler: task.is_handler,
                module: task.action.name(),
                origin: task.origin,
            });
        }
        if let Action::Meta = task.action {
            return self.meta(task, &name, hosts, once);
        }
        let mut finished = self.execute(task, &name, if once { &hosts[..1] } else { hosts }, width);
        let mut errors = finished
            .iter()
            .filter_map(|done| Some((done.host, done.error.as_ref()?)));
        if let Some((host, error)) = errors.find(|(_, error)| error.is(ErrorKind::Interrupted)) {
            self.records[host].counts.failed += 1;
            return Err(error
                .clone()
                .context(format_args!("in the task '{name}'"))
                .at(task.origin));
        }
        let batch = self.active(&self.stage.batch);
        for done in &mut finished {
            let hosts = if once { &batch[..] } else { &[done.host] };
            self.settle(task, &name, done, hosts)?;
        }
        let included = self.load_includes(task, &name, &finished)?;
        let failed = finished.iter().any(|done| self.has_stopped(done.host));
        if failed && (once || fatal || self.too_many_failures()?) {
            for host in self.active(&batch) {
                self.stand_down(host, Standing::Failed);
            }
        }
        included
            .iter()
            .try_for_each(|(steps, hosts)| self.steps(steps, hosts))
    }

    fn services(&self) -> Services<'_, 'memory> {
        Services {
            world: &self.world,
            play: &self.stage,
            connections: &self.connections,
            secret_paths: &self.secret_paths,
            observer: self.observer,
            memory: self.memory,
        }
    }

    /// Reports a result that the task did not come to by running, and gives it as `register` would have it.
    pub fn report(&self, task: &Task, name: &str, host: HostId, result: ItemResult) -> Value {
        let request = TaskRequest {
            task,
            name,
            host,
            is_rescuable: self.rescuable,
            handlers: &|_| Vec::new(),
        };
        task::report(&self.services(), request, result)
    }

    /// Hosts over ssh run side by side. Those on this machine take turns, since they share its files.
    fn execute(
        &self,
        task: &Task,
        name: &str,
        hosts: &[HostId],
        width: usize,
    ) -> Vec<TaskReport<'memory>> {
        let services = self.services();
        let run = |&host: &HostId| {
            let handlers = |topics: &[String]| {
                if self.remembers(host) {
                    self.handler_ids(topics)
                } else {
                    Vec::new()
                }
            };
            task::execute(
                &services,
                TaskRequest {
                    task,
                    name,
                    host,
                    is_rescuable: self.rescuable,
                    handlers: &handlers,
                },
            )
        };
        if hosts.len() == 1
            || width == 1
            || hosts
                .iter()
                .all(|&host| self.view(task, Some(host)).is_local().unwrap_or(true))
        {
            return hosts.iter().map(run).collect();
        }
        let queue = Mutex::new(hosts.iter().enumerate());
        let finished = Mutex::new(Vec::new());
        let next = || queue.lock().next();
        let work = || {
            while let Some((index, host)) = next() {
                let done = run(host);
                finished.lock().push((index, done));
            }
        };
        std::thread::scope(|scope| {
            // Where no more threads can be had, those that there are do the work.
            for _ in 1..width.min(hosts.len()) {
                drop(
                    std::thread::Builder::new()
                        .stack_size(stack_size(width))
                        .spawn_scoped(scope, work),
                );
            }
            work();
        });
        let mut finished = finished.into_inner();
        finished.sort_by_key(|(index, _)| *index);
        finished.into_iter().map(|(_, done)| done).collect()
    }

    /// Takes in one host's result. What it registers and sets goes to `sharers`: all hosts, under `run_once`.
    fn settle(
        &mut self,
        task: &Task,
        name: &str,
        done: &mut TaskReport,
        sharers: &[HostId],
    ) -> Result<()> {
        let host = done.host;
        for (delegate, effect) in std::mem::take(&mut done.effects) {
            let hosts = delegate.as_ref().map_or(sharers, std::slice::from_ref);
            for &host in hosts {
                self.take_effect(host, &effect)?;
            }
        }
        for &host in sharers {
            self.world.learned[host].set(&done.registered);
        }
        self.records[host].tasks_run += u32::from(!matches!(
            done.status,
            Status::Skipped | Status::Unreachable
        ));
        if self.world.is_rehearsal(task) {
            done.ignored = true;
            return Ok(());
        }
        let counts = &mut self.records[host].counts;
        match done.status {
            Status::Skipped => counts.skipped += 1,
            Status::Failed if !done.ignored => self.fail(task, name, host, &done.result),
            Status::Unreachable if !done.ignored => {
                counts.unreachable += 1;
                self.stand_down(host, Standing::Unreachable);
            }
            status => {
                counts.ok += done.inclusions.len().max(1) as u32;
                counts.changed += u32::from(done.changed);
                counts.ignored += u32::from(matches!(status, Status::Failed | Status::Unreachable));
                if matches!(status, Status::Ok | Status::Changed) {
                    self.notify(task, done)?;
                }
            }
        }
        Ok(())
    }

    pub fn fail(&mut self, task: &Task, name: &str, host: HostId, result: &Value) {
        let counts = &mut self.records[host].counts;
        *if self.rescuable {
            &mut counts.rescued
        } else {
            &mut counts.failed
        } += 1;
        if self.rescuable {
            let described = task.frame.keywords.clone().with(
                "name",
                if task.is_named {
                    name.strip_prefix(&task.title("")).unwrap_or(name)
                } else {
                    ""
                },
            );
            let described = described
                .with(
                    "action",
                    task.action.name().trim_start_matches("ansible.builtin."),
                )
                .with("args", task.args.clone());
            self.world.learned[host].set(&map! { "ansible_failed_task" => Value::from(described).untrusted(), "ansible_failed_result" => result });
        }
        self.stand_down(host, Standing::Failed);
    }

    fn too_many_failures(&self) -> Result<bool> {
        let read = |value: &Value| value.text().trim_end_matches('%').parse::<f64>().ok();
        let allowed =
            self.stage
                .view(&self.world)
                .typed(Keyword::MaxFailPercentage, "percent", read)?;
        let failed = self
            .with_standing(&self.stage.batch, Standing::Failed)
            .len();
        Ok(!self.rescuable
            && allowed.is_some_and(|allowed| {
                failed as f64 * 100.0 > allowed * self.stage.batch.len() as f64
            }))
    }
}
