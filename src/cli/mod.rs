//! The command line: arguments, the config file and exit codes, with a file for each command.

mod apply;
mod exit;
mod run_flags;

use std::path::Path;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::value::Result;
use crate::{report, system};

/// Pulls a git repository and applies its Ansible playbooks natively, with no Python.
#[derive(Parser)]
#[command(name = "haler", version, args_override_self = true)]
#[command(
    after_help = "Example:\n  haler pull -U https://git.example.com/infra.git -C v1.2.0 --node-type web --env prod"
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Apply(Box<apply::Apply>),
    /// The far end of `become_user` and of ssh
    #[command(hide = true)]
    Serve,
}

impl Command {
    fn run(self) -> Result<u8> {
        match self {
            Command::Apply(command) => command.run(),
            Command::Serve => system::serve().map(|()| exit::OK),
        }
    }
}

pub fn main() -> ExitCode {
    // Reads the environment and the umask before any library or thread can touch them.
    system::Host::local();
    let mut words: Vec<_> = std::env::args_os().collect();
    match words.first().and_then(|program| Path::new(program).file_name()?.to_str()) {
        Some("ansible-pull") => words.insert(1, "pull".into()),
        Some("ansible-playbook") => words.insert(1, "apply".into()),
        _ => {}
    }
    ExitCode::from(Cli::parse_from(words).command.run().unwrap_or_else(|error| {
        report::error(&error);
        exit::of_error(&error)
    }))
}
