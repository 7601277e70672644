//! One pull from start to end: lock, choose a revision, fall back, record state.
//!
//! Each command that works on the node runs in a [`session`], which turns whatever happens into one [`Record`].

mod folder;
mod history;
mod install;
mod job;
mod lock;
mod memory;
mod pause;
mod policy;
mod pull;
mod reboot;
mod record;
mod session;
mod state;
mod status;

pub use folder::StateFolder;
pub use history::History;
pub use install::{Installation, Scheduler};
pub use job::Job;
pub use pause::{Hold, Pause};
pub use policy::Leave;
pub use pull::Pull;
pub use record::{Kind, Outcome, Record};
pub use session::Frame;
pub use status::Status;
