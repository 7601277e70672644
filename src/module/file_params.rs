//! The parameters and return values that all modules which write a file have in common.

use std::path::Path;

use crate::change::{Attributes, Content, Mode, Write};
use crate::system::{Host, Stat};
use crate::value::{Map, Result, Value};
use crate::{map, params};

params! {
    struct FileParams<'a> {
        /// Permissions: octal, as in `'0644'`, or symbolic, as in `u=rw,go=r`.
        mode: Option<&'a Value> => mode(),
        /// The owner's name or number.
        owner: Option<&'a str>,
        /// The group's name or number.
        group: Option<&'a str>,
        /// The user of the SELinux label, or `_default`.
        seuser: Option<&'a str>,
        /// The role of the SELinux label, or `_default`.
        serole: Option<&'a str>,
        /// The type of the SELinux label, or `_default`.
        setype: Option<&'a str>,
        /// The level of the SELinux label, or `_default`.
        selevel: Option<&'a str>,
        /// `chattr` flags, after `+`, `-` or `=`.
        attributes: Option<&'a str> => aliases(&["attr"]),
        /// Write in place when the file cannot be replaced in one step.
        unsafe_writes: bool = "false",
    }
}

params! {
    /// For a module that replaces a file.
    struct Safeguards<'a> {
        /// Keep a dated copy of the old file beside it.
        backup: bool = "false",
        /// A command that must accept the new content first; `%s` stands for its path.
        validate: Option<&'a str>,
    }
}

impl FileParams<'_> {
    /// With `mode: preserve`, the mode is that of the module's source.
    pub fn preserves_mode(&self) -> bool {
        self.mode.and_then(Value::as_str) == Some("preserve")
    }

    pub fn attributes(&self) -> Result<Attributes> {
        let text = |text: Option<&str>| text.filter(|text| !text.is_empty()).map(String::from);
        let mode = self
            .mode
            .filter(|mode| !matches!(mode.as_str(), Some("preserve" | "")));
        Ok(Attributes {
            owner: text(self.owner),
            group: text(self.group),
            mode: mode.map(Mode::parse).transpose()?,
            label: [self.seuser, self.serole, self.setype, self.selevel].map(text),
            flags: text(self.attributes),
        })
    }

    /// A write with these attributes.
    pub fn write<'w>(&self, path: &'w Path, content: Content<'w>) -> Result<Write<'w>> {
        Ok(Write {
            attributes: self.attributes()?,
            unsafe_writes: self.unsafe_writes,
            ..Write::new(path, content)
        })
    }
}

impl<'a> Safeguards<'a> {
    pub fn guard(&self, write: Write<'a>) -> Write<'a> {
        Write {
            backup: self.backup,
            validate: self.validate.filter(|command| !command.is_empty()),
            ..write
        }
    }
}

/// `owner`, `mode`, `state` and the like; empty when the path does not exist.
pub fn describe(host: &Host, path: &Path) -> Result<Map> {
    let Some(stat) = host.lstat(path)? else {
        return Ok(Map::new());
    };
    let uid = stat.uid.to_string();
    let gid = stat.gid.to_string();
    let mut described = map! {
        "uid" => stat.uid,
        "gid" => stat.gid,
        "owner" => host.user(&uid)?.map_or(uid, |user| user.name),
        "group" => host.group(&gid)?.map_or(gid, |(name, _)| name),
        "mode" => format!("0{:03o}", stat.mode),
        "state" => state(Some(stat)),
        "size" => stat.size,
    };
    if *host.cached("selinux", || Ok(host.has_selinux()))? {
        described.set("secontext", host.selinux_label(path)?);
    }
    Ok(described)
}

/// What is at a path, in the words of the `file` module.
pub fn state(stat: Option<Stat>) -> &'static str {
    match stat {
        None => "absent",
        Some(stat) if stat.is_link() => "link",
        Some(stat) if stat.is_dir() => "directory",
        Some(stat) if stat.links > 1 => "hard",
        Some(_) => "file",
    }
}
