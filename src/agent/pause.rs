//! Reasons not to run. Each has a file of its own, so that it can change while a run holds the lock.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::StateFolder;
use super::state::State;
use crate::report::warn;
use crate::source::Revision;
use crate::system::own;
use crate::value::{Error, ErrorKind, Result};

const PAUSE: &str = "pause.json";
const HOLD: &str = "hold.json";

/// No pull runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Pause {
    pub reason: String,
    pub since: Timestamp,
    pub until: Option<Timestamp>,
}

impl Pause {
    pub fn begin(folder: &StateFolder, reason: String, length: Option<Duration>) -> Result<Pause> {
        let since = Timestamp::now();
        let until = length.map(|length| since.checked_add(length)).transpose();
        let until = until.map_err(|_| {
            Error::of(ErrorKind::Usage, "the pause is too long").hint("leave out --for")
        })?;
        let pause = Pause {
            reason,
            since,
            until,
        };
        folder.make()?;
        own::save(&folder.file(PAUSE), &pause).map(|()| pause)
    }

    pub fn current(folder: &StateFolder) -> Result<Option<Pause>> {
        let path = folder.file(PAUSE);
        let mut pause = own::load::<Pause>(&path)?;
        if pause.is_none() && path.exists() {
            let reason = format!(
                "{} is damaged, so the node stays paused until `haler resume`",
                path.display()
            );
            warn(&reason);
            pause = Some(Pause {
                reason,
                ..Pause::default()
            });
        }
        Ok(pause.filter(|pause| pause.until.is_none_or(|until| Timestamp::now() < until)))
    }

    /// Says whether there was one.
    pub fn end(folder: &StateFolder) -> Result<bool> {
        let was_paused = Pause::current(folder)?.is_some();
        own::remove(&folder.file(PAUSE)).map(|()| was_paused)
    }
}

impl std::fmt::Display for Pause {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let until = self
            .until
            .map_or("`haler resume`".into(), |until| format!("{until:.0}"));
        write!(
            formatter,
            "since {:.0}, until {until}: {}",
            self.since, self.reason
        )
    }
}

/// Commits that were undone, and that pulls do not apply again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Hold {
    pub commits: Vec<String>,
    /// How often `--atomic` has undone the commit. After `haler rollback` it is 0, and there is no new try.
    pub failures: u32,
    /// Pulls that leave the commit alone before the next try.
    pub runs_left: u32,
    /// The tasks that cut the node off from its source, if that is why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub suspects: Vec<String>,
}

impl Hold {
    pub fn current(folder: &StateFolder) -> Result<Option<Hold>> {
        own::load(&folder.file(HOLD))
    }

    /// A damaged record does not say which commit it held, so it holds the one that the source now offers.
    pub(super) fn mend(folder: &StateFolder, state: &State, offered: &Revision) -> Result<()> {
        let path = folder.file(HOLD);
        if !path.exists() || Hold::current(folder)?.is_some() {
            return Ok(());
        } else if state
            .applied
            .last()
            .is_some_and(|applied| applied.revision.commit == offered.commit)
        {
            return own::remove(&path);
        }
        warn(&format!(
            "{} was damaged, so {offered} is held back",
            path.display()
        ));
        Hold {
            commits: vec![offered.commit.clone()],
            ..Hold::default()
        }
        .save(folder)
    }

    pub(super) fn save(&self, folder: &StateFolder) -> Result<()> {
        own::save(&folder.file(HOLD), self)
    }

    pub(super) fn keeps_back(&self, commit: &str) -> bool {
        self.commits.iter().any(|held| held == commit) && (self.failures == 0 || self.runs_left > 0)
    }

    /// The wait is counted in runs, so it suits any schedule and needs no clock: 0, 1, 3, 7, 15, then 31.
    pub(super) fn after_failure_of(&self, commit: &str) -> Hold {
        let failures = if self.commits == [commit] {
            self.failures.saturating_add(1)
        } else {
            1
        };
        Hold {
            commits: vec![commit.into()],
            failures,
            runs_left: (1 << (failures - 1).min(5)) - 1,
            suspects: Vec::new(),
        }
    }

    pub(super) fn count_run(&self, folder: &StateFolder) -> Result<()> {
        self.runs_left.checked_sub(1).map_or(Ok(()), |runs_left| {
            Hold {
                runs_left,
                ..self.clone()
            }
            .save(folder)
        })
    }

    /// Says whether there was one.
    pub fn end(folder: &StateFolder) -> Result<bool> {
        let was_held = Hold::current(folder)?.is_some() || folder.file(HOLD).exists();
        own::remove(&folder.file(HOLD)).map(|()| was_held)
    }
}

impl std::fmt::Display for Hold {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let commits = self
            .commits
            .iter()
            .map(|commit| format!("{commit:.10}"))
            .collect::<Vec<_>>()
            .join(", ");
        match self.failures {
            _ if !self.suspects.is_empty() => write!(
                formatter,
                "{commits}, which cut the node off from its source by {}; until a new commit or `haler resume`",
                self.suspects.join(", ")
            ),
            0 => write!(
                formatter,
                "{commits}, rolled back; until a new commit or `haler resume`"
            ),
            failures => {
                write!(
                    formatter,
                    "{commits}, undone by --atomic (try {failures}); runs before the next try: {}",
                    self.runs_left
                )
            }
        }
    }
}
