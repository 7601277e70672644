//! The node's status as a text file for node_exporter.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::{Outcome, Record, Status};

struct Page<'a> {
    text: String,
    /// Instances share a collector, so each series says whose it is.
    instance: &'a str,
}

impl Page<'_> {
    /// One sample for each set of labels.
    fn gauges<'l>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Vec<(&'l str, &'l str)>, f64)>,
    ) {
        let _ = write!(
            self.text,
            "# HELP haler_{name} {help}\n# TYPE haler_{name} gauge\n"
        );
        for (labels, value) in samples {
            let label = |(name, text): (&str, &str)| {
                format!(
                    "{name}=\"{}\"",
                    text.replace('\\', r"\\")
                        .replace('"', "\\\"")
                        .replace('\n', r"\n")
                )
            };
            let labels: Vec<_> = [label(("agent", self.instance))]
                .into_iter()
                .chain(labels.into_iter().map(label))
                .collect();
            let _ = writeln!(self.text, "haler_{name}{{{}}} {value}", labels.join(","));
        }
    }

    fn gauge(&mut self, name: &str, help: &str, value: impl Into<f64>) {
        self.gauges(name, help, [(Vec::new(), value.into())]);
    }
}

/// `identity` is the node's type and environment. `fallback` is the run to describe if history has none.
pub fn render(
    status: &Status,
    fallback: &Record,
    instance: Option<&str>,
    identity: [&str; 2],
) -> String {
    let mut page = Page {
        text: String::new(),
        instance: instance.unwrap_or("default"),
    };
    let last = status.last.as_ref().unwrap_or(fallback);
    let seconds = |time: Option<jiff::Timestamp>| time.map_or(0.0, |time| time.as_second() as f64);
    let (commit, name) = status.applied.as_ref().map_or(("", None), |applied| {
        (&*applied.commit, applied.short_name())
    });
    let info = vec![
        ("version", env!("CARGO_PKG_VERSION")),
        ("commit", commit),
        ("ref", name.unwrap_or_default()),
        ("node_type", identity[0]),
        ("env", identity[1]),
    ];
    page.gauges(
        "info",
        "The revision in force, and who the node is.",
        [(info, 1.0)],
    );
    page.gauge(
        "last_run_timestamp_seconds",
        "When the last run started.",
        seconds(Some(last.started)),
    );
    page.gauge(
        "last_success_timestamp_seconds",
        "When the node last converged on the revision asked for; 0 for never.",
        seconds(status.last_success),
    );
    page.gauge(
        "last_run_duration_seconds",
        "How long the last run took.",
        last.seconds,
    );
    page.gauge(
        "last_run_exit_code",
        "The exit code of the last run.",
        last.exit_code,
    );
    page.gauges(
        "last_run_outcome",
        "What became of the last run.",
        [(vec![("outcome", &*last.outcome.to_string())], 1.0)],
    );
    let counts = last.tasks.named();
    page.gauges(
        "last_run_tasks",
        "The tasks of the last run, as in its recap.",
        counts.map(|(status, count)| (vec![("status", status)], count.into())),
    );
    page.gauge(
        "stale",
        "1 if the revision asked for could not be used, and an older one ran.",
        last.stale,
    );
    page.gauge(
        "refused",
        "1 if the revision asked for failed verification.",
        last.outcome == Outcome::Refused || last.exit_code == crate::report::exit::REFUSED,
    );
    page.gauge(
        "paused",
        "1 while runs are paused.",
        status.paused.is_some(),
    );
    page.gauge(
        "held",
        "1 while a commit that was undone is held back.",
        status.held.is_some(),
    );
    page.gauge(
        "cut_off",
        "1 if the source did not answer after the last run.",
        last.is_cut_off,
    );
    let suspects = status
        .held
        .as_ref()
        .map_or(&last.suspects, |hold| &hold.suspects);
    page.gauge(
        "severed",
        "1 while a release that cut the node off from its source is undone.",
        !suspects.is_empty(),
    );
    page.gauges(
        "lifeline_suspect",
        "Each task that cut the node off from its source, and was undone.",
        BTreeSet::from_iter(suspects)
            .into_iter()
            .map(|task| (vec![("task", task.as_str())], 1.0)),
    );
    page.gauge(
        "pending_handlers",
        "Handlers that were notified and have not run.",
        status.pending_handlers.len() as f64,
    );
    page.gauge(
        "flapping_tasks",
        "Tasks that changed on each of the last three runs of one commit.",
        status.flapping.len() as f64,
    );
    page.gauge(
        "last_drift_timestamp_seconds",
        "When haler drift last came to an answer; 0 for never.",
        seconds(status.drift.as_ref().map(|drift| drift.started)),
    );
    // A pull that succeeds corrects what was managed.
    let is_corrected = status.last_success > status.drift.as_ref().map(|drift| drift.started);
    let found = |kind: &str| {
        if kind == "managed" && is_corrected {
            return 0.0;
        }
        status
            .drift
            .as_ref()
            .and_then(|drift| drift.findings.get(kind))
            .map_or(0.0, |count| *count as f64)
    };
    page.gauges(
        "drift",
        "What haler drift last found.",
        ["managed", "unmanaged", "unknown"].map(|kind| (vec![("kind", kind)], found(kind))),
    );
    page.text
}
