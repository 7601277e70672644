//! `ansible.cfg` and the `ANSIBLE_*` variables. One that cannot change a result may be passed over.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::system::Host;
use crate::value::{Error, Result, SourceFile, Value, ini, yaml};

macro_rules! settings {
    ($($variant:ident = $name:literal: $($key:literal, $variable:literal)or+;)*) => {
        /// The settings that haler reads. A test holds that each is read somewhere.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Setting {
            $($variant,)*
        }

        const KNOWN: &[(Setting, &str, &str, &str)] = &[$($((Setting::$variant, $name, $key, $variable),)+)*];
    };
}

// The name in Ansible's reference, the place in the file, and the variable without its `ANSIBLE_`.
settings! {
    AnyErrorsFatal = "ANY_ERRORS_FATAL":
        "defaults.any_errors_fatal", "ANY_ERRORS_FATAL";
    BecomeAllowSameUser = "BECOME_ALLOW_SAME_USER":
        "privilege_escalation.become_allow_same_user", "BECOME_ALLOW_SAME_USER";
    BecomePasswordFile = "BECOME_PASSWORD_FILE":
        "defaults.become_password_file", "BECOME_PASSWORD_FILE";
    CachePlugin = "CACHE_PLUGIN":
        "defaults.fact_caching", "CACHE_PLUGIN";
    CachePluginConnection = "CACHE_PLUGIN_CONNECTION":
        "defaults.fact_caching_connection", "CACHE_PLUGIN_CONNECTION";
    CachePluginPrefix = "CACHE_PLUGIN_PREFIX":
        "defaults.fact_caching_prefix", "CACHE_PLUGIN_PREFIX";
    CachePluginTimeout = "CACHE_PLUGIN_TIMEOUT":
        "defaults.fact_caching_timeout", "CACHE_PLUGIN_TIMEOUT";
    CollectionsPaths = "COLLECTIONS_PATHS":
        "defaults.collections_path", "COLLECTIONS_PATH"
        or "defaults.collections_paths", "COLLECTIONS_PATHS";
    Become = "DEFAULT_BECOME":
        "privilege_escalation.become", "BECOME";
    BecomeExe = "DEFAULT_BECOME_EXE":
        "privilege_escalation.become_exe", "BECOME_EXE";
    BecomeFlags = "DEFAULT_BECOME_FLAGS":
        "privilege_escalation.become_flags", "BECOME_FLAGS";
    BecomeMethod = "DEFAULT_BECOME_METHOD":
        "privilege_escalation.become_method", "BECOME_METHOD";
    BecomeUser = "DEFAULT_BECOME_USER":
        "privilege_escalation.become_user", "BECOME_USER";
    ForceHandlers = "DEFAULT_FORCE_HANDLERS":
        "defaults.force_handlers", "FORCE_HANDLERS";
    Forks = "DEFAULT_FORKS":
        "defaults.forks", "FORKS";
    Gathering = "DEFAULT_GATHERING":
        "defaults.gathering", "GATHERING";
    HashBehaviour = "DEFAULT_HASH_BEHAVIOUR":
        "defaults.hash_behaviour", "HASH_BEHAVIOUR";
    HostList = "DEFAULT_HOST_LIST":
        "defaults.inventory", "INVENTORY";
    LogPath = "DEFAULT_LOG_PATH":
        "defaults.log_path", "LOG_PATH";
    ManagedStr = "DEFAULT_MANAGED_STR":
        "defaults.ansible_managed", "MANAGED";
    ModulePath = "DEFAULT_MODULE_PATH":
        "defaults.library", "LIBRARY";
    NoLog = "DEFAULT_NO_LOG":
        "defaults.no_log", "NO_LOG";
    PrivateKeyFile = "DEFAULT_PRIVATE_KEY_FILE":
        "defaults.private_key_file", "PRIVATE_KEY_FILE";
    PrivateRoleVars = "DEFAULT_PRIVATE_ROLE_VARS":
        "defaults.private_role_vars", "PRIVATE_ROLE_VARS";
    RemotePort = "DEFAULT_REMOTE_PORT":
        "defaults.remote_port", "REMOTE_PORT";
    RemoteUser = "DEFAULT_REMOTE_USER":
        "defaults.remote_user", "REMOTE_USER";
    RolesPath = "DEFAULT_ROLES_PATH":
        "defaults.roles_path", "ROLES_PATH";
    Strategy = "DEFAULT_STRATEGY":
        "defaults.strategy", "STRATEGY";
    Timeout = "DEFAULT_TIMEOUT":
        "defaults.timeout", "TIMEOUT";
    Transport = "DEFAULT_TRANSPORT":
        "defaults.transport", "TRANSPORT";
    VaultIdentityList = "DEFAULT_VAULT_IDENTITY_LIST":
        "defaults.vault_identity_list", "VAULT_IDENTITY_LIST";
    VaultPasswordFile = "DEFAULT_VAULT_PASSWORD_FILE":
        "defaults.vault_password_file", "VAULT_PASSWORD_FILE";
    Verbosity = "DEFAULT_VERBOSITY":
        "defaults.verbosity", "VERBOSITY";
    DiffAlways = "DIFF_ALWAYS":
        "diff.always", "DIFF_ALWAYS";
    DuplicateYamlDictKey = "DUPLICATE_YAML_DICT_KEY":
        "defaults.duplicate_dict_key", "DUPLICATE_YAML_DICT_KEY";
    ErrorOnMissingHandler = "ERROR_ON_MISSING_HANDLER":
        "defaults.error_on_missing_handler", "ERROR_ON_MISSING_HANDLER";
    GalaxyServer = "GALAXY_SERVER":
        "galaxy.server", "GALAXY_SERVER";
    GalaxyServerList = "GALAXY_SERVER_LIST":
        "galaxy.server_list", "GALAXY_SERVER_LIST";
    HostKeyChecking = "HOST_KEY_CHECKING":
        "defaults.host_key_checking", "HOST_KEY_CHECKING";
    HostPatternMismatch = "HOST_PATTERN_MISMATCH":
        "inventory.host_pattern_mismatch", "HOST_PATTERN_MISMATCH";
    InjectFactsAsVars = "INJECT_FACTS_AS_VARS":
        "defaults.inject_facts_as_vars", "INJECT_FACT_VARS";
    InventoryEnabled = "INVENTORY_ENABLED":
        "inventory.enable_plugins", "INVENTORY_ENABLED";
    SshArgs = "SSH_ARGS":
        "ssh_connection.ssh_args", "SSH_ARGS";
    SshCommonArgs = "SSH_COMMON_ARGS":
        "ssh_connection.ssh_common_args", "SSH_COMMON_ARGS";
    SshExecutable = "SSH_EXECUTABLE":
        "ssh_connection.ssh_executable", "SSH_EXECUTABLE";
    SshExtraArgs = "SSH_EXTRA_ARGS":
        "ssh_connection.ssh_extra_args", "SSH_EXTRA_ARGS";
    ActionPluginPath = "DEFAULT_ACTION_PLUGIN_PATH":
        "defaults.action_plugins", "ACTION_PLUGINS";
    CallbackPluginPath = "DEFAULT_CALLBACK_PLUGIN_PATH":
        "defaults.callback_plugins", "CALLBACK_PLUGINS";
    FilterPluginPath = "DEFAULT_FILTER_PLUGIN_PATH":
        "defaults.filter_plugins", "FILTER_PLUGINS";
    InventoryPluginPath = "DEFAULT_INVENTORY_PLUGIN_PATH":
        "defaults.inventory_plugins", "INVENTORY_PLUGINS";
    LookupPluginPath = "DEFAULT_LOOKUP_PLUGIN_PATH":
        "defaults.lookup_plugins", "LOOKUP_PLUGINS";
    TestPluginPath = "DEFAULT_TEST_PLUGIN_PATH":
        "defaults.test_plugins", "TEST_PLUGINS";
    VarsPluginPath = "DEFAULT_VARS_PLUGIN_PATH":
        "defaults.vars_plugins", "VARS_PLUGINS";
    ModuleUtilsPath = "DEFAULT_MODULE_UTILS_PATH":
        "defaults.module_utils", "MODULE_UTILS";
    VarsEnabled = "VARIABLE_PLUGINS_ENABLED":
        "defaults.vars_plugins_enabled", "VARS_ENABLED";
    StdoutCallback = "DEFAULT_STDOUT_CALLBACK":
        "defaults.stdout_callback", "STDOUT_CALLBACK";
    InterpreterPython = "INTERPRETER_PYTHON":
        "defaults.interpreter_python", "PYTHON_INTERPRETER";
    Executable = "DEFAULT_EXECUTABLE":
        "defaults.executable", "EXECUTABLE";
    InventoryIgnoreExts = "INVENTORY_IGNORE_EXTS":
        "defaults.inventory_ignore_extensions", "INVENTORY_IGNORE"
        or "inventory.ignore_extensions", "INVENTORY_IGNORE";
    InventoryIgnorePatterns = "INVENTORY_IGNORE_PATTERNS":
        "defaults.inventory_ignore_patterns", "INVENTORY_IGNORE_REGEX"
        or "inventory.ignore_patterns", "INVENTORY_IGNORE_REGEX";
    CallbacksEnabled = "CALLBACKS_ENABLED":
        "defaults.callback_whitelist", "CALLBACK_WHITELIST"
        or "defaults.callbacks_enabled", "CALLBACKS_ENABLED";
    TagsRun = "TAGS_RUN":
        "tags.run", "RUN_TAGS";
    TagsSkip = "TAGS_SKIP":
        "tags.skip", "SKIP_TAGS";
    TaskTimeout = "TASK_TIMEOUT":
        "defaults.task_timeout", "TASK_TIMEOUT";
}

