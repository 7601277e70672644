//! Callback plugins, as one more observer of the run.

use std::sync::Arc;

use crate::map;
use crate::python::{self, Caller, Kind, Plugins};
use crate::report::{self, Event, Observer, TaskResult};
use crate::run::project::World;
use crate::settings::Setting;
use crate::value::{Map, Result, Value};

/// Ansible's own ways to show a run, whose work haler's output does. No Python is started for them.
const ONLY_DISPLAY: &str = "actionable counter_enabled debug default default_without_diff dense diy full_skip json jsonl minimal null \
                            oneline profile_roles profile_tasks selective skippy timer timestamp unixy yaml";

pub(crate) struct Callbacks(Arc<Plugins>);

impl World {
    /// The callbacks that the settings name, but for those that only display.
    pub(crate) fn enabled_callbacks(&self) -> Vec<&str> {
        let settings = &self.project.settings;
        let only_displays = |name: &str| {
            self.project
                .library
                .plugins
                .find_own(Kind::Callback, name)
                .is_none()
                && ONLY_DISPLAY
                    .split_whitespace()
                    .any(|known| name.rsplit('.').next() == Some(known))
        };
        let named = settings
            .list(Setting::CallbacksEnabled, ',')
            .chain(settings.text(Setting::StdoutCallback));
        named.filter(|name| !only_displays(name)).collect()
    }
}

impl Callbacks {
    /// A callback cannot change a result, so one that cannot run is a warning.
    pub fn start(world: &World) -> Option<Callbacks> {
        let plugins = &world.project.library.plugins;
        let options = &world.options;
        // An audit or a rehearsal is no run to tell anyone of.
        if options.audit || options.handlers_only {
            return None;
        }
        let (enabled, missing): (Vec<_>, Vec<_>) = world
            .enabled_callbacks()
            .into_iter()
            .partition(|name| plugins.may_have(Kind::Callback, name));
        for name in missing {
            report::warn(&format!(
                "the callback {name} is not found, and does not run; if it is a collection's, `haler lock` pins that"
            ));
        }
        let found: Vec<_> = plugins
            .own(Kind::Callback)
            .into_iter()
            .map(|found| found.name)
            .collect();
        let first = enabled
            .first()
            .copied()
            .or(found.first().map(String::as_str))?;
        let what = format!("the callback {first}");
        let flags = map! { "check" => options.check, "diff" => options.diff, "verbosity" => u32::from(options.verbosity) };
        let playbook = options
            .playbooks
            .first()
            .map(|playbook| options.directory.join(playbook));
        let callbacks = Callbacks(plugins.clone());
        let request = map! { "enabled" => enabled, "found" => found, "playbook" => playbook, "flags" => flags };
        callbacks
            .tell(&what, "start_callbacks", request)
            .then_some(callbacks)
    }

    fn tell(&self, what: &str, function: &str, request: Map) -> bool {
        self.0
            .call(what, function, request, self)
            .inspect_err(|error| report::warn(&format!("callbacks have failed: {error}")))
            .is_ok()
    }
}

impl Caller for Callbacks {
    fn answer(&self, question: &str, _: &Value) -> Result<Value> {
        python::unanswered(question)
    }
}

fn ended(result: &TaskResult, is_item: bool) -> Map {
    map! {
        "host" => &result.host,
        "status" => format!("{:?}", result.status).to_lowercase(),
        "values" => result.returned.clone().unwrap_or_default(),
        "tags" => result.tags.clone(),
        "is_item" => is_item,
        "is_ignored" => result.ignored,
    }
}

impl Observer for Callbacks {
    fn notice(&self, event: &Event) {
        let (function, request) = match event {
            Event::PlayStarted { name } => ("play_started", map! { "name" => *name }),
            Event::TaskStarted {
                name,
                is_handler,
                module,
                origin,
            } => {
                let place = format!(
                    "{}:{}",
                    origin.path().unwrap_or("".as_ref()).display(),
                    origin.line
                );
                (
                    "task_started",
                    map! { "name" => *name, "module" => *module, "place" => place, "is_handler" => *is_handler },
                )
            }
            Event::Item(result, _) => ("task_ended", ended(result, true)),
            Event::Result(result) => ("task_ended", ended(result, false)),
            Event::Finished(summary) => {
                let hosts = summary
                    .hosts
                    .iter()
                    .map(|(host, counts)| (host, counts.named().into_iter().collect::<Map>()));
                ("run_ended", map! { "hosts" => hosts.collect::<Map>() })
            }
            Event::NoHostsMatched | Event::Retrying { .. } | Event::Included { .. } => return,
        };
        self.tell("a callback", function, request);
    }
}
