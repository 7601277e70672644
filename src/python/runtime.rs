//! Which Python, and which ansible-core.

use std::path::{Path, PathBuf};

use crate::system::{Command, Host};
use crate::value::Error;

/// Where ansible-core is to come from.
#[derive(Clone, Debug)]
pub enum Choice {
    /// That of this Python, or else of the one behind `ansible` on the PATH.
    Installed(Option<PathBuf>),
    /// The unpacked wheels of the lock file, and the Python that they suit.
    Pinned(PathBuf, Vec<PathBuf>),
    Nowhere,
}

impl Default for Choice {
    fn default() -> Choice {
        Choice::Installed(None)
    }
}

pub struct Runtime {
    pub interpreter: PathBuf,
    /// The folder that holds the package `ansible`.
    pub site: PathBuf,
    /// The wheels of the lock file; none for an ansible-core that is installed.
    pub pinned: Vec<PathBuf>,
}

impl Choice {
    pub(super) fn runtime(&self) -> Option<Runtime> {
        match self {
            Choice::Installed(named) => {
                let interpreter = named.clone().or_else(python_behind_ansible)?;
                Some(Runtime {
                    site: site_of(&interpreter)?,
                    interpreter,
                    pinned: Vec::new(),
                })
            }
            Choice::Pinned(interpreter, folders) => Some(Runtime {
                interpreter: interpreter.clone(),
                site: folders
                    .iter()
                    .find(|folder| Host::local().is_dir(folder.join("ansible")))?
                    .clone(),
                pinned: folders.clone(),
            }),
            Choice::Nowhere => None,
        }
    }
}

pub fn needs_python(what: &str) -> Error {
    Error::new(format!("{what} is not native, and needs a Python with ansible-core"))
        .hint("run `haler lock` in the repository, and commit requirements.lock; or install ansible-core on the node")
}

/// The usual layouts are searched first, which starts no Python.
fn site_of(python: &Path) -> Option<PathBuf> {
    let prefix = python.ancestors().nth(2).unwrap_or(Path::new("/usr"));
    let usual = ["local/lib", "lib"].iter().find_map(|lib| {
        Host::local()
            .glob(prefix.join(lib).join("python3*/*-packages/ansible"))
            .pop()
    });
    let asked = || {
        let asking = Command::new(python)
            .args(["-c", "import ansible; print(ansible.__path__[0])"])
            .in_directory("/");
        Some(PathBuf::from(
            Host::local()
                .probe(asking)
                .ok()?
                .checked()
                .ok()?
                .out()
                .trim_end(),
        ))
    };
    usual.or_else(asked)?.parent().map(PathBuf::from)
}

/// The interpreter in the first line of the `ansible` on the PATH.
fn python_behind_ansible() -> Option<PathBuf> {
    let host = Host::local();
    let start = host.read_range(host.which("ansible")?, 0, 512).ok()?;
    let start = String::from_utf8_lossy(&start);
    let python = start
        .strip_prefix("#!")?
        .split([' ', '\n', '"', '\''])
        .find(|word| {
            word.rsplit('/')
                .next()
                .is_some_and(|name| name.starts_with("python"))
        })?;
    if python.contains('/') {
        Some(python.into())
    } else {
        host.which(python)
    }
}

/// The minor number of a Python 3. The name of its file mostly has it, so that it need not be started.
fn version_of(host: &Host, python: &Path) -> Option<u32> {
    let named = host
        .real_path(python)
        .ok()?
        .file_name()?
        .to_str()?
        .strip_prefix("python3.")
        .and_then(|minor| minor.parse().ok());
    named.or_else(|| {
        let asking =
            Command::new(python).args(["-I", "-c", "import sys; print(sys.version_info[1])"]);
        host.probe(asking).ok()?.out().trim().parse().ok()
    })
}

/// The first Python of the host whose minor number `suits`. The system's own comes first, since its packages add libraries to that.
pub fn system_python(host: &Host, suits: impl Fn(u32) -> bool) -> Option<(PathBuf, u32)> {
    let own = Some(PathBuf::from("/usr/bin/python3")).filter(|python| host.is_file(python));
    let names = ["python3".to_owned()]
        .into_iter()
        .chain((7..20).rev().map(|minor| format!("python3.{minor}")));
    let mut all = own
        .into_iter()
        .chain(names.filter_map(|name| host.which(&name)));
    all.find_map(|python| {
        version_of(host, &python)
            .filter(|minor| suits(*minor))
            .map(|minor| (python, minor))
    })
}
