//! Modules for the kernel, mounts and system settings.

family! {
    mount_facts,
    setup,
    reboot,
}
