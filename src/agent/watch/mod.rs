//! Changes that no haler run made: a baseline of watched files and of packages.
//!
//! Before a run first touches the node, it notes what already differs. It then notes its work. Afterwards,
//! whatever that work explains joins the baseline, and the rest stays reported.

mod scan;
mod work;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use glob::Pattern;
use scan::{Seen, files, is_ignored, packages};
use serde::{Deserialize, Serialize};
use work::Explanations;
pub use work::{Work, Worked};

use super::StateFolder;
use crate::system::{Host, Time, forget_cached_state, own};
use crate::value::Result;

const BASELINE: &str = "baseline.json";
/// What differed before the run in progress, or before one that was killed. Each further line is a [`Worked`].
const BEFORE: &str = "baseline.before.json";
const PACKAGES: &str = "packages";
const USUAL: [&str; 4] = ["/etc", "/usr/local", "~*/.ssh/authorized_keys*", PACKAGES];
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Watched {
    /// Patterns of paths, and the word `packages`. None stands for the usual ones.
    pub paths: Vec<String>,
    pub ignored: Vec<String>,
}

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
        self.0
            .all()
            .try_for_each(|folder| Watch(&folder).note_differences())
    }

    /// Without room for the note, the work is reported as drift, and none is hidden.
    pub fn note(&self, worked: &Worked) {
        for folder in self.0.all() {
            if let Ok(mut file) = File::options().append(true).open(folder.file(BEFORE)) {
                let _ = file.write_all(format!("{}\n", serde_json::json!(worked)).as_bytes());
            }
        }
    }

    /// Does work of haler's own that passes no gate.
    pub fn explaining<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.begin()?;
        let from = Time::now();
        self.note(&Worked {
            work: Work::Program,
            from,
            to: None,
        });
        let done = work();
        self.note(&Worked {
            work: Work::Program,
            from,
            to: Some(Time::now()),
        });
        done
    }

    /// Takes in the run's own changes.
    pub fn settle(&self) -> Result<()> {
        self.0.all().try_for_each(|folder| Watch(&folder).take_in())
    }

    fn note_differences(&self) -> Result<()> {
        if self.0.file(BEFORE).exists() {
            return Ok(());
        }
        let Some(baseline) = self.baseline()? else {
            return Ok(());
        };
        let now = self.scan(&baseline.watched, &baseline.seen);
        let differing = differences(&baseline.seen, &now)
            .into_iter()
            .map(|difference| difference.subject)
            .collect();
        // It is not synced: without it, the run's changes are reported, and none is hidden.
        let path = self.0.file(BEFORE);
        let text = own::encode(&Before { differing })?;
        let file = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&path);
        file.and_then(|mut file| file.write_all(&text))
            .or_else(|_| own::remove(&path))
    }

    fn take_in(&self) -> Result<()> {
        let path = self.0.file(BEFORE);
        let Some(text) = Host::local().read_if_exists(&path)? else {
            return Ok(());
        };
        let (first, rest) = text.split_at(
            text.iter()
                .position(|&byte| byte == b'\n')
                .unwrap_or(text.len()),
        );
        if let Some(before) = own::decode::<Before>(first, &path)?
            && let Some(old) = self.baseline()?
        {
            let mut seen = self.scan(&old.watched, &old.seen);
            let foreign = foreign(&before, &Explanations::parse(rest), &old.seen, &seen);
            for subject in &foreign {
                for (pattern, files) in &mut seen {
                    files.remove(subject);
                    files.extend(
                        old.seen
                            .get(pattern)
                            .and_then(|files| Some((subject.clone(), files.get(subject)?.clone()))),
                    );
                }
            }
            // A list of packages that differs from the database must not pass for a reading of it.
            if foreign.iter().any(|subject| !subject.starts_with('/')) {
                for Seen(_, stamp) in seen
                    .get_mut(PACKAGES)
                    .into_iter()
                    .flat_map(BTreeMap::values_mut)
                {
                    stamp.clear();
                }
            }
            if seen != old.seen {
                own::save(&self.0.file(BASELINE), &Baseline { seen, ..old })?;
            }
        }
        own::remove(&path)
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
        own::save(
            &self.0.file(BASELINE),
            &Baseline {
                watched: watched.clone(),
                seen,
            },
        )
    }

    /// Nothing before the first successful pull. With `accept`, it is not reported again.
    pub fn differences(&self, accept: bool) -> Result<Option<Vec<Difference>>> {
        self.settle()?;
        let Some(baseline) = self.baseline()? else {
            return Ok(None);
        };
        let seen = self.scan(&baseline.watched, &Scan::new());
        let found = differences(&baseline.seen, &seen);
        if accept {
            own::save(&self.0.file(BASELINE), &Baseline { seen, ..baseline })?;
        }
        Ok(Some(found))
    }

    fn ignored(&self, watched: &Watched) -> Vec<Pattern> {
        let own_folder = Pattern::escape(&self.0.base().to_string_lossy());
        let patterns = NOISE
            .into_iter()
            .chain(watched.ignored.iter().map(String::as_str))
            .chain([own_folder.as_str()]);
        patterns
            .filter_map(|pattern| Pattern::new(pattern.trim_end_matches('/')).ok())
            .collect()
    }

    /// What `known` has under the same stamp is not read again.
    fn scan(&self, watched: &Watched, known: &Scan) -> Scan {
        forget_cached_state();
        let ignored = self.ignored(watched);
        let nothing = BTreeMap::new();
        let patterns = if watched.paths.is_empty() {
            USUAL.map(String::from).into()
        } else {
            watched.paths.clone()
        };
        let scan = |pattern: String| {
            let known = known.get(&pattern).unwrap_or(&nothing);
            let seen = if pattern == PACKAGES {
                packages(known)
            } else {
                files(&pattern, &ignored, known)
            };
            (pattern, seen)
        };
        patterns.into_iter().map(scan).collect()
    }
}

/// The differences from the baseline that are not the run's own work.
fn foreign(before: &Before, explanations: &Explanations, old: &Scan, new: &Scan) -> Vec<String> {
    let is_in = |scan: &Scan, path: &Path| {
        scan.values()
            .any(|files| files.contains_key(&*path.to_string_lossy()))
    };
    let is_own = |subject: &String| {
        let path = Path::new(subject);
        if before.differing.contains(subject) && !explanations.has_rewritten(path) {
            false
        } else if path.is_absolute() {
            explanations.explain(path, |path| is_in(new, path) && !is_in(old, path))
        } else {
            explanations.has_program()
        }
    };
    differences(old, new)
        .into_iter()
        .map(|difference| difference.subject)
        .filter(|subject| !is_own(subject))
        .collect()
}

fn differences(old: &Scan, new: &Scan) -> Vec<Difference> {
    let mut found = BTreeSet::new();
    for (old, new) in old
        .iter()
        .filter_map(|(pattern, old)| Some((old, new.get(pattern)?)))
    {
        for subject in old.keys().chain(new.keys()) {
            let change = match (old.get(subject), new.get(subject)) {
                (Some(Seen(before, _)), Some(Seen(after, _))) if before == after => continue,
                (Some(_), Some(_)) => "changed",
                (Some(_), None) => "removed",
                (None, _) => "added",
            };
            found.insert(Difference {
                subject: subject.clone(),
                change,
            });
        }
    }
    found.into_iter().collect()
}
