//! `--verify-commit`: the keys that git is configured to trust, as git-config(1) describes it.

use std::io::Write;

use ssh_key::PublicKey;

use super::{Signed, openssh};
use crate::bail;
use crate::system::{Command, Host};
use crate::value::{Error, Result};

const TRUST_LEVELS: [&str; 5] = ["UNDEFINED", "NEVER", "MARGINAL", "FULLY", "ULTIMATE"];

/// The user's and the system's. The checkout's own has no say.
fn setting(name: &str) -> Option<String> {
    git2::Config::open_default()
        .ok()?
        .get_string(name)
        .ok()
        .map(|value| Host::local().expand_home(&value).unwrap_or(value))
}

/// Whether git has a list of signers, or gpg a key.
pub(super) fn has_keys() -> bool {
    let listed = || Host::local().probe(Command::of([&gpg(), "--batch", "--list-keys"]));
    setting("gpg.ssh.allowedSignersFile").is_some()
        || listed().is_ok_and(|keys| !keys.out().trim().is_empty())
}

fn gpg() -> String {
    setting("gpg.openpgp.program")
        .or_else(|| setting("gpg.program"))
        .unwrap_or("gpg".into())
}

pub(super) fn check_ssh(signed: &Signed) -> Result<()> {
    let host = Host::local();
    let file = setting("gpg.ssh.allowedSignersFile").ok_or_else(|| {
        Error::new("git has no gpg.ssh.allowedSignersFile")
            .hint("set that, or pass --allowed-signers")
    })?;
    openssh::check(signed, &String::from_utf8_lossy(&host.read(file)?))?;
    let Some(list) = setting("gpg.ssh.revocationFile").filter(|list| host.exists(list)) else {
        return Ok(());
    };
    let key = openssh::signing_key(signed)?;
    let revoked = host.read(&list)?;
    let is_revoked = if revoked.starts_with(b"SSHKRL") {
        let text = match key.certificate() {
            Some(certificate) => certificate.to_openssh(),
            None => PublicKey::from(key).to_openssh(),
        };
        let file = temporary(text.unwrap_or_default().as_bytes())?;
        !host
            .probe(Command::of(["ssh-keygen", "-Q", "-f", &list]).arg(file.path()))?
            .succeeded()
    } else {
        let text = String::from_utf8_lossy(&revoked).into_owned();
        let certified = key
            .certificate()
            .map(|certificate| [certificate.public_key(), certificate.signature_key()]);
        let involved = certified.unwrap_or([&key; 2]);
        text.lines()
            .filter_map(|line| PublicKey::from_openssh(line).ok())
            .any(|listed| involved.contains(&listed.key_data()))
    };
    if is_revoked {
        bail!("it is signed by a key that {list} revokes")
    } else {
        Ok(())
    }
}

/// The keyring and its web of trust are gpg's own, so gpg is asked.
pub(super) fn check_pgp(signed: &Signed) -> Result<()> {
    let signature = temporary(&signed.signature)?;
    let verify = Command::of([&gpg(), "--batch", "--status-fd=1", "--verify"])
        .arg(signature.path())
        .arg("-");
    let output = Host::local().probe(verify.stdin(signed.payload.clone()));
    let output = output
        .map_err(|error| error.hint("install gpg, or name the keys with --allowed-signers"))?;
    let status = output.out();
    let words: Vec<_> = status
        .lines()
        .filter_map(|line| line.strip_prefix("[GNUPG:] ")?.split(' ').next())
        .collect();
    if !output.succeeded() || !words.contains(&"GOODSIG") {
        return Err(Error::new("gpg does not accept its signature").detail(output.err().trim()));
    }
    let rank = |level: &str| {
        TRUST_LEVELS
            .iter()
            .position(|known| known.eq_ignore_ascii_case(level))
    };
    let found = words
        .iter()
        .find_map(|word| rank(word.strip_prefix("TRUST_")?))
        .unwrap_or(0);
    match setting("gpg.minTrustLevel") {
        Some(least) if rank(&least).is_none_or(|least| found < least) => {
            bail!("its signer is trusted less than '{least}'")
        }
        _ => Ok(()),
    }
}

fn temporary(bytes: &[u8]) -> Result<tempfile::NamedTempFile> {
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(bytes)?;
    Ok(file)
}
