//! `register` and `_task`: a task's result as its own conditions, and later tasks, see it.

use crate::map;
use crate::report::Status;
use crate::template::charset;
use crate::value::{Map, Value};

pub(crate) const NO_TRACEBACK: &str = "(traceback unavailable)";

/// How far a task has come on one host.
#[derive(Clone, Copy)]
pub(crate) struct Progress<'a> {
    /// A name, or a mapping of names to expressions.
    pub register: Option<&'a Value>,
    /// The newest result.
    pub latest: Option<&'a Value>,
    /// In a loop: the results before the newest.
    pub earlier: Option<&'a [Value]>,
    /// Once the task has finished: its whole result.
    pub whole: Option<&'a Value>,
}

impl Progress<'_> {
    pub fn var(&self, name: &str) -> Option<Value> {
        let current = self.whole.or(self.latest)?;
        if name == "_task" {
            let so_far = |earlier: &[Value]| {
                map! { "results" => earlier.iter().chain(self.latest).collect::<Value>() }.into()
            };
            let loop_result = self.earlier.map(|earlier| {
                (
                    "loop_result",
                    self.whole.cloned().unwrap_or_else(|| so_far(earlier)),
                )
            });
            let task = map! { "result" => self.latest.unwrap_or(current), "polymorphic_result" => current };
            return Some(
                task.into_iter()
                    .chain(loop_result.map(|(key, value)| (key.into(), value)))
                    .collect::<Map>()
                    .into(),
            );
        }
        let register = self.register?;
        match register.get(name) {
            Some(expression) if expression.as_str().is_some() => {
                Some(expression.excerpt(&format!("{{{{ {} }}}}", expression.text())))
            }
            Some(constant) => Some(constant.clone()),
            None => (register.as_str() == Some(name)).then(|| current.clone()),
        }
    }

    pub fn names(&self) -> Vec<&Value> {
        self.register.map_or_else(Vec::new, |register| {
            register
                .as_map()
                .map_or_else(|| vec![register], |names| names.keys().collect())
        })
    }
}

/// Return values, with the entries that tell the status.
pub(crate) fn result_value(fields: &Map, status: Status, changed: bool) -> Map {
    let mut result = fields.clone().with("changed", changed);
    match status {
        Status::Skipped => result.set("skipped", true),
        Status::Unreachable => result.set("unreachable", true),
        Status::Failed => result.extend(map! { "failed" => true, "exception" => NO_TRACEBACK }),
        Status::Ok | Status::Changed => result.set("failed", false),
    }
    for (text, lines) in [("stdout", "stdout_lines"), ("stderr", "stderr_lines")] {
        if let Some(text) = fields.get(text)
            && !fields.contains_key(lines)
        {
            let whole = charset::escape(text.as_bytes().unwrap_or(text.text().as_bytes()).into())
                .replace("\r\n", "\n");
            let split: Value = whole
                .split_terminator(['\n', '\r'])
                .map(|line| Value::from_bytes(charset::unescape(line.into())))
                .collect();
            result.set(lines, split.marked_like(text));
        }
    }
    result
}
