//! `haler check`: reading a whole repository for what would stop it from running.

mod exposure;
mod findings;
mod listing;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::findings::{Findings, Severity};
pub use self::listing::Listing;
use crate::inventory::Audience;
use crate::module::{FreeForm, Module};
use crate::playbook::{
    Action, FREE_FORM, Frame, Keyword, ModuleRef, Parser, Play, Step, Task, subject,
};
use crate::run::external::outside::Convention;
use crate::run::{Options, Prepared, World};
use crate::system::{Host, Walk};
use crate::value::{Error, Map, Origin, Result, Value};
use crate::vars::Layers;
use crate::{builtin, template};

const CONDITIONS: [&str; 4] = ["when", "changed_when", "failed_when", "until"];
/// Python plugins that would act without being named, so that a run without them means something else.
const ACTING_PLUGINS: [&str; 4] = ["action", "vars", "connection", "strategy"];
const OTHER_PLUGINS: [&str; 5] = ["filter", "test", "lookup", "callback", "inventory"];

/// It needs no key: an encrypted file that none opens is passed over, with a note.
pub fn check(options: Options) -> Result<Findings> {
    let mut findings = Findings::default();
    let mut faults = Vec::new();
    let Prepared { world, plays } = Prepared::read(
        Options {
            without_keys: true,
            ..options
        },
        &mut faults,
    )?;
    findings.errors(faults);
    let mut folders: BTreeSet<PathBuf> = world.inventory.folders().iter().cloned().collect();
    let mut tasks = Vec::new();
    for play in &plays {
        let mut checker = Checker {
            world: &world,
            play,
            findings: &mut findings,
            tasks: Vec::new(),
            followed: HashSet::new(),
            folders: &mut folders,
        };
        checker.play();
        tasks.extend(checker.tasks.into_iter().map(|task| (play, task)));
    }
    for folder in &folders {
        check_folder(&world, folder, &mut findings);
    }
    let store = world
        .inventory
        .targeting
        .as_ref()
        .map(|targeting| &targeting.store);
    findings.errors(
        store
            .into_iter()
            .flat_map(|store| Audience::faults(store, &world.project.files)),
    );
    for note in exposure::private_files(&world, &tasks) {
        findings.add(Severity::Note, note);
    }
    for path in world.project.files.unopened() {
        findings.add(
            Severity::Note,
            Error::new("no key opens this file, so it was not checked").at(Origin::of(&path)),
        );
    }
    Ok(findings)
}

struct Checker<'a> {
    world: &'a World,
    play: &'a Play,
    findings: &'a mut Findings,
    /// All that the play may run, handlers too. It grows as includes are followed.
    tasks: Vec<Arc<Task>>,
    followed: HashSet<(Origin, String)>,
    /// Those of playbooks, inventories and roles.
    folders: &'a mut BTreeSet<PathBuf>,
}

