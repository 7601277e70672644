use std::collections::BTreeMap;

use super::systemd_service::Units;
use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.builtin.service_facts",
    "Sets `services`: each one's state.",
    Params,
    run
)
.notes("It knows systemd and init scripts. Under systemd, a script's state is that of its unit.");

params! {
    struct Params<'a> {
    }
}

fn run(_: &Params, cx: &Context) -> Result<Outcome> {
    let host = cx.host;
    let mut services = BTreeMap::new();
    let units = host.runs_systemd().then(|| Units::read(host)).transpose()?;
    for script in host
        .list("/etc/init.d")?
        .iter()
        .filter(|script| script.stat.mode & 0o111 != 0)
    {
        let name = script.path().to_string_lossy().into_owned();
        let is_running = match &units {
            Some(units) => units
                .0
                .get(&format!("{}.service", name.trim_end_matches(".sh")))
                .is_some_and(|[_, active, _]| active == "active"),
            None if [
                "rc",
                "rcS",
                "halt",
                "reboot",
                "single",
                "skeleton",
                "functions",
            ]
            .contains(&&*name) =>
            {
                continue;
            }
            None => host
                .probe(Command::new(Path::new("/etc/init.d").join(&name)).arg("status"))
                .is_ok_and(|said| said.succeeded()),
        };
        services.insert(
            name.clone(),
            map! { "name" => name, "state" => if is_running { "running" } else { "stopped" }, "source" => "sysv" },
        );
    }
    if let Some(units) = units {
        let described = systemd(host, &units)?.into_iter();
        services.extend(described.map(|(name, [state, status])| {
            (name.clone(), map! { "name" => name, "state" => state, "status" => status, "source" => "systemd" })
        }));
    }
    Ok(if services.is_empty() {
        Outcome::skipped("the host has neither systemd nor init scripts")
    } else {
        Outcome::facts(map! { "services" => services.into_iter().collect::<Map>() })
    })
}

/// Each service's state and status.
fn systemd(host: &Host, units: &Units) -> Result<BTreeMap<String, [String; 2]>> {
    let is_bad = |word: &str| matches!(word, "not-found" | "masked" | "failed");
    let loaded = units
        .0
        .iter()
        .filter(|(name, _)| name.ends_with(".service"))
        .map(|(name, [load, active, sub])| {
            let state = if sub == "running" {
                "running"
            } else {
                "stopped"
            };
            (
                name.clone(),
                [
                    state.into(),
                    if is_bad(load) { load } else { active }.clone(),
                ],
            )
        });
    let mut services: BTreeMap<String, [String; 2]> = loaded.collect();
    let files = host
        .probe(
            Command::of([
                "systemctl",
                "list-unit-files",
                "--no-legend",
                "--full",
                "--type=service",
            ])
            .untranslated(),
        )?
        .checked()?
        .out();
    let mut aliases = Vec::new();
    for mut words in files.lines().map(str::split_whitespace) {
        let (Some(name), Some(status)) = (words.next(), words.next()) else {
            continue;
        };
        let is_template = name.ends_with("@.service");
        let [_, known] = services.entry(name.into()).or_insert([
            if is_template { "unknown" } else { "inactive" }.into(),
            String::new(),
        ]);
        if !is_bad(known) {
            *known = status.into();
        }
        aliases.extend((status == "alias" && !is_template).then_some(name));
    }
    if !aliases.is_empty() {
        let states = host
            .probe(Command::of(["systemctl", "is-active", "--"]).args(&aliases))?
            .out();
        for (name, active) in aliases.into_iter().zip(states.lines()) {
            services
                .entry(name.into())
                .and_modify(|[state, _]| *state = active.into());
        }
    }
    Ok(services)
}
