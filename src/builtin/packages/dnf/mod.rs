mod transaction;

use transaction::Dnf;

use crate::builtin::files::Fetched;
use crate::module::prelude::*;
use crate::system::Wildcard;
use crate::system::rpm;

pub static MODULE: Module = module!("ansible.builtin.dnf", "Installs, upgrades or removes RPM packages.", Params, run)
    .aliases(&["ansible.builtin.dnf5", "ansible.builtin.yum"])
    .rules(&[Rule::Exclusive(&["name", "list"]), Rule::Exclusive(&["best", "nobest"])])
    .notes("Installing new packages can be undone; upgrading and removing cannot. It is tested against dnf 4 only.");

choices! {
    pub(crate) enum State {
        Absent = "absent",
        Installed = "installed",
        Latest = "latest",
        Present = "present",
        Removed = "removed",
    }
}

params! {
    struct Params<'a> {
        /// The packages: names, versions, globs, `@groups`, files or URLs.
        name: Vec<&'a str> => aliases(&["pkg"]),
        /// What to make of them; by default `present`.
        state: Option<State>,
        /// Only list `installed`, `available`, `updates`, `repos`, or the packages of this name.
        list: Option<&'a str>,
        /// Repositories to use this once.
        enablerepo: Vec<&'a str>,
        /// Repositories to pass over this once.
        disablerepo: Vec<&'a str>,
        /// Plugins to use this once.
        enable_plugin: Vec<&'a str>,
        /// Plugins to pass over this once.
        disable_plugin: Vec<&'a str>,
        /// Packages to leave alone.
        exclude: Vec<&'a str>,
        /// Ignore the configured excludes: `all`, `main` or a repository's.
        disable_excludes: Option<&'a str>,
        /// dnf's configuration file.
        conf_file: Option<&'a str>,
        /// The root of the system to change.
        installroot: &'a str = "/",
        /// The release to take packages for.
        releasever: Option<&'a str>,
        /// First fetch the repositories' metadata.
        update_cache: bool = "false" => aliases(&["expire-cache"]),
        /// Fetch no metadata.
        cacheonly: bool = "false",
        /// Pass over the packages that are not installed.
        update_only: bool = "false",
        /// Take only security updates.
        security: bool = "false",
        /// Take only bug fixes.
        bugfix: bool = "false",
        /// Remove the packages that nothing needs any more.
        autoremove: bool = "false",
        /// Accept an older version.
        allow_downgrade: bool = "false",
        /// Remove packages that are in the way.
        allowerasing: bool = "false",
        /// Take the newest version, or fail.
        best: Option<bool>,
        /// The opposite of `best`.
        nobest: Option<bool>,
        /// Pass over packages that cannot be installed.
        skip_broken: bool = "false",
        /// Also install what is only recommended.
        install_weak_deps: bool = "true",
        /// Download, and install nothing.
        download_only: bool = "false",
        /// Where `download_only` puts the packages.
        download_dir: Option<&'a str>,
        /// Accept unsigned packages.
        disable_gpg_check: bool = "false",
        /// Check the repositories' certificates.
        sslverify: bool = "true",
        /// Check the certificate of a package's URL.
        validate_certs: bool = "true",
        /// How many seconds to wait for another package manager.
        lock_timeout: i64 = "30",
        /// haler runs the host's `dnf` program, whichever it is.
        _use_backend: &'a str = "auto" => choices(&["auto", "dnf", "dnf4", "dnf5", "yum", "yum4"]),
        /// haler needs no Python bindings, so it never installs them.
        _auto_install_module_deps: bool = "true",
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let dnf = Dnf::new(args, cx)?;
    let names: Vec<&str> = args
        .name
        .iter()
        .flat_map(|names| names.split(','))
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .collect();
    let state = args.state.unwrap_or(if args.autoremove {
        State::Absent
    } else {
        State::Present
    });
    if let Some(subject) = args.list {
        return Ok(Outcome::new()
            .with("results", dnf.list(subject)?)
            .with("msg", ""));
    }
    if args.update_cache && names.is_empty() {
        cx.gate.need_network()?;
        cx.gate.run(dnf.command("makecache"), Undo::Needless)?;
        return Ok(Outcome::new()
            .with("msg", "Cache updated")
            .with("rc", 0)
            .with("results", Vec::<Value>::new())
            .changed(false));
    }
    let is_removal = matches!(state, State::Absent | State::Removed);
    let mut there = Vec::new();
    let mut missing = Vec::new();
    let mut files = Vec::new();
    for name in names {
        let (is_there, spec) = if name.ends_with(".rpm") || name.contains("://") {
            let file = files.push_mut(Fetched::of(cx, name, args.validate_certs)?);
            let installed = installed_from(cx.host, dnf.root, &file.path)?;
            (
                installed.is_some(),
                installed.unwrap_or(file.path.to_string_lossy().into()),
            )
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
        ("upgrade", &there, state == State::Latest),
        ("install", &missing, !is_removal && !args.update_only),
    ] {
        if is_due && !specs.is_empty() {
            results.extend(dnf.transact(verb, specs.clone())?);
        }
    }
    if args.autoremove {
        results.extend(dnf.transact("autoremove", Vec::new())?);
    }
    let message = if results.is_empty() {
        "Nothing to do"
    } else {
        ""
    };
    Ok(Outcome::new()
        .with("msg", message)
        .with("rc", 0)
        .changed(!results.is_empty())
        .with("results", results))
}

/// The full name of the package in a file, if just that is installed.
fn installed_from(host: &Host, root: &str, file: &Path) -> Result<Option<String>> {
    let offered = rpm::query(
        host,
        rpm::command("/")
            .args(["--query", "--nosignature", "--package"])
            .arg(file),
    )?;
    let installed = rpm::installed(host, root)?;
    Ok(offered
        .iter()
        .find(|package| installed.contains(package))
        .map(rpm::Package::full_name))
}

/// By its name, or else by what it provides: a path, a capability, `name >= 1.0`.
fn is_installed(host: &Host, root: &str, spec: &str) -> Result<bool> {
    let pattern = Wildcard::new(spec);
    let installed = rpm::installed(host, root)?;
    let first = spec
        .split(['-', '.', '*', '?', '['])
        .next()
        .unwrap_or_default();
    if installed
        .iter()
        .any(|package| package.name.starts_with(first) && package.is_called(&pattern))
    {
        return Ok(true);
    }
    let query = if spec.contains(['<', '>', '=']) {
        Command::of([
            "dnf",
            "--quiet",
            "--cacheonly",
            "--disablerepo=*",
            "repoquery",
            "--installed",
            "--installroot",
            root,
        ])
    } else {
        rpm::command(root).arg("--query")
    };
    let answer = host.probe(query.arg(format!("--whatprovides={spec}")))?;
    Ok(answer.succeeded() && !answer.stdout.is_empty())
}