/// What the switches are when nothing sets them.
const SWITCHES: &[(Setting, bool)] = &[
    (Setting::AnyErrorsFatal, false),
    (Setting::BecomeAllowSameUser, false),
    (Setting::Become, false),
    (Setting::ForceHandlers, false),
    (Setting::NoLog, false),
    (Setting::PrivateRoleVars, false),
    (Setting::DiffAlways, false),
    (Setting::ErrorOnMissingHandler, true),
    (Setting::HostKeyChecking, true),
    (Setting::InjectFactsAsVars, true),
];

/// What the `config` lookup gives for the others when nothing sets them, as YAML. Any that is not here is null.
const DEFAULTS: &[(Setting, &str)] = &[
    (Setting::BecomeFlags, "''"),
    (Setting::BecomeMethod, "sudo"),
    (Setting::BecomeUser, "root"),
    (Setting::CachePlugin, "memory"),
    (Setting::CachePluginPrefix, "ansible_facts"),
    (Setting::CachePluginTimeout, "86400"),
    (
        Setting::CollectionsPaths,
        "[~/.ansible/collections, /usr/share/ansible/collections]",
    ),
    (Setting::DuplicateYamlDictKey, "warn"),
    (Setting::Executable, "/bin/sh"),
    (Setting::InterpreterPython, "auto"),
    (Setting::Forks, "5"),
    (Setting::Gathering, "implicit"),
    (Setting::HashBehaviour, "replace"),
    (Setting::HostList, "[/etc/ansible/hosts]"),
    (Setting::HostPatternMismatch, "warning"),
    (Setting::ManagedStr, "Ansible managed"),
    (
        Setting::ModulePath,
        "[~/.ansible/plugins/modules, /usr/share/ansible/plugins/modules]",
    ),
    (
        Setting::RolesPath,
        "[~/.ansible/roles, /usr/share/ansible/roles, /etc/ansible/roles]",
    ),
    (Setting::Strategy, "linear"),
    (Setting::TagsRun, "[]"),
    (Setting::TagsSkip, "[]"),
    (Setting::TaskTimeout, "0"),
    (Setting::Timeout, "10"),
    (Setting::Transport, "ssh"),
    (Setting::VaultIdentityList, "[]"),
    (Setting::Verbosity, "0"),
];
/// Settings that would change a result, and that haler lacks: the key, the variable, and the values that change nothing.
const LACKING: [(&str, &str, &str); 9] = [
    (
        "defaults.error_on_undefined_vars",
        "ERROR_ON_UNDEFINED_VARS",
        "true yes on 1",
    ),
    (
        "defaults.facts_modules",
        "FACTS_MODULES",
        "smart setup ansible.builtin.setup ansible.legacy.setup",
    ),
    (
        "defaults.force_valid_group_names",
        "TRANSFORM_INVALID_GROUP_CHARS",
        "never ignore false no",
    ),
    (
        "defaults.jinja2_extensions",
        "JINJA2_EXTENSIONS",
        "jinja2.ext.do jinja2.ext.loopcontrols jinja2.ext.i18n jinja2.ext.debug",
    ),
    ("defaults.null_representation", "NULL_REPRESENTATION", ""),
    ("defaults.playbook_vars_root", "PLAYBOOK_VARS_ROOT", "top"),
    ("defaults.precedence", "PRECEDENCE", ""),
    (
        "defaults.yaml_valid_extensions",
        "YAML_FILENAME_EXT",
        ".yml .yaml .json",
    ),
    (
        "defaults.allow_unsafe_lookups",
        "ALLOW_UNSAFE_LOOKUPS",
        "false no off 0",
    ),
];