impl Checker<'_> {
    fn play(&mut self) {
        let play = self.play;
        self.folders.extend(
            play.roles
                .iter()
                .map(|role| role.files.path.clone())
                .chain([play.folder.clone()]),
        );
        play.each_task(&mut |task| self.tasks.push(task.clone()));
        for entry in play
            .keyword(Keyword::VarsFiles)
            .into_iter()
            .flat_map(Value::one_or_many)
            .filter(|entry| !entry.is_lazy())
        {
            self.findings.errors(
                self.world
                    .project
                    .vars_file(entry, &play.folder)
                    .map_or_else(
                        |error| vec![error],
                        |vars| template_faults(&Map::clone(&vars).into()),
                    ),
            );
        }
        let mut next = 0;
        let mut frames = HashSet::new();
        self.frame(&play.frame);
        while let Some(task) = self.tasks.get(next).cloned() {
            for frame in task
                .frame
                .chain()
                .take_while(|frame| frames.insert(std::ptr::from_ref(*frame)))
            {
                self.frame(frame);
            }
            self.task(&task);
            next += 1;
        }
        self.topics();
    }

    fn frame(&mut self, frame: &Frame) {
        for (keyword, value) in &frame.keywords {
            let is_condition = CONDITIONS.contains(&&*keyword.text());
            self.findings.errors(if is_condition {
                expression_faults(value)
            } else {
                template_faults(value)
            });
        }
        self.findings.errors(
            frame
                .vars
                .iter()
                .flat_map(|(_, vars)| vars.values())
                .flat_map(template_faults),
        );
    }

    fn task(&mut self, task: &Task) {
        let found = |message: String| Error::new(message).at(task.origin);
        let library = &self.world.project.library;
        let native = builtin::find(task.action.name());
        for (name, value) in &task.args {
            let is_expression = native.is_some_and(|module| module.takes_expression(&name.text()));
            self.findings.errors(if is_expression {
                expression_faults(value)
            } else {
                template_faults(value)
            });
        }
        self.findings.errors(template_faults(&task.name));
        if let Some(lookup) = task
            .lookup
            .as_ref()
            .filter(|lookup| !template::has_lookup(lookup))
        {
            self.findings
                .errors([found(format!("with_{lookup} names no lookup"))]);
        }
        match &task.action {
            Action::Module(ModuleRef::Missing(name)) => {
                match library.resolve(name, &task.frame.collections(), &self.world.project.files) {
                    ModuleRef::Missing(_) if task.is_unconditional() => {
                        self.findings.errors([library.missing(name, task.origin)])
                    }
                    ModuleRef::Missing(_) => self.findings.add(
                        Severity::Warning,
                        library
                            .missing(name, task.origin)
                            .context("if this task is reached"),
                    ),
                    _ => {}
                }
            }
            Action::Module(ModuleRef::Outside(module)) => {
                let in_python = Host::local()
                    .read(&module.path)
                    .is_ok_and(|source| Convention::of(&source) == Convention::Python);
                let needs = if in_python {
                    ", and needs ansible-core on the node"
                } else {
                    ""
                };
                self.findings.add(
                    Severity::Note,
                    found(format!(
                        "{} is not native: it runs as a process of its own{needs}",
                        module.name
                    )),
                );
            }
            Action::IncludeTasks | Action::IncludeRole => self.include(task),
            _ => native
                .into_iter()
                .for_each(|module| self.native(task, module)),
        }
    }

    fn native(&mut self, task: &Task, module: &'static Module) {
        // Arguments that come as one template, or from `module_defaults`, may be the ones that seem to be missing.
        let mut given = task.args.clone();
        let whole = module.free_form == FreeForm::None
            && given.get(FREE_FORM).is_some_and(Value::is_lazy)
            && given.take(FREE_FORM).is_some();
        let complete = !whole
            && task.own(Keyword::Args).is_none()
            && task
                .frame
                .inherited(Keyword::ModuleDefaults)
                .next()
                .is_none();
        self.findings.errors(
            module
                .faults(&given, complete)
                .into_iter()
                .map(|error| error.at(task.origin)),
        );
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
        let source = given
            .get("src")
            .filter(|source| module.renders_source && !source.is_lazy());
        if let Some(source) = source {
            let places = task
                .frame
                .search_path(task.origin, &self.play.folder)
                .into_iter();
            let mut paths = places
                .flat_map(|place| [place.join("templates"), place])
                .map(|folder| folder.join(&*source.text()));
            match paths.find(|path| Host::local().is_file(path)) {
                Some(path) => check_template(self.world, &path, self.findings),
                None => self.findings.add(
                    Severity::Warning,
                    Error::new(format!(
                        "the template {} is not in the repository",
                        source.text()
                    ))
                    .at(source.origin()),
                ),
            }
        }
    }

    /// Where the name is a template, each file that it could come to is read.
    fn include(&mut self, task: &Task) {
        let Some(name) = subject(&task.args) else {
            return;
        };
        let candidates = if !name.is_lazy() {
            vec![
                task.args
                    .iter()
                    .filter(|(_, value)| !value.is_lazy())
                    .collect(),
            ]
        } else if matches!(task.action, Action::IncludeTasks) {
            possible_files(task, &name.text())
                .into_iter()
                .map(|path| crate::map! { "file" => path })
                .collect()
        } else {
            Vec::new()
        };
        for args in candidates {
            if self
                .followed
                .insert((task.origin, Value::from(Map::clone(&args)).repr()))
            {
                let mut parser = Parser::new(
                    &self.world.project,
                    &self.play.folder,
                    Layers::default(),
                    task.is_handler,
                );
                match parser.include(task, &args, &Map::new()) {
                    Ok((_, steps)) => {
                        Step::each_task(&steps, &mut |task| self.tasks.push(task.clone()))
                    }
                    Err(error) => self.findings.errors([error.at(task.origin)]),
                }
                self.folders
                    .extend(parser.roles.iter().map(|role| role.files.path.clone()));
                self.findings.errors(parser.faults);
                self.tasks.extend(parser.handlers);
            }
        }
    }

    fn topics(&mut self) {
        let handlers: Vec<&Arc<Task>> = self.tasks.iter().filter(|task| task.is_handler).collect();
        let may_answer = |handler: &Task, topic: &str| {
            let is_like = |name: &Value| {
                name.is_lazy()
                    && glob::Pattern::new(&wildcards(&name.text()))
                        .is_ok_and(|pattern| pattern.matches(topic))
            };
            let mut listened = handler
                .own(Keyword::Listen)
                .into_iter()
                .flat_map(Value::one_or_many);
            handler.answers_to(&handler.name.text(), topic)
                || is_like(&handler.name)
                || listened.any(|own| handler.answers_to(&own.text(), topic))
        };
        let names: Vec<_> = handlers.iter().map(|handler| handler.name.text()).collect();
        let topics: HashSet<(&Value, Origin)> = self
            .tasks
            .iter()
            .flat_map(|task| task.frame.gathered(Keyword::Notify))
            .map(|topic| (topic, topic.origin()))
            .collect();
        for (topic, origin) in topics.into_iter().filter(|(topic, _)| !topic.is_lazy()) {
            if !handlers
                .iter()
                .any(|handler| may_answer(handler, &topic.text()))
            {
                let error = Error::new(format!(
                    "no handler is named '{}', or listens to it",
                    topic.text()
                ))
                .at(origin);
                self.findings.errors([error
                    .hint("add it to the play's or the role's handlers")
                    .suggest(&topic.text(), names.iter().map(|name| &**name))]);
            }
        }
    }
}

