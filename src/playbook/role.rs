//! Roles: their files, their dependencies, and each use of one.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::task::subject;
use super::{Action, Frame, Parser, Step, Task, keywords};
use crate::map;
use crate::settings::Setting;
use crate::system::Host;
use crate::value::{Error, Map, Origin, Result, Value};
use crate::vars::{self, Layers, Level, Vars};

const EXTENSIONS: [&str; 4] = [".yml", ".yaml", ".json", ""];

/// A dependency runs once, unless all its tasks are skipped: then the next role that names it gives it another chance. Roles that
/// share dependencies would double those chances with each one more.
const MOST_CHANCES: usize = 16;

/// What a role's folder holds.
pub struct RoleFiles {
    pub name: String,
    pub collection: Option<String>,
    pub path: PathBuf,
    /// Where its short names are looked for.
    pub collections: Vec<String>,
    /// These two include those of its dependencies.
    defaults: Vars,
    vars: Vars,
    meta: Value,
    /// It allows duplicates, or one of its dependencies does.
    repeats: bool,
    dependencies: Vec<(Value, Arc<RoleFiles>)>,
}

/// One use of a role.
pub struct Role {
    pub files: Arc<RoleFiles>,
    pub params: Vars,
    /// A role runs once in a play for each of these, unless it allows duplicates.
    pub identity: Value,
    pub allows_duplicates: bool,
    /// The whole play sees its variables.
    pub public: bool,
    pub is_dependency: bool,
}

impl RoleFiles {
    pub fn full_name(&self) -> String {
        self.collection.as_ref().map_or_else(
            || self.name.clone(),
            |collection| format!("{collection}.{}", self.name),
        )
    }

    /// For the layers of a whole play.
    pub fn gather_variables(&self, layers: &mut Layers) {
        layers.gather(Level::RoleDefaults, &self.defaults);
        layers.gather(Level::RoleVars, &self.vars);
    }

    pub fn add_variables(&self, layers: &mut Layers) {
        layers.add(Level::RoleDefaults, &self.defaults);
        layers.add(Level::RoleVars, &self.vars);
    }
}

/// The name in an entry of `roles` or `dependencies`.
fn name_of(entry: &Value) -> Result<&Value> {
    let name = ["role", "name", "src"]
        .iter()
        .find_map(|key| entry.get(key))
        .unwrap_or(entry);
    let is_name = name.is_truthy() && name.as_map().is_none() && name.as_list().is_none();
    is_name
        .then_some(name)
        .ok_or_else(|| Error::parse("role definitions must contain a role name", entry.origin()))
}

