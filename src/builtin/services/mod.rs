//! Modules for services and schedules.

family! {
    service,
    systemd_service,
    sysvinit,
}
