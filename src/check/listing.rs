//! `--syntax-check`, `--list-hosts`, `--list-tasks` and `--list-tags`, in Ansible's layout.

use std::collections::BTreeSet;

use crate::playbook::{Keyword, Step};
use crate::run::scope::PlayState;
use crate::run::{Options, Prepared, World};
use crate::value::{Result, Value};

/// With nothing to list, only the playbooks are named.
pub struct Listing {
    pub hosts: bool,
    pub tasks: bool,
    pub tags: bool,
}

impl Listing {
    pub fn of(&self, options: Options) -> Result<String> {
        let mut lines = Vec::new();
        for playbook in &options.playbooks {
            let Prepared { mut world, plays } = Prepared::sound(Options {
                playbooks: vec![playbook.clone()],
                ..options.clone()
            })?;
            lines.push(format!("\nplaybook: {}", playbook.display()));
            for (number, play) in (1..).zip(&plays) {
                world.enter(&play.folder);
                lines.extend(self.play(&world, &PlayState::new(&world, play)?, number)?);
            }
        }
        Ok(lines.join("\n"))
    }

    fn play(&self, world: &World, stage: &PlayState, number: usize) -> Result<Vec<String>> {
        let play = &stage.play;
        let mut tasks = Vec::new();
        for steps in &play.sections {
            Step::each_task(steps, &mut |task| tasks.push(task.clone()));
        }
        if !(self.hosts || self.tasks || self.tags) {
            return play
                .sections
                .iter()
                .try_for_each(|steps| stage.find_modules(world, steps))
                .map(|()| Vec::new());
        }
        let joined = |tags: &BTreeSet<String>, comma| {
            Vec::from_iter(tags.iter().map(String::as_str)).join(comma)
        };
        let patterns = play
            .keyword(Keyword::Hosts)
            .map_or(&[][..], Value::one_or_many);
        let play_tags = play
            .frame
            .gathered(Keyword::Tags)
            .iter()
            .map(|tag| tag.text().into_owned())
            .collect();
        let hosts = patterns
            .iter()
            .map(Value::text)
            .collect::<Vec<_>>()
            .join(",");
        let mut lines = vec![format!(
            "\n  play #{number} ({hosts}): {}\tTAGS: [{}]",
            stage.name,
            joined(&play_tags, ",")
        )];
        if self.hosts {
            let hosts = stage.select(world, true)?;
            lines.push(format!(
                "    pattern: {}\n    hosts ({}):",
                Value::from(patterns.to_vec()).repr(),
                hosts.len()
            ));
            lines.extend(
                hosts
                    .iter()
                    .map(|&host| format!("      {}", world.inventory.name(host))),
            );
        }
        lines.extend(self.tasks.then(|| "    tasks:".into()));
        let mut all_tags = BTreeSet::new();
        for task in tasks {
            let tags = stage.tags(world, &task)?;
            if world.options.selects(&tags) {
                let tags = BTreeSet::from_iter(tags);
                lines.extend(self.tasks.then(|| {
                    format!(
                        "      {}\tTAGS: [{}]",
                        task.title(&task.name.text()),
                        joined(&tags, ", ")
                    )
                }));
                all_tags.extend(tags);
            }
        }
        lines.extend(
            self.tags
                .then(|| format!("      TASK TAGS: [{}]", joined(&all_tags, ", "))),
        );
        Ok(lines)
    }
}
