//! All that a run knows apart from its plays: the project, the inventory, the node, and what it has learned.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexSet;

use super::Options;
use crate::inventory::{HostId, Inventory, LOCALHOST, Node, Sources, Targeting};
use crate::playbook::{Library, Project};
use crate::secrets::store::{self, Store};
use crate::secrets::{KeySources, Keyring};
use crate::settings::{Setting, Settings};
use crate::system::Host;
use crate::value::{Error, Result, Value};
use crate::vars::{self, Files, Learned};
use crate::{builtin, facts, report};

const LOOKUP_TIME: std::time::Duration = std::time::Duration::from_secs(5);
const DEFAULT_INVENTORY: &str = "/etc/ansible/hosts";

pub struct World {
    pub options: Options,
    pub project: Project,
    pub inventory: Inventory,
    pub node: Node,
    /// The folder of the playbook that is running.
    pub folder: PathBuf,
    /// This machine as templates and lookups see it, from `options.directory`.
    pub controller: Host,
    /// This machine as tasks see it, from `folder`.
    pub local: Host,
    pub(crate) learned: Vec<Learned>,
    /// A callback plugin is told of each result.
    pub(crate) has_callbacks: bool,
}

impl World {
    /// When only handlers are to run, the tasks are gone through unseen and in check mode, for the variables
    /// that they set and the roles that they include.
    pub fn is_rehearsal(&self, task: &crate::playbook::Task) -> bool {
        self.options.handlers_only && !task.is_handler
    }

    pub fn new(mut options: Options) -> Result<World> {
        let settings = Settings::load(&options.directory)?;
        complete(&mut options, &settings);
        let mut files = Files::new(
            Keyring::new(key_sources(&options, &settings)),
            settings.text(Setting::HashBehaviour) == Some("merge"),
        );
        files.keyring.on_duplicate_key = settings
            .text(Setting::DuplicateYamlDictKey)
            .map(String::from);
        files.plugins = super::plugins::of(&options, &settings).into();
        files.pass_over_secrets = options.without_keys;
        let mut extra = vars::extra_vars(&options.extra_vars, &options.directory, &files)?;
        for (name, flag) in [("node_type", &options.node_type), ("env", &options.env)] {
            if let Some(flag) = flag {
                Arc::make_mut(&mut extra).set(name, flag);
            }
        }
        let identity = |name: &str| {
            extra
                .get(name)
                .filter(|value| !value.is_lazy() && value.is_truthy() && value.as_map().is_none())
                .map(|value| value.text().into())
        };
        let by_flags = options.node_type.is_some() || options.env.is_some();
        let node = Node {
            names: own_names(options.pull || by_flags),
            node_type: identity("node_type"),
            env: identity("env"),
            by_flags,
        };
        let library = Library::new(builtin::catalogue(), files.plugins.clone());
        // An inventory may use the plugins beside a playbook.
        for playbook in &options.playbooks {
            library.add_playbook_folder(
                options
                    .directory
                    .join(playbook)
                    .components()
                    .collect::<PathBuf>()
                    .parent()
                    .unwrap_or(&options.directory),
            );
        }
        let roles_path = [
            options.roles_path.clone(),
            settings.search_path(Setting::RolesPath),
        ]
        .concat();
        let project = Project {
            files,
            settings,
            library,
            extra,
            directory: options.directory.clone(),
            roles_path,
        };
        let folder = options.directory.clone();
        let controller = Host::local_in(&folder);
        let mut world = World {
            local: controller.clone(),
            controller,
            options,
            project,
            inventory: Inventory::default(),
            node,
            folder,
            learned: Vec::new(),
            has_callbacks: false,
        };
        world.read_inventory()?;
        world.load_cached_facts();
        Ok(world)
    }

    pub(crate) fn read_inventory(&mut self) -> Result<()> {
        let Project {
            files,
            settings,
            extra,
            directory,
            ..
        } = &self.project;
        let mut inventory = self.inventory.emptied();
        for source in &self.options.inventories {
            match inventory.read(
                source,
                &Sources {
                    files,
                    settings,
                    extra,
                    directory,
                },
            ) {
                // ansible-playbook goes on without it. Under `pull` that would be a success that did nothing.
                Err(missing) if !self.options.pull && missing.is_not_found() => {
                    report::warn(&missing.message)
                }
                read => read?,
            }
        }
        if self.options.pull {
            inventory.merge_names(&self.node);
        }
        if self.options.pull || self.node.by_flags {
            inventory.add_node(&self.node);
        }
        inventory.add_implicit_localhost();
        inventory.targeting = self.store()?.map(|store| Targeting {
            store,
            node: self.node.clone(),
            node_only: self.options.pull,
        });
        self.inventory = inventory;
        self.sync_host_tables();
        Ok(())
    }

