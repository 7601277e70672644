//! The modules for files, commands, packages and accounts, and the facts.

mod accounts;
pub mod cases;
mod commands;
mod edits;
mod facts;
mod git;
mod kill_law;
mod laws;
mod leak_law;
mod modes;
mod network;
mod packages;
mod safety;
mod services;
mod system;
mod undo_law;

use crate::sandbox::{HALER, Ran, Sandbox};

/// Runs a shell script in the sandbox, and gives its output.
#[track_caller]
fn sh(sandbox: &Sandbox, script: &str) -> String {
    Ran::of(sandbox.command("sh").args(["-ec", script]))
        .ok()
        .stdout
}

/// Applies `tasks` as the root of a namespace, after `mounts`, a shell script, has put the sandbox's files in place
/// of the system's.
fn contained(sandbox: &Sandbox, mounts: &str, tasks: &str, flags: &[&str]) -> Ran {
    let tasks: String = tasks.lines().map(|line| format!("  {line}\n")).collect();
    sandbox.write(
        "site.yml",
        format!("- hosts: localhost\n  gather_facts: false\n  tasks:\n{tasks}"),
    );
    // The binary is brought into the sandbox first, since the mounts may hide the checkout.
    let script = format!(
        "touch haler; mount --bind \"$0\" haler\n{mounts}\nexec ./haler apply site.yml \"$@\""
    );
    Ran::of(
        sandbox
            .command("unshare")
            .args(["-rm", "sh", "-ec", &script, HALER])
            .args(flags),
    )
}

/// Check mode predicts a change and makes none, a real run makes it, and a second run has nothing to do.
#[track_caller]
fn converges(apply: impl Fn(&[&str]) -> Ran) {
    apply(&["--check", "--diff"])
        .ok()
        .says("changed: [localhost]");
    apply(&[]).ok().says("changed: [localhost]");
    apply(&[]).ok().says("changed=0");
    apply(&["--check"]).ok().says("changed=0");
}
