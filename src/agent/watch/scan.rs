//! Reading the watched files and the list of packages as they are now.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use serde::{Deserialize, Serialize};

use crate::system::dpkg::Database;
use crate::system::{Algorithm, Command, Host, Stat, Walk};
use crate::value::Result;

const PACKAGE_DATABASES: [&str; 4] = [
    "/var/lib/dpkg/status",
    "/var/lib/rpm/*",
    "/usr/lib/sysimage/rpm/*",
    "/lib/apk/db/installed",
];
/// A larger file is known by the time of its last change, which no program can set.
const LARGEST_HASHED: u64 = 1 << 20;

/// A file's or a package's state, and the inode's stamp under which it was read.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Seen(pub String, pub String);

pub fn is_ignored(patterns: &[Pattern], path: &Path, by_ancestors: bool) -> bool {
    let options = MatchOptions {
        require_literal_separator: true,
        ..MatchOptions::new()
    };
    let mut paths = path
        .ancestors()
        .take(if by_ancestors { usize::MAX } else { 1 });
    paths.any(|path| {
        patterns
            .iter()
            .any(|pattern| pattern.matches_path_with(path, options))
    })
}

/// `~*` stands for each account's home.
fn expand(pattern: &str) -> BTreeSet<PathBuf> {
    let patterns = match pattern.strip_prefix("~*") {
        Some(rest) => {
            let accounts = Host::local()
                .read_text("/etc/passwd")
                .ok()
                .flatten()
                .unwrap_or_default();
            let homes = accounts.lines().filter_map(|line| line.split(':').nth(5));
            homes
                .map(|home| format!("{}{rest}", home.trim_end_matches('/')))
                .collect()
        }
        None => BTreeSet::from([pattern.to_owned()]),
    };
    patterns
        .iter()
        .filter(|pattern| pattern.starts_with('/'))
        .flat_map(|pattern| Host::local().glob(pattern))
        .collect()
}

fn stamp(stat: &Stat) -> String {
    format!(
        "{}.{}.{}",
        stat.size, stat.status_changed.seconds, stat.status_changed.nanoseconds
    )
}

pub fn files(
    pattern: &str,
    ignored: &[Pattern],
    known: &BTreeMap<String, Seen>,
) -> BTreeMap<String, Seen> {
    let host = Host::local();
    let mut seen = BTreeMap::new();
    let mut ahead: Vec<_> = expand(pattern)
        .into_iter()
        .filter_map(|path| Some((host.stat(&path).ok()??, path)))
        .collect();
    while let Some((stat, path)) = ahead.pop() {
        let name = path.to_string_lossy().into_owned();
        let stamp = stamp(&stat);
        let known = known.get(&name);
        if known.is_none() && is_ignored(ignored, &path, false) {
            continue;
        }
        let content = || match stat {
            _ if stat.is_dir() => Some("folder".into()),
            _ if stat.is_link() => Some(format!("-> {}", host.read_link(&path).ok()?.display())),
            _ if stat.is_file() && stat.size <= LARGEST_HASHED => {
                Some(host.hash(&path, Algorithm::Sha256).ok()?[..32].into())
            }
            _ => None,
        };
        let state = match known.filter(|Seen(_, old)| *old == stamp) {
            Some(Seen(state, _)) => state.clone(),
            None => format!(
                "{:o} {}:{} {}",
                stat.mode,
                stat.uid,
                stat.gid,
                content().unwrap_or(stamp.clone())
            ),
        };
        if stat.is_dir() {
            let entries = host
                .walk(
                    &path,
                    Walk {
                        depth: Some(1),
                        lenient: true,
                        follow: false,
                    },
                )
                .unwrap_or_default();
            ahead.extend(
                entries
                    .iter()
                    .map(|entry| (entry.stat, path.join(entry.path()))),
            );
        }
        // A folder's stamp moves with each file that comes and goes, which is no reason to store anything.
        seen.insert(
            name,
            Seen(state, if stat.is_dir() { String::new() } else { stamp }),
        );
    }
    seen
}

/// Only whether each is there: upgrades are the business of the package manager's own log.
pub fn packages(known: &BTreeMap<String, Seen>) -> BTreeMap<String, Seen> {
    let host = Host::local();
    let databases = PACKAGE_DATABASES
        .into_iter()
        .flat_map(expand)
        .filter_map(|path| host.stat(path).ok()?);
    let stamp = Algorithm::Sha1.of(databases
        .map(|stat| stamp(&stat))
        .collect::<String>()
        .as_bytes())[..12]
        .to_owned();
    if !known.is_empty() && known.values().all(|Seen(_, old)| *old == stamp) {
        return known.clone();
    }
    let Ok(names) = package_names(host) else {
        return known.clone();
    };
    names
        .into_iter()
        .map(|name| {
            (
                format!("package {name}"),
                Seen(String::new(), stamp.clone()),
            )
        })
        .collect()
}

fn package_names(host: &Host) -> Result<Vec<String>> {
    let dpkg = Database::read(host)?;
    let mut names: Vec<_> = dpkg
        .all()
        .filter(|package| package.is_unpacked())
        .map(|package| package.name().into())
        .collect();
    let other = [&["rpm", "-qa", "--qf", "%{NAME}\\n"][..], &["apk", "info"]];
    if let Some(listing) = other
        .iter()
        .find(|listing| names.is_empty() && host.which(listing[0]).is_some())
    {
        names.extend(
            host.probe(Command::of(*listing))?
                .checked()?
                .out()
                .lines()
                .map(String::from),
        );
    }
    Ok(names)
}
