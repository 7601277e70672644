//! From requirements to the exact dependencies, direct or not, that meet them.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io::Seek;
use std::path::{Path, PathBuf};

use super::cache::{Cache, Unpacked, inner_folder};
use super::galaxy::{self, Release, Server};
use super::lock::{Entry, Lock};
use super::range;
use super::requirement::{self, Kind, Requirement, Via, is_safe_name};
use crate::map;
use crate::source::Wanted;
use crate::source::address::public;
use crate::system::{Algorithm, own};
use crate::value::{Error, ErrorKind, Result, Value};

/// Versions that are tried before the search gives up.
const MOST_TRIES: usize = 2000;
const MOST_ENTRIES: usize = 1000;

struct Resolver<'a> {
    requirements: &'a [Requirement],
    /// Its entries stay, where they still fit.
    old: &'a Lock,
    cache: &'a Cache,
    folder: &'a Path,
    server: Option<&'a str>,
    entries: Vec<Entry>,
    /// By the `source` that a requirement names, if any.
    servers: HashMap<Option<String>, Vec<Server<'a>>>,
    /// Each collection's versions, and the place of its server among those.
    versions: HashMap<String, (usize, Vec<String>)>,
    releases: HashMap<(String, String), Release>,
    tries: usize,
    conflict: String,
}

/// What `resolve` found of one source, before it has a name and a hash.
struct Found {
    files: Unpacked,
    source: String,
    version: Option<String>,
    commit: Option<String>,
}

pub fn resolve(
    requirements: &[Requirement],
    old: &Lock,
    cache: &Cache,
    folder: &Path,
    server: Option<&str>,
) -> Result<Lock> {
    let (entries, servers, versions, releases, conflict) = Default::default();
    let mut resolver = Resolver {
        requirements,
        old,
        cache,
        folder,
        server,
        entries,
        servers,
        versions,
        releases,
        tries: 0,
        conflict,
    };
    let mut ahead = VecDeque::from(requirements.to_vec());
    let mut on_galaxy = Vec::new();
    while let Some(next) = ahead.pop_front()
        && resolver.entries.len() < MOST_ENTRIES
    {
        match (next.kind, next.via) {
            (Kind::Collection, Via::Galaxy) => on_galaxy.push(next),
            _ => ahead.extend(resolver.fix(&next).map_err(|error| unmet(error, &next))?),
        }
    }
    let Some(chosen) = resolver.solve(&on_galaxy, &BTreeMap::new())? else {
        return Err(Error::of(ErrorKind::Fetch, resolver.conflict)
            .hint("check the name, and widen the ranges in requirements.yml"));
    };
    for (need, release) in chosen.into_values() {
        let entry = resolver
            .collection(&need, release)
            .map_err(|error| unmet(error, &need))?;
        resolver.entries.push(entry);
    }
    Ok(Lock::new(requirements, resolver.entries))
}

fn unmet(error: Error, requirement: &Requirement) -> Error {
    let kind = if matches!(error.kind, ErrorKind::Other | ErrorKind::Usage) {
        ErrorKind::Fetch
    } else {
        error.kind
    };
    error
        .with_kind(kind)
        .context(requirement)
        .at(requirement.origin)
}

pub(super) struct Collection {
    name: String,
    pub version: Option<String>,
    pub needs: Vec<Requirement>,
}

/// From the manifest of a built one, or from its sources.
pub(super) fn describe(folder: &Path) -> Result<Option<Collection>> {
    let manifest = requirement::load(&folder.join("MANIFEST.json"))?
        .and_then(|manifest| manifest.get("collection_info").cloned());
    let Some(info) = manifest.or(requirement::load(&folder.join("galaxy.yml"))?) else {
        return Ok(None);
    };
    let text = |field: &str| {
        info.get(field)
            .filter(|value| !value.is_null())
            .map(|value| value.text().into_owned())
    };
    let name = format!(
        "{}.{}",
        text("namespace").unwrap_or_default(),
        text("name").unwrap_or_default()
    );
    if !is_safe_name(Kind::Collection, &name) {
        return Err(Error::of(
            ErrorKind::Refused,
            format!("it calls itself '{name}', which is no name for a collection"),
        ));
    }
    let needs = info
        .get("dependencies")
        .and_then(Value::as_map)
        .into_iter()
        .flat_map(|needs| needs.iter());
    let needs = needs
        .map(|(name, range)| need(&name.text(), &range.text()))
        .collect::<Result<_>>()?;
    Ok(Some(Collection {
        name,
        version: text("version"),
        needs,
    }))
}

