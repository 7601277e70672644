//! Which tasks `--tags` and `--skip-tags` select.

use super::PlayState;
use crate::playbook::{Keyword, Task};
use crate::run::project::{Options, World};
use crate::value::Result;

impl PlayState {
    /// The task's own tags, and those that it inherits.
    pub fn tags(&self, world: &World, task: &Task) -> Result<Vec<String>> {
        let mut tags = Vec::new();
        for written in task.frame.gathered(Keyword::Tags) {
            let rendered = if written.is_lazy() {
                self.view_at(world, None, &task.frame, task.origin)
                    .render(written)
            } else {
                Ok(written.clone())
            };
            match rendered {
                Ok(rendered) => rendered.masked().each_leaf(&mut |tag| {
                    tags.extend(tag.text().split(',').map(|tag| tag.trim().to_owned()))
                }),
                Err(_) if world.options.runs_every_task() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(tags)
    }
}

impl Options {
    pub(crate) fn selects(&self, tags: &[String]) -> bool {
        let has = |tag: &str| tags.iter().any(|own| own == tag);
        let names = |wanted: &str| has(wanted) || (wanted == "untagged" && tags.is_empty());
        let chosen = |wanted: &str| {
            names(wanted)
                || (!has("never") && (wanted == "all" || (wanted == "tagged" && !tags.is_empty())))
        };
        let skipped = |unwanted: &str| {
            names(unwanted)
                || (unwanted == "all" && !has("always"))
                || (unwanted == "tagged" && !tags.is_empty())
        };
        let is_chosen = has("always")
            || if self.tags.is_empty() {
                chosen("all")
            } else {
                self.tags.iter().any(|tag| chosen(tag))
            };
        is_chosen && !self.skip_tags.iter().any(|tag| skipped(tag))
    }

    pub(crate) fn runs_every_task(&self) -> bool {
        self.tags.is_empty() && self.skip_tags.is_empty() && self.start_at_task.is_none()
    }
}
