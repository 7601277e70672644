//! `haler vault`.

mod edit;
mod import;
mod sealer;

use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use sealer::{Readers, Sealer};

use super::run_flags::KeyFlags;
use crate::inventory::Audience;
use crate::report::{self, exit, print};
use crate::secrets::store::{self, Store};
use crate::secrets::{self, Keyring, age};
use crate::system::{Host, own};
use crate::value::{Error, Result};

/// Make keys, and encrypt, edit and hand out secrets
#[derive(Args)]
#[command(
    after_help = "Examples:\n  haler vault keygen -o admin.key\n  haler vault encrypt secrets/web.yml\n  haler vault edit web --identity admin.key"
)]
pub struct Vault {
    #[command(subcommand)]
    action: Action,
}

#[derive(Args)]
struct Named {
    /// A name in secrets/, or the path of an encrypted file
    name: PathBuf,
    #[command(flatten)]
    keys: KeyFlags,
}

#[derive(Subcommand)]
enum Action {
    /// Write a new private key to a file, and print its public key
    #[command(after_help = "Example:\n  haler vault keygen -o ~/.config/haler/admin.key")]
    Keygen {
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
    /// Replace each plain FILE with FILE.age; with a vault password, encrypt it in place as Ansible Vault
    #[command(
        after_help = "Examples:\n  haler vault encrypt secrets/web.yml\n  haler vault encrypt files/tls.key --for web"
    )]
    Encrypt {
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        #[command(flatten)]
        readers: Readers,
        #[command(flatten)]
        keys: KeyFlags,
    },
    /// Print a `!vault` value for a variables file
    #[command(
        after_help = "Example:\n  haler vault encrypt-string -n db_password --for db <password.txt"
    )]
    EncryptString {
        /// The secret [default: standard input, which keeps it out of the shell's history]
        text: Option<String>,
        /// The variable's name
        #[arg(short, long, alias = "stdin-name")]
        name: Option<String>,
        #[command(flatten)]
        readers: Readers,
        #[command(flatten)]
        keys: KeyFlags,
    },
    /// Open a secret in $EDITOR, or make a new one
    #[command(after_help = "Example:\n  haler vault edit web --identity admin.key")]
    Edit {
        #[command(flatten)]
        secret: Named,
        #[command(flatten)]
        readers: Readers,
    },
    /// Print a secret
    #[command(after_help = "Example:\n  haler vault view web --identity admin.key")]
    View(Named),
    /// List the keys that a secret is for
    #[command(after_help = "Example:\n  haler vault who web")]
    Who(Named),
    /// Encrypt anew each file whose readers have changed, and say which secrets to rotate
    #[command(after_help = "Example:\n  haler vault rekey --identity admin.key")]
    Rekey(KeyFlags),
    /// Replace a file that uses Ansible Vault, whole or inline, with an age file
    #[command(
        after_help = "Example:\n  haler vault import group_vars/web/vault.yml --vault-password-file password.txt"
    )]
    Import {
        file: PathBuf,
        /// A name in secrets/, or a path [default: FILE.age]
        name: Option<PathBuf>,
        #[command(flatten)]
        readers: Readers,
        #[command(flatten)]
        keys: KeyFlags,
    },
}

impl Vault {
    pub fn run(self) -> Result<u8> {
        let keyring = |keys: &KeyFlags| Keyring::new(keys.sources());
        match self.action {
            Action::Keygen { output } => keygen(&output),
            Action::Encrypt {
                files,
                readers,
                keys,
            } => {
                let keyring = keyring(&keys);
                files.iter().try_for_each(|file| {
                    encrypt(
                        &std::path::absolute(file)?,
                        &Sealer::choose(&readers, &keyring)?,
                    )
                })
            }
            Action::EncryptString {
                text,
                name,
                readers,
                keys,
            } => encrypt_string(text, name, &Sealer::choose(&readers, &keyring(&keys))?),
            Action::Edit { secret, readers } => {
                edit::edit(&locate(&secret.name)?, &readers, &keyring(&secret.keys))
            }
            Action::View(secret) => view(&locate(&secret.name)?, &keyring(&secret.keys)),
            Action::Who(secret) => who(&locate(&secret.name)?),
            Action::Rekey(keys) => rekey(&keyring(&keys)),
            Action::Import {
                file,
                name,
                readers,
                keys,
            } => {
                let file = std::path::absolute(file)?;
                let destination =
                    name.map_or_else(|| Ok(sealer::sealed_name(&file)), |name| locate(&name))?;
                import::import(&file, &destination, &Sealer::Age(&readers), &keyring(&keys))
            }
        }
        .map(|()| exit::OK)
    }
}

/// The store that `path` is in.
fn store_above(path: &Path) -> Result<Store> {
    Store::find(path.ancestors(), store::RECIPIENTS)?.ok_or_else(|| {
        Error::new(format!("there is no {} here or above", store::RECIPIENTS))
            .hint("write it as `admins: [KEY]`, with the public key that `haler vault keygen -o FILE` prints")
    })
}

