//! `haler status` and `haler history`.

use super::settings::ConfigFlags;
use crate::agent::{self, Record};
use crate::report::{exit, print};
use crate::value::Result;

/// Show the last run, the revision in force, and whatever needs attention
#[derive(clap::Args)]
#[command(after_help = "Example:\n  haler status --json")]
pub struct Status {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: ConfigFlags,
}

/// List past runs, oldest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  haler history --last 10")]
pub struct History {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    /// Only this many of the newest
    #[arg(short = 'n', long, value_name = "COUNT")]
    last: Option<usize>,
    #[command(flatten)]
    config: ConfigFlags,
}

fn findings(record: &Record) -> String {
    let counts: Vec<_> = record
        .findings
        .iter()
        .map(|(what, count)| format!("{count} {}", what.replace('_', " ")))
        .collect();
    counts.join(", ")
}

impl Status {
    pub fn run(self) -> Result<u8> {
        let folder = self.config.folder()?;
        let status = agent::Status::read(&folder)?;
        if self.json {
            print(&format!("{:#}", status.to_json()));
            return Ok(exit::OK);
        }
        let line = |name: &str, text: Option<String>| {
            text.iter()
                .for_each(|text| print(&format!("{name:<13} {text}")))
        };
        match &status.last {
            None => print(&format!(
                "No run has been recorded in {}",
                folder.path().display()
            )),
            Some(last) => {
                let Record {
                    command,
                    outcome,
                    exit_code,
                    started,
                    seconds,
                    tasks,
                    ..
                } = last;
                let result = if last.succeeded() { "ok" } else { "failed" };
                line(
                    "Result",
                    Some(format!("{result}: {outcome}, exit code {exit_code}")),
                );
                line(
                    "Last run",
                    Some(format!("{command} at {started:.0}, {seconds} s")),
                );
                line(
                    "Tasks",
                    Some(format!(
                        "ok={} changed={} failed={}",
                        tasks.ok, tasks.changed, tasks.failed
                    )),
                );
                line("Message", last.message.clone());
                line("Source", last.url.clone());
                line("Rejected", last.rejected.clone());
                for task in &last.suspects {
                    line("Suspect", Some(task.clone()));
                }
            }
        }
        let stale = if status.last.is_some_and(|last| last.stale) {
            ", the last good one"
        } else {
            ""
        };
        line(
            "Revision",
            status.applied.map(|revision| format!("{revision}{stale}")),
        );
        line(
            "Last success",
            status.last_success.map(|time| format!("{time:.0}")),
        );
        line(
            "Running",
            status.running.map(|run| {
                format!(
                    "{}, process {}, since {:.0}",
                    run.command, run.pid, run.started
                )
            }),
        );
        line("Paused", status.paused.map(|pause| pause.to_string()));
        line("Held back", status.held.map(|hold| hold.to_string()));
        line(
            "Drift",
            status
                .drift
                .map(|drift| format!("{} at {:.0}", findings(&drift), drift.started)),
        );
        for handler in status.pending_handlers {
            line(
                "Pending",
                Some(format!(
                    "handler '{}' of play '{}'",
                    handler.name, handler.play
                )),
            );
        }
        for task in status.flapping {
            line("Flapping", Some(task));
        }
        Ok(exit::OK)
    }
}

impl History {
    pub fn run(self) -> Result<u8> {
        let records = agent::History(&self.config.folder()?).records()?;
        let records = &records[records
            .len()
            .saturating_sub(self.last.unwrap_or(usize::MAX))..];
        if self.json {
            print(&format!(
                "{:#}",
                records
                    .iter()
                    .map(Record::to_json)
                    .collect::<serde_json::Value>()
            ));
            return Ok(exit::OK);
        }
        print(
            "STARTED               COMMAND   OUTCOME         EXIT  COMMIT      CHANGED  SECONDS  DETAIL",
        );
        for record in records {
            let Record {
                command,
                outcome,
                exit_code,
                seconds,
                ..
            } = record;
            let commit = record.commit.as_deref().unwrap_or("-");
            let changed = record.tasks.changed;
            let detail = [
                record.name.clone(),
                Some(findings(record)),
                record.message.clone(),
            ]
            .into_iter()
            .flatten();
            let detail = detail
                .filter(|part| !part.is_empty())
                .collect::<Vec<_>>()
                .join("; ")
                .replace('\n', " ");
            let line = format!(
                "{:.0}  {command:<8}  {outcome:<14}  {exit_code:>4}  {commit:<10.10}  {changed:>7}  {seconds:>7.2}  {detail}",
                record.started
            );
            print(line.trim_end());
        }
        Ok(exit::OK)
    }
}
