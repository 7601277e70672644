//! Modules for packages and their sources.

pub mod apt;
pub mod apt_key;
pub mod apt_repository;
pub mod deb822_repository;
pub mod debconf;
pub mod dnf;
pub mod dpkg_divert;
pub mod dpkg_selections;
pub mod git;
mod locks;
mod openpgp;
pub mod package;
pub mod package_facts;
pub mod pip;
pub mod rpm_key;
mod undo;
pub mod yum_repository;

pub static MODULES: &[&crate::module::Module] = &[
    &apt::MODULE,
    &apt_key::MODULE,
    &apt_repository::MODULE,
    &deb822_repository::MODULE,
    &debconf::MODULE,
    &dnf::MODULE,
    &dpkg_divert::MODULE,
    &dpkg_selections::MODULE,
    &git::MODULE,
    &package::MODULE,
    &package_facts::MODULE,
    &pip::MODULE,
    &rpm_key::MODULE,
    &yum_repository::MODULE,
];
