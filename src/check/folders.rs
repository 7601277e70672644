//! The repository's files, whether or not a task reads them.

use std::path::{Path, PathBuf};

use super::{Findings, Reach};
use crate::run::World;
use crate::system::Host;
use crate::template;
use crate::value::{Map, Origin, Result, Value};

/// No playbook and no inventory of a node is in these.
const OTHER_FOLDERS: &str = "roles collections ansible_collections group_vars host_vars files templates molecule test tests node_modules";

pub(super) fn is_yaml(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension == "yml" || extension == "yaml")
}

/// The files that may be playbooks or inventories, down to `depth`.
pub(super) fn own_files(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in Host::local().list(folder).unwrap_or_default() {
        let name = entry.path().to_string_lossy();
        if name.starts_with('.') {
            continue;
        } else if !entry.stat.is_dir() {
            files.push(folder.join(&*name));
        } else if depth > 1 && OTHER_FOLDERS.split(' ').all(|other| other != name) {
            files.extend(own_files(&folder.join(&*name), depth - 1));
        }
    }
    files
}

/// They are told by their text, so that one which does not parse is found too.
pub fn playbooks_in(folder: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    let play = template::regex(
        r"(?m)\A(?>(?:\ufeff|\s|[#%].*|---)*)[-\[][\s\S]*?\b(?:hosts|import_playbook)\W?\s*:",
    )?;
    let is_playbook = |path: &PathBuf| {
        is_yaml(path)
            && matches!(Host::local().read_text(path), Ok(Some(text)) if play.is_match(&text).unwrap_or(false))
    };
    Ok(own_files(folder, depth)
        .into_iter()
        .filter(is_playbook)
        .collect())
}

/// Checks the templates in a value, or its bare expressions, and gives the variables that they name.
pub(super) fn check_text(
    world: &World,
    value: &Value,
    is_expression: bool,
    reach: Reach,
    findings: &mut Findings,
) -> Vec<&'static str> {
    let mut names = Vec::new();
    value.each_leaf(&mut |leaf| {
        if leaf
            .as_str()
            .is_some_and(|text| leaf.is_lazy() || is_expression && !text.is_empty())
        {
            names.extend(check_outline(
                world,
                template::outline(leaf, is_expression, &Map::new()),
                reach,
                findings,
            ));
        }
    });
    names
}

/// `settings` may change its delimiters.
pub(super) fn check_template(
    world: &World,
    path: &Path,
    settings: &Map,
    reach: Reach,
    findings: &mut Findings,
) -> Vec<&'static str> {
    let Ok(plain) = world.project.files.keyring.read(path) else {
        return Vec::new();
    };
    let text = Value::from_bytes(plain.bytes)
        .at(Origin::of(path))
        .trusted()
        .secret_if(plain.secret);
    check_outline(
        world,
        template::outline(&text, false, settings),
        reach,
        findings,
    )
    .into()
}

fn check_outline(
    world: &World,
    outline: Result<template::Outline>,
    reach: Reach,
    findings: &mut Findings,
) -> &'static [&'static str] {
    let outline = outline
        .map_err(|error| findings.mistake(reach, error))
        .unwrap_or_default();
    for used in &outline.plugins {
        findings.plugin(&world.project.library.plugins, reach, used);
    }
    outline.variables
}

/// The variables and templates of a role, or beside a playbook. Those that a task is known to read have been judged already.
pub(super) fn check(world: &World, folder: &Path, findings: &mut Findings) {
    let holds_vars = |path: &PathBuf| {
        is_yaml(path)
            || path.extension().is_none()
                && !path
                    .file_name()
                    .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    for (name, reach) in [
        ("group_vars", Reach::Maybe),
        ("host_vars", Reach::Maybe),
        ("defaults", Reach::Off),
        ("vars", Reach::Off),
    ] {
        for path in Host::local()
            .files_under(&folder.join(name))
            .into_iter()
            .filter(holds_vars)
        {
            match world.project.files.load(&path) {
                Ok(vars) => drop(check_text(world, &vars, false, Reach::Off, findings)),
                Err(error) => findings.mistake(reach, error),
            }
        }
    }
    for path in Host::local()
        .files_under(&folder.join("templates"))
        .iter()
        .filter(|path| path.extension() == Some("j2".as_ref()))
    {
        check_template(world, path, &Map::new(), Reach::Off, findings);
    }
}
