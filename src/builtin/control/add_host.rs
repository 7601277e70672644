use crate::inventory::split_port;
use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.builtin.add_host",
    "Adds a host to the inventory, for this run.",
    Params,
    run
)
.runs_once()
.notes("Any other parameter becomes a variable of the host.")
.open()
.on_controller();

params! {
    struct Params<'a> {
        /// The host's name, with a port after a colon if need be.
        name: &'a str => aliases(&["host", "hostname"]),
        /// The groups that it joins.
        groups: Vec<&'a str> => aliases(&["group", "groupname"]),
    }
}

fn run(args: &Params, _: &Context) -> Result<Outcome> {
    let (name, port) = split_port(args.name);
    if name.is_empty() {
        bail!("the host's name is empty");
    }
    let mut vars = args.bound.undeclared();
    vars.extend(port.map(|port| ("ansible_ssh_port".into(), port.into())));
    for name in vars.keys() {
        crate::vars::check_name(name)?;
    }
    let groups: Vec<String> = args
        .groups
        .iter()
        .map(|group| group.trim().to_owned())
        .filter(|group| !group.is_empty())
        .collect();
    let added =
        map! { "host_name" => name, "groups" => groups.clone(), "host_vars" => vars.clone() };
    Ok(Outcome::new()
        .with("add_host", added)
        .effect(Effect::AddHost {
            name: name.into(),
            groups,
            vars,
        }))
}