impl Parser<'_> {
    /// An entry of a play's `roles`.
    pub(super) fn listed_role(&mut self, entry: &Value, frame: &Arc<Frame>) -> Result<Vec<Step>> {
        let files = self.role_files(
            &self.render(name_of(entry)?, frame)?.at(entry.origin()),
            &Map::new(),
            frame,
            None,
        )?;
        self.use_role(files, entry, &Map::new(), frame, Use::Listed)
    }

    pub(super) fn included_role(
        &mut self,
        task: &Task,
        args: &Map,
        frame: &Arc<Frame>,
    ) -> Result<Vec<Step>> {
        let files = self.role_files(
            &subject(args).cloned().unwrap_or_default().at(task.origin),
            args,
            &task.frame,
            None,
        )?;
        // The variables of an import tell one use from another, and beat the role's own.
        let entry = Value::from(
            map! { "vars" => task.frame.vars.as_ref().map(|(_, vars)| Map::clone(vars)) },
        )
        .at(task.origin);
        self.use_role(
            files,
            &entry,
            args,
            frame,
            if matches!(task.action, Action::ImportRole) {
                Use::Imported
            } else {
                Use::Included
            },
        )
    }

    fn find_role(
        &self,
        name: &str,
        frame: &Frame,
        sibling_of: Option<&Path>,
    ) -> Result<(Option<String>, PathBuf)> {
        let host = Host::local();
        let in_collection = |collection: &str, name: &str| {
            let path = self
                .project
                .library
                .collection(collection)?
                .join("roles")
                .join(name.replace('.', "/"));
            host.is_dir(&path)
                .then(|| (Some(collection.to_owned()), path))
        };
        let in_full = match crate::python::split(name) {
            Some((collection, short)) if !name.contains('/') => in_collection(collection, short),
            _ => None,
        };
        let listed = || {
            frame
                .collections()
                .iter()
                .find_map(|collection| in_collection(collection, name))
        };
        let mut folders = vec![self.folder.join("roles")];
        folders.extend(
            self.project
                .roles_path
                .iter()
                .cloned()
                .chain(sibling_of.and_then(Path::parent).map(PathBuf::from)),
        );
        folders.extend([self.folder.clone(), self.project.directory.clone()]);
        folders.dedup();
        let plain = || {
            folders
                .iter()
                .map(|folder| {
                    folder
                        .join(host.expand(name))
                        .components()
                        .collect::<PathBuf>()
                })
                .find(|path| host.is_dir(path))
                .map(|path| (None, host.real_path(&path).unwrap_or(path)))
        };
        in_full.or_else(listed).or_else(plain).ok_or_else(|| {
            let searched: Vec<_> = folders
                .iter()
                .map(|folder| folder.to_string_lossy())
                .collect();
            let near: Vec<String> = host
                .list(&folders[0])
                .unwrap_or_default()
                .iter()
                .map(|entry| entry.path().display().to_string())
                .collect();
            let error = Error::new(format!(
                "the role '{name}' was not found in {}",
                searched.join(":")
            ));
            error
                .hint("put it under roles/, or list it in requirements.yml")
                .suggest(name, near.iter().map(String::as_str))
        })
    }

    fn role_files(
        &mut self,
        name: &Value,
        options: &Map,
        frame: &Frame,
        sibling_of: Option<&Path>,
    ) -> Result<Arc<RoleFiles>> {
        let (collection, path) = self
            .find_role(&name.text(), frame, sibling_of)
            .map_err(|error| error.at(name.origin()))?;
        if self.open_roles.contains(&path) {
            return Err(
                Error::new(format!("the role '{}' depends on itself", name.text()))
                    .at(name.origin()),
            );
        }
        self.project.library.plugins.add_beside(&path);
        let meta = self
            .role_file(&path, "meta", &Map::new())?
            .unwrap_or_default();
        let listed = meta
            .get("collections")
            .into_iter()
            .flat_map(Value::one_or_many)
            .map(|name| name.text().into_owned());
        let collections: Vec<String> = collection.iter().cloned().chain(listed).collect();
        let inside = Frame {
            keywords: map! { "collections" => collections.clone() },
            ..Frame::default()
        };
        self.open_roles.push(path.clone());
        let dependencies: Result<Vec<_>> = keywords::list(meta.get("dependencies"), "dependencies")
            .and_then(|entries| {
                let read = |entry: &Value| {
                    let name = self.render(name_of(entry)?, frame)?;
                    let key = (
                        name.text().into_owned(),
                        path.parent().map(PathBuf::from),
                        collections.clone(),
                    );
                    let files = match self.dependencies.get(&key) {
                        Some(files) => files.clone(),
                        None => self.role_files(&name, &Map::new(), &inside, Some(&path))?,
                    };
                    self.dependencies.insert(key, files.clone());
                    Ok((entry.clone(), files))
                };
                entries.iter().map(read).collect()
            });
        self.open_roles.pop();
        let dependencies = dependencies?;
        let merge = self.project.files.merge;
        let gathered = |folder: &str, pick: fn(&RoleFiles) -> &Vars| -> Result<Vars> {
            let mut all = Vars::default();
            for (_, dependency) in &dependencies {
                vars::combine(&mut all, pick(dependency), merge);
            }
            vars::combine(&mut all, &self.role_vars(&path, folder, options)?, merge);
            Ok(all)
        };
        let defaults = gathered("defaults", |role| &role.defaults)?;
        let vars = gathered("vars", |role| &role.vars)?;
        let name = match (&collection, name.text()) {
            (Some(collection), name) => name
                .strip_prefix(&format!("{collection}."))
                .unwrap_or(&name)
                .into(),
            (None, name) if name.starts_with('/') => path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
            (None, name) => name.into(),
        };
        let repeats = meta.get("allow_duplicates").and_then(Value::to_bool) == Some(true)
            || dependencies.iter().any(|(_, files)| files.repeats);
        Ok(Arc::new(RoleFiles {
            repeats,
            name,
            collection,
            path,
            collections,
            defaults,
            vars,
            meta,
            dependencies,
        }))
    }

    fn role_vars(&self, role: &Path, folder: &str, options: &Map) -> Result<Vars> {
        let chosen = chosen_file(folder, options)?;
        let vars =
            self.project
                .files
                .named(&role.join(folder), chosen.unwrap_or("main"), &EXTENSIONS)?;
        vars.or(chosen.is_none().then(Vars::default))
            .ok_or_else(|| not_in_role(folder, chosen))
    }

    /// `main.yml` in one of the role's folders, or the file that `FOLDER_from` chooses.
    fn role_file(&self, role: &Path, folder: &str, options: &Map) -> Result<Option<Value>> {
        let chosen = chosen_file(folder, options)?;
        let mut paths = EXTENSIONS.iter().map(|extension| {
            role.join(folder)
                .join(format!("{}{extension}", chosen.unwrap_or("main")))
        });
        match paths.find(|path| Host::local().is_file(path)) {
            None if chosen.is_some() => Err(not_in_role(folder, chosen)),
            path => path.map(|path| self.project.files.load(&path)).transpose(),
        }
    }

    /// The role's steps, after those of its dependencies.
    fn use_role(
        &mut self,
        files: Arc<RoleFiles>,
        entry: &Value,
        options: &Map,
        parent: &Arc<Frame>,
        used: Use,
    ) -> Result<Vec<Step>> {
        let sets = [keywords::COMMON, keywords::ROLE];
        let written = entry.as_map().cloned().unwrap_or_default();
        let params: Map = written
            .iter()
            .filter(|(key, _)| !keywords::is_among(key, &sets))
            .collect();
        let mut frame = Frame::of(&written, &sets, Level::RoleVars, parent)?;
        let flag = |key| options.get(key).and_then(Value::to_bool);
        let private = self
            .project
            .settings
            .get(Setting::PrivateRoleVars)
            .and_then(Value::to_bool);
        let is_call = matches!(used, Use::Imported | Use::Included);
        let from: Map = options
            .iter()
            .filter(|(key, _)| key.text().ends_with("_from"))
            .collect();
        let traits = ["when", "tags", "vars"].map(|key| {
            written
                .get(key)
                .filter(|value| value.is_truthy())
                .cloned()
                .unwrap_or_default()
        });
        let role = Arc::new(Role {
            identity: [
                (&files.path).into(),
                params.clone().into(),
                from.into(),
                is_call.into(),
            ]
            .into_iter()
            .chain(traits)
            .collect::<Value>(),
            allows_duplicates: if is_call {
                flag("allow_duplicates").unwrap_or(true)
            } else {
                files.meta.get("allow_duplicates").and_then(Value::to_bool) == Some(true)
            },
            public: flag("public")
                .or(private.map(|private| !private))
                .unwrap_or(used != Use::Included)
                && used != Use::Dependency,
            is_dependency: used == Use::Dependency,
            params: params.into(),
            files: files.clone(),
        });
        if used == Use::Dependency && !files.repeats {
            let adds_something = |frame: &&Frame| {
                !frame.keywords.is_empty()
                    || frame
                        .opens
                        .as_ref()
                        .is_none_or(|role| !role.is_dependency || !role.params.is_empty())
            };
            let context = parent
                .chain()
                .find(adds_something)
                .map_or(0, |frame| std::ptr::from_ref(frame).addr());
            let count = self
                .expansions
                .entry((role.identity.clone(), context))
                .or_default();
            *count += 1;
            if *count > MOST_CHANCES {
                return Ok(Vec::new());
            }
        }
        frame.opens = Some(role.clone());
        let frame = Arc::new(frame);
        if role.public {
            files.gather_variables(&mut self.known);
        }
        self.roles.push(role.clone());
        let mut steps = Vec::new();
        for (entry, dependency) in &files.dependencies {
            steps.extend(self.use_role(
                dependency.clone(),
                entry,
                &Map::new(),
                &frame,
                Use::Dependency,
            )?);
        }
        let validation = match flag("rolespec_validate") {
            Some(false) => None,
            _ => self.validation(&role, options, entry.origin())?,
        };
        let mut own = validation
            .map(|task| self.step(&task, &frame))
            .transpose()?
            .unwrap_or_default();
        own.extend(self.steps(
            self.role_file(&files.path, "tasks", options)?.as_ref(),
            &frame,
        ));
        self.add_handlers(
            self.role_file(&files.path, "handlers", options)?.as_ref(),
            &frame,
        );
        steps.push(Step::Role(role, own));
        Ok(steps)
    }

    /// The task that checks a role's arguments, when it declares them.
    fn validation(&self, role: &Role, options: &Map, origin: Origin) -> Result<Option<Value>> {
        let own_file = self.role_file(
            &role.files.path,
            "meta",
            &map! { "meta_from" => "argument_specs" },
        );
        let specs = own_file.or_else(|error| {
            if error.origin.is_known() {
                Err(error)
            } else {
                Ok(None)
            }
        })?;
        let entry_point = options
            .get("tasks_from")
            .and_then(Value::as_str)
            .unwrap_or("main");
        let specs = specs
            .as_ref()
            .unwrap_or(&role.files.meta)
            .get("argument_specs");
        let Some(spec) = specs
            .and_then(|specs| specs.get(entry_point))
            .filter(|spec| spec.is_truthy())
        else {
            return Ok(None);
        };
        let context = map! { "type" => "role", "name" => &role.files.name, "argument_spec_name" => entry_point, "path" => &role.files.path };
        Ok(Some(
            validation_task(spec, context, &role.params).at(origin),
        ))
    }
}

