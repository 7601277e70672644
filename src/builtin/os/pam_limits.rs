use crate::builtin::files::Document;
use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "community.general.pam_limits",
    "Sets a resource limit in `limits.conf`.",
    Params,
    run
);

params! {
    struct Params<'a> {
        /// A user, `@group`, a range of ids or `*`.
        domain: &'a str,
        /// Which limit; `-` is both.
        limit_type: &'a str => choices(&["hard", "soft", "-"]),
        /// What is limited.
        limit_item: &'a str
            => choices(&["core", "data", "fsize", "memlock", "nofile", "rss", "stack", "cpu", "nproc", "as", "maxlogins", "maxsyslogins", "priority", "locks", "sigpending", "msgqueue", "nice", "rtprio", "chroot"]),
        /// A number, or `unlimited`, `infinity` or `-1`.
        value: &'a str,
        /// Keep the file's value if that is higher.
        use_max: bool = "false",
        /// Keep the file's value if that is lower.
        use_min: bool = "false",
        /// A comment for the end of the line.
        comment: &'a str = "",
        /// The file.
        dest: &'a Path = "/etc/security/limits.conf",
        /// Keep a dated copy of the old file beside it.
        backup: bool = "false",
    }
}

fn size(value: &str, item: &str) -> Result<i64> {
    let is_priority = matches!(item, "nice" | "priority");
    match value.parse() {
        Ok(number @ -20..=19) if is_priority => Ok(number),
        _ if is_priority => bail!(
            "Value of {value} for item {item} is invalid. Value must be a number in the range -20 to 19 inclusive."
        ),
        Ok(number @ 0..) => Ok(number),
        _ if matches!(value, "unlimited" | "infinity" | "-1") || item == "chroot" => Ok(i64::MAX),
        _ => bail!(
            "Value of {value} for item {item} is invalid. Value must either be 'unlimited', 'infinity' or -1, or a limit of 0 or larger."
        ),
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let Params {
        domain,
        limit_type: kind,
        limit_item: item,
        value,
        comment,
        ..
    } = *args;
    if args.use_max && args.use_min {
        bail!("Cannot use use_min and use_max at the same time.");
    }
    let wanted = size(value, item)?;
    let file = Document::utf8(cx.host, args.dest)?;
    let new_line = |old_comment: &str| {
        let comment = if comment.is_empty() {
            old_comment
        } else {
            comment
        }
        .replace('\n', " ");
        format!(
            "{domain}\t{kind}\t{item}\t{value}{}{comment}\n",
            if comment.is_empty() { "" } else { "\t#" }
        )
    };
    let mut text = String::new();
    let mut result = None;
    for line in file.text.split_inclusive('\n') {
        let (setting, old_comment) = line.trim_end().split_once('#').unwrap_or((line, ""));
        match setting.split_whitespace().collect::<Vec<_>>()[..] {
            [a, b, c, old] if [a, b, c] == [domain, kind, item] => {
                let stays = old == value
                    || args.use_max && size(old, item)? >= wanted
                    || args.use_min && size(old, item)? <= wanted;
                text += result.insert(if stays {
                    line.into()
                } else {
                    new_line(old_comment)
                });
            }
            _ => text += line,
        }
    }
    if result.is_none() {
        text = crate::builtin::files::joined(&text, &[result.insert(new_line(""))]);
    }
    let bytes = file.bytes(text)?;
    let written = cx.gate.write(&Write {
        backup: args.backup,
        ..Write::edit(file.path, &bytes)
    })?;
    Ok(Outcome::new()
        .with("msg", result)
        .with_some("backup_file", written.backup))
}
