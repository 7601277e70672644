//! Playbooks and their plays.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Keyword;
use super::action::plain;
use super::{FREE_FORM, Frame, FreeForm, Parser, Project, Role, Step, Task, key_values, keywords};
use crate::map;
use crate::system::Host;
use crate::value::{Error, Map, Origin, Result, Value};
use crate::vars::{Layers, Level, Vars};

const MAX_IMPORT_DEPTH: usize = 64;

pub struct Play {
    /// As it was given, or else its hosts.
    pub name: Value,
    pub origin: Origin,
    /// The playbook's folder.
    pub folder: PathBuf,
    pub frame: Arc<Frame>,
    pub gather_facts: Vec<Step>,
    /// `pre_tasks`, the roles and `tasks`, and `post_tasks`. Handlers run after each.
    pub sections: [Vec<Step>; 3],
    pub handlers: Vec<Arc<Task>>,
    pub roles: Vec<Arc<Role>>,
    /// Why one of its files could not be decrypted. Another kind of node may be the only one that has the key.
    pub locked: Option<Error>,
}

impl Play {
    pub fn keyword(&self, keyword: Keyword) -> Option<&Value> {
        self.frame.keywords.get(keyword.as_str())
    }

    pub fn each_task(&self, visit: &mut dyn FnMut(&Arc<Task>)) {
        for steps in &self.sections {
            Step::each_task(steps, visit);
        }
        for task in self.handlers.iter() {
            visit(task);
        }
    }
}

impl Project {
    /// The plays of a playbook, or of `namespace.collection.playbook`. Those with a fault are left out.
    pub fn plays(&self, playbook: &Path, faults: &mut Vec<Error>) -> Vec<Play> {
        let mut plays = Vec::new();
        let read = self.read_playbook(
            &self.directory,
            playbook,
            &Arc::default(),
            &mut plays,
            faults,
        );
        faults.extend(read.err());
        plays
    }

    fn read_playbook(
        &self,
        base: &Path,
        name: &Path,
        around: &Arc<Frame>,
        plays: &mut Vec<Play>,
        faults: &mut Vec<Error>,
    ) -> Result<()> {
        let (path, around) = self.find_playbook(base, name, around)?;
        let folder = path.parent().unwrap_or(base);
        self.library.add_playbook_folder(folder);
        let document = self.files.load(&path)?;
        let entries = keywords::list(Some(&document), "a playbook")?;
        if entries.is_empty() {
            return Err(Error::parse("the playbook is empty", Origin::of(&path))
                .hint("a playbook is a list of plays, each with `hosts`"));
        }
        for value in entries {
            let mut parser = Parser::new(self, folder, Layers::new(self.files.merge), false);
            let read = keywords::mapping(value, "a play").and_then(|entry| {
                match entry
                    .iter()
                    .find(|(key, _)| matches!(plain(&key.text()), "import_playbook" | "include"))
                {
                    Some((key, target)) => {
                        let (name, frame) = parser.playbook_import(entry, key, target, &around)?;
                        self.read_playbook(folder, &name, &frame, plays, faults)
                    }
                    None => {
                        let (play, locked) = self
                            .files
                            .deferring_secrets(|| parser.play(value.origin(), entry, &around));
                        // A fault may only come from a variable that the locked file would have set.
                        let play = play.map_err(|error| locked.clone().unwrap_or(error))?;
                        plays.push(Play { locked, ..play });
                        Ok(())
                    }
                }
            });
            faults.extend(
                parser
                    .faults
                    .into_iter()
                    .chain(read.err().map(|error| error.at(value.origin()))),
            );
        }
        Ok(())
    }

