//! Hosts, their groups, and the variables that come with them.

mod constructed;
mod gcp;
mod ini;
mod names;
mod node;
mod pattern;
mod script;
mod source;
mod targeting;
mod variables;
mod yaml;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use indexmap::{IndexMap, IndexSet};
pub use names::split_port;
pub use node::Node;
pub use script::UNTRUSTED;
pub use source::Sources;
pub use targeting::{Audience, Targeting};

use crate::bail;
use crate::value::{Map, Result, Value};
use crate::vars::{Layers, Vars, combine};

/// A host's place in the inventory. Hosts are never removed, so it stays valid for the whole run.
pub type HostId = usize;

pub const LOCALHOST: &str = "localhost";
const LOOPBACK_NAMES: [&str; 3] = [LOCALHOST, "127.0.0.1", "::1"];

#[derive(Default)]
struct Member {
    vars: Vars,
    /// The groups that name it themselves.
    groups: IndexSet<String>,
    /// No source lists it, so it is in no group, not even `all`.
    unlisted: bool,
    /// Other names that it answers to: the node's own.
    aliases: Vec<String>,
    layers: OnceLock<Result<Layers>>,
}

#[derive(Default)]
pub struct Group {
    pub vars: Vars,
    pub hosts: IndexSet<HostId>,
    pub children: IndexSet<String>,
    parents: IndexSet<String>,
    /// Above 0 for the node's type and environment, whose variables beat those of all other groups.
    rank: u8,
}

pub struct Inventory {
    hosts: IndexMap<String, Member>,
    groups: IndexMap<String, Group>,
    /// Where `group_vars` and `host_vars` are looked for; a later one wins.
    folders: Vec<PathBuf>,
    playbook_folder: Option<PathBuf>,
    listing: OnceLock<Value>,
    /// `hash_behaviour = merge`.
    merge: bool,
    pub targeting: Option<Targeting>,
}

impl Default for Inventory {
    fn default() -> Inventory {
        let groups = ["all", "ungrouped"]
            .map(|name| (name.to_owned(), Group::default()))
            .into();
        Inventory {
            hosts: IndexMap::new(),
            groups,
            folders: Vec::new(),
            playbook_folder: None,
            listing: OnceLock::new(),
            merge: false,
            targeting: None,
        }
    }
}

impl Inventory {
    pub fn len(&self) -> usize {
        self.hosts.len()
    }

    pub fn is_empty(&self) -> bool {
        self.hosts.is_empty()
    }

    pub fn name(&self, host: HostId) -> &str {
        self.hosts.get_index(host).map_or("", |(name, _)| name)
    }

    /// By its name or an alias. The loopback names all lead to one host.
    pub fn find(&self, name: &str) -> Option<HostId> {
        let aliased = || {
            self.hosts
                .values()
                .position(|host| host.aliases.iter().any(|alias| alias == name))
        };
        let loopback = || {
            if !LOOPBACK_NAMES.contains(&name) {
                return None;
            }
            LOOPBACK_NAMES
                .iter()
                .find_map(|name| self.hosts.get_index_of(*name))
        };
        let own = self.hosts.get_index_of(name);
        own.filter(|&host| !self.hosts[host].unlisted)
            .or_else(aliased)
            .or(own)
            .or_else(loopback)
    }

    /// The variables that were given with the host itself.
    pub fn own_vars(&self, host: HostId) -> &Vars {
        &self.hosts[host].vars
    }

    /// Those of the sources, which may have `group_vars` and `host_vars`.
    pub fn folders(&self) -> &[PathBuf] {
        &self.folders
    }

    pub fn is_listed(&self, host: HostId) -> bool {
        !self.hosts[host].unlisted
    }

    pub fn listed(&self) -> impl Iterator<Item = HostId> {
        (0..self.len()).filter(|&host| self.is_listed(host))
    }

    pub fn group(&self, name: &str) -> Option<&Group> {
        self.groups.get(name)
    }

    pub fn group_names(&self) -> impl Iterator<Item = &str> {
        self.groups.keys().map(String::as_str)
    }

    /// Adds a host, or more variables to one that is there.
    pub fn add_host(&mut self, name: &str, vars: &Map) -> HostId {
        self.listing.take();
        let entry = self.hosts.entry(name.into());
        let id = entry.index();
        let host = entry.or_default();
        host.unlisted = false;
        host.layers.take();
        combine(&mut host.vars, &Arc::new(vars.clone()), self.merge);
        id
    }

    pub fn add_group(&mut self, name: &str) -> &mut Group {
        self.listing.take();
        self.groups.entry(name.into()).or_default()
    }

