//! Which of a task's packages need work. A task that needs none starts no program.

use super::transaction::AptGet;
use crate::builtin::files::Fetched;
use crate::module::prelude::*;
use crate::system::Wildcard;
use crate::system::dpkg::Database;

#[derive(Clone, Copy)]
enum Version<'a> {
    Any,
    Matching(&'a str),
    AtLeast(&'a str),
}

fn parse(spec: &str) -> Result<(&str, Version<'_>)> {
    let (name, version) = match (spec.split_once(">="), spec.split_once('=')) {
        (Some((name, version)), _) => (name, Version::AtLeast(version)),
        (_, Some((name, version))) => (name, Version::Matching(version)),
        _ => (spec, Version::Any),
    };
    // To apt-get, a last `-` means the opposite of what was asked, and `?` or `~` starts a search.
    if spec.matches('=').count() > 1 || name.ends_with('-') || name.starts_with(['~', '?']) {
        bail!("invalid package spec: {spec}");
    }
    Ok((name, version))
}

fn is_glob(name: &str) -> bool {
    name.contains(['*', '?', '['])
}

fn is_at_least(host: &Host, version: &str, least: &str) -> Result<bool> {
    Ok(version == least
        || host
            .probe(Command::of([
                "dpkg",
                "--compare-versions",
                version,
                "ge",
                least,
            ]))?
            .succeeded())
}

fn offered_names(host: &Host, pattern: &str) -> Result<Vec<String>> {
    let (name, architecture) = pattern.split_at(pattern.find(':').unwrap_or(pattern.len()));
    let all = host.cached("apt's names", || {
        Ok(host
            .probe(Command::of(["apt-cache", "pkgnames"]))?
            .checked()?
            .out())
    })?;
    let wildcard = Wildcard::new(name);
    match all
        .lines()
        .filter(|name| wildcard.matches(name))
        .map(|name| format!("{name}{architecture}"))
        .collect::<Vec<_>>()
    {
        none if none.is_empty() => bail!("No package(s) matching '{pattern}' available"),
        names => Ok(names),
    }
}

/// The newest version that matches a pattern; else the one that the pins prefer.
fn best_version(apt: &AptGet, name: &str, wanted: Version) -> Result<String> {
    let policy = Command::new("apt-cache")
        .option("-t", apt.args.default_release)
        .args(["policy", "--", name]);
    let said = apt.cx.host.probe(policy.untranslated())?.checked()?.out();
    // They come newest first.
    let offered = said.lines().filter_map(|line| {
        let (version, priority) = line.trim_start_matches([' ', '*']).split_once(' ')?;
        Some((version, priority.parse::<i64>().ok()?))
    });
    let best = match wanted {
        Version::Matching(pattern) => offered
            .into_iter()
            .find(|(version, _)| Wildcard::new(pattern).matches(version)),
        _ => offered.min_by_key(|(_, priority)| -priority),
    };
    match (best, wanted) {
        _ if said.is_empty() => bail!("No package matching '{name}' is available"),
        (Some((version, _)), Version::AtLeast(least))
            if !is_at_least(apt.cx.host, version, least)? =>
        {
            bail!(
                "no available installation candidate for {name}>={least}: apt would take {version}"
            )
        }
        (Some((version, _)), _) => Ok(version.into()),
        (None, _) => {
            bail!("no available installation candidate for {name} in the version asked for")
        }
    }
}

pub fn install(apt: &AptGet, specs: &[&str], latest: bool) -> Result<Outcome> {
    let host = apt.cx.host;
    let database = Database::read(host)?;
    let states = Database::apt_states(host)?;
    let mut needed = Vec::new();
    let mut automatic = Vec::new();
    for spec in specs {
        let (name, wanted) = parse(spec)?;
        for name in if is_glob(name) {
            offered_names(host, name)?
        } else {
            vec![name.into()]
        } {
            let installed = database.installed(&name).map(|package| package.version());
            let is_settled = match (installed, wanted) {
                (None, _) => apt.args.only_upgrade,
                _ if latest => false,
                (Some(_), Version::Any) => true,
                (Some(version), Version::Matching(pattern)) => {
                    Wildcard::new(pattern).matches(version)
                }
                (Some(version), Version::AtLeast(least)) => is_at_least(host, version, least)?,
            };
            if installed.is_some()
                && states
                    .find(&name)
                    .is_some_and(|state| state.field("Auto-Installed") == "1")
            {
                automatic.push(name.clone());
            }
            match wanted {
                _ if is_settled => {}
                Version::Any => needed.push(name),
                _ => needed.push(format!("{name}={}", best_version(apt, &name, wanted)?)),
            }
        }
    }
    let outcome = if needed.is_empty() {
        Outcome::new().changed(false)
    } else {
        apt.transact(apt.command("install").arg("--").args(needed))?
    };
    // What a task asks for must outlast an autoremove. As in Ansible, that alone is not reported as a change.
    if !automatic.is_empty() && host.identity().uid == 0 {
        let reversal = |name: &String| {
            let is_automatic = Probe::file("/var/lib/apt/extended_states").has(
                r"^Package: {}\n(?:.+\n)*?Auto-Installed: 1",
                &[name.split(':').next().unwrap_or(name)],
            );
            let back = Command::of(["apt-mark", "auto", "--", name]);
            Reversal::setting(
                format!("the manual mark of the package {name}"),
                is_automatic,
                back,
            )
        };
        let undo = Undo::Parts(automatic.iter().map(reversal).collect());
        apt.change(
            Command::of(["apt-mark", "manual", "--"]).args(&automatic),
            undo,
        )?;
    }
    Ok(outcome)
}

pub fn remove(apt: &AptGet, specs: &[&str]) -> Result<Outcome> {
    let database = Database::read(apt.cx.host)?;
    let mut present = Vec::new();
    for spec in specs {
        let (name, wanted) = parse(spec)?;
        let packages: Vec<_> = match is_glob(name).then(|| Wildcard::new(name)) {
            Some(wildcard) => database
                .all()
                .filter(|package| wildcard.matches(package.name()))
                .collect(),
            None => database.find(name).into_iter().collect(),
        };
        for package in packages {
            let is_meant = match wanted {
                Version::Any => true,
                Version::Matching(pattern) => Wildcard::new(pattern).matches(package.version()),
                Version::AtLeast(least) => is_at_least(apt.cx.host, package.version(), least)?,
            };
            if is_meant
                && (package.is_unpacked() || (apt.args.purge && package.state() == "config-files"))
            {
                present.push(format!("{}:{}", package.name(), package.architecture()));
            }
        }
    }
    if present.is_empty() {
        Ok(Outcome::new().changed(false))
    } else {
        apt.remove(&present)
    }
}

pub fn install_file(apt: &AptGet, place: &str) -> Result<Outcome> {
    let AptGet { args, cx } = apt;
    let scratch = cx.gate.scratch()?;
    let mut files = Vec::new();
    let database = Database::read(cx.host)?;
    for (index, place) in place.split(',').enumerate() {
        let fetched = Fetched::of(cx, place, true)?;
        let fields = Command::of(["dpkg-deb", "--field", "--"])
            .arg(&fetched.path)
            .args(["Package", "Version", "Architecture"]);
        let control = Database::parse(
            cx.host
                .probe(fields)?
                .checked()
                .map_err(|error| error.context("Unable to install package"))?
                .out(),
        );
        let package = control
            .all()
            .next()
            .ok_or_else(|| Error::new(format!("{} names no package", fetched.path.display())))?;
        match database
            .installed(&format!("{}:{}", package.name(), package.architecture()))
            .map(|old| old.version())
        {
            Some(version) if version == package.version() && !args.force => continue,
            Some(version)
                if !args.force
                    && !args.allow_downgrade
                    && is_at_least(cx.host, version, package.version())? =>
            {
                bail!("A later version is already installed")
            }
            // apt-get only takes a file for one by its name.
            _ => files.push(scratch.file(
                &format!("{index}.deb"),
                Content::File(cx.host, &fetched.path),
                0o600,
            )?),
        }
    }
    if files.is_empty() {
        return Ok(Outcome::new()
            .with("stdout", "")
            .with("stderr", "")
            .changed(false));
    }
    let install = apt.command("install").flag("--reinstall", args.force).flag(
        "--no-install-recommends",
        !args.install_recommends.unwrap_or(false),
    );
    apt.transact(install.arg("--").args(files))
}
