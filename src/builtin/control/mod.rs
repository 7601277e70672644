//! Modules that work on the run itself.

family! {}
