//! A package index's simple API (PEP 503), and choosing wheels from it.

use std::collections::{HashMap, VecDeque};
use std::io::Read;

use super::Wheel;
use super::requirement::{Requirement, Target, Version};
use crate::source::address::public;
use crate::source::dependencies::Cache;
use crate::system::Host;
use crate::template::regex;
use crate::value::{Error, ErrorKind, Result};

const PUBLIC_INDEX: &str = "https://pypi.org/simple";
/// That of RHEL 8, the oldest system in support.
const NEWEST_GLIBC: u64 = 28;

#[derive(Clone)]
struct File {
    wheel: Wheel,
    version: Version,
    pythons: String,
    /// Its Python, ABI and platform tags, each of which may be several, parted by dots.
    tags: [String; 3],
}

impl File {
    fn suits(&self, target: Target) -> bool {
        let [pythons, abi, platforms] = &self.tags;
        let is_own = |python: &str| match python
            .strip_prefix("cp3")
            .and_then(|minor| minor.parse::<u64>().ok())
        {
            Some(minor) if abi == "abi3" => minor <= target.minor,
            Some(minor) => minor == target.minor && (abi == python || abi == "none"),
            None => python == "py3",
        };
        let is_here = |platform: &str| match platform
            .strip_suffix(target.machine)
            .and_then(|rest| rest.strip_prefix("manylinux"))
        {
            Some(glibc) => glibc.strip_prefix("_2_").is_none_or(|minor| {
                minor
                    .trim_end_matches('_')
                    .parse()
                    .is_ok_and(|minor: u64| minor <= NEWEST_GLIBC)
            }),
            None => platform == "any",
        };
        target.version().is_in(&self.pythons)
            && pythons.split('.').any(is_own)
            && platforms.split('.').any(is_here)
    }
}

pub(super) struct Index<'a> {
    cache: &'a Cache,
    url: String,
    /// The newest first.
    files: HashMap<String, Vec<File>>,
    requirements: HashMap<(String, Version), Vec<String>>,
}

impl<'a> Index<'a> {
    pub fn new(cache: &'a Cache, url: Option<&str>) -> Index<'a> {
        let url = url
            .or(Host::local().env("PIP_INDEX_URL"))
            .filter(|url| !url.is_empty())
            .unwrap_or(PUBLIC_INDEX);
        Index {
            cache,
            url: url.trim_end_matches('/').into(),
            files: HashMap::new(),
            requirements: HashMap::new(),
        }
    }

    fn list(&self, name: &str) -> Result<Vec<File>> {
        let address = format!("{}/{name}/", self.url);
        let page = std::io::read_to_string(self.cache.download(&address)?)?;
        let base = url::Url::parse(&address)
            .map_err(|cause| Error::new(format!("the index's URL is not valid: {cause}")))?;
        let link = regex(r##"href="([^"#]*?([^"#/]+)\.whl)#sha256=([0-9a-f]{64})""##)?;
        let read = |anchor: &str| {
            let found = link.captures(anchor).ok()??;
            let parts: Vec<_> = found[2].split('-').collect();
            let pythons = anchor
                .split_once("data-requires-python=\"")
                .and_then(|(_, rest)| rest.split('"').next());
            Some(File {
                version: Version::parse(parts.get(1)?)?,
                pythons: pythons
                    .unwrap_or_default()
                    .replace("&gt;", ">")
                    .replace("&lt;", "<"),
                tags: parts.last_chunk::<3>()?.map(String::from),
                wheel: Wheel {
                    name: name.into(),
                    version: parts[1].into(),
                    targets: String::new(),
                    source: public(base.join(&found[1]).ok()?.as_str()),
                    sha256: found[3].into(),
                },
            })
        };
        let mut files: Vec<_> = page
            .split("<a ")
            .filter(|anchor| !anchor.contains("data-yanked"))
            .filter_map(read)
            .collect();
        files.sort_by(|a, b| b.version.cmp(&a.version));
        Ok(files)
    }

    fn newest_file(&mut self, name: &str, range: &str, target: Target) -> Result<File> {
        if !self.files.contains_key(name) {
            self.files.insert(name.into(), self.list(name)?);
        }
        let found = self.files[name]
            .iter()
            .find(|file| file.version.is_in(range) && file.suits(target));
        found.cloned().ok_or_else(|| {
            let message = format!(
                "the index has no wheel of {name}{} for Python 3.{} on {}",
                range.trim_matches(','),
                target.minor,
                target.machine
            );
            Error::of(ErrorKind::Fetch, message)
                .hint("name the Pythons that your nodes have with --python")
        })
    }

    pub fn newest(&mut self, name: &str, target: Target) -> Result<Wheel> {
        Ok(self.newest_file(name, "", target)?.wheel)
    }

    fn requirements_of(&mut self, file: &File) -> Result<Vec<Requirement>> {
        let key = (file.wheel.name.clone(), file.version.clone());
        if !self.requirements.contains_key(&key) {
            let damaged = |cause| Error::new(format!("{} is no wheel: {cause}", file.wheel.source));
            let mut archive =
                zip::ZipArchive::new(std::fs::File::open(self.cache.wheel(&file.wheel)?)?)
                    .map_err(damaged)?;
            let mut metadata = String::new();
            for index in 0..archive.len() {
                let mut member = archive.by_index(index).map_err(damaged)?;
                if member.enclosed_name().is_some_and(|path| {
                    path.iter().count() == 2
                        && path.to_string_lossy().ends_with(".dist-info/METADATA")
                }) {
                    member.read_to_string(&mut metadata)?;
                }
            }
            let header = metadata.lines().take_while(|line| !line.is_empty());
            self.requirements.insert(
                key.clone(),
                header
                    .filter_map(|line| line.strip_prefix("Requires-Dist:"))
                    .map(String::from)
                    .collect(),
            );
        }
        Ok(self.requirements[&key]
            .iter()
            .map(|line| Requirement::parse(line))
            .collect())
    }

    /// The newest wheels that meet `wanted` and one another. A range that comes late starts the choice anew, with it known.
    pub fn resolve(&mut self, wanted: &[String], target: Target) -> Result<Vec<Wheel>> {
        let mut ranges: HashMap<String, String> = HashMap::new();
        'anew: loop {
            let mut chosen: Vec<File> = Vec::new();
            let mut ahead: VecDeque<_> =
                wanted.iter().map(|text| Requirement::parse(text)).collect();
            while let Some(next) = ahead.pop_front() {
                let range = ranges.entry(next.name.clone()).or_default();
                *range += &format!(",{}", next.range);
                match chosen.iter().find(|file| file.wheel.name == next.name) {
                    Some(file) if file.version.is_in(range) => continue,
                    Some(_) => continue 'anew,
                    None => {}
                }
                let file = self.newest_file(&next.name, range, target)?;
                for requirement in self.requirements_of(&file)? {
                    if requirement.applies_to(target, &next.extras)? {
                        ahead.push_back(requirement);
                    }
                }
                chosen.push(file);
            }
            return Ok(chosen.into_iter().map(|file| file.wheel).collect());
        }
    }
}
