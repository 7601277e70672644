//! Runs plays: blocks, loops, handlers and includes. It emits events and prints nothing.
//!
//! `docs/architecture.md` has the order of its parts, and the life of a task.

pub(crate) mod external;
mod item_result;
mod memory;
mod play;
mod project;
pub(crate) mod scope;
mod target;
mod task;

use std::sync::Arc;

pub use external::job::serve_job;
pub use memory::{HandlerId, Memory, ModuleCall, TaskRecord, TaskStart};
pub use project::{Options, World};
use scope::PlayState;

use crate::playbook::Play;
use crate::report::{self, Observer, Summary};
use crate::settings::Setting;
use crate::value::{Data, Error, ErrorKind, Result};

/// Includes and variables nest by recursion, up to their stated limits. Only the pages that are used count as memory,
/// but all count against a limit on the address space, of which each of `threads` gets a part.
pub fn stack_size(threads: usize) -> usize {
    const LARGEST: usize = 256 << 20;
    crate::system::address_space_limit().map_or(LARGEST, |limit| LARGEST.min(limit / 6 / threads))
}

/// Playbooks, inventory and secrets, all loaded and found sound. No task has run.
pub struct Prepared {
    pub(crate) world: World,
    pub(crate) plays: Vec<Arc<Play>>,
}

/// Parses all that is static, finds every module that is used unconditionally, and tries the keys on the
/// secrets that the hosts of the run load. It changes nothing.
pub fn prepare(options: Options) -> Result<Prepared> {
    let mut prepared = Prepared::sound(options)?;
    for path in &prepared.world.project.settings.paths(Setting::LogPath, &[]) {
        report::log_to(path);
    }
    if prepared
        .world
        .limit()?
        .is_some_and(|limit| limit.is_empty())
    {
        return Err(Error::new("the limit leaves no host to run on")
            .hint("`haler inventory --graph` shows the hosts and their groups"));
    }
    for play in &prepared.plays.clone() {
        prepared.try_out(play)?;
    }
    Ok(prepared)
}

impl Prepared {
    pub(crate) fn read(options: Options, faults: &mut Vec<Error>) -> Result<Prepared> {
        let world = World::new(options)?;
        faults.extend(world.project.settings.lacking());
        let plays = world
            .options
            .playbooks
            .iter()
            .flat_map(|playbook| world.project.plays(playbook, faults))
            .map(Arc::new)
            .collect();
        Ok(Prepared { world, plays })
    }

    /// Stops at the first fault.
    pub(crate) fn sound(options: Options) -> Result<Prepared> {
        let mut faults = Vec::new();
        let prepared = Prepared::read(options, &mut faults)?;
        faults.into_iter().next().map_or(Ok(prepared), Err)
    }

    pub(crate) fn try_out(&mut self, play: &Arc<Play>) -> Result<()> {
        self.world.enter(&play.folder);
        let world = &self.world;
        let stage = PlayState::new(&self.world, play)?;
        // A pattern may use what an earlier play sets or adds, so only the run judges it.
        let hosts = stage.select(world, false).or_else(|error| {
            if error.is(ErrorKind::Undefined) {
                Ok(Vec::new())
            } else {
                Err(error)
            }
        })?;
        if !hosts.is_empty() {
            stage.require_secrets()?;
        }
        // As in Ansible, `apply` with no password at all goes on until a task reads an inline value.
        let tries_keys = world.options.pull
            || !world.project.files.keyring.sources.vault_ids.is_empty()
            || world.options.keys.names_age_key();
        for &host in &hosts {
            let view = stage.view_at(world, Some(host), &play.frame, play.origin);
            let layers = view.layers()?;
            if tries_keys {
                for vars in layers.maps() {
                    world
                        .project
                        .files
                        .keyring
                        .try_keys(&Data::Map(vars.clone()).into())?;
                }
            }
        }
        if !hosts.is_empty() {
            for steps in &play.sections {
                stage.find_modules(world, steps)?;
            }
        }
        Ok(())
    }

    /// A fault in the middle of the run is in the summary, beside what had been done by then.
    pub fn run(self, observer: &dyn Observer, memory: &dyn Memory) -> Summary {
        let Prepared { mut world, plays } = self;
        let callbacks = external::callbacks::Callbacks::start(&world);
        world.has_callbacks = callbacks.is_some();
        let observer = &[observer]
            .into_iter()
            .chain(callbacks.iter().map(|callbacks| callbacks as &dyn Observer))
            .collect::<Vec<_>>();
        let first = plays
            .first()
            .ok_or_else(|| Error::of(ErrorKind::NothingToRun, "there is no play to run"));
        let stage = match first.and_then(|play| PlayState::new(&world, play)) {
            Ok(stage) => stage,
            Err(error) => {
                return Summary {
                    error: Some(error),
                    ..Summary::default()
                };
            }
        };
        play::run(world, stage, &plays, observer, memory)
    }
}
