//! Variables, keywords and arguments, as one task sees them.

mod arguments;
mod magic;
mod play_state;
pub mod register;
mod tags;
mod view;

pub(crate) use play_state::PlayState;
pub(crate) use view::Position;
pub use view::View;
