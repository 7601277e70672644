//! The variables that a host has before any play: from the inventory, `group_vars` and `host_vars`.

use std::cell::Cell;
use std::collections::HashMap;
use std::path::Path;

use super::{HostId, Inventory};
use crate::map;
use crate::python::{self, Caller, Kind, OWN_VARS_PLUGIN};
use crate::secrets::sops;
use crate::system::Host;
use crate::value::secrecy::{Naming, grade_decrypted};
use crate::value::{Error, Map};
use crate::value::{Result, Value};
use crate::vars::{Files, Layers, Level, VARS_EXTENSIONS};
use crate::vars::{Vars, as_vars};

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
        let plugins = files.plugins.vars_plugins();
        for (kind, level, names) in kinds {
            for base in self.folders.iter().chain(&self.playbook_folder) {
                for (plugin, is_enabled) in &plugins {
                    if plugin == OWN_VARS_PLUGIN {
                        add_files(&mut layers, level, &base.join(kind), names, files)?;
                    } else if names.is_empty() || files.plugins.only_finds() {
                        continue;
                    } else if plugin == sops::PLUGIN
                        && files.plugins.has_usual_sops()
                        && let Some(vars) = files.of_sops(&base.join(kind), names)?
                    {
                        layers.add(level, &vars);
                    } else {
                        layers.add(
                            level,
                            &self.ask_plugin(map! { "name" => plugin, "is_enabled" => *is_enabled, "folder" => base }, host, (level != Level::HostVars).then_some(names), files)?,
                        );
                    }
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

fn add_files(
    layers: &mut Layers,
    level: Level,
    folder: &Path,
    names: &[&str],
    files: &Files,
) -> Result<()> {
    if Host::local().is_dir(folder) {
        for name in names.iter().filter(|name| !name.contains('/')) {
            layers.add(
                level,
                &files
                    .named(folder, name, &VARS_EXTENSIONS)?
                    .unwrap_or_default(),
            );
        }
    }
    Ok(())
}

/// Notes whether a plugin has read an encrypted file.
pub(super) struct Reader<'a> {
    files: &'a Files,
    has_decrypted: Cell<bool>,
}

impl Reader<'_> {
    /// Gives the plugin's answer, and whether that may hold secrets.
    pub fn call(
        files: &Files,
        kind: Kind,
        name: &str,
        function: &str,
        request: Map,
    ) -> Result<(Value, bool)> {
        let reader = Reader {
            files,
            has_decrypted: Cell::new(python::gives_secrets(name)),
        };
        let what = format!("the {kind} plugin {name}");
        let named = |error: Error| {
            if error.hint.is_some() {
                error
            } else {
                error.context(format_args!("{what} failed"))
            }
        };
        let value = files
            .plugins
            .call(&what, function, request, &reader)
            .map_err(named)?;
        Ok((value, reader.has_decrypted.get()))
    }
}

impl Caller for Reader<'_> {
    fn answer(&self, question: &str, details: &Value) -> Result<Value> {
        let answer = self.files.keyring.answer(question, details)?;
        self.has_decrypted
            .set(self.has_decrypted.get() || answer.is_secret());
        Ok(answer)
    }
}

impl Inventory {
    /// Asks a vars plugin about these `groups` of the host, or else about the host itself.
    fn ask_plugin(
        &self,
        plugin: Map,
        host: HostId,
        groups: Option<&[&str]>,
        files: &Files,
    ) -> Result<Vars> {
        let name = plugin
            .get("name")
            .map(|name| name.text().into_owned())
            .unwrap_or_default();
        let group = |name: &str| {
            let members: Value = self
                .members(name)
                .into_iter()
                .map(|member| self.name(member))
                .collect();
            map! { "name" => name, "vars" => self.group(name).map(|group| Map::clone(&group.vars)), "hosts" => members }
        };
        let own_groups: Value = self
            .groups_by_precedence(host)
            .into_iter()
            .map(group)
            .collect();
        let described = map! { "name" => self.name(host), "vars" => Map::clone(self.own_vars(host)), "groups" => own_groups };
        let request = plugin
            .with("host", described)
            .with("groups", groups.map(<[&str]>::to_vec));
        let (vars, is_secret) = Reader::call(files, Kind::Vars, &name, "variables", request)?;
        as_vars(
            &if is_secret {
                grade_decrypted(vars, Naming::Unknown, true)
            } else {
                vars
            },
            "what a vars plugin gives",
        )
    }
}
