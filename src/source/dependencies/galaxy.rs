//! A Galaxy server's API: v1 for roles, v3 for collections.

use std::cell::OnceCell;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use serde_json::Value as Json;
use url::Url;

use super::Cache;
use crate::settings::{Setting, Settings};
use crate::source::{Address, version_of, web};
use crate::system::Host;
use crate::value::secrecy::register;
use crate::value::{Error, ErrorKind, Result};

const PUBLIC_SERVER: &str = "https://galaxy.ansible.com";
const MOST_PAGES: usize = 500;

pub struct Server<'a> {
    cache: &'a Cache,
    /// Its name in `server_list`.
    pub name: String,
    pub address: Address,
    token: Option<String>,
    /// The root of the API, and the path under it of each version.
    api: OnceCell<(Url, Json)>,
}

#[derive(Clone)]
pub struct Release {
    pub version: String,
    pub url: String,
    /// Of the archive, as the server states it.
    pub sha256: Option<String>,
    /// Collections, each with a range of versions.
    pub needs: Vec<(String, String)>,
}

/// In order of preference: the one that was named, else those of `ansible.cfg`, else the public one.
pub fn servers<'a>(
    cache: &'a Cache,
    named: Option<&str>,
    folder: &Path,
) -> Result<Vec<Server<'a>>> {
    let settings = Settings::load(folder)?;
    let listed = settings.list(Setting::GalaxyServerList, ',').map(|name| {
        let setting = |key: &str| {
            let variable =
                Host::local().env(&format!("ANSIBLE_GALAXY_SERVER_{name}_{key}").to_uppercase());
            variable.or(settings.written(&format!("galaxy_server.{name}.{key}")))
        };
        let url = setting("url").ok_or_else(|| {
            Error::of(
                ErrorKind::Parse,
                format!("the Galaxy server '{name}' has no url"),
            )
        })?;
        Server::new(cache, name, url, setting("token"))
    });
    let listed = listed.collect::<Result<Vec<_>>>()?;
    match named {
        Some(named) => Ok(vec![
            listed
                .into_iter()
                .find(|server| server.is(named))
                .map_or_else(|| Server::new(cache, named, named, None), Ok)?,
        ]),
        None if listed.is_empty() => Ok(vec![Server::new(
            cache,
            "",
            settings
                .text(Setting::GalaxyServer)
                .unwrap_or(PUBLIC_SERVER),
            None,
        )?]),
        None => Ok(listed),
    }
}

/// An archive that a server named earlier, with that server's token if the archive is on it.
pub fn download(cache: &Cache, url: &str, folder: &Path) -> Result<File> {
    let servers = servers(cache, None, folder)?;
    let address = cache.address(url)?;
    match servers
        .iter()
        .find(|server| server.address.origin() == address.origin())
    {
        Some(server) => server.download(url),
        None => cache.download(url),
    }
}

/// Highest first.
fn sorted<T>(mut versions: Vec<(String, T)>) -> Vec<(String, T)> {
    versions.sort_by_cached_key(|(version, _)| std::cmp::Reverse(version_of(version)));
    versions
}

