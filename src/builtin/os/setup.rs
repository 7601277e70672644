use std::time::Duration;

use crate::facts::{Gathering, gather};
use crate::module::prelude::*;

pub static MODULE: Module = module!("ansible.builtin.setup", "Gathers facts about the host.", Params, run)
    .gathers_facts()
    .aliases(&["ansible.builtin.gather_facts"])
    .notes(
        "There are no `facter`, `ohai` or `lvm` facts, and interfaces have no `features`. `ansible_python` describes \
         `/usr/bin/python3` without running it, and says 3.0.0 where there is none.",
    )
    .runs_remotely();

params! {
    struct Params<'a> {
        /// The groups of facts to gather; `!` leaves one out.
        gather_subset: Vec<&'a str> = "all",
        /// Return only the facts whose names match one of these globs.
        filter: Vec<&'a str>,
        /// The folder of `*.fact` files that become `ansible_local`.
        fact_path: &'a Path = "/etc/ansible/facts.d",
        /// How many seconds to wait for a name server or a network file system.
        gather_timeout: i64 = "10",
        /// Whether fact modules may run side by side; haler has only this one.
        _parallel: Option<bool>,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let python = cx.templar.var("ansible_python_interpreter").ok().flatten();
    let gathering = Gathering {
        host: cx.host,
        gate: cx.gate,
        fact_path: args.fact_path,
        timeout: Duration::from_secs(args.gather_timeout.max(1) as u64),
        python: python.as_ref().and_then(Value::as_str),
    };
    let gathered = gather(&gathering, &args.gather_subset)?.into_iter();
    let mut facts: Map = gathered
        .map(|(name, value)| (format!("ansible_{}", name.text()), value))
        .collect();
    facts.extend(map! { "gather_subset" => args.gather_subset.clone(), "module_setup" => true });
    let filters = args
        .filter
        .iter()
        .copied()
        .filter(|filter| !filter.is_empty());
    let filters: Vec<_> = filters.map(crate::system::Wildcard::new).collect();
    facts.retain(|name, _| {
        let name = name.text();
        filters.is_empty()
            || filters.iter().any(|filter| {
                filter.matches(&name) || filter.matches(name.trim_start_matches("ansible_"))
            })
    });
    Ok(Outcome::facts(facts))
}
