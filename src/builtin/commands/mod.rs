//! Modules that run programs.

pub mod command;
pub mod expect;
pub mod ping;
pub mod raw;
mod running;
pub mod script;
pub mod shell;

pub static MODULES: &[&crate::module::Module] = &[
    &command::MODULE,
    &expect::MODULE,
    &ping::MODULE,
    &raw::MODULE,
    &script::MODULE,
    &shell::MODULE,
];
