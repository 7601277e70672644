pub mod cache;
pub mod mend;
pub mod policy;
mod selection;
mod transaction;

use cache::Retries;
use transaction::AptGet;

use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.builtin.apt",
    "Installs, upgrades or removes Debian packages.",
    Params,
    run
)
.rules(&[Rule::Exclusive(&["deb", "name"])])
.notes(
    "Installing new packages can be undone; upgrading and removing cannot. If dpkg was interrupted, haler lets it \
         finish before the next change.",
);

choices! {
    pub(crate) enum State {
        Absent = "absent",
        BuildDep = "build-dep",
        Fixed = "fixed",
        Latest = "latest",
        Present = "present",
        Installed = "installed",
        Removed = "removed",
    }
}

params! {
    struct Params<'a> {
        /// The packages: `name`, `name=1.0*`, `name>=1.0`, or a glob.
        name: Vec<&'a str> => aliases(&["package", "pkg"]),
        /// What to make of them.
        state: State = "present",
        /// A package's file on the host, or its URL.
        deb: Option<&'a str> => kind(Kind::Path),
        /// Upgrade all packages; `dist` and `full` may also remove some.
        upgrade: &'a str = "no" => choices(&["dist", "full", "no", "safe", "yes"]),
        /// First fetch the lists of packages.
        update_cache: Option<bool> => aliases(&["update-cache"]),
        /// Fetch the lists if they are older than this many seconds.
        cache_valid_time: i64 = "0",
        /// Remove configuration files too.
        purge: bool = "false",
        /// Remove the packages that nothing needs any more.
        autoremove: bool = "false",
        /// Delete the downloads that no source offers any more.
        autoclean: bool = "false",
        /// Delete all downloads.
        clean: bool = "false",
        /// Pass over the packages that are not installed.
        only_upgrade: bool = "false",
        /// Overrules apt's own setting.
        install_recommends: Option<bool> => aliases(&["install-recommends"]),
        /// The release to prefer.
        default_release: Option<&'a str> => aliases(&["default-release"]),
        /// Accept unsigned packages.
        allow_unauthenticated: bool = "false" => aliases(&["allow-unauthenticated"]),
        /// Accept an older version.
        allow_downgrade: bool = "false"
            => aliases(&["allow-downgrade", "allow_downgrades", "allow-downgrades"]),
        /// Also change packages that are on hold.
        allow_change_held_packages: bool = "false",
        /// Fail rather than remove a package.
        fail_on_autoremove: bool = "false",
        /// apt's `--force-yes`: it turns off the checks of signatures too.
        force: bool = "false",
        /// dpkg's long options, with commas between.
        dpkg_options: &'a str = "force-confdef,force-confold",
        /// What `policy-rc.d` answers meanwhile; 101 keeps services from starting.
        policy_rc_d: Option<i64>,
        /// How many seconds to wait for another package manager.
        lock_timeout: i64 = "60",
        /// haler always uses apt-get, never aptitude.
        _force_apt_get: bool = "false",
        /// haler needs no python3-apt, so it never installs it.
        _auto_install_module_deps: bool = "true",
        ..retries: Retries,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let apt = AptGet { args, cx };
    let mut names: Vec<&str> = args
        .name
        .iter()
        .copied()
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .collect();
    let mut upgrade = args.upgrade;
    let state = args.state;
    if upgrade != "no" && (args.deb.is_some() || !names.is_empty()) {
        bail!("parameters are mutually exclusive: deb|package|upgrade");
    }
    if state == State::Latest && names.contains(&"*") {
        if names.len() > 1 {
            bail!("'*' upgrades everything, so other packages need a task of their own");
        }
        (upgrade, names) = ("yes", Vec::new());
    }
    if args.clean {
        apt.change(Command::of(["apt-get", "clean"]), Undo::Needless)?;
    }
    let max_age = args.cache_valid_time;
    let is_due = (args.update_cache.unwrap_or(false) || max_age > 0)
        && (cache::age(cx.host) >= max_age || cache::steps(cx).were_cut_short);
    if is_due && names.is_empty() && upgrade == "no" && args.deb.is_none() {
        cx.gate.need_network()?;
    }
    let cache_updated = is_due && cache::update(&args.retries, args.lock_timeout, cx)?;
    let outcome = match (upgrade, args.deb, state) {
        ("dist" | "full", ..) => apt.transact(apt.command("dist-upgrade"))?,
        ("safe" | "yes", ..) => apt.transact(apt.command("upgrade").arg("--with-new-pkgs"))?,
        (_, Some(deb), State::Present | State::Installed) => selection::install_file(&apt, deb)?,
        (_, Some(_), _) => bail!("deb only supports state=present"),
        (.., State::Fixed) => apt.transact(
            apt.command("install")
                .args(["--fix-broken", "--"])
                .args(names),
        )?,
        _ if names.is_empty() && args.autoremove => apt.transact(apt.command("autoremove"))?,
        _ if names.is_empty() && args.autoclean => {
            apt.transact(Command::of(["apt-get", "autoclean"]))?
        }
        _ if names.is_empty() => {
            Outcome::new().changed(args.clean || (cache_updated && !args.bound.is_given("name")))
        }
        (.., State::Absent | State::Removed) => selection::remove(&apt, &names)?,
        (.., State::BuildDep) => apt.transact(apt.command("build-dep").arg("--").args(names))?,
        _ => selection::install(&apt, &names, state == State::Latest)?,
    };
    Ok(outcome
        .with("cache_updated", cache_updated)
        .with("cache_update_time", cache::updated_at(cx.host).seconds))
}
