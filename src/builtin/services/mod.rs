//! Modules for services and scheduled jobs.

family! {}