    /// The `secrets` folder beside the first playbook, or above it in the repository.
    fn store(&self) -> Result<Option<Store>> {
        let directory = &self.options.directory;
        let playbook = self
            .options
            .playbooks
            .first()
            .map(|playbook| directory.join(playbook));
        let above = playbook
            .iter()
            .flat_map(|playbook| playbook.ancestors().skip(1).enumerate());
        let folders = above
            .take_while(|(depth, folder)| *depth == 0 || folder.starts_with(directory))
            .map(|(_, folder)| folder);
        let store = Store::find(folders.chain([&**directory]), store::TOP)?;
        // `haler check` lists them all instead.
        if self.options.without_keys {
            return Ok(store);
        }
        let plain = store.iter().flat_map(Store::plain_files).next();
        plain.map_or(Ok(store), Err)
    }

    /// To be called when the inventory may have grown.
    pub(crate) fn sync_host_tables(&mut self) {
        self.learned
            .resize_with(self.inventory.len(), Learned::default);
    }

    pub fn enter(&mut self, playbook_folder: &Path) {
        if self.folder != playbook_folder {
            self.local = Host::local_in(playbook_folder);
        }
        self.folder = playbook_folder.into();
        self.inventory.set_playbook_folder(playbook_folder);
    }

    pub fn is_node(&self, host: HostId) -> bool {
        self.inventory.is_named_like(host, &self.node)
    }

    /// The host that stands for this machine.
    pub fn node_host(&self) -> HostId {
        self.inventory
            .listed()
            .find(|&host| self.is_node(host))
            .or(self.inventory.find(LOCALHOST))
            .unwrap_or_default()
    }

    pub(crate) fn no_play_matches(&self) -> Error {
        let node = self.node_host();
        let groups = [&["all"], &self.inventory.groups_of(node)[..]]
            .concat()
            .join(", ");
        Error::new(format!(
            "no play matches this node, which is {} in the groups {groups}",
            self.inventory.name(node)
        ))
        .hint("give a play's `hosts` one of these, or set --node-type and --env")
    }

    /// The hosts that `pattern` names, within the limit.
    pub fn select(&self, pattern: &str, complain: bool) -> Result<Vec<HostId>> {
        let mut hosts = self.matching(pattern, complain)?;
        let limit = self.limit()?;
        hosts.retain(|host| limit.as_ref().is_none_or(|limit| limit.contains(host)));
        Ok(hosts.into_iter().collect())
    }

    pub(crate) fn limit(&self) -> Result<Option<IndexSet<HostId>>> {
        let Some(limit) = &self.options.limit else {
            return Ok(self.options.pull.then(|| {
                (0..self.inventory.len())
                    .filter(|&host| self.is_node(host))
                    .collect()
            }));
        };
        let spelled_out = |term: &str| match term.trim().strip_prefix('@') {
            Some(file) => Ok(String::from_utf8_lossy(
                &Host::local().read(self.options.directory.join(file))?,
            )
            .replace(['\r', '\n'], ",")),
            None => Ok(term.to_owned()),
        };
        self.matching(
            &limit
                .split(',')
                .map(spelled_out)
                .collect::<Result<Vec<_>>>()?
                .join(","),
            true,
        )
        .map(Some)
    }

    fn matching(&self, pattern: &str, complain: bool) -> Result<IndexSet<HostId>> {
        let mut unmatched = None;
        let hosts = self.inventory.select(pattern, &mut |term| {
            unmatched = Some(format!(
                "Could not match supplied host pattern, ignoring: {term}"
            ))
        })?;
        // A pulling node knows no group but its own, so plays for other types are no cause for cron's mail.
        if !complain {
            return Ok(hosts);
        }
        match (
            unmatched,
            self.project
                .settings
                .text(Setting::HostPatternMismatch)
                .unwrap_or(if self.options.pull {
                    "ignore"
                } else {
                    "warning"
                }),
        ) {
            (Some(message), "error") => return Err(Error::new(message)),
            (Some(message), "warning") => report::warn(&message),
            _ => {}
        }
        Ok(hosts)
    }

    /// The Python that has ansible-core.
    pub fn python(&self) -> Option<&Path> {
        Some(&self.project.library.plugins.runtime()?.interpreter)
    }
}

