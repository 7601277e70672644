//! Running git with a task's settings, and asking the remote what a version means.

use percent_encoding::percent_decode_str;

use super::Params;
use crate::module::prelude::*;

/// It reads the environment, which only the same user can see.
const HELPER: &str =
    r#"!f() { printf 'username=%s\npassword=%s\n' "$HALER_GIT_USER" "$HALER_GIT_PASSWORD"; }; f"#;

pub struct Git<'a> {
    host: &'a Host,
    base: Command,
    /// Like `base`, without the login, so that it may be stored.
    offline: Command,
    dest: PathBuf,
    /// Without a password.
    pub url: String,
}

pub enum Version {
    Branch(String),
    Tag(String),
    Commit(String),
}

impl<'a> Git<'a> {
    pub fn new(args: &Params, cx: &Context<'a>) -> Result<Git<'a>> {
        let refspec = args.refspec.unwrap_or_default();
        for (name, text) in [
            ("repo", args.repo),
            ("version", args.version),
            ("remote", args.remote),
            ("refspec", refspec),
        ] {
            if text.starts_with('-') {
                bail!("{name} starts with a dash, so git would take it for an option");
            }
        }
        let program = args
            .executable
            .map_or_else(|| cx.host.require("git"), |path| Ok(path.into()))?;
        let mut base = Command::new(program)
            .untranslated()
            .env("GIT_TERMINAL_PROMPT", "0");
        let mut offline = base.clone();
        let mut url = cx.host.expand_home(args.repo).unwrap_or(args.repo.into());
        if url.starts_with('/') {
            // git ignores `depth` for a plain path.
            url.insert_str(0, "file://");
        } else if let Ok(mut parsed) = url::Url::parse(&url)
            && parsed.scheme().starts_with("http")
            && (parsed.password().is_some()
                || (!parsed.username().is_empty() && args.bound.hold_secret()))
        {
            let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
            // After a redirect, git asks for the login of the new server.
            let helper = format!(
                "credential.{}.helper",
                parsed.origin().ascii_serialization()
            );
            base = base
                .args([
                    "-c",
                    &format!("{helper}="),
                    "-c",
                    &format!("{helper}={HELPER}"),
                ])
                .env("HALER_GIT_USER", decoded(parsed.username()));
            base = base.env(
                "HALER_GIT_PASSWORD",
                decoded(parsed.password().unwrap_or_default()),
            );
            url = parsed
                .set_password(None)
                .and(parsed.set_username(""))
                .map_or(url, |()| parsed.into());
        }
        let key = args
            .key_file
            .and_then(|path| shlex::try_quote(path).ok())
            .map(|path| format!("-i {path} -o IdentitiesOnly=yes"));
        let options = [
            args.ssh_opts,
            key.as_deref(),
            args.accept_hostkey.then_some("-o StrictHostKeyChecking=no"),
            args.accept_newhostkey
                .then_some("-o StrictHostKeyChecking=accept-new"),
        ];
        if options.iter().any(Option::is_some) || cx.host.env("GIT_SSH").is_none() {
            let ssh = cx
                .host
                .env("GIT_SSH_COMMAND")
                .or(cx.host.env("GIT_SSH"))
                .unwrap_or("ssh");
            let words: Vec<&str> = [ssh]
                .into_iter()
                .chain(options.into_iter().flatten())
                .chain(["-o BatchMode=yes"])
                .collect();
            base = base.env("GIT_SSH_COMMAND", words.join(" "));
        }
        if let Some(umask) = args.umask {
            let Mode::Exact(bits) = Mode::parse(umask)? else {
                bail!("umask must be an octal integer")
            };
            base = base.under_umask(&format!("{bits:o}"));
            offline = offline.under_umask(&format!("{bits:o}"));
        }
        Ok(Git {
            host: cx.host,
            base,
            offline,
            dest: cx.host.absolute(args.dest.unwrap_or(Path::new(""))),
            url,
        })
    }

    pub fn outside<'w>(&self, words: impl IntoIterator<Item = &'w str>) -> Command {
        self.on_https(self.base.clone()).args(words)
    }

    pub fn inside<'w>(&self, words: impl IntoIterator<Item = &'w str>) -> Command {
        self.on_https(self.base.clone())
            .arg("-C")
            .arg(&self.dest)
            .args(words)
    }

    /// Like [`Git::inside`]. A submodule may be at an http URL by the repository's own word.
    pub fn submodule<'w>(&self, words: impl IntoIterator<Item = &'w str>) -> Command {
        self.base
            .clone()
            .arg("-C")
            .arg(&self.dest)
            .arg("submodule")
            .args(words)
    }

    /// git would follow a redirect from https to http.
    fn on_https(&self, command: Command) -> Command {
        if self.url.starts_with("https://") {
            command.args(["-c", "protocol.http.allow=never"])
        } else {
            command
        }
    }

    /// Like [`Git::inside`], for a command that does not reach the remote.
    pub fn local<'w>(&self, words: impl IntoIterator<Item = &'w str>) -> Command {
        self.offline.clone().arg("-C").arg(&self.dest).args(words)
    }

    pub fn run(&self, command: Command) -> Result<String> {
        Ok(self.host.probe(command)?.checked()?.out().trim_end().into())
    }

    /// Like [`Git::run`], for a command that changes the clone.
    pub fn change(&self, mutator: &Mutator, command: Command) -> Result<()> {
        mutator.run(command)?.checked().map(drop)
    }

    /// `None` when the clone does not have it.
    pub fn commit(&self, name: &str) -> Option<String> {
        self.run(self.inside([
            "rev-parse",
            "--verify",
            "--quiet",
            &format!("{name}^{{commit}}"),
        ]))
        .ok()
    }

    pub fn head(&self) -> Option<String> {
        self.commit("HEAD")
    }

    /// What `name` is on the remote, and its commit; which for a commit is the name itself, however short.
    pub fn resolve(&self, name: &str) -> Result<(Version, String)> {
        let branch = format!("refs/heads/{name}");
        let tag = format!("refs/tags/{name}");
        let peeled = format!("refs/tags/{name}^{{}}");
        let listing = self.run(self.outside([
            "ls-remote",
            "--symref",
            "--",
            &self.url,
            "HEAD",
            &branch,
            &tag,
            &peeled,
        ]))?;
        let rows = || listing.lines().filter_map(|line| line.split_once('\t'));
        let commit = |wanted: &str| {
            rows()
                .find(|(id, known)| *known == wanted && !id.starts_with("ref:"))
                .map(|(id, _)| id.to_owned())
        };
        let default = rows()
            .filter(|(_, known)| *known == "HEAD")
            .find_map(|(target, _)| target.strip_prefix("ref: refs/heads/"));
        let found = match name {
            "HEAD" => commit("HEAD").map(|id| {
                (
                    default.map_or(Version::Commit(id.clone()), |branch| {
                        Version::Branch(branch.into())
                    }),
                    id,
                )
            }),
            _ => (commit(&branch).map(|id| (Version::Branch(name.into()), id))).or_else(|| {
                commit(&peeled)
                    .or_else(|| commit(&tag))
                    .map(|id| (Version::Tag(name.into()), id))
            }),
        };
        let is_commit = name.len() >= 4 && name.chars().all(|digit| digit.is_ascii_hexdigit());
        found
            .or(is_commit.then(|| (Version::Commit(name.into()), name.to_lowercase())))
            .ok_or_else(|| {
                Error::new(format!(
                    "Failed to checkout {name}: the repository has no such branch or tag"
                ))
            })
    }
}