/// Checks the variables, and `provided` over them, against `spec`. `context` says whose that is.
pub(super) fn validation_task(spec: &Value, context: Map, provided: &Map) -> Value {
    let summary = spec
        .get("short_description")
        .map(|text| format!(" - {}", text.text()))
        .unwrap_or_default();
    let name = format!(
        "Validating arguments against arg spec '{}'{summary}",
        context
            .get("argument_spec_name")
            .map(Value::text)
            .unwrap_or_default()
    );
    let options = spec
        .get("options")
        .filter(|options| !options.is_null())
        .cloned()
        .unwrap_or_else(|| Map::new().into());
    let arguments = map! { "argument_spec" => options, "provided_arguments" => provided.clone(), "validate_args_context" => context };
    map! { "name" => name, "ansible.builtin.validate_argument_spec" => arguments, "tags" => "always" }.into()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Listed,
    Dependency,
    Imported,
    Included,
}

fn chosen_file<'a>(folder: &str, options: &'a Map) -> Result<Option<&'a str>> {
    let chosen = options
        .get(format!("{folder}_from").as_str())
        .and_then(Value::as_str)
        .filter(|name| *name != "main");
    let depth = |name: &str| {
        name.split('/').try_fold(1usize, |depth, part| {
            if part == ".." {
                depth.checked_sub(1)
            } else {
                Some(depth + 1)
            }
        })
    };
    match chosen {
        Some(name) if name.starts_with('/') || depth(name).is_none() => Err(Error::new(format!(
            "Failed loading '{name}' as it is not inside the expected role path"
        ))),
        chosen => Ok(chosen),
    }
}

fn not_in_role(folder: &str, chosen: Option<&str>) -> Error {
    Error::new(format!(
        "Could not find specified file in role: {folder}/{}",
        chosen.unwrap_or_default()
    ))
}
