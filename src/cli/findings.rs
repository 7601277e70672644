//! What `haler check` prints.

use std::cmp::Reverse;
use std::path::Path;

use indexmap::IndexMap;
use serde_json::json;

use crate::check::{Findings, Severity};

/// Of the findings with one cause, so many are printed with their places.
const PLACES_SHOWN: usize = 3;

fn word(value: impl serde::Serialize) -> String {
    json!(value).as_str().unwrap_or_default().into()
}

pub(super) fn as_json(findings: &Findings, directory: &Path) -> String {
    let all = findings.iter().map(|(severity, finding)| {
        json!({
            "severity": severity,
            "file": finding.origin.path().map(|path| path.strip_prefix(directory).unwrap_or(path).to_string_lossy()),
            "line": finding.origin.line,
            "message": finding.to_string(),
            "hint": finding.hint,
        })
    });
    json!({"verdict": findings.verdict(), "findings": all.collect::<Vec<_>>()}).to_string()
}

pub(super) fn as_text(findings: &Findings, directory: &Path) -> String {
    let mut lines = Vec::new();
    let mut causes: IndexMap<(Severity, String), usize> = IndexMap::new();
    for (severity, finding) in findings.iter() {
        let count = causes.entry((*severity, finding.to_string())).or_default();
        *count += 1;
        if *count <= PLACES_SHOWN {
            let place =
                finding
                    .origin
                    .to_string()
                    .replacen(&format!("{}/", directory.display()), "", 1);
            lines.push(format!("{place}: {}: {finding}", word(severity)));
            lines.extend(finding.hint.iter().map(|hint| format!("  hint: {hint}")));
        }
    }
    causes.sort_by_cached_key(|(severity, _), count| (*severity, Reverse(*count)));
    if !causes.is_empty() {
        lines.push(format!(
            "\nBy cause; up to {PLACES_SHOWN} places of each are above, and --json has all:"
        ));
    }
    lines.extend(
        causes
            .iter()
            .map(|((severity, cause), count)| format!("{count:5}  {:7}  {cause}", word(severity))),
    );
    let count = |wanted| {
        findings
            .iter()
            .filter(|(severity, _)| *severity == wanted)
            .count()
    };
    let [errors, warnings, notes] = [Severity::Error, Severity::Warning, Severity::Note].map(count);
    lines.push(format!(
        "verdict={} errors={errors} warnings={warnings} notes={notes}",
        word(findings.verdict())
    ));
    lines.join("\n")
}
