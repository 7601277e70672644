//! The variables that a host has before any play: from the inventory, `group_vars` and `host_vars`.

use std::collections::HashMap;
use std::path::Path;

use super::{HostId, Inventory};
use crate::system::Host;
use crate::value::{Result, Value};
use crate::vars::{Files, Layers, Level, VARS_EXTENSIONS};

impl Inventory {
    pub fn set_playbook_folder(&mut self, folder: &Path) {
        if self.playbook_folder.as_deref() != Some(folder) {
            self.playbook_folder = Some(folder.into());
            self.forget_variables();
        }
    }

    pub(super) fn forget_variables(&mut self) {
        for host in self.hosts.values_mut() {
            drop(host.layers.take());
        }
    }

    /// Only this host's files are opened, and only now: a web node never needs the key to the db's.
    pub fn variables(&self, host: HostId, files: &Files) -> Result<&Layers> {
        self.hosts[host]
            .layers
            .get_or_init(|| self.read_variables(host, files))
            .as_ref()
            .map_err(Clone::clone)
    }

    /// Those that the sources themselves set.
    pub(super) fn add_inline_variables(&self, host: HostId, layers: &mut Layers) {
        for group in &self.groups_by_precedence(host) {
            layers.add(Level::InventoryGroups, &self.groups[*group].vars);
        }
        layers.add(Level::InventoryHost, &self.hosts[host].vars);
    }

    fn read_variables(&self, host: HostId, files: &Files) -> Result<Layers> {
        let mut layers = Layers::new(files.merge);
        let groups = self.groups_by_precedence(host);
        self.add_inline_variables(host, &mut layers);
        let host_names: Vec<&str> = [self.name(host)]
            .into_iter()
            .chain(self.hosts[host].aliases.iter().map(String::as_str))
            .collect();
        let kinds = [
            ("group_vars", Level::GroupVarsAll, &groups[..1]),
            ("group_vars", Level::GroupVars, &groups[1..]),
            ("host_vars", Level::HostVars, &host_names),
        ];
        for (kind, level, names) in kinds {
            let folders = self
                .folders
                .iter()
                .chain(&self.playbook_folder)
                .map(|folder| folder.join(kind));
            for folder in folders.filter(|folder| Host::local().is_dir(folder)) {
                for name in names.iter().filter(|name| !name.contains('/')) {
                    layers.add(
                        level,
                        &files
                            .named(&folder, name, &VARS_EXTENSIONS)?
                            .unwrap_or_default(),
                    );
                }
            }
        }
        self.add_secrets(host, files, &mut layers)?;
        Ok(layers)
    }

    /// `all`, then parents before their children, then by priority and by name.
    fn groups_by_precedence(&self, host: HostId) -> Vec<&str> {
        let mut groups = self.groups_of(host);
        let mut depths = HashMap::new();
        groups.sort_by_cached_key(|name| {
            let group = &self.groups[*name];
            (
                group.rank,
                self.depth(name, &mut depths),
                group
                    .vars
                    .get("ansible_group_priority")
                    .and_then(Value::to_int)
                    .unwrap_or(1),
            )
        });
        groups.insert(0, "all");
        groups
    }

    fn depth<'a>(&'a self, group: &'a str, known: &mut HashMap<&'a str, usize>) -> usize {
        if let Some(&depth) = known.get(group) {
            return depth;
        }
        let depth = self.groups[group]
            .parents
            .iter()
            .map(|parent| self.depth(parent, known) + 1)
            .max()
            .unwrap_or(0);
        known.insert(group, depth);
        depth
    }
}
