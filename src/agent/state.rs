//! What the next run must know. It is written only when it changes, so a converged run syncs nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use super::reboot::Reboots;
use super::{Job, StateFolder, Watched};
use crate::report::warn;
use crate::run::{HandlerId, Options};
use crate::source::{Revision, Signers};
use crate::system::{Host, own};
use crate::value::Result;

/// Two copies, so that damage to one loses neither the fallback nor the pins.
const COPIES: [&str; 2] = ["state.json", "state.copy.json"];
const MOST_PER_JOB: usize = 8;
const MOST_APPLIED: usize = 32;
const MOST_PINS: usize = 200;

/// A revision that a real run accepted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Applied {
    pub job: Job,
    pub revision: Revision,
    /// The last run of it went well to its end.
    pub settled: bool,
    /// Some run of it did.
    pub proven: bool,
    /// The [`Job::scope`] of the last run that did. `None` stands for any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proven_scope: Option<String>,
    /// Its last run ended for a reboot, and has not failed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_rebooting: bool,
}

/// Where a tag stood when it was accepted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pin {
    pub url: String,
    pub revision: Revision,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// Oldest first; the last is in force.
    pub applied: Vec<Applied>,
    pub pins: Vec<Pin>,
    pub pending_handlers: BTreeSet<HandlerId>,
    /// For each play with a pending handler: the playbooks of the run that notified it.
    pub playbooks_of_plays: BTreeMap<String, Vec<PathBuf>>,
    /// Files that were written from a secret.
    pub secret_files: BTreeSet<String>,
    pub reboots: Reboots,
    /// What the baseline of unmanaged drift covers.
    pub watched: Option<Watched>,
    /// How often changes have been undone on trial since the source last answered.
    #[serde(skip_serializing_if = "is_zero")]
    pub lifeline_trials: u32,
    /// Work of several steps that a module has begun and not finished.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unfinished: BTreeSet<String>,
    /// Each pending handler that has been started, once for each start that it did not come back from.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub handler_starts: Vec<HandlerId>,
    /// Those that the last pull required, even if it was refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signers: Option<Signers>,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl State {
    pub fn last(&self, is_wanted: impl Fn(&Job) -> bool) -> Option<&Applied> {
        self.applied.iter().rfind(|applied| is_wanted(&applied.job))
    }

    /// The last of these that succeeded or is waiting out a reboot, or else the last that was accepted.
    pub fn fallback(&self, is_wanted: impl Fn(&Job) -> bool) -> Option<&Revision> {
        self.last_good(|applied| is_wanted(&applied.job))
    }

    pub fn last_good(&self, is_wanted: impl Fn(&Applied) -> bool) -> Option<&Revision> {
        let wanted = || self.applied.iter().filter(|applied| is_wanted(applied));
        let good = wanted().rfind(|applied| applied.proven || applied.is_rebooting);
        good.or(wanted().next_back())
            .map(|applied| &applied.revision)
    }

    pub fn required_signers(&self) -> Signers {
        self.signers
            .as_ref()
            .or(self.applied.last().map(|last| &last.job.signers))
            .cloned()
            .unwrap_or_default()
    }

    fn find(&self, job: &Job, revision: &Revision) -> Option<&Applied> {
        self.applied
            .iter()
            .find(|applied| applied.job.is_like(job) && applied.revision.has_content_of(revision))
    }

    /// Whether these tasks of the revision, with these variables, have gone well to their end on this node.
    pub fn has_proven(&self, job: &Job, revision: &Revision) -> bool {
        self.find(job, revision).is_some_and(|applied| {
            applied.proven
                && applied
                    .proven_scope
                    .as_ref()
                    .is_none_or(|scope| *scope == job.scope())
        })
    }

    /// Whether the revision is in force and proven, so that whatever a run of it changes is a correction.
    pub fn has_converged_on(&self, job: &Job, revision: &Revision) -> bool {
        self.applied.last().is_some_and(|last| {
            last.proven && last.job.has_playbooks_of(job) && last.revision.has_content_of(revision)
        })
    }

    pub fn accept(&mut self, job: &Job, revision: &Revision) {
        let is_same = |applied: &Applied| {
            applied.job.is_like(job) && applied.revision.has_content_of(revision)
        };
        let settled = self
            .applied
            .last()
            .is_some_and(|last| is_same(last) && last.settled && last.job.has_scope_of(job));
        let known = self.find(job, revision).cloned().unwrap_or_default();
        self.applied.retain(|applied| !is_same(applied));
        let mut job = job.clone();
        (job.options.diff, job.options.verbosity) = (false, 0);
        // An `-e` may be a token for one use, so only the last pull's is kept.
        for Applied { job: older, .. } in &mut self.applied {
            if older.has_playbooks_of(&job) {
                older.options.extra_vars.clone_from(&job.options.extra_vars)
            } else {
                older
                    .options
                    .extra_vars
                    .retain(|vars| vars.starts_with('@'))
            }
        }
        let alike: Vec<_> = (0..self.applied.len())
            .filter(|&index| self.applied[index].job.is_like(&job))
            .collect();
        // However many releases fail, the last that succeeded stays.
        let last_good = alike
            .iter()
            .copied()
            .rfind(|&index| self.applied[index].proven);
        let oldest = match alike.len() >= MOST_PER_JOB {
            true => alike
                .iter()
                .copied()
                .find(|&index| Some(index) != last_good),
            false if self.applied.len() >= MOST_APPLIED => {
                (0..self.applied.len()).find(|&index| Some(index) != last_good)
            }
            false => None,
        };
        if let Some(oldest) = oldest {
            self.applied.remove(oldest);
        }
        if let Some(tag) = revision.tag() {
            self.pins
                .retain(|pin| pin.url != job.url || pin.revision.tag() != Some(tag));
            self.pins.push(Pin {
                url: job.url.clone(),
                revision: revision.clone(),
            });
            self.pins.drain(..self.pins.len().saturating_sub(MOST_PINS));
        }
        self.applied.push(Applied {
            job,
            revision: revision.clone(),
            settled,
            is_rebooting: false,
            ..known
        });
    }

    pub fn notify(&mut self, handlers: &[HandlerId], playbooks: &[PathBuf]) {
        self.playbooks_of_plays.retain(|play, _| {
            self.pending_handlers
                .iter()
                .any(|handler| handler.play == *play)
        });
        self.playbooks_of_plays.extend(
            handlers
                .iter()
                .map(|handler| (handler.play.clone(), playbooks.into())),
        );
        self.pending_handlers.extend(handlers.iter().cloned());
    }

    pub fn settle(&mut self, settled: bool) {
        if let Some(last) = self.applied.last_mut() {
            last.settled = settled;
            if settled {
                last.proven = true;
                last.proven_scope = Some(last.job.scope());
            }
        }
    }

    /// The first sound copy, and whether any was not.
    pub fn read(folder: &StateFolder) -> Result<(State, bool)> {
        let [first, second] = COPIES.map(|name| Host::local().read_if_exists(folder.file(name)));
        let texts = [first?, second?];
        let decoded = |index: usize| {
            texts[index].as_ref().map_or(Ok(None), |text| {
                own::decode(text, &folder.file(COPIES[index]))
            })
        };
        Ok(match decoded(0)? {
            Some(state) => (state, texts[0] != texts[1]),
            None => (decoded(1)?.unwrap_or_default(), texts != [None, None]),
        })
    }
}

