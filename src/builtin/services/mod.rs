//! Modules for services and schedules.

pub mod cron;
pub mod service;
pub mod service_facts;
pub mod systemd_service;
pub mod sysvinit;

pub static MODULES: &[&crate::module::Module] = &[
    &cron::MODULE,
    &service::MODULE,
    &service_facts::MODULE,
    &systemd_service::MODULE,
    &sysvinit::MODULE,
];
