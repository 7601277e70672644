//! The user's row in `/etc/passwd`, and its groups.

use std::collections::BTreeSet;

use super::Params;
use crate::builtin::accounts::group::{overrides, program};
use crate::facts::accounts::Table;
use crate::module::prelude::*;
use crate::system::Account;
use crate::system::Output;

/// A group's name and number. In check mode, an earlier task may be the one that makes it.
fn group(cx: &Context, name: &str) -> Result<(String, u32)> {
    match cx.host.group(name)? {
        Some(group) => Ok(group),
        None => cx
            .gate
            .fail_unless_check_mode(Error::new(format!("Group {name} does not exist")))
            .map(|()| (name.into(), u32::MAX)),
    }
}

fn wanted_groups(args: &Params, cx: &Context) -> Result<BTreeSet<String>> {
    let names = args
        .groups
        .iter()
        .copied()
        .flat_map(|names| names.split(','))
        .map(str::trim);
    names
        .filter(|name| !name.is_empty())
        .map(|name| Ok(group(cx, name)?.0))
        .collect()
}

fn listed(groups: &BTreeSet<String>) -> String {
    groups
        .iter()
        .map(String::as_str)
        .collect::<Vec<_>>()
        .join(",")
}

fn login_overrides(args: &Params) -> Result<Vec<String>> {
    overrides(
        args.local,
        &[
            ("uid_min", args.uid_min.into()),
            ("uid_max", args.uid_max.into()),
            ("umask", args.umask.into()),
        ],
    )
}

pub fn create(args: &Params, cx: &Context) -> Result<Option<Output>> {
    let name = args.name;
    let local = args.local;
    let with_home = args.create_home;
    let groups = wanted_groups(args, cx)?;
    let primary = args.group.map(|name| group(cx, name)).transpose()?;
    let has_namesake = primary.is_none() && cx.host.group(name)?.is_some();
    let has_selinux = args.seuser.is_some() && cx.host.has_selinux();
    if args.seuser.is_some() && !has_selinux {
        cx.warn("'seuser' is ignored, since SELinux is not enabled");
    }
    let add = program(args.local, "useradd")
        .option("-u", args.uid.map(|uid| uid.to_string()))
        .flag("-o", args.uid.is_some() && args.non_unique)
        .option("-g", primary.map(|(name, _)| name))
        .flag(if local { "-n" } else { "-N" }, has_namesake)
        .option(
            "-G",
            (!local && !groups.is_empty()).then(|| listed(&groups)),
        )
        .option("-c", args.comment)
        .option("-d", args.home.map(text_of))
        .option("-s", args.shell)
        .option("-Z", if has_selinux { args.seuser } else { None })
        .option("-k", if with_home { args.skeleton } else { None })
        .flag("-m", with_home && !local)
        .flag("-M", !with_home)
        .flag("-r", args.system)
        .args(login_overrides(args)?);
    let home = args
        .home
        .map_or_else(|| Path::new("/home").join(name), PathBuf::from);
    if with_home {
        cx.gate.parents(&home)?;
    }
    let mut undo = removal(args, cx)?;
    if with_home && !cx.host.exists(&home) {
        undo = undo.and_path(home, Part::Whole);
    }
    let output = cx
        .gate
        .run(
            add.args(["--", name]),
            undo.unless_it_owns_files("-user", name),
        )
        .map_err(|error| error.with("name", name))?;
    if local {
        move_between(cx, name, &BTreeSet::new(), &groups)?;
    }
    Ok(output)
}

/// Takes a new account away, unless anyone has changed it, or has given it a group or a crontab.
fn removal(args: &Params, cx: &Context) -> Result<Reversal> {
    let name = args.name;
    let row = |table| Probe::file(table).matching("^{}:.*", &[name]);
    let reversal = Reversal::setting(
        format!("the user {name}"),
        row("/etc/passwd"),
        program(args.local, "userdel").args(["--", name]),
    )
    .and_while(row("/etc/shadow"))
    .and_while(Probe::file("/etc/group").matching(r"^([^:\n]*):.*[:,]{}(?:,.*)?$", &[name]))
    .and_while(Probe::file(
        Path::new("/var/spool/cron/crontabs").join(name),
    ))
    .and_while(Probe::file(Path::new("/var/spool/cron").join(name)));
    // userdel also takes a group of the same name that was there before the user.
    Ok(
        match Table::read(cx.host, "/etc/group")?
            .row(name)
            .and_then(|row| row.get(2).copied())
        {
            Some(gid) => {
                reversal.then(Command::of(["groupadd", "-f", "-o", "-g", gid, "--", name]))
            }
            None => reversal,
        },
    )
}

