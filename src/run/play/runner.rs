//! Plays from first to last, each in its batches.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::handlers::Handlers;
use super::pending::Pending;
use crate::inventory::HostId;
use crate::playbook::{Keyword, Play, check_strategy};
use crate::report::{Counts, Event, Observer, Summary};
use crate::run::memory::Memory;
use crate::run::project::World;
use crate::run::scope::PlayState;
use crate::run::target::Connections;
use crate::settings::Setting;
use crate::value::Result;

/// Whether a host takes the next task, and if not, why.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Standing {
    #[default]
    Active,
    Failed,
    Unreachable,
    LeftRole,
    LeftPlay,
}

#[derive(Clone, Default)]
pub(super) struct HostRecord {
    pub standing: Standing,
    pub counts: Counts,
    /// How many tasks were not skipped, which tells whether a role has really run.
    pub tasks_run: u32,
    /// How often `clear_host_errors` has run for it.
    pub errors_cleared: u32,
}

pub(super) struct Runner<'a> {
    pub world: World,
    pub stage: PlayState,
    pub handlers: Handlers,
    pub observer: &'a dyn Observer,
    pub memory: &'a dyn Memory,
    pub connections: Connections,
    pub pending: Pending,
    pub records: Vec<HostRecord>,
    /// The files that this run has written from a secret.
    pub secret_paths: Mutex<HashSet<PathBuf>>,
    /// What `add_host` and `group_by` did, to be done again when the inventory is read anew.
    pub additions: Vec<(HostId, crate::module::Effect)>,
    /// A `rescue` around the current task would catch its failure.
    pub rescuable: bool,
    /// `--start-at-task`, until that task is reached.
    pub start_at: Option<String>,
    pub play_ended: bool,
    pub reboot: Option<Vec<std::ffi::OsString>>,
}

