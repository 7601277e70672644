//! Readers of a host, shared by `setup` and the other modules.
