//! Modules that run programs.

family! {}
