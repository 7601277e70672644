//! haler, tested through its binary. One test program, since each would be linked on its own.

#![allow(clippy::unwrap_used)]

mod dependencies;
mod drift;
mod faults;
pub mod galaxy;
mod install;
mod mirror;
pub mod origin;
mod pull;
mod modules;
pub mod sandbox;
pub mod servers;
mod signatures;
mod template;
mod transports;
mod undo;
mod yaml;
