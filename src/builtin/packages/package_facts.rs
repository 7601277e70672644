use std::collections::BTreeMap;

use crate::module::prelude::*;
use crate::system::{dpkg, rpm};

pub static MODULE: Module = module!(
    "ansible.builtin.package_facts",
    "Sets `packages`: all that are installed.",
    Params,
    run
)
.notes("A Debian package's `origin` is empty, since only apt's lists of packages could tell it.");

choices! {
    pub(crate) enum Strategy { All = "all", First = "first" }
}

params! {
    struct Params<'a> {
        /// Whose packages.
        manager: Vec<&'a str> = "auto"
            => choices(&["apt", "auto", "dnf", "dnf5", "rpm", "yum", "zypper"]),
        /// Stop at the first manager that has packages, or ask all.
        strategy: Strategy = "first",
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let mut asked = Vec::new();
    let mut packages = BTreeMap::<String, Vec<Map>>::new();
    for manager in args
        .manager
        .iter()
        .copied()
        .flat_map(|manager| match manager {
            "auto" => &["apt", "rpm"][..],
            "apt" => &["apt"],
            _ => &["rpm"],
        })
    {
        if asked.contains(manager) || (args.strategy == Strategy::First && !packages.is_empty()) {
            continue;
        }
        asked.push(*manager);
        let mut add = |name: &str, facts: Map| {
            packages
                .entry(name.into())
                .or_default()
                .push(facts.with("name", name).with("source", *manager))
        };
        if *manager == "apt" {
            for package in dpkg::Database::read(cx.host)?
                .all()
                .filter(|package| package.is_unpacked())
            {
                let version = package.version();
                let arch = package.architecture();
                let category = package.field("Section");
                add(
                    package.name(),
                    map! { "version" => version, "arch" => arch, "category" => category, "origin" => "" },
                );
            }
        } else if cx.host.which("rpm").is_some() {
            let installed = rpm::installed(cx.host, "/")
                .inspect_err(|error| cx.warn(format!("rpm is passed over: {error}")));
            for package in installed.unwrap_or_default().iter() {
                let arch = Some(&package.arch).filter(|arch| *arch != "(none)");
                add(
                    &package.name,
                    map! { "version" => &package.version, "release" => &package.release, "epoch" => package.epoch }
                        .with("arch", arch),
                );
            }
        }
    }
    if packages.is_empty() {
        bail!(
            "none of these managers has any packages here: {}",
            asked.join(", ")
        );
    }
    Ok(Outcome::facts(
        map! { "packages" => packages.into_iter().collect::<Map>() },
    ))
}
