//! Letting an interrupted dpkg finish. Until it has, apt refuses all work and asks for someone to log in.

use crate::builtin::packages::locks;
use crate::module::prelude::*;
use crate::system::dpkg::unattended;

pub const MENDED: &str = "dpkg had been interrupted, so `dpkg --configure -a` was run first";

/// dpkg empties this folder when it ends in good order.
pub fn is_needed(host: &Host) -> bool {
    !host.glob("/var/lib/dpkg/updates/[0-9]*").is_empty()
        && !locks::DPKG
            .iter()
            .any(|file| locks::holder(host, Path::new(file)).is_some())
}

/// A package that it cannot configure is for the next installation to report, or to repair.
pub fn run(mutator: &Mutator) -> Result<()> {
    mutator
        .run(unattended(Command::of([
            "dpkg",
            "--force-confdef",
            "--force-confold",
            "--configure",
            "-a",
        ])))
        .map(drop)
}
