//! What a run has loaded: its options, settings, inventory and facts.

mod fact_cache;
mod options;
mod python;
mod world;

pub use options::Options;
pub(crate) use python::python_behind_ansible;
pub use world::World;
