//! One call of a task's module: on which host, as whom, with what, and under which policy.

use std::time::{Duration, Instant};

use super::Services;
use super::execution::Execution;
use super::journal::RunJournal;
use super::registered_diff;
use crate::change::{Gate, Ledger, Policy};
use crate::module::{Context, Effect, FileWork, FreeForm, Module, Outcome, Param};
use crate::playbook::{Keyword, ModuleRef, Task};
use crate::run::external::action::Action;
use crate::run::external::job::{self, Work};
use crate::run::item_result::{Inclusion, ItemResult};
use crate::run::memory::ModuleCall;
use crate::run::scope::{Position, View};
use crate::run::target::Target;
use crate::settings::Setting;
use crate::value::{Error, ErrorKind, Map, Result, Secrets, Value};
use crate::{builtin, map, report};

const MAX_TIMEOUT: f64 = 1e8;

pub(super) struct Invocation<'a> {
    execution: &'a Execution<'a>,
    services: &'a Services<'a, 'a>,
    task: &'a Task,
    view: &'a View<'a>,
}

impl<'a> Invocation<'a> {
    pub fn new(execution: &'a Execution<'a>, view: &'a View<'a>) -> Invocation<'a> {
        Invocation {
            execution,
            services: execution.services,
            task: execution.task,
            view,
        }
    }

    /// An error means that the module was never called, so `failed_when` has no say.
    /// `rendered` keeps the arguments for the next try.
    pub fn run(&self, rendered: &mut Option<Map>) -> Result<ItemResult> {
        self.attempt(rendered).map_err(|error| {
            let mut error = self.view.secrets_read.borrow().mask_error(error);
            let said = error.to_value();
            error
                .fields
                .entry("msg".into())
                .or_insert_with(|| said.excerpt(&format!("Task failed: {}", said.text())));
            error
        })
    }

    fn attempt(&self, rendered: &mut Option<Map>) -> Result<ItemResult> {
        let view = self.view;
        let task = self.task;
        if task.action.is_include() {
            let mut args = Map::new();
            view.add_rendered(
                &mut args,
                &task
                    .args
                    .iter()
                    .filter(|(name, _)| name.as_str() != Some("apply"))
                    .collect(),
                None,
            )?;
            return Ok(ItemResult {
                inclusion: Some(Inclusion {
                    args,
                    locals: Map::new(),
                    label: None,
                }),
                ..ItemResult::default()
            });
        }
        let module = view.module(task)?;
        let mut arguments = match rendered {
            Some(arguments) => arguments.clone(),
            None => rendered.insert(view.arguments(task, &module)?).clone(),
        };
        let module = self.able_to_take(module, &mut arguments);
        let native = if let ModuleRef::Native(name) = module {
            builtin::find(name)
        } else {
            None
        };
        let delegate = view.keyword(Keyword::DelegateTo)?.filter(Value::is_truthy);
        let mut topics = Vec::new();
        // A topic that cannot be rendered only matters if there is a change.
        for all in view
            .keyword(Keyword::Notify)
            .unwrap_or_else(|_| task.frame.inherited(Keyword::Notify).next().cloned())
            .iter()
        {
            all.each_leaf(&mut |topic| topics.push(topic.text().into_owned()));
        }
        let unprovable =
            native.is_some_and(|module| task.is_unprovable(module.free_form, &arguments));
        let item = match native {
            Some(module) if module.networked && self.is_audit() => unknown(),
            _ => self.call(
                &module,
                native,
                arguments,
                delegate.as_ref().map(Value::text).as_deref(),
                &topics,
            )?,
        };
        let inventory = &self.services.world.inventory;
        let facts_go_to = match &delegate {
            Some(name) if matches!(view.flag(Keyword::DelegateFacts), Ok(Some(true))) => {
                inventory.find(&name.text())
            }
            _ => None,
        };
        let delegate = delegate
            .map(|name| name.masked().text().into_owned())
            .filter(|name| name != inventory.name(self.execution.host));
        Ok(ItemResult {
            topics,
            delegate,
            facts_go_to,
            unprovable,
            external: native.is_none(),
            ..item
        })
    }

    /// A native module that lacks one of the parameters hands the task to its collection's, if that is there.
    fn able_to_take(&self, module: ModuleRef, arguments: &mut Map) -> ModuleRef {
        let lacks_one = |native: &Module| native.unknown_parameters(arguments).next().is_some();
        match module {
            ModuleRef::Native(name)
                if builtin::find(name)
                    .is_some_and(|native| native.manager_fact == Some("pkg_mgr")) =>
            {
                self.package_manager(arguments).unwrap_or(module)
            }
            ModuleRef::Native(name)
                if !name.starts_with("ansible.builtin.")
                    && builtin::find(name).is_some_and(lacks_one) =>
            {
                self.services
                    .world
                    .project
                    .library
                    .original(name)
                    .unwrap_or(module)
            }
            _ => module,
        }
    }

    /// The module of a package manager that is not native, for `package`.
    fn package_manager(&self, arguments: &mut Map) -> Option<ModuleRef> {
        let chosen = arguments
            .get("use")
            .filter(|chosen| chosen.as_str() != Some("auto"))
            .cloned();
        let fact = || self.view.at.learned?.bare_facts().get("pkg_mgr").cloned();
        let manager = chosen
            .or_else(|| self.view.defined(&["ansible_package_use"]).ok()?)
            .or_else(fact)?;
        let module = self
            .services
            .world
            .project
            .library
            .resolve(&manager.text(), &[]);
        if matches!(module, ModuleRef::Native(_) | ModuleRef::Missing(_)) {
            return None;
        }
        arguments.take("use");
        Some(module)
    }

    fn is_audit(&self) -> bool {
        self.services.world.options.audit || self.services.world.is_rehearsal(self.task)
    }

    fn target(&self, delegate: Option<&str>) -> Result<Target> {
        let world = self.services.world;
        let delegated = delegate.map(|name| {
            View::new(
                world,
                Position {
                    host: world.inventory.find(name),
                    learned: None,
                    ..self.view.at
                },
            )
        });
        let name = delegate.unwrap_or(world.inventory.name(self.execution.host));
        let view = delegated.as_ref().unwrap_or(self.view);
        view.check_implicit_local(
            name,
            delegate.is_some_and(|name| name != world.inventory.name(self.execution.host)),
        )?;
        self.services.connections.open(name, view)
    }

    fn call(
        &self,
        module: &ModuleRef,
        native: Option<&'static Module>,
        arguments: Map,
        delegate: Option<&str>,
        topics: &[String],
    ) -> Result<ItemResult> {
        let view = self.view;
        let world = self.services.world;
        let on_controller = native.is_some_and(|module| module.on_controller);
        let target = if on_controller {
            Target::controller(world)
        } else {
            self.target(delegate)?
        };
        let on_node = target.is_node();
        let environment = if on_controller {
            Map::new()
        } else {
            view.environment(self.task)?
        };
        let seconds = |number: Option<f64>| {
            number
                .filter(|seconds| *seconds > 0.0)
                .map(Duration::from_secs_f64)
        };
        let timeout = view.number(Keyword::Timeout)?.or(world
            .project
            .settings
            .get(Setting::TaskTimeout)
            .and_then(Value::to_float));
        if let Some(wrong) = timeout.filter(|seconds| !(0.0..=MAX_TIMEOUT).contains(seconds)) {
            crate::bail!(
                "Timeout {wrong} is invalid: it must be between 0 and {MAX_TIMEOUT} seconds"
            );
        }
        let timeout = seconds(timeout);
        let lifetime = match view.number(Keyword::Async)? {
            _ if on_controller => None,
            limit => seconds(limit),
        };
        let variables = environment
            .iter()
            .map(|(name, value)| Ok((name.text().into_owned(), value.whole_text()?.into_owned())))
            .collect::<Result<_>>()?;
        let host = target.host.for_task(
            variables,
            timeout
                .into_iter()
                .chain(lifetime)
                .min()
                .map(|limit| Instant::now() + limit),
        );

        // An audit runs only a command that says both that it should, and that it changes nothing.
        let only_reads = native.is_some_and(|module| module.free_form == FreeForm::Command)
            && self.task.never_changes();
        let check = match view.flag(Keyword::CheckMode)? {
            Some(check) => check || self.is_audit() && !only_reads,
            None => world.options.check || self.is_audit(),
        };
        let (given, logins) = secrets(native, &arguments);
        let mut secrets = Secrets::of(&environment.clone().into());
        secrets.extend(&given);
        secrets.extend(&logins);
        let no_log = view.no_log()?;
        let _mask = report::diagnostics::TaskMask::new(&secrets);
        let _silence = report::diagnostics::silence_if(|| no_log);
        let policy = Policy {
            check,
            diff: view.flag(Keyword::Diff)?.unwrap_or(world.options.diff),
            withholds_private_diffs: world.options.withholds_private_diffs,
            no_log,
            offline: self.is_audit(),
        };
        let call = ModuleCall {
            rewrites_file: native.is_some_and(|module| module.file_work == FileWork::Rewrites),
            on_node,
            handlers: &|| (self.execution.request.handlers)(topics),
            secrets: &secrets,
            no_log,
        };
        let journal = RunJournal {
            memory: self.execution.record.journal(&call),
            services: self.services,
            target: &target,
        };
        let ledger = Ledger::for_task(given);
        let templar = view.templar();
        let cx = Context {
            host: &host,
            gate: Gate::new(&host, policy, &journal, &ledger),
            templar: &templar,
            verbosity: world.options.verbosity,
            is_result_read: self.execution.is_result_read(),
        };

        let subject = ["path", "dest", "name"]
            .iter()
            .find_map(|name| arguments.get(*name))
            .cloned();
        let is_detached = lifetime.is_some() && view.number(Keyword::Poll)? == Some(0.0);
        let work = || Work::of(module, view, &host, on_node);
        let outcome = match (module, lifetime) {
            (ModuleRef::Action(plugin, _), _) if is_detached => Err(Error::new(format!(
                "the action {} cannot run with `poll: 0`",
                plugin.name
            ))),
            (ModuleRef::Action(plugin, _), _) => {
                let own_name = match self.task.action {
                    crate::playbook::Action::Module(_) => self.task.written.text(),
                    _ => module.name().into(),
                };
                Action::new(self.task, view, &cx, on_node).run(&plugin.name, &own_name, arguments)
            }
            (_, Some(lifetime)) if is_detached => {
                job::start(work()?, arguments, environment, lifetime, &cx)
            }
            (_, Some(lifetime)) => job::await_here(&work()?, arguments, lifetime, &cx),
            _ if !on_node && native.is_some_and(|module| module.runs_remotely) => {
                job::run_there(work()?, arguments, environment, &cx)
            }
            _ => work()?.run(arguments, &cx),
        };
        let outcome = outcome.map_err(|error| match timeout.map(|timeout| timeout.as_secs()) {
            Some(period) if error.is(ErrorKind::TimedOut) => Error::of(
                ErrorKind::TimedOut,
                format!("Task failed: Timed out after {period} second(s)."),
            )
            .with("timedout", map! { "period" => period }),
            _ if error.is(ErrorKind::TimedOut) => error.with_kind(ErrorKind::Other),
            _ => error,
        });
        if policy.offline
            && outcome
                .as_ref()
                .is_err_and(|error| error.is(ErrorKind::NeedsNetwork))
        {
            return Ok(unknown());
        }
        let mut secrets = secrets.clone();
        secrets.extend(&ledger.secrets.borrow());
        ledger.mask_diffs(&secrets);
        let mut item = ItemResult::of(outcome, &ledger);
        if cx.is_result_read
            && !item.skipped
            && item.error.is_none()
            && let Some(module) = native.filter(|module| !module.on_controller)
        {
            item.fields.extend(
                registered_diff::of(module, &item.diffs, policy.diff, subject)
                    .map(|diff| ("diff".into(), diff)),
            );
        }
        self.afterwards(&mut item, delegate);
        // What a module on the controller returns has its own marks.
        if !on_controller || item.error.is_some() {
            item.mark_quotes(&secrets);
        }
        if !no_log {
            for warning in ledger.warnings.take() {
                report::warn(&secrets.mask(&warning));
            }
        }
        Ok(item)
    }

    /// What only the run can know or do about a module's result.
    fn afterwards(&self, item: &mut ItemResult, delegate: Option<&str>) {
        let Services {
            world, connections, ..
        } = self.services;
        // After a timeout, the connection may still be busy with a read that is stuck.
        if item
            .error
            .as_ref()
            .is_some_and(|error| error.is(ErrorKind::Unreachable) || error.is(ErrorKind::TimedOut))
        {
            connections.close(delegate.unwrap_or(world.inventory.name(self.execution.host)));
        }
        let is_in =
            |host, group: &String| world.inventory.groups_of(host).contains(&group.as_str());
        item.changed |= item.effects.iter().any(|effect| match effect {
            Effect::JoinGroup { group, parents } => !parents
                .iter()
                .chain([group])
                .all(|group| group == "all" || is_in(self.execution.host, group)),
            Effect::AddHost { name, groups, vars } => {
                !world.inventory.find(name).is_some_and(|host| {
                    groups.iter().all(|group| is_in(host, group))
                        && vars.iter().all(|(name, value)| {
                            world.inventory.own_vars(host).get(name) == Some(value)
                        })
                })
            }
            _ => false,
        });
    }
}

fn unknown() -> ItemResult {
    ItemResult {
        unknown: true,
        ..Outcome::skipped("it needs the network").into()
    }
}

/// The secrets that have flowed into the arguments, and the values of the parameters that are secret by nature.
fn secrets(module: Option<&Module>, arguments: &Map) -> (Secrets, Secrets) {
    let mut given = Secrets::default();
    let mut logins = Secrets::default();
    for (name, value) in arguments {
        given.add(value);
        let is_login = |param: &Param| param.secret && param.is_called(&name.text());
        if module.is_some_and(|module| module.params.iter().any(is_login)) {
            logins.add(&value.clone().secret());
        }
    }
    (given, logins)
}
