//! Inventories in YAML, JSON or TOML form.

use super::{Inventory, names};
use crate::report;
use crate::value::{Error, Map, Result, Value};
use crate::vars::as_vars;

impl Inventory {
    pub(super) fn read_groups(&mut self, groups: &Value, parent: &str, common: &Map) -> Result<()> {
        for (name, group) in entries(groups)? {
            let name = name.text();
            if name != "all" {
                self.nest(&name, parent)
                    .map_err(|error| error.at(group.origin()))?;
            }
            if !group.is_null() && group.as_map().is_none() {
                return Err(Error::parse(
                    format!("the group '{name}' must be a mapping"),
                    group.origin(),
                )
                .hint("its keys are hosts, vars and children"));
            }
            for (key, value) in group.as_map().into_iter().flatten() {
                match &*key.text() {
                    "vars" => self.set_group_vars(&name, &*as_vars(value, "a group's vars")?),
                    "children" => self.read_groups(value, &name, common)?,
                    "hosts" => {
                        for (pattern, own) in entries(value)? {
                            let (hosts, mut vars) = names::expand(&pattern.text())
                                .map_err(|error| error.at(pattern.origin()))?;
                            vars.update(&*as_vars(&own, "a host's entry")?);
                            self.add_hosts(&hosts, &vars, &name, common);
                        }
                    }
                    other => report::warn(&format!(
                        "{}: a group has hosts, vars and children; '{other}' is passed over",
                        key.origin()
                    )),
                }
            }
        }
        Ok(())
    }
}

/// A mapping's entries, or names with nothing under them.
fn entries(value: &Value) -> Result<Vec<(Value, Value)>> {
    let bare = |name: &Value| match name.as_str() {
        Some(_) => Ok((name.clone(), Value::NULL)),
        None => Err(Error::parse(
            "invalid inventory: expected a mapping of names",
            name.origin(),
        )),
    };
    value.as_map().map_or_else(
        || value.one_or_many().iter().map(bare).collect(),
        |map| Ok(map.clone().into_iter().collect()),
    )
}
