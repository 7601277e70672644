//! Where a node keeps what it remembers.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::system::{Host, own};
use crate::value::{Error, Result};

const SYSTEM_FOLDER: &str = "/var/lib/haler";

#[derive(Clone, Debug)]
pub struct StateFolder {
    /// Shared by all instances.
    base: PathBuf,
    path: PathBuf,
    pub instance: Option<String>,
}

impl StateFolder {
    pub fn new(base: Option<&Path>, instance: Option<&str>) -> Result<StateFolder> {
        let host = Host::local();
        let base = match (
            base,
            host.env("XDG_STATE_HOME")
                .filter(|home| home.starts_with('/')),
        ) {
            (Some(base), _) => std::path::absolute(base)?,
            _ if host.identity().uid == 0 => SYSTEM_FOLDER.into(),
            (None, Some(home)) => Path::new(home).join("haler"),
            (None, None) => std::path::absolute(host.expand("~/.local/state/haler"))?,
        };
        let path = instance.map_or(base.clone(), |name| base.join("instances").join(name));
        Ok(StateFolder {
            base,
            path,
            instance: instance.map(Into::into),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub(super) fn is_system_wide(&self) -> bool {
        self.base == Path::new(SYSTEM_FOLDER)
    }

    /// This instance and the others of the node.
    pub(super) fn all(&self) -> impl Iterator<Item = StateFolder> {
        let paths = [self.base.clone()]
            .into_iter()
            .chain(own::list(&self.base.join("instances")));
        paths.map(|path| StateFolder {
            path,
            ..self.clone()
        })
    }

    pub(super) fn base(&self) -> &Path {
        &self.base
    }

    /// The file by which instances take turns.
    pub(super) fn turn(&self) -> PathBuf {
        self.base.join("turn")
    }

    /// Makes the folder, and sees that it is this user's alone: whoever can write to it chooses what runs.
    pub(super) fn make(&self) -> Result<()> {
        for folder in [&self.base, &self.path] {
            own::make_folder(folder)?;
            let found = fs::metadata(folder).map_err(Error::io("examine", folder))?;
            // A folder that holds other things, such as /var/lib by mistake, keeps its mode. Each file in it is private.
            let may_close = found.mode() & 0o077 != 0
                && (self.is_system_wide() || own::list(folder).is_empty());
            let is_shared =
                found.mode() & libc::S_ISVTX != 0 || found.mode() & 0o002 != 0 && !may_close;
            if found.uid() != Host::local().identity().uid || is_shared {
                let message = format!(
                    "the state folder {} belongs to another user or is shared",
                    folder.display()
                );
                return Err(Error::new(message)
                    .hint("run as its owner, or name a folder of your own with --state-dir"));
            } else if may_close {
                fs::set_permissions(folder, fs::Permissions::from_mode(0o700))
                    .map_err(Error::io("protect", folder))?;
            }
        }
        Ok(())
    }
}
