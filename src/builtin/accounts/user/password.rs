//! The user's row in `/etc/shadow`.

use crate::facts::accounts::Table;
use crate::module::prelude::*;

/// Each parameter that counts days, with its field of the row and its flag of `chage`.
const AGEING: [(&str, usize, &str); 5] = [
    ("password_expire_min", 3, "-m"),
    ("password_expire_max", 4, "-M"),
    ("password_expire_warn", 5, "-W"),
    ("password_expire_account_disable", 6, "-I"),
    ("expires", 7, "-E"),
];

pub fn apply(args: &Args, cx: &Context, is_new: bool) -> Result<()> {
    // Only root can read the file, so it is left alone unless the task is about it.
    if !AGEING.iter().map(|(name, ..)| name).chain(&["password", "password_lock"]).any(|name| args.is_given(name)) {
        return Ok(());
    }
    let (name, shadow) = (args.str("name"), Table::read(cx.host, "/etc/shadow")?);
    let row = shadow.row(name).unwrap_or_default();
    set_hash(args, cx, row.get(1).copied().unwrap_or_default(), is_new)?;
    let (mut forward, mut back) = (Vec::new(), Vec::new());
    for (parameter, field, flag) in AGEING {
        let unit = if parameter == "expires" { 86_400.0 } else { 1.0 };
        let Some(wanted) = args.float(parameter).map(|amount| ((amount / unit).floor() as i64).max(-1)) else {
            continue;
        };
        let current = row.get(field).and_then(|days| days.parse().ok()).unwrap_or(-1);
        if wanted != current || row.is_empty() {
            forward.extend([flag.into(), wanted.to_string()]);
            back.extend([flag.into(), current.to_string()]);
        }
    }
    if !forward.is_empty() {
        let chage = |words: Vec<String>| Command::new("chage").args(words).args(["--", name]);
        cx.gate.run(chage(forward), Undo::by(chage(back)))?;
    }
    Ok(())
}

fn set_hash(args: &Args, cx: &Context, current: &str, is_new: bool) -> Result<()> {
    let (name, lock) = (args.str("name"), args.opt_flag("password_lock"));
    let chpasswd = |hash: &str| Command::of(["chpasswd", "-e"]).stdin(format!("{name}:{hash}\n"));
    let given = args.opt_str("password");
    if given.is_some_and(|given| !looks_hashed(given)) {
        cx.warn("`password` does not look like a hash, so no password will match it; use the password_hash filter");
    }
    let is_due = |hash: &&str| {
        is_new
            || (args.str("update_password") == "always"
                && hash.trim_start_matches('!') != current.trim_start_matches('!'))
    };
    let change = match (given.filter(is_due), lock) {
        (Some(hash), Some(true)) => chpasswd(&format!("!{hash}")),
        (Some(hash), _) => chpasswd(hash),
        (None, Some(lock)) if lock != current.starts_with('!') && !is_new => {
            Command::of(["usermod", if lock { "-L" } else { "-U" }, "--", name])
        }
        _ => return Ok(()),
    };
    cx.gate.run(change, Undo::by(chpasswd(current))).map(drop)
}

fn looks_hashed(password: &str) -> bool {
    let is_encoded = |text: &str| text.chars().all(|letter| letter.is_ascii_alphanumeric() || "./=".contains(letter));
    match password.trim_start_matches('!').split('$').collect::<Vec<_>>()[..] {
        [only] => only.chars().all(|letter| letter == '*'),
        ["", scheme, .., hash] => {
            let length = [("1", 22), ("5", 43), ("6", 86)].iter().find(|(known, _)| *known == scheme);
            is_encoded(hash) && length.is_none_or(|(_, length)| hash.len() == *length)
        }
        _ => false,
    }
}
