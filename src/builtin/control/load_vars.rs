use crate::module::prelude::*;
use crate::value::secrecy::{Naming, grade_decrypted};
use crate::vars::as_vars;

pub static MODULE: Module = module!("community.sops.load_vars", "Loads variables from a file of sops.", Params, run)
    .on_controller()
    .notes("The file must be encrypted to an age key of the node. For another kind of key, give `sops_binary: sops`: the collection's own then runs.");

choices! {
    pub(crate) enum Expressions { Ignore = "ignore", OnLoad = "evaluate-on-load", Lazy = "lazy-evaluation" }
}

params! {
    struct Params<'a> {
        /// The file, looked for in the role's `vars` and beside the playbook.
        file: &'a str => kind(Kind::Path),
        /// Put the variables under this one.
        name: Option<&'a str>,
        /// Whether templates in the values are left as text, rendered now, or rendered when they are read.
        expressions: Expressions = "ignore",
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let path = cx.templar.find_file("vars", args.file)?;
    let plain = cx.templar.scope().keyring().open_sops(&path)?;
    let plain = plain.ok_or_else(|| {
        Error::new(format!("{} needs the sops program", path.display()))
            .hint("add `sops_binary: sops` to the task, and run `haler lock`")
    })?;
    let plain = grade_decrypted(
        if args.expressions == Expressions::Ignore {
            plain
        } else {
            plain.trusted()
        },
        Naming::Unknown,
        true,
    );
    let plain = if args.expressions == Expressions::OnLoad {
        cx.templar.resolve(&plain)?
    } else {
        plain
    };
    let vars = Map::clone(&*as_vars(&plain, "the file")?);
    let vars = match args.name {
        Some(name) => map! { name => vars },
        None => vars,
    };
    Ok(Outcome::new()
        .with("ansible_included_var_files", vec![path])
        .with("ansible_facts", vars.clone())
        .effect(Effect::IncludeVars(vars)))
}
