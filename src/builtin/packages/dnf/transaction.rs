//! Running dnf: first refusing its proposal, which tells whether anything changes and whether that can be undone.

use super::Params;
use crate::builtin::packages::locks;
use crate::builtin::packages::undo::Transaction;
use crate::change::PackageManager;
use crate::module::prelude::*;

const LOCKS: &[&str] = &[
    "/var/lib/dnf/rpmdb_lock.pid",
    "/var/cache/dnf/metadata_lock.pid",
    "/var/lib/rpm/.rpm.lock",
];

pub struct Dnf<'a> {
    args: &'a Params<'a>,
    cx: &'a Context<'a>,
    pub root: &'a str,
    is_fifth: bool,
}

/// A row of dnf's proposal.
struct Step {
    /// The first word of the row's heading: `Installing`, `Removing`.
    verb: String,
    name: String,
    arch: String,
    version: String,
}

impl<'a> Dnf<'a> {
    pub fn new(args: &'a Params<'a>, cx: &'a Context<'a>) -> Result<Dnf<'a>> {
        let is_fifth = cx
            .host
            .real_path(cx.host.require("dnf")?)?
            .ends_with("dnf5");
        Ok(Dnf {
            args,
            cx,
            root: args.installroot,
            is_fifth,
        })
    }

    /// `verb`, with the task's options.
    pub fn command(&self, verb: &str) -> Command {
        let args = self.args;
        let lists = [
            (args.disablerepo.as_slice(), "disablerepo"),
            (args.enablerepo.as_slice(), "enablerepo"),
            (args.disable_plugin.as_slice(), "disableplugin"),
            (args.enable_plugin.as_slice(), "enableplugin"),
            (args.exclude.as_slice(), "exclude"),
        ];
        let texts = [
            (args.conf_file.as_slice(), "config"),
            (args.releasever.as_slice(), "releasever"),
            (
                args.disable_excludes.as_slice(),
                if self.is_fifth {
                    "setopt=disable_excludes"
                } else {
                    "disableexcludes"
                },
            ),
        ];
        let values = lists.into_iter().chain(texts).flat_map(|(values, option)| {
            values
                .iter()
                .filter(|value| !value.is_empty())
                .map(move |value| format!("--{option}={}", value.trim()))
        });
        let is_checked = !args.disable_gpg_check;
        let is_offline = self.cx.gate.policy().offline;
        let settings = [
            ("best", args.best.or(args.nobest.map(|no| !no))),
            ("install_weak_deps", Some(args.install_weak_deps)),
            ("clean_requirements_on_remove", Some(args.autoremove)),
            ("localpkg_gpgcheck", Some(is_checked)),
            ("sslverify", (!args.sslverify).then_some(false)),
            ("*.sslverify", (!args.sslverify).then_some(false)),
        ];
        let installs = verb == "install";
        let upgrades = verb == "upgrade";
        let only_downloads = args.download_only && (installs || upgrades);
        Command::new("dnf")
            .args(values)
            .args(
                settings
                    .into_iter()
                    .filter_map(|(name, value)| Some(format!("--setopt={name}={}", value?))),
            )
            .option("--installroot", Some(self.root).filter(|root| *root != "/"))
            .flag("--refresh", args.update_cache && !is_offline)
            .flag("--cacheonly", args.cacheonly || is_offline)
            .flag("--nogpgcheck", !is_checked)
            .arg(verb)
            .flag(
                "--allowerasing",
                args.allowerasing && (installs || upgrades),
            )
            .flag(
                "--skip-broken",
                args.skip_broken && (installs || (upgrades && !self.is_fifth)),
            )
            .flag(
                "--skip-unavailable",
                args.skip_broken && self.is_fifth && (installs || upgrades),
            )
            .flag("--security", args.security && upgrades)
            .flag("--bugfix", args.bugfix && upgrades)
            .flag("--downloadonly", only_downloads)
            .option(
                "--destdir",
                if only_downloads {
                    args.download_dir
                } else {
                    None
                },
            )
            .untranslated()
    }

    /// What was done, or would be, in Ansible's words.
    pub fn transact(&self, verb: &str, mut specs: Vec<String>) -> Result<Vec<String>> {
        if let Some(spec) = specs.iter().find(|spec| spec.starts_with('-')) {
            bail!("invalid package spec: {spec}");
        }
        locks::wait(self.cx, LOCKS, self.args.lock_timeout)?;
        let mut steps = self.propose(verb, &specs)?;
        // dnf goes back to an older version whenever one is named, and Ansible only when that is allowed.
        if steps.iter().any(|step| step.verb == "Downgrading") && !self.args.allow_downgrade {
            let is_older = |spec: &str| {
                steps.iter().any(|step| {
                    step.verb == "Downgrading" && spec.contains(&format!("{}-", step.name))
                })
            };
            specs.retain(|spec| !is_older(spec));
            steps = if specs.is_empty() {
                Vec::new()
            } else {
                self.propose(verb, &specs)?
            };
        }
        if steps.is_empty() {
            return Ok(Vec::new());
        }
        let undo = if self.args.download_only {
            Undo::Needless
        } else {
            self.undo(&steps)
        };
        let results: Vec<String> = steps
            .iter()
            .map(|step| {
                let done = if step.verb == "Removing" {
                    "Removed"
                } else if self.args.download_only {
                    "Downloaded"
                } else {
                    "Installed"
                };
                format!("{done}: {}", step.full_name())
            })
            .collect();
        self.cx
            .gate
            .show("packages", "", &(results.join("\n") + "\n"));
        self.cx.gate.run(
            self.command(verb)
                .arg("--assumeyes")
                .args(specs)
                .grace(Command::PACKAGE_MANAGER_GRACE),
            undo,
        )?;
        Ok(results)
    }

    fn undo(&self, steps: &[Step]) -> Undo {
        let mut transaction = Transaction::default();
        for step in steps {
            match step.verb.as_str() {
                "Installing" => transaction.installed.push(step.full_name()),
                "Removing" => transaction.removed.push(step.full_name()),
                _ => transaction.replaced.push(step.full_name()),
            }
        }
        transaction.undo(PackageManager::Rpm {
            root: self.root.into(),
        })
    }

    fn propose(&self, verb: &str, specs: &[String]) -> Result<Vec<Step>> {
        let output = self
            .cx
            .host
            .probe(self.command(verb).arg("--assumeno").args(specs))?;
        let said = output.out();
        let mut steps = Vec::new();
        let mut heading = "";
        let mut words = Vec::new();
        for line in said.lines() {
            if !line.starts_with(' ') {
                let is_change = |verb: &&str| {
                    line.ends_with(':')
                        && [
                            "Installing",
                            "Upgrading",
                            "Downgrading",
                            "Removing",
                            "Reinstalling",
                        ]
                        .contains(verb)
                };
                heading = line
                    .split([' ', ':'])
                    .next()
                    .filter(is_change)
                    .unwrap_or_default();
                words.clear();
                continue;
            }
            // A long name pushes the rest of its row to the next line.
            if !line.starts_with("  ") {
                words.clear();
            } else if words.is_empty() {
                continue;
            }
            words.extend(line.split_whitespace());
            if let [name, arch, version, _, size, ..] = words[..]
                && !heading.is_empty()
                && size.parse::<f64>().is_ok()
            {
                let [verb, name, arch, version] =
                    [heading, name, arch, version.trim_start_matches("0:")].map(String::from);
                steps.push(Step {
                    verb,
                    name,
                    arch,
                    version,
                });
                words.clear();
            }
        }
        if steps.is_empty() {
            output.checked().map_err(|error| {
                error
                    .context("Failed to install some of the specified packages")
                    .with("results", Vec::<Value>::new())
            })?;
        }
        Ok(steps)
    }

    pub fn list(&self, subject: &str) -> Result<Vec<Map>> {
        let ask = |command: Command| {
            Ok::<_, Error>(self.cx.host.probe(command.arg("--quiet"))?.checked()?.out())
        };
        let choice = match subject {
            "repos" | "repositories" => {
                let listing = ask(self.command("repolist"))?;
                let ids = listing
                    .lines()
                    .skip(1)
                    .filter_map(|line| line.split(' ').next());
                return Ok(ids
                    .map(|id| map! { "repoid" => id, "state" => "enabled" })
                    .collect());
            }
            "installed" => vec![vec!["--installed"]],
            "available" => vec![vec![]],
            "updates" | "upgrades" => vec![vec!["--upgrades"]],
            name => vec![vec!["--installed", name], vec![name]],
        };
        let mut packages = Vec::new();
        for words in choice {
            let format = "--queryformat=%{name} %{epoch} %{version} %{release} %{arch} %{repoid}\n";
            for line in ask(self.command("repoquery").arg(format).args(&words))?.lines() {
                let [name, epoch, version, release, arch, repo] =
                    line.split(' ').collect::<Vec<_>>()[..]
                else {
                    continue;
                };
                packages.push(map! {
                    "name" => name, "epoch" => epoch, "version" => version, "release" => release, "arch" => arch,
                    "nevra" => format!("{name}-{version}-{release}.{arch}"), "repo" => repo,
                    "envra" => format!("{epoch}:{name}-{version}-{release}.{arch}"),
                    "yumstate" => if words.contains(&"--installed") { "installed" } else { "available" },
                });
            }
        }
        Ok(packages)
    }
}

impl Step {
    fn full_name(&self) -> String {
        format!("{}-{}.{}", self.name, self.version, self.arch)
    }
}
