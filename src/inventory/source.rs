//! What `-i` names: a list of hosts, a file in one of several forms, a program, or a folder of these.

use std::path::Path;

use super::{Inventory, names};
use crate::map;
use crate::python::Kind;
use crate::settings::{Setting, Settings};
use crate::system::Host;
use crate::value::secrecy::{Naming, grade_decrypted};
use crate::value::{Error, ErrorKind, Map, Origin, Result, SourceFile, Value};
use crate::vars::{Files, Layers, PlainScope, Vars};

const IGNORED_ENDINGS: [&str; 12] = [
    "~", ".bak", ".cfg", ".md", ".orig", ".pyc", ".pyo", ".retry", ".rpm", ".rst", ".swp", ".txt",
];
const IGNORED_NAMES: [&str; 3] = ["group_vars", "host_vars", "vars_plugins"];

/// What reading a source needs.
pub struct Sources<'a> {
    pub files: &'a Files,
    pub settings: &'a Settings,
    pub extra: &'a Vars,
    /// What relative names start from.
    pub directory: &'a Path,
}

impl Sources<'_> {
    pub(super) fn scope<'s>(&'s self, layers: &'s Layers) -> PlainScope<'s> {
        PlainScope {
            layers,
            files: self.files,
            settings: self.settings,
            search_path: vec![self.directory.into()],
        }
    }

    fn enables(&self, plugin: &str) -> bool {
        let mut enabled = self
            .settings
            .list(Setting::InventoryEnabled, ',')
            .peekable();
        enabled.peek().is_none() || enabled.any(|name| name.rsplit('.').next() == Some(plugin))
    }
}

impl Inventory {
    pub fn read(&mut self, source: &str, sources: &Sources) -> Result<()> {
        let host = Host::local();
        self.merge = sources.files.merge;
        let path = sources.directory.join(host.expand(source));
        if host.exists(&path) {
            let folder = if host.is_dir(&path) {
                &path
            } else {
                path.parent().unwrap_or(&path)
            };
            self.folders.push(folder.into());
            sources
                .files
                .plugins
                .add_folder(Kind::Vars, &folder.join("vars_plugins"));
            return self.read_path(&path, sources);
        }
        if !source.contains(',') {
            let hint = "name a file or a folder, or end a list of hosts with a comma";
            return Err(
                Error::io("read the inventory", &path)(nix::errno::Errno::ENOENT).hint(hint),
            );
        }
        for entry in source
            .split(',')
            .map(str::trim)
            .filter(|entry| !entry.is_empty())
        {
            let (hosts, vars) = names::expand(entry)?;
            self.add_hosts(&hosts, &vars, "ungrouped", &Map::new());
        }
        Ok(())
    }

    fn read_path(&mut self, path: &Path, sources: &Sources) -> Result<()> {
        let host = Host::local();
        if host.is_dir(path) {
            let endings: Vec<_> = sources
                .settings
                .list(Setting::InventoryIgnoreExts, ',')
                .collect();
            let endings = if endings.is_empty() {
                &IGNORED_ENDINGS[..]
            } else {
                &endings
            };
            let patterns = sources
                .settings
                .list(Setting::InventoryIgnorePatterns, ',')
                .map(crate::template::regex)
                .collect::<Result<Vec<_>>>()?;
            let counts = |name: &str| {
                !name.starts_with('.')
                    && !patterns
                        .iter()
                        .any(|pattern| pattern.is_match(name).unwrap_or(false))
                    && !IGNORED_NAMES.contains(&name)
                    && !endings.iter().any(|ending| name.ends_with(ending))
            };
            let entries = host
                .list(path)?
                .into_iter()
                .filter(|entry| counts(&entry.path().to_string_lossy()));
            return entries
                .into_iter()
                .try_for_each(|entry| self.read_path(&path.join(entry.path()), sources));
        }
        self.read_file(path, sources)
            .map_err(|error| error.at(Origin::of(path)))
    }

