mod checkout;
mod program;

use checkout::Checkout;
use program::Git;

use crate::module::prelude::*;

pub static MODULE: Module = Module::new(
    "ansible.builtin.git",
    "Clones a git repository, and keeps it at a version.",
    run,
)
.params(&[
    Param::str("repo", "The repository's URL.").aliases(&["name"]).required(),
    Param::path("dest", "The folder of the clone."),
    Param::str("version", "A branch, a tag, a commit or `HEAD`.").default("HEAD"),
    Param::str("remote", "The remote's name.").default("origin"),
    Param::str("refspec", "One more refspec to fetch."),
    Param::bool("clone", "Clone if there is no clone yet.").default("true"),
    Param::bool("update", "Bring a clone up to date.").default("true"),
    Param::bool("force", "Discard local changes and commits.").default("false"),
    Param::int("depth", "How many commits of history to fetch."),
    Param::bool("single_branch", "Fetch only the branch of `version`.").default("false"),
    Param::bool("bare", "Make a clone without a working tree.").default("false"),
    Param::str("reference", "A local repository to borrow objects from."),
    Param::path("separate_git_dir", "Where the repository's own files go."),
    Param::bool("recursive", "Check out the submodules too.").default("true"),
    Param::bool("track_submodules", "Take each submodule's newest commit.").default("false"),
    Param::bool("verify_commit", "Demand a good signature on the commit or the tag.").default("false"),
    Param::list("gpg_allowlist", "The fingerprints that may have signed it.").aliases(&["gpg_whitelist"]),
    Param::path("archive", "Also write the tree to this `.zip`, `.tar`, `.tar.gz` or `.tgz` file."),
    Param::str("archive_prefix", "What each name in `archive` starts with."),
    Param::bool("accept_hostkey", "Accept any SSH host key.").default("false"),
    Param::bool("accept_newhostkey", "Accept the SSH key of a host not seen before.").default("false"),
    Param::path("key_file", "The SSH key to log in with."),
    Param::str("ssh_opts", "More options for ssh."),
    Param::path("executable", "The git program."),
    Param::raw("umask", "The mask of the new files' permissions, in octal."),
])
.rules(&[
    Rule::Exclusive(&["separate_git_dir", "bare"]),
    Rule::Exclusive(&["accept_hostkey", "accept_newhostkey"]),
    Rule::RequiredBy("archive_prefix", &["archive"]),
])
.networked()
.notes(
    "It needs the git program. A signature is checked before anything is checked out. A password in an HTTP URL \
         reaches git through a credential helper, and is not stored in the clone.",
);

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let git = Git::new(args, cx)?;
    if !args.is_given("dest") && args.flag("clone") {
        bail!("give a `dest`, or set `clone: false`");
    }
    let marker = args.opt_path("dest").map(|dest| dest.join(if args.flag("bare") { "config" } else { ".git" }));
    let steps = cx.gate.steps(&format!("git {}", args.str("dest")));
    let checkout = Checkout { args, cx, git: &git, steps: &steps };
    if steps.were_cut_short {
        checkout.clear_wreckage()?;
    }
    let outcome = match marker.is_some_and(|marker| cx.host.exists(marker)) {
        true => checkout.update()?,
        false => checkout.create()?,
    };
    steps.finish()?;
    let Some(path) = args.opt_path("archive").filter(|_| git.head().is_some()) else { return Ok(outcome) };
    let name = path.to_string_lossy();
    let format = ["zip", "tar.gz", "tar", "tgz"].into_iter().find(|format| name.ends_with(&format!(".{format}")));
    let format = format.ok_or_else(|| Error::new("the archive's name must end in .zip, .tar, .tar.gz or .tgz"))?;
    let scratch = cx.gate.scratch_for_large_files()?;
    let packed = scratch.path().join("archive");
    git.run(
        git.inside(["archive", "--format", format, "--output"])
            .arg(&packed)
            .option("--prefix", args.opt_str("archive_prefix"))
            .arg("HEAD"),
    )?;
    let written = cx.gate.write(&Write::new(path, Content::File(cx.host, &packed)))?;
    Ok(if written.changed { outcome.changed(true) } else { outcome })
}
