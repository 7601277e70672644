use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.builtin.set_fact",
    "Sets variables of the host, for this run.",
    Params,
    run
)
.notes("Each other parameter is a variable.")
.open()
.on_controller();

params! {
    struct Params<'a> {
        /// Also make them facts, under `ansible_facts`.
        cacheable: bool = "false",
    }
}

fn run(args: &Params, _: &Context) -> Result<Outcome> {
    let vars = args.bound.undeclared();
    if vars.is_empty() || args.bound.free_form().is_some() {
        bail!("set_fact takes key=value pairs, and at least one");
    }
    for name in vars.keys() {
        crate::vars::check_name(name)?;
    }
    Ok(Outcome::new()
        .with("ansible_facts", vars.clone())
        .effect(Effect::SetVars {
            vars,
            cacheable: args.cacheable,
        }))
}
