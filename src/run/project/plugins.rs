//! Where a run's plugins and collections are, by its flags and settings.

use super::Options;
use crate::python::{Choice, Kind, Plugins, Setup};
use crate::settings::{Setting, Settings};

const FOLDERS: [(Kind, Setting); 7] = [
    (Kind::Action, Setting::ActionPluginPath),
    (Kind::Callback, Setting::CallbackPluginPath),
    (Kind::Filter, Setting::FilterPluginPath),
    (Kind::Inventory, Setting::InventoryPluginPath),
    (Kind::Lookup, Setting::LookupPluginPath),
    (Kind::Test, Setting::TestPluginPath),
    (Kind::Vars, Setting::VarsPluginPath),
];

pub(super) fn of(options: &Options, settings: &Settings) -> Plugins {
    let enabled_vars = settings.get(Setting::VarsEnabled).is_some().then(|| {
        settings
            .list(Setting::VarsEnabled, ',')
            .map(String::from)
            .collect()
    });
    let plugins = Plugins::new(Setup {
        choice: options
            .locked_python
            .clone()
            .unwrap_or_else(|| Choice::Installed(options.ansible_python.clone())),
        directory: options.directory.clone(),
        config_file: settings.file.clone(),
        enabled_vars,
        configures_sops: settings.has_section("community.sops")
            || crate::system::environment()
                .keys()
                .any(|name| name.starts_with("ANSIBLE_VARS_SOPS_")),
        only_finds: options.without_keys,
    });
    for root in options
        .collections_path
        .iter()
        .chain(&settings.search_path(Setting::CollectionsPaths))
    {
        plugins.add_collections(root, false);
    }
    for folder in options
        .module_path
        .iter()
        .chain(&settings.search_path(Setting::ModulePath))
    {
        plugins.add_folder(Kind::Module, folder);
        plugins.add_module_utils(&folder.with_file_name("module_utils"));
    }
    for folder in settings.paths(Setting::ModuleUtilsPath, &[]) {
        plugins.add_module_utils(&folder);
    }
    for (kind, setting) in FOLDERS {
        let usual = [
            format!("~/.ansible/plugins/{kind}"),
            format!("/usr/share/ansible/plugins/{kind}"),
        ];
        for folder in settings.paths(setting, &usual.each_ref().map(String::as_str)) {
            plugins.add_folder(kind, &folder);
        }
    }
    plugins
}
