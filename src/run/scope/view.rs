//! The variables and keywords that one host sees at one place in a playbook.

use std::cell::RefCell;
use std::path::PathBuf;

use super::PlayState;
use super::register::Progress;
use crate::inventory::HostId;
use crate::playbook::{Frame, Keyword, Task};
use crate::python::Plugins;
use crate::run::project::World;
use crate::secrets::Keyring;
use crate::settings::Setting;
use crate::system::Host;
use crate::template::{Scope, Templar};
use crate::value::{Error, ErrorKind, Map, Origin, Result, Secrets, Value};
use crate::vars::{Layers, Learned, Level};

/// Where a view stands. What is left out is not seen: `hostvars` has a host and no play.
#[derive(Clone, Copy, Default)]
pub(crate) struct Position<'a> {
    pub host: Option<HostId>,
    pub stage: Option<&'a PlayState>,
    pub frame: Option<&'a Frame>,
    pub origin: Origin,
    pub task: Option<&'a Task>,
    /// In place of what the world has learned about the host: a loop sees what its earlier turns have set.
    pub learned: Option<&'a Learned>,
    /// The loop's variables.
    pub locals: Option<&'a Map>,
    pub progress: Option<&'a Progress<'a>>,
}

pub struct View<'a> {
    pub(crate) world: &'a World,
    pub(crate) at: Position<'a>,
    /// An error here, such as a wrong key, shows when the first variable is read.
    layers: Result<Layers>,
    /// What the keywords and arguments have come to, which an error must not quote.
    pub(crate) secrets_read: RefCell<Secrets>,
}

impl World {
    /// What `hostvars` has for a host.
    pub fn host_view(&self, host: HostId) -> View<'_> {
        View::new(
            self,
            Position {
                host: Some(host),
                ..Position::default()
            },
        )
    }
}

impl<'a> View<'a> {
    pub(crate) fn new(world: &'a World, mut at: Position<'a>) -> View<'a> {
        at.learned = at.learned.or(at.host.map(|host| &world.learned[host]));
        let mut view = View {
            world,
            at,
            layers: layers(world, at),
            secrets_read: RefCell::default(),
        };
        if let Err(error) = view.add_vars_files() {
            view.layers = Err(error);
        }
        view
    }

    /// Their names may depend on the host, and on each other.
    fn add_vars_files(&mut self) -> Result<()> {
        let Some(stage) = self.at.stage else {
            return Ok(());
        };
        for entry in stage.varying_vars_files() {
            let vars = match self.templar().resolve(entry).and_then(|name| {
                self.world
                    .project
                    .vars_file(&name.at(entry.origin()), &stage.play.folder)
            }) {
                Err(error) if error.is(ErrorKind::Undefined) || self.at.host.is_none() => continue,
                vars => vars?,
            };
            if let Ok(layers) = &mut self.layers {
                layers.add(Level::VarsFiles, &vars);
            }
        }
        Ok(())
    }

    pub fn layers(&self) -> Result<&Layers> {
        self.layers.as_ref().map_err(Clone::clone)
    }

    pub fn templar(&self) -> Templar<'_> {
        Templar::new(self)
    }

    pub(crate) fn render(&self, value: &Value) -> Result<Value> {
        let rendered = if value.is_lazy() {
            self.templar()
                .resolve(value)
                .map_err(|error| error.at(value.origin()))?
        } else {
            value.clone()
        };
        if rendered.as_str().is_some() {
            self.secrets_read.borrow_mut().add(&rendered);
        }
        Ok(rendered.at(value.origin()))
    }

    /// The innermost value of a keyword. `omit` leaves it to the frame around.
    pub(crate) fn keyword(&self, name: Keyword) -> Result<Option<Value>> {
        let mut values = self
            .at
            .frame
            .into_iter()
            .flat_map(|frame| frame.inherited(name))
            .map(|value| self.render(value));
        values
            .find(|value| {
                !value
                    .as_ref()
                    .is_ok_and(|value| value.is_omit() || value.is_null())
            })
            .transpose()
    }

    pub(crate) fn typed<T>(
        &self,
        name: Keyword,
        kind: &str,
        read: fn(&Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let wrong = |value: &Value| {
            Error::parse(
                format!(
                    "The value {} could not be converted to '{kind}', which `{name}` takes",
                    value.masked().repr()
                ),
                value.origin(),
            )
        };
        self.keyword(name)?
            .map(|value| read(&value).ok_or_else(|| wrong(&value)))
            .transpose()
    }

    pub(crate) fn flag(&self, name: Keyword) -> Result<Option<bool>> {
        self.typed(name, "bool", Value::to_bool)
    }

    /// The keyword, or else the setting.
    pub(crate) fn no_log(&self) -> Result<bool> {
        Ok(self
            .flag(Keyword::NoLog)?
            .unwrap_or(self.world.project.settings.is_on(Setting::NoLog)))
    }

    pub(crate) fn number(&self, name: Keyword) -> Result<Option<f64>> {
        self.typed(name, "float", |value| {
            value.to_float().filter(|number| number.abs() < 1e9)
        })
    }

    /// The first of these variables that the host or the playbook defines, rendered.
    pub(crate) fn defined(&self, names: &[&str]) -> Result<Option<Value>> {
        let layers = self.layers()?;
        let value = names
            .iter()
            .find_map(|name| layers.get(name))
            .map(|value| self.render(&value))
            .transpose()?;
        Ok(value.filter(|value| !value.is_null() && !value.is_omit()))
    }

    /// The first of the conditions that is false.
    pub(crate) fn first_false<'v>(
        &self,
        conditions: impl IntoIterator<Item = &'v Value>,
    ) -> Result<Option<&'v Value>> {
        let templar = self.templar();
        for condition in conditions
            .into_iter()
            .filter(|condition| !condition.is_null() && condition.as_str() != Some(""))
        {
            if !templar
                .condition(condition)
                .map_err(|error| error.at(condition.origin()))?
            {
                return Ok(Some(condition));
            }
        }
        Ok(None)
    }

    /// A name for output. One that cannot be rendered is shown as it was written.
    pub(crate) fn label(&self, name: &Value) -> String {
        self.render(name)
            .unwrap_or_else(|_| name.clone())
            .masked()
            .text()
            .into_owned()
    }
}

