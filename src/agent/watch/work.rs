//! What a run did and when, by which its own changes are told from those that someone made meanwhile.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::system::{Host, Time};

/// The kernel stamps files by a clock that lags by up to this many seconds.
const CLOCK_LAG: f64 = 0.02;

/// Each path is without links in its folders.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    /// It may have changed anything.
    Program,
    Change(String),
    /// The file got all of its content, so it is the run's own whatever it held before.
    Rewrite(String),
    Remove(String),
}

/// It is noted when it begins, in case of a kill, and again when it ends.
#[derive(Serialize, Deserialize)]
pub struct Worked {
    pub work: Work,
    pub from: Time,
    pub to: Option<Time>,
}

/// The times of each piece of work, by their starts.
#[derive(Default)]
pub struct Explanations(HashMap<Work, HashMap<(i64, i64), Worked>>);

impl Explanations {
    pub fn parse(lines: &[u8]) -> Explanations {
        let mut explanations = Explanations::default();
        for worked in lines
            .split(|&byte| byte == b'\n')
            .filter_map(|line| serde_json::from_slice::<Worked>(line).ok())
        {
            let start = (worked.from.seconds, worked.from.nanoseconds);
            explanations
                .0
                .entry(worked.work.clone())
                .or_default()
                .insert(start, worked);
        }
        explanations
    }

    pub fn has_program(&self) -> bool {
        self.0.contains_key(&Work::Program)
    }

    pub fn has_rewritten(&self, path: &Path) -> bool {
        [real(path), target(path)].iter().any(|path| {
            self.0
                .contains_key(&Work::Rewrite(path.to_string_lossy().into()))
        })
    }

    /// Whether the run can have made the last change to the path. `is_new` says which paths the baseline lacks.
    pub fn explain(&self, path: &Path, is_new: impl Fn(&Path) -> bool) -> bool {
        self.explain_exactly(path, &is_new)
            || path.is_symlink() && self.explain_exactly(&target(path), &is_new)
    }

    fn explain_exactly(&self, path: &Path, is_new: impl Fn(&Path) -> bool) -> bool {
        let real = real(path);
        let name = |path: &Path| path.to_string_lossy().into_owned();
        let is_own = |work, time| self.times(&work).any(|worked| worked.covers(time));
        let programs_began_by = |time: f64| {
            self.times(&Work::Program)
                .any(|worked| worked.from.as_float() - CLOCK_LAG <= time)
        };
        // A folder's time moves with each file that comes and goes, so later work of the run may hide a program's.
        let folder_may_be_a_programs = |time: f64| {
            programs_began_by(time)
                && self
                    .0
                    .values()
                    .flat_map(HashMap::values)
                    .any(|worked| worked.covers(time))
        };
        let Some(changed) = changed_at(path) else {
            // What is gone has no time, but its folder has.
            return real
                .ancestors()
                .any(|path| self.0.contains_key(&Work::Remove(name(path))))
                || path
                    .ancestors()
                    .find_map(changed_at)
                    .is_some_and(folder_may_be_a_programs);
        };
        if [
            Work::Program,
            Work::Change(name(&real)),
            Work::Rewrite(name(&real)),
        ]
        .into_iter()
        .any(|work| is_own(work, changed))
        {
            return true;
        } else if Host::local()
            .lstat(path)
            .is_ok_and(|found| found.is_some_and(|found| found.is_dir()))
        {
            return self.0.contains_key(&Work::Change(name(&real)))
                || folder_may_be_a_programs(changed);
        }
        // A file that is moved with its folder keeps its own time.
        let mut new_folders = path.ancestors().skip(1).take_while(|folder| is_new(folder));
        !programs_began_by(changed)
            && new_folders.any(|folder| changed_at(folder).is_some_and(folder_may_be_a_programs))
    }

    fn times(&self, work: &Work) -> impl Iterator<Item = &Worked> + use<'_> {
        self.0.get(work).into_iter().flat_map(HashMap::values)
    }
}

impl Worked {
    fn covers(&self, time: f64) -> bool {
        self.from.as_float() - CLOCK_LAG <= time && self.to.is_none_or(|to| time <= to.as_float())
    }
}

fn changed_at(path: &Path) -> Option<f64> {
    Host::local()
        .lstat(path)
        .ok()
        .flatten()
        .map(|found| found.status_changed.as_float())
}

/// The path without links in its folders.
fn real(path: &Path) -> PathBuf {
    let folder = Host::local().real_path(path.parent().unwrap_or(path));
    folder.map_or(path.into(), |folder| {
        folder.join(path.file_name().unwrap_or_default())
    })
}

/// A link that is itself named as watched is read through.
fn target(path: &Path) -> PathBuf {
    Host::local().real_path(path).unwrap_or(path.into())
}