fn need(name: &str, range: &str) -> Result<Requirement> {
    Requirement::collection(&map! { "name" => name, "version" => range }.into())
}

type Chosen = BTreeMap<String, (Requirement, Release)>;

impl<'a> Resolver<'a> {
    fn servers(&mut self, place: &Option<String>) -> Result<&[Server<'a>]> {
        if !self.servers.contains_key(place) {
            self.servers.insert(
                place.clone(),
                galaxy::servers(self.cache, place.as_deref().or(self.server), self.folder)?,
            );
        }
        Ok(&self.servers[place])
    }

    fn has(&self, kind: Kind, name: &str) -> Option<&Entry> {
        self.entries
            .iter()
            .find(|entry| entry.kind == kind && entry.name == name)
    }

    /// Adds a role, or the collections of one source, and gives what those need. The first to take a name keeps it.
    fn fix(&mut self, requirement: &Requirement) -> Result<Vec<Requirement>> {
        let wanted = requirement.to_string();
        let kind = requirement.kind;
        let mut needs = Vec::new();
        if self.entries.iter().any(|entry| entry.wanted == wanted)
            || kind == Kind::Role && self.has(kind, &requirement.role_name()).is_some()
        {
            return Ok(needs);
        }
        let pinned: Vec<_> = self
            .old
            .dependencies
            .iter()
            .filter(|entry| entry.wanted == wanted)
            .collect();
        for entry in &pinned {
            needs.extend(
                self.needs(
                    kind,
                    &self
                        .cache
                        .files(entry, self.requirements, self.folder)?
                        .path,
                )?,
            );
            self.entries.push((*entry).clone());
        }
        if pinned.is_empty() {
            let Found {
                files,
                source,
                version,
                commit,
            } = self.fetch(requirement)?;
            for (name, own_version, path) in self.parts(requirement, &files.path)? {
                let folder = if commit.is_some() {
                    path.strip_prefix(&files.path)
                        .unwrap_or(&path)
                        .to_string_lossy()
                        .into()
                } else {
                    String::new()
                };
                let wanted = wanted.clone();
                let via = requirement.via;
                let source = public(&source);
                let sha256 = self.cache.keep(&path)?;
                needs.extend(self.needs(kind, &path)?);
                if self.has(kind, &name).is_none() {
                    let version = own_version.or(version.clone());
                    let commit = commit.clone();
                    self.entries.push(Entry {
                        name,
                        kind,
                        wanted,
                        via,
                        source,
                        folder,
                        version,
                        commit,
                        sha256,
                    });
                }
            }
        }
        let is_local = |requirement: &Requirement| match requirement.via {
            Via::Galaxy => false,
            via => {
                via == Via::Path
                    || self
                        .cache
                        .address(&requirement.source)
                        .is_ok_and(|address| address.is_local())
            }
        };
        match needs
            .iter()
            .find(|need| is_local(need) && !is_local(requirement))
        {
            Some(need) => Err(Error::of(
                ErrorKind::Refused,
                format!("it needs '{need}', which is a path on this machine"),
            )),
            None => Ok(needs),
        }
    }

    fn fetch(&mut self, requirement: &Requirement) -> Result<Found> {
        let cache = self.cache;
        let Requirement {
            kind,
            source,
            version,
            ..
        } = requirement;
        let plain = |files| Found {
            files,
            source: source.clone(),
            version: None,
            commit: None,
        };
        match requirement.via {
            Via::Path => Ok(plain(cache.local(&self.folder.join(source), *kind)?)),
            Via::Archive | Via::Package => Ok(plain(cache.unwrap(cache.download(source)?, *kind)?)),
            Via::Git => {
                let (files, revision) =
                    cache.clone_tree(source, &Wanted::parse(version.as_deref())?)?;
                Ok(Found {
                    version: revision.tag().map(Into::into),
                    commit: Some(revision.commit),
                    ..plain(files)
                })
            }
            Via::Galaxy => {
                for server in self.servers(&None)? {
                    let Some(role) = server.role(source)? else {
                        continue;
                    };
                    let range = version.as_deref().unwrap_or("*");
                    let mut names = role.versions.iter().map(|(name, _)| name);
                    let exact = names
                        .clone()
                        .chain([&role.branch])
                        .find(|name| *name == range);
                    let chosen =
                        exact.or_else(|| names.clone().find(|name| range::allows(range, name)));
                    let chosen = match chosen {
                        None if range == "*" => Some(names.next().unwrap_or(&role.branch).as_str()),
                        chosen => chosen.map(String::as_str),
                    };
                    // Without a list of versions, any branch or tag can be asked for.
                    let chosen = chosen.or(Some(range)
                        .filter(|range| role.versions.is_empty() && !range::is_range(range)));
                    let chosen = chosen.ok_or_else(|| {
                        Error::new(format!("{} has no such version", server.address.url()))
                    })?;
                    let source = role.archive(chosen);
                    let version = Some(chosen.to_owned());
                    return Ok(Found {
                        files: cache.unwrap(server.download(&source)?, *kind)?,
                        source,
                        version,
                        commit: None,
                    });
                }
                Err(Error::new("no Galaxy server has this role")
                    .hint("check its name, or name the server with --galaxy-server"))
            }
        }
    }

