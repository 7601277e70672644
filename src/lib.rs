//! haler pulls a git repository and applies its Ansible playbooks natively.
//!
//! The library exists for the binary and its tests, and is no stable interface. `docs/architecture.md`
//! has the layers; imports point down its list, never up.

mod agent;
mod builtin;
mod change;
mod check;
pub mod cli;
mod facts;
mod inventory;
mod module;
mod playbook;
mod python;
mod report;
mod run;
mod secrets;
mod settings;
mod source;
mod system;
mod template;
pub mod value;
mod vars;

/// What the tests call directly. All else is private, so that the compiler finds dead code.
pub mod internals {
    pub use crate::builtin::all as all_modules;
    pub use crate::change::Mode;
    pub use crate::inventory::Inventory;
    pub use crate::module::Module;
    pub use crate::playbook::{FREE_FORM, FreeForm, key_values};
    pub use crate::report::describe;
    pub use crate::secrets::{Keyring, vault};
    pub use crate::system::{Algorithm, Host, Walk, own};
    pub use crate::template::{Scope, Templar};
}
