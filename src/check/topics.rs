//! Whether each `notify` has a handler.

use super::Findings;
use super::inspection::Tasks;
use crate::playbook::{Keyword, Task};
use crate::value::{Error, Value};

pub(super) fn may_answer(handler: &Task, topic: &str) -> bool {
    let listened = handler
        .own(Keyword::Listen)
        .into_iter()
        .flat_map(Value::one_or_many);
    let is_like = |name: &Value| {
        name.is_lazy()
            && glob::Pattern::new(&wildcards(&name.text()))
                .is_ok_and(|pattern| pattern.matches(topic))
    };
    is_like(&handler.name)
        || listened
            .chain([&handler.name])
            .any(|own| handler.answers_to(&own.text(), topic))
}

pub(super) fn check(tasks: &Tasks, findings: &mut Findings) {
    let handlers: Vec<_> = tasks
        .values()
        .map(|(task, _)| task)
        .filter(|task| task.is_handler)
        .collect();
    let names: Vec<_> = handlers.iter().map(|handler| handler.name.text()).collect();
    for (task, reach) in tasks.values() {
        for topic in task
            .frame
            .gathered(Keyword::Notify)
            .into_iter()
            .filter(|topic| !topic.is_lazy())
        {
            if !handlers
                .iter()
                .any(|handler| may_answer(handler, &topic.text()))
            {
                let error = Error::new(format!(
                    "no handler is named '{}', or listens to it",
                    topic.text()
                ))
                .at(topic.origin());
                let error = error.hint("add it to the play's or the role's handlers");
                findings.mistake(
                    *reach,
                    error.suggest(&topic.text(), names.iter().map(|name| &**name)),
                );
            }
        }
    }
}

/// A template as a pattern, with `*` for each expression.
pub(super) fn wildcards(template: &str) -> String {
    let literal = |(index, part): (usize, &str)| {
        glob::Pattern::escape(if index == 0 {
            part
        } else {
            part.split_once("}}").map_or("", |(_, after)| after)
        })
    };
    template
        .split("{{")
        .enumerate()
        .map(literal)
        .collect::<Vec<_>>()
        .join("*")
        .replace("**", "*")
}
