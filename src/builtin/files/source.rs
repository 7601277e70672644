//! Content on its way to a file.

use crate::module::file_params::Safeguards;
use crate::module::prelude::*;
use crate::system::Algorithm;
use crate::value::Grade;

/// Hashing a larger file a second time, for a digest that is only there for old playbooks, would double the cost.
const MAX_MD5_SIZE: u64 = 16 << 20;

params! {
    /// How the content of `copy`, `template` and `assemble` lands.
    struct Delivery<'a> {
        /// Write through a link at the destination; else replace the link.
        follow: bool = "false",
        ..safeguards: Safeguards,
        ..file: FileParams,
    }
}

params! {
    /// For a module whose `dest` may be a folder, or a file that is to stay.
    struct Placement<'a> {
        /// The permissions of the folders that are made.
        directory_mode: Option<&'a Value> => mode(),
        /// Replace a file that differs; else only make a missing one.
        force: bool = "true",
    }
}

pub enum Source<'a> {
    Held { bytes: Vec<u8>, secret: bool },
    Streamed(&'a Host, &'a Path),
}

impl<'a> Source<'a> {
    /// A file of the playbook. It is only held in memory if it is small or encrypted.
    pub fn of_controller(cx: &Context, path: &'a Path, decrypt: bool) -> Result<Source<'a>> {
        const SMALL: usize = 1 << 14;
        let bytes = Host::local().read_range(path, 0, SMALL as u64)?;
        if decrypt && crate::secrets::is_encrypted(&bytes) {
            let plain = cx.templar.scope().keyring().read(path)?;
            return Ok(Source::Held {
                bytes: plain.bytes,
                secret: plain.secret,
            });
        }
        Ok(if bytes.len() < SMALL {
            Source::Held {
                bytes,
                secret: false,
            }
        } else {
            Source::Streamed(Host::local(), path)
        })
    }

    pub fn content(&self) -> Content<'_> {
        match self {
            Source::Held { bytes, .. } => Content::Bytes(bytes),
            Source::Streamed(host, path) => Content::File(host, path),
        }
    }

    pub fn is_secret(&self) -> bool {
        matches!(self, Source::Held { secret: true, .. })
    }

    /// A write with the task's attributes. `own_mode` is the source's, for `mode: preserve`.
    pub(super) fn write<'w>(
        &'w self,
        how: &Delivery<'w>,
        dest: &'w Path,
        own_mode: Option<u32>,
    ) -> Result<Write<'w>> {
        let mut write = how.safeguards.guard(how.file.write(dest, self.content())?);
        if how.file.preserves_mode() {
            write.attributes.mode = own_mode.map(Mode::Exact);
        }
        Ok(Write {
            follow: how.follow,
            secret: self.is_secret(),
            ..write
        })
    }

    /// Writes one file, and gives the return values of `copy` and its kin.
    pub(super) fn deliver(&self, how: &Delivery, cx: &Context, order: Order) -> Result<Outcome> {
        let Order { dest, origin, .. } = order;
        let is_followed = how.follow && cx.host.exists(dest);
        let landing = if is_followed && cx.host.lstat(dest)?.is_some_and(|found| found.is_link()) {
            cx.host.real_path(dest)?
        } else {
            dest.into()
        };
        let outcome = Outcome::new()
            .with("dest", &landing)
            .with("src", origin.map_or(Path::new(""), |(_, path)| path));
        let is_there = if how.follow {
            is_followed
        } else {
            cx.host.lstat(dest)?.is_some()
        };
        if !order.replaces && is_there {
            return Ok(outcome.with_all(file_params::describe(cx.host, &landing)?));
        }
        let own_mode = match origin {
            Some((host, path)) if how.file.preserves_mode() => {
                host.stat(path)?.map(|stat| stat.mode)
            }
            _ => None,
        };
        // A short credential can be guessed from its checksum.
        let digest = |algorithm| {
            let sum = Value::from(self.content().checksum(algorithm)?);
            Ok::<_, Error>(if self.is_secret() {
                sum.marked_whole(Grade::Credential)
            } else {
                sum
            })
        };
        let expected = order.checksum.filter(|expected| !expected.is_empty());
        let checksum = (cx.is_result_read || expected.is_some())
            .then(|| digest(Algorithm::Sha1))
            .transpose()?;
        if expected.is_some() && expected != checksum.as_ref().and_then(Value::as_str) {
            bail!("the content does not match the expected checksum");
        }
        let written = cx.gate.write(&Write {
            follow: is_followed,
            ..self.write(how, dest, own_mode)?
        })?;
        if !cx.is_result_read {
            return Ok(outcome);
        }
        let wants_md5 = self.content().size()? <= MAX_MD5_SIZE;
        Ok(outcome
            .with("checksum", checksum)
            .with_some(
                "md5sum",
                wants_md5.then(|| digest(Algorithm::Md5)).transpose()?,
            )
            .with_some("path", (!written.content_changed).then_some(dest))
            .with_some("backup_file", written.backup)
            .with_all(file_params::describe(cx.host, &landing)?))
    }
}

/// One file to write.
#[derive(Clone, Copy)]
pub(super) struct Order<'a> {
    pub dest: &'a Path,
    /// Where the content came from.
    pub origin: Option<(&'a Host, &'a Path)>,
    /// Whether a file that exists is replaced.
    pub replaces: bool,
    /// The SHA-1 that the content must have.
    pub checksum: Option<&'a str>,
}

impl Placement<'_> {
    /// The attributes of the folders that a copy makes.
    pub fn folder_attributes(&self, file: &FileParams) -> Result<Attributes> {
        let mode = self
            .directory_mode
            .filter(|mode| mode.as_str() != Some("preserve"));
        Ok(Attributes {
            mode: mode.map(Mode::parse).transpose()?,
            ..file.attributes()?
        })
    }

    /// Where a file goes: `dest` itself, or under its own name when `dest` is a folder or ends like one.
    pub fn destination(
        &self,
        file: &FileParams,
        cx: &Context,
        dest: &Path,
        source: &Path,
    ) -> Result<PathBuf> {
        if !cx.host.is_dir(dest) {
            if !text_of(dest).ends_with('/') {
                return Ok(dest.into());
            }
            cx.gate.directory(dest, &self.folder_attributes(file)?)?;
        }
        Ok(dest.join(source.file_name().unwrap_or_default()))
    }
}
