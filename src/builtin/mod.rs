//! The native modules: a file each, by family.

#![deny(clippy::disallowed_types)]

pub mod accounts;
pub mod commands;
pub mod control;
pub mod files;
pub mod net;
pub mod os;
pub mod packages;
pub mod services;

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::module::Module;
use crate::playbook::Catalogue;

pub static FAMILIES: [(&str, &[&Module]); 8] = [
    ("Files", files::MODULES),
    ("Commands", commands::MODULES),
    ("Packages", packages::MODULES),
    ("Services", services::MODULES),
    ("Accounts", accounts::MODULES),
    ("Operating system", os::MODULES),
    ("Network", net::MODULES),
    ("Control", control::MODULES),
];

pub fn all() -> impl Iterator<Item = &'static Module> {
    FAMILIES
        .iter()
        .flat_map(|(_, modules)| modules.iter().copied())
}

static BY_NAME: LazyLock<HashMap<&str, &Module>> = LazyLock::new(|| {
    all()
        .flat_map(|module| {
            module
                .aliases
                .iter()
                .chain([&module.name])
                .map(move |name| (*name, module))
        })
        .collect()
});

/// By its full name, or one of its aliases.
pub fn find(name: &str) -> Option<&'static Module> {
    BY_NAME.get(name).copied()
}

pub fn catalogue() -> Catalogue {
    BY_NAME
        .iter()
        .map(|(name, module)| (*name, module.free_form))
        .collect()
}
