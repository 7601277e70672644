//! Handlers that an earlier run notified and did not get to.

use std::collections::BTreeSet;

use crate::report;
use crate::run::memory::{HandlerId, Memory};
use crate::value::Result;

#[derive(Default)]
pub(super) struct Pending {
    waiting: BTreeSet<HandlerId>,
    /// The plays that this run did not go through whole, so their handlers go on waiting.
    passed_over: BTreeSet<String>,
}

impl Pending {
    pub fn new(waiting: Vec<HandlerId>) -> Pending {
        Pending {
            waiting: waiting.into_iter().collect(),
            ..Pending::default()
        }
    }

    pub fn has_any(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn has(&self, handler: &HandlerId) -> bool {
        self.waiting.contains(handler)
    }

    pub fn done(&mut self, handler: HandlerId, memory: &dyn Memory) -> Result<()> {
        self.waiting.remove(&handler);
        memory.handler_ended(&handler, true)
    }

    pub fn passed_over(&mut self, play: &str) {
        self.passed_over.insert(play.into());
    }

    /// At the end of a whole run, what still waits is no longer in the playbook.
    pub fn drop_vanished(&self, memory: &dyn Memory) -> Result<()> {
        let is_gone = |handler: &&HandlerId| {
            !self.passed_over.contains(&handler.play) && !memory.belongs_elsewhere(handler)
        };
        for handler in self.waiting.iter().filter(is_gone) {
            report::warn(&format!(
                "the handler '{}' of the play '{}' was pending, but it has vanished from the playbook and is dropped",
                handler.name, handler.play
            ));
            memory.handler_ended(handler, true)?;
        }
        Ok(())
    }
}
