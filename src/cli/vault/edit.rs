//! `haler vault edit`: the plain text is only ever in memory, and no edit is lost.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use zeroize::Zeroizing;

use super::sealer::{Readers, Sealer, variables};
use super::shown;
use crate::report::{print, warn};
use crate::secrets::{Keyring, vault};
use crate::system::{Host, interrupt, own};
use crate::value::{Error, Result};

pub fn edit(path: &Path, readers: &Readers, keyring: &Keyring) -> Result<()> {
    let host = Host::local();
    let draft = path.with_added_extension("draft");
    let (sealer, old) = match host.read_if_exists(path)? {
        Some(sealed) if vault::is_vault(&sealed) => {
            let envelope = vault::Envelope::parse(&sealed)?;
            let (plain, password) = keyring.open_envelope(&envelope)?;
            (
                Sealer::Ansible(password, envelope.label),
                Some(Zeroizing::new(plain)),
            )
        }
        Some(_) => (
            Sealer::Age(readers),
            Some(Zeroizing::new(keyring.read_encrypted(path)?)),
        ),
        None => (Sealer::Age(readers), None),
    };
    // Whatever would keep the result from being encrypted shows before anything has been typed.
    sealer.seal(path, b"")?;
    let resumed = host
        .exists(&draft)
        .then(|| keyring.read_encrypted(&draft).map(Zeroizing::new))
        .transpose()?;
    if resumed.is_some() {
        print(&format!("Going on from {}", shown(&draft)));
    }
    let new = in_editor(
        path,
        resumed.as_ref().or(old.as_ref()).map_or(&[], |plain| plain),
    )?;
    if old.as_ref().map_or(new.is_empty(), |old| *old == new) {
        print(&format!("{} is unchanged", shown(path)));
    } else if let Err(error) = variables(path, &new).and_then(|_| sealer.write(path, &new)) {
        own::write(&draft, &sealer.seal(path, &new)?, 0o600)?;
        return Err(error.hint(format!(
            "your edit is kept, encrypted, in {}: run this command again to go on with it",
            shown(&draft)
        )));
    }
    own::remove(&draft)
}

/// A folder that is held in memory.
fn memory_folder() -> PathBuf {
    use nix::sys::statfs::{TMPFS_MAGIC, statfs};
    let host = Host::local();
    let fallback = std::env::temp_dir();
    let is_fit = |folder: &PathBuf| {
        statfs(folder).is_ok_and(|found| found.filesystem_type() == TMPFS_MAGIC)
            && host.can_access(folder, libc::W_OK).unwrap_or(false)
    };
    let places = host
        .env("XDG_RUNTIME_DIR")
        .into_iter()
        .chain(["/dev/shm"])
        .map(PathBuf::from);
    places
        .chain([fallback.clone()])
        .find(is_fit)
        .unwrap_or_else(|| {
            warn(&format!(
                "no folder is held in memory here, so the plain text is in {} while you edit",
                fallback.display()
            ));
            fallback
        })
}

fn in_editor(path: &Path, plain: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
    // A signal must not end haler before it has removed the folder.
    interrupt::arm(None);
    let folder = tempfile::Builder::new()
        .prefix("haler-")
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir_in(memory_folder())?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let file = folder.path().join(name.trim_end_matches(".age"));
    own::write(&file, plain, 0o600)?;
    let editor = ["EDITOR", "VISUAL"]
        .iter()
        .find_map(|name| Host::local().env(name).filter(|editor| !editor.is_empty()))
        .unwrap_or("vi");
    let status = std::process::Command::new("/bin/sh")
        .args(["-c", &format!("{editor} \"$1\""), "sh"])
        .arg(&file)
        .status()?;
    if !status.success() {
        return Err(Error::new(format!(
            "the editor ended with {status}, so {} is unchanged",
            shown(path)
        ))
        .hint("$EDITOR names the editor"));
    }
    Ok(std::fs::read(&file)
        .map_err(Error::io("read", &file))?
        .into())
}
