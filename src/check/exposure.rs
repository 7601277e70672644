//! For `haler check`: the tasks that would write a credential to a file and give it no mode.

use std::collections::HashSet;
use std::sync::Arc;

use crate::module::FileWork;
use crate::playbook::{Play, Task};
use crate::run::World;
use crate::system::Host;
use crate::value::secrecy::Naming;
use crate::value::{Data, Error, Map, Value};
use crate::{builtin, secrets, template};

const SECRET_LOOKUPS: [&str; 5] = [
    "unvault",
    "hashi_vault",
    "vault_kv2_get",
    "vault_kv1_get",
    "vault_read",
];

/// The parameters whose text a file gets.
const CONTENT: [&str; 6] = ["content", "line", "block", "value", "values", "delimiter"];

fn is_sealed_setting(name: &Value, value: &Value) -> bool {
    matches!(value.data(), Data::Sealed(_)) && Naming::of(&name.text()) == Naming::Setting
}

/// The names of the variables that are, or are made from, a credential.
struct Secrets(HashSet<String>);

impl Secrets {
    fn gather(world: &World, definitions: &[&Map]) -> Secrets {
        let lock = world
            .inventory
            .targeting
            .as_ref()
            .and_then(|targeting| targeting.store.lock().ok())
            .unwrap_or_default();
        let locked = lock
            .files
            .into_values()
            .flat_map(|locked| locked.variables)
            .filter(|name| Naming::of(name) != Naming::Setting);
        let mut secrets = Secrets(locked.chain(SECRET_LOOKUPS.map(String::from)).collect());
        loop {
            let all = definitions.iter().copied().flatten();
            let found: Vec<String> = all
                .filter(|(name, value)| {
                    !secrets.0.contains(&*name.text())
                        && secrets.are_in(value)
                        && !is_sealed_setting(name, value)
                })
                .map(|(name, _)| name.text().into())
                .collect();
            if found.is_empty() {
                return secrets;
            }
            secrets.0.extend(found);
        }
    }

    fn are_named_in(&self, template: &str) -> bool {
        template::names_in(template)
            .iter()
            .any(|name| self.0.contains(*name))
    }

    fn are_in(&self, value: &Value) -> bool {
        let mut found = value.holds_credential();
        value.each_leaf(&mut |leaf| {
            found |= matches!(leaf.data(), Data::Sealed(_))
                || leaf.is_lazy() && self.are_named_in(&leaf.text())
        });
        found
    }

    fn are_in_source(&self, play: &Play, task: &Task, is_template: bool) -> bool {
        let Some(source) = task.args.get("src").and_then(Value::as_str) else {
            return false;
        };
        let places = task
            .frame
            .search_path(task.origin, &play.folder)
            .into_iter()
            .flat_map(|place| [place.join(task.source_folder()), place]);
        let start = places
            .filter_map(|place| {
                Host::local()
                    .read_range(
                        place.join(source),
                        0,
                        if is_template { 1 << 24 } else { 256 },
                    )
                    .ok()
            })
            .next();
        start.is_some_and(|bytes| {
            secrets::is_encrypted(&bytes)
                || is_template && self.are_named_in(&String::from_utf8_lossy(&bytes))
        })
    }
}

pub(super) fn private_files<'t>(
    world: &World,
    tasks: &'t [(&Arc<Play>, Arc<Task>)],
) -> impl Iterator<Item = Error> + use<'t> {
    let files = world.project.files.all_loaded();
    let frames = tasks
        .iter()
        .flat_map(|(_, task)| task.frame.chain())
        .flat_map(|frame| &frame.vars)
        .map(|(_, vars)| &**vars);
    let set = tasks
        .iter()
        .filter(|(_, task)| task.action.name().ends_with("set_fact"))
        .map(|(_, task)| &task.args);
    let mut seen = HashSet::new();
    let definitions = files
        .iter()
        .filter_map(Value::as_map)
        .chain(frames)
        .chain(set)
        .filter(|map| seen.insert(std::ptr::from_ref(*map)));
    let secrets = Secrets::gather(world, &definitions.collect::<Vec<_>>());
    let is_private = move |play: &Play, task: &Task| {
        let Some(module) = builtin::find(task.action.name()) else {
            return false;
        };
        let makes_file = match module.file_work {
            FileWork::None | FileWork::Arranges => false,
            FileWork::Rewrites | FileWork::Edits => true,
            FileWork::EditsExisting => task
                .args
                .get("create")
                .is_some_and(|flag| flag.to_bool() != Some(false)),
        };
        makes_file
            && !task.args.contains_key("mode")
            && (CONTENT
                .iter()
                .filter_map(|name| task.args.get(*name))
                .any(|value| secrets.are_in(value))
                || secrets.are_in_source(play, task, module.renders_source))
    };
    tasks.iter().filter(move |(play, task)| is_private(play, task)).map(|(_, task)| {
        Error::new("this task writes a credential to a file and gives no mode, so a new file will be private")
            .at(task.origin)
            .hint("it gets 0600, or 0640 with `group`; give `mode` to choose")
    })
}
