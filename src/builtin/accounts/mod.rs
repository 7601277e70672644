//! Modules for users, groups and their keys.

family! {}
