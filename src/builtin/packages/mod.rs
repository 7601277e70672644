//! Modules for packages and their sources.

mod locks;

family! {
    apt,
    package,
    pip,
}
