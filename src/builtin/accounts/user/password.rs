//! The user's row in `/etc/shadow`.

use super::{Params, UpdatePassword};
use crate::facts::accounts::Table;
use crate::module::prelude::*;

pub fn apply(args: &Params, cx: &Context, is_new: bool) -> Result<()> {
    // Each in days, with its field of the shadow file and chage's flag.
    let ageing = [
        ("password_expire_min", args.password_expire_min, 3, "-m"),
        ("password_expire_max", args.password_expire_max, 4, "-M"),
        ("password_expire_warn", args.password_expire_warn, 5, "-W"),
        (
            "password_expire_account_disable",
            args.password_expire_account_disable,
            6,
            "-I",
        ),
        (
            "expires",
            args.expires
                .map(|seconds| (seconds / 86_400.0).floor() as i64),
            7,
            "-E",
        ),
    ];
    // Only root can read the file, so it is left alone unless the task is about it.
    if args.password.is_none()
        && args.password_lock.is_none()
        && ageing.iter().all(|(_, days, ..)| days.is_none())
    {
        return Ok(());
    }
    let name = args.name;
    let shadow = Table::read(cx.host, "/etc/shadow")?;
    let row = shadow.row(name).unwrap_or_default();
    set_hash(args, cx, &row, is_new)?;
    let mut chage = Command::new("chage");
    let mut reversals = Vec::new();
    for (parameter, days, field, flag) in ageing {
        let Some(wanted) = days.map(|days| days.max(-1)) else {
            continue;
        };
        let current = row
            .get(field)
            .and_then(|days| days.parse().ok())
            .unwrap_or(-1);
        if wanted != current || row.is_empty() {
            chage = chage.args([flag, &wanted.to_string()]);
            let back = Command::of(["chage", flag, &current.to_string(), "--", name]);
            let subject = format!("{parameter} of the user {name}");
            reversals.push(Reversal::setting(
                subject,
                Probe::field("/etc/shadow", name, field),
                back,
            ));
        }
    }
    if !reversals.is_empty() {
        cx.gate
            .run(chage.args(["--", name]), Undo::Parts(reversals))?;
    }
    Ok(())
}

fn set_hash(args: &Params, cx: &Context, row: &[&str], is_new: bool) -> Result<()> {
    let current = row.get(1).copied().unwrap_or_default();
    let name = args.name;
    let lock = args.password_lock;
    let chpasswd = |hash: &str| Command::of(["chpasswd", "-e"]).stdin(format!("{name}:{hash}\n"));
    let given = args.password;
    if given.is_some_and(|given| !looks_hashed(given)) {
        cx.warn("`password` does not look like a hash, so no password will match it; use the password_hash filter");
    }
    let is_due = |hash: &&str| {
        (is_new || args.update_password == UpdatePassword::Always)
            && (hash.trim_start_matches('!') != current.trim_start_matches('!')
                || is_new && *hash != current && lock != Some(true))
    };
    let change = match (given.filter(is_due), lock) {
        (Some(hash), Some(true)) => chpasswd(&format!("!{hash}")),
        (Some(hash), _) => chpasswd(hash),
        (None, Some(lock)) if lock != current.starts_with('!') && !is_new => {
            Command::of(["usermod", if lock { "-L" } else { "-U" }, "--", name])
        }
        _ => return Ok(()),
    };
    // chpasswd also sets the day of the last change, by which an administrator forces a new password.
    let last_change = row
        .get(2)
        .copied()
        .filter(|day| !day.is_empty())
        .unwrap_or("-1");
    let subject = format!("the password of the user {name}");
    let undo = Reversal::setting(
        subject,
        Probe::field("/etc/shadow", name, 1),
        chpasswd(current),
    )
    .and_while(Probe::field("/etc/shadow", name, 2))
    .then(Command::of(["chage", "-d", last_change, "--", name]));
    cx.gate.run(change, undo).map(drop)
}

fn looks_hashed(password: &str) -> bool {
    let is_encoded = |text: &str| {
        text.chars()
            .all(|letter| letter.is_ascii_alphanumeric() || "./=".contains(letter))
    };
    match password
        .trim_start_matches('!')
        .split('$')
        .collect::<Vec<_>>()[..]
    {
        [only] => only.chars().all(|letter| letter == '*'),
        ["", scheme, .., hash] => {
            let length = [("1", 22), ("5", 43), ("6", 86)]
                .iter()
                .find(|(known, _)| *known == scheme);
            is_encoded(hash) && length.is_none_or(|(_, length)| hash.len() == *length)
        }
        _ => false,
    }
}
