//! Modules for users, groups and their keys.

pub mod authorized_key;
pub mod getent;
pub mod group;
mod keygen;
pub mod openssh_keypair;
pub mod user;

pub static MODULES: &[&crate::module::Module] = &[
    &authorized_key::MODULE,
    &getent::MODULE,
    &group::MODULE,
    &openssh_keypair::MODULE,
    &user::MODULE,
];
