//! Giving a file its content.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use super::diff::{MAX_DIFF_SIZE, PRIVATE, SECRET};
use super::{Attributes, Gate, Intent};
use crate::bail;
use crate::system::Primitives;
use crate::system::{Algorithm, Command, FileKind, Host, Metadata, Stat, Time, split_words};
use crate::value::{Error, Result, secrecy};

/// How much of a file crosses from one host to another at a time.
const CHUNK: u64 = 1 << 20;

/// From this many new files on, one sync of the whole file system is cheaper than one for each.
pub(super) const MANY_FILES: usize = 16;

#[derive(Clone, Copy)]
pub enum Content<'a> {
    Bytes(&'a [u8]),
    /// A file on this host or another, which is streamed.
    File(&'a Host, &'a Path),
}

impl<'a> Content<'a> {
    pub fn size(self) -> Result<u64> {
        match self {
            Content::Bytes(bytes) => Ok(bytes.len() as u64),
            Content::File(host, path) => Ok(host
                .stat(path)?
                .ok_or_else(|| Error::io("read", path)(nix::errno::Errno::ENOENT))?
                .size),
        }
    }

    pub fn part(self, offset: u64, length: u64) -> Result<Cow<'a, [u8]>> {
        match self {
            Content::Bytes(bytes) => Ok(bytes[offset as usize..][..length as usize].into()),
            Content::File(host, path) => host.read_range(path, offset, length).map(Into::into),
        }
    }

    pub fn bytes(self) -> Result<Cow<'a, [u8]>> {
        match self {
            Content::Bytes(bytes) => Ok(bytes.into()),
            Content::File(host, path) => host.read(path).map(Into::into),
        }
    }

    pub fn checksum(self, algorithm: Algorithm) -> Result<String> {
        match self {
            Content::Bytes(bytes) => Ok(algorithm.of(bytes)),
            Content::File(host, path) => host.hash(path, algorithm),
        }
    }
}

/// A file as it should be. Start from [`Write::new`] and name what differs.
#[derive(Clone)]
pub struct Write<'a> {
    pub path: &'a Path,
    pub content: Content<'a>,
    pub attributes: Attributes,
    /// Write to what a link points to, and keep the link. The default.
    pub follow: bool,
    /// Keep a dated copy of the old content beside the file.
    pub backup: bool,
    /// A command line that must accept the new content first; `%s` stands for its path.
    pub validate: Option<&'a str>,
    /// Write in place when the file cannot be replaced, as when it is a mount point.
    pub unsafe_writes: bool,
    /// The content is or holds a credential, whether or not its text shows that.
    pub secret: bool,
    /// The permissions of a new file when the attributes name none; else the umask decides.
    pub default_mode: Option<u32>,
    /// The time that the file should bear.
    pub modified: Option<Time>,
    /// It is one of many, and [`Gate::end_bulk`] follows the last.
    pub in_bulk: bool,
    /// The task owns only the lines that it changes, so an undo takes back just those, and keeps later edits.
    pub is_edit: bool,
}

impl<'a> Write<'a> {
    pub fn new(path: &'a Path, content: Content<'a>) -> Write<'a> {
        let attributes = Attributes::default();
        Write {
            path,
            content,
            attributes,
            follow: true,
            backup: false,
            validate: None,
            unsafe_writes: false,
            secret: false,
            default_mode: None,
            modified: None,
            in_bulk: false,
            is_edit: false,
        }
    }

    pub fn bytes(path: &'a Path, bytes: &'a (impl AsRef<[u8]> + ?Sized)) -> Write<'a> {
        Write::new(path, Content::Bytes(bytes.as_ref()))
    }

    /// The new content of a file that others edit too.
    pub fn edit(path: &'a Path, bytes: &'a (impl AsRef<[u8]> + ?Sized)) -> Write<'a> {
        Write {
            is_edit: true,
            ..Write::bytes(path, bytes)
        }
    }
}

#[derive(Debug, Default)]
pub struct Written {
    pub content_changed: bool,
    /// The content or an attribute.
    pub changed: bool,
    pub backup: Option<PathBuf>,
}

