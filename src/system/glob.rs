//! Shell patterns over a host's files.

use std::path::{Path, PathBuf};

use glob::Pattern;

use super::Host;

/// A shell pattern in which `*` also matches `/`. One that does not parse stands for itself.
pub struct Wildcard(Result<Pattern, String>);

impl Wildcard {
    pub fn new(pattern: &str) -> Wildcard {
        Wildcard(Pattern::new(&pattern.replace("**", "*")).map_err(|_| pattern.into()))
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0
            .as_ref()
            .map_or_else(|plain| plain == text, |pattern| pattern.matches(text))
    }
}

impl Host {
    /// The paths that match, sorted. As in a shell, a wildcard passes over hidden names.
    pub fn glob(&self, pattern: impl AsRef<Path>) -> Vec<PathBuf> {
        let mut found = vec![PathBuf::new()];
        for part in pattern.as_ref() {
            let Some(part) = part.to_str().filter(|part| part.contains(['*', '?', '['])) else {
                for path in &mut found {
                    path.push(part);
                }
                continue;
            };
            let wildcard = Wildcard::new(part);
            let fits = |name: &str| {
                wildcard.matches(name) && (part.starts_with('.') || !name.starts_with('.'))
            };
            let matches = |folder: &PathBuf| {
                let entries = self.list(folder.join(".")).unwrap_or_default().into_iter();
                let entries = entries.filter(|entry| fits(&entry.path().to_string_lossy()));
                entries
                    .map(|entry| folder.join(entry.path()))
                    .collect::<Vec<_>>()
            };
            found = found.iter().flat_map(matches).collect();
        }
        found.retain(|path| matches!(self.lstat(path), Ok(Some(_))));
        found
    }
}
