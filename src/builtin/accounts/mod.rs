//! Modules for users, groups and their keys.

mod keygen;

family! {
    group,
    user,
}
