use crate::builtin::files::Document;
use crate::module::prelude::*;

pub static MODULE: Module = Module::new("community.general.pam_limits", "Sets a resource limit in `limits.conf`.", run)
    .params(&[
        Param::str("domain", "A user, `@group`, a range of ids or `*`.").required(),
        Param::str("limit_type", "Which limit; `-` is both.").choices(&["hard", "soft", "-"]).required(),
        Param::str("limit_item", "What is limited.").required().choices(&[
            "core",
            "data",
            "fsize",
            "memlock",
            "nofile",
            "rss",
            "stack",
            "cpu",
            "nproc",
            "as",
            "maxlogins",
            "maxsyslogins",
            "priority",
            "locks",
            "sigpending",
            "msgqueue",
            "nice",
            "rtprio",
            "chroot",
        ]),
        Param::str("value", "A number, or `unlimited`, `infinity` or `-1`.").required(),
        Param::bool("use_max", "Keep the file's value if that is higher.").default("false"),
        Param::bool("use_min", "Keep the file's value if that is lower.").default("false"),
        Param::str("comment", "A comment for the end of the line.").default(""),
        Param::path("dest", "The file.").default("/etc/security/limits.conf"),
        file_params::BACKUP,
    ]);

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

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let [domain, kind, item, value, comment] =
        ["domain", "limit_type", "limit_item", "value", "comment"].map(|name| args.str(name));
    if args.flag("use_max") && args.flag("use_min") {
        bail!("Cannot use use_min and use_max at the same time.");
    }
    let (wanted, file) = (size(value, item)?, Document::utf8(cx.host, args.path("dest"))?);
    let new_line = |old_comment: &str| {
        let comment = if comment.is_empty() { old_comment } else { comment }.replace('\n', " ");
        format!("{domain}\t{kind}\t{item}\t{value}{}{comment}\n", if comment.is_empty() { "" } else { "\t#" })
    };
    let (mut text, mut result) = (String::new(), None);
    for line in file.text.split_inclusive('\n') {
        let (setting, old_comment) = line.trim_end().split_once('#').unwrap_or((line, ""));
        match setting.split_whitespace().collect::<Vec<_>>()[..] {
            [a, b, c, old] if [a, b, c] == [domain, kind, item] => {
                let stays = old == value
                    || args.flag("use_max") && size(old, item)? >= wanted
                    || args.flag("use_min") && size(old, item)? <= wanted;
                text += result.insert(if stays { line.into() } else { new_line(old_comment) });
            }
            _ => text += line,
        }
    }
    if result.is_none() {
        text = crate::builtin::files::joined(&text, &[result.insert(new_line(""))]);
    }
    let bytes = file.bytes(text)?;
    let written = cx.gate.write(&Write { backup: args.flag("backup"), ..Write::edit(file.path, &bytes) })?;
    Ok(Outcome::new().with("msg", result).with_some("backup_file", written.backup))
}
