//! The command line: arguments, the config file and exit codes, with a file for each command.

mod apply;
mod check;
mod doc;
mod drift;
mod findings;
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
use std::sync::mpsc;
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use settings::Take;

use crate::report::exit;
use crate::system::{Invocation, guard, interrupt};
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
    /// Starts the diagnostic log. Nobody may be there to mend a wrong filter, so it stops no run.
    fn start_log(&self) {
        let verbosity = match self {
            Command::Pull(pull) => pull.flags.verbose,
            Command::Apply(apply) => apply.flags.verbose,
            _ => 0,
        };
        if let Err(error) =
            report::diagnostics::start(system::Host::local().env("HALER_LOG"), verbosity)
        {
            report::warn(&report::describe(&error));
        }
        if let Command::Pull(pull) = self {
            let config = pull
                .config_file
                .path
                .as_deref()
                .filter(|path| path.exists());
            tracing::info!(
                "config file: {}",
                config.unwrap_or(Path::new("none")).display()
            );
        }
    }

    fn run(self) -> Result<u8> {
        self.start_log();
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
    let variables = system::environment()
        .iter()
        .filter(|(name, _)| name.starts_with("HALER_"));
    for (_, value) in variables {
        source::conceal_credentials(value);
    }
    for word in words {
        source::conceal_credentials(&word.to_string_lossy());
    }
    let mut root = Cli::command();
    let given = match root.try_get_matches_from_mut(words) {
        Ok(given) => given,
        Err(usage) if usage.use_stderr() => {
            report::complain(refusal(&usage).unwrap_or(usage.to_string()).trim_end());
            return Ok(exit::FAILED);
        }
        Err(help) => help.exit(),
    };
    let invocation = Invocation::new(words);
    let mut command = |take| {
        let (words, config) = settings::complete(&root, &given, words, take)?;
        let matches = words.map_or_else(
            || Ok(given.clone()),
            |words| root.try_get_matches_from_mut(words),
        );
        let mut command = matches
            .and_then(|mut matches| Cli::from_arg_matches_mut(&mut matches))
            .map_err(bad_setting)?
            .command;
        if let Command::Pull(pull) = &mut command {
            pull.invocation = invocation.clone();
            pull.config_file = config;
            if take != Take::ForTheRecord {
                pull.request()?;
            }
        }
        Ok::<_, Error>(command)
    };
    let fault = match command(Take::All) {
        Ok(command) => return command.run(),
        Err(fault) => fault,
    };
    match command(Take::FromWorkingCopy) {
        Ok(Command::Pull(pull))
            if pull
                .probe
                .as_ref()
                .is_some_and(|probe| !probe.may_use_working_config) =>
        {
            return Err(fault);
        }
        Ok(Command::Pull(mut pull)) => {
            pull.config_file.fault = Some(fault);
            return pull.run();
        }
        Ok(Command::Install(_)) | Err(_) => {}
        Ok(command) => {
            report::warn(&report::describe(
                &fault.context("using the last config that worked"),
            ));
            return command.run();
        }
    }
    // Nobody reads a scheduled run's errors, so the fault must reach the status, and the status must still show.
    match command(Take::ForTheRecord) {
        Ok(Command::Pull(pull)) if pull.probe.is_none() => pull.refuse(fault),
        Ok(command @ (Command::Status(_) | Command::History(_))) => {
            report::warn(&report::describe(&fault));
            command.run()
        }
        _ => Err(fault),
    }
}

fn bad_setting(usage: clap::Error) -> Error {
    let text = usage.to_string();
    let cause = text
        .split("\n\n")
        .next()
        .unwrap_or_default()
        .trim_start_matches("error: ");
    Error::of(ErrorKind::Usage, cause)
        .hint("correct it in the config file, or in the HALER_* variable")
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
    Some(format!(
        "error: {flag} is refused, since haler never prompts\n  hint: use {instead}"
    ))
}

pub fn main() -> ExitCode {
    let mut words: Vec<_> = std::env::args_os().collect();
    if words.get(1).is_some_and(|word| word == guard::COMMAND) {
        guard::serve();
        return ExitCode::SUCCESS;
    }
    // Reads the environment and the umask before any library or thread can touch them.
    system::Host::local();
    system::keep_descriptors_from_children();
    match words
        .first()
        .and_then(|program| Path::new(program).file_name()?.to_str())
    {
        Some("ansible-pull") => words.insert(1, "pull".into()),
        Some("ansible-playbook") => words.insert(1, "apply".into()),
        _ => {}
    }
    if system::address_space_limit().is_some() {
        // SAFETY: it only sets a number. glibc would else set aside 64 MB for each thread.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }
    guard::enable(None);
    ExitCode::from(supervise(words).unwrap_or_else(|error| {
        report::error(&error);
        exit::of_error(&error)
    }))
}

/// Runs the command on a thread with a large stack, and gives up on it if it is stuck after its deadline.
fn supervise(words: Vec<OsString>) -> Result<u8> {
    let (sender, receiver) = mpsc::channel();
    let worker = std::thread::Builder::new()
        .stack_size(crate::run::stack_size(1))
        .spawn(move || sender.send(run(&words)))?;
    loop {
        match receiver.recv_timeout(Duration::from_millis(500)) {
            Ok(outcome) => return outcome,
            Err(mpsc::RecvTimeoutError::Timeout) if !interrupt::is_stuck() => {}
            Err(mpsc::RecvTimeoutError::Timeout) => {
                crate::agent::record_stuck_run();
                return Ok(exit::INTERRUPTED);
            }
            Err(mpsc::RecvTimeoutError::Disconnected) => {
                std::panic::resume_unwind(
                    worker
                        .join()
                        .err()
                        .unwrap_or(Box::new("the run has vanished")),
                );
            }
        }
    }
}
