//! ansible-core and its wheels: pinned for each Python that nodes have, and unpacked with no pip.

mod index;
mod pinning;
mod requirement;

use std::path::Path;

pub use pinning::Wish;
pub(super) use pinning::pin;
use serde::{Deserialize, Serialize};

use super::Cache;
use crate::python::{Choice, system_python};
use crate::system::{Host, own};
use crate::value::{Error, Result};

/// The section `python` of the lock file.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Pins {
    /// Such as `3.12`.
    pub versions: Vec<String>,
    /// The libraries that were asked for by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<String>,
    /// What the pins provide, as the repository names it: `module docker_container`.
    pub uses: Vec<String>,
    pub wheels: Vec<Wheel>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Wheel {
    pub name: String,
    pub version: String,
    /// The Pythons and machines that take it, such as `3.12-x86_64`, parted by spaces.
    #[serde(rename = "for")]
    pub targets: String,
    pub source: String,
    /// Of the file.
    pub sha256: String,
}

impl Pins {
    /// Unpacks the wheels that suit this machine's Python, each in a folder of its own. `None` if it has no such Python.
    pub(super) fn install(&self, cache: &Cache) -> Result<Option<Choice>> {
        let host = Host::local();
        let wheels_for = |minor: u32| {
            let target = format!("3.{minor}-{}", host.identity().machine);
            self.wheels
                .iter()
                .filter(move |wheel| wheel.targets.split(' ').any(|own| own == target))
        };
        if self.wheels.is_empty() {
            return Ok(None);
        }
        let Some((python, minor)) = system_python(host, |minor| wheels_for(minor).next().is_some())
        else {
            crate::report::warn(&format!(
                "the lock file pins Python {}, and this node has none of those",
                self.versions.join(", ")
            ));
            return Ok(None);
        };
        let mut folders = Vec::new();
        for wheel in wheels_for(minor) {
            let folder = cache.unpacked_wheel(&wheel.sha256);
            if !folder.is_dir() {
                unpack(wheel, cache, &folder).map_err(|error| {
                    error.context(format_args!("{} {}", wheel.name, wheel.version))
                })?;
            }
            folders.push(folder);
        }
        Ok(Some(Choice::Pinned(python, folders)))
    }
}

/// The folder appears whole, or not at all.
fn unpack(wheel: &Wheel, cache: &Cache, folder: &Path) -> Result<()> {
    let scratch = cache.scratch()?;
    super::content::unzip(&cache.wheel(wheel)?, scratch.path(), &|path| {
        (!path.starts_with("ansible_test")).then(|| path.into())
    })?;
    let _ = std::fs::File::open(scratch.path()).map(nix::unistd::syncfs);
    folder.parent().map_or(Ok(()), own::make_folder)?;
    std::fs::rename(scratch.path(), folder).map_err(Error::io("install", folder))
}
