//! Going through a play as a node of one system would: working out conditions, and following includes.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::folders::is_yaml;
use super::inspection::Inspection;
use super::knowledge::Knowledge;
use super::plays::Groups;
use super::topics::{may_answer, wildcards};
use super::{Reach, Severity, System};
use crate::map;
use crate::playbook::{Action, FREE_FORM, Keyword, Parser, Step, Task, subject};
use crate::run::scope::{PlayState, Position, View};
use crate::template::Templar;
use crate::value::{Error, Map, Origin, Value};
use crate::vars::{Layers, Learned, Level};

/// Of a longer loop, the rest is taken to be like these.
const MOST_TURNS: usize = 200;

struct Walk<'w, 'a> {
    inspection: &'w mut Inspection<'a>,
    stage: PlayState,
    learned: Learned,
    unknown: HashSet<String>,
    /// Also follow includes that this system never comes to.
    reads_all: bool,
    /// How far what this walk reaches counts as reached: the play may not run, and the system may not be the node's.
    limit: Reach,
    followed: HashMap<(Origin, String), Reach>,
    notified: HashMap<String, Reach>,
    handlers: Vec<Arc<Task>>,
}

/// One turn of a task's loop, with the loop's variables.
struct Turn {
    locals: Map,
    reach: Reach,
}

pub(super) fn play(
    inspection: &mut Inspection,
    system: System,
    limit: Reach,
    groups: &Groups,
    reads_all: bool,
) {
    let play = inspection.play;
    let mut stage = match PlayState::new(inspection.world, play) {
        Ok(stage) => stage,
        Err(error) => return inspection.findings.mistake(limit, error.at(play.origin)),
    };
    let (own, mut unknown) = groups.variables_for(play);
    stage.layers.add(Level::GroupVars, &own.into());
    unknown.extend(
        [
            "inventory_hostname",
            "inventory_hostname_short",
            "groups",
            "ansible_play_hosts",
            "ansible_play_hosts_all",
        ]
        .map(String::from),
    );
    if !inspection.world.node.by_flags {
        unknown.extend(["group_names", "node_type", "env"].map(String::from));
    }
    unknown.retain(|name| !inspection.world.project.extra.contains_key(name.as_str()));
    let mut learned = Learned::default();
    learned.add_facts(&system.facts());
    let mut walk = Walk {
        inspection,
        stage,
        learned,
        unknown,
        reads_all,
        limit,
        followed: HashMap::new(),
        notified: HashMap::new(),
        handlers: play.handlers.clone(),
    };
    for steps in &play.sections {
        walk.steps(steps, Reach::Certain);
    }
    let mut next = 0;
    while let Some(handler) = walk.handlers.get(next).cloned() {
        let notifiers = walk
            .notified
            .iter()
            .filter(|(topic, _)| topic.contains("{{") || may_answer(&handler, topic));
        walk.task(
            &handler,
            notifiers
                .map(|(_, reach)| *reach)
                .max()
                .unwrap_or(Reach::Off),
        );
        next += 1;
    }
}

impl Walk<'_, '_> {
    fn steps(&mut self, steps: &[Step], reach: Reach) {
        for step in steps {
            match step {
                Step::Task(task) => self.task(task, reach),
                Step::Role(_, steps) => self.steps(steps, reach),
                Step::Block(block) => {
                    self.steps(&block.body, reach);
                    self.steps(&block.rescue, reach.min(Reach::Maybe));
                    self.steps(&block.always, reach);
                }
            }
        }
    }

    fn knowing<T>(&self, task: &Task, locals: &Map, work: impl FnOnce(Knowledge) -> T) -> T {
        let view = view(
            self.inspection.world,
            &self.stage,
            &self.learned,
            task,
            locals,
        );
        work(Knowledge {
            view: &view,
            unknown: &self.unknown,
            only_family: false,
        })
    }

