//! The one channel between a run and whoever remembers it.

pub use crate::change::HandlerId;
use crate::change::{Journal, Unjournaled};
use crate::report::TaskResult;
use crate::value::{Origin, Result, Secrets};

/// A task that is starting on one host.
#[derive(Clone, Copy)]
pub struct TaskStart<'a> {
    pub name: &'a str,
    pub origin: Origin,
    pub is_handler: bool,
    pub has_changed_when: bool,
}

/// One call of a task's module.
pub struct ModuleCall<'a> {
    /// The module gives a file all of its content.
    pub rewrites_file: bool,
    /// The module works on the node itself, and not on a host over ssh.
    pub on_node: bool,
    /// The handlers that a change would notify. Finding them takes work, so ask only when there is a change.
    pub handlers: &'a dyn Fn() -> Vec<HandlerId>,
    pub secrets: &'a Secrets,
    pub no_log: bool,
}

/// What is remembered of one task on one host. Its methods are called in this order.
pub trait TaskRecord: Send {
    /// The journal for one call. Before the first change it stores the call's handlers as pending.
    fn journal<'a>(&'a self, _call: &'a ModuleCall<'a>) -> Box<dyn Journal + 'a> {
        Box::new(Unjournaled)
    }

    /// The task's result, after its whole loop. An include that succeeds has none.
    fn finish(&self, _result: &TaskResult) {}

    /// The `notified` handlers are due, and the others that the journal has stored are not, since `changed_when` has
    /// said so. This is not called for a task that failed, whose handlers therefore stay pending.
    fn settle_handlers(&self, _notified: &[HandlerId]) -> Result<()> {
        Ok(())
    }
}

impl TaskRecord for Unjournaled {}

/// What outlives a run. The defaults remember nothing, as `haler apply` does.
///
/// Handlers are the node's alone, and in check mode none is reported here.
pub trait Memory: Sync {
    fn begin(&self, _task: TaskStart) -> Box<dyn TaskRecord + '_> {
        Box::new(Unjournaled)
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
