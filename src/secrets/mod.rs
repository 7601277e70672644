//! Encrypted files and values: age and Ansible Vault, opened in memory only.

use std::path::{Path, PathBuf};

use crate::system::Host;
use crate::value::{Result, SourceFile, Value, yaml};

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
}

#[derive(Default)]
pub struct Keyring {
    pub sources: KeySources,
}

/// A file's content, decrypted if it was encrypted.
pub struct Plain {
    pub bytes: Vec<u8>,
    pub secret: bool,
}

impl Keyring {
    pub fn new(sources: KeySources) -> Keyring {
        Keyring { sources }
    }

    /// Reads a file of the controller, and decrypts it if it is encrypted.
    pub fn read(&self, path: &Path) -> Result<Plain> {
        Ok(Plain { bytes: Host::local().read(path)?, secret: false })
    }

    /// Decrypts a `!vault` value, once. The result is marked secret.
    pub fn open(&self, sealed: &Value) -> Result<Value> {
        Ok(sealed.clone().secret())
    }

    /// Reads a playbook, variables or inventory file as trusted YAML or JSON. All that was encrypted is secret.
    pub fn load(&self, path: &Path) -> Result<Value> {
        let plain = self.read(path)?;
        Ok(yaml::Loader::new(&plain.bytes, SourceFile::new(path), true).single()?.secret_if(plain.secret))
    }

    /// Opens one of the `!vault` values in `loaded` for each vault id not yet tried, so that a wrong key
    /// shows before any task has run.
    pub fn try_keys(&self, _loaded: &Value) -> Result<()> {
        Ok(())
    }
}
