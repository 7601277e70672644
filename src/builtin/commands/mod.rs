//! Modules that run programs.

mod running;

family! {
    command,
    expect,
    ping,
    raw,
    script,
    shell,
}
