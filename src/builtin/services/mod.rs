//! Modules for services and schedules.

family! {
    cron,
    service,
    service_facts,
    systemd_service,
    sysvinit,
}
