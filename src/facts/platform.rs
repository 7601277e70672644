//! The kernel, the user, the clock and other small facts.

use super::{Gathering, text, value_of};
use crate::map;
use crate::system::dpkg;
use crate::system::{Command, Host};
use crate::value::{Map, Value};

/// The node's full name: from `/etc/hosts` if it is there, else from the resolver.
pub fn fqdn(host: &Host, name: &str, timeout: std::time::Duration) -> String {
    let names_in = |table: &str| {
        let rows = || {
            table.lines().map(|line| {
                line.split('#')
                    .next()
                    .unwrap_or_default()
                    .split_whitespace()
            })
        };
        let address = rows()
            .find(|row| {
                row.clone()
                    .skip(1)
                    .any(|known| known.eq_ignore_ascii_case(name))
            })?
            .next()?;
        let mut names = rows()
            .find(|row| row.clone().next() == Some(address))?
            .skip(1);
        names
            .clone()
            .find(|name| name.contains('.'))
            .or(names.next())
            .map(String::from)
    };
    let resolved = || {
        // A resolver that is down is waited for once, and not by each part of a run that needs the name.
        let ask = || {
            Ok(host
                .probe(Command::of(["getent", "hosts", "--", name]).timeout(timeout))
                .map(|said| said.out())
                .ok())
        };
        let answer = Option::clone(&*host.cached("own address", ask).ok()?)?;
        answer
            .split_whitespace()
            .skip(1)
            .find(|name| name.contains('.'))
            .map(String::from)
    };
    text(host, "/etc/hosts")
        .and_then(|table| names_in(&table))
        .or_else(resolved)
        .unwrap_or(name.into())
}

pub(super) fn kernel(from: &Gathering) -> Map {
    let identity = from.host.identity();
    let name = from
        .host
        .node_name()
        .unwrap_or_else(|_| identity.node_name.clone());
    let fqdn = fqdn(from.host, &name, from.timeout);
    let machine = identity.machine.as_str();
    let is_intel = identity.machine.ends_with("86");
    let mut facts = map! {
        "system" => "Linux", "kernel" => &identity.kernel_release, "kernel_version" => &identity.kernel_version,
        "machine" => machine, "architecture" => if is_intel { "i386" } else { machine },
        "nodename" => &name, "hostname" => name.split('.').next(),
        "domain" => fqdn.split_once('.').map_or("", |(_, domain)| domain), "fqdn" => &fqdn,
        "userspace_bits" => usize::BITS.to_string(),
    };
    if is_intel || machine == "x86_64" {
        facts.set(
            "userspace_architecture",
            if usize::BITS == 64 { "x86_64" } else { "i386" },
        );
    }
    facts.extend(text(from.host, "/etc/machine-id").map(|id| ("machine_id".into(), id.into())));
    facts
}

/// Roles ask for the version to choose package names, so a node without Python is said to have Python 3.
pub(super) fn python(from: &Gathering) -> Map {
    let executable = from
        .python
        .filter(|path| path.starts_with('/'))
        .unwrap_or("/usr/bin/python3");
    let real = from.host.real_path(executable).unwrap_or_default();
    let name = real.file_name().unwrap_or_default().to_string_lossy();
    let packaged = dpkg::Database::read(from.host)
        .ok()
        .and_then(|all| Some(all.installed(&name)?.version().to_owned()));
    let version = packaged
        .as_deref()
        .unwrap_or(name.trim_start_matches(|letter: char| !letter.is_ascii_digit()));
    let mut numbers = version
        .split(['.', '-', '~', '+'])
        .map_while(|number| number.parse::<i64>().ok());
    let [major, minor, micro] = [3, 0, 0].map(|default| numbers.next().unwrap_or(default));
    let version = map! { "major" => major, "minor" => minor, "micro" => micro, "releaselevel" => "final", "serial" => 0 };
    map! {
        "python_version" => format!("{major}.{minor}.{micro}"),
        "python" => map! {
            "version_info" => version.values().collect::<Value>(), "version" => version,
            "executable" => executable, "has_sslcontext" => true, "type" => "cpython",
        },
    }
}

pub(super) fn apparmor(from: &Gathering) -> Map {
    let status = if from.host.exists("/sys/kernel/security/apparmor") {
        "enabled"
    } else {
        "disabled"
    };
    map! { "apparmor" => map! { "status" => status } }
}

pub(super) fn selinux(from: &Gathering) -> Map {
    let status = text(from.host, "/sys/fs/selinux/enforce").map_or(map! { "status" => "disabled" }, |enforce| {
        let config = text(from.host, "/etc/selinux/config").unwrap_or_default();
        map! {
            "status" => "enabled", "mode" => if enforce == "1" { "enforcing" } else { "permissive" },
            "config_mode" => value_of(&config, '=', "SELINUX").unwrap_or("unknown"),
            "type" => value_of(&config, '=', "SELINUXTYPE").unwrap_or("unknown"),
            "policyvers" => text(from.host, "/sys/fs/selinux/policyvers").and_then(|number| number.parse::<i64>().ok()),
        }
    });
    map! { "selinux" => status, "selinux_python_present" => true }
}

