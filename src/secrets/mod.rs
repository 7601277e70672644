//! Encrypted files and values: age and Ansible Vault, opened in memory only.

pub mod age;
mod keys;
pub mod sops;
pub mod store;
pub mod vault;

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, OnceLock};

pub use keys::{KeySources, Password};
use parking_lot::{Mutex, MutexGuard};

use crate::report;
use crate::system::Host;
use crate::value::secrecy::{self, Naming};
use crate::value::{Data, Error, ErrorKind, Origin, Result, SourceFile, Value, json, yaml};

#[derive(Default)]
pub struct Keyring {
    pub sources: KeySources,
    /// `duplicate_dict_key`: `error`, `ignore`, or else a warning.
    pub on_duplicate_key: Option<String>,
    identities: OnceLock<Result<Vec<age::Identity>>>,
    passwords: OnceLock<Result<Vec<Password>>>,
    /// Each `!vault` value that was opened, by its cipher text.
    opened: Mutex<HashMap<Arc<str>, Value>>,
    /// What the name of each `!vault` value that was loaded says of it, by its cipher text.
    namings: Mutex<HashMap<Arc<str>, Naming>>,
    /// The vault ids that have opened a value.
    proven: Mutex<HashSet<Option<String>>>,
}

/// A file's content, decrypted if it was encrypted.
pub struct Plain {
    pub bytes: Vec<u8>,
    pub secret: bool,
}

pub fn is_encrypted(bytes: &[u8]) -> bool {
    age::is_age(bytes) || vault::is_vault(bytes)
}

impl Keyring {
    pub fn new(sources: KeySources) -> Keyring {
        Keyring {
            sources,
            ..Keyring::default()
        }
    }

    pub fn passwords(&self) -> Result<&[Password]> {
        self.passwords
            .get_or_init(|| self.sources.read_passwords())
            .as_deref()
            .map_err(Error::clone)
    }

    /// Decrypts either format.
    pub fn decrypt(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        let decrypted = if vault::is_vault(bytes) {
            vault::Envelope::parse(bytes).and_then(|envelope| Ok(self.open_envelope(&envelope)?.0))
        } else {
            let identities = self
                .identities
                .get_or_init(|| self.sources.read_identities());
            identities
                .as_ref()
                .map_err(Error::clone)
                .and_then(|identities| age::decrypt(bytes, identities))
        };
        decrypted.map_err(|error| {
            if error.is(ErrorKind::Interrupted) {
                error
            } else {
                error.with_kind(ErrorKind::Secret)
            }
        })
    }

    /// The content, and the password that opened it.
    pub fn open_envelope(&self, envelope: &vault::Envelope) -> Result<(Vec<u8>, &Password)> {
        let mut passwords: Vec<_> = self.passwords()?.iter().collect();
        if passwords.is_empty() {
            return Err(
                unreadable("Attempting to decrypt but no vault secrets found")
                    .hint("give --vault-password-file or --vault-id"),
            );
        }
        passwords.sort_by_key(|password| password.label != envelope.label);
        passwords
            .into_iter()
            .find_map(|password| Some((envelope.open(&password.bytes)?, password)))
            .ok_or_else(|| {
                let id = envelope
                    .label
                    .as_ref()
                    .map(|label| format!(" for the vault id '{label}'"))
                    .unwrap_or_default();
                unreadable(&format!(
                    "Decryption failed: the password{id} is wrong, or the content was altered"
                ))
            })
    }

    /// Reads a file of the controller, and decrypts it if it is encrypted.
    pub fn read(&self, path: &Path) -> Result<Plain> {
        let plain = self.unwrap(path, Host::local().read(path)?, false)?;
        if plain.secret {
            secrecy::register_content(&plain.bytes);
        }
        Ok(plain)
    }

    /// Like [`Keyring::read`], for a file of variables, which are graded one by one.
    pub fn read_variables(&self, path: &Path) -> Result<Plain> {
        self.unwrap(path, Host::local().read(path)?, false)
    }

    /// Like [`Keyring::read`], for a file that must be encrypted.
    pub fn read_encrypted(&self, path: &Path) -> Result<Vec<u8>> {
        let bytes = Host::local().read(path)?;
        if !is_encrypted(&bytes) {
            return Err(unreadable(&format!(
                "{} is not encrypted, or its start is damaged",
                path.display()
            )));
        }
        Ok(self.unwrap(path, bytes, true)?.bytes)
    }

    fn unwrap(&self, path: &Path, bytes: Vec<u8>, must_be_encrypted: bool) -> Result<Plain> {
        if !must_be_encrypted && !is_encrypted(&bytes) {
            return Ok(Plain {
                bytes,
                secret: false,
            });
        }
        let failed = |error: Error| {
            error
                .context(format_args!("cannot decrypt {}", path.display()))
                .at(Origin::of(path))
        };
        Ok(Plain {
            bytes: self.decrypt(&bytes).map_err(failed)?,
            secret: true,
        })
    }

    /// Decrypts a `!vault` value, once. The result is marked secret.
    pub fn open(&self, sealed: &Value) -> Result<Value> {
        let Data::Sealed(text) = sealed.data() else {
            return Ok(sealed.clone());
        };
        if let Some(opened) = lock(&self.opened).get(text) {
            return Ok(opened.clone());
        }
        let failed = |error: Error| {
            error
                .context("Attempt to use undecryptable variable")
                .at(sealed.origin())
        };
        Ok(self.remember(
            text.clone(),
            Value::from_bytes(self.decrypt(text.as_bytes()).map_err(failed)?).at(sealed.origin()),
        ))
    }

