//! `haler check`.

use std::path::{Path, PathBuf};

use super::findings::{as_json, as_text};
use super::run_flags::NodeFlags;
use super::source_flags::AccessFlags;
use crate::agent;
use crate::check::{self, Assumptions, Findings, Severity, System, Verdict};
use crate::report::{self, Document, Entry, exit};
use crate::run::Options;
use crate::source::dependencies::{self, Installed, LOCK_FILE, Lock, REQUIREMENT_FILES};
use crate::source::{Address, Source};
use crate::system::Host;
use crate::value::{Error, ErrorKind, Origin, Result};

/// List all that would stop a repository from running, and run nothing
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  haler check site.yml\n\nIt exits with 4 when it finds an error, and with 0 for warnings and notes alone."
)]
pub struct Check {
    /// [default: each playbook in this folder, or else in those below it]
    #[arg(value_name = "PLAYBOOK")]
    playbooks: Vec<PathBuf>,
    /// A Python with ansible-core, whose collections count as installed
    #[arg(long, value_name = "FILE")]
    ansible_python: Option<PathBuf>,
    /// Write the findings here: as JUnit XML to a .xml file, as a page to a .html file, else as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Print one JSON object, with the verdict and all findings
    #[arg(long)]
    json: bool,
    /// The node's system, for working out conditions [default: debian and ubuntu]
    #[arg(long, value_name = "NAME")]
    system: Vec<System>,
    /// First fetch the roles and collections of requirements.yml, into a temporary folder
    #[arg(long)]
    fetch_requirements: bool,
    #[command(flatten)]
    access: AccessFlags,
    #[command(flatten)]
    node: NodeFlags,
}

impl Check {
    pub fn run(self) -> Result<u8> {
        let directory = std::env::current_dir()?;
        let playbooks = if self.playbooks.is_empty() {
            match check::playbooks_in(&directory, 1)? {
                top if top.is_empty() => check::playbooks_in(&directory, 3)?,
                top => top,
            }
        } else {
            self.playbooks
        };
        if playbooks.is_empty() {
            let message = format!("there is no playbook in {}", directory.display());
            return Err(Error::of(ErrorKind::NothingToRun, message)
                .hint("name one, or change to the repository's folder"));
        }
        let scratch = self
            .fetch_requirements
            .then(super::lock::begin)
            .transpose()?;
        let installed = scratch
            .as_ref()
            .map_or(Ok(Installed::default()), |scratch| {
                let source = Source::new(
                    Address::parse(".")?,
                    self.access.access(None),
                    scratch.path(),
                );
                dependencies::install(&source, &directory, scratch.path(), &Default::default())
            })?;
        let lock = Lock::read(&directory.join(LOCK_FILE))
            .ok()
            .flatten()
            .unwrap_or_default();
        let assumptions = Assumptions {
            systems: self.system,
            locked: if self.fetch_requirements {
                Vec::new()
            } else {
                lock.provided()
            },
        };
        let options = Options {
            ansible_python: self.ansible_python,
            ..installed.into_options(self.node.options(directory.clone(), playbooks))
        };
        let mut findings = check::check(options, &assumptions)?;
        if !self.fetch_requirements {
            check_requirements(&directory, &mut findings);
        }
        report::print(&if self.json {
            as_json(&findings, &directory)
        } else {
            as_text(&findings, &directory)
        });
        let code = if findings.verdict() == Verdict::Blocked {
            exit::UNREADABLE_OR_UNREACHABLE
        } else {
            exit::OK
        };
        if let Some(path) = self.report {
            let entry = |(severity, finding): &(Severity, Error)| Entry {
                name: report::scrub(&finding.to_string()).into(),
                status: format!("{severity:?}").to_lowercase(),
                place: Entry::place_of(finding.origin, &Host::local().identity().directory),
                message: report::scrub(finding.hint.as_deref().unwrap_or_default()).into(),
                ..Entry::default()
            };
            let summary = serde_json::json!({"command": "check", "node": agent::node_name(), "exit_code": code, "started": jiff::Timestamp::now()});
            agent::write_report(
                &directory.join(path),
                &Document {
                    summary,
                    entries: findings.iter().map(entry).collect(),
                    warnings: Vec::new(),
                },
            )?;
        }
        Ok(code)
    }
}

/// What can be said of the requirements without fetching them.
fn check_requirements(folder: &Path, findings: &mut Findings) {
    let file = REQUIREMENT_FILES
        .iter()
        .map(|name| folder.join(name))
        .find(|file| Host::local().exists(file));
    let Some(place) = file.map(|file| Origin::of(&file)) else {
        return;
    };
    let has_errors = findings
        .iter()
        .any(|(severity, _)| *severity == Severity::Error);
    let (severity, finding) = match dependencies::are_required(folder) {
        Ok(true) if has_errors => (
            Severity::Note,
            Error::new(
                "these requirements were not fetched, so what they provide counts as missing",
            )
            .hint("pass --fetch-requirements"),
        ),
        Ok(_) => return,
        Err(error) if error.is(ErrorKind::Refused) => (Severity::Error, error),
        // Only `pull` reads the file, and it can be told not to.
        Err(error) => (Severity::Warning, error),
    };
    findings.add(
        severity,
        if finding.origin.is_known() {
            finding
        } else {
            finding.at(place)
        },
    );
}
