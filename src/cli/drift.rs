//! `haler drift`.

use super::replay_flags::ReplayFlags;
use crate::agent::{self, Drifted};
use crate::report::{Console, Observer, print};
use crate::value::Result;

/// Show what differs from the applied revision, and what has been changed by hand; exits 3 if anything has
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  haler drift\n  haler drift --accept")]
pub struct Drift {
    /// Take the unmanaged changes as intended, and report them no more
    #[arg(long)]
    accept: bool,
    /// Also show the diffs of files that other users cannot read
    #[arg(long)]
    diff: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: ReplayFlags,
}

impl Drift {
    pub fn run(self) -> Result<u8> {
        let drift = agent::Drift {
            accept: self.accept,
            shows_private_files: self.diff,
            keys: self.flags.keys(),
        };
        let console = Console::new(true);
        let silence = Vec::new();
        let observer: &dyn Observer = if self.json { &silence } else { &console };
        let (record, found) = self.flags.within(observer, |frame| drift.run(frame))?;
        match found {
            _ if self.json => {
                let mut json = record.to_json();
                json["drift"] = serde_json::json!(found);
                print(&format!("{json:#}"));
            }
            Some(found) if record.succeeded() && !self.flags.session.quiet => {
                show(&found);
                print("No drift");
            }
            Some(found) if !record.succeeded() => show(&found),
            _ => {}
        }
        Ok(record.exit_code)
    }
}

fn show(found: &Drifted) {
    let list = |title: &str, lines: &[String]| {
        if !lines.is_empty() {
            print(&format!("{title}:\n  {}", lines.join("\n  ")));
        }
    };
    // A file's name is anybody's text.
    let lines = |differences: &[agent::Difference]| -> Vec<_> {
        let plain = |text: &str| text.replace(char::is_control, "?");
        differences
            .iter()
            .map(|difference| format!("{:<8} {}", difference.change, plain(&difference.subject)))
            .collect()
    };
    list(
        "Managed drift, which the next pull corrects",
        &found.managed,
    );
    list(
        "Unmanaged drift, which `haler drift --accept` takes as intended",
        &lines(&found.unmanaged),
    );
    list("Accepted", &lines(&found.accepted));
    list("Unknown without the network", &found.unknown);
}