pub(super) fn capabilities(from: &Gathering) -> Map {
    const NAMES: &str = "chown dac_override dac_read_search fowner fsetid kill setgid setuid setpcap linux_immutable \
        net_bind_service net_broadcast net_admin net_raw ipc_lock ipc_owner sys_module sys_rawio sys_chroot sys_ptrace \
        sys_pacct sys_admin sys_boot sys_nice sys_resource sys_time sys_tty_config mknod lease audit_write \
        audit_control setfcap mac_override mac_admin syslog wake_alarm block_suspend audit_read";
    let status = text(from.host, "/proc/self/status").unwrap_or_default();
    let bits = value_of(&status, ':', "CapEff")
        .and_then(|bits| u64::from_str_radix(bits, 16).ok())
        .unwrap_or(0);
    let held = NAMES
        .split(' ')
        .enumerate()
        .filter(|(bit, _)| bits >> bit & 1 == 1);
    let held: Vec<String> = held.map(|(_, name)| format!("cap_{name}")).collect();
    let (enforced, held) = if held.len() == NAMES.split(' ').count() {
        ("False", Vec::new())
    } else {
        ("True", held)
    };
    map! { "system_capabilities_enforced" => enforced, "system_capabilities" => held }
}

pub(super) fn command_line(from: &Gathering) -> Map {
    let mut last = Map::new();
    let mut all = Map::new();
    for word in crate::system::split_words(&text(from.host, "/proc/cmdline").unwrap_or_default())
        .unwrap_or_default()
    {
        let (name, value) = word
            .split_once('=')
            .map_or((&*word, Value::from(true)), |(name, value)| {
                (name, value.into())
            });
        let earlier = value.as_str().and(all.get(name));
        all.set(
            name,
            earlier.map_or(value.clone(), |earlier| {
                earlier.one_or_many().iter().chain([&value]).collect()
            }),
        );
        last.set(name, value);
    }
    map! { "cmdline" => last, "proc_cmdline" => all }
}

pub(super) fn date_time(_: &Gathering) -> Map {
    const FORMATS: [(&str, &str); 18] = [
        ("year", "%Y"),
        ("month", "%m"),
        ("weekday", "%A"),
        ("weekday_number", "%w"),
        ("weeknumber", "%W"),
        ("day", "%d"),
        ("hour", "%H"),
        ("minute", "%M"),
        ("second", "%S"),
        ("epoch", "%s"),
        ("epoch_int", "%s"),
        ("date", "%Y-%m-%d"),
        ("time", "%H:%M:%S"),
        ("iso8601_basic", "%Y%m%dT%H%M%S%6f"),
        ("iso8601_basic_short", "%Y%m%dT%H%M%S"),
        ("tz", "%Z"),
        ("tz_dst", "%Z"),
        ("tz_offset", "%z"),
    ];
    let now = jiff::ZonedDateTime::now();
    let universal = |format| now.timestamp().strftime(format).to_string();
    let local: Map = FORMATS
        .into_iter()
        .map(|(name, format)| (name, now.strftime(format).to_string()))
        .collect();
    let all = local
        .with("iso8601", universal("%Y-%m-%dT%H:%M:%SZ"))
        .with("iso8601_micro", universal("%Y-%m-%dT%H:%M:%S.%6fZ"));
    map! { "date_time" => all }
}

pub(super) fn environment(from: &Gathering) -> Map {
    map! { "env" => from.host.environment().collect::<Map>() }
}

pub(super) fn fips(from: &Gathering) -> Map {
    map! { "fips" => text(from.host, "/proc/sys/crypto/fips_enabled").as_deref() == Some("1") }
}

pub fn service_manager(host: &Host) -> &'static str {
    let init = || host.read_link("/sbin/init").unwrap_or_default();
    match () {
        _ if host.runs_systemd() => "systemd",
        _ if host.exists("/sbin/openrc") => "openrc",
        // An image that is being built has not booted yet.
        _ if init().ends_with("systemd") => "systemd",
        _ if host.exists("/etc/init.d") => "sysvinit",
        _ => "service",
    }
}

pub(super) fn systemd(host: &Host, timeout: std::time::Duration) -> Map {
    let ask = || {
        let said = host
            .probe(Command::of(["systemctl", "--version"]).timeout(timeout))
            .ok()?
            .out();
        let version = said.split_whitespace().nth(1)?.parse::<i64>().ok()?;
        Some(map! { "systemd" => map! { "version" => version, "features" => said.lines().nth(1) } })
    };
    (service_manager(host) == "systemd")
        .then(ask)
        .flatten()
        .unwrap_or_default()
}

pub(super) fn host_keys(from: &Gathering) -> Map {
    let mut facts = Map::new();
    for kind in ["dsa", "rsa", "ecdsa", "ed25519"] {
        let line = text(from.host, format!("/etc/ssh/ssh_host_{kind}_key.pub")).unwrap_or_default();
        if let [key_type, key, ..] = line.split_whitespace().collect::<Vec<_>>()[..] {
            facts.set(format!("ssh_host_key_{kind}_public"), key);
            facts.set(format!("ssh_host_key_{kind}_public_keytype"), key_type);
        }
    }
    facts
}

pub(super) fn user(from: &Gathering) -> Map {
    let identity = from.host.identity();
    let mut facts = map! {
        "real_user_id" => identity.real_uid, "effective_user_id" => identity.uid,
        "real_group_id" => identity.real_gid, "effective_group_id" => identity.gid,
    };
    if let Ok(Some(user)) = from.host.user(&identity.uid.to_string()) {
        facts.extend(map! {
            "user_id" => user.name, "user_uid" => user.uid, "user_gid" => user.gid, "user_gecos" => user.comment,
            "user_dir" => user.home, "user_shell" => user.shell,
        });
    }
    facts
}

pub fn is_chroot(host: &Host) -> bool {
    let place = |path| {
        host.stat(path)
            .ok()
            .flatten()
            .map(|stat| (stat.device, stat.inode))
    };
    host.env("debian_chroot").is_some()
        || place("/proc/1/root/.").is_some_and(|root| Some(root) != place("/"))
}

pub(super) fn chroot(from: &Gathering) -> Map {
    map! { "is_chroot" => is_chroot(from.host) }
}
