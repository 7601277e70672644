use crate::module::prelude::*;

pub static MODULE: Module = Module::new("ansible.builtin.group_by", "Puts the host into a group, for this run.", run)
    .params(&[
        Param::str("key", "The group's name.").required(),
        Param::list("parents", "The groups that it is inside.").default("all"),
    ])
    .on_controller();

fn run(args: &Args, _: &Context) -> Result<Outcome> {
    let group = args.str("key").replace(' ', "-");
    let parents: Vec<String> = args.strs("parents").iter().map(|parent| parent.replace(' ', "-")).collect();
    Ok(Outcome::new()
        .with("add_group", &group)
        .with("parent_groups", parents.clone())
        .effect(Effect::JoinGroup { group, parents }))
}
