//! `haler vars`.

use std::path::Path;

use super::run_flags::NodeFlags;
use super::settings::ConfigFlags;
use crate::report::{self, exit};
use crate::run::{Options, World};
use crate::value::{Error, ErrorKind, Grade, Map, Result, Value, json};
use crate::{agent, map};

/// What makes a folder a repository's.
const LANDMARKS: [&str; 4] = ["secrets/top.yml", "group_vars", "host_vars", "ansible.cfg"];

/// Show the variables that a node gets before any play, and from which file
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  haler vars\n  haler vars db_password --node-type db --env prod --identity admin.key --reveal\n\n\
    It reads the repository in this folder; elsewhere, the one that this node last applied."
)]
pub struct Vars {
    /// One variable [default: all]
    name: Option<String>,
    /// Print secrets too
    #[arg(long)]
    reveal: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: NodeFlags,
    #[command(flatten)]
    config: ConfigFlags,
}

impl Vars {
    pub fn run(self) -> Result<u8> {
        let options = self.options()?;
        let mut world = World::new(options.clone())?;
        let playbook = options
            .playbooks
            .first()
            .map(|playbook| options.directory.join(playbook));
        world.enter(
            playbook
                .as_deref()
                .and_then(Path::parent)
                .unwrap_or(&options.directory),
        );
        let view = world.host_view(world.node_host());
        let mut definitions = view.layers()?.flattened();
        let unopened = world.project.files.unopened();
        let shown = |path: &Path| {
            path.strip_prefix(&options.directory)
                .unwrap_or(path)
                .display()
                .to_string()
        };
        for path in &unopened {
            report::warn(&format!(
                "no key opens {}, so its variables are not shown",
                shown(path)
            ));
        }
        if let Some(name) = &self.name {
            let known: Vec<_> = definitions
                .keys()
                .map(|name| name.text().into_owned())
                .collect();
            let missing = || {
                Error::new(format!("this node has no variable '{name}'"))
                    .hint("`haler vars` lists them; those of plays and roles exist only in a run")
                    .suggest(name, known.iter().map(String::as_str))
            };
            definitions = map! { name => definitions.take(name).ok_or_else(missing)? };
        }
        definitions.sort_by(|a, _, b, _| a.text().cmp(&b.text()));
        let style = json::Style {
            unicode: true,
            ..json::Style::default()
        };
        let mut all = Map::new();
        let mut text = String::new();
        for (name, definition) in definitions {
            // One that needs facts or a play is shown as it was written.
            let value = match view.templar().resolve(&definition) {
                Err(error) if self.reveal && error.is(ErrorKind::Secret) => return Err(error),
                resolved => resolved.unwrap_or_else(|_| definition.clone()),
            };
            let grade = value.grade().map(|grade| {
                if grade == Grade::Credential {
                    "credential"
                } else {
                    "setting"
                }
            });
            let value = if self.reveal { value } else { value.masked() };
            let origin = definition.origin();
            let place = origin.path().map_or("the command line".into(), |path| {
                format!("{}:{}", shown(path), origin.line)
            });
            let note = grade.map(|grade| format!(", {grade}")).unwrap_or_default();
            text += &format!(
                "{}: {}  # {place}{note}\n",
                name.text(),
                style.write(&value)
            );
            all.set(
                name,
                map! { "value" => value, "from" => place, "grade" => grade },
            );
        }
        let text = if self.json {
            json::Style {
                indent: Some(2),
                ..style
            }
            .write(&Value::from(all))
                + "\n"
        } else {
            text
        };
        report::print_unmasked(
            if self.reveal {
                text.as_str().into()
            } else {
                report::scrub(&text)
            }
            .as_bytes(),
        );
        Ok(exit::OK)
    }

    fn options(&self) -> Result<Options> {
        let here = std::env::current_dir()?;
        let is_repository = LANDMARKS.iter().any(|name| here.join(name).exists());
        let applied = if is_repository {
            None
        } else {
            agent::applied_options(&self.config.folder()?)?
        };
        let given = self.node.options(here, Vec::new());
        let options = applied.map_or(given.clone(), |applied| Options {
            node_type: given.node_type.or(applied.node_type),
            env: given.env.or(applied.env),
            extra_vars: [applied.extra_vars, given.extra_vars].concat(),
            keys: super::pull::given_keys(&self.node.keys).unwrap_or(applied.keys),
            ..applied
        });
        Ok(Options {
            pull: true,
            without_keys: !self.reveal,
            ..options
        })
    }
}
