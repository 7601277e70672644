//! `haler apply`.

use std::path::PathBuf;

use super::pull::anchored;
use super::run_flags::RunFlags;
use crate::agent;
use crate::check::Listing;
use crate::report::{self, Console, Document, EventFile, Observer, Summary, Transcript, exit};
use crate::run::{self, Memory, Options};
use crate::system::{Command, Host, interrupt};
use crate::value::Result;

/// Apply playbooks from a local folder, as ansible-playbook does
#[derive(clap::Args)]
#[command(
    version,
    after_help = "Example:\n  haler apply site.yml --node-type web --env prod --check --diff"
)]
pub struct Apply {
    #[arg(required = true, value_name = "PLAYBOOK")]
    playbooks: Vec<PathBuf>,
    /// Change nothing, and say what would change
    #[arg(short = 'C', long)]
    check: bool,
    /// Run tasks as another user, unless they say otherwise
    #[arg(short = 'b', long = "become")]
    escalate: bool,
    /// That user [default: root]
    #[arg(long, value_name = "NAME")]
    become_user: Option<String>,
    /// How to become that user: sudo, su, runuser or doas
    #[arg(long, value_name = "METHOD")]
    become_method: Option<String>,
    /// How many hosts over ssh run side by side [default: 5]
    #[arg(short, long, value_name = "COUNT")]
    forks: Option<usize>,
    /// Run notified handlers also on a host that has failed
    #[arg(long)]
    force_handlers: bool,
    /// Start with no cached facts
    #[arg(long)]
    flush_cache: bool,
    /// Skip all that comes before the task of this name
    #[arg(long, value_name = "NAME")]
    start_at_task: Option<String>,
    /// Read the playbooks, and run nothing
    #[arg(long)]
    syntax_check: bool,
    /// List each play's hosts, and run nothing
    #[arg(long)]
    list_hosts: bool,
    /// List each play's tasks, and run nothing
    #[arg(long)]
    list_tasks: bool,
    /// List each play's tags, and run nothing
    #[arg(long)]
    list_tags: bool,
    /// Print nothing when nothing changed
    #[arg(long)]
    quiet: bool,
    /// Write the results here: as JUnit XML to a .xml file, as a page to a .html file, else as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    pub flags: RunFlags,
}

struct Forgetful;

impl Memory for Forgetful {}

impl Apply {
    pub fn run(self) -> Result<u8> {
        let options = Options {
            check: self.check,
            escalate: self.escalate,
            become_user: self.become_user,
            become_method: self.become_method,
            forks: self.forks,
            force_handlers: self.force_handlers,
            flush_cache: self.flush_cache,
            start_at_task: self.start_at_task,
            ..self.flags.options(std::env::current_dir()?, self.playbooks)
        };
        if self.syntax_check || self.list_hosts || self.list_tasks || self.list_tags {
            report::print(
                &Listing {
                    hosts: self.list_hosts,
                    tasks: self.list_tasks,
                    tags: self.list_tags,
                }
                .of(options)?,
            );
            return Ok(exit::OK);
        }
        let console = Console::new(self.quiet);
        let events = self
            .flags
            .events
            .as_deref()
            .map(EventFile::open)
            .transpose()?;
        let transcript = Transcript::default();
        let path = self.report.map(anchored);
        let observers: Vec<&dyn Observer> = [&console as &dyn Observer]
            .into_iter()
            .chain(events.as_ref().map(|file| file as _))
            .chain(path.as_ref().map(|_| &transcript as _))
            .collect();
        let started = jiff::Timestamp::now();
        let identity = (options.node_type.clone(), options.env.clone());
        let summary = match run::prepare(options) {
            Ok(prepared) => {
                interrupt::arm(None);
                prepared.run(&observers, &Forgetful)
            }
            Err(error) => Summary {
                error: Some(error),
                ..Summary::default()
            },
        };
        if let Some(error) = &summary.error {
            report::error(error);
        }
        if let Some(path) = path {
            let node = agent::node_name();
            let message = summary
                .error
                .as_ref()
                .map(|error| report::scrub(&report::describe(error)).into_owned());
            let about = serde_json::json!({
                "command": if self.check { "apply --check" } else { "apply" }, "node": node, "node_type": identity.0, "env": identity.1,
                "exit_code": exit::of_summary(&summary), "started": format!("{started:.0}"), "message": message,
                "seconds": started.duration_until(jiff::Timestamp::now()).as_millis() as f64 / 1000.0,
            });
            let document = Document {
                summary: about,
                entries: transcript.entries(&node),
                warnings: report::warnings_from(0),
            };
            agent::write_report(&path, &document)
                .unwrap_or_else(|error| report::warn(&error.to_string()));
        }
        if let Some(reboot) = &summary.reboot {
            Host::local().probe(Command::of(reboot))?.checked()?;
        }
        Ok(exit::of_summary(&summary))
    }
}
