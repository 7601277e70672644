mod transaction;

use transaction::Dnf;

use crate::builtin::files::Fetched;
use crate::module::prelude::*;
use crate::system::Wildcard;
use crate::system::rpm;

pub static MODULE: Module = Module::new("ansible.builtin.dnf", "Installs, upgrades or removes RPM packages.", run)
    .aliases(&["ansible.builtin.dnf5", "ansible.builtin.yum"])
    .params(&[
        Param::list("name", "The packages: names, versions, globs, `@groups`, files or URLs.").aliases(&["pkg"]),
        Param::str("state", "What to make of them; by default `present`.").choices(&[
            "absent",
            "installed",
            "latest",
            "present",
            "removed",
        ]),
        Param::str("list", "Only list `installed`, `available`, `updates`, `repos`, or the packages of this name."),
        Param::list("enablerepo", "Repositories to use this once."),
        Param::list("disablerepo", "Repositories to pass over this once."),
        Param::list("enable_plugin", "Plugins to use this once."),
        Param::list("disable_plugin", "Plugins to pass over this once."),
        Param::list("exclude", "Packages to leave alone."),
        Param::str("disable_excludes", "Ignore the configured excludes: `all`, `main` or a repository's."),
        Param::str("conf_file", "dnf's configuration file."),
        Param::str("installroot", "The root of the system to change.").default("/"),
        Param::str("releasever", "The release to take packages for."),
        Param::bool("update_cache", "First fetch the repositories' metadata.")
            .aliases(&["expire-cache"])
            .default("false"),
        Param::bool("cacheonly", "Fetch no metadata.").default("false"),
        Param::bool("update_only", "Pass over the packages that are not installed.").default("false"),
        Param::bool("security", "Take only security updates.").default("false"),
        Param::bool("bugfix", "Take only bug fixes.").default("false"),
        Param::bool("autoremove", "Remove the packages that nothing needs any more.").default("false"),
        Param::bool("allow_downgrade", "Accept an older version.").default("false"),
        Param::bool("allowerasing", "Remove packages that are in the way.").default("false"),
        Param::bool("best", "Take the newest version, or fail."),
        Param::bool("nobest", "The opposite of `best`."),
        Param::bool("skip_broken", "Pass over packages that cannot be installed.").default("false"),
        Param::bool("install_weak_deps", "Also install what is only recommended.").default("true"),
        Param::bool("download_only", "Download, and install nothing.").default("false"),
        Param::str("download_dir", "Where `download_only` puts the packages."),
        Param::bool("disable_gpg_check", "Accept unsigned packages.").default("false"),
        Param::bool("sslverify", "Check the repositories' certificates.").default("true"),
        Param::bool("validate_certs", "Check the certificate of a package's URL.").default("true"),
        Param::int("lock_timeout", "How many seconds to wait for another package manager.").default("30"),
        Param::str("use_backend", "haler runs the host's `dnf` program, whichever it is.")
            .choices(&["auto", "dnf", "dnf4", "dnf5", "yum", "yum4"])
            .default("auto"),
        Param::bool("auto_install_module_deps", "haler needs no Python bindings, so it never installs them.")
            .default("true"),
    ])
    .rules(&[Rule::Exclusive(&["name", "list"]), Rule::Exclusive(&["best", "nobest"])])
    .notes("Installing new packages can be undone; upgrading and removing cannot. It is tested against dnf 4 only.");

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let dnf = Dnf::new(args, cx)?;
    let names: Vec<&str> = args
        .strs("name")
        .into_iter()
        .flat_map(|names| names.split(','))
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .collect();
    let state = args.opt_str("state").unwrap_or(if args.flag("autoremove") { "absent" } else { "present" });
    if let Some(subject) = args.opt_str("list") {
        return Ok(Outcome::new().with("results", dnf.list(subject)?).with("msg", ""));
    }
    if args.flag("update_cache") && names.is_empty() {
        cx.gate.need_network()?;
        cx.gate.run(dnf.command("makecache"), Undo::Needless)?;
        return Ok(Outcome::new()
            .with("msg", "Cache updated")
            .with("rc", 0)
            .with("results", Vec::<Value>::new())
            .changed(false));
    }
    let is_removal = matches!(state, "absent" | "removed");
    let (mut there, mut missing, mut files) = (Vec::new(), Vec::new(), Vec::new());
    for name in names {
        let (is_there, spec) = if name.ends_with(".rpm") || name.contains("://") {
            let file = files.push_mut(Fetched::of(cx, name, args.flag("validate_certs"))?);
            let installed = installed_from(cx.host, dnf.root, &file.path)?;
            (installed.is_some(), installed.unwrap_or(file.path.to_string_lossy().into()))
        } else if name.starts_with('@') {
            // Only dnf knows which groups are installed, so it is always asked.
            (is_removal, name.into())
        } else {
            (is_installed(cx.host, dnf.root, name)?, name.into())
        };
        if is_there { &mut there } else { &mut missing }.push(spec);
    }
    let mut results = Vec::new();
    for (verb, specs, is_due) in [
        ("remove", &there, is_removal),
        ("upgrade", &there, state == "latest"),
        ("install", &missing, !is_removal && !args.flag("update_only")),
    ] {
        if is_due && !specs.is_empty() {
            results.extend(dnf.transact(verb, specs.clone())?);
        }
    }
    if args.flag("autoremove") {
        results.extend(dnf.transact("autoremove", Vec::new())?);
    }
    let message = if results.is_empty() { "Nothing to do" } else { "" };
    Ok(Outcome::new().with("msg", message).with("rc", 0).changed(!results.is_empty()).with("results", results))
}

/// The full name of the package in a file, if just that is installed.
fn installed_from(host: &Host, root: &str, file: &Path) -> Result<Option<String>> {
    let offered = rpm::query(host, rpm::command("/").args(["--query", "--nosignature", "--package"]).arg(file))?;
    let installed = rpm::installed(host, root)?;
    Ok(offered.iter().find(|package| installed.contains(package)).map(rpm::Package::full_name))
}

/// By its name, or else by what it provides: a path, a capability, `name >= 1.0`.
fn is_installed(host: &Host, root: &str, spec: &str) -> Result<bool> {
    let (pattern, installed) = (Wildcard::new(spec), rpm::installed(host, root)?);
    let first = spec.split(['-', '.', '*', '?', '[']).next().unwrap_or_default();
    if installed.iter().any(|package| package.name.starts_with(first) && package.is_called(&pattern)) {
        return Ok(true);
    }
    let query = match spec.contains(['<', '>', '=']) {
        true => Command::of([
            "dnf",
            "--quiet",
            "--cacheonly",
            "--disablerepo=*",
            "repoquery",
            "--installed",
            "--installroot",
            root,
        ]),
        false => rpm::command(root).arg("--query"),
    };
    let answer = host.probe(query.arg(format!("--whatprovides={spec}")))?;
    Ok(answer.succeeded() && !answer.stdout.is_empty())
}
