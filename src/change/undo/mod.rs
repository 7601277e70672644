//! The journal of one run on disk, and taking that run back.
//!
//! One law holds for every step: it reverses its own change and nothing else, and only while the thing is still as
//! the run left it. So the journal has each thing as it was before a change and as the change left it, and an undo
//! compares both with the thing as it is now.

mod attributes;
mod copies;
mod format1;
mod lines;
mod listing;
mod log;
mod name;
mod node;
mod packages;
mod plan;
mod record;
mod reverse;
mod snapshot;
mod trial;
mod writer;

pub use log::{Log, Undoer};
pub use record::{Actor, Run};
pub use reverse::{Step, Verdict};
pub use trial::{Listed, Trial};
pub use writer::{Ticket, Writer};
