//! What a module can reach: the target, and the controller that holds the playbook.

use super::{Module, Outcome};
use crate::change::Gate;
use crate::system::Host;
use crate::template::Templar;
use crate::value::{Map, Result};

pub struct Context<'a> {
    /// The target, to read.
    pub host: &'a Host,
    /// The target, to change.
    pub gate: Gate<'a>,
    /// The controller: variables, rendering, source files and keys. Its files are `Host::local()`'s.
    pub templar: &'a Templar<'a>,
    /// The count of `-v`.
    pub verbosity: u8,
    /// Whether anything may look at the return values. If not, a module can spare itself the costly ones.
    pub is_result_read: bool,
}

impl Context<'_> {
    /// Hands the work to another module, as `package` does.
    pub fn call(&self, module: &'static Module, arguments: Map) -> Result<Outcome> {
        for doubt in module.doubts(&arguments) {
            self.warn(doubt.to_string());
        }
        (module.run)(
            &module.bind(arguments, &|path| self.host.expand(path))?,
            self,
        )
    }

    pub fn warn(&self, warning: impl Into<String>) {
        self.gate.warn(warning);
    }
}
