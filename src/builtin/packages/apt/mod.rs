pub mod cache;
pub mod mend;
pub mod policy;
mod selection;
mod transaction;

use transaction::AptGet;

use crate::module::prelude::*;

pub static MODULE: Module = Module::new("ansible.builtin.apt", "Installs, upgrades or removes Debian packages.", run)
    .params(&[
        Param::list("name", "The packages: `name`, `name=1.0*`, `name>=1.0`, or a glob.").aliases(&["package", "pkg"]),
        Param::str("state", "What to make of them.")
            .choices(&["absent", "build-dep", "fixed", "latest", "present", "installed", "removed"])
            .default("present"),
        Param::path("deb", "A package's file on the host, or its URL."),
        Param::str("upgrade", "Upgrade all packages; `dist` and `full` may also remove some.")
            .choices(&["dist", "full", "no", "safe", "yes"])
            .default("no"),
        Param::bool("update_cache", "First fetch the lists of packages.").aliases(&["update-cache"]),
        Param::int("cache_valid_time", "Fetch the lists if they are older than this many seconds.").default("0"),
        Param::bool("purge", "Remove configuration files too.").default("false"),
        Param::bool("autoremove", "Remove the packages that nothing needs any more.").default("false"),
        Param::bool("autoclean", "Delete the downloads that no source offers any more.").default("false"),
        Param::bool("clean", "Delete all downloads.").default("false"),
        Param::bool("only_upgrade", "Pass over the packages that are not installed.").default("false"),
        Param::bool("install_recommends", "Overrules apt's own setting.").aliases(&["install-recommends"]),
        Param::str("default_release", "The release to prefer.").aliases(&["default-release"]),
        Param::bool("allow_unauthenticated", "Accept unsigned packages.")
            .aliases(&["allow-unauthenticated"])
            .default("false"),
        Param::bool("allow_downgrade", "Accept an older version.")
            .aliases(&["allow-downgrade", "allow_downgrades", "allow-downgrades"])
            .default("false"),
        Param::bool("allow_change_held_packages", "Also change packages that are on hold.").default("false"),
        Param::bool("fail_on_autoremove", "Fail rather than remove a package.").default("false"),
        Param::bool("force", "apt's `--force-yes`: it turns off the checks of signatures too.").default("false"),
        Param::str("dpkg_options", "dpkg's long options, with commas between.").default("force-confdef,force-confold"),
        Param::int("policy_rc_d", "What `policy-rc.d` answers meanwhile; 101 keeps services from starting."),
        Param::int("lock_timeout", "How many seconds to wait for another package manager.").default("60"),
        Param::bool("force_apt_get", "haler always uses apt-get, never aptitude.").default("false"),
        Param::bool("auto_install_module_deps", "haler needs no python3-apt, so it never installs it.").default("true"),
    ])
    .shared(&[cache::RETRIES])
    .rules(&[Rule::Exclusive(&["deb", "name"])])
    .notes(
        "Installing new packages can be undone; upgrading and removing cannot. If dpkg was interrupted, haler lets it \
         finish before the next change.",
    );

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let apt = AptGet { args, cx };
    let mut names: Vec<&str> = args.strs("name").into_iter().map(str::trim).filter(|name| !name.is_empty()).collect();
    let (mut upgrade, state) = (args.str("upgrade"), args.str("state"));
    if upgrade != "no" && (args.is_given("deb") || !names.is_empty()) {
        bail!("parameters are mutually exclusive: deb|package|upgrade");
    }
    if state == "latest" && names.contains(&"*") {
        if names.len() > 1 {
            bail!("'*' upgrades everything, so other packages need a task of their own");
        }
        (upgrade, names) = ("yes", Vec::new());
    }
    if args.flag("clean") {
        apt.change(Command::of(["apt-get", "clean"]), Undo::Needless)?;
    }
    let max_age = args.int("cache_valid_time").unwrap_or(0);
    let is_due = (args.flag("update_cache") || max_age > 0)
        && (cache::age(cx.host) >= max_age || cache::steps(cx).were_cut_short);
    if is_due && names.is_empty() && upgrade == "no" && !args.is_given("deb") {
        cx.gate.need_network()?;
    }
    let cache_updated = is_due && cache::update(args, cx)?;
    let outcome = match (upgrade, args.opt_str("deb"), state) {
        ("dist" | "full", ..) => apt.transact(apt.command("dist-upgrade"))?,
        ("safe" | "yes", ..) => apt.transact(apt.command("upgrade").arg("--with-new-pkgs"))?,
        (_, Some(deb), "present" | "installed") => selection::install_file(&apt, deb)?,
        (_, Some(_), _) => bail!("deb only supports state=present"),
        (.., "fixed") => apt.transact(apt.command("install").args(["--fix-broken", "--"]).args(names))?,
        _ if names.is_empty() && args.flag("autoremove") => apt.transact(apt.command("autoremove"))?,
        _ if names.is_empty() && args.flag("autoclean") => apt.transact(Command::of(["apt-get", "autoclean"]))?,
        _ if names.is_empty() => {
            Outcome::new().changed(args.flag("clean") || (cache_updated && !args.is_given("name")))
        }
        (.., "absent" | "removed") => selection::remove(&apt, &names)?,
        (.., "build-dep") => apt.transact(apt.command("build-dep").arg("--").args(names))?,
        _ => selection::install(&apt, &names, state == "latest")?,
    };
    Ok(outcome.with("cache_updated", cache_updated).with("cache_update_time", cache::updated_at(cx.host).seconds))
}