    fn find_playbook(
        &self,
        base: &Path,
        name: &Path,
        around: &Arc<Frame>,
    ) -> Result<(PathBuf, Arc<Frame>)> {
        let host = Host::local();
        let path = base.join(name);
        if host.exists(&path) {
            return Ok((
                host.real_path(path.parent().unwrap_or(base))?
                    .join(path.file_name().unwrap_or_default()),
                around.clone(),
            ));
        }
        self.library.add_playbook_folder(base);
        let in_collection =
            name.to_str()
                .and_then(crate::python::split)
                .and_then(|(collection, name)| {
                    let path = self
                        .library
                        .collection(collection)?
                        .join("playbooks")
                        .join(name.trim_end_matches(".yml").replace('.', "/"));
                    let path = ["yml", "yaml"]
                        .iter()
                        .map(|extension| path.with_extension(extension))
                        .find(|path| host.is_file(path))?;
                    Some((
                        path,
                        Arc::new(Frame {
                            parent: Some(around.clone()),
                            keywords: map! { "collections" => collection },
                            ..Frame::default()
                        }),
                    ))
                });
        in_collection.ok_or_else(|| {
            Error::new(format!(
                "the playbook {} could not be found",
                path.display()
            ))
            .hint("its name is relative to the repository, or to the playbook that imports it")
        })
    }

    /// One entry of `vars_files`: a name, or a list of which the first that exists counts.
    pub fn vars_file(&self, entry: &Value, folder: &Path) -> Result<Vars> {
        let host = Host::local();
        let places = |name: &Value| {
            let name = host.expand(&name.text());
            [
                folder.join(&name),
                folder.join("vars").join(&name),
                folder.join(format!("{name}.age")),
            ]
        };
        match entry
            .one_or_many()
            .iter()
            .flat_map(places)
            .find(|path| host.is_file(path))
        {
            Some(path) => self.files.vars(&path),
            None => Err(Error::new(format!(
                "the vars file {} was not found",
                entry.masked().text()
            ))
            .at(entry.origin())),
        }
    }
}

