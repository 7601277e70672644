//! `log_path`: a copy of all output, in the form of Ansible's log.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::OnceLock;

/// The file, and what each entry says of the process.
static LOG: OnceLock<(File, String)> = OnceLock::new();

/// A log that cannot be opened is no reason not to run.
pub fn log_to(path: &Path) {
    let user = nix::unistd::User::from_uid(nix::unistd::geteuid())
        .ok()
        .flatten()
        .map(|user| user.name);
    match File::options()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(path)
    {
        Ok(file) => {
            _ = LOG.set((
                file,
                format!(
                    "p={} u={} n=ansible",
                    std::process::id(),
                    user.unwrap_or_default()
                ),
            ))
        }
        Err(cause) => super::warn(&format!("cannot write the log {}: {cause}", path.display())),
    }
}

/// `text` has been scrubbed.
pub(super) fn note(level: &str, text: &str) {
    if let Some((file, process)) = LOG.get() {
        let now = jiff::ZonedDateTime::now().strftime("%Y-%m-%d %H:%M:%S,%3f");
        let _ = (&*file).write_all(
            format!("{now} {process} {level}| {}\n", text.trim_matches('\n')).as_bytes(),
        );
    }
}
