//! `haler check`.

use std::path::{Path, PathBuf};

use super::run_flags::NodeFlags;
use super::source_flags::AccessFlags;
use crate::agent;
use crate::check::{self, Findings, Severity};
use crate::report::{self, Document, Entry, exit};
use crate::run::Options;
use crate::source::dependencies::{self, Installed, REQUIREMENT_FILES};
use crate::source::{Address, Source};
use crate::system::Host;
use crate::value::{Error, ErrorKind, Origin, Result};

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
            playbooks_in(&directory)?
        } else {
            self.playbooks
        };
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
        let mut findings = check::check(Options {
            ansible_python: self.ansible_python,
            roles_path: installed.roles,
            collections_path: installed.collections,
            ..self.node.options(directory.clone(), playbooks)
        })?;
        if !self.fetch_requirements {
            check_requirements(&directory, &mut findings);
        }
        for (severity, finding) in findings.iter() {
            let place =
                finding
                    .origin
                    .to_string()
                    .replacen(&format!("{}/", directory.display()), "", 1);
            let hint = finding
                .hint
                .as_ref()
                .map(|hint| format!("\n  hint: {hint}"))
                .unwrap_or_default();
            report::print(&format!(
                "{place}: {}: {finding}{hint}",
                format!("{severity:?}").to_lowercase()
            ));
        }
        let [errors, warnings, notes] =
            [Severity::Error, Severity::Warning, Severity::Note].map(|kind| {
                findings
                    .iter()
                    .filter(|(severity, _)| *severity == kind)
                    .count()
            });
        report::print(&format!(
            "errors={errors} warnings={warnings} notes={notes}"
        ));
        let code = if errors > 0 {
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

/// They are told by their text, so that one which does not parse is found too.
fn playbooks_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let host = Host::local();
    let play = crate::template::regex(
        r"(?m)\A(?:\ufeff|\s|#.*|---)*[-\[][\s\S]*?\b(?:hosts|import_playbook)\W?\s*:",
    )?;
    let is_playbook = |path: &PathBuf| {
        path.extension()
            .is_some_and(|extension| extension == "yml" || extension == "yaml")
            && matches!(host.read_text(folder.join(path)), Ok(Some(text)) if play.is_match(&text).unwrap_or(false))
    };
    let playbooks: Vec<PathBuf> = host
        .list(folder)?
        .iter()
        .map(|entry| entry.path().to_owned())
        .filter(is_playbook)
        .collect();
    let none = || {
        Error::of(
            ErrorKind::NothingToRun,
            format!("there is no playbook in {}", folder.display()),
        )
        .hint("name one, or change to the repository's folder")
    };
    if playbooks.is_empty() {
        Err(none())
    } else {
        Ok(playbooks)
    }
}
