//! What a repository, a role or a collection says that it needs.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::content;
use crate::source::address::{Address, public};
use crate::system::{Algorithm, Host};
use crate::value::{Error, ErrorKind, Origin, Result, SourceFile, Value, yaml};

pub const REQUIREMENT_FILES: [&str; 6] = [
    "requirements.yml",
    "roles/requirements.yml",
    "collections/requirements.yml",
    "requirements.yaml",
    "roles/requirements.yaml",
    "collections/requirements.yaml",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Role,
    Collection,
}

/// What a dependency comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Via {
    Galaxy,
    Git,
    Archive,
    /// An archive or a folder in the repository.
    Path,
    /// A folder of the `ansible` package, for a collection that nothing declares.
    Package,
}

#[derive(Clone)]
pub struct Requirement {
    pub kind: Kind,
    pub via: Via,
    /// A name on Galaxy, a URL as it was written, or a path.
    pub source: String,
    /// What a role is installed as.
    pub name: Option<String>,
    pub version: Option<String>,
    /// A Galaxy server, or a folder in a git repository.
    pub place: Option<String>,
    pub origin: Origin,
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if *self == Kind::Role {
            "role"
        } else {
            "collection"
        })
    }
}

/// One line that changes whenever the requirement does.
impl fmt::Display for Requirement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.kind, public(&self.source))?;
        let parts = [
            ("", self.version.clone()),
            ("as ", self.name.clone()),
            ("at ", self.place.as_deref().map(public)),
        ];
        parts.iter().try_for_each(|(word, part)| {
            part.iter()
                .try_for_each(|part| write!(formatter, " {word}{part}"))
        })
    }
}

/// A name becomes a folder, so it must be no more than one.
pub fn is_safe_name(kind: Kind, name: &str) -> bool {
    let is_word = |word: &str| {
        !word.is_empty()
            && word
                .chars()
                .all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
    };
    match kind {
        Kind::Role => {
            !name.is_empty() && !name.starts_with(['.', '-']) && !name.contains(['/', '\0'])
        }
        Kind::Collection => name
            .split_once('.')
            .is_some_and(|(namespace, name)| is_word(namespace) && is_word(name)),
    }
}

pub fn load(path: &Path) -> Result<Option<Value>> {
    let text = Host::local().read_if_exists(path)?;
    text.map(|text| yaml::Loader::new(&text, SourceFile::new(path), false).single())
        .transpose()
}

/// Those of a repository.
pub fn read(folder: &Path) -> Result<Vec<Requirement>> {
    let mut requirements = Vec::new();
    for file in REQUIREMENT_FILES {
        read_file(&folder.join(file), folder, 0, &mut requirements)?;
    }
    // A path stands for its content, so that a change to that is a change to the requirement.
    for local in requirements
        .iter_mut()
        .filter(|requirement| requirement.via == Via::Path)
    {
        let path = folder.join(&local.source);
        let hash = if path.is_dir() {
            content::digest(&path)
        } else {
            Host::local().hash(&path, Algorithm::Sha256)
        };
        local.version = Some(
            hash.map_err(|error| error.with_kind(ErrorKind::Parse).at(local.origin))?[..12].into(),
        );
    }
    Ok(requirements)
}

pub fn read_file(
    path: &Path,
    folder: &Path,
    depth: usize,
    found: &mut Vec<Requirement>,
) -> Result<()> {
    let Some(document) = load(path)?.filter(|document| !document.is_null()) else {
        return Ok(());
    };
    let section = |name| {
        document
            .get(name)
            .filter(|section| !section.is_null())
            .map_or(&[][..], Value::one_or_many)
    };
    let is_section =
        |(name, _): (&Value, &Value)| matches!(name.as_str(), Some("roles" | "collections"));
    if document.as_list().is_none()
        && !document
            .as_map()
            .is_some_and(|sections| sections.iter().all(is_section))
    {
        return Err(Error::parse(
            "requirements are a list of roles, or lists under `roles` and `collections`",
            document.origin(),
        ));
    }
    for role in document.as_list().unwrap_or(section("roles")) {
        let Some(included) = role.get("include") else {
            found.push(Requirement::role(role)?);
            continue;
        };
        let places =
            [folder, path.parent().unwrap_or(folder)].map(|base| base.join(&*included.text()));
        let is_allowed = depth < 8 && content::stays_inside(Path::new(&*included.text()));
        let file = if is_allowed {
            places.iter().find(|file| file.is_file())
        } else {
            None
        };
        let file: &PathBuf = file.ok_or_else(|| {
            Error::parse(
                "this includes itself, or a file that is not in the repository",
                role.origin(),
            )
        })?;
        read_file(file, folder, depth + 1, found)?;
    }
    section("collections")
        .iter()
        .try_for_each(|collection| Requirement::collection(collection).map(|one| found.push(one)))
}

fn field(entry: &Value, name: &str) -> Option<String> {
    entry
        .get(name)
        .filter(|value| !value.is_null())
        .map(|value| value.text().trim().to_owned())
        .filter(|text| !text.is_empty())
}

fn is_archive(source: &str) -> bool {
    let path = source.split('?').next().unwrap_or(source);
    [".tar.gz", ".tgz", ".tar", ".tar.bz2", ".tar.xz"]
        .iter()
        .any(|ending| path.ends_with(ending))
}

