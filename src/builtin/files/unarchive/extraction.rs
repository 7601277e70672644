//! Putting members in their places, and nowhere else.

use std::collections::HashSet;
use std::io::Read;
use std::path::Component;

use super::Params;
use crate::module::prelude::*;
use crate::system::{LinkKind, Time, Wildcard};

/// A larger member goes through a temporary file, not through memory.
const MAX_HELD: u64 = 4 << 20;

pub enum MemberKind {
    /// Its content comes with it.
    File,
    /// A file whose content is at this path of the host.
    Unpacked(PathBuf),
    Directory,
    SymbolicLink(PathBuf),
    HardLink(PathBuf),
}

pub struct Member {
    pub name: PathBuf,
    pub kind: MemberKind,
    pub size: u64,
    pub mode: u32,
    /// The user, then the group: a name, and the number to use if the host does not know it.
    pub owners: Option<[(String, u64); 2]>,
    pub modified: Option<i64>,
}

pub struct Extraction<'a> {
    args: &'a Params<'a>,
    cx: &'a Context<'a>,
    /// Without links.
    dest: PathBuf,
    asked: Attributes,
    strip: usize,
    secret: bool,
    include: Vec<Wildcard>,
    exclude: Vec<Wildcard>,
    /// Folders that are known to be there, and inside `dest`.
    checked: HashSet<PathBuf>,
    /// Their attributes come last, since they may forbid writing.
    folders: Vec<(PathBuf, Attributes)>,
    /// The folders at the top, which get the task's attributes even when they are no member: `dest` itself, when
    /// `--strip-components` makes it one.
    implied: HashSet<PathBuf>,
    names: Vec<PathBuf>,
    /// Whether `keep_newer` has held a member back.
    pub has_kept_newer: bool,
}

