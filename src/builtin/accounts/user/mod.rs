mod account;
mod home;
mod password;

use crate::facts::accounts::Table;
use crate::module::prelude::*;
use crate::system::Account;
use crate::system::Output;

pub static MODULE: Module =
    module!("ansible.builtin.user", "Makes, changes or removes a user.", Params, run).notes(
        "It needs shadow's programs, not BusyBox's. The hash goes to `chpasswd` on its standard input, so that no \
         other user can see it. Removing a user cannot be undone.",
    );

choices! {
    pub(crate) enum UpdatePassword { Always = "always", OnCreate = "on_create" }
}

params! {
    struct Params<'a> {
        /// The user.
        name: &'a str => aliases(&["user"]),
        /// Whether the user should exist.
        state: Presence = "present",
        /// The user's number.
        uid: Option<i64>,
        /// The lowest number that a new user may get.
        uid_min: Option<i64>,
        /// The highest number that a new user may get.
        uid_max: Option<i64>,
        /// Allow a `uid` that another user has.
        non_unique: bool = "false",
        /// Make a new user a system account.
        system: bool = "false",
        /// The primary group.
        group: Option<&'a str>,
        /// The other groups.
        groups: Vec<&'a str>,
        /// Add to `groups`, and leave none.
        append: bool = "false",
        /// The GECOS field.
        comment: Option<&'a str>,
        /// The login shell.
        shell: Option<&'a str> => kind(Kind::Path),
        /// The home folder.
        home: Option<&'a Path>,
        /// Make the home folder if it is missing.
        create_home: bool = "true" => aliases(&["createhome"]),
        /// Move the old home folder to `home`.
        move_home: bool = "false",
        /// The folder that a new home is a copy of.
        skeleton: Option<&'a str>,
        /// The mask of a new home's permissions.
        umask: Option<&'a str>,
        /// The SELinux user of a new account.
        seuser: Option<&'a str>,
        /// The password's hash.
        password: Option<&'a str> => secret(),
        /// When to set `password`.
        update_password: UpdatePassword = "always",
        /// Whether the password is locked.
        password_lock: Option<bool>,
        /// When the account ends, in seconds since 1970; negative for never.
        expires: Option<f64>,
        /// The fewest days between changes of the password.
        password_expire_min: Option<i64>,
        /// The most days between changes of the password.
        password_expire_max: Option<i64>,
        /// The days of warning before the password expires.
        password_expire_warn: Option<i64>,
        /// The days from the password's expiry to the account's.
        password_expire_account_disable: Option<i64>,
        /// Make an SSH key if there is none.
        generate_ssh_key: bool = "false",
        /// The key's type.
        ssh_key_type: &'a str = "rsa",
        /// The key's size.
        ssh_key_bits: Option<i64>,
        /// The key's path, from the home folder.
        ssh_key_file: Option<&'a str> => kind(Kind::Path),
        /// The key's comment.
        ssh_key_comment: Option<&'a str>,
        /// The key's passphrase.
        ssh_key_passphrase: Option<&'a str> => secret(),
        /// Remove a user who is logged in; or replace the SSH key.
        force: bool = "false",
        /// Remove the home folder and the mail with the user.
        remove: bool = "false",
        /// Go by `/etc/passwd` alone, and use libuser's programs.
        local: bool = "false",
        /// For macOS; as in Ansible, it does nothing on Linux.
        _hidden: Option<bool>,
        /// For BSD; as in Ansible, it does nothing on Linux.
        _login_class: Option<&'a str>,
        /// For Solaris; as in Ansible, it does nothing on Linux.
        _authorization: Option<&'a str>,
        /// For Solaris; as in Ansible, it does nothing on Linux.
        _profile: Option<&'a str>,
        /// For Solaris; as in Ansible, it does nothing on Linux.
        _role: Option<&'a str>,
    }
}

fn find(args: &Params, host: &Host) -> Result<Option<Account>> {
    let name = args.name;
    if args.local && Table::read(host, "/etc/passwd")?.row(name).is_none() {
        return Ok(None);
    }
    Ok(host.user(name)?.filter(|user| user.name == name))
}

/// What one of shadow's programs has warned of, as the return value `stderr`.
fn complaint(output: Option<Output>) -> Option<(Value, Value)> {
    output
        .filter(|output| !output.stderr.is_empty())
        .map(|output| ("stderr".into(), output.err().into()))
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let name = args.name;
    // These would add fields or rows to the account files.
    for (field, text) in [
        ("name", name),
        ("password", args.password.unwrap_or_default()),
    ] {
        if text.contains([':', '\n']) {
            bail!("the {field} has a colon or a newline");
        }
    }
    let existing = find(args, cx.host)?;
    let mut outcome = map! { "name" => name, "state" => args.state };
    if args.state == Presence::Absent {
        if existing.is_some() {
            outcome.extend(complaint(account::remove(args, cx)?));
            outcome.extend(map! { "force" => args.force, "remove" => args.remove });
        }
        return Ok(outcome.into());
    }
    let creation = cx.gate.steps(&format!("new user {name}"));
    match &existing {
        Some(user) => {
            outcome.extend(complaint(account::modify(args, cx, user)?));
            outcome.extend(map! { "append" => args.append, "move_home" => args.move_home });
        }
        None => {
            creation.begin()?;
            // A name that is refused must not make a later account of that name pass for a new one.
            match account::create(args, cx) {
                Ok(output) => outcome.extend(complaint(output)),
                Err(error) if find(args, cx.host)?.is_none() => {
                    return creation.finish().and(Err(error));
                }
                Err(error) => return Err(error),
            }
            outcome.extend(map! { "system" => args.system, "create_home" => args.create_home });
        }
    }
    let Some(user) = find(args, cx.host)? else {
        return Ok(outcome.into());
    };
    password::apply(args, cx, existing.is_none() || creation.were_cut_short)?;
    let furnishing = cx.gate.steps(&format!("home of {name}"));
    let is_half_made = furnishing.were_cut_short || creation.were_cut_short;
    let needs_home = args.create_home && (is_half_made || !cx.host.exists(&user.home));
    if needs_home {
        furnishing.begin()?;
    }
    creation.finish()?;
    if needs_home {
        home::create(args, cx, &user)?;
        furnishing.finish()?;
    }
    if args.generate_ssh_key {
        outcome.extend(home::ssh_key(args, cx, &user)?);
    }
    let primary = cx.host.group(&user.gid.to_string())?.map(|(name, _)| name);
    outcome.extend(map! { "uid" => user.uid, "group" => user.gid, "comment" => user.comment, "home" => user.home, "shell" => user.shell,
    });
    Ok(Outcome::from(outcome)
        .with(
            "groups",
            Table::read(cx.host, "/etc/group")?
                .groups_of(name)
                .filter(|group| Some(*group) != primary.as_deref())
                .collect::<Vec<_>>()
                .join(","),
        )
        .with_some("password", args.password.map(|_| "NOT_LOGGING_PASSWORD")))
}
