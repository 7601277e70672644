//! Which reader gives which facts, and how `gather_subset` chooses among them.

use std::path::Path;
use std::time::Duration;

use super::{devices, distribution, hardware, local, mounts, network, platform, virtualization};
use crate::change::Gate;
use crate::system::Host;
use crate::value::{Error, Map, Result};

pub struct Gathering<'a> {
    pub host: &'a Host,
    /// Only for warnings.
    pub gate: Gate<'a>,
    pub fact_path: &'a Path,
    /// For what may hang: a network file system, a name server.
    pub timeout: Duration,
    /// The inventory's choice of Python.
    pub python: Option<&'a str>,
}

struct Subset {
    /// Its name, then the facts by which it can be asked for too.
    names: &'static str,
    /// Part of `min`.
    minimal: bool,
    read: fn(&Gathering) -> Map,
}

const fn minimal(names: &'static str, read: fn(&Gathering) -> Map) -> Subset {
    Subset {
        names,
        minimal: true,
        read,
    }
}

const fn further(names: &'static str, read: fn(&Gathering) -> Map) -> Subset {
    Subset {
        names,
        minimal: false,
        read,
    }
}

const SUBSETS: &[Subset] = &[
    minimal(
        "platform system kernel kernel_version machine python_version architecture machine_id",
        platform::kernel,
    ),
    minimal(
        "distribution distribution_version distribution_release distribution_major_version \
         distribution_cpe_name os_family",
        |from| distribution::facts(from.host),
    ),
    minimal("lsb", |from| distribution::lsb(from.host)),
    minimal("apparmor", platform::apparmor),
    minimal(
        "caps system_capabilities system_capabilities_enforced",
        platform::capabilities,
    ),
    minimal("cmdline", platform::command_line),
    minimal("date_time", platform::date_time),
    minimal("dns", |from| network::dns(from.host)),
    minimal("env", platform::environment),
    minimal("fips", platform::fips),
    minimal("local", local::facts),
    minimal(
        "pkg_mgr",
        |from| crate::map! { "pkg_mgr" => distribution::package_manager(from.host) },
    ),
    minimal("python", platform::python),
    minimal("selinux", platform::selinux),
    minimal(
        "service_mgr",
        |from| crate::map! { "service_mgr" => platform::service_manager(from.host) },
    ),
    minimal(
        "ssh_pub_keys ssh_host_pub_keys ssh_host_key_dsa_public ssh_host_key_rsa_public ssh_host_key_ecdsa_public \
         ssh_host_key_ed25519_public",
        platform::host_keys,
    ),
    minimal(
        "user user_id user_uid user_gid user_gecos user_dir user_shell real_user_id effective_user_id \
         effective_group_ids",
        platform::user,
    ),
    further(
        "hardware processor processor_cores processor_count mounts devices",
        |from| {
            let mut facts = hardware::facts(from.host);
            facts.extend(devices::facts(from.host));
            facts.with("mounts", mounts::facts(from.host, from.timeout))
        },
    ),
    further(
        "network interfaces default_ipv4 default_ipv6 all_ipv4_addresses all_ipv6_addresses",
        |from| network::facts(from.host),
    ),
    further(
        "virtual virtualization_type virtualization_role virtualization_tech_guest virtualization_tech_host",
        |from| virtualization::facts(from.host),
    ),
    further("chroot is_chroot", platform::chroot),
    further("loadavg", |from| hardware::load(from.host)),
    further("iscsi nvme fibre_channel_wwn", |from| {
        devices::storage_names(from.host)
    }),
    // It needs a program, so `gather` has it run beside the others.
    further("systemd", |_| Map::new()),
    // These ask other configuration managers, which haler does not do.
    further("facter ohai", |_| Map::new()),
];

impl Subset {
    fn is_meant_by(&self, word: &str) -> bool {
        word == "all"
            || (word == "min" && self.minimal)
            || self.names.split(' ').any(|name| name == word)
    }
}

/// The facts of the chosen subsets, without the `ansible_` prefix.
pub fn gather(from: &Gathering, choice: &[&str]) -> Result<Map> {
    let (refused, wanted): (Vec<&str>, Vec<&str>) = choice
        .iter()
        .map(|word| word.trim())
        .partition(|word| word.starts_with('!'));
    if let Some(unknown) = wanted
        .iter()
        .find(|word| !SUBSETS.iter().any(|subset| subset.is_meant_by(word)))
    {
        let error = Error::new(format!("Bad subset '{unknown}' given to gather_subset"));
        return Err(error.suggest(
            unknown,
            SUBSETS.iter().flat_map(|subset| subset.names.split(' ')),
        ));
    }
    let is_chosen = |subset: &&Subset| {
        let is_named = wanted
            .iter()
            .any(|word| !matches!(*word, "all" | "min") && subset.is_meant_by(word));
        let is_refused = refused
            .iter()
            .any(|word| subset.is_meant_by(&word[1..]) && !(*word == "!all" && subset.minimal));
        is_named
            || (!is_refused
                && (subset.minimal
                    || choice.is_empty()
                    || wanted.is_empty()
                    || wanted.contains(&"all")))
    };
    let chosen: Vec<&Subset> = SUBSETS.iter().filter(is_chosen).collect();
    let host = from.host;
    let timeout = from.timeout;
    std::thread::scope(|threads| {
        let is_asked = chosen.iter().any(|subset| subset.names == "systemd");
        let systemd = is_asked.then(|| threads.spawn(move || platform::systemd(host, timeout)));
        let facts: Vec<Map> = chosen.iter().map(|subset| (subset.read)(from)).collect();
        Ok(facts
            .into_iter()
            .chain(systemd.and_then(|thread| thread.join().ok()))
            .flatten()
            .collect())
    })
}
