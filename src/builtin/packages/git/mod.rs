mod checkout;
mod program;

use checkout::Checkout;
use program::Git;

use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.builtin.git",
    "Clones a git repository, and keeps it at a version.",
    Params,
    run
)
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

params! {
    struct Params<'a> {
        /// The repository's URL.
        repo: &'a str => aliases(&["name"]),
        /// The folder of the clone.
        dest: Option<&'a Path>,
        /// A branch, a tag, a commit or `HEAD`.
        version: &'a str = "HEAD",
        /// The remote's name.
        remote: &'a str = "origin",
        /// One more refspec to fetch.
        refspec: Option<&'a str>,
        /// Clone if there is no clone yet.
        clone: bool = "true",
        /// Bring a clone up to date.
        update: bool = "true",
        /// Discard local changes and commits.
        force: bool = "false",
        /// How many commits of history to fetch.
        depth: Option<i64>,
        /// Fetch only the branch of `version`.
        single_branch: bool = "false",
        /// Make a clone without a working tree.
        bare: bool = "false",
        /// A local repository to borrow objects from.
        reference: Option<&'a str>,
        /// Where the repository's own files go.
        separate_git_dir: Option<&'a Path>,
        /// Check out the submodules too.
        recursive: bool = "true",
        /// Take each submodule's newest commit.
        track_submodules: bool = "false",
        /// Demand a good signature on the commit or the tag.
        verify_commit: bool = "false",
        /// The fingerprints that may have signed it.
        gpg_allowlist: Vec<&'a str> => aliases(&["gpg_whitelist"]),
        /// Also write the tree to this `.zip`, `.tar`, `.tar.gz` or `.tgz` file.
        archive: Option<&'a Path>,
        /// What each name in `archive` starts with.
        archive_prefix: Option<&'a str>,
        /// Accept any SSH host key.
        accept_hostkey: bool = "false",
        /// Accept the SSH key of a host not seen before.
        accept_newhostkey: bool = "false",
        /// The SSH key to log in with.
        key_file: Option<&'a str> => kind(Kind::Path),
        /// More options for ssh.
        ssh_opts: Option<&'a str>,
        /// The git program.
        executable: Option<&'a Path>,
        /// The mask of the new files' permissions, in octal.
        umask: Option<&'a Value>,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let git = Git::new(args, cx)?;
    if args.dest.is_none() && args.clone {
        bail!("give a `dest`, or set `clone: false`");
    }
    let marker = args
        .dest
        .map(|dest| dest.join(if args.bare { "config" } else { ".git" }));
    let steps = cx
        .gate
        .steps(&format!("git {}", args.dest.map_or("", text_of)));
    let checkout = Checkout {
        args,
        cx,
        git: &git,
        steps: &steps,
    };
    if steps.were_cut_short {
        checkout.clear_wreckage()?;
    }
    let outcome = if marker.is_some_and(|marker| cx.host.exists(marker)) {
        checkout.update()?
    } else {
        checkout.create()?
    };
    steps.finish()?;
    let path = match args.archive {
        Some(path) if git.head().is_some() => path,
        _ => return Ok(outcome),
    };
    let name = path.to_string_lossy();
    let format = ["zip", "tar.gz", "tar", "tgz"]
        .into_iter()
        .find(|format| name.ends_with(&format!(".{format}")));
    let format = format
        .ok_or_else(|| Error::new("the archive's name must end in .zip, .tar, .tar.gz or .tgz"))?;
    let scratch = cx.gate.scratch_for_large_files()?;
    let packed = scratch.path().join("archive");
    git.run(
        git.inside(["archive", "--format", format, "--output"])
            .arg(&packed)
            .option("--prefix", args.archive_prefix)
            .arg("HEAD"),
    )?;
    let written = cx
        .gate
        .write(&Write::new(path, Content::File(cx.host, &packed)))?;
    Ok(if written.changed {
        outcome.changed(true)
    } else {
        outcome
    })
}
