//! Room on the state folder's disk that haler keeps for itself, so that a full disk stops neither an undo nor the
//! fetch of a fix.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use nix::fcntl::{FallocateFlags, fallocate};

use super::StateFolder;
use crate::system::{Host, own};

const LARGEST: u64 = 8 << 20;

pub struct Reserve<'a>(pub &'a StateFolder);

impl Reserve<'_> {
    fn path(&self) -> PathBuf {
        self.0.file("reserve")
    }

    /// The size that the reserve should have, and the room that is left on the disk.
    fn measure(&self) -> (u64, u64) {
        Host::local()
            .disk_usage(self.0.path())
            .map_or((0, 0), |disk| (LARGEST.min(disk.size() / 16), disk.room()))
    }

    /// Gives the room back to the disk, if that has little else.
    pub fn release_if_needed(&self) {
        let (wanted, room) = self.measure();
        if room < wanted {
            let _ = own::remove(&self.path());
        }
    }

    /// Takes the room, or on a full disk what is left of it: whatever filled the disk would soon take that too.
    pub fn take(&self) {
        let (wanted, room) = self.measure();
        let held = self.path().metadata().map_or(0, |file| file.len());
        let size = wanted.min(held + room);
        if size > held
            && let Ok(file) = File::options()
                .write(true)
                .create(true)
                .truncate(false)
                .mode(0o600)
                .open(self.path())
        {
            let _ = fallocate(&file, FallocateFlags::empty(), 0, size as _);
        }
    }
}
