//! Private working space on a host. It is no change: it is gone when the task ends.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::{Content, Gate};
use crate::system::Primitives;
use crate::system::{Host, Metadata};
use crate::value::{Error, Result};

/// A folder that only this user can enter, removed when it is dropped.
pub struct Scratch<'a> {
    gate: Gate<'a>,
    folder: PathBuf,
}

impl<'a> Gate<'a> {
    /// It may be mounted noexec: hand a script to its interpreter, or use [`Gate::scratch_for_programs`].
    pub fn scratch(&self) -> Result<Scratch<'a>> {
        self.scratch_in(self.temporary_folder())
    }

    /// On disk: `/tmp` is often held in memory.
    pub fn scratch_for_large_files(&self) -> Result<Scratch<'a>> {
        self.scratch_in(Path::new(self.host.env("TMPDIR").unwrap_or("/var/tmp")))
            .or_else(|_| self.scratch())
    }

    /// Removes a file that haler keeps for itself, such as a job's result. That is no change to the host.
    pub fn remove_own_note(&self, path: &Path) -> Result<()> {
        if self.policy.check || !self.host.is_file(path) {
            Ok(())
        } else {
            self.host.system().remove(path)
        }
    }

    pub fn temporary_folder(&self) -> &'a Path {
        Path::new(
            self.host
                .env("TMPDIR")
                .filter(|folder| self.host.is_dir(folder))
                .unwrap_or("/tmp"),
        )
    }

    /// In the first of the usual places where a program may be run.
    pub fn scratch_for_programs(&self) -> Result<Scratch<'a>> {
        let home = self.host.expand_home("~");
        let places = [
            self.host.env("TMPDIR"),
            Some("/tmp"),
            Some("/var/tmp"),
            home.as_deref(),
            Some("/run"),
            Some("/dev/shm"),
        ];
        let runs_programs = |scratch: &Scratch| {
            scratch
                .file(".probe", Content::Bytes(b""), 0o700)
                .is_ok_and(|probe| matches!(self.host.can_access(probe, libc::X_OK), Ok(true)))
        };
        let mut candidates = places
            .into_iter()
            .flatten()
            .filter_map(|place| self.scratch_in(Path::new(place)).ok());
        candidates.find(runs_programs).ok_or_else(|| {
            Error::new("found no folder in which this user may both write and run a program")
                .hint("name one as TMPDIR in the task's `environment`")
        })
    }

    pub fn scratch_in(&self, parent: &Path) -> Result<Scratch<'a>> {
        let random = getrandom::u64().map_err(|cause| Error::new(cause.to_string()))?;
        let folder = parent.join(format!(".haler-{}-{random:016x}", std::process::id()));
        self.host.system().make_directory(&folder, 0o700)?;
        Ok(Scratch {
            gate: *self,
            folder,
        })
    }
}

impl Scratch<'_> {
    /// Removes the folders that a killed process has left, which may hold secrets.
    pub fn sweep(pid: u32) {
        let host = Host::local();
        for place in [
            host.env("TMPDIR").unwrap_or("/tmp"),
            "/tmp",
            "/var/tmp",
            "/run",
            "/dev/shm",
        ] {
            for folder in host.glob(Path::new(place).join(format!(".haler-{pid}-????????????????")))
            {
                let _ = host.system().remove(&folder);
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.folder
    }

    pub fn file(&self, name: &str, content: Content, mode: u32) -> Result<PathBuf> {
        let path = self.folder.join(name);
        self.gate.stage(
            &path,
            content,
            Metadata {
                mode: Some(mode),
                ..Metadata::default()
            },
            false,
            |_| Ok(()),
        )?;
        Ok(path)
    }

    /// A private file with all that `stream` gives, however much that is.
    pub fn spool(&self, name: &str, mut stream: impl Read) -> Result<PathBuf> {
        let path = self.folder.join(name);
        let system = self.gate.host.system();
        let staged = system.stage(&path)?;
        let mut chunk = Vec::new();
        let mut fill = || {
            while stream.by_ref().take(1 << 20).read_to_end(&mut chunk)? > 0 {
                system.append(staged.id, &chunk)?;
                chunk.clear();
            }
            system.commit_unsynced(
                staged.id,
                Metadata {
                    mode: Some(0o600),
                    ..Metadata::default()
                },
            )
        };
        fill()
            .or_else(|error| system.discard(staged.id).and(Err(error)))
            .map(|()| path)
    }
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        let _ = self.gate.host.system().remove(&self.folder);
    }
}
