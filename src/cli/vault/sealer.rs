//! Choosing whom to encrypt to, and writing the result with its entry in the lock.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{shown, store_above};
use crate::inventory::Audience;
use crate::report::{print, warn};
use crate::secrets::store::{self, Locked};
use crate::secrets::{self, Keyring, Password, age, vault};
use crate::system::own;
use crate::value::{Error, Result, Value};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Readers")]
pub struct Readers {
    /// Encrypt to the admins and to the nodes that match [default: those that top.yml, or the file's place in group_vars or host_vars, names]
    #[arg(long = "for", value_name = "PATTERN", conflicts_with = "recipient")]
    hosts: Option<String>,
    /// Encrypt to this public key alone, with no need of secrets/recipients.yml
    #[arg(short, long, value_name = "KEY")]
    recipient: Vec<String>,
}

pub enum Sealer<'a> {
    Age(&'a Readers),
    /// A password, and the vault id to write.
    Ansible(&'a Password, Option<String>),
}

pub fn sealed_name(path: &Path) -> PathBuf {
    if path.extension().is_some_and(|ending| ending == "age") {
        path.into()
    } else {
        path.with_added_extension("age")
    }
}

/// The variables in a file that is YAML by its name. That it does not parse is an error.
pub fn variables(path: &Path, plain: &[u8]) -> Result<Vec<String>> {
    let name = path.to_string_lossy();
    if ![".yml", ".yaml"]
        .iter()
        .any(|ending| name.trim_end_matches(".age").ends_with(ending))
    {
        return Ok(Vec::new());
    }
    let value = secrets::parse(plain, path).map_err(|error| error.secret_if(true))?;
    if name.contains("/secrets/") {
        crate::vars::as_vars(&value, "a secrets file")?;
    }
    Ok(value
        .as_map()
        .into_iter()
        .flat_map(|map| map.keys())
        .map(Value::text)
        .map(String::from)
        .collect())
}

impl<'a> Sealer<'a> {
    /// A vault password asks for Ansible's format.
    pub fn choose(readers: &'a Readers, keyring: &'a Keyring) -> Result<Sealer<'a>> {
        match keyring.passwords()? {
            [] => Ok(Sealer::Age(readers)),
            _ if readers.hosts.is_some() || !readers.recipient.is_empty() => {
                Ok(Sealer::Age(readers))
            }
            [password] => Ok(Sealer::Ansible(password, password.label.clone())),
            _ => Err(
                Error::new("there are several vault passwords to encrypt with").hint("give one"),
            ),
        }
    }

    fn keys(readers: &Readers, path: &Path) -> Result<BTreeSet<String>> {
        if !readers.recipient.is_empty() {
            return Ok(readers.recipient.iter().cloned().collect());
        }
        let store = store_above(path)?;
        let audience = Audience::of(&store)?;
        if !audience
            .recipients
            .iter()
            .any(|recipient| recipient.is_admin)
        {
            return Err(Error::new(format!(
                "{} has no admin, so nobody could edit the file",
                store::RECIPIENTS
            ))
            .hint("add `admins: [KEY]`"));
        } else if audience
            .readers(path, readers.hosts.as_deref())?
            .iter()
            .all(|reader| reader.is_admin)
        {
            warn(&format!(
                "no node can read {}: name it in {}, and the nodes in {}",
                shown(path),
                store::TOP,
                store::RECIPIENTS
            ));
        }
        audience.keys(path, readers.hosts.as_deref())
    }

    /// Encrypts for a file at `path`, which it does not write.
    pub fn seal(&self, path: &Path, plain: &[u8]) -> Result<Vec<u8>> {
        match self {
            Sealer::Age(readers) => age::encrypt(plain, &Sealer::keys(readers, path)?),
            Sealer::Ansible(password, label) => {
                Ok(vault::encrypt(plain, &password.bytes, label.as_deref(), None)?.into())
            }
        }
    }

    pub fn write(&self, path: &Path, plain: &[u8]) -> Result<()> {
        let variables = variables(path, plain)?;
        let sealed = self.seal(path, plain)?;
        path.parent().map_or(Ok(()), own::make_open_folder)?;
        own::write(path, &sealed, 0o644)?;
        let Sealer::Age(readers) = self else {
            print(&format!("Encrypted {} with Ansible Vault", shown(path)));
            return Ok(());
        };
        let recipients = Sealer::keys(readers, path)?;
        print(&format!(
            "Encrypted {} to {} key(s)",
            shown(path),
            recipients.len()
        ));
        if !readers.recipient.is_empty() {
            return Ok(());
        }
        let store = store_above(path)?;
        let mut lock = store.lock()?;
        let entry = lock.files.entry(store.relative(path)).or_default();
        *entry = Locked {
            sha256: store::digest(&sealed),
            recipients,
            hosts: readers.hosts.clone().or(entry.hosts.take()),
            variables,
        };
        store.save_lock(&lock)
    }
}
