//! `--report`: a run or a check as JSON, as JUnit XML, or as one page that needs nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::{Value, json};

use super::Entry;

/// Worst first.
const STATUSES: [&str; 9] = [
    "failed",
    "unreachable",
    "error",
    "warning",
    "changed",
    "ignored",
    "note",
    "ok",
    "skipped",
];

/// What the page says about the run, from these keys of the summary.
const FACTS: [(&str, &str); 10] = [
    ("outcome", "Outcome"),
    ("exit_code", "Exit code"),
    ("node_type", "Node type"),
    ("env", "Environment"),
    ("url", "Source"),
    ("ref", "Ref"),
    ("commit", "Commit"),
    ("started", "Started"),
    ("seconds", "Seconds"),
    ("message", "Message"),
];

pub struct Document {
    /// An object with at least `command`, `node` and `exit_code`.
    pub summary: Value,
    pub entries: Vec<Entry>,
    pub warnings: Vec<String>,
}

/// Text for XML and HTML. XML 1.0 has no way to write most control characters.
fn escaped(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter {
            '&' | '<' | '>' | '"' | '\'' => out.push_str(&format!("&#{};", letter as u32)),
            '\n' | '\t' => out.push(letter),
            '\0'..='\x1f' | '\u{fffe}' | '\u{ffff}' => out.push(char::REPLACEMENT_CHARACTER),
            _ => out.push(letter),
        }
    }
    out
}

fn count<'e>(entries: impl IntoIterator<Item = &'e Entry>, status: &str) -> usize {
    entries
        .into_iter()
        .filter(|entry| entry.status == status)
        .count()
}

impl Document {
    /// In the form that the file's name asks for: `.xml`, `.html`, or else JSON.
    pub fn for_file(&self, path: &Path) -> String {
        match path.extension().and_then(|ending| ending.to_str()) {
            Some("xml") => self.junit(),
            Some("html" | "htm") => self.page(),
            _ => format!("{:#}\n", self.to_json()),
        }
    }

    pub fn to_json(&self) -> Value {
        let mut json = self.summary.clone();
        json["results"] = json!(self.entries);
        if !self.warnings.is_empty() {
            json["warnings"] = json!(self.warnings);
        }
        json
    }

    /// Escaped; empty when the summary does not have it.
    fn fact(&self, key: &str) -> String {
        match &self.summary[key] {
            Value::Null => String::new(),
            Value::String(text) => escaped(text),
            other => other.to_string(),
        }
    }

    fn succeeded(&self) -> bool {
        self.summary["exit_code"] == 0
    }

