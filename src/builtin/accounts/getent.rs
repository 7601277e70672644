use crate::module::prelude::*;

pub static MODULE: Module = Module::new("ansible.builtin.getent", "Sets `getent_DATABASE` from the name service.", run)
    .params(&[
        Param::str("database", "`passwd`, `group`, `hosts` or another.").required(),
        Param::str("key", "The one entry to get."),
        Param::str("service", "The one source to ask, such as `files`."),
        Param::str("split", "What separates the fields; by default `:` for accounts, else white space."),
        Param::bool("fail_key", "Fail when there is no such entry.").default("true"),
    ]);

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let (database, key) = (args.str("database"), args.opt_str("key"));
    let separator = match args.opt_str("split") {
        Some("") => bail!("Invalid split value. The value must be a non-empty string"),
        None if ["passwd", "shadow", "group", "gshadow"].contains(&database) => Some(":"),
        separator => separator,
    };
    let output =
        cx.host.probe(Command::new("getent").option("-s", args.opt_str("service")).args(["--", database]).args(key))?;
    let facts = |entries: Map| Outcome::facts(map! { format!("getent_{database}") => entries });
    let missing = "the key could not be found in the database";
    match output.rc {
        1 => bail!("getent knows no database called {database}"),
        2 if args.flag("fail_key") => bail!("{missing}"),
        2 => return Ok(facts(map! { key => Value::NULL }).with("msg", missing)),
        3 => bail!("{database} cannot be listed whole; give a `key`"),
        _ => {}
    }
    let (listing, mut entries) = (output.checked()?.out(), indexmap::IndexMap::<&str, Vec<Value>>::new());
    for line in listing.lines() {
        let fields: Vec<&str> =
            separator.map_or_else(|| line.split_whitespace().collect(), |separator| line.split(separator).collect());
        if let [name, rest @ ..] = &fields[..] {
            entries.entry(name).or_default().push(rest.iter().copied().collect());
        }
    }
    // A name that comes more than once has a list of its rows.
    let entries =
        entries.into_iter().map(|(name, mut rows)| (name, if rows.len() == 1 { rows.remove(0) } else { rows.into() }));
    Ok(facts(entries.collect()))
}
