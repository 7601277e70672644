//! `haler check`.

use std::path::{Path, PathBuf};

use super::run_flags::NodeFlags;
use crate::agent;
use crate::report::{self, Document, Entry, exit};
use crate::run::{self, Options, Severity};
use crate::system::Host;
use crate::value::{Error, ErrorKind, Result};

/// List all that would stop a repository from running, and run nothing
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  haler check site.yml\n\nIt exits with 4 when it finds an error, and with 0 for warnings and notes alone."
)]
pub struct Check {
    /// [default: each playbook in this folder]
    #[arg(value_name = "PLAYBOOK")]
    playbooks: Vec<PathBuf>,
    /// A Python with ansible-core, whose collections count as installed
    #[arg(long, value_name = "FILE")]
    ansible_python: Option<PathBuf>,
    /// Write the findings here: as JUnit XML to a .xml file, as a page to a .html file, else as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    node: NodeFlags,
}

impl Check {
    pub fn run(self) -> Result<u8> {
        let directory = std::env::current_dir()?;
        let playbooks = if self.playbooks.is_empty() { playbooks_in(&directory)? } else { self.playbooks };
        let findings = run::check(Options {
            ansible_python: self.ansible_python,
            ..self.node.options(directory.clone(), playbooks)
        })?;
        for (severity, finding) in findings.iter() {
            let place = finding.origin.to_string().replacen(&format!("{}/", directory.display()), "", 1);
            let hint = finding.hint.as_ref().map(|hint| format!("\n  hint: {hint}")).unwrap_or_default();
            report::print(&format!("{place}: {}: {finding}{hint}", format!("{severity:?}").to_lowercase()));
        }
        let [errors, warnings, notes] = [Severity::Error, Severity::Warning, Severity::Note]
            .map(|kind| findings.iter().filter(|(severity, _)| *severity == kind).count());
        report::print(&format!("errors={errors} warnings={warnings} notes={notes}"));
        let code = if errors > 0 { exit::UNREADABLE_OR_UNREACHABLE } else { exit::OK };
        if let Some(path) = self.report {
            let entry = |(severity, finding): &(Severity, Error)| Entry {
                name: report::scrub(&finding.to_string()).into(),
                status: format!("{severity:?}").to_lowercase(),
                place: Entry::place_of(finding.origin),
                message: report::scrub(finding.hint.as_deref().unwrap_or_default()).into(),
                ..Entry::default()
            };
            let summary = serde_json::json!({"command": "check", "node": agent::node_name(), "exit_code": code, "started": jiff::Timestamp::now()});
            agent::write_report(
                &directory.join(path),
                &Document { summary, entries: findings.iter().map(entry).collect() },
            )?;
        }
        Ok(code)
    }
}

/// They are told by their text, so that one which does not parse is found too.
fn playbooks_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let host = Host::local();
    let play = crate::template::regex(r"(?m)\A(?:\ufeff|\s|#.*|---)*[-\[][\s\S]*?\b(?:hosts|import_playbook)\W?\s*:")?;
    let is_playbook = |path: &PathBuf| {
        path.extension().is_some_and(|extension| extension == "yml" || extension == "yaml")
            && matches!(host.read_text(folder.join(path)), Ok(Some(text)) if play.is_match(&text).unwrap_or(false))
    };
    let playbooks: Vec<PathBuf> =
        host.list(folder)?.iter().map(|entry| entry.path().to_owned()).filter(is_playbook).collect();
    let none = || {
        Error::of(ErrorKind::NothingToRun, format!("there is no playbook in {}", folder.display()))
            .hint("name one, or change to the repository's folder")
    };
    if playbooks.is_empty() { Err(none()) } else { Ok(playbooks) }
}
