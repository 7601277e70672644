//! `secrets/top.yml` from both ends: which files a host loads, and which keys a file is encrypted to.
//! One matching serves both, so a node loads exactly what its key opens.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{HostId, Inventory, Node};
use crate::secrets::store::{self, BASE, Grant, Lock, Recipient, Store};
use crate::system::Host;
use crate::value::{Error, Origin, Result};
use crate::vars::{Files, Layers, Level};

pub struct Targeting {
    pub store: Store,
    pub node: Node,
    /// Under `pull` the other hosts get nothing, since the node has no key to theirs.
    pub node_only: bool,
}

/// A host as `top.yml` sees it.
struct Subject<'a> {
    inventory: &'a Inventory,
    host: HostId,
    env: Option<&'a str>,
}

impl Subject<'_> {
    fn matches(&self, pattern: &str) -> Result<bool> {
        Ok(self
            .inventory
            .select(pattern, &mut |_| {})?
            .contains(&self.host))
    }

    fn is_granted(&self, grant: &Grant) -> Result<bool> {
        let in_environment = grant.environment == BASE || self.env == Some(&grant.environment);
        Ok(in_environment
            && self
                .matches(&grant.pattern)
                .map_err(|error| error.at(grant.origin))?)
    }
}

/// An inventory of one node, whose id is 0.
fn alone(node: &Node, groups: &[String]) -> Inventory {
    let mut inventory = Inventory::default();
    inventory.add_node(node);
    for group in groups {
        inventory.join(0, group);
    }
    inventory
}

impl Inventory {
    pub(super) fn add_secrets(
        &self,
        host: HostId,
        files: &Files,
        layers: &mut Layers,
    ) -> Result<()> {
        let Some(Targeting {
            store,
            node,
            node_only,
        }) = &self.targeting
        else {
            return Ok(());
        };
        let is_node = self.is_named_like(host, node);
        if *node_only && !is_node {
            return Ok(());
        }
        let own_env = layers.get("env").map(|env| env.text().into_owned());
        let env = match node.env.as_deref() {
            Some(env) if is_node || !node.by_flags => Some(env),
            _ => own_env.as_deref(),
        };
        // The node has the groups of its type and environment here even when an inventory keeps them from it.
        let groups: Vec<String> = self.groups_of(host).into_iter().map(String::from).collect();
        let as_node = is_node.then(|| alone(node, &groups));
        let subject = as_node.as_ref().map_or(
            Subject {
                inventory: self,
                host,
                env,
            },
            |inventory| Subject {
                inventory,
                host: 0,
                env,
            },
        );
        for grant in &store.grants {
            if subject.is_granted(grant)? {
                layers.add(Level::Secrets, &files.vars(&store.file(grant)?)?);
            }
        }
        Ok(())
    }
}

/// The keys of a store, and what each should open.
pub struct Audience<'a> {
    pub store: &'a Store,
    pub recipients: Vec<Recipient>,
    pub lock: Lock,
}

impl<'a> Audience<'a> {
    pub fn of(store: &'a Store) -> Result<Audience<'a>> {
        Ok(Audience {
            store,
            recipients: store.recipients()?,
            lock: store.lock()?,
        })
    }

    /// The admins, and the nodes that `hosts` names. Without it: those that `top.yml` gives the file to, or
    /// whose `group_vars` or `host_vars` it is in.
    pub fn readers(&self, file: &Path, hosts: Option<&str>) -> Result<Vec<&Recipient>> {
        let relative = self.store.relative(file);
        let name = relative
            .strip_prefix("secrets/")
            .and_then(|name| name.strip_suffix(".yml.age"));
        let mut parts = relative
            .split('/')
            .skip_while(|part| !["group_vars", "host_vars"].contains(part));
        let owner = parts.nth(1).map(|part| {
            part.trim_end_matches(".age")
                .trim_end_matches(".yml")
                .trim_end_matches(".yaml")
        });
        let pattern = hosts
            .or(self
                .lock
                .files
                .get(&relative)
                .and_then(|locked| locked.hosts.as_deref()))
            .or(owner);
        if name.is_none() && pattern.is_none() {
            return Err(
                Error::new(format!("nothing says which nodes {relative} is for"))
                    .hint("name them with --for PATTERN"),
            );
        }
        let is_reader = |recipient: &Recipient| {
            let names = recipient
                .name
                .iter()
                .flat_map(|name| [name.clone(), name.split('.').next().unwrap_or(name).into()]);
            let node = Node {
                names: names.collect(),
                node_type: recipient.node_type.clone(),
                env: recipient.env.clone(),
                by_flags: true,
            };
            let subject = Subject {
                inventory: &alone(&node, &recipient.groups),
                host: 0,
                env: node.env.as_deref(),
            };
            let mut grants = self
                .store
                .grants
                .iter()
                .filter(|grant| Some(&*grant.name) == name);
            let is_granted = grants.try_fold(false, |found, grant| {
                subject.is_granted(grant).map(|granted| found || granted)
            })?;
            Ok(recipient.is_admin
                || is_granted
                || pattern.map_or(Ok(false), |pattern| subject.matches(pattern))?)
        };
        self.recipients
            .iter()
            .filter_map(|recipient| {
                is_reader(recipient)
                    .map(|reads| reads.then_some(recipient))
                    .transpose()
            })
            .collect()
    }

    pub fn keys(&self, file: &Path, hosts: Option<&str>) -> Result<BTreeSet<String>> {
        Ok(self
            .readers(file, hosts)?
            .iter()
            .map(|recipient| recipient.key.clone())
            .collect())
    }

    /// The encrypted files of `secrets`, and those elsewhere that the lock lists.
    pub fn files(&self) -> BTreeSet<PathBuf> {
        let listed = self
            .lock
            .files
            .keys()
            .map(|name| self.store.root.join(name));
        listed
            .filter(|path| Host::local().is_file(path))
            .chain(self.store.files(&[".yml.age"]))
            .collect()
    }

    /// Why the file may not be encrypted to exactly its readers.
    pub fn staleness(&self, file: &Path) -> Result<Option<&'static str>> {
        Ok(match self.lock.files.get(&self.store.relative(file)) {
            None => Some("recipients.lock does not list it"),
            Some(locked) if locked.sha256 != store::digest(&Host::local().read(file)?) => {
                Some("it has changed since recipients.lock was written")
            }
            Some(locked) if locked.recipients != self.keys(file, None)? => {
                Some("top.yml or recipients.yml has changed who should read it")
            }
            Some(_) => None,
        })
    }

    /// For `haler check`. It needs no key, but reads the files that one opens.
    pub fn faults(store: &Store, files: &Files) -> Vec<Error> {
        let mut faults = store.plain_files();
        faults.extend(
            store
                .grants
                .iter()
                .filter_map(|grant| store.file(grant).and_then(|file| files.vars(&file)).err()),
        );
        let stale = |audience: &Audience, file: PathBuf| {
            let error = audience.staleness(&file).transpose()?.map_or_else(
                |error| error,
                |why| {
                    Error::new(format!(
                        "the recipients of {} are out of date: {why}",
                        store.relative(&file)
                    ))
                    .hint("run `haler vault rekey`")
                },
            );
            Some(error.at(Origin::of(&file)))
        };
        match Audience::of(store) {
            Ok(audience) => faults.extend(
                audience
                    .files()
                    .into_iter()
                    .filter_map(|file| stale(&audience, file)),
            ),
            Err(error) => faults.push(error),
        }
        faults
    }
}
