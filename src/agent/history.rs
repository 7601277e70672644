//! The records of past runs, one a line, in a file of bounded size.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use super::lock::Lock;
use super::{Kind, Outcome, Record, StateFolder};
use crate::system::{Host, own};
use crate::value::{Error, Result};

/// At this size the older half goes.
const LARGEST: u64 = 128 << 10;

pub struct History<'a>(pub &'a StateFolder);

impl History<'_> {
    fn path(&self) -> PathBuf {
        self.0.file("history.jsonl")
    }

    /// Oldest first. A run that was killed is among them, also before the next run has noticed.
    pub fn records(&self) -> Result<Vec<Record>> {
        let mut records = self.stored()?;
        // Read on both sides of the question, so that a run which ends just now is not taken for killed.
        if Lock::noted(self.0).is_some() && !Lock::is_held(self.0) {
            records.extend(Lock::noted(self.0).filter(|noted| noted.outcome == Outcome::Killed));
        }
        Ok(records)
    }

    fn stored(&self) -> Result<Vec<Record>> {
        let text = Host::local()
            .read_if_exists(self.path())?
            .unwrap_or_default();
        text.split(|&byte| byte == b'\n')
            .filter_map(|line| own::decode(line, &self.path()).transpose())
            .collect()
    }

    /// It is not synced: nothing but the record itself is lost with the power.
    pub(super) fn append(&self, record: &Record) -> Result<()> {
        let path = self.path();
        let mut line = own::encode(record)?;
        let mut append = || {
            let mut file = File::options()
                .read(true)
                .append(true)
                .create(true)
                .mode(0o600)
                .open(&path)?;
            let size = file.metadata()?.len();
            let mut last = [b'\n'];
            file.read_at(&mut last, size.saturating_sub(1))?;
            if last != *b"\n" {
                line.insert(0, b'\n');
            }
            file.write_all(&line).map(|()| size)
        };
        if append().map_err(Error::io("write", &path))? > LARGEST {
            self.trim()
        } else {
            Ok(())
        }
    }

    fn trim(&self) -> Result<()> {
        let records = self.stored()?;
        // Status names these however long ago they were.
        let lasting = [
            records.iter().rposition(Record::is_success),
            records
                .iter()
                .rposition(|record| record.command == Kind::Drift),
        ];
        let mut lines = Vec::new();
        let mut size = 0;
        for (index, record) in records.iter().enumerate().rev() {
            let line = own::encode(record)?;
            size += line.len() as u64;
            if size <= LARGEST / 2 || lasting.contains(&Some(index)) {
                lines.push(line);
            }
        }
        lines.reverse();
        own::write(&self.path(), &lines.concat(), 0o600)
    }
}
