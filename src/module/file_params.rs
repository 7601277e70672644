//! The parameters and return values that all modules which write a file have in common.

use std::path::Path;

use super::{Args, Param};
use crate::change::{Attributes, Content, Mode, Write};
use crate::map;
use crate::system::{Host, Stat};
use crate::value::{Map, Result};

pub const ATTRIBUTES: &[Param] = &[
    Param::raw("mode", "Permissions: octal, as in `'0644'`, or symbolic, as in `u=rw,go=r`."),
    Param::str("owner", "The owner's name or number."),
    Param::str("group", "The group's name or number."),
    Param::str("seuser", "The user of the SELinux label, or `_default`."),
    Param::str("serole", "The role of the SELinux label, or `_default`."),
    Param::str("setype", "The type of the SELinux label, or `_default`."),
    Param::str("selevel", "The level of the SELinux label, or `_default`."),
    Param::str("attributes", "`chattr` flags, after `+`, `-` or `=`.").aliases(&["attr"]),
    Param::bool("unsafe_writes", "Write in place when the file cannot be replaced in one step.").default("false"),
];

pub const BACKUP: Param = Param::bool("backup", "Keep a dated copy of the old file beside it.").default("false");
pub const VALIDATE: Param =
    Param::str("validate", "A command that must accept the new content first; `%s` stands for its path.");

impl Args {
    /// Reads [`ATTRIBUTES`]. `mode: preserve` gives no mode: only the module knows its source.
    pub fn attributes(&self) -> Result<Attributes> {
        let text = |name| self.opt_str(name).filter(|text| !text.is_empty()).map(String::from);
        let mode = self.get("mode").filter(|mode| !matches!(mode.as_str(), Some("preserve" | "")));
        Ok(Attributes {
            owner: text("owner"),
            group: text("group"),
            mode: mode.map(Mode::parse).transpose()?,
            label: ["seuser", "serole", "setype", "selevel"].map(text),
            flags: text("attributes"),
        })
    }

    /// A write with [`ATTRIBUTES`], and with [`BACKUP`] and [`VALIDATE`] where the module takes them.
    pub fn write<'a>(&'a self, path: &'a Path, content: Content<'a>) -> Result<Write<'a>> {
        let optional = |param: Param| self.values().get(param.name);
        Ok(Write {
            attributes: self.attributes()?,
            backup: optional(BACKUP).is_some_and(|backup| backup.is_truthy()),
            validate: optional(VALIDATE).and_then(|command| command.as_str()).filter(|command| !command.is_empty()),
            unsafe_writes: self.flag("unsafe_writes"),
            ..Write::new(path, content)
        })
    }
}

/// `owner`, `mode`, `state` and the like; nothing when the path does not exist.
pub fn describe(host: &Host, path: &Path) -> Result<Map> {
    let Some(stat) = host.lstat(path)? else { return Ok(Map::new()) };
    let (uid, gid) = (stat.uid.to_string(), stat.gid.to_string());
    let mut described = map! {
        "uid" => stat.uid,
        "gid" => stat.gid,
        "owner" => host.user(&uid)?.map_or(uid, |user| user.name),
        "group" => host.group(&gid)?.map_or(gid, |(name, _)| name),
        "mode" => format!("0{:03o}", stat.mode),
        "state" => state(Some(stat)),
        "size" => stat.size,
    };
    if *host.cached("selinux", || Ok(host.exists("/sys/fs/selinux/enforce")))? {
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
