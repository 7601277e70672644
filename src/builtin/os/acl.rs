use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.posix.acl",
    "Sets, removes or lists the entries of a file's ACL.",
    Params,
    run
)
.rules(&[
    Rule::Exclusive(&["entry", "etype"]),
    Rule::Exclusive(&["entry", "permissions"]),
])
.notes("It needs `getfacl` and `setfacl`. NFSv4 ACLs are not supported.");

choices! {
    pub(crate) enum State { Query = "query", Present = "present", Absent = "absent" }
}

choices! {
    pub(crate) enum RecalculateMask { Default = "default", Mask = "mask", NoMask = "no_mask" }
}

params! {
    struct Params<'a> {
        /// The file or folder.
        path: &'a Path => aliases(&["name"]),
        /// What to do with the entry.
        state: State = "query",
        /// The kind of entry.
        etype: Option<&'a str> => choices(&["user", "group", "mask", "other"]),
        /// The user or group.
        entity: &'a str = "",
        /// Any of `r`, `w`, `x` and `X`.
        permissions: Option<&'a str>,
        /// The last three as one: `user:bob:rw`.
        entry: Option<&'a str>,
        /// Work on the ACL that a folder hands down.
        default: bool = "false",
        /// Also all that is in the folder.
        recursive: bool = "false" => aliases(&["recurse"]),
        /// Follow links.
        follow: bool = "true",
        /// Whether the mask is worked out anew.
        recalculate_mask: RecalculateMask = "default",
        /// Not supported, so it must be false.
        use_nfsv4_acls: bool = "false",
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let path = args.path;
    let state = args.state;
    if args.use_nfsv4_acls {
        bail!("use_nfsv4_acls is not supported");
    } else if !cx.host.exists(path) {
        cx.gate
            .fail_unless_check_mode(Error::new("Path not found or not accessible."))?;
        return Ok(Outcome::new().changed(state != State::Query));
    } else if state == State::Query
        && (args.recursive || args.recalculate_mask != RecalculateMask::Default)
    {
        bail!("'recursive' and 'recalculate_mask' MUST NOT be set when 'state=query'.");
    }
    let path = if args.follow {
        cx.gate.follow(path)?
    } else {
        path.into()
    };
    let tool = |name| {
        Ok::<_, Error>(
            Command::new(cx.host.require(name)?)
                .flag("--recursive", args.recursive)
                .flag("--physical", !args.follow),
        )
    };
    let output = |command: Command| {
        Ok::<_, Error>(
            cx.host
                .probe(command.arg("--").arg(&path))?
                .checked()?
                .out(),
        )
    };
    let mut message = "current acl".into();
    if state != State::Query {
        let entry = entry(args)?;
        let change = tool("setfacl")?
            .flag("--default", args.default)
            .flag("--mask", args.recalculate_mask == RecalculateMask::Mask)
            .flag(
                "--no-mask",
                args.recalculate_mask == RecalculateMask::NoMask,
            );
        let edit = [
            if state == State::Present {
                "--modify"
            } else {
                "--remove"
            },
            &entry,
        ];
        // A trial marks each file that would stay as it is.
        let trial = output(change.clone().arg("--test").args(edit))?;
        let changing = trial
            .lines()
            .filter(|line| !line.ends_with("*,*"))
            .filter_map(|line| line.rsplit_once(": "));
        let reversals: Vec<_> = changing
            .map(|(file, _)| Reversal::path("", file, Part::Attributes))
            .collect();
        if !reversals.is_empty() {
            cx.gate.run(
                change.args(edit).arg("--").arg(&path),
                Undo::Parts(reversals),
            )?;
        }
        message = format!("{entry} is {state}");
    }
    let listing = output(
        tool("getfacl")?
            .flag("--default", args.default)
            .args(["--absolute-names", "--omit-header"]),
    )?;
    Ok(Outcome::new()
        .with("msg", message)
        .with("acl", listing.trim_end().lines().collect::<Value>()))
}

fn entry(args: &Params) -> Result<String> {
    let is_wanted = args.state == State::Present;
    let parts: Vec<&str> = match args.entry {
        Some(entry) => entry.split(':').collect(),
        None => [args.etype, Some(args.entity), args.permissions]
            .into_iter()
            .flatten()
            .collect(),
    };
    let own = parts.len() - usize::from(matches!(parts[0], "d" | "default"));
    match own {
        3 if is_wanted => Ok(parts.join(":")),
        2 if !is_wanted => Ok(parts.join(":")),
        _ if is_wanted => bail!("'etype' and 'permissions' MUST be set when 'state=present'."),
        _ => bail!("'etype' MUST be set, and 'permissions' MUST NOT, when 'state=absent'."),
    }
}
