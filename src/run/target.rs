//! From a task's keywords and a host's variables to the machine and the user that it runs as.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::playbook::Keyword;
use crate::report;
use crate::run::project::World;
use crate::run::scope::View;
use crate::settings::Setting;
use crate::system::{Escalation, Host, Ssh};
use crate::value::{Error, ErrorKind, Result, Value};

/// How a machine is reached.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Way {
    /// In this playbook's folder.
    Local(PathBuf),
    Ssh(Ssh),
}

/// A login of `become`, with the host's [`Host::login_stamp`] when it was made.
type Login = (Escalation, u64);
type Route = (Way, Option<Login>);
/// Each opens on its own, so that hosts connect side by side.
type Slot = Arc<OnceLock<Result<Host>>>;

/// The open connections, each with the name of the host that it was opened for.
#[derive(Default)]
pub(crate) struct Connections(Mutex<HashMap<Route, (String, Slot)>>);

impl Connections {
    /// The host `name`, whose variables `view` has.
    pub fn open(&self, name: &str, view: &View) -> Result<Target> {
        let way = if view.is_local()? {
            Way::Local(view.world.folder.clone())
        } else {
            Way::Ssh(view.ssh(name)?)
        };
        let login = match &way {
            Way::Ssh(ssh) => self.kept(name, (way.clone(), None), || ssh.connect())?,
            Way::Local(_) => view.world.local.clone(),
        };
        let same_user_too = view
            .world
            .project
            .settings
            .is_on(Setting::BecomeAllowSameUser);
        let is_other = |user: &str| {
            same_user_too
                || !matches!(login.user(user), Ok(Some(user)) if user.uid == login.identity().uid)
        };
        let host = match view.escalation()? {
            Some(escalation) if is_other(&escalation.user) => {
                let stamp = login.login_stamp()?;
                self.end_logins(&way, |(_, made), _| *made != stamp);
                self.kept(
                    name,
                    (way.clone(), Some((escalation.clone(), stamp))),
                    || login.escalated(escalation),
                )?
            }
            _ => login,
        };
        Ok(Target { host, way })
    }

    fn kept(&self, name: &str, route: Route, open: impl FnOnce() -> Result<Host>) -> Result<Host> {
        let slots = || self.0.lock();
        let slot = slots()
            .entry(route.clone())
            .or_insert_with(|| (name.into(), Slot::default()))
            .1
            .clone();
        slot.get_or_init(open)
            .clone()
            .inspect_err(|_| drop(slots().remove(&route)))
    }

    /// The next task connects anew.
    pub fn close(&self, name: &str) {
        self.0
            .lock()
            .retain(|_, (opened_for, _)| opened_for != name);
    }

    /// To be called before a task runs a program, which may change an account only while it has no process.
    pub fn end_other_logins(&self, target: &Target) {
        self.end_logins(&target.way, |(escalation, _), host| {
            escalation.user != "root" && !host.is(&target.host)
        });
    }

    fn end_logins(&self, machine: &Way, ends: impl Fn(&Login, &Host) -> bool) {
        let is_ending =
            |(way, login): &Route, (_, slot): &mut (String, Slot)| match (login, slot.get()) {
                (Some(login), Some(Ok(host))) => {
                    (way == machine || matches!((way, machine), (Way::Local(_), Way::Local(_))))
                        && ends(login, host)
                }
                _ => false,
            };
        let ended: Vec<_> = self.0.lock().extract_if(is_ending).collect();
        // Each waits for its process, which must not hold up the other hosts.
        drop(ended);
    }
}

/// The machine and the user that a task runs as.
pub(crate) struct Target {
    pub host: Host,
    way: Way,
}

impl Target {
    /// For a module that works on the run itself.
    pub fn controller(world: &World) -> Target {
        Target {
            host: world.controller.clone(),
            way: Way::Local(world.options.directory.clone()),
        }
    }

    pub fn is_node(&self) -> bool {
        matches!(self.way, Way::Local(_))
    }
}

