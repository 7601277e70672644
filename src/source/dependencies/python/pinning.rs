//! `haler lock`: from what a repository needs beyond native to the wheels and collections that provide it.

use std::collections::BTreeSet;
use std::path::Path;

use super::index::Index;
use super::requirement::Target;
use super::{Pins, Wheel};
use crate::check::{self, Findings};
use crate::python::Choice;
use crate::report;
use crate::run::Options;
use crate::source::dependencies::lock::{Entry, Lock};
use crate::source::dependencies::requirement::{self, Kind, Via};
use crate::source::dependencies::{Cache, Installed, content, resolve};
use crate::value::{Error, ErrorKind, Result};

/// Those of the systems that are in support.
const USUAL_VERSIONS: [&str; 6] = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14"];
const MACHINES: [&str; 2] = ["x86_64", "aarch64"];
/// What well-known plugins import: a part of the use's name, and the library.
const LIBRARIES: [(&str, &str); 6] = [
    ("filter ansible.utils.", "netaddr"),
    ("filter ansible.netcommon.", "netaddr"),
    ("hashi_vault", "hvac"),
    ("lookup dig", "dnspython"),
    ("lookup community.general.dig", "dnspython"),
    ("amazon.aws.", "boto3"),
];

/// What the flags ask for. What they leave out stays as the lock file has it.
#[derive(Default)]
pub struct Wish<'a> {
    pub skip: bool,
    pub versions: &'a [String],
    pub packages: &'a [String],
    pub index: Option<&'a str>,
}

/// Adds to `lock`, which has the declared requirements. With `moves`, nothing of `old` stays.
pub fn pin(
    lock: &mut Lock,
    old: &Lock,
    moves: bool,
    wish: &Wish,
    folder: &Path,
    cache: &Cache,
) -> Result<()> {
    let playbooks = check::playbooks_in(folder, 3)?;
    if wish.skip || playbooks.is_empty() {
        return Ok(());
    }
    let installed = cache.scratch()?;
    let declared = installed.path().join("declared");
    cache.install(
        &lock.dependencies,
        &requirement::read(folder)?,
        folder,
        &declared,
    )?;
    let findings = |python| {
        let installed = Installed {
            python: Some(python),
            ..Installed::in_folder(&declared)
        };
        check::check(
            installed.into_options(Options {
                directory: folder.into(),
                playbooks: playbooks.clone(),
                ..Options::default()
            }),
            &Default::default(),
        )
    };
    let without = findings(Choice::Nowhere)?;
    if !without.may_need_python && without.uses.values().all(|is_there| *is_there) {
        return Ok(());
    }
    let known = old.python.clone().unwrap_or_default();
    let or_known =
        |given: &[String], known: &[String]| if given.is_empty() { known } else { given }.to_vec();
    let mut pins = Pins {
        versions: or_known(wish.versions, &known.versions),
        packages: or_known(wish.packages, &known.packages),
        ..Pins::default()
    };
    if pins.versions.is_empty() {
        pins.versions = USUAL_VERSIONS.map(String::from).into();
    }
    let is_same_wish = !moves && pins.versions == known.versions && pins.packages == known.packages;
    let is_undeclared = |entry: &&Entry| {
        entry.via == Via::Package && lock.dependencies.iter().all(|own| own.name != entry.name)
    };
    let kept: Vec<_> = old
        .dependencies
        .iter()
        .filter(is_undeclared)
        .cloned()
        .collect();
    if is_same_wish
        && without.uses.keys().all(|used| known.uses.contains(used))
        && lock.same_requirements(old)
    {
        lock.add(kept, known);
        return Ok(());
    }

    let targets = targets(&pins.versions)?;
    let mut index = Index::new(cache, wish.index);
    let newest = targets
        .iter()
        .copied()
        .max_by_key(|target| target.minor)
        .ok_or_else(|| Error::new("no Python is named"))?;
    let site = installed.path().join("site");
    content::unzip(
        &cache.wheel(&index.newest("ansible-core", newest)?)?,
        &site,
        &|path| path.starts_with("ansible").then(|| path.into()),
    )?;
    let pinned = || findings(Choice::Pinned("python3".into(), vec![site.clone()]));
    let mut with = pinned()?;
    let mut entries = Vec::new();
    if with.uses.values().any(|is_there| !is_there)
        || with
            .collections
            .iter()
            .any(|name| !name.starts_with("ansible.") && !is_declared(lock, folder, name))
    {
        let (source, version) = match kept.first() {
            Some(entry) if !moves => (entry.source.clone(), entry.wanted.clone()),
            _ => index
                .newest("ansible", newest)
                .map(|wheel| (wheel.source, format!("ansible {}", wheel.version)))?,
        };
        content::unzip(&cache.downloaded(&source)?, &site, &|path| {
            path.starts_with("ansible_collections").then(|| path.into())
        })?;
        with = pinned()?;
        let package = Entry {
            name: String::new(),
            kind: Kind::Collection,
            wanted: version,
            via: Via::Package,
            source,
            folder: String::new(),
            version: None,
            commit: None,
            sha256: String::new(),
        };
        entries = collections(&with, &site, &package, cache, &|name| {
            is_declared(lock, folder, name)
        })?;
    }
    for (used, _) in with
        .uses
        .iter()
        .filter(|(used, is_there)| !**is_there && !used.starts_with("collection "))
    {
        report::warn(&format!(
            "nothing provides the {used}; `haler check` says where it is used"
        ));
    }
    pins.uses = with
        .uses
        .iter()
        .filter(|(_, is_there)| **is_there)
        .map(|(used, _)| used.clone())
        .collect();
    if with.may_need_python {
        let libraries = |uses: &[String]| {
            LIBRARIES
                .iter()
                .filter(|(part, _)| uses.iter().any(|used| used.contains(part)))
                .map(|(_, name)| name.to_string())
                .collect::<Vec<_>>()
        };
        pins.wheels = if is_same_wish
            && !known.wheels.is_empty()
            && libraries(&pins.uses) == libraries(&known.uses)
        {
            known.wheels
        } else {
            wheels(
                &mut index,
                &[
                    vec!["ansible-core".into()],
                    pins.packages.clone(),
                    libraries(&pins.uses),
                ]
                .concat(),
                &targets,
            )?
        };
    }
    lock.add(entries, pins);
    Ok(())
}

