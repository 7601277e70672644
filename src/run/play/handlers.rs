//! Handlers: who is notified, and running them.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use indexmap::IndexSet;

use super::runner::Runner;
use crate::inventory::HostId;
use crate::playbook::{Keyword, Task};
use crate::report;
use crate::run::memory::HandlerId;
use crate::run::task::TaskReport;
use crate::settings::Setting;
use crate::value::{Error, Result, Value};

pub(super) struct Handlers {
    /// In the order in which they run, each with its name once that has been rendered.
    all: Vec<(Arc<Task>, OnceLock<String>)>,
    /// What tasks have notified. It is looked up at the flush, when a later include may have added handlers.
    topics: HashMap<HostId, IndexSet<String>>,
    due: HashMap<HostId, BTreeSet<usize>>,
    /// The handlers by each name and topic that is written out. Those whose names are templates are under `None`.
    by_word: HashMap<Option<String>, Vec<usize>>,
    /// For each handler, the first of its list.
    list_starts: Vec<usize>,
}

impl Handlers {
    pub fn new(handlers: Vec<Arc<Task>>) -> Handlers {
        let mut all = Handlers {
            all: Vec::new(),
            topics: HashMap::new(),
            due: HashMap::new(),
            by_word: HashMap::new(),
            list_starts: Vec::new(),
        };
        all.add(handlers);
        all
    }

    pub fn add(&mut self, handlers: Vec<Arc<Task>>) {
        let list = |handler: &Task| handler.frame.parent.as_ref().map(Arc::as_ptr);
        for handler in handlers {
            let index = self.all.len();
            let is_same_list = self
                .all
                .last()
                .is_some_and(|(last, _)| list(last) == list(&handler));
            self.list_starts.push(if is_same_list {
                self.list_starts[index - 1]
            } else {
                index
            });
            let topics = handler
                .own(Keyword::Listen)
                .into_iter()
                .flat_map(Value::one_or_many)
                .map(|topic| Some(topic.text().into()));
            for word in
                topics.chain([(!handler.name.is_lazy()).then(|| handler.name.text().into())])
            {
                self.by_word.entry(word).or_default().push(index);
            }
            self.all.push((handler, OnceLock::new()));
        }
    }

    /// Where names are the same, a later list of handlers beats an earlier one, but within a list the first wins.
    fn by_precedence(&self, indexes: impl Iterator<Item = usize>) -> Vec<usize> {
        let mut indexes = Vec::from_iter(indexes);
        indexes.sort_by_key(|&index| (std::cmp::Reverse(self.list_starts[index]), index));
        indexes.dedup();
        indexes
    }

    /// Those that may answer to the topic, which may have a role's name before it.
    fn candidates(&self, topic: &str) -> Vec<usize> {
        let bare = topic.split_once(" : ").map(|(_, name)| name);
        let words = [Some(topic), bare]
            .into_iter()
            .flatten()
            .map(|word| Some(word.to_owned()))
            .chain([None]);
        self.by_precedence(
            words
                .filter_map(|word| self.by_word.get(&word))
                .flatten()
                .copied(),
        )
    }
}

