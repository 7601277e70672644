//! Removing the packages that a run installed. Their settings and data stay, and so does whatever is needed since.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::change::PackageManager;
use crate::system::dpkg::{self, Database};
use crate::system::{Command, Host, rpm};
use crate::value::Result;

impl PackageManager {
    /// For each of the packages that is there, a text that changes when anyone upgrades it, installs it anew, holds
    /// it, or asks for a dependency by name. It starts with the time of the installation.
    pub(super) fn stamps(&self, host: &Host, names: &[String]) -> Result<BTreeMap<String, String>> {
        let mut stamps = BTreeMap::new();
        match self {
            PackageManager::Dpkg => {
                let database = Database::read(host)?;
                let states = Database::apt_states(host)?;
                for name in names {
                    let Some(package) = database.find(name).filter(|package| package.is_unpacked())
                    else {
                        continue;
                    };
                    let lists = [
                        package.name().into(),
                        format!("{}:{}", package.name(), package.architecture()),
                    ];
                    let list = lists.iter().find_map(|list| {
                        host.stat(format!("/var/lib/dpkg/info/{list}.list")).ok()?
                    });
                    let unpacked = list.map_or(0.0, |list| list.modified.as_float());
                    let is_automatic = states
                        .find(name)
                        .is_some_and(|state| state.field("Auto-Installed") == "1");
                    let is_held = package.selection() == "hold";
                    stamps.insert(
                        name.clone(),
                        format!(
                            "{unpacked} {} {is_automatic} held={is_held}",
                            package.version()
                        ),
                    );
                }
            }
            PackageManager::Rpm { root } => {
                let format = "--queryformat=%{name}-%{evr}.%{arch} %{installtid}\n";
                let listing = host
                    .probe(rpm::command(root).args(["--query", "--all", format]))?
                    .checked()?
                    .out();
                for (name, stamp) in listing.lines().filter_map(|line| line.split_once(' ')) {
                    let name = name.replacen("-0:", "-", 1);
                    if names.contains(&name) {
                        stamps.insert(name, stamp.into());
                    }
                }
            }
        }
        Ok(stamps)
    }

    /// For a journal that has no stamps: the present ones, but for the packages that are held or came after `end`.
    pub(super) fn presumed_stamps(&self, names: &[String], end: f64) -> BTreeMap<String, String> {
        let mut stamps = self.stamps(Host::local(), names).unwrap_or_default();
        for stamp in stamps.values_mut() {
            let installed = stamp
                .split(' ')
                .next()
                .and_then(|time| time.parse::<f64>().ok());
            if installed.is_none_or(|installed| installed > end) || stamp.ends_with("held=true") {
                stamp.clear();
            }
        }
        stamps
    }

    /// Those of `going` that something else needs, each with one package that does. `gone` count as removed.
    pub(super) fn needed(
        &self,
        going: &BTreeSet<String>,
        gone: &BTreeSet<String>,
    ) -> Result<BTreeMap<String, String>> {
        let needs = match self {
            PackageManager::Dpkg => dpkg_needs(going, gone)?,
            PackageManager::Rpm { root } => rpm_needs(root, going)?,
        };
        let mut needed = BTreeMap::new();
        loop {
            let stays = |name: &String| {
                !gone.contains(name) && (!going.contains(name) || needed.contains_key(name))
            };
            let unmet = needs
                .iter()
                .find(|need| stays(&need.by) && !need.any_of.iter().any(stays));
            let Some(need) = unmet else { return Ok(needed) };
            for name in need.any_of.iter().filter(|name| going.contains(*name)) {
                needed.insert(name.clone(), need.by.clone());
            }
        }
    }

    /// Neither program takes anything else away with these, as apt and dnf would.
    pub(super) fn removal<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Command {
        match self {
            PackageManager::Dpkg => {
                dpkg::unattended(Command::of(["dpkg", "--remove", "--"]).args(names))
            }
            PackageManager::Rpm { root } => rpm::command(root)
                .args(["--erase", "--"])
                .args(names)
                .grace(Command::PACKAGE_MANAGER_GRACE),
        }
    }
}

/// A dependency that one of the packages to be removed satisfies.
struct Need {
    by: String,
    any_of: Vec<String>,
}

fn dpkg_needs(going: &BTreeSet<String>, gone: &BTreeSet<String>) -> Result<Vec<Need>> {
    let database = Database::read(Host::local())?;
    let present: Vec<_> = database
        .all()
        .filter(|package| package.is_unpacked())
        .collect();
    // apt names a package with its architecture only when that is a foreign one.
    let label = |package: &dpkg::Package| {
        let full = format!("{}:{}", package.name(), package.architecture());
        let is_native = database
            .find(package.name())
            .is_some_and(|native| native.architecture() == package.architecture());
        if is_native && !going.contains(&full) && !gone.contains(&full) {
            package.name().into()
        } else {
            full
        }
    };
    let mut providers: HashMap<&str, Vec<String>> = HashMap::new();
    for package in &present {
        for name in package.names() {
            providers.entry(name).or_default().push(label(package));
        }
    }
    let mut needs = Vec::new();
    for package in &present {
        for names in package.dependencies() {
            let any_of: Vec<String> = names
                .iter()
                .filter_map(|name| providers.get(name))
                .flatten()
                .cloned()
                .collect();
            if any_of.iter().any(|name| going.contains(name)) {
                needs.push(Need {
                    by: label(package),
                    any_of,
                });
            }
        }
    }
    Ok(needs)
}

fn rpm_needs(root: &str, going: &BTreeSet<String>) -> Result<Vec<Need>> {
    let mut needs = Vec::new();
    for name in going {
        let said = Host::local()
            .probe(rpm::command(root).args(["--erase", "--test", "--", name]))?
            .err();
        for (_, by) in said
            .lines()
            .filter_map(|line| line.split_once(" is needed by (installed) "))
        {
            needs.push(Need {
                by: by.trim().replacen("-0:", "-", 1),
                any_of: vec![name.clone()],
            });
        }
    }
    Ok(needs)
}
