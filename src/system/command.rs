//! A program to run, and what it said.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::value::{Error, Result};

/// Arguments reach the program as they are: no shell reads them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    pub argv: Vec<OsString>,
    /// Added to haler's own environment; a later entry wins.
    pub environment: Vec<(String, String)>,
    pub directory: Option<PathBuf>,
    pub stdin: Option<Vec<u8>>,
    pub timeout: Option<Duration>,
    /// How long it may go on once the run must end. Package managers need that.
    pub grace: Duration,
    /// `argv` starts a server, which is kept. It takes `stdin` as a request, and forks the program.
    pub is_forked: bool,
    /// Nothing will read its output but a person, so of a long one only the end is kept.
    pub keeps_only_end: bool,
}

impl Command {
    /// How long a package manager may go on once the run must end: stopping it half-way breaks its database.
    pub const PACKAGE_MANAGER_GRACE: Duration = Duration::from_secs(600);

    pub fn new(program: impl AsRef<OsStr>) -> Command {
        Command::default().arg(program)
    }

    /// The program and its arguments.
    pub fn of(argv: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        Command::default().args(argv)
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Command {
        self.argv.push(argument.as_ref().into());
        self
    }

    pub fn args(self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        arguments.into_iter().fold(self, Command::arg)
    }

    /// Adds `flag` when `wanted`.
    pub fn flag(self, flag: &str, wanted: bool) -> Command {
        self.args(wanted.then_some(flag))
    }

    /// Adds `flag` and its value, when there is a value.
    pub fn option(self, flag: &str, value: Option<impl AsRef<OsStr>>) -> Command {
        self.flag(flag, value.is_some()).args(value)
    }

    pub fn env(mut self, name: &str, value: impl Into<String>) -> Command {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Asks for output that is not translated, so that it can be parsed.
    pub fn untranslated(self) -> Command {
        self.env("LC_ALL", "C.UTF-8").env("LANGUAGE", "C")
    }

    /// Has the program make its files under another mask, given in octal.
    pub fn under_umask(mut self, umask: &str) -> Command {
        self.argv.splice(
            ..0,
            ["/bin/sh", "-c", "umask \"$0\" && exec \"$@\"", umask].map(OsString::from),
        );
        self
    }

    pub fn in_directory(self, directory: impl Into<PathBuf>) -> Command {
        Command {
            directory: Some(directory.into()),
            ..self
        }
    }

    /// The way to hand a program a secret: anyone can read its arguments.
    pub fn stdin(self, input: impl Into<Vec<u8>>) -> Command {
        Command {
            stdin: Some(input.into()),
            ..self
        }
    }

    pub fn timeout(self, timeout: Duration) -> Command {
        Command {
            timeout: Some(timeout),
            ..self
        }
    }

    pub fn grace(self, grace: Duration) -> Command {
        Command { grace, ..self }
    }

    pub fn program(&self) -> &Path {
        self.argv.first().map_or(Path::new(""), Path::new)
    }
}

/// A question that a program may ask on its terminal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prompt {
    pub pattern: String,
    pub answers: Vec<String>,
    /// The first answer serves every time; else each serves once.
    pub repeats: bool,
}

/// Splits a command line as Python's `shlex.split` does. Unlike a shell, it knows no comments, and keeps the
/// backslash of `"\$"`.
pub fn split_words(line: &str) -> Result<Vec<String>> {
    let unclosed = || {
        Error::new("Invalid command syntax: a quote is not closed, or a backslash ends the line")
    };
    let mut words = Vec::new();
    let mut word = None::<String>;
    let mut quote = None;
    let mut letters = line.chars();
    while let Some(letter) = letters.next() {
        if quote.is_none() && matches!(letter, ' ' | '\t' | '\r' | '\n') {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_default();
        match (quote, letter) {
            (None, '"' | '\'') => quote = Some(letter),
            (Some(open), _) if open == letter => quote = None,
            (None | Some('"'), '\\') => {
                let escaped = letters.next().ok_or_else(unclosed)?;
                word.extend((quote.is_some() && !matches!(escaped, '"' | '\\')).then_some('\\'));
                word.push(escaped);
            }
            _ => word.push(letter),
        }
    }
    words.extend(word);
    if quote.is_some() {
        Err(unclosed())
    } else {
        Ok(words)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Output {
    pub program: String,
    /// The exit code, or minus the number of the signal that ended the program.
    pub rc: i32,
    #[serde(with = "serde_bytes")]
    pub stdout: Vec<u8>,
    #[serde(with = "serde_bytes")]
    pub stderr: Vec<u8>,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.rc == 0
    }

    pub fn out(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    pub fn err(&self) -> String {
        String::from_utf8_lossy(&self.stderr).into_owned()
    }

    /// Turns an exit code other than 0 into an error that carries the output.
    pub fn checked(self) -> Result<Output> {
        if self.succeeded() {
            return Ok(self);
        }
        let said = if self.stderr.trim_ascii().is_empty() {
            self.out()
        } else {
            self.err()
        };
        let error =
            Error::new(format!("{} exited with {}", self.program, self.rc)).detail(said.trim());
        Err(error
            .with("rc", self.rc)
            .with("stdout", self.out())
            .with("stderr", self.err()))
    }
}