impl<'a> Server<'a> {
    fn new(cache: &'a Cache, name: &str, url: &str, token: Option<&str>) -> Result<Server<'a>> {
        let address = cache.address(url).ok().filter(Address::is_http);
        let address = address.ok_or_else(|| {
            Error::of(
                ErrorKind::Parse,
                format!("the Galaxy server '{name}' is not an http or https URL"),
            )
        })?;
        register(token.unwrap_or_default());
        Ok(Server {
            cache,
            name: name.into(),
            address,
            token: token.map(Into::into),
            api: OnceCell::new(),
        })
    }

    fn is(&self, name_or_url: &str) -> bool {
        self.name == name_or_url || self.address.url() == name_or_url.trim_end_matches('/')
    }

    fn fault(&self, what: &str) -> Error {
        web::not_fetched(
            &self.address,
            Error::new(what)
                .hint("check that it is a Galaxy server; --galaxy-server names another"),
        )
    }

    /// The token goes to this server alone, wherever its answers point.
    fn open(&self, url: &str) -> Result<Option<File>> {
        let address = self
            .address
            .join(url)
            .ok()
            .filter(Address::is_http)
            .ok_or_else(|| self.fault("it names a URL that is not http"))?;
        let token = if address.origin() == self.address.origin() {
            self.token.as_deref()
        } else {
            None
        };
        web::download(
            &address.exactly(url),
            &self.cache.access,
            token,
            self.cache.scratch()?.path(),
        )
    }

    pub fn download(&self, url: &str) -> Result<File> {
        self.open(url)?
            .ok_or_else(|| self.fault("an archive that it names is not there"))
    }

    fn get(&self, url: &Url) -> Result<Option<Json>> {
        let parse = |file| {
            serde_json::from_reader(BufReader::new(file))
                .map_err(|_| self.fault("its answer is not JSON"))
        };
        self.open(url.as_str())?.map(parse).transpose()
    }

    fn join(&self, base: &Url, path: &str) -> Result<Url> {
        base.join(path)
            .map_err(|_| self.fault("it names a URL that is not valid"))
    }

    /// `None` when the server does not have this version of the API.
    fn endpoint(&self, version: &str, path: &str) -> Result<Option<Url>> {
        if self.api.get().is_none() {
            let given = Url::parse(&format!("{}/", self.address.url()))
                .map_err(|_| self.fault("the URL is not valid"))?;
            let below = self.join(&given, "api/")?;
            // The URL is either the API's root, or the site above it.
            for root in if given.path().contains("/api/") {
                [given, below]
            } else {
                [below, given]
            } {
                let answer = self
                    .open(root.as_str())?
                    .and_then(|file| serde_json::from_reader::<_, Json>(BufReader::new(file)).ok());
                if let Some(versions) = answer
                    .as_ref()
                    .and_then(|answer| answer.get("available_versions"))
                {
                    self.api.get_or_init(|| (root, versions.clone()));
                    break;
                }
            }
        }
        let (root, versions) = self
            .api
            .get()
            .ok_or_else(|| self.fault("it has no Galaxy API"))?;
        versions[version]
            .as_str()
            .map(|under| self.join(root, &format!("{}/{path}", under.trim_end_matches('/'))))
            .transpose()
    }

    /// The items of all pages; none when there is no such list.
    fn list(&self, mut next: Option<Url>) -> Result<Vec<Json>> {
        let mut items = Vec::new();
        for _ in 0..MOST_PAGES {
            let Some(url) = next else { return Ok(items) };
            let Some(page) = self.get(&url)? else {
                return Ok(items);
            };
            items.extend(
                page["data"]
                    .as_array()
                    .or(page["results"].as_array())
                    .into_iter()
                    .flatten()
                    .cloned(),
            );
            let link = [&page["links"]["next"], &page["next_link"], &page["next"]]
                .into_iter()
                .find_map(Json::as_str);
            next = link.map(|link| self.join(&url, link)).transpose()?;
        }
        Err(self.fault("its list of versions does not end"))
    }

    pub fn role(&self, name: &str) -> Result<Option<Role>> {
        let (owner, name) = name.rsplit_once('.').unwrap_or_default();
        let query: String = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("owner__username", owner)
            .append_pair("name", name)
            .finish();
        let Some(role) = self
            .list(self.endpoint("v1", &format!("roles/?{query}"))?)?
            .into_iter()
            .next()
        else {
            return Ok(None);
        };
        let text = |field: &str| role[field].as_str().unwrap_or_default();
        let id = role["id"]
            .as_u64()
            .ok_or_else(|| self.fault("it gives the role no id"))?;
        let versions =
            self.list(self.endpoint("v1", &format!("roles/{id}/versions/?page_size=50"))?)?;
        let version = |version: &Json| {
            Some((
                version["name"].as_str()?.into(),
                version["download_url"].as_str().map(Into::into),
            ))
        };
        Ok(Some(Role {
            versions: sorted(versions.iter().filter_map(version).collect()),
            branch: Some(text("github_branch"))
                .filter(|branch| !branch.is_empty())
                .unwrap_or("master")
                .into(),
            repository: format!(
                "https://github.com/{}/{}",
                text("github_user"),
                text("github_repo")
            ),
        }))
    }

    fn collection(&self, name: &str, rest: &str) -> Result<Option<Url>> {
        self.endpoint(
            "v3",
            &format!("collections/{}/versions/{rest}", name.replace('.', "/")),
        )
    }

    /// Highest first.
    pub fn versions(&self, collection: &str) -> Result<Vec<String>> {
        let listed = self.list(self.collection(collection, "?limit=100")?)?;
        let versions = listed.iter().filter_map(|item| {
            item["version"]
                .as_str()
                .filter(|text| semver::Version::parse(text).is_ok())
        });
        Ok(
            sorted(versions.map(|version| (version.into(), ())).collect())
                .into_iter()
                .map(|(version, ())| version)
                .collect(),
        )
    }

    pub fn release(&self, collection: &str, version: &str) -> Result<Release> {
        let missing = || self.fault(&format!("it does not describe {collection} {version}"));
        let url = self
            .collection(collection, &format!("{version}/"))?
            .ok_or_else(missing)?;
        let detail = self.get(&url)?.ok_or_else(missing)?;
        let needs = detail["metadata"]["dependencies"]
            .as_object()
            .into_iter()
            .flatten();
        Ok(Release {
            version: version.into(),
            url: self
                .join(&url, detail["download_url"].as_str().ok_or_else(missing)?)?
                .into(),
            sha256: detail["artifact"]["sha256"].as_str().map(Into::into),
            needs: needs
                .map(|(name, range)| (name.clone(), range.as_str().unwrap_or("*").into()))
                .collect(),
        })
    }
}

pub struct Role {
    /// Highest first, each with its archive if the server names one.
    pub versions: Vec<(String, Option<String>)>,
    /// What stands in when there are no versions.
    pub branch: String,
    repository: String,
}

impl Role {
    /// Galaxy keeps no archives of roles: they come from the role's own repository.
    pub fn archive(&self, version: &str) -> String {
        let named = self
            .versions
            .iter()
            .find(|(name, _)| name == version)
            .and_then(|(_, url)| url.clone());
        named.unwrap_or_else(|| format!("{}/archive/{version}.tar.gz", self.repository))
    }
}
