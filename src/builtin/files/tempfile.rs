use crate::module::prelude::*;

pub static MODULE: Module =
    Module::new("ansible.builtin.tempfile", "Makes a private file or folder with a new name.", run).params(&[
        Param::str("state", "What to make.").choices(&["directory", "file"]).default("file"),
        Param::path("path", "The folder to make it in, in place of `$TMPDIR` or `/tmp`."),
        Param::str("prefix", "How the name starts.").default("ansible."),
        Param::str("suffix", "How the name ends.").default(""),
    ]);

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    if let Some(part) = ["prefix", "suffix"].into_iter().find(|part| args.str(part).contains('/')) {
        bail!("{part} must be a valid file name component, without a slash");
    }
    let folder = args.opt_path("path").unwrap_or(cx.gate.temporary_folder());
    if !cx.host.is_dir(folder) {
        bail!("{} is not a folder", folder.display());
    }
    let random = getrandom::u64().map_err(|cause| Error::new(cause.to_string()))?;
    let path = cx.host.identity().directory.join(folder).join(format!(
        "{}{random:016x}{}",
        args.str("prefix"),
        args.str("suffix")
    ));
    match args.str("state") {
        "file" => cx.gate.write(&Write { default_mode: Some(0o600), ..Write::bytes(&path, "") })?.changed,
        _ => cx.gate.directory(&path, &Attributes::with_mode(0o700))?,
    };
    Ok(match file_params::describe(cx.host, &path)? {
        unmade if unmade.is_empty() => Outcome::skipped("nothing is made in check mode").changed(false),
        made => made.with("path", path).into(),
    })
}