const PATH_LISTS: [Setting; 3] = [
    Setting::CollectionsPaths,
    Setting::ModulePath,
    Setting::RolesPath,
];

#[derive(Default)]
pub struct Settings {
    pub file: Option<PathBuf>,
    /// Each value with the folder that its relative paths start from.
    values: HashMap<Setting, (Value, PathBuf)>,
    written: HashMap<String, Value>,
}

impl Settings {
    /// Reads the first file that exists, in Ansible's order, with `directory` as the working one.
    pub fn load(directory: &Path) -> Result<Settings> {
        let host = Host::local();
        let named = host
            .env("ANSIBLE_CONFIG")
            .map(|name| directory.join(host.expand(name)));
        let named = named.map(|path| {
            if host.is_dir(&path) {
                path.join("ansible.cfg")
            } else {
                path
            }
        });
        // Anyone could have put a file into a folder that anyone can write to.
        let own = host
            .stat(directory)?
            .filter(|folder| folder.mode & 0o002 == 0)
            .map(|_| directory.join("ansible.cfg"));
        let places = [
            named,
            own,
            host.expand_home("~/.ansible.cfg").map(PathBuf::from),
            Some("/etc/ansible/ansible.cfg".into()),
        ];
        let file = places.into_iter().flatten().find(|path| host.is_file(path));
        tracing::info!(
            "ansible.cfg: {}",
            file.as_deref().unwrap_or(Path::new("none")).display()
        );
        let written = file.as_deref().map(read).transpose()?.unwrap_or_default();
        let base = file.as_deref().and_then(Path::parent).unwrap_or(directory);
        let values = KNOWN.iter().filter_map(|&(name, _, key, variable)| {
            let from_variable = host
                .env(&format!("ANSIBLE_{variable}"))
                .map(|text| (text.into(), directory.into()));
            Some((
                name,
                from_variable.or_else(|| Some((written.get(key)?.clone(), base.into())))?,
            ))
        });
        Ok(Settings {
            values: values.collect(),
            file,
            written,
        })
    }