impl View<'_> {
    /// A variable beats a keyword, which beats the flag or the setting in `default`.
    fn choice(
        &self,
        variables: &[&str],
        keyword: Option<Keyword>,
        default: Option<&str>,
    ) -> Result<Option<String>> {
        let value = self.defined(variables)?.map_or_else(
            || keyword.map_or(Ok(None), |keyword| self.keyword(keyword)),
            |value| Ok(Some(value)),
        )?;
        Ok(value
            .map(|value| value.text().into_owned())
            .or(default.map(String::from))
            .filter(|text| !text.is_empty()))
    }

    /// The connection that a variable or a keyword names.
    pub(crate) fn named_connection(&self) -> Result<Option<String>> {
        self.choice(&["ansible_connection"], Some(Keyword::Connection), None)
    }

    pub(crate) fn is_local(&self) -> Result<bool> {
        let connection = self
            .named_connection()?
            .or(self.world.options.connection.clone())
            .unwrap_or("ssh".into());
        match connection.rsplit('.').next() {
            Some("local" | "localhost") => Ok(true),
            Some("ssh" | "smart" | "paramiko" | "paramiko_ssh") => Ok(false),
            _ => Err(
                Error::new(format!("haler has no connection '{connection}'"))
                    .hint("it has local and ssh"),
            ),
        }
    }

    /// Under `pull` a host with no connection of its own runs here, which may not be what its author meant.
    pub(crate) fn check_implicit_local(&self, name: &str, delegated: bool) -> Result<()> {
        let is_node = self.at.host.is_some_and(|host| self.world.is_node(host));
        if !self.world.options.pull
            || is_node
            || self.defined(&["ansible_connection"])?.is_some()
            || !self.is_local()?
        {
            return Ok(());
        }
        let hint =
            "give it `ansible_connection=ssh`, or `ansible_connection=local` if that is meant";
        if delegated {
            return Err(Error::new(format!(
                "the delegate {name} is not this node, and names no connection"
            ))
            .hint(hint));
        }
        report::warn(&format!(
            "{name} is not this node, but its tasks run here: {hint}"
        ));
        Ok(())
    }

    fn escalation(&self) -> Result<Option<Escalation>> {
        let options = &self.world.options;
        let settings = &self.world.project.settings;
        let wanted = self
            .defined(&["ansible_become"])?
            .map_or_else(|| self.flag(Keyword::Become), |wanted| Ok(wanted.to_bool()))?;
        if !wanted.unwrap_or(options.escalate) {
            return Ok(None);
        }
        let method = self.choice(
            &["ansible_become_method"],
            Some(Keyword::BecomeMethod),
            options.become_method.as_deref(),
        )?;
        let method = method
            .as_deref()
            .and_then(|method| method.rsplit('.').next())
            .unwrap_or("sudo")
            .to_owned();
        let setting = |name: &str, keyword, default| {
            self.choice(
                &[
                    &format!("ansible_{method}_{name}"),
                    &format!("ansible_become_{name}"),
                ],
                keyword,
                default,
            )
        };
        let from_file = || {
            options
                .become_password_file
                .as_ref()
                .map(|file| {
                    Ok(String::from_utf8_lossy(&Host::local().read(file)?)
                        .trim_end_matches(['\r', '\n'])
                        .into())
                })
                .transpose()
        };
        let password = setting("password", None, None)?
            .or(setting("pass", None, None)?)
            .map_or_else(from_file, |password| Ok::<_, Error>(Some(password)))?;
        Ok(Some(Escalation {
            user: setting(
                "user",
                Some(Keyword::BecomeUser),
                options.become_user.as_deref(),
            )?
            .unwrap_or("root".into()),
            program: setting(
                "exe",
                Some(Keyword::BecomeExe),
                settings.text(Setting::BecomeExe),
            )?,
            flags: setting(
                "flags",
                Some(Keyword::BecomeFlags),
                settings.text(Setting::BecomeFlags),
            )?,
            password,
            method,
        }))
    }

    fn ssh(&self, name: &str) -> Result<Ssh> {
        let options = &self.world.options;
        let settings = &self.world.project.settings;
        let setting = |name: &str, default| {
            self.choice(
                &[&format!("ansible_ssh_{name}"), &format!("ansible_{name}")],
                None,
                default,
            )
        };
        let in_repository = |path: String| options.directory.join(Host::local().expand(&path));
        if setting("password", None)?
            .or(setting("pass", None)?)
            .is_some()
        {
            return Err(Error::of(
                ErrorKind::Unreachable,
                "haler does not log in with a password",
            )
            .hint("use a key, as `ansible_ssh_private_key_file`"));
        }
        let mut arguments = Vec::new();
        for (name, default) in [
            ("args", settings.text(Setting::SshArgs)),
            ("common_args", options.ssh_common_args.as_deref()),
            ("extra_args", options.ssh_extra_args.as_deref()),
        ] {
            let words = shlex::split(&setting(name, default)?.unwrap_or_default());
            arguments.extend(words.ok_or_else(|| {
                Error::new(format!("ansible_ssh_{name} has a quote that is not closed"))
            })?);
        }
        let checks_keys = setting("host_key_checking", settings.text(Setting::HostKeyChecking))?
            .and_then(|flag| Value::from(flag).to_bool());
        let key = setting("private_key_file", None)?
            .map(in_repository)
            .or(options.private_key.clone());
        // The first value that ssh is given for an option counts, so the user's own arguments come before these.
        let own = [
            (
                "Port",
                self.choice(
                    &["ansible_ssh_port", "ansible_port"],
                    Some(Keyword::Port),
                    settings.text(Setting::RemotePort),
                )?,
            ),
            (
                "User",
                self.choice(
                    &["ansible_ssh_user", "ansible_user"],
                    Some(Keyword::RemoteUser),
                    options.remote_user.as_deref(),
                )?
                .map(|user| format!("{user:?}")),
            ),
            (
                "IdentityFile",
                key.map(|key| format!("\"{}\"", key.display())),
            ),
            (
                "StrictHostKeyChecking",
                (checks_keys == Some(false)).then(|| "no".into()),
            ),
            (
                "ConnectTimeout",
                setting("timeout", None)?
                    .or(Some(options.connect_timeout.unwrap_or(10).to_string())),
            ),
            ("BatchMode", Some("yes".into())),
            ("RequestTTY", Some("no".into())),
            ("ServerAliveInterval", Some("15".into())),
        ];
        arguments.extend(
            own.into_iter()
                .filter_map(|(option, value)| Some(format!("-o{option}={}", value?))),
        );
        let program = self.choice(
            &["ansible_ssh_executable"],
            None,
            settings.text(Setting::SshExecutable),
        )?;
        Ok(Ssh {
            program: program.map_or("ssh".into(), |program| {
                if program.contains('/') {
                    in_repository(program)
                } else {
                    PathBuf::from(program)
                }
            }),
            address: setting("host", Some(name))?.unwrap_or_default(),
            binary: self
                .choice(&["haler_binary"], None, None)?
                .map(in_repository),
            directory: options.directory.clone(),
            arguments,
        })
    }
}
