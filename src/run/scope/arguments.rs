//! A task's arguments: its own, over those of `module_defaults`, rendered.

use super::View;
use crate::builtin;
use crate::module::{FreeForm, Module};
use crate::playbook::{Action, FREE_FORM, Keyword, ModuleRef, Task, key_values};
use crate::value::{Error, ErrorKind, Map, Result, Value};

/// Groups may extend each other in a circle.
const MAX_GROUP_DEPTH: usize = 8;

impl View<'_> {
    /// The task's module. One that was missing when the task was read may have come with a later role.
    pub(crate) fn module(&self, task: &Task) -> Result<ModuleRef> {
        let name = match &task.action {
            Action::Module(ModuleRef::Missing(name)) => name.clone(),
            Action::Module(module) => return Ok(module.clone()),
            Action::Templated(name) => self.render(name)?.text().into_owned(),
            other => other.name().into(),
        };
        match self.resolve(&name, task) {
            ModuleRef::Missing(name) => Err(self.world.project.library.missing(&name, task.origin)),
            module => Ok(module),
        }
    }

    fn resolve(&self, name: &str, task: &Task) -> ModuleRef {
        self.world
            .project
            .library
            .resolve(name, &task.frame.collections())
    }

    pub(crate) fn arguments(&self, task: &Task, module: &ModuleRef) -> Result<Map> {
        let native = builtin::find(module.name());
        let mut arguments = self.defaults(task, module, native)?;
        let mut own = task.args.clone();
        // `args`, or all the arguments, may be one template that gives a mapping.
        let whole = own.get(FREE_FORM).is_some_and(Value::is_lazy)
            && native.is_none_or(|module| module.free_form == FreeForm::None);
        for template in task
            .own(Keyword::Args)
            .cloned()
            .into_iter()
            .chain(whole.then(|| own.take(FREE_FORM)).flatten())
        {
            let given = self.render(&template)?;
            let pairs = given
                .as_str()
                .map(|_| key_values(&given, FreeForm::None))
                .transpose()?;
            let given = pairs
                .filter(|pairs| !pairs.contains_key(FREE_FORM))
                .map_or(given, Value::from);
            let wrong = || {
                Error::new(format!("Finalization of task args failed: {} does not support raw params, so they must be a mapping, not a {}", module.name(), given.type_name()))
                    .at(template.origin())
            };
            arguments.update(
                given
                    .as_map()
                    .or((given.is_omit() || given.is_null()).then_some(&Map::new()))
                    .ok_or_else(wrong)?,
            );
        }
        self.add_rendered(&mut arguments, &own, native)?;
        Ok(arguments)
    }

    /// An argument that comes to `omit` leaves what `arguments` has.
    pub(crate) fn add_rendered(
        &self,
        arguments: &mut Map,
        written: &Map,
        module: Option<&Module>,
    ) -> Result<()> {
        let is_expression =
            |name: &Value| module.is_some_and(|module| module.takes_expression(&name.text()));
        for (name, value) in written {
            let failed = |error: Error| {
                error.context(format_args!(
                    "Error while resolving value for {}",
                    name.repr()
                ))
            };
            let value = if is_expression(name) {
                value.clone()
            } else {
                self.render(value).map_err(failed)?
            };
            if !value.is_omit() {
                arguments.insert(self.render(name)?, value);
            }
        }
        Ok(())
    }

    fn defaults(&self, task: &Task, module: &ModuleRef, native: Option<&Module>) -> Result<Map> {
        let mut all = Map::new();
        let mut arguments = Map::new();
        for defaults in task.frame.gathered(Keyword::ModuleDefaults) {
            all.update(defaults.as_map().ok_or_else(|| {
                Error::parse(
                    "module_defaults must be a mapping of modules to their arguments",
                    defaults.origin(),
                )
            })?);
        }
        if all.is_empty() {
            return Ok(arguments);
        }
        // An alias, such as `systemd`, shares the defaults of its module.
        let main_name = |module: &ModuleRef| {
            builtin::find(module.name())
                .map_or(module.name(), |module| module.name)
                .to_owned()
        };
        // So do `package` and `service` those of the module that they hand on to.
        let manager =
            native.and_then(|module| self.at.learned?.bare_facts().get(module.manager_fact?));
        let own = [
            Some(main_name(module)),
            manager.map(|manager| main_name(&self.resolve(&manager.text(), task))),
        ];
        // Defaults under a short name also hold for the built-in module that the repository overrides.
        let is_this = |name: &str| {
            let short = name.trim_start_matches("ansible.legacy.");
            own.contains(&Some(main_name(&self.resolve(name, task))))
                || module.name().strip_prefix("ansible.builtin.") == Some(short)
        };
        let (groups, modules): (Vec<_>, Vec<_>) = all
            .iter()
            .partition(|(name, _)| name.text().starts_with("group/"));
        let groups = groups.into_iter().filter(|(name, _)| {
            self.action_group(&name.text()["group/".len()..], 0)
                .iter()
                .any(|member| is_this(member))
        });
        for (_, defaults) in groups.chain(
            modules
                .into_iter()
                .filter(|(name, _)| is_this(&name.text())),
        ) {
            let defaults = if defaults.as_map().is_some() {
                defaults.clone()
            } else {
                self.render(defaults)?
            };
            self.add_rendered(
                &mut arguments,
                &defaults.into_map().unwrap_or_default(),
                native,
            )?;
        }
        Ok(arguments)
    }

    /// The full names in `namespace.collection.group`, and in the groups that it extends.
    fn action_group(&self, name: &str, depth: usize) -> Vec<String> {
        let (collection, group) = name.rsplit_once('.').unwrap_or(("ansible.builtin", name));
        let runtime = self
            .world
            .project
            .library
            .plugins
            .routing(collection)
            .unwrap_or_default();
        let entries = runtime
            .get("action_groups")
            .and_then(|groups| groups.get(group).or(groups.get(name)))
            .map_or(&[][..], Value::one_or_many);
        let in_full = |name: &Value| {
            if name.text().matches('.').count() > 1 {
                name.text().into_owned()
            } else {
                format!("{collection}.{}", name.text())
            }
        };
        let members = |entry: &Value| match entry
            .get("metadata")
            .and_then(|metadata| metadata.get("extend_group"))
        {
            Some(_) if depth == MAX_GROUP_DEPTH => Vec::new(),
            Some(groups) => groups
                .one_or_many()
                .iter()
                .flat_map(|group| self.action_group(&in_full(group), depth + 1))
                .collect(),
            None => vec![in_full(entry)],
        };
        entries.iter().flat_map(members).collect()
    }

    /// The `environment` of the task and of all around it.
    pub(crate) fn environment(&self, task: &Task) -> Result<Map> {
        let mut environment = Map::new();
        // A play's environment often uses the facts that are only now being gathered.
        let is_gathering =
            builtin::find(task.action.name()).is_some_and(|module| module.gathers_facts);
        for written in task.frame.gathered(Keyword::Environment) {
            let parts = written.as_map().map_or_else(
                || vec![written.clone()],
                |map| {
                    map.iter()
                        .map(|(name, value)| crate::map! { name => value }.into())
                        .collect()
                },
            );
            for part in parts {
                match self.render(&part) {
                    Err(error) if is_gathering && error.is(ErrorKind::Undefined) => {}
                    rendered => rendered?
                        .one_or_many()
                        .iter()
                        .filter_map(Value::as_map)
                        .for_each(|variables| environment.update(variables)),
                }
            }
        }
        Ok(environment)
    }
}