impl<'a> Extraction<'a> {
    pub fn new(
        args: &'a Params<'a>,
        cx: &'a Context<'a>,
        strip: usize,
        secret: bool,
    ) -> Result<Extraction<'a>> {
        let wildcards = |patterns: &[&str]| {
            patterns
                .iter()
                .map(|pattern| Wildcard::new(pattern.trim_end_matches('/')))
                .collect()
        };
        Ok(Extraction {
            args,
            cx,
            dest: cx.gate.follow(args.dest)?,
            asked: cx.gate.numbered(&args.file.attributes()?)?,
            strip,
            secret,
            include: wildcards(&args.include),
            exclude: wildcards(&args.exclude),
            checked: HashSet::new(),
            folders: Vec::new(),
            implied: HashSet::new(),
            names: Vec::new(),
            has_kept_newer: false,
        })
    }

    pub fn put(&mut self, member: Member, content: &mut dyn Read) -> Result<()> {
        let path = match self.place(&member.name)? {
            _ if !self.is_wanted(&member.name) => return Ok(()),
            Some(path) => path,
            None => {
                self.implied.insert(self.dest.clone());
                return Ok(());
            }
        };
        if let Some(top) = path
            .ancestors()
            .skip(1)
            .find(|folder| folder.parent() == Some(&self.dest))
        {
            self.implied.insert(top.into());
        }
        let Context { host, gate, .. } = self.cx;
        let attributes = self.attributes(&member)?;
        self.names.push(
            member
                .name
                .components()
                .skip(self.strip)
                .collect::<PathBuf>(),
        );
        if let MemberKind::Directory = member.kind {
            if let Some(name) = self.names.last_mut() {
                name.push("");
            }
            self.enter(&path)?;
            self.folders.push((path, attributes));
            return Ok(());
        }
        self.enter(path.parent().unwrap_or(&path))?;
        let modified = member.modified.map(|seconds| Time {
            seconds,
            nanoseconds: 0,
        });
        if self.args.keep_newer
            && host
                .lstat(&path)?
                .is_some_and(|old| !old.is_link() && Some(old.modified) > modified)
        {
            self.has_kept_newer = true;
            return Ok(());
        }
        match &member.kind {
            MemberKind::SymbolicLink(target) => {
                if gate.link(&path, target, LinkKind::Symbolic)? {
                    self.checked.clear();
                }
                gate.set_attributes(&path, &attributes, false).map(drop)
            }
            MemberKind::HardLink(target) => {
                let target = self.place(target)?.ok_or_else(|| escapes(&member.name))?;
                self.enter(target.parent().unwrap_or(&target))?;
                // The new name may be that of a link, too.
                self.checked.clear();
                gate.link(&path, &target, LinkKind::Hard).map(drop)
            }
            _ => {
                let secret = self.secret;
                let write = |content: Content| {
                    gate.write(&Write {
                        attributes,
                        modified,
                        secret,
                        follow: false,
                        in_bulk: true,
                        ..Write::new(&path, content)
                    })
                };
                if let MemberKind::Unpacked(source) = &member.kind {
                    return write(Content::File(host, source)).map(drop);
                } else if member.size > MAX_HELD {
                    let scratch = gate.scratch_for_large_files()?;
                    return write(Content::File(host, &scratch.spool("member", content)?))
                        .map(drop);
                }
                let mut bytes = Vec::with_capacity(member.size as usize);
                content
                    .take(MAX_HELD + 1)
                    .read_to_end(&mut bytes)
                    .map_err(Error::io("unpack", &member.name))?;
                if bytes.len() as u64 != member.size {
                    bail!(
                        "the archive is damaged: {} is not of the size that it states",
                        member.name.display()
                    );
                }
                write(Content::Bytes(&bytes)).map(drop)
            }
        }
    }

    /// The names of the members.
    pub fn finish(mut self) -> Result<Vec<PathBuf>> {
        self.cx.gate.end_bulk(&self.dest)?;
        for (folder, attributes) in self.folders.iter().rev() {
            self.cx.gate.set_attributes(folder, attributes, false)?;
            self.implied.remove(folder);
        }
        for folder in &self.implied {
            self.cx.gate.set_attributes(folder, &self.asked, false)?;
        }
        if self.names.is_empty() && !self.include.is_empty() {
            bail!("the archive has no member that `include` names");
        }
        Ok(self.names)
    }

    /// A pattern stands for a member, or for a folder above it. One that excludes may start at any level.
    fn is_wanted(&self, name: &Path) -> bool {
        let parts: Vec<_> = name
            .iter()
            .filter(|part| *part != ".")
            .map(|part| part.to_string_lossy())
            .collect();
        let matches = |patterns: &[Wildcard], start: usize| {
            let mut spans = (start + 1..=parts.len()).map(|end| parts[start..end].join("/"));
            !patterns.is_empty()
                && spans.any(|span| {
                    patterns.iter().any(|pattern| {
                        pattern.matches(&span) || pattern.matches(&format!("./{span}"))
                    })
                })
        };
        (self.include.is_empty() || matches(&self.include, 0))
            && !(0..parts.len()).any(|start| matches(&self.exclude, start))
    }

    /// `None` when `--strip-components` leaves no name.
    fn place(&self, name: &Path) -> Result<Option<PathBuf>> {
        if name.components().any(|part| part == Component::ParentDir) {
            return Err(escapes(name));
        }
        let mut kept = name
            .components()
            .filter(|part| *part != Component::RootDir)
            .skip(self.strip)
            .peekable();
        let is_named = kept.peek().is_some();
        Ok(is_named.then(|| {
            kept.filter(|part| *part != Component::CurDir)
                .fold(self.dest.clone(), |path, part| path.join(part))
        }))
    }

    /// Makes a folder that is missing, unless a link would put it outside the destination.
    fn enter(&mut self, folder: &Path) -> Result<()> {
        if self.checked.contains(folder) {
            return Ok(());
        }
        if !self.cx.host.real_path(folder)?.starts_with(&self.dest) {
            return Err(escapes(folder));
        }
        if !self.cx.host.is_dir(folder) {
            let Attributes { owner, group, .. } = self.asked.clone();
            self.cx.gate.directory(
                folder,
                &Attributes {
                    owner,
                    group,
                    ..Attributes::default()
                },
            )?;
        }
        self.checked.insert(folder.into());
        Ok(())
    }

    /// The task's attributes over the archive's. Only root keeps the archive's owners, and all of its permissions.
    fn attributes(&self, member: &Member) -> Result<Attributes> {
        let host = self.cx.host;
        let is_folder = matches!(member.kind, MemberKind::Directory);
        let is_root = host.identity().uid == 0;
        let umask = host.identity().umask;
        let mut attributes = self.asked.clone();
        let own = if is_root {
            member.mode
        } else {
            member.mode & 0o777 & !umask
        };
        attributes.mode = Some(Mode::Exact(
            self.asked
                .mode
                .as_ref()
                .map_or(own, |mode| mode.applied_to(own, is_folder, umask)),
        ));
        if let Some([(user, uid), (group, gid)]) = member.owners.as_ref()
            && is_root
        {
            attributes.owner.get_or_insert(
                host.user(user)?
                    .map_or(*uid, |user| user.uid.into())
                    .to_string(),
            );
            attributes.group.get_or_insert(
                host.group(group)?
                    .map_or(*gid, |(_, gid)| gid.into())
                    .to_string(),
            );
        }
        Ok(attributes)
    }
}

fn escapes(name: &Path) -> Error {
    Error::new(format!(
        "the archive would write outside its destination, at {}",
        name.display()
    ))
    .hint("do not trust this archive; or if a link of your own leads there, unpack into its target")
}
