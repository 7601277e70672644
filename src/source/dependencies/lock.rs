//! `requirements.lock`.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::content;
use super::python::{Pins, Wheel};
use super::requirement::{Kind, Requirement, Via, is_safe_name};
use crate::source::mirror::is_hash;
use crate::system::{Host, own};
use crate::value::{Error, ErrorKind, Result};

pub const LOCK_FILE: &str = "requirements.lock";
const HEADER: &str = "# Written by `haler lock`. Commit it, and do not edit it.\n";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Lock {
    pub(super) format: u64,
    /// What `requirements.yml` said.
    #[serde(default)]
    pub(super) requirements: Vec<String>,
    #[serde(default)]
    pub dependencies: Vec<Entry>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub python: Option<Pins>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub kind: Kind,
    /// The requirement that chose it. A collection on Galaxy answers to several, and has its server here.
    pub wanted: String,
    pub via: Via,
    /// A git repository, an archive, or a path; without credentials.
    pub source: String,
    /// The folder in a git repository.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub folder: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// Of the files, so that it holds however they are packed.
    pub sha256: String,
}

impl Entry {
    /// Where Ansible looks for it.
    pub fn place(&self) -> PathBuf {
        match self.kind {
            Kind::Role => Path::new("roles").join(&self.name),
            Kind::Collection => Path::new("ansible_collections").join(self.name.replace('.', "/")),
        }
    }

    pub fn is_in_repository(&self) -> bool {
        self.via == Via::Path
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.kind, self.name)?;
        if let Some(version) = &self.version {
            write!(formatter, " {version}")?;
        }
        self.commit
            .iter()
            .try_for_each(|commit| write!(formatter, " ({commit:.10})"))
    }
}

fn refused(message: String) -> Error {
    Error::of(ErrorKind::Refused, message).hint("run `haler lock`, and commit the result")
}

impl Lock {
    pub(super) fn new(requirements: &[Requirement], mut dependencies: Vec<Entry>) -> Lock {
        dependencies.sort_by(|a, b| (a.kind, &a.name).cmp(&(b.kind, &b.name)));
        Lock {
            format: own::FORMAT.into(),
            requirements: Lock::lines(requirements),
            dependencies,
            python: None,
        }
    }

    /// Adds what the repository needs and does not declare.
    pub(super) fn add(&mut self, collections: Vec<Entry>, python: Pins) {
        self.dependencies.extend(collections);
        self.dependencies
            .sort_by(|a, b| (a.kind, &a.name).cmp(&(b.kind, &b.name)));
        self.python = Some(python).filter(|python| !python.uses.is_empty());
    }

    pub(super) fn same_requirements(&self, other: &Lock) -> bool {
        self.requirements == other.requirements
    }

    /// What a node has by it, in the words of `haler check`.
    pub fn provided(&self) -> Vec<String> {
        let uses = self.python.iter().flat_map(|python| python.uses.clone());
        let collections = self
            .dependencies
            .iter()
            .filter(|entry| entry.kind == Kind::Collection && !self.wheels().is_empty());
        uses.chain(collections.map(|entry| format!("collection {}", entry.name)))
            .collect()
    }

    pub fn wheels(&self) -> &[Wheel] {
        self.python.as_ref().map_or(&[], |python| &python.wheels)
    }

    /// A line for each thing that it pins.
    pub(super) fn summary(&self) -> indexmap::IndexSet<String> {
        let wheels = self
            .wheels()
            .iter()
            .map(|wheel| format!("wheel {} {}", wheel.name, wheel.version));
        self.dependencies
            .iter()
            .map(Entry::to_string)
            .chain(wheels)
            .collect()
    }

    pub(super) fn lines(requirements: &[Requirement]) -> Vec<String> {
        requirements
            .iter()
            .map(Requirement::to_string)
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    pub fn read(path: &Path) -> Result<Option<Lock>> {
        Host::local()
            .read_if_exists(path)?
            .map(|text| Lock::parse(&text))
            .transpose()
    }

    pub fn parse(text: &[u8]) -> Result<Lock> {
        #[derive(Deserialize)]
        struct Version {
            format: u64,
        }
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let damaged = |cause: yaml_serde::Error| {
            refused(format!("{LOCK_FILE} is damaged: {cause}"))
                .hint("delete it and run `haler lock`")
        };
        let Version { format } = yaml_serde::from_slice(text).map_err(damaged)?;
        own::require_known(format, Path::new(LOCK_FILE))
            .map_err(|error| error.with_kind(ErrorKind::Refused))?;
        let lock: Lock = yaml_serde::from_slice(text).map_err(damaged)?;
        let is_sound = |entry: &Entry| {
            is_safe_name(entry.kind, &entry.name)
                && is_hash(&entry.sha256, &[64])
                && content::stays_inside(Path::new(if entry.is_in_repository() {
                    &entry.source
                } else {
                    &entry.folder
                }))
                && (entry.via != Via::Git
                    || entry
                        .commit
                        .as_ref()
                        .is_some_and(|commit| is_hash(commit, &[40])))
        };
        if let Some(wheel) = lock
            .wheels()
            .iter()
            .find(|wheel| !is_hash(&wheel.sha256, &[64]))
        {
            return Err(refused(format!(
                "{LOCK_FILE} has an unsafe hash for the wheel '{}'",
                wheel.name
            )));
        }
        match lock.dependencies.iter().find(|entry| !is_sound(entry)) {
            Some(entry) => Err(refused(format!(
                "{LOCK_FILE} has an unsafe name, path or hash in the entry '{}'",
                entry.name
            ))),
            None => Ok(lock),
        }
    }

    pub fn text(&self) -> Result<String> {
        Ok(format!(
            "{HEADER}{}",
            yaml_serde::to_string(self).map_err(|cause| Error::new(cause.to_string()))?
        ))
    }

    pub(super) fn require_match(&self, requirements: &[Requirement]) -> Result<()> {
        let lines = Lock::lines(requirements);
        let is_met = |requirement: &&Requirement| {
            self.dependencies
                .iter()
                .any(|entry| match (requirement.kind, requirement.via) {
                    (Kind::Role, _) => {
                        entry.kind == Kind::Role && entry.name == requirement.role_name()
                    }
                    (_, Via::Galaxy) => {
                        entry.kind == Kind::Collection && entry.name == requirement.source
                    }
                    _ => entry.wanted == requirement.to_string(),
                })
        };
        let unmet = requirements
            .iter()
            .find(|requirement| !is_met(requirement))
            .map(Requirement::to_string);
        let differing = lines
            .iter()
            .chain(&self.requirements)
            .find(|line| !lines.contains(line) || !self.requirements.contains(line));
        match differing.or(unmet.as_ref()) {
            Some(line) => Err(refused(format!(
                "{LOCK_FILE} does not match the requirements: they differ in '{line}'"
            ))),
            None => Ok(()),
        }
    }
}
