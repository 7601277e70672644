use crate::module::prelude::*;

pub static MODULE: Module = Module::new("ansible.builtin.set_stats", "Returns figures about the run.", run)
    .params(&[
        Param::dict("data", "The figures, by name.").required(),
        Param::bool("per_host", "They are the host's, and not the run's.").default("false"),
        Param::bool("aggregate", "They add to earlier figures of the same name.").default("true"),
    ])
    .notes("The figures are in the task's result, and not in the recap.")
    .on_controller();

fn run(args: &Args, _: &Context) -> Result<Outcome> {
    args.map("data").into_iter().flat_map(|data| data.keys()).try_for_each(crate::vars::check_name)?;
    Ok(Outcome::new().with("ansible_stats", args.values().clone()))
}
