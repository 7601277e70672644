//! Modules for the kernel, mounts and system settings.

family! {
    acl,
    alternatives,
    capabilities,
    git_config,
    hostname,
    locale_gen,
    modprobe,
    mount,
    mount_facts,
    pam_limits,
    pamd,
    setup,
    reboot,
    seboolean,
    selinux,
    sudoers,
    sysctl,
    timezone,
}