    fn task(&mut self, task: &Arc<Task>, outer: Reach) {
        let world = self.inspection.world;
        let is_selected = task.is_handler
            || self
                .stage
                .tags(world, task)
                .is_ok_and(|tags| world.options.selects(&tags));
        let outer = if is_selected {
            outer
        } else {
            outer.min(Reach::Off)
        };
        for Turn { locals, reach } in self.turns(task) {
            let reach = reach.min(outer);
            if reach == Reach::Never && !self.reads_all {
                continue;
            }
            let view = view(world, &self.stage, &self.learned, task, &locals);
            self.inspection.task(
                task,
                reach.min(self.limit),
                Knowledge {
                    view: &view,
                    unknown: &self.unknown,
                    only_family: false,
                },
            );
            for topic in task.frame.gathered(Keyword::Notify) {
                let known = self.notified.entry(topic.text().into()).or_insert(reach);
                *known = reach.max(*known);
            }
            match task.action.name() {
                _ if task.action.is_include() => self.include(task, &locals, reach),
                "ansible.builtin.set_fact" | "ansible.builtin.include_vars" => {
                    self.learn(task, &locals, reach)
                }
                _ => {}
            }
        }
        self.unknown.extend(
            task.own(Keyword::Register)
                .and_then(Value::as_str)
                .map(String::from),
        );
    }

    fn turns(&mut self, task: &Task) -> Vec<Turn> {
        let conditions = task.frame.gathered(Keyword::When);
        let turn = |walk: &Walk, locals: Map, limit: Reach| {
            let reach = if conditions.is_empty() {
                limit
            } else {
                walk.knowing(task, &locals, |known| known.reach(&conditions))
                    .min(limit)
            };
            Turn { locals, reach }
        };
        let Some(terms) = task.own(Keyword::Loop) else {
            return vec![turn(self, Map::new(), Reach::Certain)];
        };
        let name = task
            .loop_control("loop_var")
            .map_or("item".into(), |name| name.text().into_owned());
        let items = self.knowing(task, &Map::new(), |known| match &task.lookup {
            Some(lookup) => Templar::new(&known)
                .loop_items(lookup, terms, task.source_folder())
                .ok(),
            None => known.resolve(terms)?.into_list(),
        });
        // The loop's variable stays unknown in what the task includes, unless a turn gives it.
        match items {
            Some(items) if !items.is_empty() => {
                self.unknown.remove(&name);
                items
                    .into_iter()
                    .take(MOST_TURNS)
                    .map(|item| turn(self, map! { &name => item }, Reach::Certain))
                    .collect()
            }
            _ => {
                self.unknown.insert(name);
                vec![turn(
                    self,
                    Map::new(),
                    if items.is_some() {
                        Reach::Off
                    } else {
                        Reach::Maybe
                    },
                )]
            }
        }
    }

    /// Takes in what `set_fact` or `include_vars` sets.
    fn learn(&mut self, task: &Task, locals: &Map, reach: Reach) {
        if reach <= Reach::Off {
            return;
        }
        let is_set_fact = task.action.name().ends_with("set_fact");
        let files = &self.inspection.world.project.files;
        let set: Vec<(Value, Option<Value>)> = self.knowing(task, locals, |known| {
            if is_set_fact {
                // A loop mostly builds a value up, and only its first turns are walked.
                let value = |value| {
                    if task.own(Keyword::Loop).is_none() {
                        known.resolve(value)
                    } else {
                        None
                    }
                };
                return task
                    .args
                    .iter()
                    .map(|(name, written)| (name.clone(), value(written)))
                    .collect();
            }
            let name = [FREE_FORM, "file"]
                .iter()
                .find_map(|key| known.resolve(task.args.get(*key)?));
            let vars = name.and_then(|name| {
                files
                    .load(&Templar::new(&known).find_file("vars", &name.text()).ok()?)
                    .ok()
            });
            match (vars, task.args.get("name")) {
                (vars, Some(name)) => vec![(name.clone(), vars)],
                (vars, None) => vars
                    .and_then(Value::into_map)
                    .into_iter()
                    .flatten()
                    .map(|(name, value)| (name, Some(value)))
                    .collect(),
            }
        });
        for (name, value) in set {
            match value {
                // A file for special cases, such as containers, says little about the usual one.
                Some(_)
                    if reach == Reach::Maybe
                        && !is_set_fact
                        && self.stage.layers.get(&name.text()).is_some() => {}
                Some(value) if reach == Reach::Certain => {
                    self.unknown.remove(&*name.text());
                    self.learned.set(&map! { name => value });
                }
                _ => _ = self.unknown.insert(name.text().into()),
            }
        }
    }

