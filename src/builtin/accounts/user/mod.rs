mod account;
mod home;
mod password;

use crate::facts::accounts::Table;
use crate::module::prelude::*;
use crate::system::Account;

pub static MODULE: Module = Module::new("ansible.builtin.user", "Makes, changes or removes a user.", run)
    .params(&[
        Param::str("name", "The user.").aliases(&["user"]).required(),
        Param::str("state", "Whether the user should exist.").choices(&["absent", "present"]).default("present"),
        Param::int("uid", "The user's number."),
        Param::int("uid_min", "The lowest number that a new user may get."),
        Param::int("uid_max", "The highest number that a new user may get."),
        Param::bool("non_unique", "Allow a `uid` that another user has.").default("false"),
        Param::bool("system", "Make a new user a system account.").default("false"),
        Param::str("group", "The primary group."),
        Param::list("groups", "The other groups."),
        Param::bool("append", "Add to `groups`, and leave none.").default("false"),
        Param::str("comment", "The GECOS field."),
        Param::path("shell", "The login shell."),
        Param::path("home", "The home folder."),
        Param::bool("create_home", "Make the home folder if it is missing.").aliases(&["createhome"]).default("true"),
        Param::bool("move_home", "Move the old home folder to `home`.").default("false"),
        Param::str("skeleton", "The folder that a new home is a copy of."),
        Param::str("umask", "The mask of a new home's permissions."),
        Param::str("seuser", "The SELinux user of a new account."),
        Param::str("password", "The password's hash.").secret(),
        Param::str("update_password", "When to set `password`.").choices(&["always", "on_create"]).default("always"),
        Param::bool("password_lock", "Whether the password is locked."),
        Param::float("expires", "When the account ends, in seconds since 1970; negative for never."),
        Param::int("password_expire_min", "The fewest days between changes of the password."),
        Param::int("password_expire_max", "The most days between changes of the password."),
        Param::int("password_expire_warn", "The days of warning before the password expires."),
        Param::int("password_expire_account_disable", "The days from the password's expiry to the account's."),
        Param::bool("generate_ssh_key", "Make an SSH key if there is none.").default("false"),
        Param::str("ssh_key_type", "The key's type.").default("rsa"),
        Param::int("ssh_key_bits", "The key's size."),
        Param::path("ssh_key_file", "The key's path, from the home folder."),
        Param::str("ssh_key_comment", "The key's comment."),
        Param::str("ssh_key_passphrase", "The key's passphrase.").secret(),
        Param::bool("force", "Remove a user who is logged in; or replace the SSH key.").default("false"),
        Param::bool("remove", "Remove the home folder and the mail with the user.").default("false"),
        Param::bool("local", "Go by `/etc/passwd` alone, and use libuser's programs.").default("false"),
        Param::bool("hidden", "For macOS; as in Ansible, it does nothing on Linux."),
        Param::str("login_class", "For BSD; as in Ansible, it does nothing on Linux."),
        Param::str("authorization", "For Solaris; as in Ansible, it does nothing on Linux."),
        Param::str("profile", "For Solaris; as in Ansible, it does nothing on Linux."),
        Param::str("role", "For Solaris; as in Ansible, it does nothing on Linux."),
    ])
    .notes(
        "It needs shadow's programs, not BusyBox's. The hash goes to `chpasswd` on its standard input, so that no \
         other user can see it. Removing a user cannot be undone.",
    );

fn find(args: &Args, host: &Host) -> Result<Option<Account>> {
    let name = args.str("name");
    if args.flag("local") && Table::read(host, "/etc/passwd")?.row(name).is_none() {
        return Ok(None);
    }
    Ok(host.user(name)?.filter(|user| user.name == name))
}

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let name = args.str("name");
    // These would add fields or rows to the account files.
    if let Some(field) = ["name", "password"].iter().find(|field| args.str(field).contains([':', '\n'])) {
        bail!("the {field} has a colon or a newline");
    }
    let (existing, mut outcome) = (find(args, cx.host)?, map! { "name" => name, "state" => args.str("state") });
    if args.str("state") == "absent" {
        if existing.is_some() {
            account::remove(args, cx)?;
            outcome.extend(map! { "force" => args.flag("force"), "remove" => args.flag("remove") });
        }
        return Ok(outcome.into());
    }
    let creation = cx.gate.steps(&format!("new user {name}"));
    match &existing {
        Some(user) => {
            account::modify(args, cx, user)?;
            outcome.extend(map! { "append" => args.flag("append"), "move_home" => args.flag("move_home") });
        }
        None => {
            creation.begin()?;
            // A name that is refused must not make a later account of that name pass for a new one.
            if let Err(error) = account::create(args, cx) {
                return if find(args, cx.host)?.is_none() { creation.finish().and(Err(error)) } else { Err(error) };
            }
            outcome.extend(map! { "system" => args.flag("system"), "create_home" => args.flag("create_home") });
        }
    }
    let Some(user) = find(args, cx.host)? else { return Ok(outcome.into()) };
    password::apply(args, cx, existing.is_none() || creation.were_cut_short)?;
    let furnishing = cx.gate.steps(&format!("home of {name}"));
    let is_half_made = furnishing.were_cut_short || creation.were_cut_short;
    let needs_home = args.flag("create_home") && (is_half_made || !cx.host.exists(&user.home));
    if needs_home {
        furnishing.begin()?;
    }
    creation.finish()?;
    if needs_home {
        home::create(args, cx, &user)?;
        furnishing.finish()?;
    }
    if args.flag("generate_ssh_key") {
        outcome.extend(home::ssh_key(args, cx, &user)?);
    }
    outcome.extend(map! {
        "uid" => user.uid, "group" => user.gid, "comment" => user.comment, "home" => user.home, "shell" => user.shell,
    });
    Ok(Outcome::from(outcome)
        .with("groups", Table::read(cx.host, "/etc/group")?.groups_of(name).collect::<Vec<_>>().join(","))
        .with_some("password", args.get("password").map(|_| "NOT_LOGGING_PASSWORD")))
}
