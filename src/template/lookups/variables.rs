//! Lookups of variables, settings and the environment.

use super::{Lookup, Query};
use crate::bail;
use crate::system::Host;
use crate::template::filters::maps::Merging;
use crate::template::object::{is_undefined, undefined};
use crate::template::regex_matches;
use crate::template::render::Settle;
use crate::value::{Result, Value};

pub const LOOKUPS: &[Lookup] = &[
    Lookup::reading("vars", |query| {
        query
            .terms
            .iter()
            .map(|term| variable(query, term))
            .collect()
    }),
    Lookup::reading("varnames", |query| {
        if let Some(term) = query.terms.iter().find(|term| term.as_str().is_none()) {
            bail!(
                "Invalid setting identifier, {} is not a string",
                term.repr()
            );
        }
        let names = |pattern: &str| {
            matching_names(query, pattern)
                .map_err(|error| error.context("Unable to use the term as a search parameter"))
        };
        query.each(|pattern| Ok(names(pattern)?.into_iter().map(Value::from).collect()))
    }),
    Lookup::reading("merge_variables", |query| {
        query.each(|pattern| merged(query, pattern))
    }),
    Lookup::reading("env", |query| {
        query.each(|term| {
            let name = term.split_whitespace().next().unwrap_or_default();
            Ok(vec![
                match (Host::local().env(name), query.option("default").or("")) {
                    (Some(value), _) => value.into(),
                    (None, default) if is_undefined(&default) => undefined(format!(
                        "The environment variable {} is not set.",
                        query.render.shown(&name.into())
                    )),
                    (None, default) => default,
                },
            ])
        })
    }),
    Lookup::reading("config", |query| query.each(|name| setting(query, name))),
    Lookup::reading("inventory_hostnames", |query| {
        let patterns: Vec<_> = query
            .terms
            .iter()
            .flat_map(Value::one_or_many)
            .map(Value::text)
            .collect();
        Ok(query
            .render
            .templar
            .scope
            .matching_hosts(&patterns.join(","))?
            .into_iter()
            .map(Value::from)
            .collect())
    }),
];

fn variable(query: &Query, name: &Value) -> Result<Value> {
    let Some(text) = name.as_str() else {
        bail!("Variable name must be 'str' not '{}'.", name.type_name())
    };
    let found = query.render.global(None, text)?;
    Ok(match (found, query.option("default").value()) {
        (Some(found), Some(default)) if is_undefined(&found) => default.clone(),
        (Some(found), _) => found,
        (None, Some(default)) => default.clone(),
        (None, None) => undefined(format!(
            "No variable named {} was found.",
            query.render.shown(name)
        )),
    })
}

fn matching_names(query: &Query, pattern: &str) -> Result<Vec<String>> {
    let names = query.render.templar.names().into_iter();
    names
        .filter_map(|name| {
            regex_matches(pattern, &name)
                .map(|is| is.then_some(name))
                .transpose()
        })
        .collect()
}

fn merged(query: &Query, pattern: &str) -> Result<Vec<Value>> {
    if query.option("groups").value().is_some() {
        bail!("the option 'groups' is not supported");
    }
    let mut names = matching_names(
        query,
        &match &*query.option("pattern_type").text_or("regex") {
            "prefix" => format!("^{}", fancy_regex::escape(pattern)),
            "suffix" => format!("{}$", fancy_regex::escape(pattern)),
            _ => pattern.into(),
        },
    )?;
    names.sort();
    let lists = query.option("list_merge").text_or("append");
    let merging = Merging {
        recursive: query.option("dict_merge").text_or("deep") == "deep",
        lists: &lists,
    };
    let mut merged = query.option("initial_value").value().cloned();
    for name in names {
        let next = query
            .render
            .settle(&variable(query, &name.into())?, Settle::Strict)?;
        merged = Some(merged.map_or(Ok(next.clone()), |merged| merging.values(&merged, &next))?);
    }
    Ok(merged.into_iter().collect())
}

fn setting(query: &Query, name: &str) -> Result<Vec<Value>> {
    let complaint = format!("Unable to find setting {name}");
    let found = match (
        query.option("plugin_type").value(),
        query.option("plugin_name").value(),
    ) {
        (Some(kind), Some(plugin)) => plugin_setting(
            query,
            &kind.text(),
            plugin.text().rsplit('.').next().unwrap_or_default(),
            name,
        )?,
        (None, None) => query.render.templar.scope.setting(name),
        _ => {
            bail!("Both plugin_type and plugin_name are required, cannot use one without the other")
        }
    };
    match (found, &*query.option("on_missing").text_or("error")) {
        (Some(value), _) => return Ok(vec![value]),
        (None, "skip") => {}
        (None, "warn") => crate::report::warn(&complaint),
        (None, _) => bail!("{complaint}"),
    }
    Ok(Vec::new())
}

/// An option of `become`, of the ssh connection or of the shell. A variable beats `ansible.cfg`.
fn plugin_setting(query: &Query, kind: &str, plugin: &str, name: &str) -> Result<Option<Value>> {
    let (suffix, setting, default) = match (kind, name) {
        ("become", "become_user") => ("user", "DEFAULT_BECOME_USER", "root".into()),
        ("become", "become_exe") => ("exe", "DEFAULT_BECOME_EXE", plugin.into()),
        ("become", "become_flags") => (
            "flags",
            "DEFAULT_BECOME_FLAGS",
            if plugin == "sudo" { "-H -S -n" } else { "" }.into(),
        ),
        ("connection", "remote_user") => ("user", "DEFAULT_REMOTE_USER", Value::NULL),
        ("connection", "port") => ("port", "DEFAULT_REMOTE_PORT", Value::NULL),
        ("connection", "private_key_file") => {
            ("private_key_file", "DEFAULT_PRIVATE_KEY_FILE", Value::NULL)
        }
        ("connection", "host_key_checking") => {
            ("host_key_checking", "HOST_KEY_CHECKING", false.into())
        }
        ("connection", "timeout") => ("timeout", "DEFAULT_TIMEOUT", Value::NULL),
        ("shell", "remote_tmp") => ("remote_tmp", "", "~/.ansible/tmp".into()),
        _ => return Ok(None),
    };
    let templar = query.render.templar;
    let general = if kind == "become" {
        "ansible_become"
    } else {
        "ansible"
    };
    for variable in [
        format!("ansible_{plugin}_{suffix}"),
        format!("{general}_{suffix}"),
    ] {
        if let Some(value) = templar.var(&variable)? {
            return Ok(Some(value));
        }
    }
    Ok(Some(
        templar
            .scope
            .setting(setting)
            .filter(Value::is_truthy)
            .unwrap_or(default),
    ))
}
