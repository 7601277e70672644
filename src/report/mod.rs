//! From events to text, JSON and reports. This is the one place that prints, and masks.

mod console;
pub mod diagnostics;
mod document;
mod event;
mod event_file;
pub mod exit;
mod log;
mod progress;
mod sink;
mod transcript;

pub use console::Console;
pub use document::Document;
pub use event::{Counts, Diff, Event, Observer, Status, Summary, TaskResult};
pub use event_file::EventFile;
pub use log::log_to;
pub use progress::waiting_for;
pub use sink::{
    complain, describe, error, has_told_error, print, print_unmasked, warn, warnings_from,
};
pub use transcript::{Entry, Transcript};

pub use crate::value::secrecy::scrub;
