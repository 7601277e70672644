//! What a caller tells a run, and what it may remember for it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::change::{Journal, Unjournaled};
use crate::secrets::KeySources;
use crate::value::{Origin, Result, Secrets};

/// What is not set here comes from the `ANSIBLE_*` variables and `ansible.cfg`.
///
/// `pull` stores it, for `drift` and `rollback`: a field keeps its name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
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
    #[serde(skip)]
    pub withholds_private_diffs: bool,
    /// Run no task, only the handlers that the memory has pending.
    pub handlers_only: bool,
    pub force_handlers: bool,
    pub flush_cache: bool,
    pub verbosity: u8,
    pub keys: KeySources,
    /// For `haler check`: a file that no key opens reads as empty.
    #[serde(skip)]
    pub without_keys: bool,
    /// Where `requirements.yml` was installed. It is searched first, so that no old copy on the node shadows a pin.
    pub roles_path: Vec<PathBuf>,
    pub collections_path: Vec<PathBuf>,
    pub module_path: Vec<PathBuf>,
    pub ansible_python: Option<PathBuf>,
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

/// A notified handler, by names alone, so that it can outlive the run and the revision.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct HandlerId {
    pub play: String,
    pub role: Option<String>,
    pub name: String,
}

pub struct TaskInfo<'a> {
    pub name: &'a str,
    pub module: &'a str,
    pub origin: Origin,
    /// Whether the task works on the node itself, and not on a host over ssh.
    pub on_node: bool,
    /// The handlers that a change would notify. Finding them takes work, so ask only when there is a change.
    pub handlers: &'a dyn Fn() -> Vec<HandlerId>,
    pub secrets: &'a Secrets,
    pub no_log: bool,
    pub has_changed_when: bool,
}

/// What outlives a run. The defaults remember nothing, as `haler apply` does.
///
/// Handlers are the node's alone, and in check mode none is reported here.
pub trait Memory: Sync {
    /// The journal for one run of a module. Before the first change it stores the task's handlers as pending.
    fn journal<'a>(&'a self, _task: &'a TaskInfo<'a>) -> Box<dyn Journal + 'a> {
        Box::new(Unjournaled)
    }

    /// The task's verdict, which `changed_when` may have reversed: `notified` are due, and any other
    /// handler that this task's journal stored is not, unless it was pending before. It is not called for
    /// a task that failed.
    fn task_done(&self, _notified: &[HandlerId]) -> Result<()> {
        Ok(())
    }

    /// Handlers that an earlier run notified and did not run.
    fn pending_handlers(&self) -> Vec<HandlerId> {
        Vec::new()
    }

    /// Whether a pending handler was notified by other playbooks than this run's, and so has not vanished.
    fn belongs_elsewhere(&self, _handler: &HandlerId) -> bool {
        false
    }

    /// Says whether the handler may start: not if it has ended too many runs by itself.
    fn handler_starts(&self, _handler: &HandlerId) -> Result<bool> {
        Ok(true)
    }

    /// With `is_done`, the handler has run, has vanished from the playbook or has been given up. Else it has failed.
    fn handler_ended(&self, _handler: &HandlerId, _is_done: bool) -> Result<()> {
        Ok(())
    }
}
