//! haler, tested through its binary. One test program, since each would be linked on its own.

#![allow(clippy::unwrap_used)]

mod install;
pub mod sandbox;
mod template;
mod yaml;
