//! What can be taken back of a package manager's work.

use crate::change::PackageManager;
use crate::module::prelude::*;

/// The names of the packages that apt or dnf is about to change.
#[derive(Default)]
pub struct Transaction {
    pub installed: Vec<String>,
    /// Upgraded, downgraded or installed anew.
    pub replaced: Vec<String>,
    pub removed: Vec<String>,
}

impl Transaction {
    pub fn undo(self, manager: PackageManager) -> Undo {
        let none = |names: &[String], why| -> Vec<Reversal> {
            names
                .iter()
                .map(|name| Reversal::none(format!("the package {name}"), why))
                .collect()
        };
        let mut parts = none(&self.replaced, "its change of version has no undo");
        parts.extend(none(&self.removed, "its removal has no undo"));
        if !self.removed.is_empty() {
            // Without the new packages, the node would have neither the old mail server nor the new one.
            parts.extend(none(
                &self.installed,
                "it took the place of another, which cannot be brought back",
            ));
        } else if !self.installed.is_empty() {
            parts.push(Reversal::packages(manager, self.installed));
        }
        Undo::Parts(parts)
    }
}