/// The state of a run that holds the lock.
pub struct StoredState {
    folder: StateFolder,
    state: Mutex<State>,
    /// The disk has had no room for the last change.
    is_unsaved: AtomicBool,
}

impl StoredState {
    pub fn open(folder: &StateFolder) -> Result<StoredState> {
        let (state, is_damaged) = State::read(folder)?;
        let stored = StoredState {
            folder: folder.clone(),
            state: Mutex::new(state),
            is_unsaved: AtomicBool::new(false),
        };
        if is_damaged {
            if own::load::<State>(&folder.file(COPIES[0]))?.is_none() {
                let how = if stored.get().applied.is_empty() {
                    "started anew"
                } else {
                    "restored from its copy"
                };
                warn(&format!(
                    "{} was damaged, and has been {how}",
                    folder.file(COPIES[0]).display()
                ));
            }
            // On a full disk the run goes on with what was read.
            let _ = stored.write(&own::encode(&*stored.get())?);
        }
        Ok(stored)
    }

    pub fn get(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// On a full disk the change waits for [`StoredState::flush`], since the run may be the one that frees the disk.
    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> Result<T> {
        let mut state = self.get();
        let mut changed = state.clone();
        let answer = change(&mut changed);
        let text = own::encode(&changed)?;
        if text != own::encode(&*state)? {
            match self.write(&text) {
                Err(error) if !error.is_disk_full() => return Err(error),
                written => self.is_unsaved.store(written.is_err(), Ordering::Relaxed),
            }
            *state = changed;
        }
        Ok(answer)
    }

    /// Every change is on disk when this returns.
    pub fn flush(&self) -> Result<()> {
        if self.is_unsaved.load(Ordering::Relaxed) {
            self.write(&own::encode(&*self.get())?)?;
            self.is_unsaved.store(false, Ordering::Relaxed);
        }
        Ok(())
    }

    fn write(&self, text: &[u8]) -> Result<()> {
        let write = |name| own::write(&self.folder.file(name), text, 0o600);
        // The first copy is the state. The next run mends a second that falls behind.
        let written = write(COPIES[0]).map(|()| drop(write(COPIES[1])));
        written.map_err(|error| {
            error.hint("make room on the state folder's disk; the next run then carries on")
        })
    }
}

/// Those of the pull that is in force, in its checkout.
pub fn applied_options(folder: &StateFolder) -> Result<Option<Options>> {
    Ok(State::read(folder)?
        .0
        .applied
        .pop()
        .map(|Applied { job, .. }| Options {
            directory: job.directory.unwrap_or_else(|| folder.file("checkout")),
            ..job.options
        }))
}

/// Signatures stay required until a pull turns that off by name.
pub fn required_signers(folder: &StateFolder) -> Signers {
    // The pull itself reports a state that it cannot read, and ends there.
    State::read(folder)
        .map(|(state, _)| state.required_signers())
        .unwrap_or_default()
}
