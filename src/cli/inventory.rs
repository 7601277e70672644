//! `haler inventory`, in the forms of `ansible-inventory`.

use super::run_flags::NodeFlags;
use crate::inventory::{HostId, UNTRUSTED};
use crate::map;
use crate::report::{self, exit};
use crate::run::World;
use crate::value::{Error, Map, Result, Value, json};

/// Show the hosts, their groups and their variables, with secrets masked
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  haler inventory -i hosts.ini --graph\n  haler inventory --node-type web --env prod --host localhost"
)]
pub struct Inventory {
    /// All groups and each host's variables, as JSON
    #[arg(long, conflicts_with_all = ["graph", "host"])]
    list: bool,
    /// The groups as a tree; this is the default
    #[arg(long, conflicts_with = "host")]
    graph: bool,
    /// One host's variables, as JSON
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// The group at the top of the tree
    #[arg(default_value = "all")]
    group: String,
    #[command(flatten)]
    node: NodeFlags,
}

impl Inventory {
    pub fn run(self) -> Result<u8> {
        let directory = std::env::current_dir()?;
        let mut world = World::new(self.node.options(directory.clone(), Vec::new()))?;
        // As in Ansible, the `group_vars` of the working folder count only through an inventory in it.
        if world.node.by_flags {
            world.enter(&directory);
        }
        let shown = Shown {
            hosts: world.select("all", true)?.into_iter().collect(),
            world: &world,
        };
        let as_json = |map: Map| {
            json::Style {
                indent: Some(4),
                sort_keys: true,
                unicode: true,
                separators: None,
            }
            .write(&Value::from(map).masked())
        };
        let unknown = |what: &str, name: &str| {
            Error::new(format!("the inventory has no {what} '{name}'"))
                .hint("`haler inventory --graph` shows what it has")
        };
        report::print(&match &self.host {
            Some(name) => as_json(
                shown.variables(
                    world
                        .inventory
                        .find(name)
                        .ok_or_else(|| unknown("host", name))?,
                )?,
            ),
            None if self.list => as_json(shown.list()?),
            None if world.inventory.group(&self.group).is_none() => {
                return Err(unknown("group", &self.group));
            }
            None => shown.graph(&self.group, 0).join("\n"),
        });
        Ok(exit::OK)
    }
}

struct Shown<'a> {
    world: &'a World,
    /// Those within the limit.
    hosts: indexmap::IndexSet<HostId>,
}

impl Shown<'_> {
    fn variables(&self, host: HostId) -> Result<Map> {
        let mut variables = self.world.host_view(host).layers()?.flattened();
        variables.retain(|name, _| {
            !["inventory_file", "inventory_dir", "ansible_group_priority"].contains(&&*name.text())
        });
        Ok(variables)
    }

    /// The hosts that the group lists itself.
    fn own_hosts(&self, group: &str) -> Vec<&str> {
        let inventory = &self.world.inventory;
        let hosts = match group {
            "all" => Default::default(),
            "ungrouped" => inventory.members(group),
            _ => inventory
                .group(group)
                .map(|group| group.hosts.clone())
                .unwrap_or_default(),
        };
        hosts
            .intersection(&self.hosts)
            .map(|&host| inventory.name(host))
            .collect()
    }

    fn list(&self) -> Result<Map> {
        let inventory = &self.world.inventory;
        let filled = |(_, value): &(Value, Value)| value.is_truthy();
        let variables = self
            .hosts
            .iter()
            .map(|&host| {
                Ok((
                    inventory.name(host),
                    Value::from(self.variables(host)?).map_leaves(&mut flag_untrusted),
                ))
            })
            .collect::<Result<Map>>()?;
        let group = |name| {
            map! { "hosts" => self.own_hosts(name), "children" => inventory.children(name) }
                .into_iter()
                .filter(filled)
                .collect::<Map>()
        };
        let groups: Map = inventory
            .group_names()
            .map(|name| (name.into(), group(name).into()))
            .filter(filled)
            .collect();
        Ok(groups.with("_meta", map! { "hostvars" => variables.into_iter().filter(filled).collect::<Map>(), "profile" => "inventory_legacy" }))
    }

    fn graph(&self, group: &str, depth: usize) -> Vec<String> {
        let line = |depth: usize, text: &str| {
            format!(
                "{}{}{text}",
                "  |".repeat(depth),
                if depth > 0 { "--" } else { "" }
            )
        };
        let children = self
            .world
            .inventory
            .children(group)
            .into_iter()
            .flat_map(|child| self.graph(child, depth + 1));
        [line(depth, &format!("@{group}:"))]
            .into_iter()
            .chain(children)
            .chain(
                self.own_hosts(group)
                    .iter()
                    .map(|host| line(depth + 1, host)),
            )
            .collect()
    }
}

/// So that text which is no template stays none when the listing is read as an inventory.
fn flag_untrusted(leaf: Value) -> Value {
    if leaf.as_str().is_some() && !leaf.is_trusted() {
        map! { UNTRUSTED => leaf }.into()
    } else {
        leaf
    }
}