    fn include(&mut self, task: &Task, locals: &Map, reach: Reach) {
        let Some(name) = subject(&task.args) else {
            return;
        };
        let written: Map = task
            .args
            .iter()
            .filter(|(name, _)| name.as_str() != Some("apply"))
            .collect();
        if let Some(args) = self.knowing(task, locals, |known| {
            known.resolve(&written.into())?.into_map()
        }) {
            self.follow(task, &args, locals, reach, true);
            if !self.reads_all || !name.is_lazy() {
                return;
            }
            // The files for systems that have no sample.
            for path in possible_files(task, &name.text()) {
                self.follow(
                    task,
                    &map! { "file" => &path },
                    locals,
                    reach.min(Reach::Off).min(by_name(&path)),
                    false,
                );
            }
            return;
        }
        let candidates = possible_files(task, &name.text());
        if self.reads_all && reach > Reach::Never {
            let error = Error::new(format!(
                "only the run knows what '{}' includes",
                name.text()
            ))
            .at(task.origin);
            let hint = if candidates.is_empty() {
                "so that was not checked"
            } else {
                "so each file that it could come to was checked"
            };
            self.inspection
                .findings
                .add(Severity::Note, error.hint(hint));
        }
        for path in candidates {
            self.follow(
                task,
                &map! { "file" => &path },
                locals,
                reach.min(by_name(&path)),
                false,
            );
        }
    }

    fn follow(&mut self, task: &Task, args: &Map, locals: &Map, reach: Reach, is_named: bool) {
        let key = (task.origin, Value::from(args.clone()).repr());
        if self.followed.get(&key).is_some_and(|known| *known >= reach) {
            return;
        }
        self.followed.insert(key, reach);
        let counted = reach.min(self.limit);
        let inspection = &mut *self.inspection;
        let mut parser = Parser::new(
            &inspection.world.project,
            &inspection.play.folder,
            Layers::default(),
            task.is_handler,
        );
        let included = parser.include(task, args, locals);
        inspection.add_roles(&parser.roles);
        for fault in parser.faults {
            inspection.findings.mistake(counted, fault);
        }
        self.stage.add_roles(&parser.roles, false);
        self.handlers.extend(parser.handlers);
        match included {
            Ok((_, steps)) => self.steps(&steps, reach),
            Err(error) if error.origin.is_known() && error.origin.path() != task.origin.path() => {
                inspection.findings.mistake(counted, error)
            }
            // A role need not have a file for each system that it does not run on.
            Err(_)
                if !is_named
                    || counted <= Reach::Off && subject(&task.args).is_some_and(Value::is_lazy) => {
            }
            Err(error) => inspection.findings.lack(counted, error.at(task.origin)),
        }
    }
}

fn view<'v>(
    world: &'v crate::run::World,
    stage: &'v PlayState,
    learned: &'v Learned,
    task: &'v Task,
    locals: &'v Map,
) -> View<'v> {
    let at = Position {
        host: Some(world.node_host()),
        stage: Some(stage),
        frame: Some(&task.frame),
        origin: task.origin,
        task: Some(task),
        learned: Some(learned),
        locals: Some(locals),
        progress: None,
    };
    View::new(world, at)
}

/// How far a file is reached that an include may come to.
fn by_name(path: &Path) -> Reach {
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let is_foreign = ["bsd", "darwin", "macos", "solaris", "sunos", "windows"]
        .iter()
        .any(|system| name.contains(system));
    if is_foreign {
        Reach::Never
    } else {
        Reach::Maybe
    }
}

/// Beside a playbook a bare variable could name any file, so it is followed only in a role.
fn possible_files(task: &Task, name: &str) -> Vec<PathBuf> {
    if !matches!(task.action, Action::IncludeTasks) {
        return Vec::new();
    }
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
