//! The flags of `drift` and `rollback`, which work with the last pull's revision and settings.

use std::path::PathBuf;

use super::pull::{SessionFlags, given_keys};
use super::run_flags::KeyFlags;
use crate::agent::{Frame, Publisher};
use crate::report::Observer;
use crate::secrets::KeySources;
use crate::value::Result;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct ReplayFlags {
    /// Append one JSON object for each event to this file
    #[arg(long, value_name = "FILE")]
    events: Option<PathBuf>,
    #[command(flatten)]
    pub session: SessionFlags,
    #[command(flatten)]
    keys: KeyFlags,
}

impl ReplayFlags {
    pub fn keys(&self) -> Option<KeySources> {
        given_keys(&self.keys)
    }

    pub fn within<T>(&self, console: &dyn Observer, work: impl FnOnce(Frame) -> T) -> Result<T> {
        self.session
            .within(Publisher::default(), console, self.events.as_deref(), work)
    }
}
