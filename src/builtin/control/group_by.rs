use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.builtin.group_by",
    "Puts the host into a group, for this run.",
    Params,
    run
)
.on_controller();

params! {
    struct Params<'a> {
        /// The group's name.
        key: &'a str,
        /// The groups that it is inside.
        parents: Vec<&'a str> = "all",
    }
}

fn run(args: &Params, _: &Context) -> Result<Outcome> {
    let group = args.key.replace(' ', "-");
    let parents: Vec<String> = args
        .parents
        .iter()
        .map(|parent| parent.replace(' ', "-"))
        .collect();
    let given: Vec<Value> = args.bound.values().values().cloned().collect();
    let shown = |names: Value| names.derived_from(&given, &[]);
    Ok(Outcome::new()
        .with("add_group", shown(group.as_str().into()))
        .with("parent_groups", shown(parents.clone().into()))
        .effect(Effect::JoinGroup { group, parents }))
}
