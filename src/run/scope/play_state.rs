//! One batch of one play, while it runs.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Position, View};
use crate::inventory::HostId;
use crate::playbook::{Action, Frame, Keyword, ModuleRef, Play, Role, Step};
use crate::report;
use crate::run::project::World;
use crate::value::{Error, ErrorKind, Map, Origin, Result, Value};
use crate::vars::{Layers, Level};

pub(crate) struct PlayState {
    pub play: Arc<Play>,
    pub name: String,
    /// The name, with a number if an earlier play has the same. Pending handlers are stored under it.
    pub key: String,
    /// Why a file of the play could not be decrypted. That matters only if the play has hosts.
    locked: Option<Error>,
    /// All the play's hosts, and those of this batch.
    pub hosts: Vec<HostId>,
    pub batch: Vec<HostId>,
    /// The hosts that have failed past rescue, or left the play.
    pub gone: HashSet<HostId>,
    /// What all the play's tasks see: its public roles, its `vars_files` and its prompts.
    pub layers: Layers,
    pub roles: Vec<Arc<Role>>,
    pub completed_roles: HashSet<(Value, HostId)>,
    /// How many of the `vars_files` are in `layers`.
    fixed_vars_files: usize,
}

impl PlayState {
    pub fn new(world: &World, play: &Arc<Play>) -> Result<PlayState> {
        let mut stage = PlayState {
            play: play.clone(),
            name: String::new(),
            key: String::new(),
            locked: play.locked.clone(),
            hosts: Vec::new(),
            batch: Vec::new(),
            gone: HashSet::new(),
            layers: Layers::new(world.project.files.merge),
            roles: Vec::new(),
            completed_roles: HashSet::new(),
            fixed_vars_files: 0,
        };
        stage.add_roles(&play.roles, true);
        for entry in play
            .keyword(Keyword::VarsFiles)
            .into_iter()
            .flat_map(Value::one_or_many)
            .take_while(|entry| !entry.is_lazy())
        {
            match world.project.vars_file(entry, &play.folder) {
                Err(error) if error.is(ErrorKind::Secret) => _ = stage.locked.get_or_insert(error),
                vars => stage.layers.add(Level::VarsFiles, &vars?),
            }
            stage.fixed_vars_files += 1;
        }
        stage
            .layers
            .add(Level::PlayImport, &prompt_defaults(world, play)?.into());
        stage.name = stage.view(world).label(&play.name);
        Ok(stage)
    }

    /// `count` is its place among the plays of its name, from 1.
    pub fn number(&mut self, count: usize) {
        self.key = if count == 1 {
            self.name.clone()
        } else {
            format!("{} #{count}", self.name)
        };
    }

    /// Fails if the play needs a file that no key opens.
    pub fn require_secrets(&self) -> Result<()> {
        self.locked.clone().map_or(Ok(()), Err)
    }

    /// An included role is `listed` among the play's only if it is public.
    pub fn add_roles(&mut self, roles: &[Arc<Role>], listed: bool) {
        for role in roles.iter().filter(|role| role.public) {
            role.files.gather_variables(&mut self.layers);
        }
        if listed || roles.first().is_some_and(|role| role.public) {
            self.roles.extend_from_slice(roles);
        }
    }

    pub fn varying_vars_files(&self) -> &[Value] {
        self.play
            .keyword(Keyword::VarsFiles)
            .map_or(&[], |entries| {
                &entries.one_or_many()[self.fixed_vars_files..]
            })
    }

    /// The play's own view, with no host.
    pub fn view<'a>(&'a self, world: &'a World) -> View<'a> {
        self.view_at(world, None, &self.play.frame, self.play.origin)
    }

