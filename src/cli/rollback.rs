//! `haler rollback`.

use super::replay_flags::ReplayFlags;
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
    #[command(flatten)]
    flags: ReplayFlags,
}

impl Rollback {
    pub fn run(self) -> Result<u8> {
        let rollback = agent::Rollback { check: self.check, keys: self.flags.keys() };
        self.flags.within(&Console::new(self.flags.session.quiet), |frame| rollback.run(frame).exit_code)
    }
}
