//! `become`: starting haler as another user of this machine.

use std::ffi::CString;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::unistd::{geteuid, initgroups, setgid, setuid};
use serde::{Deserialize, Serialize};

use super::{Account, Host, Pipe, environment};
use crate::bail;
use crate::value::{Error, ErrorKind, Result};

/// This binary, also when its file has been replaced or cannot be reached by name.
pub const OWN_PROGRAM: &str = "/proc/self/exe";
const PROMPT: &str = "haler-password";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Escalation {
    pub user: String,
    pub method: String,
    pub program: Option<String>,
    pub flags: Option<String>,
    pub password: Option<String>,
}

impl Escalation {
    pub(super) fn open(&self) -> Result<Pipe> {
        let direct = geteuid().is_root() && self.program.is_none() && self.flags.is_none();
        let pipe = account(self.user.trim_start_matches('#')).and_then(|user| {
            if direct {
                from_root(&user)
            } else {
                self.through_program(&user)
            }
        });
        pipe.map_err(|error| error.context(format_args!("cannot become {}", self.user)))
    }

    fn through_program(&self, user: &Account) -> Result<Pipe> {
        let shared = (user.uid != 0).then(shared_copy).transpose()?;
        let haler = shared
            .as_ref()
            .map_or_else(std::env::current_exe, |(_, copy)| Ok(copy.clone()))?
            .to_string_lossy()
            .into_owned();
        let serve =
            shlex::try_join([&haler, "serve"]).map_err(|cause| Error::new(cause.to_string()))?;
        let name = user.name.as_str();
        let prompt = format!("{PROMPT}\n");
        let (usual_flags, rest) = match (self.method.as_str(), &self.password) {
            ("sudo", Some(_)) => (
                "-H",
                vec!["-S", "-p", &prompt, "-u", name, "--", &haler, "serve"],
            ),
            ("sudo", None) => ("-H", vec!["-n", "-u", name, "--", &haler, "serve"]),
            ("su", None) => ("", vec![name, "-c", &serve]),
            ("runuser", None) => ("", vec!["-u", name, "--", &haler, "serve"]),
            ("doas", None) => ("", vec!["-n", "-u", name, &haler, "serve"]),
            (method, None) => {
                bail!("haler has no become method '{method}'; it has sudo, su, runuser and doas")
            }
            (method, Some(_)) => {
                bail!("haler can give a password only to sudo, and not to {method}")
            }
        };
        let words = |text: &str| {
            shlex::split(text).ok_or_else(|| {
                Error::new("become_exe or become_flags has a quote that is not closed")
            })
        };
        let flags = words(self.flags.as_deref().unwrap_or(usual_flags))?
            .into_iter()
            .filter(|flag| self.password.is_none() || flag != "-n");
        let mut command = Command::new("/bin/sh");
        // The prompt comes on standard error, and must be read in turn with the greeting.
        command
            .args(["-c", "exec \"$@\" 2>&1", "sh"])
            .args(words(self.program.as_deref().unwrap_or(&self.method))?)
            .args(flags)
            .args(rest);
        command.env_clear().envs(environment());
        let mut password = self.password.as_ref();
        Pipe::open(command, ErrorKind::Other, |line, input| {
            if line.ends_with(PROMPT) {
                writeln!(
                    input,
                    "{}",
                    password
                        .take()
                        .ok_or_else(|| Error::new("Incorrect sudo password"))?
                )?;
            }
            Ok(line.ends_with(PROMPT))
        })
    }
}

fn account(name: &str) -> Result<Account> {
    Host::local().system().user(name)?.ok_or_else(|| {
        Error::new("there is no such user").hint("create the user in an earlier task")
    })
}

/// Root needs no sudo, but the user gets the environment that sudo would give.
fn from_root(user: &Account) -> Result<Pipe> {
    let kept = environment().iter().filter(|(name, _)| {
        ["PATH", "LANG", "LANGUAGE", "TERM", "TZ"].contains(&name.as_str())
            || name.starts_with("LC_")
    });
    let mut command = Command::new(OWN_PROGRAM);
    command
        .arg0("haler")
        .args(["serve", "--user", &user.name])
        .env_clear()
        .envs(kept);
    command
        .env("HOME", &user.home)
        .env("SHELL", &user.shell)
        .env("USER", &user.name)
        .env("LOGNAME", &user.name);
    command.envs([("SUDO_USER", "root"), ("SUDO_UID", "0"), ("SUDO_GID", "0")]);
    Pipe::open(command, ErrorKind::Other, |_, _| Ok(false))
}

/// It happens after the start, so the user needs no right to the binary, and cannot trace the process.
pub(super) fn give_up_root(name: &str) -> Result<()> {
    let user = account(name)?;
    let name = CString::new(name).map_err(std::io::Error::from)?;
    let changed = initgroups(&name, user.gid.into())
        .and_then(|()| setgid(user.gid.into()))
        .and_then(|()| setuid(user.uid.into()));
    Ok(changed.map_err(std::io::Error::from)?)
}

/// The binary may lie where only its owner can look. The copy goes when the folder is dropped.
fn shared_copy() -> Result<(tempfile::TempDir, PathBuf)> {
    let copy_into = |place: &str| -> std::io::Result<_> {
        let folder = tempfile::Builder::new()
            .prefix(".haler-")
            .tempdir_in(place)?;
        let copy = folder.path().join("haler");
        std::fs::copy(OWN_PROGRAM, &copy)?;
        for path in &[&copy, folder.path()] {
            std::fs::set_permissions(path, PermissionsExt::from_mode(0o755))?;
        }
        nix::unistd::access(&copy, nix::unistd::AccessFlags::X_OK)?;
        Ok((folder, copy))
    };
    copy_into("/tmp")
        .or_else(|_| copy_into("/var/tmp"))
        .or_else(|_| copy_into("/dev/shm"))
        .map_err(Error::io("share haler's binary through", Path::new("/tmp")))
}