pub fn modify(args: &Params, cx: &Context, user: &Account) -> Result<Option<Output>> {
    login_overrides(args)?;
    let name = user.name.as_str();
    let local = args.local;
    let primary = args
        .group
        .map(|name| group(cx, name))
        .transpose()?
        .map(|(_, gid)| gid.to_string());
    // Each with usermod's flag, and its place in the user's row.
    let fields = [
        (
            "uid",
            "-u",
            2,
            user.uid.to_string(),
            args.uid.map(|uid| uid.to_string()),
        ),
        ("gid", "-g", 3, user.gid.to_string(), primary),
        (
            "comment",
            "-c",
            4,
            user.comment.clone(),
            args.comment.map(String::from),
        ),
        (
            "home",
            "-d",
            5,
            user.home.to_string_lossy().into(),
            args.home.map(|home| text_of(home).into()),
        ),
        (
            "shell",
            "-s",
            6,
            user.shell.to_string_lossy().into(),
            args.shell.map(String::from),
        ),
    ];
    let mut usermod = program(args.local, "usermod");
    let mut reversals = Vec::new();
    for (field, flag, index, old, new) in fields {
        let Some(new) = new.filter(|new| *new != old) else {
            continue;
        };
        cx.gate.show(
            &format!("{field} of {name}"),
            &format!("{old}\n"),
            &format!("{new}\n"),
        );
        let moves = flag == "-d" && args.move_home;
        let is_stuck = moves && local && !cx.host.exists(&user.home);
        if is_stuck {
            cx.warn(format!(
                "Ignoring move_home since the home folder {old} does not exist"
            ));
        }
        let set = |command: Command, value: &str| {
            command
                .args([flag, value])
                .flag("-m", moves && !is_stuck)
                .flag("-o", flag == "-u" && args.non_unique)
        };
        usermod = set(usermod, &new);
        let back = set(program(args.local, "usermod"), &old).args(["--", name]);
        let subject = format!("the {field} of the user {name}");
        reversals.push(Reversal::setting(
            subject,
            Probe::field("/etc/passwd", name, index),
            back,
        ));
    }
    if args.bound.is_given("groups") {
        let current: BTreeSet<String> = Table::read(cx.host, "/etc/group")?
            .groups_of(name)
            .map(String::from)
            .collect();
        let mut wanted = wanted_groups(args, cx)?;
        if args.append {
            wanted.extend(current.iter().cloned());
        }
        if local {
            move_between(cx, name, &current, &wanted)?;
        } else if wanted != current {
            cx.gate.show(
                &format!("groups of {name}"),
                &(listed(&current) + "\n"),
                &(listed(&wanted) + "\n"),
            );
            usermod = usermod.args(["-G", &listed(&wanted)]);
            for group in current.symmetric_difference(&wanted) {
                let back = Command::of([
                    "gpasswd",
                    if current.contains(group) { "-a" } else { "-d" },
                    name,
                    "--",
                    group,
                ]);
                reversals.push(membership(name, group, back));
            }
        }
    } else if args.append {
        cx.warn("'append' is set, but no 'groups' are given, so it does nothing");
    }
    if reversals.is_empty() {
        return Ok(None);
    }
    cx.gate
        .run(usermod.args(["--", name]), Undo::Parts(reversals))
        .map_err(|error| error.with("name", name))
}

fn membership(user: &str, group: &str, back: Command) -> Reversal {
    let is_member = Probe::file("/etc/group").has("^{}:.*[:,]{}(?:,|$)", &[group, user]);
    Reversal::setting(
        format!("the group {group} of the user {user}"),
        is_member,
        back,
    )
}

/// libuser sets a group's members, not a user's groups.
fn move_between(
    cx: &Context,
    user: &str,
    current: &BTreeSet<String>,
    wanted: &BTreeSet<String>,
) -> Result<()> {
    for group in current.symmetric_difference(wanted) {
        let lgroupmod = |joins| {
            Command::of([
                "lgroupmod",
                if joins { "-M" } else { "-m" },
                user,
                "--",
                group,
            ])
        };
        cx.gate.run(
            lgroupmod(wanted.contains(group)),
            membership(user, group, lgroupmod(current.contains(group))),
        )?;
    }
    Ok(())
}

pub fn remove(args: &Params, cx: &Context) -> Result<Option<Output>> {
    let userdel = program(args.local, "userdel")
        .flag("-f", args.force && !args.local)
        .flag("-r", args.remove);
    let undo = Reversal::none(format!("the user {}", args.name), "its removal has no undo");
    cx.gate.run(userdel.args(["--", args.name]), undo)
}
