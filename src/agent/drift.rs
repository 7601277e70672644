//! What differs from the applied revision, and from how the last run left the node.

use serde::Serialize;

use super::job::{Purpose, Workspace};
use super::memory::{Mode, Notes, RunMemory};
use super::session::Session;
use super::watch::Difference;
use super::{Frame, Kind, Outcome, Record};
use crate::report::{Observer, Summary, exit};
use crate::run::Options;
use crate::secrets::KeySources;
use crate::source::Revision;
use crate::value::{Error, Result};

pub struct Drift {
    /// Take unmanaged changes as the way that the node should be.
    pub accept: bool,
    /// Show the diffs of files that other users cannot read.
    pub shows_private_files: bool,
    /// In place of the keys that the last pull was given.
    pub keys: Option<KeySources>,
}

#[derive(Default, Serialize)]
pub struct Drifted {
    /// Tasks that would now change something.
    pub managed: Vec<String>,
    /// Tasks that cannot say without the network.
    pub unknown: Vec<String>,
    pub unmanaged: Vec<Difference>,
    pub accepted: Vec<Difference>,
}

impl Session<'_> {
    /// A pass in which nothing changes and nothing reaches the network.
    pub(super) fn audit(
        &self,
        workspace: &Workspace,
        revision: &Revision,
        options: Options,
        observer: &dyn Observer,
    ) -> Result<(Summary, Notes)> {
        let prepared = workspace.load(
            revision,
            Options {
                check: true,
                audit: true,
                ..options
            },
        )?;
        Ok(RunMemory::new(self, workspace, revision, Mode::Check).run(prepared, observer))
    }
}

impl Drift {
    /// Nothing is found when the record says that it came to no answer.
    pub fn run(&self, frame: Frame) -> (Record, Option<Drifted>) {
        let mut found = None;
        let record = frame.with_session(Kind::Drift, |session, record| {
            let applied = session.state.get().applied.last().cloned();
            let applied = applied.ok_or_else(|| {
                Error::new("no revision is in force on this node").hint("run `haler pull` first")
            })?;
            let job = &applied.job;
            let revision = &applied.revision;
            record.url = Some(job.url.clone());
            record.about(revision);
            let differences = session
                .watch()
                .differences(self.accept)?
                .unwrap_or_default();
            let options = Options {
                diff: true,
                withholds_private_diffs: !self.shows_private_files,
                keys: self.keys.clone().unwrap_or(job.options.keys.clone()),
                ..job.options.clone()
            };
            let (summary, notes) = session.audit(
                &Workspace::offline(frame.folder, job, Purpose::Look)?,
                revision,
                options,
                frame.observer,
            )?;
            record.sum_up(&summary, &notes);
            let (unmanaged, accepted) = if self.accept {
                (Vec::new(), differences)
            } else {
                (differences, Vec::new())
            };
            let counts = [
                ("managed", notes.predicted.len()),
                ("unmanaged", unmanaged.len()),
                ("unknown", notes.unknown.len()),
            ];
            record
                .findings
                .extend(counts.map(|(name, count)| (name.into(), count)));
            if notes.predicted.len() + unmanaged.len() > 0 && record.outcome != Outcome::Interrupted
            {
                record.end(Outcome::Drifted, exit::DIFFERENT);
            }
            found = Some(Drifted {
                managed: notes.predicted,
                unknown: notes.unknown,
                unmanaged,
                accepted,
            });
            Ok(())
        });
        (record, found)
    }
}
