//! Action plugins. One runs in Python, and asks haler for each module, command and file of its host.

use std::cell::OnceCell;
use std::path::Path;
use std::time::Instant;

use super::job::Work;
use super::outside;
use crate::change::{Content, Ledger, Policy, Scratch, Undo, Write};
use crate::module::{Context, Outcome};
use crate::playbook::{Keyword, ModuleRef, Task};
use crate::python::Caller;
use crate::run::item_result::ItemResult;
use crate::run::scope::View;
use crate::system::{Command, Host};
use crate::template::Scope;
use crate::value::{Data, Error, ErrorKind, Map, Result, Value};
use crate::{builtin, map};

pub(crate) struct Action<'a> {
    task: &'a Task,
    view: &'a View<'a>,
    cx: &'a Context<'a>,
    on_node: bool,
    scratch: OnceCell<Scratch<'a>>,
}

impl<'a> Action<'a> {
    pub fn new(
        task: &'a Task,
        view: &'a View<'a>,
        cx: &'a Context<'a>,
        on_node: bool,
    ) -> Action<'a> {
        Action {
            task,
            view,
            cx,
            on_node,
            scratch: OnceCell::new(),
        }
    }

    /// `own_name` is the task's, which its plugin may share with others, and by which it finds the task's module.
    pub fn run(&self, name: &str, own_name: &str, arguments: Map) -> Result<Outcome> {
        let view = self.view;
        let policy = self.cx.gate.policy();
        let variable = |name| self.cx.templar.var(name);
        let keywords = map! {
            "action" => own_name,
            "name" => view.label(&self.task.name),
            "place" => self.task.origin.to_string(),
            "args" => arguments,
            "check_mode" => policy.check,
            "diff" => policy.diff,
            "no_log" => policy.no_log,
            "async_val" => 0,
            "delegate_to" => view.keyword(Keyword::DelegateTo)?,
            "environment" => vec![view.environment(self.task)?],
            "tags" => view.at.stage.and_then(|stage| stage.tags(view.world, self.task).ok()),
            "collections" => self.task.frame.collections(),
        };
        let target = map! {
            "connection" => if self.on_node { "local" } else { "ssh" },
            "remote_addr" => variable("ansible_host")?,
            "remote_user" => variable("ansible_user")?,
            "port" => variable("ansible_port")?,
        };
        let role = self
            .task
            .frame
            .role()
            .map(|role| map! { "name" => &role.files.name, "path" => &role.files.path });
        let request = map! { "name" => name, "keywords" => keywords, "target" => target, "role" => role, "places" => view.search_path(), "folder" => &view.world.folder };
        let what = format!("the action {name}");
        let result = view
            .world
            .project
            .library
            .plugins
            .call(&what, "action", request, self)
            .map_err(|cause| match cause.kind {
                ErrorKind::Other if cause.hint.is_none() => Error::new(format!("{what} failed"))
                    .detail(cause.to_string())
                    .with("msg", format!("Task failed: {cause}")),
                _ => cause,
            })?;
        // Like any result, it is data.
        let result = result
            .untrusted()
            .into_map()
            .ok_or_else(|| Error::new(format!("{what} returned no mapping")))?;
        let is_shown = result
            .get("_ansible_verbose_always")
            .is_some_and(Value::is_truthy);
        Ok(Outcome {
            shown: is_shown,
            ..outside::outcome(name, result, self.cx)?
        })
    }

    fn module(&self, details: &Value) -> Result<Value> {
        let world = self.view.world;
        let is_set = |name| details.get(name).is_some_and(Value::is_truthy);
        let name = text(details, "name");
        let module = match world
            .project
            .library
            .resolve_module(name, &self.task.frame.collections())
        {
            ModuleRef::Missing(_) => {
                return Err(world.project.library.missing(name, self.task.origin));
            }
            module => module,
        };
        let on_controller = is_set("on_controller") && !self.on_node;
        let variables = details
            .get("environment")
            .and_then(Value::as_map)
            .into_iter()
            .flatten();
        let variables = variables
            .map(|(name, value)| (name.text().into(), value.text().into()))
            .collect();
        let host = &if on_controller {
            &world.local
        } else {
            self.cx.host
        }
        .for_task(variables, self.time_limit());
        let outer = self.cx.gate.policy();
        if outer.offline && builtin::find(module.name()).is_some_and(|module| module.networked) {
            self.cx.gate.need_network()?;
        }
        let secrets = self.cx.gate.secrets().clone();
        let arguments = secrets.mark_quotes(
            details
                .get("arguments")
                .cloned()
                .unwrap_or_default()
                .untrusted(),
        );
        // Each call has its own `changed`. A plugin may leave check mode to read, but not in an audit.
        let ledger = Ledger::for_task(secrets);
        let policy = Policy {
            check: is_set("check") || outer.offline,
            ..outer
        };
        let cx = Context {
            host,
            gate: self.cx.gate.to(host).within(policy, &ledger),
            is_result_read: true,
            ..*self.cx
        };
        let outcome = Work::of(&module, self.view, host, self.on_node || on_controller)?
            .run(arguments.into_map().unwrap_or_default(), &cx);
        self.cx.gate.take_over(&ledger);
        match outcome {
            Err(error) if !error.is(ErrorKind::Other) && !error.is(ErrorKind::Parse) => Err(error),
            outcome => Ok(ItemResult::of(outcome, &ledger).value().into()),
        }
    }

    fn shell(&self, details: &Value) -> Result<Value> {
        let shell = details
            .get("shell")
            .and_then(Value::as_str)
            .unwrap_or("/bin/sh");
        let command = Command {
            directory: details
                .get("folder")
                .and_then(Value::as_str)
                .map(Into::into),
            stdin: details
                .get("input")
                .and_then(Value::as_bytes)
                .map(Into::into),
            ..Command::of([shell, "-c", text(details, "line")])
        };
        // As in Ansible, the plugin decides what it runs in check mode.
        let output = match self.cx.gate.attempt(command.clone(), Undo::Impossible)? {
            Some(output) => output,
            None => self.cx.host.probe(command)?,
        };
        Ok(map! { "rc" => output.rc, "stdout" => Data::Bytes(output.stdout.into()), "stderr" => Data::Bytes(output.stderr.into()) }.into())
    }

    fn scratch(&self) -> Result<&Scratch<'a>> {
        match self.scratch.get() {
            Some(scratch) => Ok(scratch),
            None => self
                .cx
                .gate
                .scratch_for_programs()
                .map(|scratch| self.scratch.get_or_init(|| scratch)),
        }
    }

    fn put(&self, source: &Path, path: &Path) -> Result<()> {
        // The source may be a decrypted file that only an open descriptor leads to.
        let bytes = std::fs::read(source).map_err(Error::io("read", source))?;
        match self
            .scratch
            .get()
            .zip(path.file_name())
            .filter(|(scratch, _)| path.parent() == Some(scratch.path()))
        {
            Some((scratch, name)) => scratch
                .file(&name.to_string_lossy(), Content::Bytes(&bytes), 0o700)
                .map(drop),
            None => self.cx.gate.write(&Write::bytes(path, &bytes)).map(drop),
        }
    }
}

fn text<'v>(details: &'v Value, name: &str) -> &'v str {
    details
        .get(name)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

impl Caller for Action<'_> {
    fn answer(&self, question: &str, details: &Value) -> Result<Value> {
        let source = Path::new(text(details, "source"));
        let path = Path::new(text(details, "path"));
        match question {
            "module" => self.module(details),
            "shell" => self.shell(details),
            "scratch" => Ok(self.scratch()?.path().into()),
            "is_folder" => Ok(self.cx.host.is_dir(path).into()),
            "put" => self.put(source, path).map(|()| Value::NULL),
            "fetch" => {
                let bytes = self.cx.host.read(source)?;
                self.cx
                    .gate
                    .to(Host::local())
                    .write(&Write::bytes(path, &bytes))
                    .map(|_| Value::NULL)
            }
            _ => self
                .cx
                .templar
                .answer(question, details)
                .inspect(|answer| self.cx.gate.note_secrets(answer)),
        }
    }

    fn time_limit(&self) -> Option<Instant> {
        self.cx.host.time_left().map(|left| Instant::now() + left)
    }
}
