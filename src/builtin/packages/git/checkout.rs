//! Making a clone, and moving one to another version.

use std::path::{Path, PathBuf};

use super::Params;
use super::program::{Git, Version};
use crate::builtin::packages::openpgp;
use crate::change::Steps;
use crate::module::prelude::*;
use crate::system::Walk;

/// What git puts in a new repository before it fetches anything.
const FIRST_FILES: [&str; 8] = [
    "HEAD",
    "branches",
    "config",
    "description",
    "hooks",
    "info",
    "objects",
    "refs",
];

pub struct Checkout<'a> {
    pub args: &'a Params<'a>,
    pub cx: &'a Context<'a>,
    pub git: &'a Git<'a>,
    pub steps: &'a Steps<'a>,
}

/// The state of a clone's working tree.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Tree {
    Bare,
    /// The clone was refused or cut short before its checkout.
    Missing,
    Edited,
    Clean,
}

impl Checkout<'_> {
    pub fn create(&self) -> Result<Outcome> {
        let Checkout { args, cx, git, .. } = *self;
        let (version, commit) = git.resolve(args.version)?;
        let named = match &version {
            Version::Branch(name) | Version::Tag(name) => Some(name),
            Version::Commit(_) => None,
        };
        let clone = git
            .outside(["clone"])
            .args(if args.bare {
                vec!["--bare"]
            } else {
                vec!["--no-checkout", "--origin", args.remote]
            })
            .option("--depth", self.depth(&version))
            .option(
                "--branch",
                if args.single_branch || self.depth(&version).is_some() {
                    named
                } else {
                    None
                },
            )
            .flag("--single-branch", args.single_branch)
            .option("--reference", args.reference)
            .option("--separate-git-dir", args.separate_git_dir.map(text_of))
            .args(["--", &git.url, args.dest.map_or("", text_of)]);
        let mut made = Reversal::path("", args.dest.unwrap_or(Path::new("")), Part::Whole);
        if let Some(folder) = args.separate_git_dir {
            made = Reversal::path(
                format!("the clone {}", args.dest.map_or("", text_of)),
                folder,
                Part::Whole,
            );
            made = made.and_path(args.dest.unwrap_or(Path::new("")), Part::Whole);
        }
        let work = |mutator: &Mutator| {
            // git refuses a folder with files in it, and they must not pass for what is left of a clone.
            if cx
                .host
                .list(self.git_folder())
                .unwrap_or_default()
                .is_empty()
            {
                self.steps.begin()?;
            }
            git.change(mutator, clone)?;
            if args.refspec.is_some() {
                self.fetch(mutator, &version)?;
            }
            self.switch(mutator, &version)
        };
        let after = if args.clone {
            cx.gate.perform("git clone", made, work)?
        } else {
            None
        };
        Ok(Outcome::new()
            .with("before", Value::NULL)
            .with("after", after.unwrap_or(commit))
            .changed(true))
    }

    fn git_folder(&self) -> PathBuf {
        match self.args.separate_git_dir {
            Some(folder) => folder.into(),
            None if self.args.bare => self.args.dest.unwrap_or(Path::new("")).into(),
            None => self.args.dest.unwrap_or(Path::new("")).join(".git"),
        }
    }

    /// Clears away what a git that was killed has left: its locks, and a checkout that is half old and half new.
    pub fn clear_wreckage(&self) -> Result<()> {
        let Checkout { args, cx, git, .. } = *self;
        let dest = args.dest.unwrap_or(Path::new(""));
        let folder = &self.git_folder();
        if !cx.host.is_dir(folder) {
            return Ok(());
        }
        let clear = |mutator: &Mutator| {
            // The clone had only just begun.
            if !["HEAD", "config", "objects", "refs"]
                .iter()
                .all(|name| cx.host.exists(folder.join(name)))
            {
                let is_gits = |name: &Path| {
                    FIRST_FILES
                        .iter()
                        .any(|first| name.with_extension("") == Path::new(first))
                };
                let is_only_gits = cx
                    .host
                    .list(folder)?
                    .iter()
                    .all(|entry| is_gits(entry.path()));
                return if is_only_gits {
                    mutator.remove(folder)
                } else {
                    Ok(())
                };
            }
            let entries = cx.host.walk(folder, Walk::default())?;
            for lock in entries
                .iter()
                .filter(|entry| entry.path().extension().is_some_and(|end| end == "lock"))
            {
                mutator.remove(&folder.join(lock.path()))?;
            }
            // Someone may have edited a file since, so the difference is kept as a stash.
            if self.tree()? == Tree::Edited && !args.force {
                let identity = ["-c", "user.name=haler", "-c", "user.email=haler@localhost"];
                git.change(
                    mutator,
                    git.local(identity).args([
                        "stash",
                        "push",
                        "--message",
                        "left by an interrupted checkout",
                    ]),
                )?;
                cx.warn(format!(
                    "a checkout in {} was interrupted; what differed is in `git stash list`",
                    dest.display()
                ));
            }
            Ok(())
        };
        cx.gate.perform("git", Undo::Needless, clear).map(drop)
    }

    pub fn update(&self) -> Result<Outcome> {
        let Checkout { args, cx, git, .. } = *self;
        let before = git.head();
        let remote = args.remote;
        let outcome = Outcome::from(self.place_git_folder()?).with("before", before.clone());
        let is_half_cloned = self.steps.were_cut_short && self.tree()? == Tree::Missing;
        if !args.update && !is_half_cloned {
            return Ok(outcome.with("after", before));
        }
        let is_relocated = cx.gate.changed();
        let tree = self.tree()?;
        if tree == Tree::Edited && !args.force {
            let error = Error::new(format!(
                "Local modifications exist in the destination: {}",
                args.dest.map_or("", text_of)
            ));
            return Err(error.hint("set `force: true` to discard them"));
        }
        let (version, commit) = git.resolve(args.version)?;
        let is_there = before
            .as_ref()
            .is_some_and(|before| before.starts_with(&commit));
        let is_on_branch = match &version {
            Version::Branch(branch) if tree != Tree::Bare => {
                self.may_take_over(branch, is_there)?
            }
            _ => true,
        };
        let old_url = git
            .run(git.inside(["config", "--get", &format!("remote.{remote}.url")]))
            .ok();
        let plain = |url: &str| {
            url.trim_start_matches("file://")
                .trim_end_matches('/')
                .to_owned()
        };
        let url_changed = old_url.as_deref().map(plain) != Some(plain(&git.url));
        let outcome = outcome.with("remote_url_changed", url_changed);
        let modules = self.submodules()?;
        let are_modules_there = modules
            .lines()
            .all(|line| line.starts_with(' ') && !args.track_submodules);
        if is_there && is_on_branch && are_modules_there && tree == Tree::Clean && !url_changed {
            self.verify(&version, "HEAD")?;
            return Ok(outcome.with("after", before));
        }
        let mut reversals = Vec::new();
        // An old URL with a password in it must not reach the journal.
        if let Some(old_url) = old_url
            .as_deref()
            .filter(|url| url_changed && !has_password(url))
        {
            let setting = format!("remote.{remote}.url");
            let url = Probe::output(git.local(["config", "--get", &setting]));
            let subject = format!("the remote of the clone {}", args.dest.map_or("", text_of));
            reversals.push(Reversal::setting(
                subject,
                url,
                git.local(["config", &setting, old_url]),
            ));
        }
        let subject = format!("the version of the clone {}", args.dest.map_or("", text_of));
        match (tree, &before) {
            // A bare clone is a cache of its remote.
            (Tree::Bare, _) => {}
            (Tree::Clean, Some(before)) => {
                reversals.push(self.way_back(subject, before, &version)?)
            }
            _ => reversals.push(Reversal::none(
                subject,
                "what it discarded cannot be brought back",
            )),
        }
        let undo = Undo::Parts(reversals);
        let after = cx.gate.perform("git checkout", undo, |mutator| {
            self.steps.begin()?;
            if url_changed {
                git.change(
                    mutator,
                    git.inside([
                        "remote",
                        if old_url.is_some() { "set-url" } else { "add" },
                        remote,
                        &git.url,
                    ]),
                )?;
            }
            self.fetch(mutator, &version)?;
            self.switch(mutator, &version)
        })?;
        let has_moved = after
            .as_ref()
            .map_or(!is_there, |after| Some(after) != before.as_ref());
        let is_mended = matches!(tree, Tree::Missing | Tree::Edited) || is_relocated || url_changed;
        let changed = has_moved || is_mended || self.submodules()? != modules;
        Ok(outcome
            .with("after", after.unwrap_or(commit))
            .changed(changed))
    }

    /// Without `--force`, git keeps later edits of other files, and refuses to overwrite any.
    fn way_back(&self, subject: String, commit: &str, version: &Version) -> Result<Reversal> {
        let git = self.git;
        let branch = git.run(git.inside(["branch", "--show-current"]))?;
        let checkout = git.local(["checkout", "--no-overwrite-ignore"]);
        let checkout = match version {
            _ if branch.is_empty() => checkout.args(["--detach", commit]),
            Version::Branch(moved) if *moved == branch => checkout.args(["-B", &branch, commit]),
            _ => checkout.arg(&branch),
        };
        let head = Probe::output(git.local(["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"]));
        let reversal = Reversal::setting(subject, head, checkout.arg("--"));
        let submodules = git.local(["submodule", "update", "--recursive", "--no-fetch"]);
        Ok(if self.has_submodules() {
            reversal.then(submodules)
        } else {
            reversal
        })
    }

    /// Moves the repository's own files to `separate_git_dir`, and gives the return values that say so.
    fn place_git_folder(&self) -> Result<Map> {
        let Checkout { args, cx, git, .. } = *self;
        let Some(wanted) = args.separate_git_dir else {
            return Ok(Map::new());
        };
        let now = PathBuf::from(git.run(git.inside(["rev-parse", "--absolute-git-dir"]))?);
        if cx.host.real_path(wanted)? == now {
            return Ok(Map::new());
        }
        let relocate = |to: &Path| git.local(["init", "--separate-git-dir"]).arg(to);
        let place = Probe::output(git.local(["rev-parse", "--absolute-git-dir"]));
        let subject = format!(
            "the git folder of the clone {}",
            args.dest.map_or("", text_of)
        );
        cx.gate.run(
            relocate(wanted),
            Reversal::setting(subject, place, relocate(&now)),
        )?;
        Ok(map! { "git_dir_before" => now, "git_dir_now" => wanted })
    }

    fn tree(&self) -> Result<Tree> {
        let Checkout { args, cx, git, .. } = *self;
        let index = args.dest.unwrap_or(Path::new("")).join(git.run(git.inside([
            "rev-parse",
            "--git-path",
            "index",
        ]))?);
        let status = git.inside([
            "--no-optional-locks",
            "status",
            "--porcelain",
            "--untracked-files=no",
        ]);
        Ok(match () {
            _ if args.bare => Tree::Bare,
            _ if !cx.host.exists(index) => Tree::Missing,
            _ if git.run(status)?.is_empty() => Tree::Clean,
            _ => Tree::Edited,
        })
    }

    /// Fails if the local branch has commits of its own that a checkout would lose. Else says whether it is current.
    fn may_take_over(&self, branch: &str, is_there: bool) -> Result<bool> {
        let Checkout { args, git, .. } = *self;
        let own = git.run(git.inside([
            "rev-list",
            "--count",
            &format!("refs/heads/{branch}"),
            "--not",
            "--remotes",
        ]));
        if own.is_ok_and(|count| count != "0") && !is_there && !args.force {
            let error = Error::new(format!(
                "cannot move the branch {branch}: local commits will be lost"
            ));
            return Err(error.hint("push them, or set `force: true` to discard them"));
        }
        Ok(git.run(git.inside(["branch", "--show-current"]))? == branch)
    }

    /// A commit can only be found in a shallow history if a refspec leads to it.
    fn depth(&self, version: &Version) -> Option<String> {
        let is_reachable = !matches!(version, Version::Commit(_)) || self.args.refspec.is_some();
        self.args
            .depth
            .filter(|&depth| depth > 0 && is_reachable)
            .map(|depth| depth.to_string())
    }

    fn fetch(&self, mutator: &Mutator, version: &Version) -> Result<()> {
        let Checkout { args, git, .. } = *self;
        let remote = args.remote;
        let depth = self.depth(version);
        let is_narrow = depth.is_some() || args.single_branch;
        let heads = |name: &str| {
            if args.bare {
                format!("+refs/heads/{name}:refs/heads/{name}")
            } else {
                format!("+refs/heads/{name}:refs/remotes/{remote}/{name}")
            }
        };
        let refspec = match version {
            Version::Branch(name) if is_narrow => Some(heads(name)),
            Version::Tag(name) if is_narrow => Some(format!("+refs/tags/{name}:refs/tags/{name}")),
            Version::Commit(_) if is_narrow && args.refspec.is_some() => None,
            _ => Some(heads("*")),
        };
        let fetch = git
            .inside(["fetch"])
            .option("--depth", depth)
            .flag("--tags", !is_narrow)
            .flag("--force", args.force);
        git.change(mutator, fetch.arg(remote).args(refspec).args(args.refspec))
    }

    /// Returns the commit.
    fn switch(&self, mutator: &Mutator, version: &Version) -> Result<String> {
        let Checkout { args, git, .. } = *self;
        let name = match version {
            Version::Branch(name) if args.bare => format!("refs/heads/{name}"),
            Version::Branch(name) => format!("refs/remotes/{}/{name}", args.remote),
            Version::Tag(name) => format!("refs/tags/{name}"),
            Version::Commit(id) => id.clone(),
        };
        let commit = git.commit(&name).ok_or_else(|| {
            Error::new(format!(
                "Failed to checkout {}: it was not fetched",
                args.version
            ))
        })?;
        self.verify(version, &commit)?;
        if args.bare {
            return Ok(git.head().unwrap_or(commit));
        }
        git.change(
            mutator,
            match version {
                Version::Branch(branch) => {
                    git.inside(["checkout", "--force", "-B", branch, &name, "--"])
                }
                _ => git.inside(["checkout", "--force", "--detach", &commit, "--"]),
            },
        )?;
        if self.has_submodules() {
            git.change(mutator, git.submodule(["sync", "--recursive"]))?;
            let update = git.submodule(["update", "--init", "--recursive"]);
            git.change(
                mutator,
                update
                    .flag("--remote", args.track_submodules)
                    .flag("--force", args.force),
            )?;
        }
        Ok(commit)
    }

    fn has_submodules(&self) -> bool {
        self.args.recursive
            && self
                .cx
                .host
                .exists(self.args.dest.unwrap_or(Path::new("")).join(".gitmodules"))
    }

    fn submodules(&self) -> Result<String> {
        if self.has_submodules() {
            self.git.run(self.git.submodule(["status", "--recursive"]))
        } else {
            Ok(String::new())
        }
    }

    fn verify(&self, version: &Version, commit: &str) -> Result<()> {
        let Checkout { args, cx, git, .. } = *self;
        if !args.verify_commit {
            return Ok(());
        }
        let annotated = match version {
            Version::Tag(name) => git
                .run(git.inside([
                    "rev-parse",
                    "--verify",
                    "--quiet",
                    &format!("refs/tags/{name}^{{tag}}"),
                ]))
                .ok(),
            _ => None,
        };
        let check = annotated
            .as_deref()
            .map_or(["verify-commit", "--raw", commit], |tag| {
                ["verify-tag", "--raw", tag]
            });
        let failed = |error: Error| {
            error.context(format_args!(
                "Failed to verify GPG signature of commit/tag \"{}\"",
                args.version
            ))
        };
        let report = cx
            .host
            .probe(git.inside(check))?
            .checked()
            .map_err(failed)?
            .err();
        // That line has the signing key's fingerprint first, and its primary key's last.
        let signers: Vec<&str> = report
            .lines()
            .filter_map(|line| line.strip_prefix("[GNUPG:] VALIDSIG "))
            .flat_map(|line| [line.split(' ').next(), line.rsplit(' ').next()])
            .flatten()
            .collect();
        let allowed = &args.gpg_allowlist;
        if !allowed.is_empty()
            && !allowed
                .iter()
                .filter_map(|text| openpgp::id(text))
                .any(|id| signers.contains(&&*id))
        {
            bail!(
                "it is signed by the key {}, which is not in gpg_allowlist",
                signers.last().unwrap_or(&"none")
            );
        }
        Ok(())
    }
}

fn has_password(url: &str) -> bool {
    url::Url::parse(url).is_ok_and(|url| url.password().is_some())
}
