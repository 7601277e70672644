use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.builtin.set_stats",
    "Returns figures about the run.",
    Params,
    run
)
.notes("The figures are in the task's result, and not in the recap.")
.on_controller();

params! {
    struct Params<'a> {
        /// The figures, by name.
        data: &'a Map,
        /// They are the host's, and not the run's.
        _per_host: bool = "false",
        /// They add to earlier figures of the same name.
        _aggregate: bool = "true",
    }
}

fn run(args: &Params, _: &Context) -> Result<Outcome> {
    for name in args.data.keys() {
        crate::vars::check_name(name)?;
    }
    Ok(Outcome::new().with("ansible_stats", args.bound.values().clone()))
}