    /// The name, version and folder of each thing to install. A repository may hold a collection in each top folder.
    fn parts(
        &self,
        requirement: &Requirement,
        files: &Path,
    ) -> Result<Vec<(String, Option<String>, PathBuf)>> {
        if requirement.kind == Kind::Role {
            return Ok(vec![(requirement.role_name(), None, files.into())]);
        }
        let folder = requirement.place.as_deref().unwrap_or_default();
        let top = inner_folder(files, folder).map(|_| files.join(folder))?;
        let is_whole = requirement.via != Via::Git || describe(&top)?.is_some();
        let mut parts = Vec::new();
        for path in if is_whole { vec![top] } else { own::list(&top) }
            .into_iter()
            .filter(|path| !path.is_symlink())
        {
            parts.extend(describe(&path)?.map(|found| (found.name, found.version, path)));
        }
        if parts.is_empty() {
            Err(Error::new(
                "it has neither a galaxy.yml nor a MANIFEST.json",
            ))
        } else {
            Ok(parts)
        }
    }

    fn needs(&self, kind: Kind, folder: &Path) -> Result<Vec<Requirement>> {
        if kind == Kind::Collection {
            return Ok(describe(folder)?
                .map(|found| found.needs)
                .unwrap_or_default());
        }
        let mut needs = Vec::new();
        requirement::read_file(&folder.join("meta/requirements.yml"), folder, 0, &mut needs)?;
        let meta = requirement::load(&folder.join("meta/main.yml"))?
            .or(requirement::load(&folder.join("meta/main.yaml"))?);
        for entry in meta
            .as_ref()
            .and_then(|meta| meta.get("dependencies")?.as_list())
            .unwrap_or_default()
        {
            // A bare name is a role beside it, and one with two dots is in a collection.
            let role = Requirement::role(entry).ok();
            needs.extend(role.filter(|role| {
                role.via != Via::Galaxy
                    || role.source.matches('.').count() == 1 && !role.source.contains('{')
            }));
        }
        // What ansible-galaxy put beside the repository's own roles is not on the nodes.
        let is_own = |copy: PathBuf| !copy.join("meta/.galaxy_install_info").exists();
        needs.retain(|need| {
            need.kind != Kind::Role || !need.copy_in(self.folder).is_some_and(is_own)
        });
        Ok(needs)
    }

    /// Chooses a version of each collection so that all ranges hold, going back on a choice that leads nowhere.
    fn solve(&mut self, needs: &[Requirement], chosen: &Chosen) -> Result<Option<Chosen>> {
        let ranges = |name: &str| {
            needs
                .iter()
                .filter(|need| need.source == name)
                .filter_map(|need| need.version.clone())
                .collect::<Vec<_>>()
                .join(",")
        };
        let version_of = |name: &str| match self.has(Kind::Collection, name) {
            Some(fixed) => Some(fixed.version.clone().unwrap_or_default()),
            None => chosen.get(name).map(|(_, release)| release.version.clone()),
        };
        let is_broken = |need: &&Requirement| {
            need.version.is_some()
                && version_of(&need.source)
                    .is_some_and(|version| !range::allows(&ranges(&need.source), &version))
        };
        let broken = needs.iter().find(is_broken);
        let next = needs.iter().find(|need| version_of(&need.source).is_none());
        let Some(need) = broken.or(next) else {
            return Ok(Some(chosen.clone()));
        };
        let name = &need.source;
        let range = ranges(&need.source);
        self.conflict = format!(
            "no version of the collection {name} meets '{}'",
            if range.is_empty() { "*" } else { &range }
        );
        if broken.is_some() {
            return Ok(None);
        }
        // The pinned version comes first, and the server is asked only if that will not do.
        let pinned = self
            .pinned(need)
            .and_then(|entry| entry.version.clone())
            .filter(|version| range::allows(&range, version));
        for from_server in [false, true] {
            let versions = if from_server {
                self.versions(need).map_err(|error| unmet(error, need))?
            } else {
                pinned.iter().cloned().collect()
            };
            for version in versions
                .iter()
                .filter(|version| range::allows(&range, version))
            {
                self.tries += 1;
                if self.tries > MOST_TRIES {
                    return Ok(None);
                }
                let release = self
                    .release(need, version)
                    .map_err(|error| unmet(error, need))?;
                let more = release
                    .needs
                    .iter()
                    .map(|(name, range)| self::need(name, range))
                    .collect::<Result<Vec<_>>>()?;
                if let Some(other) = more.iter().find(|other| other.via != Via::Galaxy) {
                    return Err(Error::of(
                        ErrorKind::Refused,
                        format!("{name} {version} needs '{other}', which is not on Galaxy"),
                    ));
                }
                // What a private server's collection needs is looked for on that server, not on the public one.
                let more = more.into_iter().map(|other| Requirement {
                    place: need.place.clone(),
                    ..other
                });
                let mut chosen = chosen.clone();
                chosen.insert(name.clone(), (need.clone(), release));
                if let Some(all) = self.solve(
                    &needs.iter().cloned().chain(more).collect::<Vec<_>>(),
                    &chosen,
                )? {
                    return Ok(Some(all));
                }
            }
        }
        Ok(None)
    }

