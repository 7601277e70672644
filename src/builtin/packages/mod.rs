//! Modules for packages and their repositories.

family! {}
