//! What is wrong with one task, and with the templates and variables that it reads.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;

use super::folders::{check_template, check_text};
use super::knowledge::Knowledge;
use super::{Findings, Reach, Severity};
use crate::builtin;
use crate::module::{FreeForm, Module};
use crate::playbook::{Action, FREE_FORM, Keyword, ModuleRef, Play, Role, Task};
use crate::python::Kind;
use crate::run::World;
use crate::system::Host;
use crate::template::{self, PluginUse, Scope, Templar};
use crate::value::{Error, Map, Origin, Value};

const CONDITIONS: [&str; 4] = ["when", "changed_when", "failed_when", "until"];

/// All that a play may run, handlers too, each with how far it is reached on any system.
pub(super) type Tasks = IndexMap<Origin, (Arc<Task>, Reach)>;

#[derive(Default)]
pub(super) struct Seen {
    pub tasks: Tasks,
    /// Those of its roles.
    pub folders: BTreeSet<PathBuf>,
}

pub(super) struct Inspection<'a> {
    pub world: &'a World,
    pub play: &'a Arc<Play>,
    pub findings: &'a mut Findings,
    seen: Seen,
    /// The definitions of variables that have been read.
    definitions: HashMap<Origin, Reach>,
}

impl<'a> Inspection<'a> {
    pub fn new(
        world: &'a World,
        play: &'a Arc<Play>,
        findings: &'a mut Findings,
    ) -> Inspection<'a> {
        Inspection {
            world,
            play,
            findings,
            seen: Seen::default(),
            definitions: HashMap::new(),
        }
    }

    pub fn finish(self) -> Seen {
        self.seen
    }

    pub fn add_roles(&mut self, roles: &[Arc<Role>]) {
        self.seen
            .folders
            .extend(roles.iter().map(|role| role.files.path.clone()));
    }

    /// What the play has beside its tasks.
    pub fn play(&mut self) {
        self.add_roles(&self.play.roles);
        for entry in self
            .play
            .keyword(Keyword::VarsFiles)
            .into_iter()
            .flat_map(Value::one_or_many)
            .filter(|entry| !entry.is_lazy())
        {
            if let Ok(vars) = self.world.project.vars_file(entry, &self.play.folder) {
                check_text(
                    self.world,
                    &Map::clone(&vars).into(),
                    false,
                    Reach::Off,
                    self.findings,
                );
            }
        }
    }

    pub fn task(&mut self, task: &Arc<Task>, reach: Reach, known: Knowledge) {
        let native = if let Action::Module(ModuleRef::Native(name)) = task.action {
            builtin::find(name)
        } else {
            None
        };
        // Which template it is may differ with the system, and with the turn of a loop.
        if native.is_some_and(|module| module.renders_source) {
            self.source(task, reach, known);
        }
        if let Action::Templated(name) = &task.action
            && let Some(name) = known.resolve(name)
        {
            let module = self
                .world
                .project
                .library
                .resolve(&name.text(), &task.frame.collections());
            self.findings
                .module(self.world, reach, &module, &name.text(), task.origin);
        }
        if self
            .seen
            .tasks
            .get(&task.origin)
            .is_some_and(|(_, known)| *known >= reach)
        {
            return;
        }
        self.seen.tasks.insert(task.origin, (task.clone(), reach));
        for frame in task.frame.chain() {
            for (keyword, value) in &frame.keywords {
                self.text(value, CONDITIONS.contains(&&*keyword.text()), reach, known);
            }
            for value in frame.vars.iter().flat_map(|(_, vars)| vars.values()) {
                self.definition(value, reach.min(Reach::Off), known);
            }
        }
        for (name, value) in &task.args {
            self.text(
                value,
                native.is_some_and(|module| module.takes_expression(&name.text())),
                reach,
                known,
            );
        }
        self.text(&task.name, false, reach.min(Reach::Off), known);
        for (name, is_valid) in [
            ("pause", Value::to_float as fn(&Value) -> Option<f64>),
            ("extended", |flag| flag.to_bool().map(f64::from)),
        ] {
            if let Some(wrong) = task
                .loop_control(name)
                .filter(|value| !value.is_lazy() && is_valid(value).is_none())
            {
                self.findings.mistake(
                    reach,
                    Error::new(format!(
                        "{} is no value for loop_control's `{name}`",
                        wrong.repr()
                    ))
                    .at(wrong.origin()),
                );
            }
        }
        if let Some(name) = &task.lookup {
            self.lookup(name, task.origin, reach);
        }
        if let Some(module) = native {
            self.native(task, module, reach, known);
        } else if let Action::Module(module) = &task.action {
            // One that was missing when the task was read may have come with a later role.
            let module = known.view.module(task).unwrap_or_else(|_| module.clone());
            self.findings.module(
                self.world,
                reach,
                &module,
                &task.written.text(),
                task.origin,
            );
        }
    }

    fn text(&mut self, value: &Value, is_expression: bool, reach: Reach, known: Knowledge) {
        let names = check_text(self.world, value, is_expression, reach, self.findings);
        self.variables(&names, reach, known);
        value.each_leaf(&mut |leaf| self.named_in(leaf, reach, known));
    }

    /// Follows the templates, variables and lookups that a text names in quotes, or by a variable.
    fn named_in(&mut self, text: &Value, reach: Reach, known: Knowledge) {
        const NAMING: &str = r#"(?x) \b(?:include|import|from|extends) \s+ ['"](?P<template>[^'"]+) | \btemplate['"] \s*,\s* ['"](?P<looked_up>[^'"]+)
        | \bvars['"] \s*,\s* ['"](?P<variable>\w+) | \b(?:lookup|query|q)\( \s* (?P<lookup>\w+) \s*[,)]"#;
        let Some(source) = text.as_str().filter(|source| source.contains(['(', '%'])) else {
            return;
        };
        let Ok(naming) = template::regex(NAMING) else {
            return;
        };
        for found in naming.captures_iter(source).flatten() {
            let part = |name| found.name(name).map(|part| part.as_str());
            if let Some(name) = part("template").or(part("looked_up"))
                && let Ok(path) = Templar::new(&known).find_file("templates", name)
            {
                self.template(&path, &Map::new(), reach, known);
            }
            self.variables(part("variable").as_slice(), reach, known);
            if let Some(Ok(Some(name))) =
                part("lookup").map(|variable| Templar::new(&known).var(variable))
            {
                self.lookup(&name.text(), text.origin(), reach);
            }
        }
    }

    fn lookup(&mut self, name: &str, origin: Origin, reach: Reach) {
        let used = PluginUse {
            kind: Kind::Lookup,
            name,
            origin,
            is_native: template::find_native(Kind::Lookup, name).is_ok(),
        };
        self.findings
            .plugin(&self.world.project.library.plugins, reach, &used);
    }

    fn template(&mut self, path: &Path, settings: &Map, reach: Reach, known: Knowledge) {
        let origin = Origin::of(path);
        if self
            .definitions
            .get(&origin)
            .is_some_and(|read| *read >= reach)
        {
            return;
        }
        self.definitions.insert(origin, reach);
        let names = check_template(self.world, path, settings, reach, self.findings);
        self.variables(&names, reach, known);
        self.named_in(
            &Value::from(Host::local().read_text(path).ok().flatten()).at(origin),
            reach,
            known,
        );
    }

    fn variables(&mut self, names: &[&str], reach: Reach, known: Knowledge) {
        for value in names.iter().filter_map(|name| known.view.var(name).ok()?) {
            self.definition(&value, reach, known);
        }
    }

    fn definition(&mut self, value: &Value, reach: Reach, known: Knowledge) {
        if value.is_lazy()
            && self
                .definitions
                .get(&value.origin())
                .is_none_or(|read| *read < reach)
        {
            self.definitions.insert(value.origin(), reach);
            self.text(value, false, reach, known);
        }
    }

    fn native(&mut self, task: &Task, module: &'static Module, reach: Reach, known: Knowledge) {
        // Arguments that come as one template, or from `module_defaults`, may be the ones that seem to be missing.
        let mut given = task.args.clone();
        let is_whole = module.free_form == FreeForm::None
            && given.get(FREE_FORM).is_some_and(Value::is_lazy)
            && given.take(FREE_FORM).is_some();
        let is_complete = !is_whole
            && task.own(Keyword::Args).is_none()
            && task
                .frame
                .inherited(Keyword::ModuleDefaults)
                .next()
                .is_none();
        for (name, value) in &task.args {
            if given.contains_key(name)
                && let Some(error) = module
                    .unknown_parameters(&crate::map! { name => value })
                    .next()
            {
                given.take(&name.text());
                let reach = match known.resolve(value) {
                    Some(value) if value.is_omit() => reach.min(Reach::Off),
                    None if value.text().contains("omit") => reach.min(Reach::Off),
                    _ => reach,
                };
                self.unknown_parameter(task, module, &name.text(), reach, error.at(task.origin));
            }
        }
        for error in module.faults(&given, is_complete) {
            self.findings.mistake(reach, error.at(task.origin));
        }
        for doubt in module.doubts(&given) {
            self.findings.add(Severity::Warning, doubt);
        }
        if task.is_unprovable(module.free_form, &given) && !task.is_handler {
            let error =
                Error::new("nothing can prove that this command is idempotent").at(task.origin);
            self.findings.add(
                Severity::Note,
                error.hint("give it `creates`, `removes` or `changed_when`"),
            );
        }
    }

    /// The collection's own module may have the parameter.
    fn unknown_parameter(
        &mut self,
        task: &Task,
        module: &Module,
        name: &str,
        reach: Reach,
        error: Error,
    ) {
        let what = format!("{} with {name}", module.name);
        let has_it = |original: &ModuleRef| match original {
            ModuleRef::Outside(found) => Host::local()
                .read_text(&found.path)
                .is_ok_and(|text| text.is_some_and(|text| text.contains(&format!(" {name}:")))),
            _ => true,
        };
        match self.world.project.library.original(module.name) {
            Some(original) if has_it(&original) => {
                self.findings
                    .module(self.world, reach, &original, &what, task.origin)
            }
            None if !module.name.starts_with("ansible.builtin.") => {
                self.findings
                    .non_native(reach, Kind::Module, &what, task.origin, Err(error))
            }
            _ => self.findings.mistake(reach, error),
        }
    }

    fn source(&mut self, task: &Task, reach: Reach, known: Knowledge) {
        let Some(written) = task.args.get("src") else {
            return;
        };
        let Some(source) = known.resolve(written) else {
            return;
        };
        match Templar::new(&known).find_file("templates", &source.text()) {
            Ok(path) => self.template(&path, &task.args, reach, known),
            Err(_) if written.is_lazy() && reach <= Reach::Off => {}
            Err(_) => {
                let error = Error::new(format!(
                    "the template {} is not in the repository",
                    source.masked().text()
                ));
                self.findings
                    .add(Severity::Warning, error.at(written.origin()));
            }
        }
    }
}
