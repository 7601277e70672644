//! One task or handler.

use std::sync::Arc;

use super::Keyword;
use super::action::{Call, plain};
use super::{Action, FREE_FORM, Frame, FreeForm, Meta, Parser, keywords};
use crate::template;
use crate::value::{Error, Map, Origin, Result, Value};
use crate::vars::{self, Level};

const FILE_OPTIONS: &[&str] = &[FREE_FORM, "file"];
const ROLE_OPTIONS: &[&str] = &[
    "allow_duplicates",
    "defaults_from",
    "handlers_from",
    "name",
    "public",
    "role",
    "rolespec_validate",
    "tasks_from",
    "vars_from",
];

pub struct Task {
    /// As it was given, or else the action as it was written.
    pub name: Value,
    pub is_named: bool,
    pub origin: Origin,
    pub action: Action,
    /// The action's name as it was written.
    pub written: Value,
    pub args: Map,
    /// The task's own keywords and variables, inside all that it inherits.
    pub frame: Arc<Frame>,
    /// The lookup of a `with_NAME`, whose terms are under the keyword `loop`.
    pub lookup: Option<String>,
    pub is_handler: bool,
}

impl Task {
    /// A keyword on the task itself.
    pub fn own(&self, keyword: Keyword) -> Option<&Value> {
        self.frame.keywords.get(keyword.as_str())
    }

    pub fn loop_control(&self, key: &str) -> Option<&Value> {
        self.own(Keyword::LoopControl)?
            .get(key)
            .filter(|value| !value.is_null())
    }

    /// `name` with the task's role before it.
    pub fn title(&self, name: &str) -> String {
        self.frame.role().map_or_else(
            || name.into(),
            |role| format!("{} : {name}", role.files.full_name()),
        )
    }

    /// Whether `topic` is `name`, which this handler has or listens to, alone or after its role's short or full name.
    pub fn answers_to(&self, name: &str, topic: &str) -> bool {
        let role = topic
            .strip_suffix(name)
            .and_then(|role| role.strip_suffix(" : "));
        topic == name
            || role.zip(self.frame.role()).is_some_and(|(named, role)| {
                named == role.files.name || named == role.files.full_name()
            })
    }

    /// Where its lookups search first.
    pub fn source_folder(&self) -> &'static str {
        [("template", "templates"), ("var", "vars")]
            .iter()
            .find(|(word, _)| self.action.name().contains(word))
            .map_or("files", |(_, folder)| folder)
    }

    /// A command with nothing to say when it has no work to do.
    pub fn is_unprovable(&self, free_form: FreeForm, arguments: &Map) -> bool {
        let is_guarded = ["creates", "removes"]
            .iter()
            .any(|guard| arguments.contains_key(*guard));
        free_form == FreeForm::Command && !is_guarded && self.own(Keyword::ChangedWhen).is_none()
    }

    /// Whether it says `changed_when: false`.
    pub fn never_changes(&self) -> bool {
        let is_false = |condition: &Value| condition.to_bool() == Some(false);
        self.own(Keyword::ChangedWhen)
            .is_some_and(|conditions| conditions.one_or_many().iter().any(is_false))
    }

    /// Whether it runs whenever it is reached.
    pub fn is_unconditional(&self) -> bool {
        self.frame.inherited(Keyword::When).next().is_none()
            && self.own(Keyword::Loop).is_none()
            && !self.is_handler
    }
}

impl Parser<'_> {
    pub(super) fn task(&self, value: &Value, entry: &Map, parent: &Arc<Frame>) -> Result<Task> {
        let origin = value.origin();
        let mut frame = Frame::of(
            entry,
            &[keywords::COMMON, keywords::TASK],
            Level::Task,
            parent,
        )?;
        let Call {
            written,
            action,
            mut args,
        } = Call::of(value, entry, &frame, self.project)?;
        frame.keywords.retain(|key, value| {
            !(keywords::is_among(key, &[&["action", "local_action"]])
                || key.as_str() == Some("args") && value.as_map().is_some())
        });
        if entry.contains_key("local_action") {
            frame.keywords.set("delegate_to", "localhost");
        }
        let lookup = take_loop(entry, &mut frame)?;
        if plain(&written.text()) == "include" {
            // Its other words were variables.
            let (_, vars) = frame.vars.get_or_insert_default();
            args.retain(|key, value| {
                keywords::is_among(key, &[FILE_OPTIONS])
                    || (Arc::make_mut(vars).set(key, &*value), false).1
            });
        } else if action.is_include() {
            let own = entry
                .keys()
                .filter(|key| **key != written && !key.text().starts_with("with_"));
            keywords::refuse_unknown(
                own,
                &[keywords::INCLUDE],
                &format!("task that uses {}", plain(action.name())),
            )
            .map_err(|error| error.hint("an include hands such keywords on with `apply`"))?;
        }
        let name = entry.get("name").filter(|name| name.is_truthy());
        let task = Task {
            name: name.unwrap_or(&written).clone(),
            is_named: name.is_some(),
            written,
            origin,
            action,
            args,
            frame: frame.into(),
            lookup,
            is_handler: self.in_handlers,
        };
        task.check_keywords()
            .and_then(|()| task.check_structure())
            .map_err(|error| error.at(origin))?;
        let plugins = &self.project.library.plugins;
        if let Some(lookup) = &task.lookup
            && !plugins.only_finds()
            && task.frame.inherited(Keyword::When).next().is_none()
            && !template::has_plugin(plugins, crate::python::Kind::Lookup, lookup)
        {
            task.refuse(format!("with_{lookup} names no lookup"))?;
        }
        Ok(task)
    }
}