fn layers(world: &World, at: Position) -> Result<Layers> {
    let mut layers = Layers::new(world.project.files.merge);
    if let Some(stage) = &at.stage {
        layers.add_all(&stage.layers);
    }
    if let Some(host) = at.host {
        layers.add_all(world.inventory.variables(host, &world.project.files)?);
    }
    if let Some(learned) = &at.learned {
        learned.add_to(
            &mut layers,
            world.project.settings.is_on(Setting::InjectFactsAsVars),
        );
    }
    if let Some(frame) = &at.frame {
        frame.add_variables(&mut layers);
    }
    layers.add(Level::Extra, &world.project.extra);
    Ok(layers)
}

impl Scope for View<'_> {
    fn var(&self, name: &str) -> Result<Option<Value>> {
        let local = || self.at.locals?.get(name).cloned();
        match local()
            .or_else(|| self.at.progress?.var(name))
            .or_else(|| self.magic(name))
        {
            None => self
                .layers()?
                .get(name)
                .map_or_else(|| self.fallback(name), |value| Ok(Some(value))),
            found => Ok(found),
        }
    }

    fn names(&self) -> Vec<String> {
        let defined = self.layers.iter().flat_map(Layers::names);
        let local = self
            .at
            .locals
            .into_iter()
            .flat_map(|locals| locals.keys())
            .filter_map(Value::as_str);
        let names: indexmap::IndexSet<&str> =
            defined.chain(self.magic_names()).chain(local).collect();
        names.into_iter().map(String::from).collect()
    }

    fn hosts(&self) -> Vec<String> {
        self.world
            .inventory
            .listed()
            .map(|host| self.world.inventory.name(host).into())
            .collect()
    }

    fn host(&self, name: &str) -> Option<Box<dyn Scope + '_>> {
        Some(Box::new(
            self.world.host_view(self.world.inventory.find(name)?),
        ))
    }

    fn search_path(&self) -> Vec<PathBuf> {
        self.at.frame.map_or_else(
            || vec![self.world.folder.clone()],
            |frame| frame.search_path(self.at.origin, &self.world.folder),
        )
    }

    fn keyring(&self) -> &Keyring {
        &self.world.project.files.keyring
    }

    fn plugins(&self) -> Option<&Plugins> {
        Some(&self.world.project.library.plugins)
    }

    fn controller(&self) -> &Host {
        &self.world.controller
    }

    fn setting(&self, name: &str) -> Option<Value> {
        self.world.project.settings.typed(name)
    }

    fn is_check(&self) -> bool {
        self.world.options.check
            || self.world.options.handlers_only && !self.at.task.is_some_and(|task| task.is_handler)
    }

    fn task_folder(&self) -> &str {
        self.at.task.map_or("files", Task::source_folder)
    }

    fn matching_hosts(&self, pattern: &str) -> Result<Vec<String>> {
        let inventory = &self.world.inventory;
        Ok(inventory
            .select(pattern, &mut |_| {})?
            .into_iter()
            .map(|host| inventory.name(host).into())
            .collect())
    }
}
