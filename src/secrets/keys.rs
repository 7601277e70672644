//! Where keys and passwords come from.

use std::path::{Path, PathBuf};
use std::time::Duration;

use zeroize::Zeroizing;

use super::age::{self, Identity};
use crate::system::{Command, Host};
use crate::value::{Error, ErrorKind, Result};

/// A program that waits for an answer that nobody will give must not hold the node for ever.
const PROGRAM_TIMEOUT: Duration = Duration::from_secs(120);

/// Where the node's keys are. Nothing is read until a secret needs it.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct KeySources {
    /// age identity files that were asked for.
    pub identities: Vec<PathBuf>,
    /// Used when it exists and no other age key was asked for.
    pub default_identity: Option<PathBuf>,
    /// A shell command that prints an age identity.
    pub identity_command: Option<String>,
    /// Ansible Vault passwords, each as `[LABEL@]FILE`; an executable file is run.
    pub vault_ids: Vec<String>,
    /// Where those programs run.
    #[serde(skip)]
    pub directory: Option<PathBuf>,
}

pub struct Password {
    pub label: Option<String>,
    pub bytes: Zeroizing<Vec<u8>>,
}

impl KeySources {
    pub fn names_age_key(&self) -> bool {
        !self.identities.is_empty() || self.identity_command.is_some()
    }

    pub(super) fn read_identities(&self) -> Result<Vec<Identity>> {
        let mut keys = Vec::new();

        for path in self.identities.iter().chain(
            self.default_identity
                .iter()
                .filter(|path| !self.names_age_key() && path.exists()),
        ) {
            keys.extend(
                identity_file(path)
                    .map_err(|error| error.context(format_args!("the key {}", path.display())))?,
            );
        }
        if let Some(script) = &self.identity_command {
            let printed = printed_by(
                Command::of(["/bin/sh", "-c", script]),
                self.directory.as_deref(),
            )
            .and_then(|text| age::identities(&text));
            keys.extend(printed.map_err(|error| error.context("--identity-command"))?);
        }
        if keys.is_empty() {
            let place = self
                .default_identity
                .as_ref()
                .map(|path| format!(", or put it at {}", path.display()));
            return Err(Error::new("there is no age key").hint(format!(
                "give one with --identity or --identity-command{}",
                place.unwrap_or_default()
            )));
        }
        Ok(keys)
    }

    /// The files of the vault ids.
    pub fn password_files(&self) -> impl Iterator<Item = PathBuf> {
        self.vault_ids.iter().map(|id| {
            id.split_once('@')
                .map_or(id.as_str(), |(_, file)| file)
                .into()
        })
    }

    /// Fails if a key file that is named by its full path is gone or holds no key. No command is run.
    pub fn check_files(&self, needs_default_identity: bool) -> Result<()> {
        // A pipe has been read already.
        let is_lasting = |file: &PathBuf| {
            file.is_absolute() && !file.starts_with("/dev") && !file.starts_with("/proc")
        };
        let default = if needs_default_identity && !self.names_age_key() {
            self.default_identity.as_ref()
        } else {
            None
        };
        for file in self
            .identities
            .iter()
            .chain(default)
            .filter(|file| is_lasting(file))
        {
            identity_file(file)?;
        }
        for file in self.password_files().filter(is_lasting) {
            if Zeroizing::new(Host::local().read(&file)?)
                .trim_ascii()
                .is_empty()
            {
                return Err(Error::of(
                    ErrorKind::Secret,
                    format!("the password file {} is empty", file.display()),
                ));
            }
        }
        Ok(())
    }

    pub(super) fn read_passwords(&self) -> Result<Vec<Password>> {
        self.vault_ids
            .iter()
            .map(|id| password(id, self.directory.as_deref()))
            .collect()
    }
}

fn identity_file(path: &Path) -> Result<Vec<Identity>> {
    let host = Host::local();
    let bytes = Zeroizing::new(std::fs::read(path)?);
    // Red Hat gives the group ssh_keys its host keys to read.
    let forbidden = if age::is_ssh_key(&bytes) {
        0o004
    } else {
        0o044
    };
    if host
        .stat(path)?
        .is_some_and(|stat| stat.is_file() && stat.mode & forbidden != 0)
    {
        let quoted = shlex::try_quote(&path.to_string_lossy())
            .map(String::from)
            .unwrap_or_default();
        return Err(Error::new("other users can read it").hint(format!("run: chmod 600 {quoted}")));
    }
    age::identities(&bytes)
}

fn printed_by(mut command: Command, directory: Option<&Path>) -> Result<Zeroizing<Vec<u8>>> {
    command.directory = directory.map(PathBuf::from);
    let output = Host::local().probe(command.timeout(PROGRAM_TIMEOUT))?;
    // What it printed may be a part of the key, so only its complaint is shown.
    if output.succeeded() {
        Ok(output.stdout.into())
    } else {
        Err(Error::new(format!("it exited with {}", output.rc)).detail(output.err().trim()))
    }
}

fn password(id: &str, directory: Option<&Path>) -> Result<Password> {
    let host = Host::local();
    let (label, source) = match id.split_once('@') {
        Some((label, source)) if !host.exists(id) => (Some(label), source),
        _ => (None, id),
    };
    let path = std::path::absolute(host.expand_home(source).unwrap_or_else(|| source.into()))?;
    let read = || {
        let content = Zeroizing::new(std::fs::read(&path)?);
        // A password that was merely saved with the wrong mode is no program.
        let is_program = content.starts_with(b"#!") || content.starts_with(b"\x7fELF");
        if !is_program || host.stat(&path)?.is_none_or(|stat| stat.mode & 0o111 == 0) {
            return Ok(super::without_preamble(&content).trim_ascii_end().to_vec());
        }
        let is_client = path
            .file_stem()
            .is_some_and(|stem| stem.to_string_lossy().ends_with("-client"));
        let printed = printed_by(
            Command::new(&path).option("--vault-id", is_client.then(|| label.unwrap_or("default"))),
            directory,
        )?;
        Ok(printed[..printed
            .iter()
            .rposition(|byte| !b"\r\n".contains(byte))
            .map_or(0, |last| last + 1)]
            .to_vec())
    };
    let bytes = read().and_then(|bytes| {
        if bytes.is_empty() {
            Err(Error::new("the password is empty"))
        } else {
            Ok(bytes)
        }
    });
    let bytes = bytes.map_err(|error| {
        error
            .context(format_args!("the vault password file {}", path.display()))
            .with_kind(ErrorKind::Secret)
    })?;
    Ok(Password {
        label: label.map(String::from),
        bytes: bytes.into(),
    })
}
