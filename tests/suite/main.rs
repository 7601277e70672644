//! haler, tested through its binary. One test program, since each would be linked on its own.

#![allow(clippy::unwrap_used)]

mod arguments;
mod booted;
mod check;
mod confinement;
mod dependencies;
mod diagnostics;
mod drift;
mod faults;
mod fleet;
pub mod galaxy;
mod gcp;
mod grades;
mod hashi_vault;
mod install;
mod inventory;
mod language;
mod layers;
mod leaks;
mod lifeline;
pub mod machine;
mod mirror;
mod modules;
pub mod origin;
mod packaging;
mod pull;
mod python;
mod remote;
pub mod results;
mod sandbox;
pub mod secrets;
pub mod servers;
mod signatures;
mod sops;
mod stranding;
mod template;
mod transports;
mod undo;
mod yaml;