    fn read_file(&mut self, path: &Path, sources: &Sources) -> Result<()> {
        let common = map! { "inventory_file" => path, "inventory_dir" => path.parent() };
        let start = Host::local().read_range(path, 0, 4)?;
        let is_program = (start.starts_with(b"#!") || start == b"\x7fELF")
            && Host::local().can_access(path, libc::X_OK)?;
        let name = path.to_string_lossy();
        let extension = Path::new(name.strip_suffix(".age").unwrap_or(&name))
            .extension()
            .and_then(|extension| extension.to_str());
        sources.files.forget(path);
        let document = match extension {
            _ if is_program => None,
            Some("yml" | "yaml" | "json") => Some(sources.files.load(path)?),
            None => sources.files.load(path).ok().filter(|document| {
                document.as_map().is_some_and(|groups| {
                    groups.keys().all(|name| !name.text().contains(['=', ' ']))
                })
            }),
            Some(_) => None,
        };
        let plugin = document
            .as_ref()
            .and_then(|document| document.get("plugin")?.as_str());
        let kind = match (plugin, extension) {
            _ if is_program => "script",
            (Some(plugin), _) => plugin.rsplit('.').next().unwrap_or(plugin),
            _ if document.is_some() => "yaml",
            (_, Some("toml")) => "toml",
            _ => "ini",
        };
        // The repository's own plugin may read any file, and is asked if it comes first.
        let plugins = &sources.files.plugins;
        let mut enabled = sources
            .settings
            .list(Setting::InventoryEnabled, ',')
            .take_while(|name| name.rsplit('.').next() != Some(kind));
        if plugin.is_none()
            && let Some(own) =
                enabled.find(|name| plugins.find_own(Kind::Inventory, name).is_some())
        {
            return self.read_through_plugin(own, path, sources, &common);
        }
        if !(sources.enables(kind) || (plugin.is_some() && sources.enables("auto"))) {
            return Err(Error::new(format!(
                "this inventory needs the plugin '{kind}', which is not enabled"
            ))
            .hint("add it to enable_plugins in ansible.cfg"));
        }
        match (kind, &document) {
            ("script", None) => self.read_script(path, sources.directory, &common),
            ("yaml", Some(document)) => self.read_groups(document, "all", &common),
            ("gcp_compute", Some(config)) => self.read_gcp(path, config, sources, &common),
            ("constructed", Some(config)) => self.read_constructed(config, sources),
            (_, None) => {
                let plain = sources.files.keyring.read_variables(path)?;
                let text = String::from_utf8_lossy(&plain.bytes);
                if kind == "ini" {
                    return self.read_ini(&text, SourceFile::new(path), plain.secret, &common);
                }
                let groups = toml::from_str::<Value>(&text).map_err(|cause| {
                    Error::of(
                        ErrorKind::Parse,
                        format!("invalid TOML: {}", cause.message()),
                    )
                })?;
                self.read_groups(
                    &if plain.secret {
                        grade_decrypted(groups.trusted(), Naming::Unknown, true)
                    } else {
                        groups.trusted()
                    },
                    "all",
                    &common,
                )
            }
            _ => match plugin {
                Some(name) if plugins.only_finds() || plugins.may_have(Kind::Inventory, name) => {
                    self.read_through_plugin(name, path, sources, &common)
                }
                _ => Err(Error::of(
                    ErrorKind::Parse,
                    format!("there is no inventory plugin '{kind}'"),
                )
                .hint("check its spelling; if it is a collection's, `haler lock` pins that")),
            },
        }
    }

    /// `common` says where a host was listed first.
    pub(super) fn add_hosts(&mut self, names: &[String], vars: &Map, group: &str, common: &Map) {
        for name in names {
            if self.hosts.get(name).is_none_or(|host| host.unlisted) {
                self.add_host(name, common);
            }
            let host = self.add_host(name, vars);
            self.join(host, group);
        }
    }
}
