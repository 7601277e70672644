//! `fact_caching = jsonfile`: facts that one run leaves for the next, in a file for each host.

use std::path::PathBuf;

use super::World;
use crate::inventory::HostId;
use crate::report;
use crate::settings::Setting;
use crate::system::{Host, Time, own};
use crate::value::{Map, Result, Value, json, secrecy};

const DEFAULT_LIFETIME: i64 = 86_400;

impl World {
    fn cache_file(&self, host: HostId) -> Option<PathBuf> {
        let settings = &self.project.settings;
        let folder = settings
            .text(Setting::CachePlugin)
            .filter(|plugin| plugin.ends_with("jsonfile"))
            .and(settings.text(Setting::CachePluginConnection))?;
        let name = format!(
            "{}{}",
            settings
                .text(Setting::CachePluginPrefix)
                .unwrap_or_default(),
            self.inventory.name(host)
        );
        Some(
            settings
                .path(Setting::CachePluginConnection, folder)
                .join(name.replace('/', "_")),
        )
    }

    /// A file that is too old, or that cannot be read, only means that facts are gathered again.
    pub(crate) fn load_cached_facts(&mut self) {
        if self.options.flush_cache {
            return;
        }
        let lifetime = self
            .project
            .settings
            .get(Setting::CachePluginTimeout)
            .and_then(Value::to_int)
            .unwrap_or(DEFAULT_LIFETIME);
        let read = |file: PathBuf| {
            Host::local().stat(&file).ok()?.filter(|stat| {
                lifetime == 0 || Time::now().seconds - stat.modified.seconds <= lifetime
            })?;
            json::parse(&Host::local().read_text(&file).ok()??)
                .ok()?
                .into_map()
        };
        for host in 0..self.inventory.len() {
            if let Some(facts) = &self.cache_file(host).and_then(read) {
                self.learned[host].add_facts(facts);
            }
        }
    }

    /// A fact that holds a credential is not kept, and a check keeps none.
    pub(crate) fn store_cached_facts(&self, host: HostId) -> Result<()> {
        if self.options.check {
            return Ok(());
        }
        let Some(file) = self.cache_file(host) else {
            return Ok(());
        };
        let mut facts = Map::new();
        for (name, fact) in self.learned[host].facts().iter() {
            if fact.holds_credential()
                || secrecy::may_hold_credential(json::Style::default().write(fact).as_bytes())
            {
                report::warn(&format!(
                    "the fact '{}' holds a credential, so the fact cache does not keep it",
                    name.text()
                ));
            } else {
                facts.insert(name.clone(), fact.clone());
            }
        }
        file.parent().map(own::make_folder).transpose()?;
        own::write(
            &file,
            json::Style::default().write(&facts.into()).as_bytes(),
            0o600,
        )
    }
}
