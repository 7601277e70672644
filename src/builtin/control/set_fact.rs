use crate::module::prelude::*;

pub static MODULE: Module = Module::new("ansible.builtin.set_fact", "Sets variables of the host, for this run.", run)
    .params(&[Param::bool("cacheable", "Also make them facts, under `ansible_facts`.").default("false")])
    .notes("Each other parameter is a variable.")
    .open()
    .on_controller();

fn run(args: &Args, _: &Context) -> Result<Outcome> {
    let vars = args.undeclared();
    if vars.is_empty() || args.free_form().is_some() {
        bail!("set_fact takes key=value pairs, and at least one");
    }
    vars.keys().try_for_each(crate::vars::check_name)?;
    Ok(Outcome::new()
        .with("ansible_facts", vars.clone())
        .effect(Effect::SetVars { vars, cacheable: args.flag("cacheable") }))
}
