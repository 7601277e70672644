//! Changes that no haler run made: a baseline of watched files and of packages.
//!
//! Before a run first touches the node, it notes what already differs. Afterwards all else that differs is
//! the run's own work, whichever program did it, and joins the baseline.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use serde::{Deserialize, Serialize};

use super::StateFolder;
use crate::facts::dpkg::Database;
use crate::system::{Algorithm, Command, Host, Stat, Walk, forget_cached_state, own};
use crate::value::Result;

const BASELINE: &str = "baseline.json";
/// What differed before the run in progress, or before one that was killed.
const BEFORE: &str = "baseline.before.json";
const PACKAGES: &str = "packages";
const USUAL: [&str; 4] = ["/etc", "/usr/local", "~*/.ssh/authorized_keys*", PACKAGES];
const PACKAGE_DATABASES: [&str; 4] =
    ["/var/lib/dpkg/status", "/var/lib/rpm/*", "/usr/lib/sysimage/rpm/*", "/lib/apk/db/installed"];
/// What a healthy machine rewrites by itself.
const NOISE: [&str; 22] = [
    "/etc/*-",
    "/etc/.etckeeper",
    "/etc/.git",
    "/etc/.pwd.lock",
    "/etc/.updated",
    "/etc/adjtime",
    "/etc/apparmor.d/cache",
    "/etc/blkid.tab*",
    "/etc/cups/subscriptions.conf*",
    "/etc/fake-hwclock.data",
    "/etc/ld.so.cache",
    "/etc/lvm/archive",
    "/etc/lvm/backup",
    "/etc/lvm/cache",
    "/etc/mtab",
    "/etc/ntp/drift",
    "/etc/random-seed",
    "/etc/resolv.conf",
    "/etc/udev/hwdb.bin",
    "**/.*.swp",
    "**/.haler-*",
    "**/__pycache__",
];
/// A larger file is known by the time of its last change, which no program can set.
const LARGEST_HASHED: u64 = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Watched {
    /// Patterns of paths, and the word `packages`. None stands for the usual ones.
    pub paths: Vec<String>,
    pub ignored: Vec<String>,
}

/// A file's or a package's state, and the inode's stamp under which it was read.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Seen(String, String);

