//! Reading the one setting that a program changes, so that an undo can tell whether anyone has changed it since.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::change::stored_command::StoredCommand;
use crate::system::{Algorithm, Command, Host, Output};
use crate::value::{Error, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    source: Source,
    /// A regular expression. Only its matches count, and of each only the groups, if it has any.
    pattern: Option<String>,
    /// All that counts is whether there is anything.
    pub(super) is_yes_or_no: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Source {
    File(PathBuf),
    Output(StoredCommand),
    Success(StoredCommand),
}

impl Probe {
    /// A file's text. A missing file reads as empty.
    pub fn file(path: impl Into<PathBuf>) -> Probe {
        Probe {
            source: Source::File(path.into()),
            pattern: None,
            is_yes_or_no: false,
        }
    }

    /// What a program prints, whatever its exit code.
    pub fn output(command: Command) -> Probe {
        Probe {
            source: Source::Output(command.untranslated().into()),
            pattern: None,
            is_yes_or_no: false,
        }
    }

    /// Whether a program exits with 0.
    pub fn success(command: Command) -> Probe {
        Probe {
            source: Source::Success(command.into()),
            pattern: None,
            is_yes_or_no: true,
        }
    }

    /// One field, counted from 0, of a name's row in `/etc/passwd`, `/etc/shadow` or `/etc/group`.
    pub fn field(table: &str, name: &str, index: usize) -> Probe {
        Probe::file(table).matching(
            &format!(r"^{{}}:(?:[^:\n]*:){{{}}}([^:\n]*)", index - 1),
            &[name],
        )
    }

    /// Narrows the reading to what `pattern` matches. `^` and `$` hold at each line, and each `{}` stands for the
    /// next of `texts`, taken literally.
    pub fn matching(self, pattern: &str, texts: &[&str]) -> Probe {
        let mut filled = String::from("(?m)");
        let mut texts = texts.iter();
        for piece in pattern.split("{}") {
            filled += piece;
            filled += &texts
                .next()
                .map(|text| fancy_regex::escape(text))
                .unwrap_or_default();
        }
        Probe {
            pattern: Some(filled),
            ..self
        }
    }

    /// Like [`Probe::matching`], where all that counts is whether there is a match.
    pub fn has(self, pattern: &str, texts: &[&str]) -> Probe {
        Probe {
            is_yes_or_no: true,
            ..self.matching(pattern, texts)
        }
    }

    pub(super) fn anchor(&mut self, host: &Host) {
        match &mut self.source {
            Source::File(path) => *path = host.absolute(&*path),
            Source::Output(command) | Source::Success(command) => command.anchor(host),
        }
    }

    /// A digest of the setting, since its text may be a password's hash.
    pub(super) fn read(
        &self,
        host: &Host,
        run: &dyn Fn(Command) -> Result<Output>,
    ) -> Result<String> {
        let mut text = match &self.source {
            Source::File(path) => host.read_text(path)?.unwrap_or_default(),
            Source::Output(command) => run(command.command_on(host))?.out(),
            Source::Success(command) if run(command.command_on(host))?.succeeded() => "yes".into(),
            Source::Success(_) => String::new(),
        };
        if let Some(pattern) = &self.pattern {
            text = matches(pattern, &text)
                .map_err(|cause| Error::new(format!("cannot read a setting: {cause}")))?;
        }
        if self.is_yes_or_no && !text.is_empty() {
            text = "yes".into();
        }
        Ok(Probe::digest(&text))
    }

    pub(super) fn digest(reading: &str) -> String {
        Algorithm::Sha256.of(reading.as_bytes())[..32].into()
    }
}

/// A line for each match.
fn matches(pattern: &str, text: &str) -> Result<String, fancy_regex::Error> {
    let mut found = String::new();
    for groups in fancy_regex::Regex::new(pattern)?.captures_iter(text) {
        let groups = groups?;
        for group in groups.iter().skip(usize::from(groups.len() > 1)).flatten() {
            found += group.as_str();
            found += " ";
        }
        found += "\n";
    }
    Ok(found)
}
