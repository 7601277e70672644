use crate::module::prelude::*;
use crate::system::Walk;
use crate::template::regex;
use crate::vars::as_vars;

pub static MODULE: Module = Module::new("ansible.builtin.include_vars", "Loads variables from a file or a folder.", run)
    .params(&[
        Param::path("file", "The file, looked for in the role's `vars` and beside the playbook."),
        Param::path("dir", "A folder, whose files are loaded in the order of their names."),
        Param::str("name", "Put the variables under this one."),
        Param::int("depth", "How many levels of the folder to read; 0 for all.").default("0"),
        Param::str("files_matching", "Load only the files whose names match this regular expression."),
        Param::list("ignore_files", "Pass over the files whose names end like these regular expressions."),
        Param::list("extensions", "The extensions that the folder's files may have.").default("json,yaml,yml"),
        Param::bool("ignore_unknown_extensions", "Pass over the other files, and do not fail.").default("false"),
        Param::str("hash_behaviour", "Whether a mapping replaces one of the same name, or is merged into it.").choices(&["replace", "merge"]),
    ])
    .rules(&[Rule::Exclusive(&["file", "dir"]), Rule::Exclusive(&["file", "depth"]), Rule::Exclusive(&["file", "files_matching"])])
    .free_form(FreeForm::Subject)
    .on_controller();

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let files = match (args.opt_str("dir"), args.get("file").or(args.free_form())) {
        (Some(folder), None) => files_in(&cx.templar.find_file("vars", folder)?, args)?,
        (None, Some(name)) => {
            let find = |suffix| cx.templar.find_file("vars", &format!("{}{suffix}", name.text().trim()));
            vec![find("").or_else(|missing| find(".age").map_err(|_| missing))?]
        }
        _ => bail!("include_vars takes either a file or a dir"),
    };
    let mut vars = Map::new();
    for file in &files {
        vars.update(&*as_vars(&cx.templar.scope().keyring().load(file)?, "the file")?);
    }
    if let Some(name) = args.get("name") {
        vars = map! { name => vars };
    }
    if args.str("hash_behaviour") == "merge" {
        let known = |name: &Value| Some(cx.templar.scope().var(&name.text()).transpose()?.map(|value| (name.clone(), value)));
        let mut merged = vars.keys().filter_map(known).collect::<Result<Map>>()?;
        merged.merge(&vars);
        vars = merged;
    }
    Ok(Outcome::new().with("ansible_included_var_files", files).with("ansible_facts", vars.clone()).effect(Effect::IncludeVars(vars)))
}

fn files_in(folder: &Path, args: &Args) -> Result<Vec<PathBuf>> {
    let depth = args.int("depth").and_then(|depth| usize::try_from(depth).ok()).filter(|&depth| depth > 0);
    let entries = Host::local().walk(folder, Walk { depth, follow: true, ..Walk::default() })?;
    let mut paths: Vec<PathBuf> = entries.iter().map(|entry| folder.join(entry.path())).filter(|path| Host::local().is_file(path)).collect();
    // A folder's own files come before those of the folders inside it.
    paths.sort_by(|a, b| a.parent().cmp(&b.parent()));
    let wanted = args.opt_str("files_matching").map(regex).transpose()?;
    let unwanted = args.strs("ignore_files").iter().flat_map(|patterns| patterns.split_whitespace()).map(|pattern| regex(&format!("{pattern}$"))).collect::<Result<Vec<_>>>()?;
    let mut files = Vec::new();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let matches = |pattern: &fancy_regex::Regex| pattern.is_match(&*name).unwrap_or(false);
        if wanted.as_deref().is_some_and(|wanted| !matches(wanted)) || unwanted.iter().any(|pattern| matches(pattern)) {
            continue;
        }
        if args.strs("extensions").contains(&name.trim_end_matches(".age").rsplit_once('.').map_or("", |(_, extension)| extension)) {
            files.push(path);
        } else if !args.flag("ignore_unknown_extensions") {
            let message = format!("{} does not have a valid extension: {}", path.display(), args.strs("extensions").join(", "));
            return Err(Error::new(message).hint("set ignore_unknown_extensions to pass over it"));
        }
    }
    Ok(files)
}