/// The full name may take a lookup, so it is found only when the node is to be placed in the inventory.
fn own_names(in_full: bool) -> Vec<String> {
    let host = Host::local();
    let name = &host.identity().node_name;
    let names = [name.split('.').next().unwrap_or(name).into(), name.clone()].into_iter();
    let names: IndexSet<String> = names
        .chain(in_full.then(|| facts::platform::fqdn(host, name, LOOKUP_TIME)))
        .collect();
    names.into_iter().collect()
}

/// Fills in what the flags left open, and makes paths absolute, since each play runs in its playbook's folder.
fn complete(options: &mut Options, settings: &Settings) {
    let paths = options
        .module_path
        .iter_mut()
        .chain(&mut options.keys.identities)
        .chain(&mut options.private_key)
        .chain(&mut options.become_password_file);
    for path in paths {
        *path = options.directory.join(&*path);
    }
    if let Some(python) = &mut options.ansible_python
        && python.components().count() > 1
    {
        *python = options.directory.join(&*python);
    }
    options.inventories.retain(|source| {
        source != LOCALHOST || Host::local().exists(options.directory.join(source))
    });
    if options.inventories.is_empty() {
        let configured = settings
            .list(Setting::HostList, ',')
            .map(|source| settings.path(Setting::HostList, source));
        let (found, missing): (Vec<_>, Vec<_>) =
            configured.partition(|path| Host::local().exists(path));
        for path in &missing {
            report::warn(&format!(
                "the configured inventory {} does not exist",
                path.display()
            ));
        }
        let usual = (settings.get(Setting::HostList).is_none()
            && Host::local().exists(DEFAULT_INVENTORY))
        .then(|| DEFAULT_INVENTORY.into());
        options.inventories = found
            .iter()
            .map(|path| path.to_string_lossy().into())
            .chain(usual)
            .collect();
    }
    for (tags, setting) in [
        (&mut options.tags, Setting::TagsRun),
        (&mut options.skip_tags, Setting::TagsSkip),
    ] {
        let given = tags
            .iter()
            .flat_map(|tags| tags.split(','))
            .map(str::trim)
            .filter(|tag| !tag.is_empty());
        *tags = given
            .chain(settings.list(setting, ','))
            .map(String::from)
            .collect();
    }
    let text = |name| settings.text(name).map(String::from);
    let number = |name| {
        settings
            .get(name)
            .and_then(Value::to_int)
            .and_then(|number| u64::try_from(number).ok())
    };
    let path = |name| settings.paths(name, &[]).pop();
    options.diff |= settings.is_on(Setting::DiffAlways);
    options.escalate |= settings.is_on(Setting::Become);
    options.force_handlers |= settings.is_on(Setting::ForceHandlers);
    options.verbosity = options
        .verbosity
        .max(number(Setting::Verbosity).unwrap_or(0) as u8);
    options.forks = options
        .forks
        .or(number(Setting::Forks).map(|forks| forks as usize));
    options.connect_timeout = options.connect_timeout.or(number(Setting::Timeout));
    options.private_key = options
        .private_key
        .take()
        .or_else(|| path(Setting::PrivateKeyFile));
    options.become_password_file = options
        .become_password_file
        .take()
        .or_else(|| path(Setting::BecomePasswordFile));
    options.connection = options.connection.take().or_else(|| {
        if options.pull {
            Some("local".into())
        } else {
            text(Setting::Transport)
        }
    });
    for (option, setting) in [
        (&mut options.remote_user, Setting::RemoteUser),
        (&mut options.become_user, Setting::BecomeUser),
        (&mut options.become_method, Setting::BecomeMethod),
        (&mut options.ssh_common_args, Setting::SshCommonArgs),
        (&mut options.ssh_extra_args, Setting::SshExtraArgs),
    ] {
        *option = option.take().or_else(|| text(setting));
    }
}

fn key_sources(options: &Options, settings: &Settings) -> KeySources {
    let relocated = |id: &str, locate: &dyn Fn(&str) -> PathBuf| {
        let (label, file) = id.split_at(id.find('@').map_or(0, |at| at + 1));
        if file.starts_with("prompt") {
            id.to_owned()
        } else {
            format!("{label}{}", locate(file).display())
        }
    };
    let given = options.keys.vault_ids.iter().map(|id| {
        relocated(id, &|file| {
            options.directory.join(Host::local().expand(file))
        })
    });
    let configured = [Setting::VaultIdentityList, Setting::VaultPasswordFile].into_iter();
    let configured = configured.flat_map(|name| {
        settings
            .list(name, ',')
            .map(move |id| relocated(id, &|file| settings.path(name, file)))
    });
    KeySources {
        vault_ids: given.chain(configured).collect(),
        directory: Some(options.directory.clone()),
        ..options.keys.clone()
    }
}
