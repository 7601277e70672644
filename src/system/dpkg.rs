//! dpkg's database, read without dpkg.

use std::ops::Range;
use std::sync::Arc;

use memchr::memmem;

use super::{Command, Host};
use crate::value::Result;

/// Has dpkg or apt ask no question, and finish its work even when the run must end.
pub fn unattended(command: Command) -> Command {
    command
        .untranslated()
        .env("DEBIAN_FRONTEND", "noninteractive")
        .env("DEBIAN_PRIORITY", "critical")
        .grace(Command::PACKAGE_MANAGER_GRACE)
}

/// Only the names are indexed: a package's other fields are parsed when it is asked for.
pub struct Database {
    text: String,
    /// Sorted by name.
    paragraphs: Vec<(Range<usize>, Range<usize>)>,
}

#[derive(Clone, Copy)]
pub struct Package<'a>(&'a str);

impl Database {
    pub fn read(host: &Host) -> Result<Arc<Database>> {
        Database::at(host, "/var/lib/dpkg/status")
    }

    /// The packages that apt installed only for the sake of others have `Auto-Installed: 1` here.
    pub fn apt_states(host: &Host) -> Result<Arc<Database>> {
        Database::at(host, "/var/lib/apt/extended_states")
    }

    fn at(host: &Host, path: &str) -> Result<Arc<Database>> {
        host.cached(path, || {
            let text = String::from_utf8(host.read_if_exists(path)?.unwrap_or_default());
            Ok(Database::parse(text.unwrap_or_else(|error| {
                String::from_utf8_lossy(error.as_bytes()).into_owned()
            })))
        })
    }

    pub fn parse(text: String) -> Database {
        let mut paragraphs = Vec::new();
        let mut start = 0;
        for end in memmem::find_iter(text.as_bytes(), "\n\n").chain([text.len()]) {
            if let Some(rest) = text
                .get(start..end)
                .and_then(|paragraph| paragraph.strip_prefix("Package: "))
            {
                let name = end - rest.len();
                paragraphs.push((
                    name..name + rest.find('\n').unwrap_or(rest.len()),
                    start..end,
                ));
            }
            start = end + 2;
        }
        paragraphs.sort_by_key(|(name, _)| &text[name.clone()]);
        Database { text, paragraphs }
    }

    pub fn all(&self) -> impl Iterator<Item = Package<'_>> {
        self.paragraphs
            .iter()
            .map(|(_, paragraph)| Package(&self.text[paragraph.clone()]))
    }

    fn called<'a>(&'a self, name: &str) -> impl Iterator<Item = Package<'a>> {
        let first = self
            .paragraphs
            .partition_point(|(known, _)| &self.text[known.clone()] < name);
        let same = self.paragraphs[first..]
            .iter()
            .take_while(move |(known, _)| self.text[known.clone()] == *name);
        same.map(|(_, paragraph)| Package(&self.text[paragraph.clone()]))
    }

    /// `NAME:ARCHITECTURE`, or `NAME` in the host's own, in whatever state it is.
    pub fn find(&self, name: &str) -> Option<Package<'_>> {
        let (name, wanted) = match name.split_once(':') {
            Some((name, architecture)) => (name, Some(architecture)),
            None => (name, self.called("dpkg").next().map(Package::architecture)),
        };
        self.called(name).find(|package| {
            wanted.is_none_or(|wanted| [wanted, "all"].contains(&package.architecture()))
        })
    }

    pub fn installed(&self, name: &str) -> Option<Package<'_>> {
        self.find(name).filter(|package| package.is_installed())
    }
}

impl<'a> Package<'a> {
    /// Empty when it has none.
    pub fn field(self, name: &str) -> &'a str {
        self.0
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
            .unwrap_or_default()
    }

    pub fn name(self) -> &'a str {
        self.field("Package")
    }

    pub fn version(self) -> &'a str {
        self.field("Version")
    }

    pub fn architecture(self) -> &'a str {
        self.field("Architecture")
    }

    /// Its own name, and those that it provides.
    pub fn names(self) -> impl Iterator<Item = &'a str> {
        self.field("Provides")
            .split(',')
            .filter_map(bare_name)
            .chain([self.name()])
    }

    /// For each dependency, the names of which any one satisfies it.
    pub fn dependencies(self) -> impl Iterator<Item = Vec<&'a str>> {
        let clauses = self
            .field("Depends")
            .split(',')
            .chain(self.field("Pre-Depends").split(','));
        clauses.map(|clause| clause.split('|').filter_map(bare_name).collect())
    }

    /// What should become of it: `install`, `hold`, `deinstall` or `purge`.
    pub fn selection(self) -> &'a str {
        self.field("Status").split(' ').next().unwrap_or_default()
    }

    /// `installed`, `config-files`, `not-installed`, or a step between them.
    pub fn state(self) -> &'a str {
        self.field("Status").rsplit(' ').next().unwrap_or_default()
    }

    pub fn is_installed(self) -> bool {
        matches!(
            self.state(),
            "installed" | "triggers-pending" | "triggers-awaited"
        )
    }

    /// Whether it has put files on the host, if only some.
    pub fn is_unpacked(self) -> bool {
        !matches!(self.state(), "not-installed" | "config-files")
    }
}

/// `libc6` from `libc6:any (>= 2.34)`.
fn bare_name(relation: &str) -> Option<&str> {
    relation
        .split([' ', ':', '('])
        .find(|word| !word.is_empty())
}