    /// An error for each setting that would change a result, and that haler lacks.
    pub fn lacking(&self) -> Vec<Error> {
        let fault = |(key, variable, harmless): (&str, &str, &str)| {
            let from_variable = Host::local()
                .env(&format!("ANSIBLE_{variable}"))
                .map(Value::from);
            let given = from_variable.or_else(|| self.written.get(key).cloned())?;
            let text = given.text().to_lowercase();
            let changes =
                |word: &str| !word.is_empty() && !harmless.split(' ').any(|known| known == word);
            text.split([',', ' ']).any(changes).then(|| {
                let name = key.trim_start_matches("defaults.");
                Error::parse(
                    format!(
                        "haler lacks the setting `{name} = {text}`, which would change the result"
                    ),
                    given.origin(),
                )
                .hint(
                    "remove it, after checking with `haler apply --check --diff` what that changes",
                )
            })
        };
        LACKING.into_iter().filter_map(fault).collect()
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.written.keys().any(|key| {
            key.rsplit_once('.')
                .is_some_and(|(section, _)| section == name)
        })
    }

    /// An entry of the file by `section.key`, for sections that the user names.
    pub fn written(&self, key: &str) -> Option<&str> {
        self.written.get(key)?.as_str()
    }

    pub fn get(&self, name: Setting) -> Option<&Value> {
        self.values
            .get(&name)
            .map(|(value, _)| value)
            .filter(|value| value.is_truthy())
    }

