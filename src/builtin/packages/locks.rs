//! Waiting for another package manager to finish.

use std::time::{Duration, Instant};

use crate::module::prelude::*;

/// The seconds to wait, for a module without a `lock_timeout`.
pub const PATIENCE: i64 = 60;

pub const DPKG: &[&str] = &[
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/lock",
    "/var/lib/apt/lists/lock",
    "/var/cache/apt/archives/lock",
];

/// Returns once no process holds any of the files, and names the one that keeps it for `seconds`.
pub fn wait(cx: &Context, files: &[&str], seconds: i64) -> Result<()> {
    let started = Instant::now();
    let mut waited_for = None;
    while let Some(holder) = files
        .iter()
        .find_map(|file| holder(cx.host, Path::new(file)))
    {
        if started.elapsed().as_secs() as i64 >= seconds {
            let error = Error::new(format!(
                "Failed to lock the package database in {seconds} s: {holder}"
            ));
            return Err(error.hint("raise `lock_timeout`, or stop that process"));
        }
        waited_for = Some(holder);
        cx.host.sleep(Duration::from_millis(200))?;
    }
    if let Some(holder) = waited_for {
        cx.warn(format!(
            "waited {} s for a lock: {holder}",
            started.elapsed().as_secs()
        ));
    }
    Ok(())
}

pub fn holder(host: &Host, file: &Path) -> Option<String> {
    let pid = if file.extension().is_some_and(|extension| extension == "pid") {
        host.read_text(file).ok()??.trim().parse().ok()?
    } else {
        locker(host, file)?
    };
    let name = host.read_text(format!("/proc/{pid}/comm")).ok()??;
    Some(format!(
        "{} is held by process {pid} ({})",
        file.display(),
        name.trim()
    ))
}

/// The kernel's list has devices that overlay file systems disguise. There, the process's open files tell.
fn locker(host: &Host, file: &Path) -> Option<u32> {
    let stat = host.stat(file).ok()??;
    let table = host.read_text("/proc/locks").ok()??;
    let device = format!(
        "{:02x}:{:02x}",
        libc::major(stat.device),
        libc::minor(stat.device)
    );
    let has_open = |pid: &str| {
        let files = host.glob(format!("/proc/{pid}/fd/*"));
        files
            .iter()
            .any(|open| host.read_link(open).ok() == host.real_path(file).ok())
    };
    table.lines().find_map(|line| {
        let [_, _, _, _, pid, place, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let on = place.strip_suffix(&format!(":{}", stat.inode))?;
        if on == device || has_open(pid) {
            pid.parse().ok()
        } else {
            None
        }
    })
}
