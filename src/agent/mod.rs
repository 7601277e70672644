//! One pull from start to end: lock, choose a revision, fall back, record state.
//!
//! Each command that works on the node runs in a [`session`], which turns whatever happens into one [`Record`].

mod choice;
mod config;
mod drift;
mod folder;
mod history;
mod install;
mod job;
mod lifeline;
mod loading;
mod lock;
mod memory;
mod metrics;
mod node_type;
mod pause;
mod policy;
mod publish;
mod pull;
mod reboot;
mod record;
mod reserve;
mod rollback;
mod session;
mod state;
mod status;
mod stored_options;
mod watch;

pub use config::Config;
pub use drift::{Drift, Drifted};
pub use folder::StateFolder;
pub use history::History;
pub use install::{Installation, Scheduler};
pub use job::Job;
pub use lifeline::Probe;
pub use loading::Unloadable;
pub use pause::{Hold, Pause};
pub use policy::Permissions;
pub use publish::{Publisher, node_name, write_report};
pub use pull::Pull;
pub use record::{Kind, Outcome, Record};
pub use rollback::{Extent, Rollback};
pub use session::{Frame, record_stuck_run};
pub use state::{applied_options, required_signers};
pub use status::Status;
pub use watch::{Difference, Watched};
