//! Variables: where they come from, and which definition wins.

mod extra;
mod files;
mod learned;
mod plain;

use std::sync::Arc;

pub use extra::extra_vars;
pub use files::{Files, VARS_EXTENSIONS};
pub use learned::Learned;
pub use plain::PlainScope;

use crate::value::{Data, Error, Map, Result, Value};

/// Ansible's precedence, lowest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    RoleDefaults,
    /// `vars` of the groups in an inventory, `all` first.
    InventoryGroups,
    /// `group_vars/all` beside the inventory, then beside the playbook.
    GroupVarsAll,
    /// The other `group_vars`, in the same order.
    GroupVars,
    InventoryHost,
    HostVars,
    /// What `secrets/top.yml` gives the host.
    Secrets,
    Facts,
    Play,
    /// `vars` on an `import_playbook`, and answers to `vars_prompt`.
    PlayImport,
    VarsFiles,
    RoleVars,
    /// `vars` on blocks, imports and tasks; the innermost wins.
    #[default]
    Task,
    IncludeVars,
    /// `set_fact` and `register`.
    Set,
    RoleParams,
    IncludeParams,
    Extra,
}

/// Shared, so that a task's view of thousands of variables copies none of them.
pub type Vars = Arc<Map>;

/// The definitions that a task sees. Within a level, what is added later wins.
#[derive(Clone, Default)]
pub struct Layers {
    layers: Vec<(Level, Vars)>,
    /// `hash_behaviour = merge`.
    merge: bool,
}

impl Layers {
    pub fn new(merge: bool) -> Layers {
        Layers {
            layers: Vec::with_capacity(16),
            merge,
        }
    }

    pub fn add(&mut self, level: Level, vars: &Vars) {
        if !vars.is_empty() {
            self.layers.insert(
                self.layers.partition_point(|(known, _)| *known <= level),
                (level, vars.clone()),
            );
        }
    }

    /// Like [`Layers::add`], into one map for the level: a play may have thousands of roles, and each task reads through all layers.
    pub fn gather(&mut self, level: Level, vars: &Vars) {
        match self.layers.iter_mut().rfind(|(known, _)| *known == level) {
            Some((_, gathered)) => combine(gathered, vars, self.merge),
            None => self.add(level, vars),
        }
    }

    pub fn add_all(&mut self, other: &Layers) {
        for (level, vars) in &other.layers {
            self.add(*level, vars);
        }
    }

    pub fn get(&self, name: &str) -> Option<Value> {
        let mut definitions = self
            .layers
            .iter()
            .rev()
            .filter_map(|(_, vars)| vars.get(name));
        let top = definitions.next()?;
        if !self.merge || top.as_map().is_none() {
            return Some(top.clone());
        }
        let maps: Vec<&Map> = [top]
            .into_iter()
            .chain(definitions)
            .map_while(Value::as_map)
            .collect();
        let mut merged = Map::new();
        for map in maps.iter().rev() {
            merged.merge(map);
        }
        Some(Value::from(merged).at(top.origin()))
    }

    /// A name may come more than once.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.layers
            .iter()
            .flat_map(|(_, vars)| vars.keys())
            .filter_map(Value::as_str)
    }

    pub fn maps(&self) -> impl Iterator<Item = &Vars> {
        self.layers.iter().map(|(_, vars)| vars)
    }

    /// The winning definition of each variable.
    pub fn flattened(&self) -> Map {
        self.names()
            .filter_map(|name| Some((name, self.get(name)?)))
            .collect()
    }
}

/// Lays `upper` over `lower`, as `hash_behaviour` says.
pub fn combine(lower: &mut Vars, upper: &Vars, merge: bool) {
    match (lower.is_empty(), upper.is_empty()) {
        (_, true) => {}
        (true, _) => *lower = upper.clone(),
        _ if merge => Arc::make_mut(lower).merge(upper),
        _ => Arc::make_mut(lower).update(upper),
    }
}

/// A mapping of variables; none for null. `what` names it in the error.
pub fn as_vars(value: &Value, what: &str) -> Result<Vars> {
    match value.data() {
        Data::Map(map) => Ok(map.clone()),
        Data::Null => Ok(Vars::default()),
        _ => Err(Error::parse(
            format!(
                "{what} must be a mapping of variables, not a {}",
                value.type_name()
            ),
            value.origin(),
        )
        .hint("write one `name: value` on each line")),
    }
}

pub fn check_name(name: &Value) -> Result<()> {
    let is_identifier = |text: &str| {
        text.starts_with(|first: char| !first.is_ascii_digit())
            && text
                .chars()
                .all(|letter| letter == '_' || letter.is_ascii_alphanumeric())
            && !["true", "false", "none", "True", "False", "None", "not"].contains(&text)
    };
    match name.as_str() {
        Some(text) if is_identifier(text) => Ok(()),
        _ => Err(Error::parse(
            format!("Invalid variable name '{}' of type '{}'", name.masked().text(), name.type_name()),
            name.origin(),
        )
        .hint("a name has only ASCII letters, digits and underscores, and does not start with a digit")),
    }
}
