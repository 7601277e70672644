//! How the state holds a pull's [`Options`], for `drift` and `rollback`.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::run::Options;
use crate::secrets::KeySources;

/// These names are format 1. A field of `Options` that gets another name does not compile until it is renamed here
/// too, and must then keep its stored name with `#[serde(rename)]`.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Options", default = "Options::default")]
pub(super) struct StoredOptions {
    directory: PathBuf,
    playbooks: Vec<PathBuf>,
    pull: bool,
    inventories: Vec<String>,
    limit: Option<String>,
    node_type: Option<String>,
    env: Option<String>,
    extra_vars: Vec<String>,
    tags: Vec<String>,
    skip_tags: Vec<String>,
    start_at_task: Option<String>,
    check: bool,
    diff: bool,
    audit: bool,
    #[serde(skip)]
    withholds_private_diffs: bool,
    handlers_only: bool,
    force_handlers: bool,
    flush_cache: bool,
    verbosity: u8,
    keys: KeySources,
    #[serde(skip)]
    without_keys: bool,
    roles_path: Vec<PathBuf>,
    collections_path: Vec<PathBuf>,
    module_path: Vec<PathBuf>,
    ansible_python: Option<PathBuf>,
    #[serde(skip)]
    locked_python: Option<crate::python::Choice>,
    forks: Option<usize>,
    connection: Option<String>,
    remote_user: Option<String>,
    private_key: Option<PathBuf>,
    connect_timeout: Option<u64>,
    ssh_common_args: Option<String>,
    ssh_extra_args: Option<String>,
    escalate: bool,
    become_user: Option<String>,
    become_method: Option<String>,
    become_password_file: Option<PathBuf>,
}
