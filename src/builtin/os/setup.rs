use std::time::Duration;

use crate::facts::{Gathering, gather};
use crate::module::prelude::*;

pub static MODULE: Module = Module::new("ansible.builtin.setup", "Gathers facts about the host.", run)
    .aliases(&["ansible.builtin.gather_facts"])
    .params(&[
        Param::list("gather_subset", "The groups of facts to gather; `!` leaves one out.").default("all"),
        Param::list("filter", "Return only the facts whose names match one of these globs."),
        Param::path("fact_path", "The folder of `*.fact` files that become `ansible_local`.")
            .default("/etc/ansible/facts.d"),
        Param::int("gather_timeout", "How many seconds to wait for a name server or a network file system.")
            .default("10"),
        Param::bool("parallel", "Whether fact modules may run side by side; haler has only this one."),
    ])
    .notes(
        "There are no `facter`, `ohai` or `lvm` facts, and interfaces have no `features`. `ansible_python` describes \
         `/usr/bin/python3` without running it, and says 3.0.0 where there is none.",
    )
    .surveys();

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let python = cx.templar.var("ansible_python_interpreter").ok().flatten();
    let gathering = Gathering {
        host: cx.host,
        gate: cx.gate,
        fact_path: args.path("fact_path"),
        timeout: Duration::from_secs(args.int("gather_timeout").unwrap_or(0).max(1) as u64),
        python: python.as_ref().and_then(Value::as_str),
    };
    let gathered = gather(&gathering, &args.strs("gather_subset"))?.into_iter();
    let mut facts: Map = gathered.map(|(name, value)| (format!("ansible_{}", name.text()), value)).collect();
    facts.extend(map! { "gather_subset" => args.get("gather_subset"), "module_setup" => true });
    let filters = args.strs("filter").into_iter().filter(|filter| !filter.is_empty());
    let filters: Vec<_> = filters.map(crate::system::Wildcard::new).collect();
    facts.retain(|name, _| {
        let name = name.text();
        filters.is_empty()
            || filters.iter().any(|filter| filter.matches(&name) || filter.matches(name.trim_start_matches("ansible_")))
    });
    Ok(Outcome::facts(facts))
}
