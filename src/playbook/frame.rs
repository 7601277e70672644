//! What a task inherits. Each play, role, block, import and task is a frame inside the one around it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Keyword;
use super::{Role, keywords};
use crate::value::{Map, Origin, Result, Value};
use crate::vars::{self, Layers, Level, Vars};

#[derive(Default)]
pub struct Frame {
    pub parent: Option<Arc<Frame>>,
    /// As they were written, templates and all.
    pub keywords: Map,
    pub vars: Option<(Level, Vars)>,
    /// Set on the frame that a role opens.
    pub opens: Option<Arc<Role>>,
    /// Set on the frame that an import or an include opens: where that was written.
    pub included_at: Option<Origin>,
}

impl Frame {
    /// The frame of `entry`, which takes the keywords in `sets`.
    pub(super) fn of(
        entry: &Map,
        sets: &[&[&str]],
        level: Level,
        parent: &Arc<Frame>,
    ) -> Result<Frame> {
        let vars = entry
            .get("vars")
            .map(|vars| vars::as_vars(&merged(vars), "vars"))
            .transpose()?;
        for name in vars.iter().flat_map(|vars| vars.keys()) {
            vars::check_name(name)?;
        }
        let keywords = keywords::picked(entry, sets);
        let vars = vars.map(|vars| (level, vars));
        Ok(Frame {
            parent: Some(parent.clone()),
            keywords,
            vars,
            ..Frame::default()
        })
    }

    /// This frame, then each around it.
    pub fn chain(&self) -> impl Iterator<Item = &Frame> {
        std::iter::successors(Some(self), |frame| frame.parent.as_deref())
    }

    /// Each frame's value for a keyword, innermost first.
    pub fn inherited(&self, keyword: Keyword) -> impl Iterator<Item = &Value> {
        self.chain()
            .filter_map(move |frame| frame.keywords.get(keyword.as_str()))
    }

    /// The items of a keyword that adds up, such as `when`, outermost first.
    pub fn gathered(&self, keyword: Keyword) -> Vec<&Value> {
        let mut items: Vec<&Value> = self
            .inherited(keyword)
            .flat_map(|value| value.one_or_many().iter().rev())
            .collect();
        items.reverse();
        items
    }

    /// The roles that the frame is inside, innermost first.
    pub fn roles(&self) -> impl Iterator<Item = &Arc<Role>> {
        self.chain().filter_map(|frame| frame.opens.as_ref())
    }

    pub fn role(&self) -> Option<&Arc<Role>> {
        self.roles().next()
    }

    /// Where short names are looked for. A role does not inherit the list of the play around it.
    pub fn collections(&self) -> Vec<String> {
        let mut names = Vec::new();
        for frame in self.chain() {
            names.extend(
                frame
                    .keywords
                    .get("collections")
                    .into_iter()
                    .flat_map(Value::one_or_many)
                    .map(|name| name.text().into()),
            );
            if let Some(role) = frame
                .opens
                .as_ref()
                .filter(|role| !role.files.collections.is_empty())
            {
                return [names, role.files.collections.clone()].concat();
            }
        }
        names
    }

    pub fn add_variables(&self, layers: &mut Layers) {
        if let Some(parent) = &self.parent {
            parent.add_variables(layers);
        }
        if let Some(role) = &self.opens {
            role.files.add_variables(layers);
            layers.add(Level::RoleParams, &role.params);
        }
        if let Some((level, vars)) = &self.vars {
            layers.add(*level, vars);
        }
    }

    /// `ansible_search_path`, for a task that was written at `origin`.
    pub fn search_path(&self, origin: Origin, playbook_folder: &Path) -> Vec<PathBuf> {
        let roles = self.roles().map(|role| role.files.path.as_path());
        let places: indexmap::IndexSet<&Path> = roles
            .chain(origin.path().and_then(Path::parent))
            .chain([playbook_folder])
            .collect();
        places.into_iter().map(PathBuf::from).collect()
    }
}

/// Until 2.18, `vars` could be a list of mappings.
fn merged(vars: &Value) -> Value {
    let maps: Option<Vec<&Map>> = vars
        .as_list()
        .and_then(|items| items.iter().map(Value::as_map).collect());
    maps.map_or_else(
        || vars.clone(),
        |maps| maps.into_iter().flatten().collect::<Map>().into(),
    )
}
