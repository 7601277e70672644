//! Telling the fleet's tools about a run. Nothing here changes the run's result.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;

use super::{Record, StateFolder, Status, applied_options, metrics};
use crate::facts::platform::fqdn;
use crate::report::{self, Document, Transcript};
use crate::system::http::{Redirects, Request, Trust};
use crate::system::{Host, interrupt, own};
use crate::value::{Error, Result};

/// How many reports wait for a collector that is down. The oldest go first.
const MOST_SPOOLED: usize = 100;
const MOST_RESULTS_SENT: usize = 100;
const LONGEST_MESSAGE_SENT: usize = 1000;
/// All the sending of one run.
const MOST_WARNINGS: usize = 100;
const SENDING_TIME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Publisher {
    pub metrics_file: Option<PathBuf>,
    pub report_file: Option<PathBuf>,
    pub report_url: Option<String>,
    pub ca_file: Option<PathBuf>,
    /// Where they are not given, those of the pull in force count.
    pub node_type: Option<String>,
    pub env: Option<String>,
    pub transcript: Transcript,
}

/// The name that people know the machine by.
pub fn node_name() -> String {
    let host = Host::local();
    let is_real = |name: &String| !name.is_empty() && !name.starts_with("localhost");
    let machine_id = || {
        host.read_text("/etc/machine-id")
            .ok()
            .flatten()
            .map(|id| id.trim().to_owned())
    };
    let names = [
        fqdn(host, &host.identity().node_name, Duration::from_secs(2)),
        host.identity().node_name.clone(),
    ];
    names
        .into_iter()
        .find(is_real)
        .or_else(machine_id)
        .filter(is_real)
        .unwrap_or_else(|| "unnamed".into())
}

/// The diffs in it may show files that not everyone can read.
pub fn write_report(path: &Path, document: &Document) -> Result<()> {
    write(path, &document.for_file(path), 0o600)
}

fn write(path: &Path, text: &str, mode: u32) -> Result<()> {
    path.parent()
        .map_or(Ok(()), own::make_open_folder)
        .map_err(Error::io("write", path))?;
    own::write(path, text.as_bytes(), mode)
}

impl Publisher {
    /// The same destinations, with none of the tasks' results.
    pub(super) fn without_results(&self) -> Publisher {
        Publisher {
            metrics_file: self.metrics_file.clone(),
            report_file: self.report_file.clone(),
            report_url: self.report_url.clone(),
            ca_file: self.ca_file.clone(),
            node_type: self.node_type.clone(),
            env: self.env.clone(),
            transcript: Transcript::default(),
        }
    }

    pub fn wants_results(&self) -> bool {
        self.report_file.is_some() || self.report_url.is_some()
    }

    pub(super) fn publish(&self, folder: &StateFolder, record: &Record, quiet: bool) {
        if self.metrics_file.is_none() && !self.wants_results() {
            return;
        }
        // A run that was ended is the one most worth telling of.
        interrupt::clear();
        interrupt::arm(Some(SENDING_TIME));
        let applied = applied_options(folder).ok().flatten().unwrap_or_default();
        let identity = [
            self.node_type.clone().or(applied.node_type),
            self.env.clone().or(applied.env),
        ];
        let complain =
            |done: Result<()>| done.unwrap_or_else(|error| report::warn(&error.to_string()));
        if let Some(path) = &self.metrics_file {
            let status = Status::read(folder).unwrap_or_default();
            let names = identity
                .each_ref()
                .map(|name| name.as_deref().unwrap_or_default());
            complain(write(
                path,
                &metrics::render(&status, record, folder.instance.as_deref(), names),
                0o644,
            ));
        }
        if self.wants_results() {
            let node = node_name();
            let mut summary = record.to_json();
            let id = format!("{}-{}", record.started.as_microsecond(), record.pid);
            for (key, value) in [
                ("id", json!(id)),
                ("node", json!(node)),
                ("node_type", json!(identity[0])),
                ("env", json!(identity[1])),
                ("instance", json!(folder.instance)),
            ] {
                summary[key] = value;
            }
            let mut warnings = report::warnings_from(0);
            warnings.truncate(MOST_WARNINGS);
            let document = Document {
                summary,
                entries: self.transcript.entries(&node),
                warnings,
            };
            if let Some(path) = &self.report_file {
                complain(write_report(path, &document));
            }
            // Standard error would be mailed, from each node, for as long as the collector is down.
            if let Some(Err(error)) = self
                .report_url
                .as_ref()
                .map(|url| self.send(url, &folder.file("reports"), &id, document))
                && !quiet
            {
                report::print(&format!("The report waits for the next run: {error}"));
            }
        }
        interrupt::arm(None);
    }

    /// Adds the report to the spool, and sends what is there, oldest first.
    fn send(&self, url: &str, spool: &Path, id: &str, mut document: Document) -> Result<()> {
        document
            .entries
            .retain(|entry| !matches!(&*entry.status, "ok" | "skipped"));
        document.entries.sort_by_key(|entry| !entry.is_failure());
        document.entries.truncate(MOST_RESULTS_SENT);
        for entry in &mut document.entries {
            entry.diff.clear();
            entry
                .message
                .truncate(entry.message.floor_char_boundary(LONGEST_MESSAGE_SENT));
        }
        let body = document.to_json().to_string().into_bytes();
        if own::make_folder(spool)
            .and_then(|()| own::write(&spool.join(format!("{id}.json")), &body, 0o600))
            .is_err()
        {
            // A full disk is worth a report too.
            return self.post(url, body);
        }
        let waiting: Vec<_> = own::list(spool)
            .into_iter()
            .filter(|path| path.extension() == Some("json".as_ref()))
            .collect();
        let (surplus, kept) = waiting.split_at(waiting.len().saturating_sub(MOST_SPOOLED));
        for path in surplus {
            own::remove(path)?;
        }
        kept.iter().try_for_each(|path| {
            self.post(url, Host::local().read(path)?)
                .and_then(|()| own::remove(path))
        })
    }

    fn post(&self, url: &str, body: Vec<u8>) -> Result<()> {
        let request = Request {
            method: "POST".into(),
            body: Some(body),
            timeout: SENDING_TIME / 2,
            trust: self.ca_file.clone().map_or(Trust::System, Trust::SystemAnd),
            eager_login: true,
            redirects: Redirects::None,
            ..Request::get(url).header("Content-Type", "application/json")
        };
        match Host::local().fetch(request)? {
            // It will never take this one, which must not hold up those behind it.
            reply if matches!(reply.head.status, 400 | 413 | 422) => report::warn(&format!(
                "the collector refused a report: {}",
                reply.head.complaint()
            )),
            reply => drop(reply.checked()?),
        }
        Ok(())
    }
}
