//! What is not native: whether it is there, and what `haler lock` must pin for it.

use std::path::Path;

use super::folders::{is_yaml, own_files};
use super::{Findings, Reach, Severity};
use crate::playbook::ModuleRef;
use crate::python::{self, Found, Kind, OWN_VARS_PLUGIN, Plugins};
use crate::run::World;
use crate::run::external::outside::Convention;
use crate::system::Host;
use crate::template::{self, PluginUse};
use crate::value::{Error, Origin};

const NATIVE_INVENTORIES: [&str; 2] = ["constructed", "gcp_compute"];

impl Findings {
    /// `found` is what answers to the name, or else the error for its lack.
    pub(super) fn non_native(
        &mut self,
        reach: Reach,
        kind: Kind,
        name: &str,
        origin: Origin,
        found: Result<&Found, Error>,
    ) {
        let what = format!("{kind} {name}");
        let source = found
            .as_ref()
            .ok()
            .and_then(|found| Host::local().read(&found.path).ok());
        let is_python = |source: &Vec<u8>| {
            Convention::of(source) == Convention::Python
                || memchr::memmem::find(source, b"ActionModule").is_some()
        };
        let is_python = kind != Kind::Module || source.as_ref().is_none_or(is_python);
        self.needs_python |= is_python && reach >= Reach::Maybe;
        if reach > Reach::Never {
            self.uses.insert(what.clone(), found.is_ok());
            self.may_need_python |= is_python;
            self.collections.extend(
                found
                    .iter()
                    .filter_map(|found| Some(python::split(&found.name)?.0.into())),
            );
            self.collections.extend(
                source
                    .iter()
                    .flat_map(|source| python::collections_named_in(source)),
            );
        }
        let is_in_locked_collection = python::split(name).is_some_and(|(collection, _)| {
            self.locked.contains(&format!("collection {collection}"))
        });
        match found {
            Err(error) if !self.locked.contains(&what) && !is_in_locked_collection => {
                self.lack(reach, error.at(origin))
            }
            _ if reach == Reach::Never => {}
            _ => {
                let noun = if matches!(kind, Kind::Vars | Kind::Inventory) {
                    format!("{kind} plugin")
                } else {
                    kind.to_string()
                };
                let how = if is_python {
                    "it needs Python"
                } else {
                    "it runs as a process of its own"
                };
                self.add(
                    Severity::Note,
                    Error::new(format!("the {noun} {name} is not native: {how}")).at(origin),
                );
            }
        }
    }

    /// `written` is the name in the task.
    pub(super) fn module(
        &mut self,
        world: &World,
        reach: Reach,
        module: &ModuleRef,
        written: &str,
        origin: Origin,
    ) {
        match module {
            ModuleRef::Native(_) => {}
            ModuleRef::Outside(found) | ModuleRef::Action(found, _) => {
                self.non_native(reach, Kind::Module, written, origin, Ok(found))
            }
            ModuleRef::Missing(name) => self.non_native(
                reach,
                Kind::Module,
                name,
                origin,
                Err(world.project.library.missing(name, origin)),
            ),
        }
    }

    pub(super) fn plugin(&mut self, plugins: &Plugins, reach: Reach, used: &PluginUse) {
        let PluginUse {
            kind,
            name,
            origin,
            is_native,
        } = *used;
        if is_native && plugins.find_own(kind, name).is_none() {
            return;
        }
        let found = plugins.find(kind, name);
        let lack = || match template::find_native(kind, name) {
            Err(error) => error,
            Ok(()) => Error::new(format!(
                "the native {kind} {name} lacks one of these options, or this auth_method"
            ))
            .hint("check the spelling; `haler lock` pins the collection's own"),
        };
        let reach = match reach {
            _ if found.is_some() => reach,
            // A file of filters may compute their names.
            _ if plugins.may_have(kind, name) => reach.min(Reach::Maybe),
            // Nobody names on purpose what no collection has.
            Reach::Maybe if !name.contains('.') => Reach::Certain,
            _ => reach,
        };
        self.non_native(reach, kind, name, origin, found.as_ref().ok_or_else(lack));
    }

    fn named_plugin(
        &mut self,
        plugins: &Plugins,
        reach: Reach,
        kind: Kind,
        name: &str,
        origin: Origin,
    ) {
        let lack = || {
            Error::new(format!("there is no {kind} plugin '{name}'"))
                .hint("check its spelling; if it is a collection's, `haler lock` pins that")
        };
        self.non_native(
            reach,
            kind,
            name,
            origin,
            plugins.find(kind, name).as_ref().ok_or_else(lack),
        );
    }
}

/// The plugins that run without being named in a task.
pub(super) fn of_settings(world: &World, findings: &mut Findings) {
    let plugins = &world.project.library.plugins;
    let configured = world
        .project
        .settings
        .file
        .as_deref()
        .map_or(Origin::UNKNOWN, Origin::of);
    let place = |kind, name: &str| {
        plugins
            .find_own(kind, name)
            .map_or(configured, |found| Origin {
                line: 1,
                ..Origin::of(&found.path)
            })
    };
    for (name, _) in plugins.vars_plugins().iter().filter(|(name, _)| {
        name != OWN_VARS_PLUGIN
            && (name != crate::secrets::sops::PLUGIN || !plugins.has_usual_sops())
    }) {
        findings.named_plugin(
            plugins,
            Reach::Certain,
            Kind::Vars,
            name,
            place(Kind::Vars, name),
        );
    }
    let own_callbacks = plugins.own(Kind::Callback);
    for name in own_callbacks
        .iter()
        .map(|found| &*found.name)
        .chain(world.enabled_callbacks())
    {
        findings.named_plugin(
            plugins,
            Reach::Maybe,
            Kind::Callback,
            name,
            place(Kind::Callback, name),
        );
    }
    for found in plugins.own(Kind::Inventory) {
        findings.named_plugin(
            plugins,
            Reach::Off,
            Kind::Inventory,
            &found.name,
            place(Kind::Inventory, &found.name),
        );
    }
    let is_read = |path: &Path| {
        world
            .options
            .inventories
            .iter()
            .any(|source| path.starts_with(world.options.directory.join(source)))
    };
    for path in own_files(&world.options.directory, 3)
        .iter()
        .filter(|path| is_yaml(path))
    {
        let text = Host::local()
            .read_text(path)
            .ok()
            .flatten()
            .unwrap_or_default();
        let name = text
            .lines()
            .find_map(|line| line.strip_prefix("plugin:"))
            .and_then(|rest| rest.split_whitespace().next());
        if let Some(name) = name.map(|name| name.trim_matches(['"', '\'']))
            && !NATIVE_INVENTORIES
                .iter()
                .any(|native| name.ends_with(native))
        {
            findings.named_plugin(
                plugins,
                if is_read(path) {
                    Reach::Certain
                } else {
                    Reach::Off
                },
                Kind::Inventory,
                name,
                Origin::of(path),
            );
        }
    }
    let asked = world.project.library.collections_asked.lock();
    for name in asked
        .iter()
        .filter(|name| !["ansible.builtin", "ansible.legacy"].contains(&name.as_str()))
    {
        findings.uses.insert(
            format!("collection {name}"),
            plugins.collection(name).is_some(),
        );
        findings.collections.insert(name.clone());
    }
}
