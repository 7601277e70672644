//! `facts.d`: the facts that a node's administrator adds.

use std::path::Path;

use super::Gathering;
use crate::system::Command;
use crate::template::ini;
use crate::value::{Map, Value, json};

pub fn facts(from: &Gathering) -> Map {
    let files = super::names(from.host, from.fact_path);
    let read = files.iter().filter_map(|file| {
        let name = file.strip_suffix(".fact")?;
        let fact = read(from, &from.fact_path.join(file)).unwrap_or_else(|problem| {
            from.gate.warn(&problem);
            problem.into()
        });
        Some((name, fact))
    });
    crate::map! { "local" => read.collect::<Map>() }
}

/// As in Ansible, what went wrong stands in place of the fact.
fn read(from: &Gathering, path: &Path) -> Result<Value, String> {
    let shown = path.display();
    let stat = from
        .host
        .stat(path)
        .ok()
        .flatten()
        .ok_or(format!("Could not stat fact ({shown})"))?;
    let text = match stat.mode & 0o100 {
        0 => super::text(from.host, path).unwrap_or_default(),
        _ => match from.host.probe(Command::new(path)) {
            Ok(output) if output.succeeded() => output.out(),
            Ok(output) => Err(format!(
                "Failure executing fact script ({shown}), rc: {}, err: {}",
                output.rc,
                output.err()
            ))?,
            Err(error) => Err(format!("Could not execute fact script ({shown}): {error}"))?,
        },
    };
    json::parse(&text).or_else(|_| {
        sections(&text).map_err(|kind| {
            format!("error loading facts as {kind} - please check content: {shown}")
        })
    })
}

/// The error says what the text could not be read as.
fn sections(text: &str) -> Result<Value, &'static str> {
    let mut sections = ini::parse(text, false, false).or(Err("JSON or ini"))?;
    sections.take("DEFAULT");
    for section in sections.values_mut() {
        let options = section.as_map().cloned().unwrap_or_default();
        let filled = options
            .iter()
            .map(|(name, value)| Ok((name, ini::interpolate(&value.text(), &options)?)));
        *section = filled
            .collect::<crate::value::Result<Map>>()
            .or(Err("ini"))?
            .into();
    }
    Ok(sections.into())
}
