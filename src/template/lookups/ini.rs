//! INI and Java properties files, as Python's `configparser` reads them.

use indexmap::IndexMap;

use super::{Query, files};
use crate::bail;
use crate::template::{limits, regex_matches};
use crate::value::{Map, Result, Value};

/// Sections of options. Each also has the options of `DEFAULT`.
pub fn parse(text: &str, case_sensitive: bool, allow_no_value: bool) -> Result<Map> {
    let mut sections: IndexMap<&str, Map> = IndexMap::new();
    let mut section = None;
    let mut open_option = None::<(Value, usize)>;
    for (index, line) in text
        .lines()
        .enumerate()
        .filter(|(_, line)| !line.trim().is_empty())
    {
        let content = line.trim();
        let indent = line.len() - line.trim_start().len();
        if content.starts_with(['#', ';']) {
            continue;
        }
        let continued = open_option.as_ref().filter(|(_, own)| indent > *own);
        if let Some(value) = continued.and_then(|(key, _)| sections.get_mut(section?)?.get_mut(key))
        {
            *value = format!("{}\n{content}", value.text()).into();
        } else if let Some((name, _)) = content
            .strip_prefix('[')
            .and_then(|header| header.rsplit_once(']'))
        {
            (section, open_option) = (Some(name), None);
            sections.entry(name).or_default();
        } else {
            let Some(options) = section.and_then(|name| sections.get_mut(name)) else {
                bail!("line {} is in no section", index + 1)
            };
            let (key, value) = match content.split_once(['=', ':']) {
                Some((key, value)) => (key.trim(), Some(value.trim())),
                None if allow_no_value => (content, None),
                None => bail!("line {} has a key with no value", index + 1),
            };
            let key = Value::from(if case_sensitive {
                key.into()
            } else {
                key.to_lowercase()
            });
            if options.insert(key.clone(), value.into()).is_some() {
                bail!(
                    "Duplicate option in line {}: {} already exists",
                    index + 1,
                    key.repr()
                );
            }
            open_option = Some((key, indent));
        }
    }
    let defaults = sections.get("DEFAULT").cloned().unwrap_or_default();
    Ok(sections
        .into_iter()
        .map(|(name, options)| {
            (
                name,
                defaults.clone().into_iter().chain(options).collect::<Map>(),
            )
        })
        .collect())
}

pub fn look_up(query: &Query, term: &str) -> Result<Vec<Value>> {
    let known = [
        "type",
        "file",
        "section",
        "re",
        "encoding",
        "default",
        "case_sensitive",
        "allow_no_value",
        "allow_none",
        "interpolation",
    ];
    let (key, query) = query.inline(term, &known)?;
    if key.is_empty() {
        bail!("No key to look up was provided as first term within string inline options: {term}");
    }
    let mut text = files::decoded(&query, "ansible.ini")?;
    let mut section = query.option("section").text_or("global");
    if query.option("type").text_or("ini") == "properties" {
        (text, section) = (format!("[properties]\n{text}"), "properties".into());
    }
    let case_sensitive = query.option("case_sensitive").flag(false);
    let sections = parse(
        &text,
        case_sensitive,
        query
            .option("allow_no_value")
            .flag(query.option("allow_none").flag(false)),
    )?;
    let Some(options) = sections.get(&*section).and_then(Value::as_map) else {
        bail!("No section '{section}' in the file")
    };
    let finished = |value: &Value| match value
        .as_str()
        .filter(|_| query.option("interpolation").flag(true))
    {
        Some(text) => interpolate(text, options).map(Value::from),
        None => Ok(value.clone()),
    };
    if query.option("re").flag(false) {
        let pattern = format!(r"\A(?:{key})");
        let pick = |(name, value): (&Value, _)| {
            regex_matches(&pattern, &name.text())
                .and_then(|is| is.then(|| finished(value)).transpose())
        };
        return options
            .iter()
            .filter_map(|option| pick(option).transpose())
            .collect();
    }
    let found = options.get(&*if case_sensitive {
        key
    } else {
        key.to_lowercase()
    });
    Ok(found
        .map_or_else(|| Ok(query.option("default").or("")), finished)?
        .one_or_many()
        .into())
}

/// Fills in `%(name)s` and `%%`.
fn interpolate(mut rest: &str, options: &Map) -> Result<String> {
    let mut out = String::new();
    while let Some((before, after)) = rest.split_once('%') {
        out.push_str(before);
        let reference = after
            .strip_prefix('(')
            .and_then(|named| named.split_once(")s"));
        let (filling, remaining) = match (
            after.strip_prefix('%'),
            reference.and_then(|(name, rest)| Some((options.get(&*name.to_lowercase())?, rest))),
        ) {
            (Some(rest), _) => ("%".into(), rest),
            (_, Some((value, rest))) => (
                limits::descend(|| interpolate(&value.text(), options))?,
                rest,
            ),
            _ => bail!("'%' must be followed by '%' or by '(NAME)s' for an option that exists"),
        };
        out.push_str(&filling);
        rest = remaining;
    }
    limits::text_length(out.len())?;
    Ok(out + rest)
}
