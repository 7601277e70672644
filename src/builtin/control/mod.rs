//! Modules that work on the run itself.

family! {
    add_host,
    assert,
    async_status,
    debug,
    fail,
    group_by,
    include_vars,
    pause,
    set_fact,
    set_stats,
    validate_argument_spec,
}
