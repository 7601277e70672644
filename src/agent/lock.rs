//! One run at a time.
//!
//! The lock belongs to an open file, so it ends with its process, and no program that a task starts has it.
//! The file holds the record of the run in progress. A record with no lock on it is that of a killed run.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};

use super::{Record, StateFolder};
use crate::system::{guard, interrupt, own};
use crate::value::{Error, ErrorKind, Result};

pub struct Lock {
    own: File,
    turn: File,
}

fn whole_file() -> libc::flock {
    // SAFETY: all zeros is a valid value of this plain struct, and stands for the whole file.
    libc::flock {
        l_type: libc::F_WRLCK as _,
        ..unsafe { std::mem::zeroed() }
    }
}

fn open(path: &Path) -> Result<File> {
    File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)
        .map_err(Error::io("open", path))
}

fn try_lock(file: &File) -> Result<bool> {
    match fcntl(file, FcntlArg::F_OFD_SETLK(&whole_file())) {
        Ok(_) => Ok(true),
        Err(Errno::EAGAIN | Errno::EACCES) => Ok(false),
        Err(cause) => Err(Error::new(format!(
            "cannot lock the state folder: {}",
            cause.desc()
        ))),
    }
}

impl Lock {
    pub fn take(folder: &StateFolder) -> Result<Lock> {
        let own = open(&folder.file("lock"))?;
        if !try_lock(&own)? {
            let holder = Lock::noted(folder).map_or(String::new(), |first| {
                format!(
                    ": haler {}, process {}, since {:.0}",
                    first.command, first.pid, first.started
                )
            });
            return Err(Error::of(
                ErrorKind::Locked,
                format!("another run holds the lock{holder}"),
            )
            .hint("wait for it to end; its --deadline bounds how long that takes"));
        }
        Ok(Lock {
            own,
            turn: open(&folder.turn())?,
        })
    }

    /// Waits until no other instance is running.
    pub fn await_turn(&self) -> Result<()> {
        while !try_lock(&self.turn)? {
            interrupt::sleep(interrupt::TICK)
                .map_err(|error| error.context("while waiting for another instance"))?;
        }
        Ok(())
    }

    /// If this process is killed, the next run then waits until its programs have been ended.
    pub fn share_turn_with_guard(&self) {
        guard::enable(self.turn.try_clone().ok());
    }

    /// For a thread that does not have the lock's own file.
    pub fn replace_note(folder: &StateFolder, record: &Record) {
        let _ = own::encode(record).map(|text| std::fs::write(folder.file("lock"), text));
    }

    /// Only history depends on it, so it is not synced, and a full disk does not stop the run here.
    pub fn note(&self, record: Option<&Record>) {
        let text = record
            .and_then(|record| own::encode(record).ok())
            .unwrap_or_default();
        let _ = self
            .own
            .write_all_at(&text, 0)
            .and_then(|()| self.own.set_len(text.len() as u64));
    }

    pub fn noted(folder: &StateFolder) -> Option<Record> {
        let path = folder.file("lock");
        let text = std::fs::read(&path).ok()?;
        own::decode(text.split(|&byte| byte == b'\n').next()?, &path).ok()?
    }

    /// It only asks, so that it never gets in a run's way.
    pub fn is_held(folder: &StateFolder) -> bool {
        let mut lock = whole_file();
        let asked = File::open(folder.file("lock"))
            .is_ok_and(|file| fcntl(&file, FcntlArg::F_OFD_GETLK(&mut lock)).is_ok());
        asked && i32::from(lock.l_type) != libc::F_UNLCK
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // The guard has a copy of the file, so closing this one would not end the lock.
        let _ = fcntl(
            &self.turn,
            FcntlArg::F_OFD_SETLK(&libc::flock {
                l_type: libc::F_UNLCK as _,
                ..whole_file()
            }),
        );
    }
}
