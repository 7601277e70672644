//! Checking a server's key on a node that has no ssh program. libssh2's own check ignores `@revoked`.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use hmac::{Hmac, KeyInit, Mac};
use ssh_key::PublicKey;
use ssh_key::known_hosts::{HostPatterns, KnownHosts, Marker};

use super::address::SshTarget;
use crate::bail;
use crate::system::{Host, Wildcard, own};
use crate::value::{Error, Result};

/// OpenSSH's lists of patterns: one must match, and none that starts with `!`.
pub fn matches_patterns<'p>(patterns: impl Iterator<Item = &'p str> + Clone, name: &str) -> bool {
    // Brackets stand for themselves, around a host that has a port.
    let matches = |pattern: &str| Wildcard::new(&pattern.replace('[', "[[]")).matches(name);
    !patterns
        .clone()
        .filter_map(|pattern| pattern.strip_prefix('!'))
        .any(matches)
        && patterns.into_iter().any(matches)
}

fn names(patterns: &HostPatterns, name: &str) -> bool {
    match patterns {
        HostPatterns::Patterns(patterns) => {
            matches_patterns(patterns.iter().map(String::as_str), name)
        }
        HostPatterns::HashedName { salt, hash } => Hmac::<sha1::Sha1>::new_from_slice(salt)
            .is_ok_and(|mac| mac.chain_update(name).verify_slice(hash).is_ok()),
    }
}

/// With `accept_new`, a host that has no entry gets one. The messages are OpenSSH's, which people search for.
pub fn check(target: &SshTarget, key: &[u8], accept_new: bool) -> Result<()> {
    let host = Host::local();
    let name = match target.port {
        None | Some(22) => target.host.to_lowercase(),
        Some(port) => format!("[{}]:{port}", target.host.to_lowercase()),
    };
    let Ok(key) = PublicKey::from_bytes(key) else {
        bail!("Host key verification failed: unknown kind of key")
    };
    let file = PathBuf::from(host.expand("~/.ssh/known_hosts"));
    let own_text = host.read_text(&file)?.unwrap_or_default();
    let text = format!(
        "{own_text}\n{}",
        host.read_text("/etc/ssh/ssh_known_hosts")?
            .unwrap_or_default()
    );
    let entries: Vec<_> = KnownHosts::new(&text)
        .flatten()
        .filter(|entry| names(entry.host_patterns(), &name))
        .collect();
    let lists = |marker: Option<&Marker>| {
        entries.iter().any(|entry| {
            entry.marker() == marker && entry.public_key().key_data() == key.key_data()
        })
    };
    if lists(Some(&Marker::Revoked)) {
        bail!("the key of {name} is revoked: REMOTE HOST IDENTIFICATION HAS CHANGED");
    } else if lists(None) {
        return Ok(());
    } else if entries
        .iter()
        .any(|entry| entry.marker() != Some(&Marker::Revoked))
    {
        bail!("{name} has another key in known_hosts: REMOTE HOST IDENTIFICATION HAS CHANGED");
    } else if !accept_new {
        bail!("Host key verification failed: {name} is not in known_hosts");
    }
    file.parent().map_or(Ok(()), own::make_folder)?;
    let start = if own_text.is_empty() || own_text.ends_with('\n') {
        ""
    } else {
        "\n"
    };
    let line = format!(
        "{start}{name} {}\n",
        key.to_openssh()
            .map_err(|cause| Error::new(cause.to_string()))?
    );
    let opened = File::options()
        .create(true)
        .append(true)
        .mode(0o644)
        .open(&file);
    opened
        .and_then(|mut known| known.write_all(line.as_bytes()))
        .map_err(Error::io("write", &file))
}