impl Gate<'_> {
    pub fn write(&self, write: &Write) -> Result<Written> {
        let (path, current) = self.locate(write.path, write.follow)?;
        match current.map(|current| current.kind) {
            Some(FileKind::Directory) => bail!("{} is a directory", path.display()),
            Some(FileKind::BlockDevice | FileKind::CharDevice) => {
                bail!("{} is a device", path.display())
            }
            _ => {}
        }
        let current = current.filter(Stat::is_file);
        let secret = write.secret || self.content_holds_credential(write.content)?;
        if secret
            || self.policy.no_log
            || matches!(write.content, Content::File(_, source) if self.journal.holds_secret(source))
        {
            self.journal.note_secret(&path)?;
        }
        if let Some(current) = &current
            && self.holds(&path, current, write.content)?
        {
            let is_dated = write
                .modified
                .is_some_and(|time| time.seconds != current.modified.seconds);
            let changed = self.set_attributes_of(&path, current, &write.attributes)?
                | (is_dated && self.set_times(&path, None, write.modified, false)?);
            return Ok(Written {
                changed,
                ..Written::default()
            });
        }
        if self.policy.diff {
            self.show_content(&path, current, write, secret)?;
        }
        let metadata = self.new_metadata(&path, current, write, secret)?;
        let mut backup = None;
        // A file that replaces another is always synced first, so that a power loss cannot cost the old content.
        let is_spared = write.in_bulk && current.is_none() && !self.policy.check;
        self.ledger
            .new_in_bulk
            .update(|count| count + usize::from(is_spared));
        let sync = !is_spared || self.ledger.new_in_bulk.get() < MANY_FILES;
        // The label and the flags come after the swap, since `immutable` would forbid it.
        let intent = Intent::Write {
            path: &path,
            content: write.content,
            metadata,
            is_edit: write.is_edit,
        };
        if self
            .apply(intent, || {
                self.replace(
                    &path,
                    &Write {
                        secret,
                        ..write.clone()
                    },
                    metadata,
                    sync,
                    &mut backup,
                )
            })?
            .is_some()
        {
            if current.is_none() && !write.in_bulk {
                self.set_default_label(&path)?;
            }
            self.set_label_and_flags(&path, &write.attributes)?;
        }
        Ok(Written {
            content_changed: true,
            changed: true,
            backup,
        })
    }

    /// Syncs the new files under `folder` that were written `in_bulk`.
    pub fn end_bulk(&self, folder: &Path) -> Result<()> {
        if self.ledger.new_in_bulk.take() >= MANY_FILES {
            self.host.system().sync(folder)
        } else {
            Ok(())
        }
    }

    /// For a file whose content the module has found to be right: the rest of what [`Gate::write`] does.
    pub fn keep(&self, path: &Path, attributes: &Attributes) -> Result<bool> {
        if self.policy.no_log || self.secrets().has_credential() {
            self.journal.note_secret(&self.locate(path, true)?.0)?;
        }
        self.set_attributes(path, attributes, true)
    }

    /// Whether the file, by this name or by its real one, was ever given a credential or written under `no_log`.
    pub fn holds_secret(&self, path: &Path) -> bool {
        self.journal.holds_secret(path)
            || self
                .host
                .real_path(path)
                .is_ok_and(|real| self.journal.holds_secret(&real))
    }

    /// A file that is large, or on another host, is not searched.
    fn content_holds_credential(&self, content: Content) -> Result<bool> {
        Ok(match content {
            Content::Bytes(bytes) => self.holds_credential(bytes),
            Content::File(host, source) => {
                let is_searched =
                    secrecy::is_in_use() && host.is(Host::local()) && content.size()? <= CHUNK;
                is_searched && self.holds_credential(&content.bytes()?)
                    || self.journal.holds_secret(source)
                        && host
                            .stat(source)?
                            .is_some_and(|file| file.mode & 0o004 == 0)
            }
        })
    }

    /// Sets a value under `/proc` or `/sys`. The module has compared it, and says how to take it back.
    pub fn poke(&self, path: &Path, bytes: &[u8], undo: impl Into<super::Undo>) -> Result<()> {
        self.perform(&path.to_string_lossy(), undo, |mutator| {
            mutator.host.system().overwrite(path, bytes)
        })
        .map(drop)
    }

    fn holds(&self, path: &Path, current: &Stat, content: Content) -> Result<bool> {
        if content.size()? != current.size {
            return Ok(false);
        }
        // A digest is cheaper than sending a large file from one host to another.
        if current.size > CHUNK && !self.host.is(Host::local()) {
            return Ok(self.host.hash(path, Algorithm::Sha1)? == content.checksum(Algorithm::Sha1)?);
        }
        for offset in (0..current.size).step_by(CHUNK as usize) {
            let length = CHUNK.min(current.size - offset);
            if self.host.read_range(path, offset, length)? != *content.part(offset, length)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn show_content(
        &self,
        path: &Path,
        current: Option<Stat>,
        write: &Write,
        secret: bool,
    ) -> Result<()> {
        let subject = path.display().to_string();
        let copies_secret =
            matches!(write.content, Content::File(_, source) if self.holds_secret(source));
        if secret || copies_secret || self.holds_secret(path) {
            self.withhold(subject, SECRET);
        } else if self.policy.withholds_private_diffs && self.is_private(path, current, write)? {
            self.withhold(subject, PRIVATE);
        } else if write
            .content
            .size()?
            .max(current.map_or(0, |current| current.size))
            > MAX_DIFF_SIZE
        {
            self.withhold(subject, "it is too large");
        } else {
            let before = current
                .map(|_| self.host.read(path))
                .transpose()?
                .unwrap_or_default();
            self.push(subject, &before, &write.content.bytes()?);
        }
        Ok(())
    }

    /// Whether other users cannot read the file, as it is or as it is meant to be.
    fn is_private(&self, path: &Path, current: Option<Stat>, write: &Write) -> Result<bool> {
        let now = current
            .map(|current| current.mode)
            .or(write.default_mode)
            .unwrap_or(0o644);
        let wanted = write
            .attributes
            .mode
            .as_ref()
            .map_or(now, |mode| mode.applied_to(now, false, 0));
        let real = self.host.real_path(path)?;
        let is_closed = |folder: &Path| {
            self.host
                .stat(folder)
                .is_ok_and(|found| found.is_some_and(|found| found.mode & 0o001 == 0))
        };
        Ok(now & wanted & 0o004 == 0 || real.ancestors().skip(1).any(is_closed))
    }

    fn new_metadata(
        &self,
        path: &Path,
        current: Option<Stat>,
        write: &Write,
        secret: bool,
    ) -> Result<Metadata> {
        let usual = write
            .default_mode
            .unwrap_or(0o666 & !self.host.identity().umask);
        let mut metadata = self.metadata(
            &write.attributes,
            current.map_or(usual, |current| current.mode),
            false,
        )?;
        metadata.modified = write.modified;
        if current.is_none() && metadata.mode.is_none() {
            metadata.mode = write.default_mode;
            if secret && metadata.mode.is_none() {
                let private = if metadata.gid.is_some() { 0o640 } else { 0o600 };
                self.warn(format!(
                    "{} holds a credential, so its mode is {private:04o}; give the task a `mode` to choose another",
                    path.display()
                ));
                metadata.mode = Some(private);
            }
        }
        Ok(metadata)
    }

    fn replace(
        &self,
        path: &Path,
        write: &Write,
        metadata: Metadata,
        sync: bool,
        backup: &mut Option<PathBuf>,
    ) -> Result<()> {
        let system = self.host.system();
        // Holds the verdict of the safeguards, once they have run.
        let mut is_approved = None;
        let mut approve = |staged: &Path| {
            if let Some(command) = write.validate {
                self.validate(command, staged, metadata)
                    .map_err(|error| error.secret_if(write.secret))?;
            }
            if write.backup {
                *backup = self.back_up(path)?;
            }
            Ok(())
        };
        let swap = self.stage(path, write.content, metadata, sync, |staged| {
            let verdict: Result<()> = approve(staged);
            is_approved = Some(verdict.is_ok());
            verdict
        });
        match swap {
            Err(error)
                if write.unsafe_writes
                    && is_approved != Some(false)
                    && matches!(
                        error.errno,
                        Some(libc::EBUSY | libc::EACCES | libc::EPERM | libc::EROFS | libc::EXDEV)
                    ) =>
            {
                if is_approved.is_none() {
                    let name = path.file_name().unwrap_or_default().to_string_lossy();
                    approve(&self.scratch()?.file(&name, write.content, 0o600)?)?;
                }
                system.overwrite(path, &write.content.bytes()?)?;
                system.set_metadata(path, metadata)
            }
            Err(error) if error.is_not_found() && !self.host.exists(path.with_file_name(".")) => {
                let folder = path.parent().unwrap_or(path).display();
                Err(
                    Error::new(format!("Destination directory {folder} does not exist"))
                        .hint("create it first"),
                )
            }
            swap => swap,
        }
    }

    /// Builds the file privately, lets `approve` see it, and renames it into place.
    pub(super) fn stage(
        &self,
        path: &Path,
        content: Content,
        metadata: Metadata,
        sync: bool,
        approve: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<()> {
        let system = self.host.system();
        let staged = system.stage(path)?;
        let filled = match content {
            Content::Bytes(bytes) => system.append(staged.id, bytes),
            Content::File(host, source) if host.is(self.host) => {
                system.append_file(staged.id, source)
            }
            Content::File(host, source) => (0..)
                .map(|index| host.read_range(source, index * CHUNK, CHUNK))
                .take_while(|chunk| !chunk.as_ref().is_ok_and(Vec::is_empty))
                .try_for_each(|chunk| system.append(staged.id, &chunk?)),
        };
        match filled.and_then(|()| approve(&staged.path)) {
            Ok(()) if sync => system.commit(staged.id, metadata),
            Ok(()) => system.commit_unsynced(staged.id, metadata),
            Err(error) => system.discard(staged.id).and(Err(error)),
        }
    }

    fn validate(&self, command: &str, staged: &Path, metadata: Metadata) -> Result<()> {
        if !command.contains("%s") {
            bail!("validate must contain %s: {command}");
        }
        let words = split_words(command)?;
        // Some validators, such as visudo, judge the owner and the mode too.
        self.host.system().set_metadata(staged, metadata)?;
        let words = words.iter().map(|word| {
            word.split("%%")
                .map(|part| part.replace("%s", &staged.to_string_lossy()))
                .collect::<Vec<_>>()
                .join("%")
        });
        let output = self.host.probe(Command::of(words))?;
        let status = output.rc;
        output.checked().map(drop).map_err(|error| {
            error
                .context("failed to validate")
                .with("exit_status", status)
        })
    }

    /// Keeps a dated copy beside a file, and names it. `None` in check mode, or when there is no file.
    pub fn back_up(&self, path: &Path) -> Result<Option<PathBuf>> {
        let Some(stat) = self.host.stat(path)?.filter(Stat::is_file) else {
            return Ok(None);
        };
        let name = |number: u32| {
            format!(
                "{}.{number}.{}~",
                path.display(),
                jiff::ZonedDateTime::now().strftime("%Y-%m-%d@%H:%M:%S")
            )
        };
        let copy = PathBuf::from(
            (std::process::id()..)
                .map(name)
                .find(|name| !self.host.exists(name))
                .unwrap_or_default(),
        );
        let owner = |id| (self.host.identity().uid == 0).then_some(id);
        let metadata = Metadata {
            uid: owner(stat.uid),
            gid: owner(stat.gid),
            mode: Some(stat.mode),
            accessed: None,
            modified: Some(stat.modified),
        };
        let content = Content::File(self.host, path);
        let intent = Intent::Write {
            path: &copy,
            content,
            metadata,
            is_edit: false,
        };
        let made = self.apply(intent, || {
            self.stage(&copy, content, metadata, true, |_| Ok(()))
        })?;
        Ok(made.map(|()| copy.clone()))
    }
}
