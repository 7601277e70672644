//! Modules for the kernel, mounts and system settings.

family! {
    setup,
    reboot,
}
