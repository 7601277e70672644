//! What a caller tells a run.

use std::path::PathBuf;

use crate::secrets::KeySources;

/// What is not set here comes from the `ANSIBLE_*` variables and `ansible.cfg`.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Where `ansible.cfg` is looked for, and what relative playbooks and inventories are relative to.
    pub directory: PathBuf,
    pub playbooks: Vec<PathBuf>,
    /// Follow `ansible-pull`: connections are local, plays are limited to the node, and one must match it.
    pub pull: bool,
    pub inventories: Vec<String>,
    pub limit: Option<String>,
    pub node_type: Option<String>,
    pub env: Option<String>,
    /// Each is `key=value` pairs, YAML, JSON or `@FILE`.
    pub extra_vars: Vec<String>,
    pub tags: Vec<String>,
    pub skip_tags: Vec<String>,
    pub start_at_task: Option<String>,
    pub check: bool,
    pub diff: bool,
    /// With `check`, for `haler drift`: only commands may leave check mode, and nothing reaches the network.
    pub audit: bool,
    /// For `haler drift` without `--diff`: no diff shows a file that other users cannot read.
    pub withholds_private_diffs: bool,
    /// Run no task, only the handlers that the memory has pending.
    pub handlers_only: bool,
    pub force_handlers: bool,
    pub flush_cache: bool,
    pub verbosity: u8,
    pub keys: KeySources,
    /// For `haler check`: a file that no key opens reads as empty.
    pub without_keys: bool,
    /// Where `requirements.yml` was installed. It is searched first, so that no old copy on the node shadows a pin.
    pub roles_path: Vec<PathBuf>,
    pub collections_path: Vec<PathBuf>,
    pub module_path: Vec<PathBuf>,
    pub ansible_python: Option<PathBuf>,
    /// What the lock file pins. It comes before any ansible-core that is installed.
    pub locked_python: Option<crate::python::Choice>,
    pub forks: Option<usize>,
    pub connection: Option<String>,
    pub remote_user: Option<String>,
    pub private_key: Option<PathBuf>,
    pub connect_timeout: Option<u64>,
    pub ssh_common_args: Option<String>,
    pub ssh_extra_args: Option<String>,
    pub escalate: bool,
    pub become_user: Option<String>,
    pub become_method: Option<String>,
    pub become_password_file: Option<PathBuf>,
}

impl Options {
    pub fn forks(&self) -> usize {
        self.forks.unwrap_or(5).max(1)
    }
}
