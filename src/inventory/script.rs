//! Inventories that a program prints.

use std::path::Path;

use super::Inventory;
use crate::system::{Command, Host};
use crate::value::{Data, Map, Origin, Result, Value, json};
use crate::vars::as_vars;

/// In a listing, the only key of a mapping that stands for text which is no template.
pub const UNTRUSTED: &str = "__ansible_unsafe";

impl Inventory {
    pub(super) fn read_script(
        &mut self,
        path: &Path,
        directory: &Path,
        common: &Map,
    ) -> Result<()> {
        let ask = |arguments: &[&str]| {
            let output = Host::local()
                .probe(Command::new(path).args(arguments).in_directory(directory))?
                .checked()?;
            as_vars(
                &as_marked(json::parse(&output.out())?),
                "the script's output",
            )
            .map_err(|error| error.at(Origin::of(path)))
        };
        let listing = ask(&["--list"])?;
        let mut hosts = indexmap::IndexSet::new();
        for (name, group) in listing
            .iter()
            .filter(|(name, _)| name.as_str() != Some("_meta"))
        {
            let nothing = Value::NULL;
            let name = name.text();
            let part = |key| group.get(key).unwrap_or(&nothing);
            let members = if group.is_list() {
                group
            } else {
                part("hosts")
            };
            let members: Vec<String> = members
                .one_or_many()
                .iter()
                .map(|host| host.text().into())
                .collect();
            self.set_group_vars(&name, &*as_vars(part("vars"), "a group's vars")?);
            self.add_hosts(&members, &Map::new(), &name, common);
            for child in part("children").one_or_many() {
                self.nest(&child.text(), &name)?;
            }
            hosts.extend(members);
        }
        let known = listing.get("_meta").and_then(|meta| meta.get("hostvars"));
        for host in hosts {
            let vars = match known {
                Some(known) => as_vars(
                    known.get(&host).unwrap_or(&Value::NULL),
                    "a host's variables",
                )?,
                None => ask(&["--host", &host])?,
            };
            self.add_host(&host, &vars);
        }
        Ok(())
    }
}

fn as_marked(value: Value) -> Value {
    let sealed = value
        .get("__ansible_vault")
        .and_then(Value::as_str)
        .map(|text| Data::Sealed(text.into()).into());
    value
        .get(UNTRUSTED)
        .cloned()
        .or(sealed)
        .unwrap_or_else(|| match value.data() {
            Data::Map(map) => map
                .iter()
                .map(|(key, item)| (key, as_marked(item.clone())))
                .collect::<Map>()
                .into(),
            Data::List(items) => items.iter().cloned().map(as_marked).collect(),
            _ => value.trusted(),
        })
}
