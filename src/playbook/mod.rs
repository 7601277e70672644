//! From playbook text to plays and tasks. Imports are expanded here, and includes when they are reached.

mod action;
mod arguments;
mod frame;
mod keywords;
mod library;
mod play;
mod role;
mod steps;
mod task;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use action::{Action, Meta};
pub use arguments::{FREE_FORM, FreeForm, key_values};
pub use frame::Frame;
pub use keywords::{Keyword, check_strategy};
pub use library::{Catalogue, Library, ModuleRef};
pub use play::Play;
pub use role::{Role, RoleFiles};
pub use steps::{Block, Step};
pub use task::{Task, subject};

use crate::settings::Settings;
use crate::template::Templar;
use crate::value::{Error, Result, Value};
use crate::vars::{Files, Layers, Level, PlainScope, Vars};

/// What every playbook of a run is read against.
pub struct Project {
    pub files: Files,
    pub settings: Settings,
    pub library: Library,
    pub extra: Vars,
    /// The working directory that the run was given.
    pub directory: PathBuf,
    pub roles_path: Vec<PathBuf>,
}

/// Reads steps, and gathers what they bring to their play on the way.
///
/// A step with a fault is noted and left out, so that one pass finds every fault.
pub struct Parser<'a> {
    project: &'a Project,
    /// The playbook's folder.
    folder: PathBuf,
    /// The play's variables, as far as they are known without a host.
    known: Layers,
    /// The roles that are being read, outermost first.
    open_roles: Vec<PathBuf>,
    /// The dependencies that have been read, by their names and the folders of the roles that name them.
    dependencies: HashMap<(String, Option<PathBuf>, Vec<String>), Arc<RoleFiles>>,
    /// How often each use of a dependency has been expanded under the same keywords, whose frame the number stands for.
    expansions: HashMap<(Value, usize), usize>,
    in_handlers: bool,
    /// It reads what an include has asked for, in the middle of a run.
    is_included: bool,
    pub handlers: Vec<Arc<Task>>,
    pub roles: Vec<Arc<Role>>,
    pub faults: Vec<Error>,
}

impl<'a> Parser<'a> {
    pub fn new(
        project: &'a Project,
        folder: &Path,
        known: Layers,
        in_handlers: bool,
    ) -> Parser<'a> {
        Parser {
            project,
            folder: folder.into(),
            known,
            open_roles: Vec::new(),
            dependencies: HashMap::new(),
            expansions: HashMap::new(),
            in_handlers,
            is_included: false,
            handlers: Vec::new(),
            roles: Vec::new(),
            faults: Vec::new(),
        }
    }

    fn noted<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|fault| self.faults.push(fault)).ok()
    }

    /// `read`'s result, unless it or anything before it met a fault.
    pub fn strictly<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let result = read(self);
        self.faults
            .first()
            .map_or(result, |fault| Err(fault.clone()))
    }

    /// Renders what an import names. No host is known yet, so neither facts nor the inventory can be read.
    fn render(&self, value: &Value, frame: &Frame) -> Result<Value> {
        if !value.is_lazy() {
            return Ok(value.clone());
        }
        let mut layers = self.known.clone();
        frame.add_variables(&mut layers);
        layers.add(Level::Extra, &self.project.extra);
        let role = frame.role().map(
            |role| crate::map! { "role_path" => &role.files.path, "role_name" => &role.files.name },
        );
        let places = role.unwrap_or_default().with("playbook_dir", &self.folder);
        layers.add(Level::Extra, &places.into());
        let Project {
            files, settings, ..
        } = self.project;
        let scope = PlainScope {
            layers: &layers,
            files,
            settings,
            search_path: frame.search_path(value.origin(), &self.folder),
        };
        Templar::new(&scope).resolve(value).map_err(|error| {
            error
                .at(value.origin())
                .hint("an import cannot use facts or inventory variables, but an include can")
        })
    }
}