impl Requirement {
    /// A mapping, or `source[,version[,name]]`.
    pub fn role(entry: &Value) -> Result<Requirement> {
        let written = field(entry, "src")
            .or(field(entry, "role"))
            .or(field(entry, "name"))
            .or(entry.as_str().map(Into::into));
        let written = written.ok_or_else(|| {
            Error::parse("this role has neither `src` nor `name`", entry.origin())
        })?;
        let mut parts = written
            .split(',')
            .map(|part| Some(part.trim().to_owned()).filter(|part| !part.is_empty()));
        let source = parts.next().flatten().unwrap_or_default();
        let version = parts.next().flatten();
        let name = parts.next().flatten();
        let name = field(entry, "name")
            .or(field(entry, "role"))
            .filter(|name| *name != written)
            .or(name);
        let scm = field(entry, "scm");
        let is_url = source.contains(':');
        let via = match scm.as_deref().or(source
            .split_once('+')
            .map(|(scm, _)| scm)
            .filter(|scm| ["git", "hg"].contains(scm)))
        {
            Some("git") => Via::Git,
            Some(other) => {
                return Err(Error::parse(
                    format!("haler fetches roles with git, not with {other}"),
                    entry.origin(),
                ));
            }
            None if is_archive(&source) => {
                if is_url || source.starts_with('/') {
                    Via::Archive
                } else {
                    Via::Path
                }
            }
            None if source.starts_with("http")
                && is_url
                && !source.ends_with(".git")
                && !source.contains("github.com/") =>
            {
                Via::Archive
            }
            None if is_url => Via::Git,
            None => Via::Galaxy,
        };
        let source = source.strip_prefix("git+").unwrap_or(&source).to_owned();
        let version = field(entry, "version").or(version);
        Requirement {
            kind: Kind::Role,
            via,
            source,
            name,
            version,
            place: None,
            origin: entry.origin(),
        }
        .checked()
    }

    /// A mapping, or `name[:version]`, or `git+URL[#/folder][,version]`.
    pub fn collection(entry: &Value) -> Result<Requirement> {
        let name = field(entry, "name").or(entry.as_str().map(Into::into));
        let server = field(entry, "source");
        let kind = field(entry, "type");
        let is_elsewhere = kind.as_deref().is_some_and(|kind| kind != "galaxy");
        let written = if is_elsewhere {
            server.clone().or(name)
        } else {
            name
        };
        let written =
            written.ok_or_else(|| Error::parse("this collection has no `name`", entry.origin()))?;
        let via = match kind.as_deref() {
            Some("git") => Via::Git,
            Some("galaxy") => Via::Galaxy,
            Some(other) if !["url", "file", "dir"].contains(&other) => {
                return Err(Error::parse(
                    format!("haler does not install collections of type '{other}'"),
                    entry.origin(),
                )
                .hint("use galaxy, git, url, file or dir"));
            }
            _ if written.starts_with("git+") || written.starts_with("git@") => Via::Git,
            _ if written.contains("://") || written.starts_with('/') && is_archive(&written) => {
                Via::Archive
            }
            None if !written.contains('/') && !is_archive(&written) => Via::Galaxy,
            _ => Via::Path,
        };
        let split = |text: &str, at: char| {
            text.split_once(at)
                .map_or((text.into(), None), |(first, rest)| {
                    (first.to_owned(), Some(rest.to_owned()))
                })
        };
        let ((source, place), version) = match via {
            Via::Git => {
                let (url, version) = split(written.strip_prefix("git+").unwrap_or(&written), ',');
                let (url, folder) = split(&url, '#');
                (
                    (url, folder.map(|folder| folder.trim_matches('/').into())),
                    version,
                )
            }
            Via::Galaxy => ((split(&written, ':').0, server), split(&written, ':').1),
            _ => ((written, None), None),
        };
        let version = field(entry, "version")
            .or(version)
            .filter(|version| version != "*");
        Requirement {
            kind: Kind::Collection,
            via,
            source,
            name: None,
            version,
            place,
            origin: entry.origin(),
        }
        .checked()
    }

    fn checked(self) -> Result<Requirement> {
        let is_sound = match self.via {
            Via::Galaxy => self.source.contains('.') && is_safe_name(self.kind, &self.source),
            Via::Path => content::stays_inside(Path::new(&self.source)),
            _ => {
                Address::parse(&self.source).is_ok()
                    && content::stays_inside(Path::new(self.place.as_deref().unwrap_or_default()))
            }
        };
        if !is_sound || self.kind == Kind::Role && !is_safe_name(Kind::Role, &self.role_name()) {
            return Err(Error::parse(
                format!("'{self}' is not a name, a URL or a path that haler can install"),
                self.origin,
            )
            .hint(
                "a name on Galaxy reads NAMESPACE.NAME; no name or path may lead out of its folder",
            ));
        }
        Ok(self)
    }

    /// The repository's own copy, which Ansible would find first.
    pub fn copy_in(&self, folder: &Path) -> Option<PathBuf> {
        let place = match (self.kind, self.via) {
            (Kind::Role, _) => format!("roles/{}", self.role_name()),
            (_, Via::Galaxy) => format!(
                "collections/ansible_collections/{}",
                self.source.replace('.', "/")
            ),
            _ => return None,
        };
        Some(folder.join(place)).filter(|copy| copy.is_dir())
    }

    pub fn role_name(&self) -> String {
        let last = self
            .source
            .split('?')
            .next()
            .unwrap_or_default()
            .trim_end_matches('/')
            .rsplit(['/', ':'])
            .next()
            .unwrap_or_default();
        let bare = match self.via {
            Via::Galaxy => None,
            _ => [".git", ".tar.gz", ".tgz"]
                .iter()
                .find_map(|ending| last.strip_suffix(ending)),
        };
        self.name.clone().unwrap_or(bare.unwrap_or(last).into())
    }
}
