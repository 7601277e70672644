//! `facts.d`: the facts that a node's administrator adds.

use std::path::Path;

use super::Gathering;
use crate::system::Command;
use crate::value::{Map, Value, ini, json};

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
    let mut sections = Map::new();
    for section in ini::parse(text, None).or(Err("JSON or ini"))? {
        let mut options = Map::new();
        for entry in section.entries {
            let value = entry.value.ok_or("JSON or ini")?;
            if value.replace("%%", "").contains('%') {
                return Err("ini");
            }
            options.set(entry.key.to_lowercase(), value.replace("%%", "%"));
        }
        sections.set(section.name, options);
    }
    Ok(sections.into())
}
