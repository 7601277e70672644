//! Modules that are not native, and work in a process of its own.

pub mod job;
pub mod outside;
