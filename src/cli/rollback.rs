//! `haler rollback`.

use std::path::PathBuf;

use super::pull::SessionFlags;
use super::run_flags::KeyFlags;
use crate::agent;
use crate::report::Console;
use crate::value::Result;

/// Undo the last pull that changed something, and hold its commit back; exits 3 if anything remains
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  haler rollback --check\n  haler rollback")]
pub struct Rollback {
    /// Change nothing, and say what would be undone
    #[arg(long)]
    check: bool,
    /// Append one JSON object for each event to this file
    #[arg(long, value_name = "FILE")]
    events: Option<PathBuf>,
    #[command(flatten)]
    session: SessionFlags,
    #[command(flatten)]
    keys: KeyFlags,
}

impl Rollback {
    pub fn run(self) -> Result<u8> {
        let rollback = agent::Rollback { check: self.check, keys: super::pull::given_keys(&self.keys) };
        self.session
            .within(&Console::new(self.session.quiet), self.events.as_deref(), |frame| rollback.run(frame).exit_code)
    }
}
