use crate::module::prelude::*;

pub static MODULE: Module = Module::new("community.general.git_config", "Sets or removes a setting of git.", run)
    .params(&[
        Param::str("name", "The setting: `user.name`.").required(),
        Param::str("value", "Its value."),
        Param::str("state", "Whether it is set.").choices(&["present", "absent"]).default("present"),
        Param::str("add_mode", "Replace its other values, or add to them.")
            .choices(&["add", "replace-all"])
            .default("replace-all"),
        Param::str("scope", "Which configuration.").choices(&["file", "local", "global", "system"]).default("system"),
        Param::path("repo", "The repository, for the `local` scope."),
        Param::path("file", "The file, for the `file` scope."),
    ])
    .rules(&[
        Rule::RequiredIf("scope", "local", &["repo"]),
        Rule::RequiredIf("scope", "file", &["file"]),
        Rule::RequiredIf("state", "present", &["value"]),
    ]);

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let (name, value, program) = (args.str("name"), args.str("value"), cx.host.require("git")?);
    let git = |words: &[&str]| {
        let config = Command::new(&program).arg("config").in_directory(args.opt_str("repo").unwrap_or("/"));
        config
            .arg(format!("--{}", args.str("scope")))
            .args(args.opt_path("file").filter(|_| args.str("scope") == "file"))
            .args(words)
    };
    // Exit code 1 says only that the setting or the file is missing.
    let found = cx.host.probe(git(&["--null", "--get-all", "--", name]))?;
    let listing = if found.rc == 1 && found.stderr.is_empty() { String::new() } else { found.checked()?.out() };
    let old: Vec<&str> = listing.split_terminator('\0').collect();
    let (is_wanted, adds) = (args.str("state") == "present", args.str("add_mode") == "add");
    let new = match is_wanted {
        true if adds && old.contains(&value) => old.clone(),
        true => [if adds { &old[..] } else { &[] }, &[value]].concat(),
        false => Vec::new(),
    };
    if new == old {
        return Ok(Outcome::new().with("msg", if is_wanted { "" } else { "no setting to unset" }));
    }
    cx.gate.show(name, &(old.join("\n") + "\n"), &(new.join("\n") + "\n"));
    let unset = git(&["--unset-all", "--", name]);
    let undo =
        is_wanted.then(|| unset.clone()).into_iter().chain(old.iter().map(|value| git(&["--add", "--", name, value])));
    let undo = Undo::Commands(undo.collect());
    cx.gate.run(
        if is_wanted { git(&[if adds { "--add" } else { "--replace-all" }, "--", name, value]) } else { unset },
        undo,
    )?;
    Ok(Outcome::new().with("msg", "setting changed"))
}
