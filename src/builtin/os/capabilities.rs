use std::collections::{BTreeMap, BTreeSet};

use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "community.general.capabilities",
    "Grants or removes a capability of a program file.",
    Params,
    run
);

params! {
    struct Params<'a> {
        /// The file.
        path: &'a Path => aliases(&["key"]),
        /// As `setcap` takes it: `cap_net_raw+ep`. To remove one, its name is enough.
        capability: &'a str => aliases(&["cap"]),
        /// Whether the file has it.
        state: Presence = "present",
    }
}

/// The flags of each capability.
type Set = BTreeMap<String, BTreeSet<char>>;

fn parse(text: &str) -> Set {
    let mut set = Set::new();
    for clause in text
        .to_lowercase()
        .split_whitespace()
        .filter(|clause| *clause != "=")
    {
        let (names, flags) = clause.split_at(clause.find(['=', '+', '-']).unwrap_or(clause.len()));
        let flags = flags
            .split('-')
            .next()
            .unwrap_or_default()
            .chars()
            .filter(char::is_ascii_alphabetic);
        set.extend(
            names
                .split(',')
                .map(|name| (name.into(), flags.clone().collect())),
        );
    }
    set
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let path = cx.gate.follow(args.path)?;
    let is_wanted = args.state == Presence::Present;
    let asked = parse(args.capability);
    if is_wanted && !args.capability.contains(['=', '+', '-']) {
        bail!("Couldn't find operator (one of: =, +, -)");
    } else if !cx.host.exists(&path) {
        cx.gate.fail_unless_check_mode(Error::new(format!(
            "Unable to get capabilities of {}: it does not exist",
            path.display()
        )))?;
        return Ok(Outcome::new().changed(true));
    }
    let listing = cx
        .host
        .probe(Command::new(cx.host.require("getcap")?).arg(&path))?
        .checked()?
        .out();
    let old = parse(
        listing
            .strip_prefix(&*path.to_string_lossy())
            .unwrap_or_default(),
    );
    let mut new = old.clone();
    new.retain(|name, _| !asked.contains_key(name));
    new.extend(
        asked
            .into_iter()
            .filter(|(_, flags)| is_wanted && !flags.is_empty()),
    );
    let text = |set: &Set| {
        set.iter()
            .map(|(name, flags)| format!("{name}={}", String::from_iter(flags)))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let setcap = cx.host.require("setcap")?;
    let set = |set: &Set| {
        Command::new(&setcap)
            .arg(if set.is_empty() {
                "-r".into()
            } else {
                text(set)
            })
            .arg(&path)
    };
    if new != old {
        cx.gate.show(
            &path.to_string_lossy(),
            &(text(&old) + "\n"),
            &(text(&new) + "\n"),
        );
        cx.gate
            .run(set(&new), Reversal::path("", &path, Part::Attributes))?;
    }
    Ok(Outcome::new()
        .with("state", args.state)
        .with_some("msg", (new != old).then_some("capabilities changed")))
}
