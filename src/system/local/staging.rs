//! Replacing a file in one step, so that a reader, a kill or a full disk never meets half of it.

use std::ffi::OsString;
use std::fs::{File, Permissions};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{OFlag, renameat};
use nix::unistd::{UnlinkatFlags, unlinkat};
use xattr::FileExt;

use super::place::Place;
use crate::system::Metadata;
use crate::value::{Error, Result};

/// These describe the old content, or would lend its rights to the new.
const CONTENT_BOUND: [&str; 3] = ["security.ima", "security.evm", "security.capability"];

/// A private file that removes itself unless it is committed.
pub struct Staging {
    pub file: File,
    pub destination: PathBuf,
    place: Place,
    final_name: OsString,
    committed: bool,
}

/// A hidden name that ends like `name`, since validators may go by the extension.
pub fn hidden_name(name: &std::ffi::OsStr, attempt: u32) -> OsString {
    let name = name.as_bytes();
    OsString::from_vec(
        [
            format!(".haler-{attempt}.").as_bytes(),
            &name[name.len().saturating_sub(200)..],
        ]
        .concat(),
    )
}

impl Staging {
    pub fn beside(destination: &Path) -> Result<Staging> {
        let mut place = Place::find(destination, false)?;
        let final_name = place.name.clone();
        let mut opened = Err(Errno::EEXIST);
        // The name is the same each time, so that a killed run's leftover goes with the next write.
        for attempt in 0..100 {
            place.name = hidden_name(&final_name, attempt);
            if place
                .open(OFlag::O_RDONLY | OFlag::O_NONBLOCK, 0)
                .is_ok_and(|leftover| leftover.try_lock().is_ok())
            {
                let _ = unlinkat(
                    &place.folder,
                    place.name.as_os_str(),
                    UnlinkatFlags::NoRemoveDir,
                );
            }
            opened = place.open(OFlag::O_RDWR | OFlag::O_CREAT | OFlag::O_EXCL, 0o600);
            if !matches!(opened, Err(Errno::EEXIST)) {
                break;
            }
        }
        let file = opened.map_err(Error::io("write", destination))?;
        let _ = file.try_lock();
        Ok(Staging {
            file,
            destination: destination.into(),
            place,
            final_name,
            committed: false,
        })
    }

    pub fn path(&self) -> PathBuf {
        self.destination.with_file_name(&self.place.name)
    }

    pub fn commit(mut self, wanted: Metadata, umask: u32, sync: bool) -> std::io::Result<()> {
        let old_place = Place {
            folder: self.place.folder.try_clone()?,
            name: self.final_name.clone(),
        };
        let old = old_place
            .open(OFlag::O_PATH, 0)
            .ok()
            .and_then(|old| old.metadata().ok())
            .filter(|old| old.is_file());
        if let Some(old) = &old {
            // Only root can keep another user's ownership; anyone else takes the file over, as an editor does.
            let _ = fchown(&self.file, Some(old.uid()), None);
            let _ = fchown(&self.file, None, Some(old.gid()));
            self.copy_xattrs(&old_place)?;
        }
        fchown(&self.file, wanted.uid, wanted.gid)?;
        let mode = wanted
            .mode
            .or(old.map(|old| old.mode() & 0o7777))
            .unwrap_or_else(|| 0o666 & self.allowed_by_default_acl().unwrap_or(!umask));
        self.file.set_permissions(Permissions::from_mode(mode))?;
        if wanted.accessed.is_some() || wanted.modified.is_some() {
            nix::sys::stat::futimens(
                &self.file,
                &super::time_spec(wanted.accessed),
                &super::time_spec(wanted.modified),
            )?;
        }
        if sync {
            self.file.sync_all()?;
        }
        renameat(
            &self.place.folder,
            self.place.name.as_os_str(),
            &self.place.folder,
            self.final_name.as_os_str(),
        )?;
        self.committed = true;
        Ok(())
    }

    /// The permissions that the folder's default ACL leaves to a new file, in place of the umask.
    fn allowed_by_default_acl(&self) -> Option<u32> {
        const OWNER: u8 = 0x01;
        const GROUP: u8 = 0x04;
        const MASK: u8 = 0x10;
        const OTHERS: u8 = 0x20;
        let acl =
            xattr::get_deref(self.place.pinned().parent()?, "system.posix_acl_default").ok()??;
        // After a version of four bytes, each entry has a tag, the rights and an id.
        let rights = |tag| {
            acl.get(4..)?
                .chunks_exact(8)
                .find(|entry| entry[0] == tag)
                .map(|entry| u32::from(entry[2]))
        };
        Some(rights(OWNER)? << 6 | rights(MASK).or(rights(GROUP))? << 3 | rights(OTHERS)?)
    }

    /// ACLs and the SELinux label are extended attributes too.
    fn copy_xattrs(&self, old: &Place) -> std::io::Result<()> {
        let Ok(old) = old.open(OFlag::O_RDONLY | OFlag::O_NONBLOCK, 0) else {
            return Ok(());
        };
        // The folder's default ACL must not reach a file that had none.
        let _ = self.file.remove_xattr("system.posix_acl_access");
        for name in old
            .list_xattr()
            .into_iter()
            .flatten()
            .filter(|name| !CONTENT_BOUND.iter().any(|bound| name == bound))
        {
            if let Some(value) = old.get_xattr(&name)? {
                self.file.set_xattr(&name, &value)?;
            }
        }
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if !self.committed {
            let _ = unlinkat(
                &self.place.folder,
                self.place.name.as_os_str(),
                UnlinkatFlags::NoRemoveDir,
            );
        }
    }
}
