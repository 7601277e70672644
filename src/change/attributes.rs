//! Owner, mode, SELinux label and `chattr` flags.

use std::path::Path;

use super::{Gate, Intent, Mode, Probe, Reversal, Undo};
use crate::system::Primitives;
use crate::system::{Command, Metadata, Stat};
use crate::value::{Error, Map, Result};

const LABEL: &str = "security.selinux";

/// What a task asks of a file; nothing leaves it as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    /// A name or a number.
    pub owner: Option<String>,
    pub group: Option<String>,
    pub mode: Option<Mode>,
    /// SELinux user, role, type and level.
    pub label: [Option<String>; 4],
    /// `chattr` flags, after `+`, `-` or `=`.
    pub flags: Option<String>,
}

impl Attributes {
    pub fn with_mode(bits: u32) -> Attributes {
        Attributes {
            mode: Some(Mode::Exact(bits)),
            ..Attributes::default()
        }
    }

    pub fn owned_by(self, uid: u32, gid: u32) -> Attributes {
        Attributes {
            owner: Some(uid.to_string()),
            group: Some(gid.to_string()),
            ..self
        }
    }
}

impl Gate<'_> {
    /// With `follow`, they are set on what a link points to.
    pub fn set_attributes(
        &self,
        path: &Path,
        attributes: &Attributes,
        follow: bool,
    ) -> Result<bool> {
        if *attributes == Attributes::default() {
            return Ok(false);
        }
        match self.locate(path, follow)? {
            (path, Some(stat)) => self.set_attributes_of(&path, &stat, attributes),
            // An earlier change would have made it.
            (_, None) if self.policy.check => Ok(false),
            (path, None) => Err(Error::io("set attributes on", &path)(
                nix::errno::Errno::ENOENT,
            )),
        }
    }

    /// For a path whose state was just read, as in a walk.
    pub fn set_attributes_of(
        &self,
        path: &Path,
        stat: &Stat,
        attributes: &Attributes,
    ) -> Result<bool> {
        let wanted = self.metadata(attributes, stat.mode, stat.is_dir())?;
        let uid = wanted.uid.filter(|&uid| uid != stat.uid);
        let gid = wanted.gid.filter(|&gid| gid != stat.gid);
        // A new owner clears the set-id bits, so a mode that was asked for is set again.
        let mode = wanted
            .mode
            .filter(|&mode| !stat.is_link() && (mode != stat.mode || uid.or(gid).is_some()));
        let change = Metadata {
            uid,
            gid,
            mode,
            ..Metadata::default()
        };
        let differs = change != Metadata::default();
        if differs {
            self.show_state(path, || {
                let octal = |mode: u32| format!("{mode:04o}");
                let state = |owner: u32, group: u32, bits: u32| {
                    let owners = [
                        uid.map(|_| ("owner", owner.into())),
                        gid.map(|_| ("group", group.into())),
                    ];
                    let mode = mode
                        .filter(|&mode| mode != stat.mode)
                        .map(|_| ("mode", crate::value::Value::from(octal(bits))));
                    owners.into_iter().chain([mode]).flatten().collect::<Map>()
                };
                (
                    state(stat.uid, stat.gid, stat.mode),
                    state(uid.unwrap_or(0), gid.unwrap_or(0), mode.unwrap_or(0)),
                )
            });
            self.apply(Intent::Metadata(path, change), || {
                self.host.system().set_metadata(path, change)
            })?;
        }
        Ok(differs | self.set_label_and_flags(path, attributes)?)
    }

    /// The same attributes with numbers for names, so that a walk looks the accounts up only once.
    pub fn numbered(&self, attributes: &Attributes) -> Result<Attributes> {
        let Metadata { uid, gid, .. } = self.metadata(attributes, 0, false)?;
        let text = |id: u32| id.to_string();
        Ok(Attributes {
            owner: uid.map(text),
            group: gid.map(text),
            ..attributes.clone()
        })
    }

    /// The numbers that `attributes` stand for, on a file that has the permissions `current`.
    pub(super) fn metadata(
        &self,
        attributes: &Attributes,
        current: u32,
        is_directory: bool,
    ) -> Result<Metadata> {
        let number =
            |name: &Option<String>, problem: &str, find: &dyn Fn(&str) -> Result<Option<u32>>| {
                let Some(name) = name else { return Ok(None) };
                match name
                    .parse()
                    .map_or_else(|_| find(name), |number| Ok(Some(number)))?
                {
                    // Any other number predicts a change.
                    None => {
                        let lack = Error::new(format!("{problem} {name}"))
                            .hint("create the account in an earlier task");
                        self.fail_unless_check_mode(lack).map(|()| Some(u32::MAX))
                    }
                    number => Ok(number),
                }
            };
        Ok(Metadata {
            uid: number(
                &attributes.owner,
                "chown failed: failed to look up user",
                &|name| Ok(self.host.user(name)?.map(|user| user.uid)),
            )?,
            gid: number(
                &attributes.group,
                "chgrp failed: failed to look up group",
                &|name| Ok(self.host.group(name)?.map(|group| group.1)),
            )?,
            mode: attributes
                .mode
                .as_ref()
                .map(|mode| mode.applied_to(current, is_directory, self.host.identity().umask)),
            ..Metadata::default()
        })
    }

    pub(super) fn set_label_and_flags(&self, path: &Path, attributes: &Attributes) -> Result<bool> {
        let labelled = attributes.label.iter().any(Option::is_some)
            && self.set_label(path, &attributes.label)?;
        Ok(labelled
            | attributes
                .flags
                .as_ref()
                .map_or(Ok(false), |flags| self.set_flags(path, flags))?)
    }

    /// A file that was made under another name has its folder's label, and not the one that the policy has for it.
    pub(super) fn set_default_label(&self, path: &Path) -> Result<bool> {
        let is_known = self.host.has_selinux() && self.host.which("matchpathcon").is_some();
        Ok(is_known && self.set_label(path, &[None, None, Some("_default".into()), None])?)
    }

    /// Does nothing on a host without SELinux.
    fn set_label(&self, path: &Path, wanted: &[Option<String>; 4]) -> Result<bool> {
        let current = match self.host.selinux_label(path)? {
            Some(label) if self.host.has_selinux() => label,
            _ => return Ok(false),
        };
        let default = if wanted.iter().flatten().any(|part| part == "_default") {
            self.host
                .probe(Command::of(["matchpathcon", "-n", "--"]).arg(path))?
                .checked()?
                .out()
        } else {
            current.clone()
        };
        // The policy has no label for some places, such as /tmp.
        let default = if default.contains(':') {
            &default
        } else {
            &current
        };
        let parts = current
            .splitn(4, ':')
            .zip(default.trim().splitn(4, ':'))
            .zip(wanted);
        let parts = parts.map(|((current, default), wanted)| match wanted.as_deref() {
            Some("_default") => default,
            wanted => wanted.unwrap_or(current),
        });
        let label = parts.collect::<Vec<_>>().join(":");
        self.show_state(path, || {
            (
                crate::map! { "secontext" => &current },
                crate::map! { "secontext" => &label },
            )
        });
        Ok(label != current
            && self.set_xattr(path, LABEL, Some(format!("{label}\0").as_bytes()))?)
    }

    /// Sets an extended attribute, or removes it. It does not follow a link.
    pub fn set_xattr(&self, path: &Path, name: &str, value: Option<&[u8]>) -> Result<bool> {
        let current = self
            .host
            .xattrs(path)?
            .into_iter()
            .find(|(known, _)| known == name);
        let differs = current.as_ref().map(|(_, current)| current.as_slice()) != value;
        if differs {
            self.apply(Intent::Xattr(path), || {
                self.host.system().set_xattr(path, name, value)
            })?;
        }
        Ok(differs)
    }

    fn set_flags(&self, path: &Path, wanted: &str) -> Result<bool> {
        let current: String = self
            .host
            .inode_flags(path)?
            .0
            .iter()
            .map(|(letter, _)| letter)
            .collect();
        let flags = wanted.trim_start_matches(['+', '-', '=']);
        let missing: String = flags
            .chars()
            .filter(|&flag| !current.contains(flag))
            .collect();
        let (added, removed): (String, String) = match wanted.chars().next() {
            Some('+') => (missing, String::new()),
            Some('-') => (
                String::new(),
                flags
                    .chars()
                    .filter(|&flag| current.contains(flag))
                    .collect(),
            ),
            // The file system sets `e` and `I` itself, and refuses to clear them.
            _ => (
                missing,
                current
                    .chars()
                    .filter(|&flag| !flags.contains(flag) && !"eI".contains(flag))
                    .collect(),
            ),
        };
        let chattr = |added: &str, removed: &str| {
            let changes = [format!("+{added}"), format!("-{removed}")]
                .into_iter()
                .filter(|change| change.len() > 1);
            Command::new("chattr").args(changes).arg("--").arg(path)
        };
        let differs = !(added.is_empty() && removed.is_empty());
        if differs {
            self.show_state(path, || {
                (
                    crate::map! { "attributes" => &current },
                    crate::map! { "attributes" => wanted },
                )
            });
            let reversal = |flag: &str, back: Command| {
                let is_set = Probe::output(Command::of(["lsattr", "-d", "--"]).arg(path))
                    .has(r"\A\S*{}", &[flag]);
                Reversal::setting(
                    format!("the flag {flag} of {}", path.display()),
                    is_set,
                    back,
                )
            };
            let cleared = added
                .matches(|_| true)
                .map(|flag| reversal(flag, chattr("", flag)));
            let set = removed
                .matches(|_| true)
                .map(|flag| reversal(flag, chattr(flag, "")));
            self.run(
                chattr(&added, &removed),
                Undo::Parts(cleared.chain(set).collect()),
            )?;
        }
        Ok(differs)
    }
}
