//! Which plays a node runs, and which variables differ from node to node.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::{Findings, Reach, Severity};
use crate::playbook::{Keyword, Play};
use crate::run::World;
use crate::run::scope::PlayState;
use crate::system::Host;
use crate::value::{Error, Map, Value};

/// The groups and hosts that the repository names.
#[derive(Default)]
pub(super) struct Groups {
    names: HashSet<String>,
    /// A task makes groups whose names only the run knows.
    grow: bool,
    /// What `group_vars` and `host_vars` set for each, but for `all`. It is empty when the node is known.
    variables: Vec<(String, Map)>,
}

fn words_of(pattern: &Value) -> Vec<String> {
    let mut words = Vec::new();
    pattern.each_leaf(&mut |leaf| {
        let text = leaf.text();
        let terms = text
            .split([',', ':', ' '])
            .filter(|term| !term.is_empty() && !term.starts_with('!'));
        words.extend(terms.map(|term| term.trim_start_matches('&').to_owned()));
    });
    words
}

impl Groups {
    pub fn of(world: &World, plays: &[Arc<Play>], folders: &BTreeSet<PathBuf>) -> Groups {
        let mut groups = Groups::default();
        groups
            .names
            .extend(world.inventory.group_names().map(String::from));
        for folder in folders
            .iter()
            .flat_map(|folder| [folder.join("group_vars"), folder.join("host_vars")])
        {
            for path in Host::local().files_under(&folder) {
                let first = path
                    .strip_prefix(&folder)
                    .ok()
                    .and_then(|inner| inner.iter().next())
                    .unwrap_or_default()
                    .to_string_lossy();
                let name = [".age", ".yml", ".yaml", ".json"]
                    .iter()
                    .fold(&*first, |name, ending| name.trim_end_matches(ending));
                groups.names.insert(name.into());
                if name != "all" && !world.node.by_flags {
                    let vars = world
                        .project
                        .files
                        .load(&path)
                        .ok()
                        .and_then(Value::into_map);
                    groups
                        .variables
                        .push((name.into(), vars.unwrap_or_default()));
                }
            }
        }
        for grant in world
            .inventory
            .targeting
            .iter()
            .flat_map(|targeting| &targeting.store.grants)
        {
            groups.names.insert(grant.environment.clone());
            groups.names.extend(
                grant
                    .pattern
                    .split(|letter: char| !letter.is_alphanumeric() && !"_-.".contains(letter))
                    .map(String::from),
            );
        }
        for play in plays {
            play.each_task(&mut |task| {
                groups.grow |= ["group_by", "add_host"]
                    .iter()
                    .any(|name| task.action.name().ends_with(name))
            });
        }
        // A repository that keeps its inventories apart names its groups there.
        groups.grow |= world.options.inventories.is_empty()
            && folders
                .iter()
                .any(|folder| !Host::local().glob(folder.join("inventor*")).is_empty());
        groups
    }

    /// One for each play. It warns of a play whose hosts nothing names.
    pub fn reaches(
        &self,
        world: &World,
        plays: &[Arc<Play>],
        findings: &mut Findings,
    ) -> Vec<Reach> {
        let mut reaches = Vec::new();
        let mut unnamed = Vec::new();
        for play in plays {
            let pattern = play.keyword(Keyword::Hosts).cloned().unwrap_or_default();
            let words = words_of(&pattern);
            let hosts = PlayState::new(world, play).and_then(|stage| stage.select(world, false));
            let is_named =
                |word: &String| self.names.contains(word) || world.inventory.find(word).is_some();
            let is_open = self.grow
                || pattern.is_lazy()
                || words.iter().any(|word| word.contains(['*', '~', '[']));
            reaches.push(match hosts {
                Ok(hosts) if !hosts.is_empty() => Reach::Certain,
                Ok(_) if world.node.by_flags && !is_open => Reach::Off,
                _ if !world.node.by_flags && words.iter().any(is_named) => Reach::Certain,
                _ => Reach::Maybe,
            });
            if reaches.last() != Some(&Reach::Certain) && !is_open && !words.iter().any(is_named) {
                let error = Error::new(format!(
                    "nothing in the repository names the hosts '{}'",
                    words.join(",")
                ))
                .at(pattern.origin());
                let error =
                    error.hint("only a node of that type, environment or name runs this play");
                unnamed.push(error.suggest(&words.concat(), self.names.iter().map(String::as_str)));
            }
        }
        // Where no play is known to run, each is meant for some node that the check has not been told of.
        if !world.node.by_flags && !reaches.contains(&Reach::Certain) {
            return vec![Reach::Certain; plays.len()];
        }
        for error in unnamed {
            findings.add(Severity::Warning, error);
        }
        reaches
    }

    /// What the play's own groups set, and the names that other groups and hosts may set otherwise.
    pub fn variables_for(&self, play: &Play) -> (Map, HashSet<String>) {
        let words = play
            .keyword(Keyword::Hosts)
            .map(words_of)
            .unwrap_or_default();
        let mut own = Map::new();
        let mut varying = HashSet::new();
        for (name, vars) in &self.variables {
            if words == [name.as_str()] {
                own.update(vars);
            } else {
                varying.extend(vars.keys().map(|name| name.text().into_owned()));
            }
        }
        varying.retain(|name| !own.contains_key(name.as_str()));
        (own, varying)
    }
}
