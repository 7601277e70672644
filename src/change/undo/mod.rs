//! The journal of one run on disk, and taking that run back.
//!
//! A journal is a folder with a `log` of JSON lines and the `contents` of the files that were replaced. It is
//! only ever appended to, so a kill leaves at most a torn last line.

mod log;
mod name;
mod reverse;
mod snapshot;

pub use log::{Actor, Log, Run, Writer};
pub use reverse::{Step, Verdict};
