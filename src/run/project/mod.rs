//! What a run has loaded: its options, settings, inventory and facts.

mod fact_cache;
mod options;
mod plugins;
mod world;

pub use options::Options;
pub use world::World;
