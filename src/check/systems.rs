//! The facts of common Linux systems, for working out conditions with no node.

use clap::ValueEnum;

use super::Reach;
use crate::map;
use crate::value::Map;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum System {
    Debian,
    Ubuntu,
    Redhat,
    Rocky,
    Amazon,
    Fedora,
    Suse,
    Arch,
    Alpine,
}

impl System {
    /// All of them, the `chosen` first, each with how far a task that it reaches counts as reached.
    pub(super) fn ranked(chosen: &[System]) -> Vec<(System, Reach)> {
        let chosen = if chosen.is_empty() {
            &[System::Debian, System::Ubuntu]
        } else {
            chosen
        };
        let others = System::value_variants()
            .iter()
            .filter(|system| !chosen.contains(system));
        chosen
            .iter()
            .map(|system| (*system, Reach::Certain))
            .chain(others.map(|system| (*system, Reach::Off)))
            .collect()
    }

    /// Only those that all machines of the system share, and the most common processor.
    pub fn facts(self) -> Map {
        let [distribution, family, version, release, packages] = match self {
            System::Debian => ["Debian", "Debian", "12.11", "bookworm", "apt"],
            System::Ubuntu => ["Ubuntu", "Debian", "24.04", "noble", "apt"],
            System::Redhat => ["RedHat", "RedHat", "9.6", "Plow", "dnf"],
            System::Rocky => ["Rocky", "RedHat", "8.10", "Green Obsidian", "dnf"],
            System::Amazon => ["Amazon", "RedHat", "2023", "NA", "dnf"],
            System::Fedora => ["Fedora", "RedHat", "42", "", "dnf5"],
            System::Suse => ["SLES", "Suse", "15.6", "6", "zypper"],
            System::Arch => ["Archlinux", "Archlinux", "NA", "NA", "pacman"],
            System::Alpine => ["Alpine", "Alpine", "3.22.0", "NA", "apk"],
        };
        let major = version.split('.').next();
        let facts = map! {
            "ansible_system" => "Linux",
            "ansible_architecture" => "x86_64",
            "ansible_machine" => "x86_64",
            "ansible_distribution" => distribution,
            "ansible_os_family" => family,
            "ansible_distribution_version" => version,
            "ansible_distribution_major_version" => major,
            "ansible_distribution_release" => release,
            "ansible_pkg_mgr" => packages,
            "ansible_service_mgr" => if self == System::Alpine { "openrc" } else { "systemd" },
        };
        match family {
            "Debian" => facts.with("ansible_lsb", map! { "id" => distribution, "codename" => release, "release" => version, "major_release" => major }),
            _ => facts,
        }
    }
}