    pub fn view_at<'a>(
        &'a self,
        world: &'a World,
        host: Option<HostId>,
        frame: &'a Frame,
        origin: Origin,
    ) -> View<'a> {
        View::new(
            world,
            Position {
                host,
                stage: Some(self),
                frame: Some(frame),
                origin,
                ..Position::default()
            },
        )
    }

    /// Fails if a module is missing that would surely be called. Portable roles name other systems' modules
    /// in branches that are skipped, so any other fails only when it is reached.
    pub fn find_modules(&self, world: &World, steps: &[Step]) -> Result<()> {
        let mut missing = None;
        Step::each_task(steps, &mut |task| {
            let Action::Module(ModuleRef::Missing(_)) = &task.action else {
                return;
            };
            let view = self.view_at(world, None, &task.frame, task.origin);
            if missing.is_none()
                && task.is_unconditional()
                && self
                    .tags(world, task)
                    .is_ok_and(|tags| world.options.selects(&tags))
            {
                missing = view.module(task).err();
            }
        });
        missing.map_or(Ok(()), Err)
    }

    /// The hosts that the play names, in its `order`. With `complain`, a pattern that names none is reported.
    pub fn select(&self, world: &World, complain: bool) -> Result<Vec<HostId>> {
        let view = self.view(world);
        let mut patterns = Vec::new();
        view.keyword(Keyword::Hosts)?
            .unwrap_or_default()
            .each_leaf(&mut |pattern| patterns.push(pattern.text().into_owned()));
        let mut hosts = world.select(&patterns.join(","), complain)?;
        let order = view.keyword(Keyword::Order)?.unwrap_or("inventory".into());
        match &*order.text() {
            "inventory" | "reverse_inventory" => {}
            "sorted" | "reverse_sorted" => hosts.sort_by_key(|&host| world.inventory.name(host)),
            "shuffle" => hosts.sort_by_cached_key(|_| getrandom::u64().unwrap_or(0)),
            other => {
                return Err(Error::parse(
                    format!("'{other}' is not an order of hosts"),
                    order.origin(),
                ));
            }
        }
        if order.text().starts_with("reverse") {
            hosts.reverse();
        }
        Ok(hosts)
    }

    /// `serial`: sizes or percentages, of which the last repeats.
    pub fn batches(&self, world: &World, hosts: &[HostId]) -> Result<Vec<Vec<HostId>>> {
        let serial = self
            .view(world)
            .keyword(Keyword::Serial)?
            .unwrap_or_default();
        let size = |given: &Value| match given.text().strip_suffix('%') {
            Some(share) => share
                .trim()
                .parse::<f64>()
                .ok()
                .map(|share| ((share * hosts.len() as f64 / 100.0) as usize).max(1)),
            None => given.to_int().map(|count| {
                if count > 0 {
                    count as usize
                } else {
                    hosts.len()
                }
            }),
        };
        let sizes: Option<Vec<usize>> = serial.one_or_many().iter().map(size).collect();
        let sizes = sizes
            .ok_or_else(|| Error::parse("serial takes numbers and percentages", serial.origin()))?;
        let mut batches = Vec::new();
        let mut rest = hosts;
        while !rest.is_empty() {
            let (batch, later) = rest.split_at(
                sizes
                    .get(batches.len())
                    .or(sizes.last())
                    .map_or(rest.len(), |size| rest.len().min(*size)),
            );
            batches.push(batch.to_vec());
            rest = later;
        }
        Ok(batches)
    }
}

/// Nobody is there to answer `vars_prompt`, so each takes its default, as in Ansible without a terminal.
fn prompt_defaults(world: &World, play: &Play) -> Result<Map> {
    let mut answers = Map::new();
    for prompt in play
        .keyword(Keyword::VarsPrompt)
        .into_iter()
        .flat_map(Value::one_or_many)
    {
        let name = prompt.get("name").ok_or_else(|| {
            Error::parse("each entry of vars_prompt needs a name", prompt.origin())
        })?;
        if !world.project.extra.contains_key(name) {
            report::warn(&format!(
                "haler does not prompt for '{}': it takes the default unless -e gives a value",
                name.text()
            ));
            answers.extend(
                prompt
                    .get("default")
                    .map(|default| (name.clone(), default.clone())),
            );
        }
    }
    Ok(answers)
}