impl Runner<'_> {
    /// `None` for a handler with no name, or with one that cannot be rendered without a host.
    fn handler_name(&self, index: usize) -> Option<&str> {
        let (handler, name) = &self.handlers.all[index];
        if name.get().is_none() && handler.is_named {
            match self.view(handler, None).render(&handler.name) {
                Ok(rendered) => drop(name.set(rendered.text().into_owned())),
                Err(_) if handler.own(Keyword::Listen).is_some() => {}
                Err(error) => report::warn(&format!(
                    "Handler '{}' is unusable: it has no listen topic, and its name cannot be rendered: {error}",
                    handler.name.text()
                )),
            }
        }
        name.get().map(String::as_str)
    }

    /// The handler that has the topic as its name, and all that listen to it.
    pub fn handlers_for(&self, topic: &str) -> Vec<usize> {
        let all = &self.handlers.all;
        let order = self.handlers.candidates(topic);
        let named = order.iter().copied().find(|&index| {
            self.handler_name(index)
                .is_some_and(|name| all[index].0.answers_to(name, topic))
        });
        let listens = |&index: &usize| {
            all[index].0.own(Keyword::Listen).is_some_and(|topics| {
                topics
                    .one_or_many()
                    .iter()
                    .any(|own| all[index].0.answers_to(&own.text(), topic))
            })
        };
        // A role that is used twice brings its handlers twice.
        let mut seen = IndexSet::new();
        let is_new =
            |&index: &usize| seen.insert(self.handler_name(index).ok_or(all[index].0.origin));
        named
            .into_iter()
            .chain(order.into_iter().filter(listens).filter(is_new))
            .collect()
    }

    pub fn handler_id(&self, index: usize) -> HandlerId {
        let handler = &self.handlers.all[index].0;
        let topics = || {
            handler
                .own(Keyword::Listen)
                .map(Value::text)
                .unwrap_or_default()
        };
        // The name as it was written: the rendered one may hold a secret, or change between runs.
        let name = if handler.is_named {
            handler.name.text().into_owned()
        } else {
            format!("{} on {}", handler.name.text(), topics())
        };
        HandlerId {
            play: self.stage.key.clone(),
            role: handler.frame.role().map(|role| role.files.full_name()),
            name,
        }
    }

    pub fn handler_ids(&self, topics: &[String]) -> Vec<HandlerId> {
        topics
            .iter()
            .flat_map(|topic| self.handlers_for(topic))
            .map(|index| self.handler_id(index))
            .collect()
    }

    /// Whether the memory is told about this host's handlers.
    pub fn remembers(&self, host: HostId) -> bool {
        !self.world.options.check && self.world.is_node(host)
    }

    pub fn notify(&mut self, task: &Task, done: &TaskReport) -> Result<()> {
        let host = done.host;
        let topics = if done.changed { &done.topics[..] } else { &[] };
        for topic in topics {
            let handlers = self.handlers_for(topic);
            if handlers.is_empty() {
                self.missing_handler(topic, task, host)?;
            } else if task.is_handler {
                self.handlers.due.entry(host).or_default().extend(handlers);
            } else {
                self.handlers
                    .topics
                    .entry(host)
                    .or_default()
                    .insert(topic.clone());
            }
        }
        if self.remembers(host) {
            done.record.settle_handlers(&self.handler_ids(topics))?;
            // A handler left over from an earlier run is due where it would have been then.
            if self.pending.has_any() {
                let handlers = done
                    .topics
                    .iter()
                    .flat_map(|topic| self.handlers_for(topic));
                self.make_due(
                    host,
                    handlers
                        .filter(|&index| self.pending.has(&self.handler_id(index)))
                        .collect(),
                );
            }
        }
        Ok(())
    }

    /// Makes due what is still left over from an earlier run, at the play's last flush.
    pub fn notify_pending(&mut self, hosts: &[HostId], skipped_all: bool) {
        let node = if skipped_all {
            None
        } else {
            self.active(hosts)
                .into_iter()
                .find(|&host| self.remembers(host))
        };
        if node.is_none() || !self.world.options.runs_every_task() {
            self.pending.passed_over(&self.stage.key);
        }
        if let Some(node) = node
            && self.pending.has_any()
        {
            let by_id: HashMap<_, _> = self
                .handlers
                .by_precedence(0..self.handlers.all.len())
                .into_iter()
                .rev()
                .map(|index| (self.handler_id(index), index))
                .collect();
            self.make_due(
                node,
                by_id
                    .into_iter()
                    .filter(|(id, _)| self.pending.has(id))
                    .map(|(_, index)| index)
                    .collect(),
            );
        }
    }

    fn make_due(&mut self, host: HostId, handlers: Vec<usize>) {
        self.handlers.due.entry(host).or_default().extend(handlers);
    }

    fn missing_handler(&self, topic: &str, task: &Task, host: HostId) -> Result<()> {
        // A topic that may have been made from a secret is shown as it was written.
        let is_plain = matches!(self.view(task, Some(host)).keyword(Keyword::Notify), Ok(Some(topics)) if !topics.is_secret());
        let topic = match task.frame.inherited(Keyword::Notify).next() {
            Some(written) if !is_plain => written.masked().text().into_owned(),
            _ => topic.into(),
        };
        let topic = topic.as_str();
        let message = format!(
            "The requested handler '{topic}' was not found in either the main handlers list nor in the listening handlers list"
        );
        if !self
            .world
            .project
            .settings
            .is_on(Setting::ErrorOnMissingHandler)
        {
            report::warn(&message);
            return Ok(());
        }
        Err(Error::new(message).at(task.origin).suggest(
            topic,
            (0..self.handlers.all.len()).filter_map(|index| self.handler_name(index)),
        ))
    }

    fn run_handler(&mut self, index: usize, handler: &Arc<Task>, hosts: &[HostId]) -> Result<()> {
        let Some(node) = hosts.iter().copied().find(|&host| self.remembers(host)) else {
            return self.task(handler, hosts);
        };
        let id = self.handler_id(index);
        // A handler that was notified just now is always run, and costs no write.
        if self.pending.has(&id) && !self.memory.handler_starts(&id)? {
            report::warn(&format!(
                "the handler '{}' has ended each run that started it, and is taken to be done",
                id.name
            ));
            return self.pending.done(id, self.memory);
        }
        self.task(handler, hosts)?;
        if self.has_stopped(node) {
            self.memory.handler_ended(&id, false)
        } else {
            self.pending.done(id, self.memory)
        }
    }

    pub fn flush_handlers(&mut self, hosts: &[HostId]) -> Result<()> {
        for host in self.active(hosts) {
            let topics = self.handlers.topics.remove(&host).unwrap_or_default();
            self.make_due(
                host,
                topics
                    .iter()
                    .flat_map(|topic| self.handlers_for(topic))
                    .collect(),
            );
        }
        let mut index = 0;
        while let Some(handler) = self
            .handlers
            .all
            .get(index)
            .map(|(handler, _)| handler.clone())
            && self.reboot.is_none()
        {
            let mut notified = self.active(hosts);
            notified.retain(|host| {
                self.handlers
                    .due
                    .get(host)
                    .is_some_and(|due| due.contains(&index))
            });
            if !notified.is_empty() {
                // One that is notified from here on runs again at the next flush.
                for host in notified.iter() {
                    _ = self.handlers.due.entry(*host).or_default().remove(&index);
                }
                self.run_handler(index, &handler, &notified)?;
            }
            index += 1;
        }
        Ok(())
    }
}
