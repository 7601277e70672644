use crate::module::prelude::*;

pub static MODULE: Module = Module::new("community.general.sudoers", "Keeps one rule in a file of `sudoers.d`.", run)
    .params(&[
        Param::str("name", "The name of the file.").required(),
        Param::str("user", "The user that the rule is for."),
        Param::str("group", "The group that the rule is for."),
        Param::list("commands", "What may be run, or `ALL`."),
        Param::str("runas", "As whom."),
        Param::str("host", "On which host.").default("ALL"),
        Param::bool("nopassword", "Ask for no password.").default("true"),
        Param::bool("setenv", "Let the environment be kept.").default("false"),
        Param::bool("noexec", "Keep the commands from running others.").default("false"),
        Param::list("defaults", "`Defaults` settings for this user or group."),
        Param::str("state", "Whether the file exists.").choices(&["present", "absent"]).default("present"),
        Param::path("sudoers_path", "The folder.").default("/etc/sudoers.d"),
        Param::str("validation", "Whether `visudo` must accept it; `detect` asks it if it is installed.")
            .choices(&["absent", "detect", "required"])
            .default("detect"),
    ])
    .rules(&[Rule::Exclusive(&["user", "group"]), Rule::RequiredIf("state", "present", &["commands"])]);

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let path = args.path("sudoers_path").join(args.str("name"));
    if args.str("state") == "absent" {
        return cx.gate.remove(&path).map(|_| Outcome::new());
    }
    let Some(who) = args.opt_str("user").map(String::from).or(args.opt_str("group").map(|group| format!("%{group}")))
    else {
        bail!("one of the following is required: user, group")
    };
    let tags = [("noexec", "NOEXEC:"), ("nopassword", "NOPASSWD:"), ("setenv", "SETENV:")];
    let tags: String = tags.iter().filter(|(flag, _)| args.flag(flag)).map(|(_, tag)| *tag).collect();
    let as_whom = args.opt_str("runas").map(|user| format!("({user})")).unwrap_or_default();
    let mut lines: Vec<_> = args.strs("defaults").iter().map(|setting| format!("Defaults:{who} {setting}")).collect();
    lines.push(format!("{who} {}={as_whom}{tags} {}", args.str("host"), args.strs("commands").join(", ")));
    if lines.iter().any(|line| line.contains('\n')) {
        bail!("a part of the rule has a line break in it, which would start another rule");
    }
    let validates = match args.str("validation") {
        "required" => cx.host.require("visudo").map(|_| true)?,
        how => how == "detect" && cx.host.which("visudo").is_some(),
    };
    let (text, validate) = (lines.join("\n") + "\n", validates.then_some("visudo -c -f %s"));
    cx.gate.write(&Write { attributes: Attributes::with_mode(0o440), validate, ..Write::bytes(&path, &text) })?;
    Ok(Outcome::new())
}
