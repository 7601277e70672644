//! The way out to Python, for what is not native: finding plugins, running them, and packing modules.
//!
//! The scripts use ansible-core as its plugins do. haler ships none of it.

mod archive;
mod runtime;
mod search;
mod wire;
mod worker;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub use archive::{Archive, collections_named_in};
use parking_lot::{Mutex, RwLock};
pub use runtime::{Choice, Runtime, needs_python, system_python};
pub use search::{Found, Kind, split};
pub use worker::Caller;

use crate::system::Command;
use crate::value::{Error, Map, Result, Value, json};

/// A run's plugins and collections, and the process that runs them. That starts on first need.
#[derive(Default)]
pub struct Plugins {
    setup: Setup,
    runtime: OnceLock<Option<Runtime>>,
    places: RwLock<search::Places>,
    worker: worker::Slot,
    archives: Mutex<Vec<(archive::Key, Archive)>>,
}

#[derive(Default)]
pub struct Setup {
    pub choice: Choice,
    /// The working folder.
    pub directory: PathBuf,
    pub config_file: Option<PathBuf>,
    /// `vars_plugins_enabled`, if it is set.
    pub enabled_vars: Option<Vec<String>>,
    /// The settings say more about community.sops than its native part knows.
    pub configures_sops: bool,
    /// For `haler check`: plugins are found, and none runs.
    pub only_finds: bool,
}

impl Plugins {
    pub fn new(setup: Setup) -> Plugins {
        Plugins {
            setup,
            ..Plugins::default()
        }
    }

    pub fn only_finds(&self) -> bool {
        self.setup.only_finds
    }

    pub fn has_usual_sops(&self) -> bool {
        !self.setup.configures_sops
    }

    pub fn runtime(&self) -> Option<&Runtime> {
        self.runtime
            .get_or_init(|| self.setup.choice.runtime())
            .as_ref()
    }

    /// The vars plugins in the order in which they run, each with whether it is enabled by name.
    pub fn vars_plugins(&self) -> Vec<(String, bool)> {
        let usual = [OWN_VARS_PLUGIN.to_owned()];
        let enabled = self.setup.enabled_vars.as_deref().unwrap_or(&usual);
        let enabled: Vec<&str> = enabled
            .iter()
            .map(|name| name.trim_start_matches("ansible.builtin."))
            .collect();
        let found = self
            .own(Kind::Vars)
            .into_iter()
            .filter(|found| !enabled.contains(&&*found.name));
        let found = found.map(|found| (found.name, false));
        found
            .chain(enabled.iter().map(|name| ((*name).into(), true)))
            .collect()
    }
}

/// The one that reads `group_vars` and `host_vars`, which is native.
pub const OWN_VARS_PLUGIN: &str = "host_group_vars";

/// Whether the name says that what the plugin gives comes from a store of secrets.
pub fn gives_secrets(name: &str) -> bool {
    const WORDS: &str = "vault secret password passwd sops keyring bitwarden lastpass keepass passbolt credstash conjur \
                         cyberark decrypt ssm dsv tss";
    WORDS.split_whitespace().any(|word| {
        if word.len() > 3 {
            name.contains(word)
        } else {
            name.split(['.', '_']).any(|part| part == word)
        }
    })
}

/// Makes the scripts importable, and calls `main` of the first. No file is needed, and none in the working folder is imported.
const BOOT: &str = "\
import sys
sys.path[:] = filter(None, sys.path)
import importlib.machinery, json, os
boot = json.loads(os.environ.pop('HALER_SCRIPTS'))
class Scripts:
    def find_spec(name, *_): return importlib.machinery.ModuleSpec(name, Scripts) if name in boot['scripts'] else None
    def create_module(spec): pass
    def exec_module(module): exec(compile(boot['scripts'][module.__name__], module.__name__, 'exec'), vars(module))
sys.meta_path.append(Scripts)
sys.path[:0] = boot['folders']
sys.dont_write_bytecode = not boot['folders']
script = __import__(next(iter(boot['scripts'])))
sys.dont_write_bytecode = True
script.main()";

/// `folders` are haler's own, and come first. Only what is imported from them at the start leaves compiled files.
fn with_scripts(python: Command, scripts: &[(&str, &str)], folders: &[PathBuf]) -> Command {
    let boot = crate::map! { "scripts" => scripts.iter().copied().collect::<Map>(), "folders" => folders.iter().collect::<Value>() };
    python
        .args(["-c", BOOT])
        .env("HALER_SCRIPTS", json::Style::default().write(&boot.into()))
}

/// Makes `python` the server that forks the modules which share this archive.
pub fn fork_server(python: Command, archive: &Archive) -> Command {
    let server = with_scripts(
        python,
        &[("haler_forks", include_str!("scripts/haler_forks.py"))],
        &[],
    );
    Command {
        is_forked: true,
        ..server.arg(&archive.sha256)
    }
}

fn text_of(path: &Path) -> String {
    path.to_string_lossy().into()
}

/// For a [`Caller`] that is asked what it cannot know.
pub fn unanswered<T>(question: &str) -> Result<T> {
    Err(Error::new(format!(
        "this kind of plugin cannot ask haler for '{question}'"
    )))
}
