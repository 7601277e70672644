//! The command line: arguments, the config file and exit codes, with a file for each command.

mod apply;
mod check;
mod doc;
mod drift;
mod install;
mod inventory;
mod lock;
mod manual;
mod pause;
mod pull;
mod replay_flags;
mod rollback;
mod run_flags;
mod settings;
mod source_flags;
mod status;
mod vars;
mod vault;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use settings::Take;

use crate::report::exit;
use crate::value::{Error, ErrorKind, Result};
use crate::{report, source, system};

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
    Pull(Box<pull::Pull>),
    Apply(Box<apply::Apply>),
    Check(Box<check::Check>),
    Inventory(Box<inventory::Inventory>),
    Vars(Box<vars::Vars>),
    Vault(Box<vault::Vault>),
    Doc(doc::Doc),
    Status(status::Status),
    History(status::History),
    Install(Box<install::Install>),
    Uninstall(install::Uninstall),
    Drift(drift::Drift),
    Rollback(rollback::Rollback),
    Lock(lock::Lock),
    Mirror(lock::Mirror),
    Pause(pause::Pause),
    Resume(pause::Resume),
    #[command(hide = true)]
    Manual(manual::Manual),
    /// The far end of `become_user` and of ssh
    #[command(hide = true)]
    Serve {
        #[arg(long)]
        user: Option<String>,
    },
    /// A task with `async` and `poll: 0`
    #[command(hide = true)]
    Job {
        #[arg(long)]
        detach: bool,
    },
}

impl Command {
    fn run(self) -> Result<u8> {
        match self {
            Command::Pull(command) => command.run(),
            Command::Apply(command) => command.run(),
            Command::Check(command) => command.run(),
            Command::Inventory(command) => command.run(),
            Command::Vars(command) => command.run(),
            Command::Vault(command) => command.run(),
            Command::Doc(command) => command.run(),
            Command::Status(command) => command.run(),
            Command::History(command) => command.run(),
            Command::Install(command) => command.run(),
            Command::Uninstall(command) => command.run(),
            Command::Manual(command) => command.run(),
            Command::Drift(command) => command.run(),
            Command::Rollback(command) => command.run(),
            Command::Lock(command) => command.run(),
            Command::Mirror(command) => command.run(),
            Command::Pause(command) => command.run(),
            Command::Resume(command) => command.run(),
            Command::Serve { user } => system::serve(user.as_deref()).map(|()| exit::OK),
            Command::Job { detach } => crate::run::serve_job(detach).map(|()| exit::OK),
        }
    }
}

fn run(words: &[OsString]) -> Result<u8> {
    let variables = system::environment().iter().filter(|(name, _)| name.starts_with("HALER_"));
    variables.for_each(|(_, value)| source::conceal_credentials(value));
    words.iter().for_each(|word| source::conceal_credentials(&word.to_string_lossy()));
    let mut root = Cli::command();
    let given = match root.try_get_matches_from_mut(words) {
        Ok(given) => given,
        Err(usage) if usage.use_stderr() => {
            report::complain(refusal(&usage).unwrap_or(usage.to_string()).trim_end());
            return Ok(exit::FAILED);
        }
        Err(help) => help.exit(),
    };
    let mut command = |take| {
        let words = settings::complete(&root, &given, words, take)?;
        let matches = words.map_or_else(|| Ok(given.clone()), |words| root.try_get_matches_from_mut(words));
        matches.and_then(|mut matches| Cli::from_arg_matches_mut(&mut matches)).map(|cli| cli.command).map_err(
            |usage| {
                let text = usage.to_string();
                let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
                Error::of(ErrorKind::Usage, cause).hint("correct it in the config file, or in the HALER_* variable")
            },
        )
    };
    let fault = match command(Take::All) {
        Ok(command) => return command.run(),
        Err(fault) => fault,
    };
    // Nobody reads a scheduled run's errors, so the fault must reach the status, and the status must still show.
    match command(Take::ForTheRecord) {
        Ok(Command::Pull(pull)) => pull.refuse(fault),
        Ok(command @ (Command::Status(_) | Command::History(_))) => {
            report::warn(&report::describe(&fault));
            command.run()
        }
        _ => Err(fault),
    }
}

/// Says what to use in place of one of Ansible's flags that prompt.
fn refusal(usage: &clap::Error) -> Option<String> {
    let flag = usage.get(clap::error::ContextKind::InvalidArg)?.to_string();
    let instead = match flag.as_str() {
        "-k" | "--ask-pass" => "--private-key",
        "-K" | "--ask-become-pass" => "--become-password-file",
        "-J" | "--ask-vault-pass" | "--ask-vault-password" => "--vault-password-file",
        _ => return None,
    };
    Some(format!("error: {flag} is refused, since haler never prompts\n  hint: use {instead}"))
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
    let worker = std::thread::Builder::new().stack_size(crate::run::STACK_SIZE).spawn(move || run(&words));
    let outcome = worker.map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
    ExitCode::from(outcome.map_err(Into::into).flatten().unwrap_or_else(|error| {
        report::error(&error);
        exit::of_error(&error)
    }))
}
