//! Modules that read and write files.

family! {
    slurp,
}
