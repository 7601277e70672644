//! Modules that work on the run itself.

pub mod add_host;
pub mod assert;
pub mod async_status;
pub mod debug;
pub mod fail;
pub mod group_by;
pub mod include_vars;
pub mod load_vars;
pub mod pause;
pub mod set_fact;
pub mod set_stats;
pub mod validate_argument_spec;

pub static MODULES: &[&crate::module::Module] = &[
    &add_host::MODULE,
    &assert::MODULE,
    &async_status::MODULE,
    &debug::MODULE,
    &fail::MODULE,
    &group_by::MODULE,
    &include_vars::MODULE,
    &load_vars::MODULE,
    &pause::MODULE,
    &set_fact::MODULE,
    &set_stats::MODULE,
    &validate_argument_spec::MODULE,
];
