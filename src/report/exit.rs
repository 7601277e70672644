//! Exit codes. Scripts outside the project rely on them.

use super::Summary;
use crate::value::{Error, ErrorKind};

pub const OK: u8 = 0;
pub const FAILED: u8 = 2;
/// Drift, a task that is not idempotent, or a partial undo.
pub const DIFFERENT: u8 = 3;
pub const UNREADABLE_OR_UNREACHABLE: u8 = 4;
pub const REFUSED: u8 = 11;
pub const LOCKED: u8 = 12;
pub const INTERRUPTED: u8 = 13;
/// A run cut the node off from its source, and was undone.
pub const SEVERED: u8 = 14;

pub fn of_error(error: &Error) -> u8 {
    match error.kind {
        ErrorKind::Other | ErrorKind::Undefined | ErrorKind::TimedOut | ErrorKind::NeedsNetwork => {
            1
        }
        ErrorKind::Usage => FAILED,
        ErrorKind::Parse | ErrorKind::Secret | ErrorKind::Unreachable => UNREADABLE_OR_UNREACHABLE,
        ErrorKind::NothingToRun => 5,
        ErrorKind::Fetch => 10,
        ErrorKind::Refused => REFUSED,
        ErrorKind::Locked => LOCKED,
        ErrorKind::Interrupted => INTERRUPTED,
    }
}

pub fn of_summary(summary: &Summary) -> u8 {
    match &summary.error {
        Some(error) => of_error(error),
        None if summary.unreachable => UNREADABLE_OR_UNREACHABLE,
        None if summary.failed => FAILED,
        None => OK,
    }
}
