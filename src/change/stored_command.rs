//! How a journal holds a [`Command`].

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::system::Command;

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
        }
    }
}
