//! Modules for packages and their sources.

mod locks;
mod openpgp;
mod undo;

family! {
    apt,
    apt_key,
    apt_repository,
    deb822_repository,
    debconf,
    dnf,
    dpkg_divert,
    dpkg_selections,
    git,
    package,
    package_facts,
    pip,
    rpm_key,
    yum_repository,
}
