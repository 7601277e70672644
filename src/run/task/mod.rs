//! One task on one host. It is given all that it needs, changes none of the run's state, and reports what came of it.

mod execution;
mod invocation;
mod journal;
mod looping;
mod registered_diff;

use std::collections::HashSet;
use std::path::PathBuf;

use execution::Execution;
use parking_lot::Mutex;
use tracing::field::Empty;

use crate::inventory::HostId;
use crate::module::Effect;
use crate::playbook::{Keyword, Task};
use crate::report::{Observer, Status};
use crate::run::item_result::{Inclusion, ItemResult};
use crate::run::memory::{HandlerId, Memory, TaskRecord, TaskStart};
use crate::run::project::World;
use crate::run::scope::PlayState;
use crate::run::target::Connections;
use crate::value::{Error, Map, Value};
use crate::vars::Learned;

/// What all tasks of a play may use. The memory outlives the rest, and so may a task's record.
pub struct Services<'a, 'memory> {
    pub world: &'a World,
    pub play: &'a PlayState,
    pub connections: &'a Connections,
    /// The files that this run has written from a secret.
    pub secret_paths: &'a Mutex<HashSet<PathBuf>>,
    pub observer: &'a dyn Observer,
    pub memory: &'memory dyn Memory,
}

#[derive(Clone, Copy)]
pub struct TaskRequest<'a> {
    pub task: &'a Task,
    /// As it is shown.
    pub name: &'a str,
    pub host: HostId,
    /// A `rescue` around the task would catch its failure.
    pub is_rescuable: bool,
    /// Finds the handlers that the memory must store for these topics.
    pub handlers: &'a dyn Fn(&[String]) -> Vec<HandlerId>,
}

pub struct TaskReport<'memory> {
    pub host: HostId,
    pub status: Status,
    pub changed: bool,
    pub ignored: bool,
    pub error: Option<Error>,
    pub result: Value,
    pub registered: Map,
    /// Each with the host that it is for, when that is a delegate.
    pub effects: Vec<(Option<HostId>, Effect)>,
    pub inclusions: Vec<Inclusion>,
    /// What a change notifies.
    pub topics: Vec<String>,
    pub record: Box<dyn TaskRecord + 'memory>,
}

/// Takes the task through its loop, its conditions and its retries.
pub fn execute<'memory>(
    services: &Services<'_, 'memory>,
    request: TaskRequest,
) -> TaskReport<'memory> {
    let host = services.world.inventory.name(request.host);
    let at = request.task.origin;
    let span =
        tracing::info_span!("task", name = %request.name, %host, %at, status = Empty).entered();
    let record = begin(services, request);
    let Concluded {
        whole,
        result,
        registered,
        effects,
        inclusions,
    } = Execution::new(services, request, &*record).run();
    let status = whole.status();
    span.record("status", tracing::field::debug(status));
    let ItemResult {
        changed,
        ignored,
        error,
        topics,
        ..
    } = whole;
    TaskReport {
        host: request.host,
        status,
        changed,
        ignored,
        error,
        result,
        registered,
        effects,
        inclusions,
        topics,
        record,
    }
}

/// Reports a result that the runner has come to on the task's behalf, and gives it as `register` would have it.
pub fn report(services: &Services, request: TaskRequest, mut result: ItemResult) -> Value {
    let record = begin(services, request);
    Execution::new(services, request, &*record).report(&mut result, None);
    result.value().into()
}

fn begin<'memory>(
    services: &Services<'_, 'memory>,
    request: TaskRequest,
) -> Box<dyn TaskRecord + 'memory> {
    let TaskRequest { task, name, .. } = request;
    let has_changed_when = task.own(Keyword::ChangedWhen).is_some();
    services.memory.begin(TaskStart {
        name,
        origin: task.origin,
        is_handler: task.is_handler,
        has_changed_when,
    })
}

/// What an [`Execution`] comes to.
struct Concluded {
    whole: ItemResult,
    result: Value,
    registered: Map,
    effects: Vec<(Option<HostId>, Effect)>,
    inclusions: Vec<Inclusion>,
}

/// Takes in the effects that concern one host's variables.
pub fn learn(learned: &mut Learned, effect: &Effect, merge: bool) {
    match effect {
        Effect::Facts(facts) => learned.add_facts(facts),
        Effect::IncludeVars(vars) => learned.include(vars, merge),
        Effect::SetVars { vars, cacheable } => {
            learned.set(vars);
            if *cacheable {
                learned.add_facts(vars);
            }
        }
        Effect::AddHost { .. } | Effect::JoinGroup { .. } | Effect::Reboot(_) => {}
    }
}
