//! A scope with no hosts, for what is rendered while files are still being read.

use std::path::PathBuf;

use super::{Files, Layers};
use crate::python::Plugins;
use crate::secrets::Keyring;
use crate::settings::Settings;
use crate::template::Scope;
use crate::value::{Result, Value};

pub struct PlainScope<'a> {
    pub layers: &'a Layers,
    pub files: &'a Files,
    pub settings: &'a Settings,
    pub search_path: Vec<PathBuf>,
}

impl Scope for PlainScope<'_> {
    fn var(&self, name: &str) -> Result<Option<Value>> {
        Ok(self.layers.get(name))
    }

    fn names(&self) -> Vec<String> {
        self.layers.names().map(String::from).collect()
    }

    fn hosts(&self) -> Vec<String> {
        Vec::new()
    }

    fn host(&self, _name: &str) -> Option<Box<dyn Scope + '_>> {
        None
    }

    fn search_path(&self) -> Vec<PathBuf> {
        self.search_path.clone()
    }

    fn keyring(&self) -> &Keyring {
        &self.files.keyring
    }

    fn plugins(&self) -> Option<&Plugins> {
        Some(&self.files.plugins)
    }

    fn setting(&self, name: &str) -> Option<Value> {
        self.settings.typed(name)
    }
}
