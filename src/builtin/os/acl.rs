use crate::module::prelude::*;

pub static MODULE: Module =
    Module::new("ansible.posix.acl", "Sets, removes or lists the entries of a file's ACL.", run)
        .params(&[
            Param::path("path", "The file or folder.").aliases(&["name"]).required(),
            Param::str("state", "What to do with the entry.").choices(&["query", "present", "absent"]).default("query"),
            Param::str("etype", "The kind of entry.").choices(&["user", "group", "mask", "other"]),
            Param::str("entity", "The user or group.").default(""),
            Param::str("permissions", "Any of `r`, `w`, `x` and `X`."),
            Param::str("entry", "The last three as one: `user:bob:rw`."),
            Param::bool("default", "Work on the ACL that a folder hands down.").default("false"),
            Param::bool("recursive", "Also all that is in the folder.").aliases(&["recurse"]).default("false"),
            Param::bool("follow", "Follow links.").default("true"),
            Param::str("recalculate_mask", "Whether the mask is worked out anew.")
                .choices(&["default", "mask", "no_mask"])
                .default("default"),
            Param::bool("use_nfsv4_acls", "Not supported, so it must be false.").default("false"),
        ])
        .rules(&[Rule::Exclusive(&["entry", "etype"]), Rule::Exclusive(&["entry", "permissions"])])
        .notes("It needs `getfacl` and `setfacl`. NFSv4 ACLs are not supported.");

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let (path, state) = (args.path("path"), args.str("state"));
    if args.flag("use_nfsv4_acls") {
        bail!("use_nfsv4_acls is not supported");
    } else if !cx.host.exists(path) {
        cx.gate.presume(Error::new("Path not found or not accessible."))?;
        return Ok(Outcome::new().changed(state != "query"));
    } else if state == "query" && (args.flag("recursive") || args.str("recalculate_mask") != "default") {
        bail!("'recursive' and 'recalculate_mask' MUST NOT be set when 'state=query'.");
    }
    let path = if args.flag("follow") { cx.gate.follow(path)? } else { path.into() };
    let tool = |name| {
        Ok::<_, Error>(
            Command::new(cx.host.require(name)?)
                .flag("--recursive", args.flag("recursive"))
                .flag("--physical", !args.flag("follow")),
        )
    };
    let output = |command: Command| Ok::<_, Error>(cx.host.probe(command.arg("--").arg(&path))?.checked()?.out());
    let mut message = "current acl".into();
    if state != "query" {
        let entry = entry(args)?;
        let change = tool("setfacl")?
            .flag("--default", args.flag("default"))
            .flag("--mask", args.str("recalculate_mask") == "mask")
            .flag("--no-mask", args.str("recalculate_mask") == "no_mask");
        let edit = [if state == "present" { "--modify" } else { "--remove" }, &entry];
        // A trial marks each file that would stay as it is.
        let trial = output(change.clone().arg("--test").args(edit))?;
        let changing = trial.lines().filter(|line| !line.ends_with("*,*")).filter_map(|line| line.rsplit_once(": "));
        let reversals: Vec<_> = changing.map(|(file, _)| Reversal::path("", file, Part::Attributes)).collect();
        if !reversals.is_empty() {
            cx.gate.run(change.args(edit).arg("--").arg(&path), Undo::Parts(reversals))?;
        }
        message = format!("{entry} is {state}");
    }
    let listing =
        output(tool("getfacl")?.flag("--default", args.flag("default")).args(["--absolute-names", "--omit-header"]))?;
    Ok(Outcome::new().with("msg", message).with("acl", listing.trim_end().lines().collect::<Value>()))
}

fn entry(args: &Args) -> Result<String> {
    let is_wanted = args.str("state") == "present";
    let parts: Vec<&str> = match args.opt_str("entry") {
        Some(entry) => entry.split(':').collect(),
        None => {
            [args.opt_str("etype"), args.opt_str("entity"), args.opt_str("permissions")].into_iter().flatten().collect()
        }
    };
    let own = parts.len() - usize::from(matches!(parts[0], "d" | "default"));
    match own {
        3 if is_wanted => Ok(parts.join(":")),
        2 if !is_wanted => Ok(parts.join(":")),
        _ if is_wanted => bail!("'etype' and 'permissions' MUST be set when 'state=present'."),
        _ => bail!("'etype' MUST be set, and 'permissions' MUST NOT, when 'state=absent'."),
    }
}
