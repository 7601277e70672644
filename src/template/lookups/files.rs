//! Lookups that read the controller's files and run its programs.

use std::path::{Path, PathBuf};

use super::{Lookup, Query, ini};
use crate::system::{Command, Host, Walk};
use crate::template::filters::lists::flatten;
use crate::template::filters::{encode, paths};
use crate::template::methods::text::lines;
use crate::template::object::is_undefined;
use crate::template::{charset, file};
use crate::value::{Error, Map, Result, Value};
use crate::{bail, map};

pub const LOOKUPS: &[Lookup] = &[
    Lookup::reading("file", |query| query.each(|name| contents(query, name))),
    Lookup::reading("unvault", |query| {
        query.each(|name| Ok(vec![Value::from_bytes(query.read(name)?)]))
    }),
    Lookup::reading("template", |query| query.each(|name| template(query, name))),
    Lookup::reading("fileglob", |query| {
        query.each(|pattern| glob(query, pattern))
    }),
    Lookup::reading("filetree", tree),
    Lookup::reading("first_found", first_found),
    Lookup::reading("csvfile", |query| match query.terms {
        [] => bail!("Search key is required but was not found"),
        _ => query.each(|term| csv(query, term)),
    }),
    Lookup::reading("ini", |query| query.each(|term| ini::look_up(query, term))),
    Lookup::reading("pipe", |query| {
        query.each(|script| Ok(vec![shell(query, script)?.trim_end().into()]))
    }),
    Lookup::reading("lines", |query| {
        query.each(|script| {
            Ok(lines(&shell(query, script)?)
                .map(|(line, _)| line.into())
                .collect())
        })
    }),
];

fn contents(query: &Query, name: &str) -> Result<Vec<Value>> {
    let bytes = query.read(name)?;
    let bytes = if query.option("lstrip").flag(false) {
        bytes.trim_ascii_start()
    } else {
        &bytes
    };
    Ok(vec![Value::from_bytes(
        if query.option("rstrip").flag(true) {
            bytes.trim_ascii_end()
        } else {
            bytes
        }
        .into(),
    )])
}

fn template(query: &Query, name: &str) -> Result<Vec<Value>> {
    let templar = query.render.templar;
    let mut vars = map! { "template_path" => name };
    if let Some(own) = query
        .option("template_vars")
        .value()
        .and_then(Value::as_map)
    {
        vars.update(own);
    }
    let path = templar.find_file("templates", name)?;
    // One that only comes to nothing is null.
    if path.metadata().is_ok_and(|file| file.len() == 0) {
        return Ok(vec!["".into()]);
    }
    Ok(vec![templar.render_file_as(
        &path,
        &query.options,
        &vars,
        |value| value,
    )?])
}

fn shell(query: &Query, script: &str) -> Result<String> {
    let folder = query
        .render
        .templar
        .scope
        .search_path()
        .pop()
        .unwrap_or_else(|| ".".into());
    let output = Host::local()
        .probe(Command::of(["/bin/sh", "-c", script]).in_directory(folder))?
        .checked();
    Ok(file::text_of(&Value::from_bytes(
        output
            .map_err(|error| error.context("the command failed"))?
            .stdout,
    ))
    .into())
}

fn glob(query: &Query, pattern: &str) -> Result<Vec<Value>> {
    let (folder, name) = paths::split(pattern, &['/']);
    for place in query
        .render
        .templar
        .places("files", folder)
        .into_iter()
        .filter(|place| place.is_dir())
    {
        let place =
            glob::Pattern::escape(&place.components().collect::<PathBuf>().to_string_lossy());
        let found = paths::files_matching(&Path::new(&place).join(name).to_string_lossy())?;
        if !found.is_empty() || !folder.is_empty() {
            return Ok(found.into_iter().map(Value::from).collect());
        }
    }
    Ok(Vec::new())
}

