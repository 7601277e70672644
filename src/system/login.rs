//! What a user's login gets from sudo and its PAM stack: the environment, the limits and the umask.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Account, Command, Host, environment};
use crate::value::{Error, Result};

/// Run as the user, it prints what [`Login::parse`] reads.
pub const REPORT: [&str; 3] = [
    "/bin/sh",
    "-c",
    "echo haler-login; umask; exec /bin/cat /proc/self/limits /proc/self/environ",
];
/// [`environment`] takes it off the names of a login's variables.
pub const PREFIX: &str = "_HALER_LOGIN_";
const START: &[u8] = b"haler-login\n";
/// The rows of `/proc/self/limits` below its head are the kernel's resources, by number.
const RESOURCES: usize = 16;
const NAME_WIDTH: usize = 26;

/// The files and folders that a login reads.
const SOURCES: [&str; 12] = [
    "/etc/passwd",
    "/etc/group",
    "/etc/nsswitch.conf",
    "/etc/login.defs",
    "/etc/environment",
    "/etc/default/locale",
    "/etc/pam.d",
    "/etc/security",
    "/etc/security/limits.d",
    "/etc/sudoers",
    "/etc/sudoers.d",
    "/etc/doas.conf",
];

/// A number that differs once one of [`SOURCES`] has changed.
pub fn stamp() -> u64 {
    let mut hasher = DefaultHasher::new();
    for source in SOURCES
        .map(PathBuf::from)
        .into_iter()
        .chain(environment_files())
    {
        let inside = std::fs::read_dir(&source)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        for file in inside
            .chain([source])
            .filter_map(|path| path.metadata().ok())
        {
            (file.ino(), file.size(), file.ctime(), file.ctime_nsec()).hash(&mut hasher);
        }
    }
    hasher.finish()
}

/// Those that sudo's rules name as `env_file`.
fn environment_files() -> Vec<PathBuf> {
    let rules = super::own::list("/etc/sudoers.d".as_ref())
        .into_iter()
        .chain(["/etc/sudoers".into()]);
    let rules: String = rules
        .filter_map(|file| std::fs::read_to_string(file).ok())
        .collect();
    let path_in = |rest: &str| {
        rest.split(['=', '"', ',', ' ', '\n'])
            .find(|word| !word.is_empty())
            .map(PathBuf::from)
    };
    rules
        .split("env_file")
        .skip(1)
        .filter_map(path_in)
        .collect()
}

#[derive(Clone)]
pub struct Login {
    environment: Vec<(OsString, OsString)>,
    limits: Vec<libc::rlimit>,
    umask: Option<libc::mode_t>,
}

impl Login {
    /// `line` runs [`REPORT`] as the user. It is run again only once the [`stamp`] has changed.
    pub fn reported_by(line: Vec<String>) -> Result<Login> {
        type Reported = BTreeMap<(Vec<String>, u64), Result<Login>>;
        static REPORTED: Mutex<Reported> = Mutex::new(BTreeMap::new());
        let command = Command::of(&line)
            .in_directory("/")
            .timeout(Duration::from_secs(30));
        let ask = || {
            let output = Host::local().probe(command)?.checked()?;
            Login::parse(&output.stdout)
                .ok_or_else(|| Error::new("the login's report cannot be read"))
        };
        REPORTED
            .lock()
            .entry((line, stamp()))
            .or_insert_with(ask)
            .clone()
    }

    fn parse(printed: &[u8]) -> Option<Login> {
        let report = &printed[memchr::memmem::find(printed, START)? + START.len()..];
        let mut lines = report.splitn(RESOURCES + 3, |&byte| byte == b'\n');
        let umask = libc::mode_t::from_str_radix(str::from_utf8(lines.next()?).ok()?, 8).ok()?;
        let mut limits = Vec::new();
        for row in lines.by_ref().skip(1).take(RESOURCES) {
            let mut numbers = str::from_utf8(row.get(NAME_WIDTH..)?)
                .ok()?
                .split_whitespace();
            let mut next = || match numbers.next()? {
                "unlimited" => Some(libc::RLIM_INFINITY),
                number => number.parse().ok(),
            };
            limits.push(libc::rlimit {
                rlim_cur: next()?,
                rlim_max: next()?,
            });
        }
        let environment = lines.next()?.split(|&byte| byte == 0).filter_map(|entry| {
            let (name, value) = entry.split_at(memchr::memchr(b'=', entry)?);
            Some((
                OsStr::from_bytes(name).into(),
                OsStr::from_bytes(&value[1..]).into(),
            ))
        });
        Some(Login {
            environment: environment.collect(),
            limits,
            umask: Some(umask),
        })
    }

    /// For a host with no sudo, or one whose sudo refuses root: the variables that sudo always gives.
    pub fn plain(user: &Account) -> Login {
        let is_kept = |name: &str| {
            ["PATH", "LANG", "LANGUAGE", "TERM", "TZ"].contains(&name) || name.starts_with("LC_")
        };
        let kept = environment().iter().filter(|(name, _)| is_kept(name));
        let mut environment: Vec<(OsString, OsString)> = kept
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        let own: [(&str, &OsStr); 7] = [
            ("HOME", user.home.as_ref()),
            ("SHELL", user.shell.as_ref()),
            ("USER", user.name.as_ref()),
            ("LOGNAME", user.name.as_ref()),
            ("SUDO_USER", "root".as_ref()),
            ("SUDO_UID", "0".as_ref()),
            ("SUDO_GID", "0".as_ref()),
        ];
        environment.extend(own.map(|(name, value)| (name.into(), value.into())));
        Login {
            environment,
            limits: Vec::new(),
            umask: None,
        }
    }

    /// The command starts as root, so its variables go under a prefix, where the loader does not see them.
    pub fn apply_to(self, command: &mut std::process::Command) {
        let Login {
            environment,
            limits,
            umask,
        } = self;
        command.env_clear();
        for (name, value) in environment {
            command.env(
                [PREFIX.as_ref(), name.as_os_str()].join(OsStr::new("")),
                value,
            );
        }
        let enter = move || {
            // SAFETY: both calls only read their arguments. A limit that cannot be raised stays, as under pam_limits.
            unsafe {
                for (resource, limit) in limits.iter().enumerate() {
                    libc::setrlimit(resource as _, limit);
                }
                umask.map(|umask| libc::umask(umask));
            }
            Ok(())
        };
        // SAFETY: `enter` neither allocates nor locks.
        unsafe { command.pre_exec(enter) };
    }
}
