//! The variables that describe the run itself.

use super::{PlayState, View};
use crate::inventory::HostId;
use crate::map;
use crate::playbook::{Keyword, Role, RoleFiles};
use crate::template::Scope;
use crate::value::{Data, Result, Value};

/// Declares each variable once, for lookup and for listing. One whose expression meets a `None` is undefined.
macro_rules! magic {
    ($view:ident; $($name:literal => $value:expr,)*) => {
        impl View<'_> {
            pub(crate) fn magic(&self, name: &str) -> Option<Value> {
                let $view = self;
                match name {
                    $($name => Some($value.into()),)*
                    _ => None,
                }
            }

            pub(crate) fn magic_names(&self) -> impl Iterator<Item = &str> {
                [$($name),*].into_iter().filter(|name| self.magic(name).is_some())
            }
        }
    };
}

magic! { view;
    "inventory_hostname" => view.host_name()?,
    "inventory_hostname_short" => view.host_name().map(|name| if name.parse::<std::net::IpAddr>().is_ok() { Some(name) } else { name.split('.').next() })?,
    "group_names" => view.world.inventory.groups_of(view.at.host?),
    "groups" => view.world.inventory.listing(),
    "ansible_facts" => view.layers().ok()?.get("ansible_facts").unwrap_or(Data::Map(view.at.learned?.bare_facts().clone()).into()),
    "playbook_dir" => &view.world.folder,
    "ansible_search_path" => view.at.frame.map(|_| view.search_path())?,
    "ansible_check_mode" => view.world.options.check,
    "ansible_diff_mode" => view.world.options.diff,
    "ansible_verbosity" => u32::from(view.world.options.verbosity),
    "ansible_forks" => view.world.options.forks(),
    "ansible_limit" => view.world.options.limit.as_ref()?,
    "ansible_run_tags" => if view.world.options.tags.is_empty() { vec!["all".into()] } else { view.world.options.tags.clone() },
    "ansible_skip_tags" => view.world.options.skip_tags.clone(),
    "ansible_inventory_sources" => view.world.options.inventories.clone(),
    "ansible_config_file" => view.world.project.settings.file.as_ref(),
    "ansible_playbook_python" => view.world.python().unwrap_or("/usr/bin/python3".as_ref()),
    "ansible_version" => map! { "string" => "2.22.1", "full" => "2.22.1", "major" => 2, "minor" => 22, "revision" => 1 },
    "haler_version" => env!("CARGO_PKG_VERSION"),
    "ansible_play_name" => &view.at.stage?.play.name,
    "ansible_play_hosts_all" => view.host_names(view.at.stage?.hosts.iter()),
    "ansible_play_hosts" => view.remaining(view.at.stage?, &view.at.stage?.hosts),
    "ansible_play_batch" => view.remaining(view.at.stage?, &view.at.stage?.batch),
    "play_hosts" => view.remaining(view.at.stage?, &view.at.stage?.batch),
    "role_names" => view.role_names(|role| !role.is_dependency)?,
    "ansible_play_role_names" => view.role_names(|role| !role.is_dependency)?,
    "ansible_dependent_role_names" => view.role_names(|role| role.is_dependency)?,
    "ansible_role_names" => view.role_names(|_| true)?,
    "role_name" => &view.role()?.name,
    "role_path" => &view.role()?.path,
    "ansible_role_name" => view.role()?.full_name(),
    "ansible_collection_name" => view.role()?.collection.as_ref(),
    "ansible_parent_role_names" => view.parent_roles(|role| role.full_name().into())?,
    "ansible_parent_role_paths" => view.parent_roles(|role| (&role.path).into())?,
}

impl View<'_> {
    fn host_name(&self) -> Option<&str> {
        Some(self.world.inventory.name(self.at.host?))
    }

    fn host_names<'h>(&self, hosts: impl Iterator<Item = &'h HostId>) -> Value {
        hosts.map(|&host| self.world.inventory.name(host)).collect()
    }

    fn remaining(&self, stage: &PlayState, hosts: &[HostId]) -> Value {
        self.host_names(hosts.iter().filter(|host| !stage.gone.contains(host)))
    }

    fn role(&self) -> Option<&RoleFiles> {
        Some(&self.at.frame?.role()?.files)
    }

    fn role_names(&self, counts: fn(&Role) -> bool) -> Option<Value> {
        let roles = self.at.stage?.roles.iter().filter(|role| counts(role));
        Some(
            roles
                .map(|role| role.files.full_name())
                .collect::<indexmap::IndexSet<_>>()
                .into_iter()
                .collect(),
        )
    }

    /// The roles that brought this one in, the nearest first.
    fn parent_roles(&self, describe: fn(&RoleFiles) -> Value) -> Option<Value> {
        Some(
            self.at
                .frame?
                .roles()
                .skip(1)
                .map(|role| describe(&role.files))
                .collect(),
        )
        .filter(Value::is_truthy)
    }

    fn delegated_vars(&self, delegate: &Value) -> Result<Value> {
        let mut vars = map! { "inventory_hostname" => delegate, "ansible_host" => delegate };
        if let Some(host) = self.world.inventory.find(&delegate.text()) {
            vars.update(&self.world.host_view(host).layers()?.flattened());
        }
        Ok(map! { delegate => vars }.into())
    }

    /// What a connection variable comes to when nothing defines it.
    pub(crate) fn fallback(&self, name: &str) -> Result<Option<Value>> {
        let Some(host) = self.at.frame.and(self.host_name()) else {
            return Ok(None);
        };
        let options = &self.world.options;
        Ok(match name {
            "ansible_host" => Some(host.into()),
            "ansible_connection" => Some(
                self.keyword(Keyword::Connection)?
                    .unwrap_or_else(|| options.connection.as_deref().unwrap_or("ssh").into()),
            ),
            "ansible_user" => self
                .keyword(Keyword::RemoteUser)?
                .or(options.remote_user.as_ref().map(Value::from)),
            "ansible_delegated_vars" => self
                .keyword(Keyword::DelegateTo)?
                .map(|name| self.delegated_vars(&name))
                .transpose()?,
            "ansible_port" => self.keyword(Keyword::Port)?,
            "ansible_python_interpreter"
                if self.at.host.is_some_and(|host| self.world.is_node(host)) =>
            {
                self.magic("ansible_playbook_python")
            }
            _ => None,
        })
    }
}
