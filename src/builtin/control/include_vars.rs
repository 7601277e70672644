use crate::module::prelude::*;
use crate::system::Walk;
use crate::template::regex;
use crate::vars::as_vars;

pub static MODULE: Module = module!(
    "ansible.builtin.include_vars",
    "Loads variables from a file or a folder.",
    Params,
    run
)
.free_form(FreeForm::Subject)
.on_controller();

choices! {
    pub(crate) enum HashBehaviour { Replace = "replace", Merge = "merge" }
}

params! {
    struct Params<'a> {
        /// The file, looked for in the role's `vars` and beside the playbook.
        file: Option<&'a Value> => kind(Kind::Path),
        /// A folder, whose files are loaded in the order of their names.
        dir: Option<&'a str> => kind(Kind::Path),
        /// Put the variables under this one.
        name: Option<&'a str>,
        /// How many levels of the folder to read; 0 for all.
        depth: i64 = "0",
        /// Load only the files whose names match this regular expression.
        files_matching: Option<&'a str>,
        /// Pass over the files whose names end like these regular expressions.
        ignore_files: Option<&'a Value>,
        /// The extensions that the folder's files may have.
        extensions: &'a Value = "json, yaml, yml",
        /// Pass over the other files, and do not fail.
        ignore_unknown_extensions: bool = "false",
        /// Whether a mapping replaces one of the same name, or is merged into it.
        hash_behaviour: Option<HashBehaviour>,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    load(args, cx).map_err(|error| {
        let message = cx.gate.secrets().mark_quotes(error.to_value());
        error
            .with("message", message)
            .with("ansible_included_var_files", Vec::<Value>::new())
    })
}

fn load(args: &Params, cx: &Context) -> Result<Outcome> {
    let files = match args
        .file
        .or(args.bound.free_form())
        .filter(|name| name.is_truthy())
    {
        Some(_)
            if args.dir.is_some()
                || args.files_matching.is_some()
                || args.bound.is_given("depth") =>
        {
            bail!("it was given a file, and parameters for a folder: these are incompatible")
        }
        Some(name) => {
            let find = |suffix| {
                cx.templar
                    .find_file("vars", &format!("{}{suffix}", name.text().trim()))
            };
            vec![find("").or_else(|missing| find(".age").map_err(|_| missing))?]
        }
        None => {
            let name = args.dir.ok_or_else(|| {
                Error::new("Could not find file: neither `file` nor `dir` names anything")
            })?;
            let folder = cx
                .templar
                .find_file("vars", name)
                .map_err(|error| error.context("the directory does not exist"))?;
            if !Host::local().is_dir(&folder) {
                bail!("{} is not a directory", folder.display());
            }
            files_in(&folder, args)?
        }
    };
    let mut vars = Map::new();
    for file in &files {
        vars.update(&*as_vars(
            &cx.templar.scope().keyring().load(file)?,
            "the file",
        )?);
    }
    if let Some(name) = args.name {
        vars = map! { name => vars };
    }
    if args.hash_behaviour == Some(HashBehaviour::Merge) {
        let known = |name: &Value| {
            Some(
                cx.templar
                    .scope()
                    .var(&name.text())
                    .transpose()?
                    .map(|value| (name.clone(), value)),
            )
        };
        let mut merged = vars.keys().filter_map(known).collect::<Result<Map>>()?;
        merged.merge(&vars);
        vars = merged;
    }
    Ok(Outcome::new()
        .with("ansible_included_var_files", files)
        .with("ansible_facts", vars.clone())
        .effect(Effect::IncludeVars(vars)))
}

fn files_in(folder: &Path, args: &Params) -> Result<Vec<PathBuf>> {
    let depth = usize::try_from(args.depth).ok().filter(|&depth| depth > 0);
    let entries = Host::local().walk(
        folder,
        Walk {
            depth,
            follow: true,
            ..Walk::default()
        },
    )?;
    let mut paths: Vec<PathBuf> = entries
        .iter()
        .map(|entry| folder.join(entry.path()))
        .filter(|path| Host::local().is_file(path))
        .collect();
    // A folder's own files come before those of the folders inside it.
    paths.sort_by(|a, b| a.parent().cmp(&b.parent()));
    let wanted = args.files_matching.map(regex).transpose()?;
    let unwanted = words(args.ignore_files, "ignore_files")?
        .iter()
        .map(|pattern| regex(&format!("{pattern}$")))
        .collect::<Result<Vec<_>>>()?;
    let extensions = words(Some(args.extensions), "extensions")?;
    let mut files = Vec::new();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let matches = |pattern: &fancy_regex::Regex| pattern.is_match(&*name).unwrap_or(false);
        if wanted.as_deref().is_some_and(|wanted| !matches(wanted))
            || unwanted.iter().any(|pattern| matches(pattern))
        {
            continue;
        }
        if extensions.contains(
            &name
                .trim_end_matches(".age")
                .rsplit_once('.')
                .map_or("", |(_, extension)| extension),
        ) {
            files.push(path);
        } else if !args.ignore_unknown_extensions {
            let message = format!(
                "{} does not have a valid extension: {}",
                path.display(),
                extensions.join(", ")
            );
            return Err(Error::new(message).hint("set ignore_unknown_extensions to pass over it"));
        }
    }
    Ok(files)
}

/// A list, or text with commas or spaces between its items.
fn words<'a>(given: Option<&'a Value>, name: &str) -> Result<Vec<&'a str>> {
    let listed: Option<Vec<&str>> = match given.and_then(Value::as_str) {
        Some(text) => Some(
            text.split([',', ' '])
                .filter(|word| !word.is_empty())
                .collect(),
        ),
        None => given
            .into_iter()
            .flat_map(Value::one_or_many)
            .map(Value::as_str)
            .collect(),
    };
    listed.ok_or_else(|| Error::new(format!("the {name} option must be a list of text")))
}
