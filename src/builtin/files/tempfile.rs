use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.builtin.tempfile",
    "Makes a private file or folder with a new name.",
    Params,
    run
);

choices! {
    pub(crate) enum State { Directory = "directory", File = "file" }
}

params! {
    struct Params<'a> {
        /// What to make.
        state: State = "file",
        /// The folder to make it in, in place of `$TMPDIR` or `/tmp`.
        path: Option<&'a Path>,
        /// How the name starts.
        prefix: &'a str = "ansible.",
        /// How the name ends.
        suffix: &'a str = "",
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    for (part, text) in [("prefix", args.prefix), ("suffix", args.suffix)] {
        if text.contains('/') {
            bail!("{part} must be a valid file name component, without a slash");
        }
    }
    let folder = args.path.unwrap_or(cx.gate.temporary_folder());
    if !cx.host.is_dir(folder) {
        bail!("{} is not a folder", folder.display());
    }
    let random = getrandom::u64().map_err(|cause| Error::new(cause.to_string()))?;
    let path = cx
        .host
        .identity()
        .directory
        .join(folder)
        .join(format!("{}{random:016x}{}", args.prefix, args.suffix));
    match args.state {
        State::File => {
            cx.gate
                .write(&Write {
                    default_mode: Some(0o600),
                    ..Write::bytes(&path, "")
                })?
                .changed
        }
        _ => cx.gate.directory(&path, &Attributes::with_mode(0o700))?,
    };
    Ok(match file_params::describe(cx.host, &path)? {
        unmade if unmade.is_empty() => {
            Outcome::skipped("nothing is made in check mode").changed(false)
        }
        made => made.with("path", path).into(),
    })
}
