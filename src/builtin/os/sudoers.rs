use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "community.general.sudoers",
    "Keeps one rule in a file of `sudoers.d`.",
    Params,
    run
)
.rules(&[
    Rule::Exclusive(&["user", "group"]),
    Rule::RequiredIf("state", "present", &["commands"]),
]);

choices! {
    pub(crate) enum Validation { Absent = "absent", Detect = "detect", Required = "required" }
}

params! {
    struct Params<'a> {
        /// The name of the file.
        name: &'a str,
        /// The user that the rule is for.
        user: Option<&'a str>,
        /// The group that the rule is for.
        group: Option<&'a str>,
        /// What may be run, or `ALL`.
        commands: Vec<&'a str>,
        /// As whom.
        runas: Option<&'a str>,
        /// On which host.
        host: &'a str = "ALL",
        /// Ask for no password.
        nopassword: bool = "true",
        /// Let the environment be kept.
        setenv: bool = "false",
        /// Keep the commands from running others.
        noexec: bool = "false",
        /// `Defaults` settings for this user or group.
        defaults: Vec<&'a str>,
        /// Whether the file exists.
        state: Presence = "present",
        /// The folder.
        sudoers_path: &'a Path = "/etc/sudoers.d",
        /// Whether `visudo` must accept it; `detect` asks it if it is installed.
        validation: Validation = "detect",
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let path = args.sudoers_path.join(args.name);
    if args.state == Presence::Absent {
        return cx.gate.remove(&path).map(|_| Outcome::new());
    }
    let Some(who) = args
        .user
        .map(String::from)
        .or(args.group.map(|group| format!("%{group}")))
    else {
        bail!("one of the following is required: user, group")
    };
    let tags = [
        (args.noexec, "NOEXEC:"),
        (args.nopassword, "NOPASSWD:"),
        (args.setenv, "SETENV:"),
    ];
    let tags: String = tags
        .iter()
        .filter(|(is_set, _)| *is_set)
        .map(|(_, tag)| *tag)
        .collect();
    let as_whom = args
        .runas
        .map(|user| format!("({user})"))
        .unwrap_or_default();
    let mut lines: Vec<_> = args
        .defaults
        .iter()
        .map(|setting| format!("Defaults:{who} {setting}"))
        .collect();
    lines.push(format!(
        "{who} {}={as_whom}{tags} {}",
        args.host,
        args.commands.join(", ")
    ));
    if lines.iter().any(|line| line.contains('\n')) {
        bail!("a part of the rule has a line break in it, which would start another rule");
    }
    let validates = match args.validation {
        Validation::Required => cx.host.require("visudo").map(|_| true)?,
        how => how == Validation::Detect && cx.host.which("visudo").is_some(),
    };
    let text = lines.join("\n") + "\n";
    let validate = validates.then_some("visudo -c -f %s");
    cx.gate.write(&Write {
        attributes: Attributes::with_mode(0o440),
        validate,
        ..Write::bytes(&path, &text)
    })?;
    Ok(Outcome::new())
}