fn take_loop(entry: &Map, frame: &mut Frame) -> Result<Option<String>> {
    let mut lookup = None;
    for (key, terms) in entry {
        let Some(name) = key.as_str().and_then(|key| key.strip_prefix("with_")) else {
            continue;
        };
        if frame
            .keywords
            .insert("loop".into(), terms.clone())
            .is_some()
        {
            return Err(Error::parse(
                format!("duplicate loop in task: {name}"),
                key.origin(),
            ));
        } else if terms.is_null() {
            return Err(Error::parse(
                format!("you must specify a value when using with_{name}"),
                key.origin(),
            ));
        }
        lookup = Some(name.into());
    }
    Ok(lookup)
}

impl Task {
    fn refuse(&self, message: impl Into<String>) -> Result<()> {
        Err(Error::parse(message, self.origin))
    }

    fn check_keywords(&self) -> Result<()> {
        if let Some(control) = self.own(Keyword::LoopControl) {
            keywords::refuse_unknown(
                keywords::mapping(control, "loop_control")?.keys(),
                &[keywords::LOOP_CONTROL],
                "loop_control",
            )?;
        }
        match self.own(Keyword::Register) {
            Some(names) if names.as_map().is_some() => names
                .as_map()
                .into_iter()
                .flat_map(|names| names.keys())
                .try_for_each(vars::check_name)?,
            name => name.into_iter().try_for_each(vars::check_name)?,
        }
        if self.own(Keyword::Listen).is_some() && !self.is_handler {
            return self
                .refuse("'listen' is not a valid attribute for a Task: only a handler listens");
        }
        Ok(())
    }

    /// The actions that shape a play have rules of their own.
    fn check_structure(&self) -> Result<()> {
        let name = plain(self.action.name());
        let options: &[&[&str]] = match self.action {
            Action::Module(_) | Action::Templated(_) => return Ok(()),
            Action::Meta => return self.check_meta(),
            Action::ImportTasks | Action::ImportRole if self.own(Keyword::Loop).is_some() => {
                return self.refuse(format!(
                    "You cannot use loops on '{name}' statements. You should use '{}' instead.",
                    name.replace("import", "include")
                ));
            }
            Action::IncludeRole | Action::ImportRole if self.is_handler => {
                return self.refuse(format!("Using '{name}' as a handler is not supported."));
            }
            Action::IncludeTasks => &[FILE_OPTIONS, &["apply"]],
            Action::ImportTasks => &[FILE_OPTIONS],
            Action::IncludeRole => &[ROLE_OPTIONS, &["apply", "rescuable"]],
            Action::ImportRole => &[ROLE_OPTIONS],
        };
        if let Some(wrong) = self
            .args
            .keys()
            .find(|key| !keywords::is_among(key, options))
        {
            return self.refuse(format!("Invalid options for {name}: {}", wrong.text()));
        }
        if let Some((key, value)) = self
            .args
            .iter()
            .find(|(key, value)| key.text().ends_with("_from") && value.as_str().is_none())
        {
            return self.refuse(format!(
                "Expected a string for {} but got {} instead",
                key.text(),
                value.type_name()
            ));
        }
        self.args
            .get("apply")
            .map(|apply| keywords::mapping(apply, "apply"))
            .transpose()?;
        match subject(&self.args) {
            Some(_) => Ok(()),
            None if options[0] == FILE_OPTIONS => {
                self.refuse(format!("No file specified for {}", self.action.name()))
            }
            None => self.refuse(format!("'name' is a required field for {name}.")),
        }
    }

    fn check_meta(&self) -> Result<()> {
        match self
            .args
            .get(FREE_FORM)
            .filter(|name| !name.is_lazy())
            .map(Meta::named)
            .transpose()?
        {
            Some(Meta::FlushHandlers) if self.is_handler => {
                self.refuse("flush_handlers cannot be used as a handler")
            }
            Some(Meta::EndRole) if self.is_handler => {
                self.refuse("Cannot execute 'end_role' from a handler")
            }
            Some(Meta::EndRole) if self.frame.role().is_none() => {
                self.refuse("Cannot execute 'end_role' from outside of a role")
            }
            _ => Ok(()),
        }
    }
}

/// The file or the role that an import or an include names.
pub fn subject(args: &Map) -> Option<&Value> {
    [FREE_FORM, "file", "name", "role"]
        .iter()
        .find_map(|key| args.get(*key))
        .filter(|subject| subject.is_truthy())
}
