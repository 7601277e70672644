use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.builtin.getent",
    "Sets `getent_DATABASE` from the name service.",
    Params,
    run
);

params! {
    struct Params<'a> {
        /// `passwd`, `group`, `hosts` or another.
        database: &'a str,
        /// The one entry to get.
        key: Option<&'a str>,
        /// The one source to ask, such as `files`.
        service: Option<&'a str>,
        /// What separates the fields; by default `:` for accounts, else white space.
        split: Option<&'a str>,
        /// Fail when there is no such entry.
        fail_key: bool = "true",
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let database = args.database;
    let key = args.key;
    let separator = match args.split {
        Some("") => bail!("Invalid split value. The value must be a non-empty string"),
        None if ["passwd", "shadow", "group", "gshadow"].contains(&database) => Some(":"),
        separator => separator,
    };
    let output = cx.host.probe(
        Command::new("getent")
            .option("-s", args.service)
            .args(["--", database])
            .args(key),
    )?;
    let facts = |entries: Map| Outcome::facts(map! { format!("getent_{database}") => entries });
    let missing = "the key could not be found in the database";
    match output.rc {
        1 => bail!("getent knows no database called {database}"),
        2 if args.fail_key => bail!("{missing}"),
        2 => return Ok(facts(map! { key => Value::NULL }).with("msg", missing)),
        3 => bail!("{database} cannot be listed whole; give a `key`"),
        _ => {}
    }
    let listing = output.checked()?.out();
    let mut entries = indexmap::IndexMap::<&str, Vec<Value>>::new();
    for line in listing.lines() {
        let fields: Vec<&str> = separator.map_or_else(
            || line.split_whitespace().collect(),
            |separator| line.split(separator).collect(),
        );
        if let [name, rest @ ..] = &fields[..] {
            entries
                .entry(name)
                .or_default()
                .push(rest.iter().copied().collect());
        }
    }
    // A name that comes more than once has a list of its rows.
    let entries = entries.into_iter().map(|(name, mut rows)| {
        (
            name,
            if rows.len() == 1 {
                rows.remove(0)
            } else {
                rows.into()
            },
        )
    });
    Ok(facts(entries.collect()))
}
