use crate::facts::accounts::Table;
use crate::module::prelude::*;

pub static MODULE: Module = Module::new("ansible.builtin.group", "Makes, changes or removes a group.", run)
    .params(&[
        Param::str("name", "The group.").required(),
        Param::str("state", "Whether it should exist.").choices(&["absent", "present"]).default("present"),
        Param::int("gid", "Its number."),
        Param::int("gid_min", "The lowest number that a new group may get."),
        Param::int("gid_max", "The highest number that a new group may get."),
        Param::bool("system", "Make a new group a system group.").default("false"),
        Param::bool("non_unique", "Allow a `gid` that another group has.").default("false"),
        Param::bool("force", "Remove it even if it is a user's primary group.").default("false"),
        Param::bool("local", "Go by `/etc/group` alone, and use libuser's programs.").default("false"),
    ])
    .rules(&[Rule::RequiredIf("non_unique", "true", &["gid"])]);

/// One of shadow's programs, or with `local` its twin from libuser.
pub(super) fn program(args: &Args, name: &str) -> Command {
    Command::new(if args.flag("local") { format!("l{name}") } else { name.into() })
}

/// `-K NAME=VALUE` for each of these parameters that is given. They override `/etc/login.defs`.
pub(super) fn overrides(args: &Args, names: &[&str]) -> Result<Vec<String>> {
    let mut options = Vec::new();
    for (name, value) in names.iter().filter_map(|name| Some((name, args.get(name)?))) {
        if args.flag("local") {
            bail!("'{name}' can not be used with 'local'");
        }
        options.extend(["-K".into(), format!("{}={}", name.to_uppercase(), value.text())]);
    }
    Ok(options)
}

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let (name, ranges) = (args.str("name"), overrides(args, &["gid_min", "gid_max"])?);
    let find = || match args.flag("local") {
        true => Ok(Table::read(cx.host, "/etc/group")?.row(name).and_then(|row| row.get(2)?.parse::<u32>().ok())),
        false => Ok::<_, Error>(cx.host.group(name)?.filter(|(found, _)| found == name).map(|(_, gid)| gid)),
    };
    let numbered = |verb: &str, gid: Option<i64>| {
        let is_shared = gid.is_some() && args.flag("non_unique");
        program(args, verb).option("-g", gid.map(|gid| gid.to_string())).flag("-o", is_shared)
    };
    let gid = args.int("gid");
    if let Some(gid) = gid.filter(|_| args.flag("local") && !args.flag("non_unique") && args.str("state") == "present")
        && let Some((other, _)) = cx.host.group(&gid.to_string())?.filter(|(other, _)| other != name)
    {
        bail!("GID '{gid}' already exists with group '{other}'");
    }
    let change = match (args.str("state"), find()?.map(i64::from)) {
        ("absent", Some(_)) => {
            let undo = Undo::from(Reversal::none(format!("the group {name}"), "its removal has no undo"));
            Some((program(args, "groupdel").flag("-f", args.flag("force")), undo))
        }
        ("present", None) => {
            let add = numbered("groupadd", gid).flag("-r", args.flag("system")).args(ranges);
            let row = Probe::file("/etc/group").matching("^{}:.*", &[name]);
            let remove = program(args, "groupdel").args(["--", name]);
            Some((
                add,
                Reversal::setting(format!("the group {name}"), row, remove).unless_it_owns_files("-group", name).into(),
            ))
        }
        ("present", old) if gid.is_some() && gid != old => {
            let back = numbered("groupmod", old).args(["--", name]);
            let reversal =
                Reversal::setting(format!("the gid of the group {name}"), Probe::field("/etc/group", name, 2), back);
            Some((numbered("groupmod", gid), reversal.into()))
        }
        _ => None,
    };
    if let Some((command, undo)) = change {
        cx.gate.run(command.args(["--", name]), undo).map_err(|error| error.with("name", name))?;
    }
    let found = find()?;
    let outcome = Outcome::new().with("name", name).with("state", args.str("state"));
    Ok(outcome.with_some("gid", found).with_some("system", found.map(|_| args.flag("system"))))
}