impl Parser<'_> {
    fn playbook_import(
        &self,
        entry: &Map,
        key: &Value,
        target: &Value,
        around: &Arc<Frame>,
    ) -> Result<(PathBuf, Arc<Frame>)> {
        let sets = [keywords::COMMON, &["when"]];
        keywords::refuse_unknown(
            entry.keys().filter(|other| *other != key),
            &sets,
            "PlaybookInclude",
        )?;
        let frame = Arc::new(Frame::of(entry, &sets, Level::PlayImport, around)?);
        if frame.chain().count() > MAX_IMPORT_DEPTH {
            return Err(Error::parse(
                format!("playbooks import each other more than {MAX_IMPORT_DEPTH} deep"),
                key.origin(),
            ));
        }
        let words = key_values(target, FreeForm::Subject)?;
        match (target.as_str(), words.get(FREE_FORM)) {
            (Some(_), Some(name)) if words.len() == 1 => {
                Ok((self.render(name, &frame)?.text().trim().into(), frame))
            }
            _ => Err(Error::parse(
                "import_playbook takes a file name and nothing else",
                target.origin(),
            )
            .hint("give variables under `vars`")),
        }
    }

    /// `validate_argspec` names an entry of `PLAYBOOK.meta.yml`; `true` stands for the play's name.
    fn play_validation(&self, entry: &Map, origin: Origin, frame: &Frame) -> Result<Option<Value>> {
        let wanted = self.render(entry.get("validate_argspec").unwrap_or(&Value::NULL), frame)?;
        let (Some(playbook), true) = (
            origin.path(),
            wanted
                .to_bool()
                .unwrap_or(wanted.is_truthy() && !wanted.is_omit()),
        ) else {
            return Ok(None);
        };
        let name = if wanted.to_bool().is_some() {
            entry.get("name").cloned().unwrap_or_default()
        } else {
            wanted
        };
        let files = ["meta.yml", "meta.yaml"].map(|extension| playbook.with_extension(extension));
        let specs = self.project.files.load(
            files
                .iter()
                .find(|file| Host::local().exists(file))
                .unwrap_or(&files[0]),
        )?;
        let missing = || {
            Error::parse(
                format!(
                    "{} has no argument_specs for '{}'",
                    files[0].display(),
                    name.text()
                ),
                origin,
            )
        };
        let spec = specs
            .get("argument_specs")
            .and_then(|specs| specs.get(&name.text()))
            .ok_or_else(missing)?;
        let context = map! { "type" => "play", "name" => &name, "argument_spec_name" => &name, "path" => playbook };
        Ok(Some(super::role::validation_task(
            spec,
            context,
            &Map::new(),
        )))
    }

    fn play(&mut self, origin: Origin, entry: &Map, around: &Arc<Frame>) -> Result<Play> {
        let sets = [keywords::COMMON, keywords::PLAY];
        keywords::refuse_unknown(entry.keys(), &sets, "Play")?;
        let hosts = entry
            .get("hosts")
            .ok_or_else(|| Error::parse("the field 'hosts' is required but was not set", origin))?;
        if !hosts.is_truthy()
            || hosts
                .one_or_many()
                .iter()
                .any(|host| host.as_str().is_none_or(str::is_empty) && host.as_int().is_none())
        {
            return Err(Error::parse(
                "hosts must be a pattern or a list of patterns, none of them empty",
                hosts.origin(),
            ));
        }
        let mut frame = Frame::of(entry, &sets, Level::Play, around)?;
        if let Some(user) = frame.keywords.take("user")
            && frame.keywords.insert("remote_user".into(), user).is_some()
        {
            return Err(
                Error::parse("the play has both 'user' and 'remote_user'", origin)
                    .hint("keep 'remote_user'"),
            );
        }
        if let Some(strategy) = frame
            .keywords
            .get("strategy")
            .filter(|name| !name.is_lazy())
        {
            keywords::check_strategy(strategy)?;
        }
        let frame = Arc::new(frame);
        for name in frame
            .keywords
            .get("vars_files")
            .into_iter()
            .flat_map(Value::one_or_many)
        {
            // A name that needs a host's variables is looked up when the play runs.
            match self
                .render(name, &frame)
                .and_then(|name| self.project.vars_file(&name, &self.folder))
            {
                Ok(vars) => self.known.add(Level::VarsFiles, &vars),
                Err(error) if !name.is_lazy() && error.origin != name.origin() => {
                    self.faults.push(error)
                }
                Err(_) => {}
            }
        }
        let mut middle = Vec::new();
        for role in keywords::list(entry.get("roles"), "roles")? {
            let steps = self
                .listed_role(role, &frame)
                .map_err(|error| error.at(role.origin()));
            middle.extend(self.noted(steps).into_iter().flatten());
        }
        let [mut before, tasks, after] = ["pre_tasks", "tasks", "post_tasks"]
            .map(|section| self.steps(entry.get(section), &frame));
        middle.extend(tasks);
        if let Some(validation) = self.play_validation(entry, origin, &frame)? {
            before.splice(..0, self.step(&validation.at(origin), &frame)?);
        }
        self.add_handlers(entry.get("handlers"), &frame);
        let patterns = || {
            hosts.excerpt(
                &hosts
                    .one_or_many()
                    .iter()
                    .map(Value::text)
                    .collect::<Vec<_>>()
                    .join(","),
            )
        };
        Ok(Play {
            name: entry
                .get("name")
                .filter(|name| name.is_truthy())
                .cloned()
                .unwrap_or_else(patterns),
            gather_facts: self.step(&gathering(&frame).at(origin), &frame)?,
            sections: [before, middle, after],
            handlers: std::mem::take(&mut self.handlers),
            roles: std::mem::take(&mut self.roles),
            locked: None,
            folder: self.folder.clone(),
            origin,
            frame,
        })
    }
}

fn gathering(play: &Frame) -> Value {
    let arguments = keywords::picked(
        &play.keywords,
        &[&["gather_subset", "gather_timeout", "fact_path"]],
    );
    let tags = (!play.keywords.contains_key("tags")).then_some("always");
    map! { "name" => "Gathering Facts", "ansible.builtin.gather_facts" => arguments, "tags" => tags }.into()
}