/// A template as a pattern, with `*` for each expression.
fn wildcards(template: &str) -> String {
    let literal = |(index, part): (usize, &str)| {
        glob::Pattern::escape(if index == 0 {
            part
        } else {
            part.split_once("}}").map_or("", |(_, after)| after)
        })
    };
    template
        .split("{{")
        .enumerate()
        .map(literal)
        .collect::<Vec<_>>()
        .join("*")
        .replace("**", "*")
}

/// Beside a playbook a bare variable could name any file, so it is followed only in a role.
fn possible_files(task: &Task, name: &str) -> Vec<PathBuf> {
    let pattern = wildcards(name);
    let folder = if task.frame.role().is_some() || pattern.contains('/') {
        task.origin
            .path()
            .and_then(Path::parent)
            .and_then(Path::to_str)
    } else {
        None
    };
    let paths = folder
        .and_then(|folder| glob::glob(&format!("{}/{pattern}", glob::Pattern::escape(folder))).ok())
        .into_iter()
        .flatten()
        .flatten();
    paths
        .filter(|path| {
            is_yaml(path)
                && Some(path.as_path()) != task.origin.path()
                && !path.ends_with("main.yml")
        })
        .collect()
}

fn is_yaml(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension == "yml" || extension == "yaml")
}

fn template_faults(value: &Value) -> Vec<Error> {
    let mut faults = Vec::new();
    value.each_leaf(&mut |leaf| {
        faults.extend(if leaf.is_lazy() && leaf.as_str().is_some() {
            template::faults(leaf, false)
        } else {
            Vec::new()
        })
    });
    faults
}

fn expression_faults(conditions: &Value) -> Vec<Error> {
    let conditions = conditions
        .one_or_many()
        .iter()
        .filter(|condition| condition.as_str().is_some_and(|text| !text.is_empty()));
    conditions
        .flat_map(|condition| template::faults(condition, true))
        .collect()
}

fn check_template(world: &World, path: &Path, findings: &mut Findings) {
    if let Ok(plain) = world.project.files.keyring.read(path) {
        findings.errors(template::faults(
            &Value::from_bytes(plain.bytes)
                .at(Origin::of(path))
                .trusted()
                .secret_if(plain.secret),
            false,
        ));
    }
}

/// The variables, templates and plugins of a role, or beside a playbook.
fn check_folder(world: &World, folder: &Path, findings: &mut Findings) {
    let files_in = |name: &str| {
        let entries = Host::local()
            .walk(
                folder.join(name),
                Walk {
                    follow: true,
                    ..Walk::default()
                },
            )
            .unwrap_or_default();
        entries
            .iter()
            .filter(|entry| !entry.stat.is_dir())
            .map(|entry| folder.join(name).join(entry.path()))
            .collect::<Vec<_>>()
    };
    let holds_vars = |path: &PathBuf| {
        is_yaml(path)
            || path.extension().is_none()
                && !path
                    .file_name()
                    .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    for path in ["group_vars", "host_vars", "defaults", "vars"]
        .into_iter()
        .flat_map(files_in)
        .filter(holds_vars)
    {
        findings.errors(
            world
                .project
                .files
                .load(&path)
                .map_or_else(|error| vec![error], |vars| template_faults(&vars)),
        );
    }
    for path in files_in("templates")
        .iter()
        .filter(|path| path.extension().is_some_and(|extension| extension == "j2"))
    {
        check_template(world, path, findings);
    }
    for (kinds, severity) in [
        (&ACTING_PLUGINS[..], Severity::Error),
        (&OTHER_PLUGINS, Severity::Warning),
    ] {
        for kind in kinds {
            for path in files_in(&format!("{kind}_plugins")).iter().filter(|path| {
                path.extension().is_some_and(|extension| extension == "py")
                    && !path.ends_with("__init__.py")
            }) {
                let error = Error::new(format!("haler does not run this Python {kind} plugin")).at(
                    Origin {
                        line: 1,
                        ..Origin::of(path)
                    },
                );
                findings.add(
                    severity,
                    error.hint("do its work with built-in filters and lookups, or in a module under library/"),
                );
            }
        }
    }
}
