//! `haler rollback`.

use super::replay_flags::ReplayFlags;
use crate::agent::{self, Extent};
use crate::report::Console;
use crate::value::Result;

/// Undo the last pull that changed something, and hold back the release that it brought; exits 3 if anything remains
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  haler rollback --check\n  haler rollback")]
pub struct Rollback {
    /// Change nothing, and say what would be undone
    #[arg(long)]
    check: bool,
    /// Undo every pull of that commit, and hold it back even if the last one only corrected drift
    #[arg(long)]
    release: bool,
    /// Give up on what an earlier rollback could not undo, and go on to the pull before
    #[arg(long)]
    skip: bool,
    #[command(flatten)]
    flags: ReplayFlags,
}

impl Rollback {
    pub fn run(self) -> Result<u8> {
        let extent = if self.release {
            Extent::Release
        } else {
            Extent::Pull
        };
        let rollback = agent::Rollback {
            check: self.check,
            extent,
            skip: self.skip,
            keys: self.flags.keys(),
        };
        self.flags
            .within(&Console::new(self.flags.session.quiet), |frame| {
                rollback.run(frame).exit_code
            })
    }
}
