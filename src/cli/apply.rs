//! `haler apply`.

use std::path::PathBuf;

use super::run_flags::RunFlags;
use crate::report::{Console, EventFile, Observer, exit};
use crate::run::{self, Memory};
use crate::value::Result;

/// Apply playbooks from a local folder, as ansible-playbook does
#[derive(clap::Args)]
pub struct Apply {
    #[arg(required = true, value_name = "PLAYBOOK")]
    playbooks: Vec<PathBuf>,
    #[command(flatten)]
    flags: RunFlags,
}

struct Forgetful;

impl Memory for Forgetful {}

impl Apply {
    pub fn run(self) -> Result<u8> {
        let (console, events) = (Console::default(), self.flags.events.as_deref().map(EventFile::open).transpose()?);
        let observers: Vec<&dyn Observer> =
            [&console as &dyn Observer].into_iter().chain(events.as_ref().map(|file| file as _)).collect();
        let prepared = run::prepare(self.flags.options(std::env::current_dir()?, self.playbooks))?;
        Ok(exit::of_summary(&prepared.run(&observers, &Forgetful)))
    }
}
