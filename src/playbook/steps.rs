//! Lists of tasks, with their blocks, imports and includes.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::task::subject;
use super::{Action, Frame, Parser, Role, Task, keywords};
use crate::system::Host;
use crate::value::{Error, Map, Origin, Result, Value};
use crate::vars::{Level, Vars};

/// How deep imports, includes and roles may nest.
pub const MAX_INCLUDE_DEPTH: usize = 256;

#[derive(Clone)]
pub enum Step {
    Task(Arc<Task>),
    Block(Block),
    Role(Arc<Role>, Vec<Step>),
}

#[derive(Clone, Default)]
pub struct Block {
    pub body: Vec<Step>,
    pub rescue: Vec<Step>,
    pub always: Vec<Step>,
}

impl Step {
    /// Calls `visit` on each task, in the order of the text.
    pub fn each_task(steps: &[Step], visit: &mut dyn FnMut(&Arc<Task>)) {
        for step in steps {
            match step {
                Step::Task(task) => visit(task),
                Step::Block(block) => [&block.body, &block.rescue, &block.always]
                    .iter()
                    .for_each(|part| Step::each_task(part, visit)),
                Step::Role(_, steps) => Step::each_task(steps, visit),
            }
        }
    }
}

impl Parser<'_> {
    pub(super) fn steps(&mut self, list: Option<&Value>, frame: &Arc<Frame>) -> Vec<Step> {
        let mut steps = Vec::new();
        for entry in self
            .noted(keywords::list(list, "tasks"))
            .unwrap_or_default()
        {
            let read = self
                .step(entry, frame)
                .map_err(|error| error.at(entry.origin()));
            steps.extend(self.noted(read).into_iter().flatten());
        }
        steps
    }

    /// Reads handlers, and adds them to the play's.
    pub(super) fn add_handlers(&mut self, list: Option<&Value>, frame: &Arc<Frame>) {
        let was_in_handlers = std::mem::replace(&mut self.in_handlers, true);
        let steps = self.steps(list, frame);
        self.in_handlers = was_in_handlers;
        Step::each_task(&steps, &mut |handler| self.handlers.push(handler.clone()));
    }

    pub(super) fn step(&mut self, value: &Value, parent: &Arc<Frame>) -> Result<Vec<Step>> {
        let entry = keywords::mapping(value, "a task")?;
        if ["block", "rescue", "always"]
            .iter()
            .any(|key| entry.contains_key(*key))
        {
            return self
                .block(value.origin(), entry, parent)
                .map(|block| vec![Step::Block(block)]);
        }
        let task = self.task(value, entry, parent)?;
        if !matches!(task.action, Action::ImportTasks | Action::ImportRole) {
            return Ok(vec![Step::Task(task.into())]);
        }
        let args = self
            .render(&task.args.clone().into(), &task.frame)?
            .into_map()
            .unwrap_or_default();
        let sets = [keywords::COMMON, keywords::BLOCK];
        let frame = Frame {
            parent: Some(parent.clone()),
            keywords: keywords::picked(&task.frame.keywords, &sets),
            vars: task.frame.vars.clone(),
            ..Frame::default()
        };
        self.expand(&task, &args, frame).map(|(_, steps)| steps)
    }

    fn block(&mut self, origin: Origin, entry: &Map, parent: &Arc<Frame>) -> Result<Block> {
        let sets = [keywords::COMMON, keywords::BLOCK];
        keywords::refuse_unknown(entry.keys(), &sets, "Block")?;
        let is_filled = |key: &str| entry.get(key).is_some_and(Value::is_truthy);
        let has_inner_block = entry
            .get("block")
            .into_iter()
            .flat_map(Value::one_or_many)
            .any(|step| step.get("block").is_some());
        if self.in_handlers
            && !self.is_included
            && (parent.included_at.is_some() || has_inner_block)
        {
            return Err(
                Error::parse("Using a block as a handler is not supported.", origin)
                    .hint("let each handler `listen` to one topic"),
            );
        }
        if let Some(part) = ["rescue", "always"]
            .into_iter()
            .find(|part| is_filled(part) && !is_filled("block"))
        {
            return Err(Error::parse(
                format!("'{part}' keyword cannot be used without 'block'"),
                origin,
            ));
        }
        let frame = Arc::new(Frame::of(entry, &sets, Level::Task, parent)?);
        let [body, rescue, always] =
            ["block", "rescue", "always"].map(|part| self.steps(entry.get(part), &frame));
        Ok(Block {
            body,
            rescue,
            always,
        })
    }

    /// What an include brings in, and its name. `args` are rendered, and `locals` are the loop's variables.
    pub fn include(
        &mut self,
        task: &Task,
        args: &Map,
        locals: &Map,
    ) -> Result<(String, Vec<Step>)> {
        self.is_included = true;
        let mut params = task
            .frame
            .vars
            .clone()
            .map(|(_, vars)| vars)
            .unwrap_or_default();
        crate::vars::combine(&mut params, &Vars::new(locals.clone()), false);
        // Of the include's own keywords, the included tasks inherit none.
        let mut frame = Frame {
            parent: task.frame.parent.clone(),
            vars: Some((Level::IncludeParams, params)),
            ..Frame::default()
        };
        if let Some(apply) = task.args.get("apply").and_then(Value::as_map) {
            let sets = [keywords::COMMON, keywords::BLOCK];
            keywords::refuse_unknown(apply.keys(), &sets, "Block")?;
            frame = Frame::of(apply, &sets, Level::Task, &frame.into())?;
        }
        self.expand(task, args, frame)
    }

    fn expand(&mut self, task: &Task, args: &Map, frame: Frame) -> Result<(String, Vec<Step>)> {
        let frame = Arc::new(Frame {
            included_at: Some(task.origin),
            ..frame
        });
        if frame
            .chain()
            .filter(|frame| frame.included_at.is_some())
            .count()
            > MAX_INCLUDE_DEPTH
        {
            let error = Error::parse(
                format!("includes are nested more than {MAX_INCLUDE_DEPTH} deep"),
                task.origin,
            );
            return Err(error.hint(
                "look for a file or a role that includes itself with no condition to stop it",
            ));
        }
        let name = subject(args)
            .ok_or_else(|| Error::new(format!("{} names nothing", task.action.name())))?
            .text()
            .into_owned();
        if matches!(task.action, Action::IncludeRole | Action::ImportRole) {
            let steps = self.included_role(task, args, &frame)?;
            return Ok((name, steps));
        }
        let path = self.find_tasks(&name, &frame)?;
        if task.action.is_include() && !path.starts_with(&self.folder) {
            self.project.files.forget(&path);
        }
        let tasks = self.project.files.load(&path)?;
        Ok((path.display().to_string(), self.steps(Some(&tasks), &frame)))
    }

    fn find_tasks(&self, name: &str, frame: &Frame) -> Result<PathBuf> {
        let name = Host::local().expand(name);
        let own_folders = if self.in_handlers {
            &["handlers", "tasks"][..]
        } else {
            &["tasks"]
        };
        let beside = frame
            .chain()
            .filter_map(|frame| frame.included_at?.path()?.parent())
            .map(Path::to_path_buf);
        let in_role = frame.role().into_iter().flat_map(|role| {
            own_folders
                .iter()
                .chain([&""])
                .map(|folder| role.files.path.join(folder))
        });
        let mut folders: Vec<PathBuf> = beside.collect();
        folders.splice(folders.len().min(1)..folders.len().min(1), in_role);
        folders.extend([self.folder.clone(), self.folder.join("tasks")]);
        let paths: Vec<PathBuf> = folders
            .iter()
            .map(|folder| folder.join(&name).components().collect())
            .collect();
        let missing = || {
            Error::new(format!("Could not find or access '{}'", paths[0].display())).hint(
                "the name is relative to the file that has it, its role's tasks, or the playbook",
            )
        };
        paths
            .iter()
            .find(|path| Host::local().is_file(path))
            .cloned()
            .ok_or_else(missing)
    }
}
