//! Finding the Python that has Ansible's modules.

use std::path::{Path, PathBuf};

use crate::system::Host;

/// The folder with ansible-core and the collections of the `ansible` package, found without starting Python.
pub(crate) fn site_packages(python: &Path) -> Option<PathBuf> {
    let prefix = glob::Pattern::escape(python.parent()?.parent()?.to_str()?);
    let patterns =
        ["lib", "local/lib"].map(|lib| format!("{prefix}/{lib}/python3*/*-packages/ansible"));
    let found = patterns
        .iter()
        .find_map(|pattern| glob::glob(pattern).ok()?.flatten().next())?;
    found.parent().map(PathBuf::from)
}

/// The interpreter in the first line of the `ansible` on the PATH.
pub(crate) fn python_behind_ansible(host: &Host) -> Option<PathBuf> {
    let start = host.read_range(host.which("ansible")?, 0, 512).ok()?;
    let start = String::from_utf8_lossy(&start);
    let python = start
        .strip_prefix("#!")?
        .split([' ', '\n', '"', '\''])
        .find(|word| {
            word.rsplit('/')
                .next()
                .is_some_and(|name| name.starts_with("python"))
        })?;
    if python.contains('/') {
        Some(python.into())
    } else {
        host.which(python)
    }
}
