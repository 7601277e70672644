//! `include_tasks` and `include_role`: reading more steps in the middle of a play.

use indexmap::IndexMap;

use super::runner::Runner;
use crate::inventory::HostId;
use crate::playbook::{Action, Parser, Step, Task};
use crate::report::Event;
use crate::run::item_result::Inclusion;
use crate::run::task::TaskReport;
use crate::value::{ErrorKind, Result, Secrets, Value};

impl Runner<'_> {
    /// The steps that the task has asked for, each with the hosts that asked.
    pub fn load_includes(
        &mut self,
        task: &Task,
        name: &str,
        finished: &[TaskReport],
    ) -> Result<Vec<(Vec<Step>, Vec<HostId>)>> {
        // Hosts that ask for the same thing go through it together. A loop may ask for it more than once.
        let mut wanted: IndexMap<(Value, usize), (&Inclusion, Vec<HostId>)> = IndexMap::new();
        for done in finished {
            let mut repeats = std::collections::HashMap::<Value, usize>::new();
            for inclusion in &done.inclusions {
                let key = Value::from(vec![inclusion.args.clone(), inclusion.locals.clone()]);
                let nth = repeats
                    .entry(key.clone())
                    .and_modify(|nth| *nth += 1)
                    .or_default();
                wanted
                    .entry((key, *nth))
                    .or_insert((inclusion, Vec::new()))
                    .1
                    .push(done.host);
            }
        }
        let mut loaded = Vec::new();
        for (inclusion, hosts) in wanted.into_values() {
            let secrets = Secrets::of(&inclusion.args.clone().into());
            match self
                .load(task, inclusion, &hosts)
                .map_err(|error| secrets.mask_error(error))
            {
                Ok(steps) => loaded.push((steps, hosts)),
                Err(error) if is_fatal(task, inclusion, error.kind) => {
                    return Err(error.with_kind(ErrorKind::Parse).at(task.origin));
                }
                Err(_) if self.world.is_rehearsal(task) => {}
                Err(error) => {
                    for host in self.active(&hosts) {
                        let result = self.report(task, name, host, error.clone().into());
                        self.records[host].counts.ok -= 1;
                        self.fail(task, name, host, &result);
                    }
                }
            }
        }
        Ok(loaded)
    }

    fn load(&mut self, task: &Task, inclusion: &Inclusion, hosts: &[HostId]) -> Result<Vec<Step>> {
        let mut parser = Parser::new(
            &self.world.project,
            &self.world.folder,
            self.stage.layers.clone(),
            task.is_handler,
        );
        let (what, steps) =
            parser.strictly(|parser| parser.include(task, &inclusion.args, &inclusion.locals))?;
        self.stage.find_modules(&self.world, &steps)?;
        self.stage.add_roles(&parser.roles, false);
        self.handlers.add(parser.handlers);
        if !self.world.is_rehearsal(task) {
            let hosts: Vec<&str> = hosts
                .iter()
                .map(|&host| self.world.inventory.name(host))
                .collect();
            let what = Value::from(
                Secrets::of(&inclusion.args.clone().into()).mask(&Value::from(what).text()),
            );
            self.observer.notice(&Event::Included {
                what: &what.text(),
                hosts: &hosts,
                label: inclusion.label.as_deref(),
            });
        }
        Ok(steps)
    }
}

/// A file that is missing fails the host, and `rescue` can catch that. One that does not parse ends the run.
fn is_fatal(task: &Task, inclusion: &Inclusion, kind: ErrorKind) -> bool {
    let rescuable = inclusion.args.get("rescuable").and_then(Value::to_bool);
    matches!(kind, ErrorKind::Parse | ErrorKind::Secret)
        || (matches!(task.action, Action::IncludeRole) && rescuable == Some(false))
}