/// By the pattern that is watched, then by path or by package.
type Scan = BTreeMap<String, BTreeMap<String, Seen>>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Baseline {
    watched: Watched,
    seen: Scan,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Before {
    differing: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Difference {
    /// A path, or `package NAME`.
    pub subject: String,
    /// `added`, `changed` or `removed`.
    pub change: &'static str,
}

pub struct Watch<'a>(pub &'a StateFolder);

impl Watch<'_> {
    fn baseline(&self) -> Result<Option<Baseline>> {
        own::load(&self.0.file(BASELINE))
    }

    /// Call it before a run's first change. Instances take turns, and one's work is not drift to another.
    pub fn begin(&self) -> Result<()> {
        self.0.all().try_for_each(|folder| Watch(&folder).note_differences())
    }

    /// Takes in the run's own changes. A file that it has `rewritten` whole is its own, whatever it held before.
    pub fn settle(&self, rewritten: &BTreeSet<PathBuf>) -> Result<()> {
        self.0.all().try_for_each(|folder| Watch(&folder).take_in(rewritten))
    }

    fn note_differences(&self) -> Result<()> {
        if self.0.file(BEFORE).exists() {
            return Ok(());
        }
        let Some(baseline) = self.baseline()? else { return Ok(()) };
        let now = self.scan(&baseline.watched, &baseline.seen);
        let differing = differences(&baseline.seen, &now).into_iter().map(|difference| difference.subject).collect();
        // It is not synced: without it, the run's changes are reported, and none is hidden.
        let (path, text) = (self.0.file(BEFORE), own::encode(&Before { differing })?);
        let file = File::options().write(true).create_new(true).mode(0o600).open(&path);
        file.and_then(|mut file| file.write_all(&text)).or_else(|_| own::remove(&path))
    }

    fn take_in(&self, rewritten: &BTreeSet<PathBuf>) -> Result<()> {
        let before = own::load::<Before>(&self.0.file(BEFORE))?;
        if let Some(before) = before
            && let Some(old) = self.baseline()?
        {
            let mut seen = self.scan(&old.watched, &old.seen);
            for subject in before.differing.iter().filter(|subject| !rewritten.contains(Path::new(subject))) {
                for (pattern, files) in &mut seen {
                    files.remove(subject);
                    files.extend(
                        old.seen.get(pattern).and_then(|files| Some((subject.clone(), files.get(subject)?.clone()))),
                    );
                }
            }
            // A list of packages that differs from the database must not pass for a reading of it.
            if before.differing.iter().any(|subject| !subject.starts_with('/')) {
                seen.get_mut(PACKAGES).into_iter().flatten().for_each(|(_, Seen(_, stamp))| stamp.clear());
            }
            if seen != old.seen {
                own::save(&self.0.file(BASELINE), &Baseline { seen, ..old })?;
            }
        }
        own::remove(&self.0.file(BEFORE))
    }

    pub fn has_baseline(&self) -> bool {
        self.0.file(BASELINE).exists()
    }

    /// Starts to watch what is not watched yet, as it is now.
    pub fn extend(&self, watched: &Watched) -> Result<()> {
        let old = self.baseline()?.unwrap_or_default();
        let mut seen = self.scan(watched, &old.seen);
        let ignored = self.ignored(watched);
        for (pattern, mut files) in old.seen {
            files.retain(|path, _| !is_ignored(&ignored, Path::new(path), true));
            seen.entry(pattern).and_modify(|kept| *kept = files);
        }
        own::save(&self.0.file(BASELINE), &Baseline { watched: watched.clone(), seen })
    }

    /// Nothing before the first successful pull. With `accept`, it is not reported again.
    pub fn differences(&self, accept: bool) -> Result<Option<Vec<Difference>>> {
        self.settle(&BTreeSet::new())?;
        let Some(baseline) = self.baseline()? else { return Ok(None) };
        let seen = self.scan(&baseline.watched, &Scan::new());
        let found = differences(&baseline.seen, &seen);
        if accept {
            own::save(&self.0.file(BASELINE), &Baseline { seen, ..baseline })?;
        }
        Ok(Some(found))
    }

    fn ignored(&self, watched: &Watched) -> Vec<Pattern> {
        let own_folder = Pattern::escape(&self.0.base().to_string_lossy());
        let patterns = NOISE.into_iter().chain(watched.ignored.iter().map(String::as_str)).chain([own_folder.as_str()]);
        patterns.filter_map(|pattern| Pattern::new(pattern.trim_end_matches('/')).ok()).collect()
    }

    /// What `known` has under the same stamp is not read again.
    fn scan(&self, watched: &Watched, known: &Scan) -> Scan {
        forget_cached_state();
        let (ignored, nothing) = (self.ignored(watched), BTreeMap::new());
        let patterns = if watched.paths.is_empty() { USUAL.map(String::from).into() } else { watched.paths.clone() };
        let scan = |pattern: String| {
            let known = known.get(&pattern).unwrap_or(&nothing);
            let seen = if pattern == PACKAGES { packages(known) } else { files(&pattern, &ignored, known) };
            (pattern, seen)
        };
        patterns.into_iter().map(scan).collect()
    }
}

fn is_ignored(patterns: &[Pattern], path: &Path, by_ancestors: bool) -> bool {
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let mut paths = path.ancestors().take(if by_ancestors { usize::MAX } else { 1 });
    paths.any(|path| patterns.iter().any(|pattern| pattern.matches_path_with(path, options)))
}

