//! The `policy-rc.d` that keeps packages from starting their services during one task.
//!
//! It says in its own text that it is haler's, so whichever run comes next can take it away after a kill.

use crate::builtin::packages::locks;
use crate::module::prelude::*;

const POLICY: &str = "/usr/sbin/policy-rc.d";
/// The node's own policy waits here.
const SET_ASIDE: &str = "/usr/sbin/.haler-kept.policy-rc.d";
const HEAD: &str = "#!/bin/sh\n# haler has put this here for the length of one task.\n";

fn is_own(host: &Host) -> bool {
    host.read_range(POLICY, 0, HEAD.len() as u64)
        .is_ok_and(|start| start == HEAD.as_bytes())
}

/// Does `work` while the policy answers with `code`. No journal has these steps, since together they change nothing.
pub fn answering<T>(mutator: &Mutator, code: i64, work: impl FnOnce() -> Result<T>) -> Result<T> {
    restore(mutator)?;
    if mutator.host().lstat(POLICY)?.is_some() {
        mutator.hard_link(Path::new(SET_ASIDE), Path::new(POLICY))?;
    }
    mutator.write(
        Path::new(POLICY),
        format!("{HEAD}exit {code}\n").as_bytes(),
        0o755,
    )?;
    let done = work();
    restore(mutator).and(done)
}

/// While a package manager runs, the policy may be that of another haler.
pub fn is_left_behind(host: &Host) -> bool {
    is_own(host)
        && !locks::DPKG
            .iter()
            .any(|file| locks::holder(host, Path::new(file)).is_some())
}

pub fn restore(mutator: &Mutator) -> Result<()> {
    let host = mutator.host();
    match (is_own(host), host.lstat(SET_ASIDE)?.is_some()) {
        (true, true) => mutator.rename(Path::new(SET_ASIDE), Path::new(POLICY)),
        (true, false) => mutator.remove(Path::new(POLICY)),
        (false, true) => mutator.remove(Path::new(SET_ASIDE)),
        (false, false) => Ok(()),
    }
}
