//! `compose`, `groups` and `keyed_groups`: variables and groups made from a host's other variables.

use super::{HostId, Inventory, Sources};
use crate::template::Templar;
use crate::value::{Error, Map, Result, Value};
use crate::vars::{Layers, Level};
use crate::{bail, map};

impl Inventory {
    /// The `constructed` plugin: it works on the hosts of the sources before it.
    pub(super) fn read_constructed(&mut self, config: &Value, sources: &Sources) -> Result<()> {
        for host in self.listed().collect::<Vec<_>>() {
            let mut layers = Layers::new(sources.files.merge);
            if is_on(config, "use_vars_plugins") {
                layers.add_all(self.variables(host, sources.files)?);
            } else {
                self.add_inline_variables(host, &mut layers);
            }
            self.construct(host, config, layers, sources)?;
        }
        Ok(())
    }

    pub(super) fn construct(
        &mut self,
        host: HostId,
        config: &Value,
        mut layers: Layers,
        sources: &Sources,
    ) -> Result<()> {
        let name = self.name(host).to_owned();
        let identity = map! { "inventory_hostname" => &name, "inventory_hostname_short" => name.split('.').next(), "group_names" => self.groups_of(host) };
        layers.add(Level::Set, &identity.into());
        if is_on(config, "use_extra_vars") {
            layers.add(Level::Extra, sources.extra);
        }
        let strict = is_on(config, "strict");
        // Unless the source is strict, an expression that fails for a host just does not apply to it.
        let evaluate = |expression: &Value, layers: &Layers| {
            let scope = sources.scope(layers);
            let value =
                Templar::new(&scope).evaluate(&expression.excerpt(&expression.text()).trusted());
            value.map(Some).or_else(|error| {
                if strict {
                    Err(error.context(format_args!("for the host {name}")))
                } else {
                    Ok(None)
                }
            })
        };
        let entries = |key| {
            config
                .get(key)
                .and_then(Value::as_map)
                .into_iter()
                .flatten()
        };
        for (variable, expression) in entries("compose") {
            let composed: Map = evaluate(expression, &layers)?
                .map(|value| (variable, value))
                .into_iter()
                .collect();
            self.add_host(&name, &composed);
            layers.add(Level::Set, &composed.into());
        }
        for (group, condition) in entries("groups") {
            if evaluate(condition, &layers)?.is_some_and(|verdict| verdict.is_truthy()) {
                self.join(host, &safe_name(&group.text()));
            }
        }
        for keyed in config
            .get("keyed_groups")
            .map_or(&[][..], Value::one_or_many)
        {
            let key = keyed.get("key").ok_or_else(|| {
                Error::parse("each entry of keyed_groups needs a key", keyed.origin())
            })?;
            let Some(value) = evaluate(key, &layers)? else {
                continue;
            };
            let scope = sources.scope(&layers);
            let parent = keyed
                .get("parent_group")
                .map(|parent| Templar::new(&scope).resolve(parent));
            let Some(parent) = parent
                .transpose()
                .map(Some)
                .or_else(|error| if strict { Err(error) } else { Ok(None) })?
            else {
                continue;
            };
            for group in keyed_names(keyed, &value, config)? {
                self.join(host, &group);
                for parent in parent
                    .iter()
                    .filter(|parent| parent.is_truthy() && !parent.is_omit())
                {
                    self.nest(&group, &safe_name(&parent.text()))?;
                }
            }
        }
        Ok(())
    }
}

fn is_on(config: &Value, key: &str) -> bool {
    config.get(key).and_then(Value::to_bool) == Some(true)
}

fn keyed_names(keyed: &Value, value: &Value, config: &Value) -> Result<Vec<String>> {
    let text = |key| keyed.get(key).map(|text: &Value| text.text().into_owned());
    let is_off = |source: &Value, key| source.get(key).and_then(Value::to_bool) == Some(false);
    let prefix = text("prefix").unwrap_or_default();
    let separator = text("separator").unwrap_or("_".into());
    let default = text("default_value");
    if default.is_some() && keyed.get("trailing_separator").is_some() {
        bail!(
            "parameters are mutually exclusive for keyed groups: default_value|trailing_separator"
        );
    }
    let filled = |item: &Value| {
        if item.is_null() || item.as_str() == Some("") {
            default.clone()
        } else {
            Some(item.text().into_owned())
        }
    };
    let pair = |(key, item): (&Value, &Value)| match filled(item) {
        None if is_off(keyed, "trailing_separator") => key.text().into_owned(),
        item => format!("{}{separator}{}", key.text(), item.unwrap_or_default()),
    };
    let bare: Vec<String> = match (value.as_map(), value.as_list()) {
        (Some(map), _) => map.iter().map(pair).collect(),
        (_, Some(items)) => items
            .iter()
            .map(|item| filled(item).unwrap_or_default())
            .collect(),
        _ => filled(value).into_iter().collect(),
    };
    let lead = if prefix.is_empty() && is_off(config, "leading_separator") {
        ""
    } else {
        &separator
    };
    Ok(bare
        .iter()
        .map(|name| safe_name(&format!("{prefix}{lead}{name}")))
        .collect())
}

/// A name that is also a valid variable name.
fn safe_name(name: &str) -> String {
    let is_safe =
        |index, letter: char| letter.is_alphanumeric() && !(index == 0 && letter.is_ascii_digit());
    name.char_indices()
        .map(|(index, letter)| if is_safe(index, letter) { letter } else { '_' })
        .collect()
}
