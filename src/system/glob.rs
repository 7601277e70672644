//! Shell patterns over a host's files.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use super::Host;

impl Host {
    /// The paths that match, sorted. As in a shell, a wildcard passes over hidden names.
    pub fn glob(&self, pattern: impl AsRef<Path>) -> Vec<PathBuf> {
        let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
        let mut found = vec![PathBuf::new()];
        for part in pattern.as_ref() {
            let wildcard = part.to_str().filter(|part| part.contains(['*', '?', '[']));
            let Some(wildcard) = wildcard.and_then(|part| Pattern::new(&part.replace("**", "*")).ok()) else {
                found.iter_mut().for_each(|path| path.push(part));
                continue;
            };
            let matches = |folder: &PathBuf| {
                let entries = self.list(folder.join(".")).unwrap_or_default().into_iter();
                let entries = entries.filter(|entry| wildcard.matches_path_with(entry.path(), options));
                entries.map(|entry| folder.join(entry.path())).collect::<Vec<_>>()
            };
            found = found.iter().flat_map(matches).collect();
        }
        found.retain(|path| matches!(self.lstat(path), Ok(Some(_))));
        found
    }
}
