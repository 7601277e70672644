//! The user's row in `/etc/passwd`, and its groups.

use std::collections::BTreeSet;

use crate::builtin::accounts::group::{overrides, program};
use crate::facts::accounts::Table;
use crate::module::prelude::*;
use crate::system::Account;

/// A group's name and number. In check mode, an earlier task may be the one that makes it.
fn group(cx: &Context, name: &str) -> Result<(String, u32)> {
    match cx.host.group(name)? {
        Some(group) => Ok(group),
        None => cx.gate.presume(Error::new(format!("Group {name} does not exist"))).map(|()| (name.into(), u32::MAX)),
    }
}

fn wanted_groups(args: &Args, cx: &Context) -> Result<BTreeSet<String>> {
    let names = args.strs("groups").into_iter().flat_map(|names| names.split(',')).map(str::trim);
    names.filter(|name| !name.is_empty()).map(|name| Ok(group(cx, name)?.0)).collect()
}

fn listed(groups: &BTreeSet<String>) -> String {
    groups.iter().map(String::as_str).collect::<Vec<_>>().join(",")
}

pub fn create(args: &Args, cx: &Context) -> Result<()> {
    let (name, local, with_home) = (args.str("name"), args.flag("local"), args.flag("create_home"));
    let (groups, primary) = (wanted_groups(args, cx)?, args.opt_str("group").map(|name| group(cx, name)).transpose()?);
    let has_namesake = primary.is_none() && cx.host.group(name)?.is_some();
    let has_selinux = args.is_given("seuser") && cx.host.exists("/sys/fs/selinux/enforce");
    if args.is_given("seuser") && !has_selinux {
        cx.warn("'seuser' is ignored, since SELinux is not enabled");
    }
    let add = program(args, "useradd")
        .option("-u", args.int("uid").map(|uid| uid.to_string()))
        .flag("-o", args.is_given("uid") && args.flag("non_unique"))
        .option("-g", primary.map(|(name, _)| name))
        .flag(if local { "-n" } else { "-N" }, has_namesake)
        .option("-G", (!local && !groups.is_empty()).then(|| listed(&groups)))
        .option("-c", args.opt_str("comment"))
        .option("-d", args.opt_str("home"))
        .option("-s", args.opt_str("shell"))
        .option("-Z", args.opt_str("seuser").filter(|_| has_selinux))
        .option("-k", args.opt_str("skeleton").filter(|_| with_home))
        .flag("-m", with_home && !local)
        .flag("-M", !with_home)
        .flag("-r", args.flag("system"))
        .args(overrides(args, &["uid_min", "uid_max", "umask"])?);
    let home = args.opt_path("home").map_or_else(|| Path::new("/home").join(name), PathBuf::from);
    if with_home {
        cx.gate.parents(&home)?;
    }
    let made = (with_home && !cx.host.exists(&home)).then_some(home);
    let undo = Undo::Restore(made.into_iter().collect(), vec![program(args, "userdel").args(["--", name])]);
    cx.gate.run(add.args(["--", name]), undo).map_err(|error| error.with("name", name))?;
    if local { move_between(cx, name, &BTreeSet::new(), &groups) } else { Ok(()) }
}

pub fn modify(args: &Args, cx: &Context, user: &Account) -> Result<()> {
    overrides(args, &["uid_min", "uid_max", "umask"])?;
    let (name, local) = (user.name.as_str(), args.flag("local"));
    let text = |parameter| args.get(parameter).map(|value| value.text().into_owned());
    let mut fields = vec![
        ("-u", "uid", user.uid.to_string(), text("uid")),
        (
            "-g",
            "gid",
            user.gid.to_string(),
            args.opt_str("group").map(|name| group(cx, name)).transpose()?.map(|(_, gid)| gid.to_string()),
        ),
        ("-c", "comment", user.comment.clone(), text("comment")),
        ("-d", "home", user.home.to_string_lossy().into(), text("home")),
        ("-s", "shell", user.shell.to_string_lossy().into(), text("shell")),
    ];
    if args.is_given("groups") {
        let current: BTreeSet<String> = Table::read(cx.host, "/etc/group")?.groups_of(name).map(String::from).collect();
        let mut wanted = wanted_groups(args, cx)?;
        wanted.extend(current.iter().filter(|_| args.flag("append")).cloned());
        match local {
            true => move_between(cx, name, &current, &wanted)?,
            false => fields.push(("-G", "groups", listed(&current), Some(listed(&wanted)))),
        }
    } else if args.flag("append") {
        cx.warn("'append' is set, but no 'groups' are given, so it does nothing");
    }
    let (mut forward, mut back) = (Vec::new(), Vec::new());
    for (flag, field, old, new) in fields {
        let Some(new) = new.filter(|new| *new != old) else { continue };
        cx.gate.show(&format!("{field} of {name}"), &format!("{old}\n"), &format!("{new}\n"));
        let moves = flag == "-d" && args.flag("move_home");
        let is_stuck = moves && local && !cx.host.exists(&user.home);
        if is_stuck {
            cx.warn(format!("Ignoring move_home since the home folder {old} does not exist"));
        }
        let extra = (moves && !is_stuck).then_some("-m").or((flag == "-u" && args.flag("non_unique")).then_some("-o"));
        for (words, value) in [(&mut forward, new), (&mut back, old)] {
            words.extend([flag.to_owned(), value].into_iter().chain(extra.map(String::from)));
        }
    }
    if !forward.is_empty() {
        let usermod = |words| program(args, "usermod").args(words).args(["--", name]);
        cx.gate.run(usermod(forward), Undo::by(usermod(back))).map_err(|error| error.with("name", name))?;
    }
    Ok(())
}

/// libuser sets a group's members, not a user's groups.
fn move_between(cx: &Context, user: &str, current: &BTreeSet<String>, wanted: &BTreeSet<String>) -> Result<()> {
    current.symmetric_difference(wanted).try_for_each(|group| {
        let membership = |joins| Command::of(["lgroupmod", if joins { "-M" } else { "-m" }, user, "--", group]);
        cx.gate.run(membership(wanted.contains(group)), Undo::by(membership(current.contains(group)))).map(drop)
    })
}

pub fn remove(args: &Args, cx: &Context) -> Result<()> {
    let userdel =
        program(args, "userdel").flag("-f", args.flag("force") && !args.flag("local")).flag("-r", args.flag("remove"));
    cx.gate.run(userdel.args(["--", args.str("name")]), Undo::Impossible).map(drop)
}