    /// Takes note of what a cipher text holds, and gives that back as a secret.
    pub fn remember(&self, sealed: Arc<str>, plain: Value) -> Value {
        let naming = lock(&self.namings)
            .get(&sealed)
            .copied()
            .unwrap_or(Naming::Credential);
        let opened = secrecy::grade_decrypted(plain, naming, false);
        lock(&self.opened).insert(sealed, opened.clone());
        opened
    }

    /// Whether a value bears a vault id, and this node was given passwords for other ids only.
    fn is_for_others(&self, label: Option<&str>) -> bool {
        let is_other = |id: &String| {
            id.split_once('@')
                .zip(label)
                .is_some_and(|((own, _), label)| own != label)
        };
        !self.sources.vault_ids.is_empty() && self.sources.vault_ids.iter().all(is_other)
    }

    /// The cipher text of a value that [`Keyring::open`] gave.
    pub fn sealed_form(&self, value: &Value) -> Option<Arc<str>> {
        let is_same = |opened: &Value| {
            opened
                .as_bytes()
                .zip(value.as_bytes())
                .is_some_and(|(a, b)| std::ptr::eq(a, b))
        };
        lock(&self.opened)
            .iter()
            .find(|(_, opened)| is_same(opened))
            .map(|(sealed, _)| sealed.clone())
    }

    /// Reads a playbook, variables or inventory file as trusted YAML or JSON. All that was encrypted is secret.
    pub fn load(&self, path: &Path) -> Result<Value> {
        let bytes = Host::local().read_range(path, 0, yaml::MAX_FILE_SIZE + 1)?;
        if bytes.len() as u64 > yaml::MAX_FILE_SIZE {
            return Err(Error::parse(
                format!("the file is larger than {} MB", yaml::MAX_FILE_SIZE >> 20),
                Origin::of(path),
            ));
        }
        // An emptied or mangled `.age` file must not pass for plain text.
        let plain = self.unwrap(
            path,
            bytes,
            path.extension().is_some_and(|extension| extension == "age"),
        )?;
        let value = self
            .parse(&plain.bytes, path)
            .map_err(|error| error.secret_if(plain.secret))?;
        if memchr::memmem::find(&plain.bytes, b"!vault").is_some() {
            self.note_namings(&value, Naming::Unknown);
        }
        Ok(if plain.secret {
            secrecy::grade_decrypted(value, Naming::Unknown, true)
        } else {
            value
        })
    }

    fn note_namings(&self, value: &Value, naming: Naming) {
        match value.data() {
            Data::Sealed(text) => {
                _ = lock(&self.namings)
                    .entry(text.clone())
                    .and_modify(|known| *known = naming.max(*known))
                    .or_insert(naming)
            }
            Data::List(items) => items
                .iter()
                .for_each(|item| self.note_namings(item, naming)),
            Data::Map(map) => map
                .iter()
                .for_each(|(key, item)| self.note_namings(item, naming.entry(key))),
            _ => {}
        }
    }

    /// Opens one of the `!vault` values in `loaded` for each vault id not yet tried, so that a wrong key
    /// shows before any task has run.
    pub fn try_keys(&self, loaded: &Value) -> Result<()> {
        let mut result = Ok(());
        if loaded.is_lazy() {
            loaded.each_leaf(&mut |leaf| {
                let (Data::Sealed(text), Ok(())) = (leaf.data(), &result) else {
                    return;
                };
                let id = if age::is_age(text.as_bytes()) {
                    Some("\0age")
                } else {
                    vault::label(text)
                }
                .map(String::from);
                if !lock(&self.proven).contains(&id) && !self.is_for_others(vault::label(text)) {
                    result = self.open(leaf).map(|_| lock(&self.proven).extend([id]));
                }
            });
        }
        result
    }

    /// Trusted YAML. JSON is nearly a part of it, but for tabs and some escapes and numbers.
    pub fn parse(&self, bytes: &[u8], path: &Path) -> Result<Value> {
        let as_json = || {
            json::parse(str::from_utf8(without_preamble(bytes)).ok()?)
                .ok()
                .map(|value| value.trusted().at(Origin::of(path)))
        };
        let mut loader = yaml::Loader::new(bytes, SourceFile::new(path), true);
        let value = loader.single().or_else(|error| as_json().ok_or(error))?;
        for key in &loader.duplicates {
            let found = format!("Found duplicate mapping key {}", key.repr());
            match self.on_duplicate_key.as_deref() {
                Some("ignore") => {}
                Some("error") => return Err(Error::parse(found, key.origin())),
                _ => report::warn(&format!(
                    "{found} at {}. Using last defined value only.",
                    key.origin()
                )),
            }
        }
        Ok(value)
    }
}

/// Trusted YAML or JSON that is not encrypted.
pub fn parse(bytes: &[u8], path: &Path) -> Result<Value> {
    Keyring::default().parse(bytes, path)
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock()
}

/// Without the byte-order mark and the blank space that editors leave.
fn without_preamble(bytes: &[u8]) -> &[u8] {
    bytes
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(bytes)
        .trim_ascii_start()
}

fn unreadable(cause: &str) -> Error {
    Error::of(ErrorKind::Secret, cause)
}

fn damaged() -> Error {
    unreadable("it is truncated or altered").hint("restore it from the repository's history")
}
