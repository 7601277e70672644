//! What a node's way to its source rests on.

use std::path::PathBuf;
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

use crate::agent::Pull;
use crate::change::{Listing, Part, Reversal, Undo};
use crate::report;
use crate::system::{Command, Host};
use crate::value::Result;

const FILES: [&str; 8] = [
    "/etc/hosts",
    "/etc/resolv.conf",
    "/etc/nsswitch.conf",
    "/etc/gitconfig",
    "/etc/ssh/ssh_config",
    "/etc/ssh/ssh_known_hosts",
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
];
const FILES_AT_HOME: [&str; 3] = [".gitconfig", ".ssh/config", ".ssh/known_hosts"];

/// A change whose subject has one of these is tried before the others.
const SUSPECT_WORDS: [&str; 31] = [
    "/etc/environment",
    "/hosts",
    ".ssh/",
    "ca-certificates",
    "ca-trust",
    "crypto-policies",
    "dhc",
    "dns",
    "firewall",
    "git-credentials",
    "gitconfig",
    "haler",
    "iptables",
    "ip6tables",
    "net.",
    "netplan",
    "netrc",
    "network",
    "nftables",
    "nsswitch",
    "proxy",
    "resolv",
    "route",
    "ssh_config",
    "ssh_known_hosts",
    "ssl",
    "ufw",
    "unbound",
    "vpn",
    "wg-quick",
    "wireguard",
];

/// The starts of paths, each with the service that loads what is there.
const SERVICES: [(&str, &str); 10] = [
    ("/etc/NetworkManager/", "NetworkManager"),
    ("/etc/dnsmasq.", "dnsmasq"),
    ("/etc/firewalld/", "firewalld"),
    ("/etc/iptables/", "netfilter-persistent"),
    ("/etc/nftables", "nftables"),
    ("/etc/sysconfig/iptables", "iptables"),
    ("/etc/sysconfig/nftables", "nftables"),
    ("/etc/systemd/network/", "systemd-networkd"),
    ("/etc/systemd/resolved.conf", "systemd-resolved"),
    ("/etc/unbound/", "unbound"),
];

pub fn service_of(file: &str) -> Option<&'static str> {
    SERVICES
        .iter()
        .find(|(start, _)| file.starts_with(start))
        .map(|(_, service)| *service)
}

/// Whether the service runs, and has been started or reloaded since the file changed: by a later task, or a reboot.
pub fn has_loaded(service: &str, file: &str) -> bool {
    let Ok(shown) = systemctl(&[
        "show",
        "-p",
        "ActiveState",
        "-p",
        "StateChangeTimestampMonotonic",
        service,
    ]) else {
        return false;
    };
    let property = |name| {
        shown
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
    };
    let since_boot =
        property("StateChangeTimestampMonotonic").and_then(|micros| micros.parse().ok());
    let uptime = clock_gettime(ClockId::CLOCK_MONOTONIC)
        .map(Duration::from)
        .unwrap_or_default();
    let loaded_ago = uptime.saturating_sub(since_boot.map_or(uptime, Duration::from_micros));
    let changed_ago = std::fs::metadata(file)
        .and_then(|file| file.modified())
        .ok()
        .and_then(|time| time.elapsed().ok());
    property("ActiveState") == Some("active")
        && changed_ago.is_none_or(|changed_ago| loaded_ago <= changed_ago)
}

pub fn reload(service: &str) {
    if let Err(error) = systemctl(&["try-reload-or-restart", service]) {
        report::warn(&format!(
            "the service {service} did not take its files back, and is started anew: {error}"
        ));
        let _ = systemctl(&["reset-failed", service]).and_then(|_| systemctl(&["start", service]));
    }
}

fn systemctl(words: &[&str]) -> Result<String> {
    let command = Command::new("systemctl")
        .args(words)
        .timeout(Duration::from_secs(90));
    Ok(Host::local().probe(command)?.checked()?.out())
}

/// The files that this pull's own settings name.
fn own_files(pull: &Pull) -> Vec<PathBuf> {
    let keys = &pull.job.options.keys;
    let access = &pull.access;
    let named = [
        &pull.config.path,
        &access.ca_file,
        &access.credentials_file,
        &access.private_key,
        &keys.default_identity,
    ];
    let files = named
        .into_iter()
        .flatten()
        .chain(&keys.identities)
        .chain(&pull.job.signers.files);
    files
        .cloned()
        .chain(keys.password_files())
        .filter(|file| file.is_absolute())
        .collect()
}

pub fn is_suspect(pull: &Pull, subject: &str) -> bool {
    // These only sound like a part of the way out.
    let lower = subject
        .to_lowercase()
        .replace("haproxy", "")
        .replace("proxysql", "");
    SUSPECT_WORDS.iter().any(|word| lower.contains(word))
        || own_files(pull)
            .iter()
            .any(|file| subject.contains(&*file.to_string_lossy()))
}

/// The way back from what a command may do to these files and to the firewall.
pub fn way_back(pull: &Pull) -> Undo {
    let host = Host::local();
    let at_home = FILES_AT_HOME
        .iter()
        .map(|name| PathBuf::from(host.expand(&format!("~/{name}"))));
    // No copy of a key is made for this.
    let own = [&pull.config.path, &pull.access.ca_file]
        .into_iter()
        .flatten()
        .chain(&pull.job.signers.files)
        .cloned();
    let files = FILES
        .iter()
        .map(PathBuf::from)
        .chain(at_home)
        .chain(own)
        .filter(|file| !file.starts_with("/dev"));
    let mut parts: Vec<_> = files
        .map(|file| Reversal::path("", file, Part::Lines))
        .collect();
    for name in ["iptables", "ip6tables"] {
        if let Some(program) = host.which(name)
            && host.identity().uid == 0
        {
            parts.push(Reversal::listing(
                format!("the rules of {name}"),
                Listing::Firewall {
                    program,
                    table: "filter".into(),
                },
            ));
        }
    }
    Undo::Parts(parts)
}
