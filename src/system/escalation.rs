//! `become`: starting haler as another user of this machine.

use std::ffi::CString;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::unistd::{geteuid, initgroups, setgid, setuid};
use serde::{Deserialize, Serialize};

use super::login::{self, Login};
use super::{Account, Host, Pipe, Primitives, environment};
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
    /// The new process works in `folder`, as the shell that Ansible starts does.
    pub(super) fn open(&self, folder: Option<&Path>) -> Result<Pipe> {
        let is_direct = geteuid().is_root() && self.program.is_none() && self.flags.is_none();
        let folder = folder.unwrap_or(Path::new("."));
        let pipe = account(self.user.trim_start_matches('#')).and_then(|user| {
            if is_direct {
                self.as_root(&user, folder)
            } else {
                self.through_program(&user, folder)
            }
        });
        pipe.map_err(|error| error.context(format_args!("cannot become {}", self.user)))
    }

    /// The command line that has the method run `words` as the user.
    fn command_line(&self, user: &Account, words: &[&str]) -> Result<Vec<String>> {
        let joined = shlex::try_join(words.iter().copied())
            .map_err(|cause| Error::new(cause.to_string()))?;
        let name = user.name.as_str();
        let prompt = format!("{PROMPT}\n");
        let (usual_flags, rest) = match (self.method.as_str(), &self.password) {
            ("sudo", Some(_)) => (
                "-H",
                [&["-S", "-p", &prompt, "-u", name, "--"], words].concat(),
            ),
            ("sudo", None) => ("-H", [&["-n", "-u", name, "--"], words].concat()),
            ("su", None) => ("", vec![name, "-c", &joined]),
            ("runuser", None) => ("", [&["-u", name, "--"], words].concat()),
            ("doas", None) => ("", [&["-n", "-u", name], words].concat()),
            (method, None) => {
                bail!("haler has no become method '{method}'; it has sudo, su, runuser and doas")
            }
            (method, Some(_)) => {
                bail!("haler can give a password only to sudo, and not to {method}")
            }
        };
        let split = |text: &str| {
            shlex::split(text).ok_or_else(|| {
                Error::new("become_exe or become_flags has a quote that is not closed")
            })
        };
        let mut line = split(self.program.as_deref().unwrap_or(&self.method))?;
        let flags = split(self.flags.as_deref().unwrap_or(usual_flags))?;
        line.extend(
            flags
                .into_iter()
                .filter(|flag| self.password.is_none() || flag != "-n"),
        );
        line.extend(rest.into_iter().map(String::from));
        Ok(line)
    }

    /// Root starts haler itself, so the user needs no right to the binary. The method only shows what a login gets.
    fn as_root(&self, user: &Account, folder: &Path) -> Result<Pipe> {
        // su would have the user's own shell, with its start-up files, make the report.
        let flags = (self.method == "su").then(|| "-s /bin/sh".into());
        let login = Escalation {
            password: None,
            flags,
            ..self.clone()
        }
        .command_line(user, &login::REPORT)
        .and_then(Login::reported_by)
        .unwrap_or_else(|error| {
            tracing::debug!("{} gets a plain environment: {error}", user.name);
            Login::plain(user)
        });
        let mut command = Command::new(OWN_PROGRAM);
        command
            .arg0("haler")
            .args(["serve", "--user", &user.name])
            .current_dir(folder);
        login.apply_to(&mut command);
        command.env(format!("{}SHELL", login::PREFIX), &user.shell);
        Pipe::open(command, ErrorKind::Other, |_, _| Ok(false))
    }

    fn through_program(&self, user: &Account, folder: &Path) -> Result<Pipe> {
        let shared = (user.uid != 0).then(shared_copy).transpose()?;
        let haler = match &shared {
            Some((_, copy)) => copy.clone(),
            None => std::env::current_exe()?,
        };
        let mut command = Command::new("/bin/sh");
        // The prompt comes on standard error, and must be read in turn with the greeting.
        command
            .args(["-c", "exec \"$@\" 2>&1", "sh"])
            .args(self.command_line(user, &[&haler.to_string_lossy(), "serve"])?)
            .current_dir(folder)
            .env_clear()
            .envs(environment());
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