fn tree(query: &Query) -> Result<Vec<Value>> {
    let host = Host::local();
    let mut found = indexmap::IndexMap::new();
    let excluded = query
        .option("exclude")
        .value()
        .map(|pattern| format!(r"\A(?:{})", pattern.text()));
    for term in query.terms {
        let Ok(root) = query.render.templar.find_file("files", &term.text()) else {
            continue;
        };
        for entry in host.walk(&root, Walk::default())? {
            let is_excluded = |name: &std::ffi::OsStr| {
                excluded.iter().any(|pattern| {
                    crate::template::regex_matches(pattern, &name.to_string_lossy())
                        .unwrap_or(false)
                })
            };
            if entry.path().iter().any(is_excluded) {
                continue;
            }
            let stat = entry.stat;
            let path = root.join(entry.path());
            let mut item = map! {
                "root" => &root,
                "path" => entry.path(),
                "state" => if stat.is_link() { "link" } else if stat.is_dir() { "directory" } else { "file" },
                "uid" => stat.uid,
                "gid" => stat.gid,
                "owner" => host.user(&stat.uid.to_string())?.map_or(stat.uid.into(), |user| Value::from(user.name)),
                "group" => host.group(&stat.gid.to_string())?.map_or(stat.gid.into(), |group| Value::from(group.0)),
                "mode" => format!("0{:03o}", stat.mode),
                "size" => stat.size,
                "mtime" => stat.modified.as_float(),
                "ctime" => stat.status_changed.as_float(),
            };
            if !stat.is_dir() {
                item.set(
                    "src",
                    if stat.is_link() {
                        host.read_link(&path)?
                    } else {
                        path
                    },
                );
            }
            found.entry(entry.path().to_owned()).or_insert(item);
        }
    }
    Ok(found.into_values().map(Value::from).collect())
}

fn first_found(query: &Query) -> Result<Vec<Value>> {
    let terms = if query.terms.is_empty() {
        vec![Map::new().into()]
    } else {
        flatten(query.terms, i64::MAX, false)?
    };
    let mut skip = query.option("skip").flag(false);
    for term in terms.iter().filter(|term| !is_undefined(term)) {
        let option = |name| term.get(name).or_else(|| query.options.get(name));
        let files = match (term.as_str(), term.as_map()) {
            (Some(_), _) => Some(term),
            (_, Some(_)) => option("files"),
            _ => bail!(
                "Invalid term supplied. A string, dict or list is required, not '{}'.",
                query.render.view(term.clone())?.type_name()
            ),
        };
        skip = option("skip").and_then(Value::to_bool).unwrap_or(skip);
        let folders =
            Some(names(option("paths"), &[',', ':', ';'])?).filter(|folders| !folders.is_empty());
        for folder in folders.unwrap_or_else(|| vec![String::new()]) {
            for name in names(files, &[',', ';'])? {
                if let Ok(path) = query.render.templar.find_file(
                    query.folder,
                    &Path::new(&folder).join(name).to_string_lossy(),
                ) {
                    return Ok(vec![path.into()]);
                }
            }
        }
    }
    if skip {
        Ok(Vec::new())
    } else {
        Err(Error::new("No file was found when using first_found.")
            .hint("give 'skip: true' if that is fine"))
    }
}

fn names(given: Option<&Value>, separators: &[char]) -> Result<Vec<String>> {
    let all = flatten(given.map_or(&[][..], Value::one_or_many), i64::MAX, true)?;
    let defined = all.iter().filter(|name| !is_undefined(name));
    Ok(defined
        .flat_map(|name| {
            name.text()
                .split(separators)
                .map(String::from)
                .collect::<Vec<_>>()
        })
        .collect())
}

pub fn decoded(query: &Query, default_name: &str) -> Result<String> {
    charset::decode(
        &query.read(&query.option("file").text_or(default_name))?,
        &query.option("encoding").text_or("utf-8"),
    )
}

fn csv(query: &Query, term: &str) -> Result<Vec<Value>> {
    const OPTIONS: [&str; 6] = ["col", "default", "delimiter", "encoding", "file", "keycol"];
    if let Some(stray) = query
        .options
        .keys()
        .find(|name| !OPTIONS.contains(&&*name.text()))
    {
        bail!("{} is not a valid option", stray.repr());
    }
    let (key, query) = query.inline(term, &OPTIONS)?;
    if key.is_empty() {
        bail!("Search key is required but was not found");
    }
    let column = query.option("col").int_or(1)? as usize;
    let key_column = query.option("keycol").int_or(0)? as usize;
    let delimiter = query
        .option("delimiter")
        .text_or("TAB")
        .replace("TAB", "\t")
        .replace("\\t", "\t");
    let rows = encode::csv_rows(&decoded(&query, "ansible.csv")?, &delimiter)?;
    match rows.iter().find(|row| row.get(key_column) == Some(&key)) {
        Some(row) => Ok(vec![
            row.get(column)
                .ok_or_else(|| Error::new(format!("the row has no column {column}")))?
                .into(),
        ]),
        None => Ok(query.option("default").or(Value::NULL).one_or_many().into()),
    }
}
