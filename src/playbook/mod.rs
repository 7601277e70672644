//! From playbook text to plays and tasks.

mod arguments;

pub use arguments::{FREE_FORM, FreeForm, key_values};
