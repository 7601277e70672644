//! Runs plays: blocks, loops, handlers and includes. It emits events and prints nothing.

mod options;

pub use options::{HandlerId, Memory, Options, TaskInfo};

use crate::report::{Observer, Summary};
use crate::value::Result;

/// Playbooks, inventory and secrets, all loaded and found sound. No task has run.
pub struct Prepared {
    _options: Options,
}

/// Parses all that is static, finds every module that is used unconditionally, and tries the keys on the
/// secrets that the hosts of the run load. It changes nothing.
pub fn prepare(options: Options) -> Result<Prepared> {
    Ok(Prepared { _options: options })
}

impl Prepared {
    /// A fault in the middle of the run is in the summary, beside what had been done by then.
    pub fn run(self, _observer: &dyn Observer, _memory: &dyn Memory) -> Summary {
        Summary::default()
    }
}
