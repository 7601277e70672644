//! Modules that are not native, and work in a process of its own.

pub(crate) mod action;
pub(crate) mod callbacks;
pub(crate) mod job;
pub mod outside;