/// `web`, `secrets/web.yml` and `secrets/web.yml.age` are the same file, which need not exist.
fn locate(name: &Path) -> Result<PathBuf> {
    let host = Host::local();
    let path = std::path::absolute(name)?;
    let is_name = !host.is_file(sealer::sealed_name(&path))
        && !name
            .extension()
            .is_some_and(|ending| ["age", "yml", "yaml"].iter().any(|known| ending == *known));
    Ok(match host.read_range(&path, 0, 256) {
        Ok(start) if secrets::is_encrypted(&start) => path,
        _ if is_name => store_above(&path)?
            .root
            .join(format!("secrets/{}.yml.age", name.display())),
        _ => sealer::sealed_name(&path),
    })
}

fn shown(path: &Path) -> std::path::Display<'_> {
    path.strip_prefix(&Host::local().identity().directory)
        .unwrap_or(path)
        .display()
}

fn keygen(output: &Path) -> Result<()> {
    let (text, public) = age::generate();
    output
        .parent()
        .filter(|folder| *folder != Path::new(""))
        .map_or(Ok(()), own::make_folder)?;
    let file = std::fs::File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(output);
    file.and_then(|mut file| {
        file.write_all(text.as_bytes())
            .and_then(|()| file.sync_all())
    })
    .map_err(|cause| {
        Error::io("create", output)(cause)
            .hint("a key is never overwritten: what was encrypted to it would be lost")
    })?;
    print(&public);
    Ok(())
}

fn encrypt(file: &Path, sealer: &Sealer) -> Result<()> {
    let plain = zeroize::Zeroizing::new(Host::local().read(file)?);
    if secrets::is_encrypted(&plain) {
        return Err(Error::new(format!("{} is already encrypted", shown(file)))
            .hint("use `haler vault edit`, `rekey` or `import`"));
    } else if [store::TOP, store::RECIPIENTS, store::LOCK]
        .iter()
        .any(|name| file.ends_with(name))
    {
        crate::bail!(
            "{} must stay plain: nodes and `haler check` read it with no key",
            shown(file)
        );
    }
    let destination = if matches!(sealer, Sealer::Age(_)) {
        sealer::sealed_name(file)
    } else {
        file.into()
    };
    sealer.write(&destination, &plain)?;
    if destination == file {
        Ok(())
    } else {
        own::remove(file)
    }
}

fn encrypt_string(text: Option<String>, name: Option<String>, sealer: &Sealer) -> Result<()> {
    let mut plain = zeroize::Zeroizing::new(text.clone().unwrap_or_default().into_bytes());
    if text.is_none() {
        std::io::stdin().read_to_end(&mut plain)?;
    }
    let sealed = sealer.seal(&std::path::absolute("the value")?, &plain)?;
    let lines: String = String::from_utf8_lossy(&sealed)
        .lines()
        .map(|line| format!("\n  {line}"))
        .collect();
    print(&format!(
        "{}!vault |{lines}",
        name.map(|name| name + ": ").unwrap_or_default()
    ));
    Ok(())
}

fn view(file: &Path, keyring: &Keyring) -> Result<()> {
    report::print_unmasked(&keyring.read_encrypted(file)?);
    Ok(())
}

fn who(file: &Path) -> Result<()> {
    let store = store_above(file)?;
    let audience = Audience::of(&store)?;
    let locked = audience
        .lock
        .files
        .get(&store.relative(file))
        .map(|locked| &locked.recipients);
    let readers = audience.readers(file, None)?;
    let is_granted = store
        .grants
        .iter()
        .any(|grant| file.ends_with(format!("{}.yml.age", grant.name)));
    if !Host::local().exists(file) && !is_granted {
        crate::bail!("there is no {}", shown(file));
    }
    for reader in &readers {
        let waiting = if locked.is_some_and(|keys| keys.contains(&reader.key)) {
            ""
        } else {
            "  (not until `haler vault rekey`)"
        };
        print(&format!("{}  {}{waiting}", reader.key, reader.describe()));
    }
    for key in locked
        .into_iter()
        .flatten()
        .filter(|key| readers.iter().all(|reader| reader.key != **key))
    {
        print(&format!(
            "{key}  (should no longer read it, and does until `haler vault rekey`)"
        ));
    }
    Ok(())
}

fn rekey(keyring: &Keyring) -> Result<()> {
    let store = store_above(&Host::local().identity().directory)?;
    let mut audience = Audience::of(&store)?;
    // All are opened before any is written, so that a wrong key changes nothing.
    let mut stale = Vec::new();
    for file in audience.files() {
        if audience.staleness(&file)?.is_some() {
            stale.push((
                zeroize::Zeroizing::new(keyring.read_encrypted(&file)?),
                audience.keys(&file, None)?,
                file,
            ));
        }
    }
    let listed = audience.lock.files.len();
    audience
        .lock
        .files
        .retain(|name, _| store.root.join(name).exists());
    if audience.lock.files.len() < listed {
        store.save_lock(&audience.lock)?;
    }
    for (plain, keys, file) in &stale {
        Sealer::Age(&Readers::default()).write(file, plain)?;
        for key in audience
            .lock
            .files
            .get(&store.relative(file))
            .into_iter()
            .flat_map(|locked| locked.recipients.difference(keys))
        {
            print(&format!(
                "  rotate the secrets in {}: the removed key {key} still opens it in the repository's history",
                shown(file)
            ));
        }
    }
    if stale.is_empty() {
        print("Every file is encrypted to the keys that should read it");
    }
    Ok(())
}
