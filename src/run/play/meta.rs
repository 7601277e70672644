//! `meta`: the actions that steer the run.

use super::runner::{Runner, Standing};
use crate::inventory::HostId;
use crate::playbook::{FREE_FORM, Keyword, Meta, Task};
use crate::run::item_result::ItemResult;
use crate::value::Result;

impl Runner<'_> {
    pub fn meta(&mut self, task: &Task, name: &str, hosts: &[HostId], once: bool) -> Result<()> {
        let action = Meta::named(
            &self.view(task, hosts.first().copied()).render(
                &task
                    .args
                    .get(FREE_FORM)
                    .cloned()
                    .unwrap_or_default()
                    .at(task.origin),
            )?,
        )?;
        let per_host = !once
            && matches!(
                action,
                Meta::EndHost
                    | Meta::EndRole
                    | Meta::FlushHandlers
                    | Meta::ResetConnection
                    | Meta::Noop
            );
        let mut chosen = Vec::new();
        for &host in if per_host { hosts } else { &hosts[..1] } {
            match self
                .view(task, Some(host))
                .first_false(task.frame.gathered(Keyword::When))?
            {
                None if per_host => chosen.push(host),
                None => chosen = self.stage.batch.clone(),
                Some(condition) => {
                    _ = self.report(task, name, host, ItemResult::skipped_by(condition))
                }
            }
        }
        let mut leave = |standing| {
            self.active(&chosen)
                .into_iter()
                .for_each(|host| self.stand_down(host, standing))
        };
        match action {
            _ if chosen.is_empty() => {}
            Meta::Noop => {}
            Meta::EndRole => leave(Standing::LeftRole),
            Meta::EndHost | Meta::EndBatch => leave(Standing::LeftPlay),
            Meta::EndPlay => {
                leave(Standing::LeftPlay);
                self.play_ended = true;
            }
            Meta::FlushHandlers => self.flush_handlers(&chosen)?,
            Meta::RefreshInventory => self.refresh_inventory()?,
            Meta::ResetConnection => chosen
                .iter()
                .for_each(|&host| self.connections.close(self.world.inventory.name(host))),
            Meta::ClearFacts => chosen.iter().try_for_each(|&host| {
                self.world.learned[host].clear_facts();
                self.world.store_cached_facts(host)
            })?,
            // A host in an `always` goes on after it; the others come back with the next play.
            Meta::ClearHostErrors => {
                for &host in &chosen {
                    self.records[host].errors_cleared += 1;
                }
                let stopped = [Standing::Failed, Standing::Unreachable]
                    .map(|standing| self.with_standing(&chosen, standing));
                for host in stopped.concat() {
                    self.records[host].standing = Standing::LeftPlay;
                }
            }
        }
        Ok(())
    }
}
