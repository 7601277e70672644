//! Content on its way to a file.

use crate::module::prelude::*;
use crate::system::Algorithm;
use crate::value::Grade;

/// Hashing a larger file a second time, for a digest that is only there for old playbooks, would double the cost.
const MAX_MD5_SIZE: u64 = 16 << 20;

pub const DECRYPT: Param = Param::bool("decrypt", "Decrypt a source that is encrypted.").default("true");
pub const FORCE: Param =
    Param::bool("force", "Replace a file that differs; else only make a missing one.").default("true");
pub const FOLLOW: Param =
    Param::bool("follow", "Write through a link at the destination; else replace the link.").default("false");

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
            return Ok(Source::Held { bytes: plain.bytes, secret: plain.secret });
        }
        Ok(if bytes.len() < SMALL {
            Source::Held { bytes, secret: false }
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
    pub fn write<'w>(&'w self, args: &'w Args, dest: &'w Path, own_mode: Option<u32>) -> Result<Write<'w>> {
        let mut write = args.write(dest, self.content())?;
        if args.opt_str("mode") == Some("preserve") {
            write.attributes.mode = own_mode.map(Mode::Exact);
        }
        let follow = args.values().get(FOLLOW.name).is_some_and(Value::is_truthy);
        Ok(Write { follow, secret: self.is_secret(), ..write })
    }

    /// Writes one file, and gives the return values of `copy` and its kin. `origin` is where the content came from.
    pub fn deliver(&self, args: &Args, cx: &Context, dest: &Path, origin: Option<(&Host, &Path)>) -> Result<Outcome> {
        let outcome = Outcome::new().with("dest", dest).with("src", origin.map_or(Path::new(""), |(_, path)| path));
        if args.values().get(FORCE.name).is_some_and(|force| !force.is_truthy()) && cx.host.lstat(dest)?.is_some() {
            return Ok(outcome);
        }
        let preserved = origin.filter(|_| args.opt_str("mode") == Some("preserve"));
        let own_mode = preserved.map(|(host, path)| host.stat(path)).transpose()?.flatten().map(|stat| stat.mode);
        // A short secret can be guessed from its digest.
        // A short credential can be guessed from its checksum.
        let digest = |algorithm| {
            let sum = Value::from(self.content().checksum(algorithm)?);
            Ok::<_, Error>(if self.is_secret() { sum.marked_whole(Grade::Credential) } else { sum })
        };
        let expected = args.values().get("checksum").filter(|expected| expected.is_truthy());
        let checksum = (cx.is_result_read || expected.is_some()).then(|| digest(Algorithm::Sha1)).transpose()?;
        if expected.is_some() && expected != checksum.as_ref() {
            bail!("the content does not match the expected checksum");
        }
        let written = cx.gate.write(&self.write(args, dest, own_mode)?)?;
        if !cx.is_result_read {
            return Ok(outcome);
        }
        let wants_md5 = written.content_changed && self.content().size()? <= MAX_MD5_SIZE;
        Ok(outcome
            .with("checksum", checksum)
            .with_some("md5sum", wants_md5.then(|| digest(Algorithm::Md5)).transpose()?)
            .with_some("path", (!written.content_changed).then_some(dest))
            .with_some("backup_file", written.backup)
            .with_all(file_params::describe(cx.host, dest)?))
    }
}

/// The attributes of the folders that a copy makes.
pub fn folder_attributes(args: &Args) -> Result<Attributes> {
    let mode = args.values().get("directory_mode").filter(|mode| mode.as_str() != Some("preserve"));
    Ok(Attributes { mode: mode.map(Mode::parse).transpose()?, ..args.attributes()? })
}

/// Where a file goes: `dest` itself, or under its own name when `dest` is a folder or ends like one.
pub fn destination(args: &Args, cx: &Context, source: &Path) -> Result<PathBuf> {
    let dest = args.path("dest");
    if !cx.host.is_dir(dest) {
        if !args.str("dest").ends_with('/') {
            return Ok(dest.into());
        }
        cx.gate.directory(dest, &folder_attributes(args)?)?;
    }
    Ok(dest.join(source.file_name().unwrap_or_default()))
}
