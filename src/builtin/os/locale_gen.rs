use crate::builtin::files::{Document, joined};
use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "community.general.locale_gen",
    "Generates or removes locales.",
    Params,
    run
);

params! {
    struct Params<'a> {
        /// The locales: `en_GB.UTF-8`.
        name: Vec<&'a str> => required(),
        /// Whether they exist.
        state: Presence = "present",
    }
}

/// `locale -a` writes `UTF-8` as `utf8`.
fn normal(name: &str) -> String {
    name.split_once('.')
        .map_or(name.into(), |(language, charset)| {
            format!(
                "{language}.{}",
                charset.to_lowercase().replace(['-', '_'], "")
            )
        })
}

/// The locale that a line of `locale.gen` names, also when it is commented out.
fn named(line: &str) -> Option<&str> {
    let words: Vec<_> = line
        .trim_start_matches(['#', ' '])
        .split_whitespace()
        .collect();
    (words.len() == 2).then(|| words[0])
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let names = &args.name;
    let is_wanted = args.state == Presence::Present;
    let outcome = Outcome::from(
        map! { "name" => names.clone(), "mechanism" => "glibc", "ubuntu_mode" => false },
    );
    let file = Document::utf8(cx.host, Path::new("/etc/locale.gen"))?;
    if !file.exists {
        cx.gate.fail_unless_check_mode(
            Error::new("/etc/locale.gen is missing").hint("install the package \"locales\""),
        )?;
        return Ok(outcome.changed(true));
    }
    let installed = cx.host.cached("locales", || {
        Ok(cx
            .host
            .probe(Command::of(["locale", "-a"]))?
            .checked()?
            .out())
    })?;
    let is_installed = |name: &str| installed.lines().any(|line| normal(line) == normal(name));
    let mut text = file.text.clone();
    let supported = [
        "/usr/share/i18n/SUPPORTED",
        "/usr/local/share/i18n/SUPPORTED",
    ]
    .map(|list| cx.host.read_text(list).ok().flatten().unwrap_or_default())
    .join("\n");
    for name in names {
        let entry = supported.lines().find(|line| named(line) == Some(name));
        if entry.is_none() && !is_installed(name) {
            bail!(
                "The following locales you have entered are not available on your system: {name}"
            );
        }
        let switch = |line: &str| {
            if named(line) == Some(name) {
                format!(
                    "{}{}",
                    if is_wanted { "" } else { "# " },
                    line.trim_start_matches(['#', ' '])
                )
            } else {
                line.into()
            }
        };
        text = text.split_inclusive('\n').map(switch).collect();
        if let Some(entry) = entry
            && is_wanted
            && !text.lines().any(|line| named(line) == Some(name))
        {
            text = joined(&text, &[entry, "\n"]);
        }
    }
    // locale-gen starts by removing every locale.
    let steps = cx.gate.steps("locale-gen");
    if steps.were_cut_short || names.iter().any(|name| is_installed(name) != is_wanted) {
        steps.begin()?;
        cx.gate.write(&Write::edit(file.path, &file.bytes(text)?))?;
        let changing = names.iter().filter(|name| is_installed(name) != is_wanted);
        let undo = Undo::Parts(
            changing
                .map(|name| reversal(name, is_wanted, &supported))
                .collect(),
        );
        cx.gate.run(Command::new("locale-gen"), undo)?;
        steps.finish()?;
    }
    Ok(outcome)
}

/// Takes the one locale out of the archive, or compiles it again.
fn reversal(name: &str, is_added: bool, supported: &str) -> Reversal {
    let subject = format!("the locale {name}");
    let charset = supported
        .lines()
        .find(|line| named(line) == Some(name))
        .and_then(|line| line.split(' ').nth(1));
    let back = match charset {
        // A locale whose name has no character set is also filed under a name that has.
        _ if is_added => {
            Command::of(["localedef", "--delete-from-archive", &normal(name)]).args(match charset {
                Some(charset) if !name.contains(['.', '@']) => {
                    Some(normal(&format!("{name}.{charset}")))
                }
                _ => None,
            })
        }
        Some(charset) => {
            let modifier = name.find('@').map_or("", |at| &name[at..]);
            let source = format!(
                "{}{modifier}",
                name.split(['.', '@']).next().unwrap_or(name)
            );
            Command::of(["localedef", "-c", "-i", &source, "-f", charset, name])
        }
        None => return Reversal::none(subject, "its source is not known"),
    };
    Reversal::setting(
        subject,
        Probe::output(Command::of(["locale", "-a"])).has("^{}$", &[&normal(name)]),
        back,
    )
}
