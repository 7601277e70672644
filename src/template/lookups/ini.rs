//! INI and Java properties files, as Python's `configparser` reads them.

use indexmap::IndexMap;

use super::{Query, files};
use crate::bail;
use crate::template::{limits, regex_matches};
use crate::value::{Error, Map, Result, Value, ini};

/// Sections of options. Each also has the options of `DEFAULT`.
pub fn parse(text: &str, case_sensitive: bool, allow_no_value: bool) -> Result<Map> {
    let mut sections: IndexMap<String, Map> = IndexMap::new();
    for section in
        ini::parse(text, None).map_err(|(line, why)| Error::new(format!("line {line} {why}")))?
    {
        let options = sections.entry(section.name).or_default();
        for ini::Entry { key, value, line } in section.entries {
            if value.is_none() && !allow_no_value {
                bail!("line {line} has a key with no value");
            }
            let key = Value::from(if case_sensitive {
                key
            } else {
                key.to_lowercase()
            });
            if options.insert(key.clone(), value.into()).is_some() {
                bail!(
                    "Duplicate option in line {line}: {} already exists",
                    key.repr()
                );
            }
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
    let finished = |value: &Value| match value.as_str() {
        Some(text) if query.option("interpolation").flag(true) => {
            interpolate(text, options).map(Value::from)
        }
        _ => Ok(value.clone()),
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
pub fn interpolate(mut rest: &str, options: &Map) -> Result<String> {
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