    fn junit(&self) -> String {
        // A run that failed outside any task must not pass for an empty success.
        let message = self.summary["message"].as_str().unwrap_or_default().into();
        let whole = Entry {
            name: "haler".into(),
            status: "error".into(),
            message,
            ..Entry::default()
        };
        let unexplained = !self.succeeded() && !self.entries.iter().any(Entry::is_failure);
        let entries: Vec<_> = self
            .entries
            .iter()
            .chain(unexplained.then_some(&whole))
            .collect();
        let case = |entry: &&Entry| {
            let verdict = match &*entry.status {
                "skipped" => "<skipped/>".into(),
                status if entry.is_failure() => {
                    format!(
                        "<failure message=\"{status}\">{}</failure>",
                        escaped(&entry.message)
                    )
                }
                "ok" => String::new(),
                status => {
                    format!(
                        "<system-out>{status}\n{}{}</system-out>",
                        escaped(&entry.message),
                        escaped(&entry.diff)
                    )
                }
            };
            let name = escaped(&entry.name);
            let place = escaped(&entry.place);
            format!(
                "    <testcase name=\"{name}\" classname=\"{place}\" time=\"{}\">{verdict}</testcase>\n",
                entry.seconds
            )
        };
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"haler {}\" hostname=\"{}\" \
             tests=\"{}\" failures=\"{}\" errors=\"0\" skipped=\"{}\" time=\"{}\">\n{}  </testsuite>\n</testsuites>\n",
            self.fact("command"),
            self.fact("node"),
            entries.len(),
            entries.iter().filter(|entry| entry.is_failure()).count(),
            count(&self.entries, "skipped"),
            self.summary["seconds"].as_f64().unwrap_or(0.0),
            entries.iter().map(case).collect::<String>(),
        )
    }

    fn page(&self) -> String {
        let title = format!("haler {} on {}", self.fact("command"), self.fact("node"));
        let (class, verdict) = if self.succeeded() {
            ("ok", "Passed")
        } else {
            ("failed", "Failed")
        };
        let statuses: Vec<_> = STATUSES
            .into_iter()
            .filter(|status| count(&self.entries, status) > 0)
            .collect();
        let facts = FACTS.iter().filter(|(key, _)| !self.fact(key).is_empty());
        let facts: String = facts
            .map(|(key, label)| format!("<dt>{label}</dt><dd>{}</dd>\n", self.fact(key)))
            .collect();
        let warnings = self
            .warnings
            .iter()
            .map(|warning| format!("<dt>Warning</dt><dd>{}</dd>\n", escaped(warning)));
        let facts = facts + &warnings.collect::<String>();
        let total = |status: &&str| {
            format!(
                "<a class=\"{status}\" href=\"#{status}\"><b>{}</b> {status}</a>\n",
                count(&self.entries, status)
            )
        };
        let (failures, others): (Vec<_>, Vec<_>) = statuses
            .iter()
            .partition(|status| STATUSES[..3].contains(status));
        let sections = |statuses: Vec<&&str>| {
            statuses
                .into_iter()
                .map(|status| self.section(status))
                .collect::<String>()
        };
        format!(
            "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<meta name=\"viewport\" content=\"width=device-width\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <title>{title}</title>\n<style>\n{}</style>\n<h1>{title} <span class=\"{class}\">{verdict}</span></h1>\n\
             <dl>\n{facts}</dl>\n<nav>\n{}</nav>\n{}{}{}</html>\n",
            include_str!("page.css"),
            statuses.iter().map(total).collect::<String>(),
            sections(failures),
            self.by_tag(&statuses),
            sections(others),
        )
    }

    fn by_tag(&self, statuses: &[&str]) -> String {
        let mut tags: BTreeMap<&str, Vec<&Entry>> = BTreeMap::new();
        for entry in &self.entries {
            for tag in entry.tags.iter().collect::<BTreeSet<_>>() {
                tags.entry(tag).or_default().push(entry);
            }
        }
        let mut rows: Vec<_> = tags.into_iter().collect();
        rows.sort_by_key(|(_, entries)| {
            STATUSES
                .iter()
                .position(|status| entries.iter().any(|entry| entry.status == *status))
        });
        let row = |(tag, entries): &(&str, Vec<&Entry>)| {
            let cell = |status: &&str| match count(entries.iter().copied(), status) {
                0 => "<td></td>".into(),
                some => format!("<td class=\"{status}\">{some}</td>"),
            };
            format!(
                "<tr><th>{}</th>{}</tr>\n",
                escaped(tag),
                statuses.iter().map(cell).collect::<String>()
            )
        };
        let heads: String = statuses
            .iter()
            .map(|status| format!("<td>{status}</td>"))
            .collect();
        match rows.iter().map(row).collect::<String>() {
            rows if rows.is_empty() => rows,
            rows => format!(
                "<h2>Controls by tag</h2>\n<table class=\"tags\">\n<thead><tr><th>Tag</th>{heads}</tr></thead>\n{rows}</table>\n"
            ),
        }
    }

    fn section(&self, status: &str) -> String {
        let block = |text: String| {
            if text.is_empty() {
                text
            } else {
                format!("<pre>{text}</pre>")
            }
        };
        let diff_line = |line: &str| match line.as_bytes() {
            [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] => escaped(line),
            [b'+', ..] => format!("<ins>{}</ins>", escaped(line)),
            [b'-', ..] => format!("<del>{}</del>", escaped(line)),
            _ => escaped(line),
        };
        let article = |entry: &Entry| {
            let about = [
                &entry.place,
                &entry.module,
                &entry.host,
                &entry.tags.join(", "),
            ]
            .map(|text| escaped(text));
            let about: Vec<_> = about.into_iter().filter(|text| !text.is_empty()).collect();
            let message = block(escaped(&entry.message));
            let diff = block(entry.diff.split_inclusive('\n').map(diff_line).collect());
            format!(
                "<article class=\"{status}\"><h3>{}</h3><small>{}</small>{message}{diff}</article>\n",
                escaped(&entry.name),
                about.join(" · ")
            )
        };
        let articles: String = self
            .entries
            .iter()
            .filter(|entry| entry.status == status)
            .map(article)
            .collect();
        format!(
            "<h2 id=\"{status}\">{}{}</h2>\n{articles}",
            status[..1].to_uppercase(),
            &status[1..]
        )
    }
}
