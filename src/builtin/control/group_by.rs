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
    let shown = |names: Value, param| names.derived_from(args.get(param).cloned().as_slice(), &[]);
    Ok(Outcome::new()
        .with("add_group", shown(group.as_str().into(), "key"))
        .with("parent_groups", shown(parents.clone().into(), "parents"))
        .effect(Effect::JoinGroup { group, parents }))
}