impl Runner<'_> {
    pub fn run(mut self, plays: &[Arc<Play>]) -> Summary {
        let error = self.plays(plays).err();
        let mut hosts = BTreeMap::new();
        let mut summary = Summary::default();
        for (host, record) in self.records.iter().enumerate() {
            summary.failed |= record.standing == Standing::Failed;
            summary.unreachable |= record.standing == Standing::Unreachable;
            hosts.extend(
                (record.counts != Counts::default())
                    .then(|| (self.world.inventory.name(host).to_owned(), record.counts)),
            );
        }
        let summary = Summary {
            hosts,
            error,
            reboot: self.reboot,
            ..summary
        };
        self.observer.notice(&Event::Finished(&summary));
        summary
    }

    fn plays(&mut self, plays: &[Arc<Play>]) -> Result<()> {
        let mut matched = false;
        let mut namesakes = HashMap::new();
        for play in plays {
            self.world.enter(&play.folder);

            self.stage = PlayState::new(&self.world, play)?;
            let count = *namesakes
                .entry(self.stage.name.clone())
                .and_modify(|count| *count += 1)
                .or_insert(1);
            self.stage.number(count);
            let hosts = self.stage.select(&self.world, true)?;
            if !hosts.is_empty() {
                self.stage.require_secrets()?;
            }
            matched |= !hosts.is_empty();
            if hosts.is_empty() {
                self.observer.notice(&Event::PlayStarted {
                    name: &self.stage.name,
                });
                self.observer.notice(&Event::NoHostsMatched);
                self.pending.passed_over(&self.stage.key);
            }
            self.play_ended = false;
            for (index, batch) in self
                .stage
                .batches(&self.world, &hosts)?
                .into_iter()
                .enumerate()
            {
                if index > 0 {
                    self.stage = PlayState::new(&self.world, play)?;
                    self.stage.number(count);
                }
                let started = self.active(&batch);
                self.stage.hosts = hosts.clone();
                self.stage.batch = batch;
                self.batch(&started)?;
                // When a whole batch has failed, nothing that comes after it runs.
                if self.reboot.is_some()
                    || (!started.is_empty() && self.active(&started).is_empty())
                {
                    return Ok(());
                } else if self.play_ended {
                    break;
                }
            }
        }
        if self.world.options.pull && !matched {
            return Err(self.world.no_play_matches());
        }
        self.pending.drop_vanished(self.memory)
    }

    fn batch(&mut self, hosts: &[HostId]) -> Result<()> {
        self.stage.gone = self
            .stage
            .hosts
            .iter()
            .copied()
            .filter(|&host| self.records[host].standing != Standing::Active)
            .collect();
        self.observer.notice(&Event::PlayStarted {
            name: &self.stage.name,
        });
        let play = self.stage.play.clone();
        self.handlers = Handlers::new(play.handlers.clone());
        let view = self.stage.view(&self.world);
        if let Some(strategy) = view.keyword(Keyword::Strategy)?.or(self
            .world
            .project
            .settings
            .get(Setting::Strategy)
            .cloned())
        {
            check_strategy(&strategy)?;
        }
        let gathering = self
            .world
            .project
            .settings
            .text(Setting::Gathering)
            .unwrap_or("implicit");
        let force_handlers = view
            .flag(Keyword::ForceHandlers)?
            .unwrap_or(self.world.options.force_handlers);
        let needs_facts = |host: &HostId| {
            gathering != "smart"
                || !self.world.learned[*host]
                    .facts()
                    .contains_key("module_setup")
        };
        if view
            .flag(Keyword::GatherFacts)?
            .unwrap_or(gathering != "explicit")
        {
            let without_facts: Vec<_> = hosts.iter().copied().filter(needs_facts).collect();
            let start_at = self.start_at.take();
            self.steps(&play.gather_facts, &without_facts)?;
            self.start_at = start_at;
        }
        let counts_before: Vec<Counts> = hosts
            .iter()
            .map(|&host| self.records[host].counts)
            .collect();
        for (index, section) in play.sections.iter().enumerate() {
            self.steps(section, hosts)?;
            if index + 1 == play.sections.len() {
                let skipped_all = !self.world.options.runs_every_task()
                    && hosts
                        .iter()
                        .map(|&host| self.records[host].counts)
                        .eq(counts_before.iter().copied());
                self.notify_pending(hosts, skipped_all);
            }
            if force_handlers {
                self.despite_failure(hosts, |runner| runner.flush_handlers(hosts))?
            } else {
                self.flush_handlers(hosts)?
            }
        }
        self.restore(hosts, Standing::LeftPlay);
        Ok(())
    }

    pub fn active(&self, hosts: &[HostId]) -> Vec<HostId> {
        self.with_standing(hosts, Standing::Active)
    }

    pub fn has_stopped(&self, host: HostId) -> bool {
        matches!(
            self.records[host].standing,
            Standing::Failed | Standing::Unreachable
        )
    }

    pub fn with_standing(&self, hosts: &[HostId], standing: Standing) -> Vec<HostId> {
        hosts
            .iter()
            .copied()
            .filter(|&host| self.records[host].standing == standing)
            .collect()
    }

    /// Makes the hosts with this standing active again, and names them.
    pub fn restore(&mut self, hosts: &[HostId], standing: Standing) -> Vec<HostId> {
        let restored = self.with_standing(hosts, standing);
        for &host in &restored {
            self.records[host].standing = Standing::Active;
        }
        restored
    }

    /// Lets failed hosts take part in `work`, as in an `always`. They stay failed.
    pub fn despite_failure(
        &mut self,
        hosts: &[HostId],
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let failed = self.restore(hosts, Standing::Failed);
        let errors_cleared: Vec<u32> = failed
            .iter()
            .map(|&host| self.records[host].errors_cleared)
            .collect();
        let outcome = work(self);
        for (host, errors_cleared) in failed.into_iter().zip(errors_cleared) {
            let record = &mut self.records[host];
            if record.errors_cleared > errors_cleared {
                self.stage.gone.remove(&host);
            } else if record.standing != Standing::Unreachable {
                record.standing = Standing::Failed;
            }
        }
        outcome
    }

    pub fn stand_down(&mut self, host: HostId, standing: Standing) {
        self.records[host].standing = standing;
        if standing != Standing::LeftRole && !(standing == Standing::Failed && self.rescuable) {
            self.stage.gone.insert(host);
        }
    }
}