    pub fn text(&self, name: Setting) -> Option<&str> {
        self.get(name)?.as_str()
    }

    pub fn is_on(&self, name: Setting) -> bool {
        self.get(name)
            .and_then(Value::to_bool)
            .unwrap_or_else(|| SWITCHES.contains(&(name, true)))
    }

    /// The folders of one of the search paths, or its default ones.
    pub fn search_path(&self, name: Setting) -> Vec<PathBuf> {
        self.typed_or_default(name)
            .one_or_many()
            .iter()
            .map(|folder| PathBuf::from(&*folder.text()))
            .collect()
    }

    /// As the `config` lookup gives it.
    pub fn typed(&self, name: &str) -> Option<Value> {
        if name == "ALLOW_BROKEN_CONDITIONALS" {
            return Some(true.into());
        } else if [
            "DEFAULT_ASK_PASS",
            "DEFAULT_ASK_VAULT_PASS",
            "DEFAULT_BECOME_ASK_PASS",
        ]
        .contains(&name)
        {
            return Some(false.into());
        }
        let &(name, ..) = KNOWN.iter().find(|(_, known, ..)| *known == name)?;
        if SWITCHES.iter().any(|(switch, _)| *switch == name) {
            Some(self.is_on(name).into())
        } else {
            Some(self.typed_or_default(name))
        }
    }

    fn typed_or_default(&self, name: Setting) -> Value {
        let default = DEFAULTS
            .iter()
            .find(|(known, _)| *known == name)
            .map(|(_, text)| yaml::parse(text).unwrap_or_default())
            .unwrap_or_default();
        match (self.get(name), default.as_list()) {
            (_, Some(folders)) if PATH_LISTS.contains(&name) => self
                .paths(
                    name,
                    &folders.iter().filter_map(Value::as_str).collect::<Vec<_>>(),
                )
                .into(),
            (Some(_), Some(_)) => self.list(name, ',').collect(),
            (Some(given), None) if default.is_integer() => given.to_int().into(),
            (Some(given), None) => given.clone(),
            (None, _) => default,
        }
    }

    pub fn list(&self, name: Setting, separator: char) -> impl Iterator<Item = &str> {
        self.text(name)
            .unwrap_or_default()
            .split(separator)
            .map(str::trim)
            .filter(|item| !item.is_empty())
    }

    /// `item`, which is part of the setting `name`, as an absolute path.
    pub fn path(&self, name: Setting, item: &str) -> PathBuf {
        self.values
            .get(&name)
            .map_or(Path::new(""), |(_, base)| base)
            .join(Host::local().expand(item))
    }

    pub fn paths(&self, name: Setting, default: &[&str]) -> Vec<PathBuf> {
        let given: Vec<_> = self.list(name, ':').collect();
        if given.is_empty() { default } else { &given }
            .iter()
            .map(|item| self.path(name, item))
            .collect()
    }
}

/// The entries by `section.key`.
fn read(path: &Path) -> Result<HashMap<String, Value>> {
    let text = Host::local().read_text(path)?.unwrap_or_default();
    let file = SourceFile::new(path);
    let stray = |line| {
        Error::parse(
            "this line is neither a [section] nor a `key = value` inside one",
            file.at(line, 0),
        )
    };
    let mut entries = HashMap::new();
    for section in ini::parse(&text, Some(" ;")).map_err(|(line, _)| stray(line))? {
        for entry in section.entries {
            let value = entry.value.ok_or_else(|| stray(entry.line))?;
            let bare = ['"', '\'']
                .iter()
                .find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote));
            entries.insert(
                format!("{}.{}", section.name, entry.key.to_lowercase()),
                Value::from(bare.unwrap_or(&value))
                    .at(file.at(entry.line, 0))
                    .trusted(),
            );
        }
    }
    Ok(entries)
}
