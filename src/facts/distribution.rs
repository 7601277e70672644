//! Which Linux this is, in Ansible's names for it.

use super::{text, value_of};
use crate::map;
use crate::system::Host;
use crate::value::Map;

/// By os-release's `ID`: the distribution and its family.
const KNOWN: &[(&str, &str, &str)] = &[
    ("debian", "Debian", "Debian"),
    ("raspbian", "Debian", "Debian"),
    ("ubuntu", "Ubuntu", "Debian"),
    ("linuxmint", "Linux Mint", "Debian"),
    ("pop", "Pop!_OS", "Debian"),
    ("kali", "Kali", "Debian"),
    ("devuan", "Devuan", "Debian"),
    ("rhel", "RedHat", "RedHat"),
    ("centos", "CentOS", "RedHat"),
    ("fedora", "Fedora", "RedHat"),
    ("rocky", "Rocky", "RedHat"),
    ("almalinux", "AlmaLinux", "RedHat"),
    ("ol", "OracleLinux", "RedHat"),
    ("amzn", "Amazon", "RedHat"),
    ("sles", "SLES", "Suse"),
    ("sles_sap", "SLES_SAP", "Suse"),
    ("sled", "SLED", "Suse"),
    ("opensuse-leap", "openSUSE Leap", "Suse"),
    ("opensuse-tumbleweed", "openSUSE Tumbleweed", "Suse"),
    ("suse", "SUSE", "Suse"),
    ("arch", "Archlinux", "Archlinux"),
    ("alpine", "Alpine", "Alpine"),
    ("gentoo", "Gentoo", "Gentoo"),
];

fn os_release(host: &Host) -> String {
    text(host, "/etc/os-release")
        .or_else(|| text(host, "/usr/lib/os-release"))
        .unwrap_or_default()
}

fn name_and_family(release: &str) -> (&str, &str) {
    let field = |name| value_of(release, '=', name).unwrap_or_default();
    let known = |id: &str| {
        KNOWN
            .iter()
            .find(|known| known.0 == id)
            .map(|&(_, name, family)| (name, family))
    };
    known(field("ID")).unwrap_or_else(|| {
        let name = value_of(release, '=', "NAME").unwrap_or("OtherLinux");
        (
            name,
            field("ID_LIKE")
                .split(' ')
                .find_map(known)
                .map_or(name, |(_, family)| family),
        )
    })
}

/// The release's code name: `bookworm`, `noble`.
pub fn code_name(host: &Host) -> String {
    let release = os_release(host);
    ["UBUNTU_CODENAME", "VERSION_CODENAME"]
        .iter()
        .find_map(|name| value_of(&release, '=', name))
        .unwrap_or_default()
        .into()
}

pub fn facts(host: &Host) -> Map {
    let release = os_release(host);
    let field = |name| value_of(&release, '=', name).filter(|value| !value.is_empty());
    let (name, family) = name_and_family(&release);
    // These keep their point release out of os-release.
    let finer = match name {
        "Debian" => text(host, "/etc/debian_version"),
        "CentOS" => text(host, "/etc/centos-release"),
        _ => None,
    };
    let finer = finer.as_deref().and_then(|text| {
        text.split(' ')
            .find(|word| word.starts_with(|first: char| first.is_ascii_digit()))
    });
    let version = finer.or(field("VERSION_ID")).unwrap_or("NA");
    let mut parts = version.split('.');
    let major = parts.next().unwrap_or(version);
    let minor = parts.next();
    let bracketed = || field("VERSION")?.split_once('(')?.1.strip_suffix(')');
    let code_name = match name {
        "Amazon" => "NA",
        "CentOS" if field("NAME") == Some("CentOS Stream") => "Stream",
        _ if family == "Suse" => minor.unwrap_or("0"),
        _ => field("VERSION_CODENAME")
            .or_else(bracketed)
            .unwrap_or(if family == "RedHat" { "" } else { "NA" }),
    };
    let version = match minor {
        Some(minor) if name == "CentOS" => format!("{major}.{minor}"),
        _ => version.into(),
    };
    let variety = match (name, family) {
        ("Amazon", _) => name,
        (_, "Suse") => "SUSE",
        _ => family,
    };
    let is_red_hat = family == "RedHat" && name != "Amazon";
    let mut facts = map! {
        "distribution" => name,
        "distribution_version" => version,
        "distribution_major_version" => major,
        "distribution_release" => code_name,
        "distribution_cpe_name" => field("CPE_NAME"),
        "distribution_file_parsed" => !release.is_empty(),
        "distribution_file_path" => if is_red_hat { "/etc/redhat-release" } else { "/etc/os-release" },
        "distribution_file_variety" => variety,
        "os_family" => family,
    };
    if let ("Debian", Some(_)) | ("Amazon", _) = (name, minor) {
        facts.set("distribution_minor_version", minor.unwrap_or("NA"));
    }
    facts
}

/// What `lsb_release` would say, where it or its file is installed.
pub fn lsb(host: &Host) -> Map {
    let (source, fields) = match text(host, "/etc/lsb-release") {
        Some(file) => (
            file,
            [
                "DISTRIB_ID",
                "DISTRIB_RELEASE",
                "DISTRIB_CODENAME",
                "DISTRIB_DESCRIPTION",
            ],
        ),
        None if host.exists("/usr/bin/lsb_release") => (
            os_release(host),
            ["NAME", "VERSION_ID", "VERSION_CODENAME", "PRETTY_NAME"],
        ),
        None => return map! { "lsb" => Map::new() },
    };
    let [id, release, codename, description] =
        fields.map(|name| value_of(&source, '=', name).unwrap_or("n/a"));
    map! { "lsb" => map! {
        "id" => id.trim_end_matches(" GNU/Linux"), "release" => release, "codename" => codename,
        "description" => description, "major_release" => release.split('.').next(),
    } }
}

/// The family's own comes first: Debian can have dnf installed, and Fedora apt.
pub fn package_manager(host: &Host) -> &'static str {
    const PROGRAMS: [(&str, &str, &str); 7] = [
        ("/usr/bin/apt-get", "apt", "Debian"),
        ("/usr/bin/dnf", "dnf", "RedHat"),
        ("/usr/bin/yum", "yum", "RedHat"),
        ("/usr/bin/zypper", "zypper", "Suse"),
        ("/usr/bin/pacman", "pacman", "Archlinux"),
        ("/sbin/apk", "apk", "Alpine"),
        ("/usr/bin/emerge", "portage", "Gentoo"),
    ];
    let find = || {
        let release = os_release(host);
        let installed = || PROGRAMS.iter().filter(|(path, ..)| host.exists(path));
        match installed()
            .find(|program| program.2 == name_and_family(&release).1)
            .or_else(|| installed().next())
        {
            Some((path, "dnf", _))
                if host
                    .real_path(path)
                    .is_ok_and(|path| path.ends_with("dnf5")) =>
            {
                "dnf5"
            }
            Some((_, name, _)) => name,
            None => "unknown",
        }
    };
    host.cached("package manager", || Ok(find()))
        .map_or("unknown", |name| *name)
}
