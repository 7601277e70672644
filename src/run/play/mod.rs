//! The only owner of a run's state: the flow of steps, handlers, includes, `meta`, and a record for each host.

mod effects;
mod flow;
mod handlers;
mod include;
mod meta;
mod pending;
mod runner;

use std::sync::Arc;

use handlers::Handlers;
use pending::Pending;
use runner::Runner;

use crate::playbook::Play;
use crate::report::{Observer, Summary};
use crate::run::memory::Memory;
use crate::run::project::World;
use crate::run::scope::PlayState;

/// `stage` is that of the first play.
pub fn run(
    world: World,
    stage: PlayState,
    plays: &[Arc<Play>],
    observer: &dyn Observer,
    memory: &dyn Memory,
) -> Summary {
    let mut runner = Runner {
        pending: Pending::new(if world.options.check {
            Vec::new()
        } else {
            memory.pending_handlers()
        }),
        start_at: world.options.start_at_task.clone(),
        connections: Default::default(),
        records: Vec::new(),
        secret_paths: Default::default(),
        additions: Vec::new(),
        rescuable: false,
        play_ended: false,
        reboot: None,
        handlers: Handlers::new(Vec::new()),
        world,
        stage,
        observer,
        memory,
    };
    runner.sync_host_tables();
    runner.run(plays)
}
