mod transaction;

use transaction::Dnf;

use crate::builtin::files::Fetched;
use crate::facts::rpm;
use crate::module::prelude::*;
use crate::system::Wildcard;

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
    let (mut there, mut missing, mut downloads) = (Vec::new(), Vec::new(), Vec::new());
    for name in &names {
        let is_file = name.ends_with(".rpm") || name.contains("://");
        downloads.extend(is_file.then(|| Fetched::of(cx, name, args.flag("validate_certs"))).transpose()?);
        match downloads.last().filter(|_| is_file) {
            Some(file) => {
                let offered = rpm::query(
                    cx.host,
                    rpm::command("/").args(["--query", "--nosignature", "--package"]).arg(&file.path),
                )?;
                let installed = rpm::installed(cx.host, dnf.root)?;
                match offered.iter().find(|package| installed.contains(package)) {
                    Some(package) => there.push(package.full_name()),
                    None => missing.push(file.path.to_string_lossy().into_owned()),
                }
            }
            // Only dnf knows which groups are installed.
            None if name.starts_with('@') => {
                if matches!(state, "absent" | "removed") { &mut there } else { &mut missing }.push(name.to_string())
            }
            None if is_installed(cx.host, dnf.root, name)? => there.push(name.to_string()),
            None => missing.push(name.to_string()),
        }
    }
    let mut results = Vec::new();
    let mut transact = |verb, specs: Vec<String>| {
        (!specs.is_empty()).then(|| dnf.transact(verb, specs).map(|done| results.extend(done))).transpose()
    };
    match state {
        "absent" | "removed" => transact("remove", there)?,
        _ => {
            transact("upgrade", if state == "latest" { there } else { Vec::new() })?;
            transact("install", if args.flag("update_only") { Vec::new() } else { missing })?
        }
    };
    if args.flag("autoremove") {
        results.extend(dnf.transact("autoremove", Vec::new())?);
    }
    let message = if results.is_empty() { "Nothing to do" } else { "" };
    Ok(Outcome::new().with("msg", message).with("rc", 0).changed(!results.is_empty()).with("results", results))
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
