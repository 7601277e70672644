//! Modules that run programs.

mod running;

family! {
    command,
    ping,
    raw,
    script,
    shell,
}
