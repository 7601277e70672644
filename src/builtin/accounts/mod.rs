//! Modules for users, groups and their keys.

mod keygen;

family! {
    authorized_key,
    getent,
    group,
    openssh_keypair,
    user,
}
