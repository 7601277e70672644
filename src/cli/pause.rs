//! `haler pause` and `haler resume`.

use std::time::Duration;

use super::settings::ConfigFlags;
use super::source_flags::duration;
use crate::agent::{self, Hold};
use crate::report::{exit, print};
use crate::value::Result;

/// Make pulls do nothing, during maintenance
#[derive(clap::Args)]
#[command(after_help = "Example:\n  haler pause --reason 'database migration' --for 2h")]
pub struct Pause {
    /// Why, for whoever finds the node paused
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "no reason was given",
        hide_default_value = true
    )]
    reason: String,
    /// Resume by itself after this long
    #[arg(long = "for", value_name = "DURATION", value_parser = duration)]
    length: Option<Duration>,
    #[command(flatten)]
    config: ConfigFlags,
}

/// End a pause, and the hold on a commit that was rolled back
#[derive(clap::Args)]
#[command(after_help = "Example:\n  haler resume")]
pub struct Resume {
    #[command(flatten)]
    config: ConfigFlags,
}

impl Pause {
    pub fn run(self) -> Result<u8> {
        print(&format!(
            "Paused {}",
            agent::Pause::begin(&self.config.folder()?, self.reason, self.length)?
        ));
        Ok(exit::OK)
    }
}

impl Resume {
    pub fn run(self) -> Result<u8> {
        let folder = self.config.folder()?;
        let ended = agent::Pause::end(&folder)? | Hold::end(&folder)?;
        print(if ended {
            "Resumed: the next pull runs as usual"
        } else {
            "Nothing was paused or held back"
        });
        Ok(exit::OK)
    }
}
