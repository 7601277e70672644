//! How a journal holds a [`Command`].

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::system::{Command, Host};

/// These names are those of formats 1 and 2. What else a `Command` has is not stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredCommand {
    argv: Vec<OsString>,
    environment: Vec<(String, String)>,
    directory: Option<PathBuf>,
    stdin: Option<Vec<u8>>,
    timeout: Option<Duration>,
    grace: Duration,
}

impl From<Command> for StoredCommand {
    fn from(command: Command) -> StoredCommand {
        let Command {
            argv,
            environment,
            directory,
            stdin,
            timeout,
            grace,
            is_forked: _,
            keeps_only_end: _,
        } = command;
        StoredCommand {
            argv,
            environment,
            directory,
            stdin,
            timeout,
            grace,
        }
    }
}

impl StoredCommand {
    /// Has it run where the task ran, since its arguments may be relative paths.
    pub fn anchor(&mut self, host: &Host) {
        self.directory = Some(host.absolute(self.directory.take().unwrap_or_default()));
    }

    /// Like [`StoredCommand::command`]. Where its folder is gone, or is closed to the host's user, it runs in `/`.
    pub fn command_on(&self, host: &Host) -> Command {
        let command = self.command();
        match &command.directory {
            Some(folder) if !matches!(host.can_access(folder, libc::X_OK), Ok(true)) => {
                command.in_directory("/")
            }
            _ => command,
        }
    }

    pub fn command(&self) -> Command {
        let StoredCommand {
            argv,
            environment,
            directory,
            stdin,
            timeout,
            grace,
        } = self.clone();
        Command {
            argv,
            environment,
            directory,
            stdin,
            timeout,
            grace,
            is_forked: false,
            keeps_only_end: false,
        }
    }
}
