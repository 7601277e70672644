//! The machine that haler runs on, as a host of the inventory.

use super::{HostId, Inventory, LOCALHOST, LOOPBACK_NAMES, Member};
use crate::map;
use crate::value::Value;

#[derive(Clone, Debug, Default)]
pub struct Node {
    /// The short host name, and the full one.
    pub names: Vec<String>,
    pub node_type: Option<String>,
    pub env: Option<String>,
    /// The type and the environment came from their flags, and not from `-e`.
    pub by_flags: bool,
}

impl Inventory {
    /// Makes sure that `localhost` can be named, as Ansible does when no source lists it.
    pub fn add_implicit_localhost(&mut self) {
        let host = self
            .find(LOCALHOST)
            .filter(|&host| !self.hosts[host].unlisted);
        if host.is_none() {
            let vars = map! { "ansible_connection" => Value::from("local").trusted() }.into();
            self.hosts.insert(
                LOCALHOST.into(),
                Member {
                    vars,
                    unlisted: true,
                    ..Member::default()
                },
            );
        }
    }

    /// Adds the node unless a source lists it, and puts it in the groups of its type and environment.
    pub fn add_node(&mut self, node: &Node) {
        let listed = self.listed().find(|&host| self.is_named_like(host, node));
        if listed.is_some() && !node.by_flags {
            return;
        }
        let host = listed.unwrap_or_else(|| {
            self.add_host(
                LOCALHOST,
                &map! { "ansible_connection" => Value::from("local").trusted() },
            )
        });
        let names = node.names.iter().map(String::as_str).chain([LOCALHOST]);
        let free: Vec<_> = names
            .filter(|name| !self.hosts.contains_key(*name))
            .map(String::from)
            .collect();
        self.hosts[host].aliases.extend(free);
        let both = node
            .node_type
            .as_ref()
            .zip(node.env.as_ref())
            .map(|(node_type, env)| format!("{node_type}_{env}"));
        for (rank, group) in (1..).zip([&node.node_type, &node.env, &both]) {
            if let Some(group) = group {
                self.join(host, group);
                self.groups[group].rank = rank;
            }
        }
    }

    /// Makes one host of a node that is listed under several names, with the groups and variables of all.
    pub fn merge_names(&mut self, node: &Node) {
        let mut named: Vec<HostId> = self
            .listed()
            .filter(|&host| self.is_named_like(host, node))
            .collect();
        named.sort_by_key(|&host| LOOPBACK_NAMES.contains(&self.name(host)));
        let Some((&kept, others)) = named.split_first() else {
            return;
        };
        for &other in others {
            let name = self.name(other).to_owned();
            let member = std::mem::replace(
                &mut self.hosts[other],
                Member {
                    unlisted: true,
                    ..Member::default()
                },
            );
            for group in self.groups.values_mut() {
                if group.hosts.shift_remove(&other) {
                    group.hosts.insert(kept);
                }
            }
            let mut vars = member.vars;
            let own = &mut self.hosts[kept];
            crate::vars::combine(&mut vars, &own.vars, self.merge);
            own.vars = vars;
            own.groups.extend(member.groups);
            own.aliases.push(name);
            own.layers.take();
        }
    }

    pub fn is_named_like(&self, host: HostId, node: &Node) -> bool {
        let name = self.name(host);
        LOOPBACK_NAMES.contains(&name) || node.names.iter().any(|own| own == name)
    }
}