/// `~*` stands for each account's home.
fn expand(pattern: &str) -> BTreeSet<PathBuf> {
    let patterns = match pattern.strip_prefix("~*") {
        Some(rest) => {
            let accounts = Host::local().read_text("/etc/passwd").ok().flatten().unwrap_or_default();
            let homes = accounts.lines().filter_map(|line| line.split(':').nth(5));
            homes.map(|home| format!("{}{rest}", home.trim_end_matches('/'))).collect()
        }
        None => BTreeSet::from([pattern.to_owned()]),
    };
    patterns.iter().filter(|pattern| pattern.starts_with('/')).flat_map(|pattern| Host::local().glob(pattern)).collect()
}

fn stamp(stat: &Stat) -> String {
    format!("{}.{}.{}", stat.size, stat.status_changed.seconds, stat.status_changed.nanoseconds)
}

fn files(pattern: &str, ignored: &[Pattern], known: &BTreeMap<String, Seen>) -> BTreeMap<String, Seen> {
    let (host, mut seen) = (Host::local(), BTreeMap::new());
    let mut ahead: Vec<_> =
        expand(pattern).into_iter().filter_map(|path| Some((host.stat(&path).ok()??, path))).collect();
    while let Some((stat, path)) = ahead.pop() {
        let (name, stamp) = (path.to_string_lossy().into_owned(), stamp(&stat));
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
            None => format!("{:o} {}:{} {}", stat.mode, stat.uid, stat.gid, content().unwrap_or(stamp.clone())),
        };
        if stat.is_dir() {
            let entries = host.walk(&path, Walk { depth: Some(1), lenient: true, follow: false }).unwrap_or_default();
            ahead.extend(entries.iter().map(|entry| (entry.stat, path.join(entry.path()))));
        }
        // A folder's stamp moves with each file that comes and goes, which is no reason to store anything.
        seen.insert(name, Seen(state, if stat.is_dir() { String::new() } else { stamp }));
    }
    seen
}

/// Only whether each is there: upgrades are the business of the package manager's own log.
fn packages(known: &BTreeMap<String, Seen>) -> BTreeMap<String, Seen> {
    let host = Host::local();
    let databases = PACKAGE_DATABASES.into_iter().flat_map(expand).filter_map(|path| host.stat(path).ok()?);
    let stamp = Algorithm::Sha1.of(databases.map(|stat| stamp(&stat)).collect::<String>().as_bytes())[..12].to_owned();
    if !known.is_empty() && known.values().all(|Seen(_, old)| *old == stamp) {
        return known.clone();
    }
    let Ok(names) = package_names(host) else { return known.clone() };
    names.into_iter().map(|name| (format!("package {name}"), Seen(String::new(), stamp.clone()))).collect()
}

fn package_names(host: &Host) -> Result<Vec<String>> {
    let dpkg = Database::read(host)?;
    let mut names: Vec<_> =
        dpkg.all().filter(|package| package.is_unpacked()).map(|package| package.name().into()).collect();
    let other = [&["rpm", "-qa", "--qf", "%{NAME}\\n"][..], &["apk", "info"]];
    if let Some(listing) = other.iter().find(|listing| names.is_empty() && host.which(listing[0]).is_some()) {
        names.extend(host.probe(Command::of(*listing))?.checked()?.out().lines().map(String::from));
    }
    Ok(names)
}

fn differences(old: &Scan, new: &Scan) -> Vec<Difference> {
    let mut found = BTreeSet::new();
    for (old, new) in old.iter().filter_map(|(pattern, old)| Some((old, new.get(pattern)?))) {
        for subject in old.keys().chain(new.keys()) {
            let change = match (old.get(subject), new.get(subject)) {
                (Some(Seen(before, _)), Some(Seen(after, _))) if before == after => continue,
                (Some(_), Some(_)) => "changed",
                (Some(_), None) => "removed",
                (None, _) => "added",
            };
            found.insert(Difference { subject: subject.clone(), change });
        }
    }
    found.into_iter().collect()
}