    fn wanted(need: &Requirement) -> String {
        Requirement {
            version: None,
            ..need.clone()
        }
        .to_string()
    }

    fn pinned(&self, need: &Requirement) -> Option<&'a Entry> {
        self.old
            .dependencies
            .iter()
            .find(|entry| entry.via == Via::Galaxy && entry.wanted == Resolver::wanted(need))
    }

    /// Those of the first server that has the collection.
    fn versions(&mut self, need: &Requirement) -> Result<Vec<String>> {
        if !self.versions.contains_key(&need.source) {
            let listed = self
                .servers(&need.place)?
                .iter()
                .enumerate()
                .map(|(index, server)| Ok((index, server.versions(&need.source)?)));
            let found = listed.into_iter().find(|found: &Result<(_, Vec<_>)>| {
                !found
                    .as_ref()
                    .is_ok_and(|(_, versions)| versions.is_empty())
            });
            let found = found.unwrap_or_else(|| {
                Err(Error::new("no Galaxy server has this collection").hint("check its name"))
            })?;
            self.versions.insert(need.source.clone(), found);
        }
        Ok(self.versions[&need.source].1.clone())
    }

    fn server_of(&mut self, need: &Requirement) -> Result<&Server<'a>> {
        let index = self
            .versions
            .get(&need.source)
            .map_or(0, |(index, _)| *index);
        let servers = self.servers(&need.place)?;
        servers
            .get(index)
            .or(servers.first())
            .ok_or_else(|| Error::new("no Galaxy server is configured"))
    }

    fn release(&mut self, need: &Requirement, version: &str) -> Result<Release> {
        let key = (need.source.clone(), version.to_owned());
        if !self.releases.contains_key(&key) {
            let release = match self
                .pinned(need)
                .filter(|entry| entry.version.as_deref() == Some(version))
            {
                Some(entry) => {
                    let needs = self.needs(
                        Kind::Collection,
                        &self
                            .cache
                            .files(entry, self.requirements, self.folder)?
                            .path,
                    )?;
                    let needs = needs
                        .into_iter()
                        .map(|need| (need.source, need.version.unwrap_or("*".into())))
                        .collect();
                    Release {
                        version: version.into(),
                        url: entry.source.clone(),
                        sha256: None,
                        needs,
                    }
                }
                None => self.server_of(need)?.release(&need.source, version)?,
            };
            self.releases.insert(key.clone(), release);
        }
        Ok(self.releases[&key].clone())
    }

    fn collection(&mut self, need: &Requirement, release: Release) -> Result<Entry> {
        if let Some(entry) = self
            .pinned(need)
            .filter(|entry| entry.version.as_ref() == Some(&release.version))
        {
            return Ok(entry.clone());
        }
        let mut archive = self.server_of(need)?.download(&release.url)?;
        let found = Algorithm::Sha256.of_stream(&archive)?;
        if release.sha256.is_some_and(|stated| stated != found) {
            return Err(Error::of(
                ErrorKind::Refused,
                "its archive does not have the hash that the server states",
            ));
        }
        archive.rewind()?;
        Ok(Entry {
            name: need.source.clone(),
            kind: Kind::Collection,
            wanted: Resolver::wanted(need),
            via: Via::Galaxy,
            source: public(&release.url),
            folder: String::new(),
            version: Some(release.version),
            commit: None,
            sha256: self
                .cache
                .keep(&self.cache.unwrap(archive, Kind::Collection)?.path)?,
        })
    }
}
