//! The right to change a host, which the gate hands out once it has allowed and journaled the change.

use std::path::Path;

use crate::system::{Command, Host, LinkKind, Metadata, Output, Primitives, Prompt};
use crate::value::Result;

pub struct Mutator<'a> {
    pub(super) host: &'a Host,
}

impl Mutator<'_> {
    pub fn host(&self) -> &Host {
        self.host
    }

    /// An exit code other than 0 is not an error.
    pub fn run(&self, command: Command) -> Result<Output> {
        self.host.probe(command)
    }

    /// Like [`Mutator::run`], on a terminal whose prompts are answered.
    pub fn converse(&self, command: Command, prompts: Vec<Prompt>, echo: bool) -> Result<Output> {
        self.host.converse(command, prompts, echo)
    }

    /// Replaces the file in one step.
    pub fn write(&self, path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
        let system = self.host.system();
        let staged = system.stage(path)?;
        system.append(staged.id, bytes)?;
        system.commit(
            staged.id,
            Metadata {
                mode: Some(mode),
                ..Metadata::default()
            },
        )
    }

    pub fn hard_link(&self, path: &Path, target: &Path) -> Result<()> {
        self.host.system().link(path, target, LinkKind::Hard)
    }

    pub fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.host.system().rename(from, to)
    }

    pub fn remove(&self, path: &Path) -> Result<()> {
        self.host.system().remove(path)
    }
}