/// Whether `requirements.yml`, or the repository itself, has the collection.
fn is_declared(lock: &Lock, folder: &Path, name: &str) -> bool {
    lock.dependencies
        .iter()
        .any(|entry| entry.kind == Kind::Collection && entry.name == name)
        || folder
            .join("collections/ansible_collections")
            .join(name.replace('.', "/"))
            .is_dir()
}

fn targets(versions: &[String]) -> Result<Vec<Target>> {
    let mut targets = Vec::new();
    for version in versions {
        let minor = version
            .strip_prefix("3.")
            .and_then(|minor| minor.parse().ok())
            .filter(|minor| *minor >= 9);
        let minor = minor.ok_or_else(|| {
            Error::of(
                ErrorKind::Usage,
                format!("'{version}' is no Python from 3.9 on"),
            )
            .hint("write it as 3.12")
        })?;
        targets.extend(MACHINES.map(|machine| Target { minor, machine }));
    }
    Ok(targets)
}

/// An entry for each collection of the `ansible` package that is used, or that one of those needs.
fn collections(
    used: &Findings,
    site: &Path,
    package: &Entry,
    cache: &Cache,
    is_declared: &dyn Fn(&str) -> bool,
) -> Result<Vec<Entry>> {
    let mut ahead = Vec::from_iter(used.collections.iter().cloned());
    let mut seen = BTreeSet::new();
    let mut entries = Vec::new();
    while let Some(name) = ahead.pop() {
        let folder = format!("ansible_collections/{}", name.replace('.', "/"));
        if seen.insert(name.clone())
            && !is_declared(&name)
            && let Some(found) = resolve::describe(&site.join(&folder))?
        {
            ahead.extend(found.needs.into_iter().map(|need| need.source));
            entries.push(Entry {
                name,
                sha256: cache.keep(&site.join(&folder))?,
                folder,
                version: found.version,
                ..package.clone()
            });
        }
    }
    Ok(entries)
}

fn wheels(index: &mut Index, wanted: &[String], targets: &[Target]) -> Result<Vec<Wheel>> {
    let mut all: Vec<Wheel> = Vec::new();
    for target in targets {
        let name = format!("3.{}-{}", target.minor, target.machine);
        for wheel in index.resolve(wanted, *target)? {
            match all.iter_mut().find(|known| known.sha256 == wheel.sha256) {
                Some(known) => known.targets += &format!(" {name}"),
                None => all.push(Wheel {
                    targets: name.clone(),
                    ..wheel
                }),
            }
        }
    }
    all.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(all)
}
