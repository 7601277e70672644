//! Inventories that a program prints.

use std::path::Path;

use super::Inventory;
use super::Sources;
use super::variables::Reader;
use crate::python::Kind;
use crate::system::{Command, Host};
use crate::value::secrecy::{Naming, grade_decrypted};
use crate::value::{Data, Map, Origin, Result, Value, json};
use crate::vars::Vars;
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
        self.add_listing(&*ask(&["--list"])?, common, &Ok, &|host| {
            ask(&["--host", host])
        })
    }

    /// Has a Python plugin read the source.
    pub(super) fn read_through_plugin(
        &mut self,
        plugin: &str,
        path: &Path,
        sources: &Sources,
        common: &Map,
    ) -> Result<()> {
        if sources.files.plugins.only_finds() {
            return Ok(());
        }
        let request = crate::map! { "path" => path, "folder" => sources.directory };
        let (listing, is_secret) =
            Reader::call(sources.files, Kind::Inventory, plugin, "inventory", request)?;
        let graded = |vars: Vars| {
            if is_secret {
                as_vars(
                    &grade_decrypted(Map::clone(&vars).into(), Naming::Unknown, true),
                    "variables",
                )
            } else {
                Ok(vars)
            }
        };
        self.add_listing(
            &*as_vars(&listing, "the plugin's inventory")?,
            common,
            &graded,
            &|_| Ok(Vars::default()),
        )
    }

    /// `ask` gives a host's variables if the listing has none. All variables pass through `marked`.
    fn add_listing(
        &mut self,
        listing: &Map,
        common: &Map,
        marked: &dyn Fn(Vars) -> Result<Vars>,
        ask: &dyn Fn(&str) -> Result<Vars>,
    ) -> Result<()> {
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
            self.set_group_vars(&name, &*marked(as_vars(part("vars"), "a group's vars")?)?);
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
                None => ask(&host)?,
            };
            self.add_host(&host, &*marked(vars)?);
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