    pub fn set_group_vars(&mut self, name: &str, vars: &Map) {
        let merge = self.merge;
        combine(
            &mut self.add_group(name).vars,
            &Arc::new(vars.clone()),
            merge,
        );
        self.forget_variables();
    }

    pub fn join(&mut self, host: HostId, group: &str) {
        self.add_group(group).hosts.insert(host);
        self.hosts[host].layers.take();
        self.hosts[host].groups.insert(group.into());
    }

    pub fn nest(&mut self, child: &str, parent: &str) -> Result<()> {
        self.add_group(child);
        if self.add_group(parent).children.contains(child) || parent == "all" {
            return Ok(());
        }
        if child == "all" || self.with_ancestors([parent]).contains(child) {
            bail!("the group '{child}' cannot be inside '{parent}', which is inside it");
        }
        self.groups[parent].children.insert(child.into());
        self.groups[child].parents.insert(parent.into());
        self.forget_variables();
        Ok(())
    }

    fn with_ancestors<'a>(
        &'a self,
        groups: impl IntoIterator<Item = &'a str>,
    ) -> IndexSet<&'a str> {
        self.closure(groups, |group| &group.parents)
    }

    /// The groups and all that `next` leads to, breadth first.
    fn closure<'a>(
        &'a self,
        groups: impl IntoIterator<Item = &'a str>,
        next: fn(&Group) -> &IndexSet<String>,
    ) -> IndexSet<&'a str> {
        let mut found: IndexSet<&str> = groups.into_iter().collect();
        let mut index = 0;
        while let Some(&name) = found.get_index(index) {
            found.extend(next(&self.groups[name]).iter().map(String::as_str));
            index += 1;
        }
        found
    }

    /// The groups directly inside one.
    pub fn children(&self, group: &str) -> Vec<&str> {
        match group {
            "all" => self
                .groups
                .iter()
                .filter(|(name, group)| *name != "all" && group.parents.is_empty())
                .map(|(name, _)| name.as_str())
                .collect(),
            _ => self
                .groups
                .get(group)
                .into_iter()
                .flat_map(|group| &group.children)
                .map(String::as_str)
                .collect(),
        }
    }

    /// A group's hosts, those of the groups inside it too.
    pub fn members(&self, group: &str) -> IndexSet<HostId> {
        let ungrouped = || {
            self.listed()
                .filter(|&host| self.groups_of(host) == ["ungrouped"])
        };
        let inside = |groups: Vec<_>| {
            self.closure(groups, |group| &group.children)
                .into_iter()
                .filter(|name| *name != "ungrouped")
                .flat_map(|name| self.groups[name].hosts.iter().copied())
        };
        match group {
            "all" => self.groups["all"]
                .hosts
                .iter()
                .copied()
                .chain(ungrouped())
                .chain(inside(self.children("all")))
                .filter(|&host| !self.hosts[host].unlisted)
                .collect(),
            "ungrouped" => ungrouped().collect(),
            _ => inside(
                self.groups
                    .get_key_value(group)
                    .map(|(name, _)| name.as_str())
                    .into_iter()
                    .collect(),
            )
            .collect(),
        }
    }

    /// `group_names`: sorted, and without `all`.
    pub fn groups_of(&self, host: HostId) -> Vec<&str> {
        let own = self.hosts[host]
            .groups
            .iter()
            .map(String::as_str)
            .filter(|name| !["all", "ungrouped"].contains(name));
        let mut groups: Vec<&str> = self.with_ancestors(own).into_iter().collect();
        if groups.is_empty() && !self.hosts[host].unlisted {
            groups.push("ungrouped");
        }
        groups.sort_unstable();
        groups
    }

    /// `groups`.
    pub fn listing(&self) -> &Value {
        let hosts = |group: &str| {
            self.members(group)
                .iter()
                .map(|&host| self.name(host))
                .collect::<Value>()
        };
        self.listing.get_or_init(|| {
            self.group_names()
                .map(|group| (group, hosts(group)))
                .collect::<Map>()
                .into()
        })
    }

    /// The start of a fresh reading of the sources: each host keeps its id, and is unlisted until one names it.
    pub fn emptied(&self) -> Inventory {
        let hosts = self
            .hosts
            .keys()
            .map(|name| {
                (
                    name.clone(),
                    Member {
                        unlisted: true,
                        ..Member::default()
                    },
                )
            })
            .collect();
        Inventory {
            hosts,
            playbook_folder: self.playbook_folder.clone(),
            ..Inventory::default()
        }
    }
}
