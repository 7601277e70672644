//! From events to text, JSON and metrics. This is the one place that prints, and masks.

mod console;
mod event;
mod event_file;
pub mod exit;
mod log;
mod sink;

pub use console::Console;
pub use event::{Counts, Diff, Event, Observer, Status, Summary, TaskResult};
pub use event_file::EventFile;
pub use log::log_to;
pub use sink::{complain, conceal, describe, error, print, print_unmasked, scrub, warn};
