//! Readers of the host, shared by `setup` and the modules. They read files, and start a program only where no
//! file has the answer.

#![deny(clippy::disallowed_types)]

pub mod accounts;
mod devices;
pub mod distribution;
mod hardware;
mod local;
pub mod mounts;
mod network;
pub mod platform;
mod subsets;
mod virtualization;

use std::path::Path;

pub use subsets::{Gathering, gather};

use crate::system::Host;

/// A small file's text without the white space around it; `None` when it is empty or cannot be read.
fn text(host: &Host, path: impl AsRef<Path>) -> Option<String> {
    let bytes = host.read(path).ok()?;
    Some(String::from_utf8_lossy(bytes.trim_ascii()).into_owned()).filter(|text| !text.is_empty())
}

/// The names in a folder.
fn names(host: &Host, folder: impl AsRef<Path>) -> Vec<String> {
    host.list(folder)
        .unwrap_or_default()
        .iter()
        .map(|entry| entry.path().to_string_lossy().into_owned())
        .collect()
}

/// Each line's name and value, trimmed and unquoted.
fn pairs(text: &str, separator: char) -> impl Iterator<Item = (&str, &str)> {
    let pairs = text
        .lines()
        .filter_map(move |line| line.split_once(separator));
    pairs.map(|(name, value)| (name.trim(), value.trim().trim_matches(['"', '\''])))
}

fn value_of<'a>(text: &'a str, separator: char, name: &str) -> Option<&'a str> {
    pairs(text, separator)
        .find(|(key, _)| *key == name)
        .map(|(_, value)| value)
}
