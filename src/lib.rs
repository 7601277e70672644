//! haler pulls a git repository and applies its Ansible playbooks natively.
//!
//! The library exists for the binary and its tests, and is no stable interface. `docs/architecture.md`
//! has the layers; imports point down its list, never up.

mod agent;
pub mod builtin;
pub mod change;
mod check;
pub mod cli;
mod facts;
pub mod inventory;
pub mod module;
pub mod playbook;
pub mod report;
mod run;
pub mod secrets;
mod settings;
mod source;
pub mod system;
pub mod template;
pub mod value;
mod vars;
