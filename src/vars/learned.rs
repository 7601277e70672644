//! What a run has learned about one host: facts, and the variables that tasks have set.

use std::sync::Arc;

use super::{Layers, Level, Vars, combine};
use crate::value::{Map, Value};

#[derive(Clone, Default)]
pub struct Learned {
    /// Under the names that they are injected with.
    facts: Vars,
    /// The same as `ansible_facts` has them, without their prefix.
    bare_facts: Vars,
    included: Vars,
    set: Vars,
}

impl Learned {
    pub fn add_facts(&mut self, facts: &Map) {
        let bare = |name: &Value| match name.as_str().and_then(|name| name.strip_prefix("ansible_"))
        {
            Some("local") | None => name.clone(),
            Some(bare) => bare.into(),
        };
        Arc::make_mut(&mut self.facts).update(facts);
        Arc::make_mut(&mut self.bare_facts)
            .extend(facts.iter().map(|(name, fact)| (bare(name), fact.clone())));
    }

    pub fn clear_facts(&mut self) {
        (self.facts, self.bare_facts) = Default::default();
    }

    pub fn facts(&self) -> &Vars {
        &self.facts
    }

    pub fn bare_facts(&self) -> &Vars {
        &self.bare_facts
    }

    pub fn include(&mut self, vars: &Map, merge: bool) {
        combine(&mut self.included, &Arc::new(vars.clone()), merge);
    }

    pub fn set(&mut self, vars: &Map) {
        Arc::make_mut(&mut self.set).update(vars);
    }

    pub fn add_to(&self, layers: &mut Layers, inject_facts: bool) {
        if inject_facts {
            layers.add(Level::Facts, &self.facts);
        }
        layers.add(Level::IncludeVars, &self.included);
        layers.add(Level::Set, &self.set);
    }
}
