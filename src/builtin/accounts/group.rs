use crate::facts::accounts::Table;
use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.builtin.group",
    "Makes, changes or removes a group.",
    Params,
    run
)
.rules(&[Rule::RequiredIf("non_unique", "true", &["gid"])]);

params! {
    struct Params<'a> {
        /// The group.
        name: &'a str,
        /// Whether it should exist.
        state: Presence = "present",
        /// Its number.
        gid: Option<i64>,
        /// The lowest number that a new group may get.
        gid_min: Option<i64>,
        /// The highest number that a new group may get.
        gid_max: Option<i64>,
        /// Make a new group a system group.
        system: bool = "false",
        /// Allow a `gid` that another group has.
        non_unique: bool = "false",
        /// Remove it even if it is a user's primary group.
        force: bool = "false",
        /// Go by `/etc/group` alone, and use libuser's programs.
        local: bool = "false",
    }
}

/// One of shadow's programs, or with `local` its twin from libuser.
pub(super) fn program(local: bool, name: &str) -> Command {
    Command::new(if local {
        format!("l{name}")
    } else {
        name.into()
    })
}

/// `-K NAME=VALUE` for each of these parameters that is given. They override `/etc/login.defs`.
pub(super) fn overrides(local: bool, settings: &[(&str, Value)]) -> Result<Vec<String>> {
    let mut options = Vec::new();
    for (name, value) in settings.iter().filter(|(_, value)| !value.is_null()) {
        if local {
            bail!("'{name}' can not be used with 'local'");
        }
        options.extend([
            "-K".into(),
            format!("{}={}", name.to_uppercase(), value.text()),
        ]);
    }
    Ok(options)
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let name = args.name;
    let ranges = overrides(
        args.local,
        &[
            ("gid_min", args.gid_min.into()),
            ("gid_max", args.gid_max.into()),
        ],
    )?;
    let find = || {
        if args.local {
            Ok(Table::read(cx.host, "/etc/group")?
                .row(name)
                .and_then(|row| row.get(2)?.parse::<u32>().ok()))
        } else {
            Ok::<_, Error>(
                cx.host
                    .group(name)?
                    .filter(|(found, _)| found == name)
                    .map(|(_, gid)| gid),
            )
        }
    };
    let numbered = |verb: &str, gid: Option<i64>| {
        let is_shared = gid.is_some() && args.non_unique;
        program(args.local, verb)
            .option("-g", gid.map(|gid| gid.to_string()))
            .flag("-o", is_shared)
    };
    let gid = args.gid;
    if let Some(gid) = gid
        && args.local
        && !args.non_unique
        && args.state == Presence::Present
        && let Some((other, _)) = cx
            .host
            .group(&gid.to_string())?
            .filter(|(other, _)| other != name)
    {
        bail!("GID '{gid}' already exists with group '{other}'");
    }
    let change = match (args.state, find()?.map(i64::from)) {
        (Presence::Absent, Some(_)) => {
            let undo = Undo::from(Reversal::none(
                format!("the group {name}"),
                "its removal has no undo",
            ));
            Some((program(args.local, "groupdel").flag("-f", args.force), undo))
        }
        (Presence::Present, None) => {
            let add = numbered("groupadd", gid)
                .flag("-r", args.system)
                .args(ranges);
            let row = Probe::file("/etc/group").matching("^{}:.*", &[name]);
            let remove = program(args.local, "groupdel").args(["--", name]);
            Some((
                add,
                Reversal::setting(format!("the group {name}"), row, remove)
                    .unless_it_owns_files("-group", name)
                    .into(),
            ))
        }
        (Presence::Present, old) if gid.is_some() && gid != old => {
            let back = numbered("groupmod", old).args(["--", name]);
            let reversal = Reversal::setting(
                format!("the gid of the group {name}"),
                Probe::field("/etc/group", name, 2),
                back,
            );
            Some((numbered("groupmod", gid), reversal.into()))
        }
        _ => None,
    };
    if let Some((command, undo)) = change {
        cx.gate
            .run(command.args(["--", name]), undo)
            .map_err(|error| error.with("name", name))?;
    }
    let found = find()?;
    let outcome = Outcome::new().with("name", name).with("state", args.state);
    Ok(outcome
        .with_some("gid", found)
        .with_some("system", found.map(|_| args.system)))
}
