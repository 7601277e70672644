//! What a module hands back. A failure is an `Err`, whose `with` adds entries to the result.

use crate::value::{Map, Value};

#[derive(Debug, Default)]
pub struct Outcome {
    /// The return values, as `register` will hold them.
    pub fields: Map,
    /// Overrules the gate, for a program that only tells afterwards whether it changed anything.
    pub changed: Option<bool>,
    pub skipped: bool,
    /// Print the return values at any verbosity, as `debug` does.
    pub shown: bool,
    pub effects: Vec<Effect>,
}

/// What a module does to the run itself.
#[derive(Clone, Debug)]
pub enum Effect {
    /// Facts about the host, under the names that they are injected with: `ansible_distribution`, `packages`.
    Facts(Map),
    /// `set_fact`.
    SetVars {
        vars: Map,
        cacheable: bool,
    },
    /// `include_vars`.
    IncludeVars(Map),
    AddHost {
        name: String,
        groups: Vec<String>,
        vars: Map,
    },
    JoinGroup {
        group: String,
        parents: Vec<String>,
    },
    /// End the run, and have the node reboot once that is recorded.
    Reboot(crate::system::Command),
}

impl Outcome {
    pub fn new() -> Outcome {
        Outcome::default()
    }

    pub fn skipped(reason: impl Into<Value>) -> Outcome {
        Outcome {
            skipped: true,
            ..Outcome::new()
        }
        .with("msg", reason)
    }

    /// Returns them as `ansible_facts`, and sets them.
    pub fn facts(facts: Map) -> Outcome {
        Outcome::new()
            .with("ansible_facts", facts.clone())
            .effect(Effect::Facts(facts))
    }

    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Outcome {
        self.fields.set(field, value);
        self
    }

    /// Leaves the field out when there is no value.
    pub fn with_some(self, field: &str, value: Option<impl Into<Value>>) -> Outcome {
        match value {
            Some(value) => self.with(field, value),
            None => self,
        }
    }

    pub fn with_all(mut self, fields: Map) -> Outcome {
        self.fields.extend(fields);
        self
    }

    pub fn changed(self, changed: bool) -> Outcome {
        Outcome {
            changed: Some(changed),
            ..self
        }
    }

    pub fn shown(self) -> Outcome {
        Outcome {
            shown: true,
            ..self
        }
    }

    pub fn effect(mut self, effect: Effect) -> Outcome {
        self.effects.push(effect);
        self
    }
}

impl From<Map> for Outcome {
    fn from(fields: Map) -> Outcome {
        Outcome {
            fields,
            ..Outcome::new()
        }
    }
}
