//! Modules for the kernel, mounts and system settings.

pub mod acl;
pub mod alternatives;
pub mod capabilities;
pub mod git_config;
pub mod hostname;
pub mod locale_gen;
pub mod modprobe;
pub mod mount;
pub mod mount_facts;
pub mod pam_limits;
pub mod pamd;
pub mod reboot;
pub mod seboolean;
pub mod selinux;
pub mod setup;
pub mod sudoers;
pub mod sysctl;
pub mod timezone;

pub static MODULES: &[&crate::module::Module] = &[
    &acl::MODULE,
    &alternatives::MODULE,
    &capabilities::MODULE,
    &git_config::MODULE,
    &hostname::MODULE,
    &locale_gen::MODULE,
    &modprobe::MODULE,
    &mount::MODULE,
    &mount_facts::MODULE,
    &pam_limits::MODULE,
    &pamd::MODULE,
    &setup::MODULE,
    &reboot::MODULE,
    &seboolean::MODULE,
    &selinux::MODULE,
    &sudoers::MODULE,
    &sysctl::MODULE,
    &timezone::MODULE,
];
