//! What a module's outcome does to the run.

use super::runner::{HostRecord, Runner, Standing};
use crate::inventory::HostId;
use crate::module::Effect;
use crate::run::task::learn;
use crate::value::Result;

impl Runner<'_> {
    pub fn take_effect(&mut self, host: HostId, effect: &Effect) -> Result<()> {
        let inventory = &mut self.world.inventory;
        match effect {
            Effect::AddHost { name, groups, vars } => {
                let added = inventory.add_host(name, vars);
                for group in groups {
                    inventory.join(added, group);
                }
            }
            Effect::JoinGroup { group, parents } => {
                inventory.join(host, group);
                for parent in parents {
                    inventory.nest(group, parent)?;
                }
            }
            Effect::Reboot(command) => self.reboot = Some(command.argv.clone()),
            _ => learn(
                &mut self.world.learned[host],
                effect,
                self.world.project.files.merge,
            ),
        }
        if matches!(
            effect,
            Effect::Facts(_)
                | Effect::SetVars {
                    cacheable: true,
                    ..
                }
        ) {
            self.world.store_cached_facts(host)?;
        } else if matches!(effect, Effect::AddHost { .. } | Effect::JoinGroup { .. }) {
            self.additions.push((host, effect.clone()));
            self.sync_host_tables();
        }
        Ok(())
    }

    pub fn refresh_inventory(&mut self) -> Result<()> {
        let mut listed = self.active(&self.stage.batch);
        listed.retain(|&host| self.world.inventory.is_listed(host));
        self.world.read_inventory()?;
        self.sync_host_tables();
        for (host, effect) in std::mem::take(&mut self.additions) {
            if self.world.inventory.is_listed(host) || matches!(effect, Effect::AddHost { .. }) {
                self.take_effect(host, &effect)?;
            }
        }
        listed.retain(|&host| !self.world.inventory.is_listed(host));
        for vanished in listed {
            self.stand_down(vanished, Standing::LeftPlay);
        }
        Ok(())
    }

    pub fn sync_host_tables(&mut self) {
        self.world.sync_host_tables();
        self.records
            .resize_with(self.world.inventory.len(), HostRecord::default);
    }
}
