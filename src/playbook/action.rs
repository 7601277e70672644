//! What a task does, and with which arguments, in each of the ways that it can be written.

use super::{FREE_FORM, Frame, FreeForm, ModuleRef, Project, key_values, keywords};
use crate::value::{Data, Error, Map, Result, Value};

#[derive(Clone, Debug)]
pub enum Action {
    Module(ModuleRef),
    /// `action: "{{ name }} key=value"`: the module is known only when the task runs.
    Templated(Value),
    Meta,
    IncludeTasks,
    IncludeRole,
    ImportTasks,
    ImportRole,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meta {
    ClearFacts,
    ClearHostErrors,
    EndBatch,
    EndHost,
    EndPlay,
    EndRole,
    FlushHandlers,
    Noop,
    RefreshInventory,
    ResetConnection,
}

impl Meta {
    const ALL: [(&str, Meta); 10] = [
        ("clear_facts", Meta::ClearFacts),
        ("clear_host_errors", Meta::ClearHostErrors),
        ("end_batch", Meta::EndBatch),
        ("end_host", Meta::EndHost),
        ("end_play", Meta::EndPlay),
        ("end_role", Meta::EndRole),
        ("flush_handlers", Meta::FlushHandlers),
        ("noop", Meta::Noop),
        ("refresh_inventory", Meta::RefreshInventory),
        ("reset_connection", Meta::ResetConnection),
    ];

    pub fn named(name: &Value) -> Result<Meta> {
        let error = || {
            Error::parse(
                format!("invalid meta action requested: {}", name.text()),
                name.origin(),
            )
        };
        let found = Meta::ALL
            .iter()
            .find(|(known, _)| name.as_str() == Some(known));
        found
            .map(|(_, meta)| *meta)
            .ok_or_else(|| error().suggest(&name.text(), Meta::ALL.map(|(name, _)| name)))
    }
}

impl Action {
    pub fn name(&self) -> &str {
        match self {
            Action::Module(module) => module.name(),
            Action::Templated(name) => name.as_str().unwrap_or_default(),
            Action::Meta => "ansible.builtin.meta",
            Action::IncludeTasks => "ansible.builtin.include_tasks",
            Action::IncludeRole => "ansible.builtin.include_role",
            Action::ImportTasks => "ansible.builtin.import_tasks",
            Action::ImportRole => "ansible.builtin.import_role",
        }
    }

    pub fn is_include(&self) -> bool {
        matches!(self, Action::IncludeTasks | Action::IncludeRole)
    }
}

/// A name without `ansible.builtin.` or `ansible.legacy.`.
pub(super) fn plain(name: &str) -> &str {
    name.strip_prefix("ansible.builtin.")
        .or_else(|| name.strip_prefix("ansible.legacy."))
        .unwrap_or(name)
}

pub(super) struct Call {
    /// The action's name as it was written.
    pub written: Value,
    pub action: Action,
    pub args: Map,
}

impl Call {
    pub fn of(task: &Value, entry: &Map, frame: &Frame, project: &Project) -> Result<Call> {
        let is_keyword = |key: &Value| {
            keywords::is_among(key, &[keywords::COMMON, keywords::TASK])
                || key.text().starts_with("with_")
                || key.as_str() == Some("static")
        };
        let explicit = ["action", "local_action"]
            .iter()
            .filter_map(|key| entry.get(*key))
            .map(explicit);
        let named = entry
            .iter()
            .filter(|(key, _)| !is_keyword(key))
            .map(|(key, value)| Ok((key.clone(), value.clone(), Map::new())));
        let (written, value, more) =
            match <[_; 1]>::try_from(explicit.chain(named).collect::<Result<Vec<_>>>()?) {
                Ok([only]) => only,
                Err(all) if all.is_empty() => {
                    return Err(
                        Error::parse("no module/action detected in task", task.origin())
                            .hint("name a module, such as `debug:`"),
                    );
                }
                Err(all) => {
                    let names: Vec<_> = all.iter().map(|(name, ..)| name.text()).collect();
                    let error = Error::parse(
                        format!("conflicting action statements: {}", names.join(", ")),
                        all[1].0.origin(),
                    );
                    let known = keywords::COMMON.iter().chain(keywords::TASK).copied();
                    return Err(error
                        .hint("a task has one module, and its parameters are indented under it")
                        .suggest(&names[1], known));
                }
            };
        let action = match plain(&written.text()) {
            _ if written.is_lazy() => Action::Templated(written.clone()),
            "meta" => Action::Meta,
            "include_tasks" => Action::IncludeTasks,
            "include_role" => Action::IncludeRole,
            "import_tasks" => Action::ImportTasks,
            "import_role" => Action::ImportRole,
            // The old `include` was static wherever it could be.
            "include"
                if value.is_lazy()
                    || entry.keys().any(|key| {
                        key.text().starts_with("with_") || key.as_str() == Some("loop")
                    }) =>
            {
                Action::IncludeTasks
            }
            "include" => Action::ImportTasks,
            _ => Action::Module(
                project
                    .library
                    .resolve(&written.text(), &frame.collections()),
            ),
        };
        let free_form = match &action {
            Action::Module(module) => project.library.free_form(module),
            _ => FreeForm::Subject,
        };
        let mut args = entry
            .get("args")
            .and_then(Value::as_map)
            .cloned()
            .unwrap_or_default();
        args.update(&more);
        match value.data() {
            Data::Null => {}
            Data::Map(given) => args.update(given),
            Data::Str(_) => args.update(&key_values(&value, free_form)?),
            Data::Sealed(_) => args.set(FREE_FORM, value),
            _ => {
                return Err(Error::parse(
                    format!(
                        "the arguments of {} must be a mapping or text, not a {}",
                        written.text(),
                        value.type_name()
                    ),
                    value.origin(),
                ));
            }
        }
        Ok(Call {
            written,
            action,
            args,
        })
    }
}

/// `action: copy src=a dest=b`, or `action: {module: copy, src: a}`: the name, the text after it, and the other entries.
fn explicit(action: &Value) -> Result<(Value, Value, Map)> {
    let mut more = action.as_map().cloned().unwrap_or_default();
    let line = more.take("module").unwrap_or_else(|| action.clone());
    if let Some(Some(nested)) = more.take("args").map(Value::into_map) {
        more.update(&nested);
    }
    let text = line
        .as_str()
        .ok_or_else(|| Error::parse("an action must name its module", action.origin()))?
        .trim_start();
    let name_ends = if text.starts_with("{{") {
        text.find("}}").map(|end| end + 2)
    } else {
        text.find(char::is_whitespace)
    };
    let (name, rest) = text.split_at(name_ends.unwrap_or(text.len()));
    Ok((line.excerpt(name), line.excerpt(rest.trim_start()), more))
}
