//! Running apt-get: first a simulation, which tells whether anything changes and whether that can be undone.

use super::Params;
use super::{mend, policy};
use crate::builtin::packages::locks;
use crate::builtin::packages::undo::Transaction;
use crate::change::PackageManager;
use crate::module::prelude::*;
use crate::system::Output;
use crate::system::dpkg::unattended;

pub struct AptGet<'a> {
    pub args: &'a Params<'a>,
    pub cx: &'a Context<'a>,
}

impl AptGet<'_> {
    /// `verb`, with the task's options.
    pub fn command(&self, verb: &str) -> Command {
        let args = self.args;
        let for_dpkg = args
            .dpkg_options
            .split(',')
            .map(str::trim)
            .filter(|option| !option.is_empty());
        let settings = for_dpkg
            .map(|option| format!("Dpkg::Options::=--{option}"))
            .chain(
                args.install_recommends
                    .map(|wanted| format!("APT::Install-Recommends={wanted}")),
            )
            .chain([format!("DPkg::Lock::Timeout={}", args.lock_timeout)])
            // Else a name that is unknown is taken for a regular expression.
            .chain(["APT::Cmd::Pattern-Only=true".into()]);
        Command::of(["apt-get", "-y", "-q"])
            .args(settings.flat_map(|setting| ["-o".into(), setting]))
            .option(
                "-t",
                args.default_release.filter(|release| !release.is_empty()),
            )
            .flag("--force-yes", args.force)
            .flag("--auto-remove", args.autoremove)
            .flag(
                "--purge",
                args.purge && (args.autoremove || verb == "remove"),
            )
            .flag("--no-remove", args.fail_on_autoremove && verb != "remove")
            .flag("--only-upgrade", args.only_upgrade && verb == "install")
            .flag("--allow-unauthenticated", args.allow_unauthenticated)
            .flag("--allow-downgrades", args.allow_downgrade)
            .flag(
                "--allow-change-held-packages",
                args.allow_change_held_packages,
            )
            .arg(verb)
    }

    pub fn transact(&self, command: Command) -> Result<Outcome> {
        let mut simulation = command.clone().untranslated();
        simulation.argv.insert(1, "--simulate".into());
        let simulated = self.cx.host.probe(simulation)?.checked().map_err(explain)?;
        let said = simulated.out();
        let is_step = |line: &&str| {
            ["Inst ", "Remv ", "Purg ", "Conf ", "Del "]
                .iter()
                .any(|verb| line.starts_with(verb))
        };
        let steps: Vec<&str> = said.lines().filter(is_step).collect();
        if steps.is_empty() {
            return Ok(Outcome::new().changed(false));
        }
        let shown = steps
            .iter()
            .filter(|step| !step.starts_with("Conf "))
            .map(|step| format!("{step}\n"));
        self.cx
            .gate
            .show("packages", "", &shown.collect::<String>());
        let undo = undo(&steps);
        let output = self.change(command, undo)?.unwrap_or(simulated);
        Ok(Outcome::new()
            .with("stdout", output.out())
            .with("stderr", output.err())
            .changed(true))
    }

    /// For packages that are known to be there: a simulation could tell nothing new, and takes as long as the work.
    pub fn remove(&self, packages: &[String]) -> Result<Outcome> {
        let command = self.command("remove").arg("--").args(packages);
        let undo = Transaction {
            removed: packages.into(),
            ..Transaction::default()
        }
        .undo(PackageManager::Dpkg);
        let Some(output) = self.change(command.clone(), undo)? else {
            return self.transact(command);
        };
        self.cx
            .gate
            .show("packages", &(packages.join("\n") + "\n"), "");
        Ok(Outcome::new()
            .with("stdout", output.out())
            .with("stderr", output.err()))
    }

    /// Runs a program that needs dpkg's locks.
    pub fn change(&self, command: Command, undo: Undo) -> Result<Option<Output>> {
        let Context { host, gate, .. } = self.cx;
        gate.perform(&command.program().to_string_lossy(), undo, |mutator| {
            locks::wait(self.cx, locks::DPKG, self.args.lock_timeout)?;
            let work = || {
                if mend::is_needed(host) {
                    self.cx.warn(mend::MENDED);
                    mend::run(mutator)?;
                }
                mutator.run(unattended(command.clone()))?.checked()
            };
            match self.args.policy_rc_d {
                Some(code) => policy::answering(mutator, code, work),
                None if policy::is_left_behind(host) => {
                    policy::restore(mutator).and_then(|()| work())
                }
                None => work(),
            }
        })
    }
}

fn undo(steps: &[&str]) -> Undo {
    let mut transaction = Transaction::default();
    for step in steps {
        match step.split(' ').collect::<Vec<_>>()[..] {
            ["Inst", name, version, ..] if version.starts_with('(') => {
                transaction.installed.push(name.into())
            }
            ["Inst", name, ..] => transaction.replaced.push(name.into()),
            ["Remv" | "Purg", name, ..] => transaction.removed.push(name.into()),
            _ => {}
        }
    }
    transaction.undo(PackageManager::Dpkg)
}

fn explain(error: Error) -> Error {
    let missing = error
        .detail
        .as_deref()
        .unwrap_or_default()
        .lines()
        .find_map(|line| {
            let unlisted = || {
                line.strip_prefix("E: Package '")?
                    .strip_suffix("' has no installation candidate")
            };
            line.strip_prefix("E: Unable to locate package ")
                .or_else(unlisted)
                .map(String::from)
        });
    match missing {
        Some(name) => Error::new(format!("No package matching '{name}' is available"))
            .hint("check its name, or set `update_cache: true`"),
        None => error,
    }
}
