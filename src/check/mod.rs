//! `haler check`: reading a whole repository for what would stop it from running, and for what needs Python.

mod exposure;
mod findings;
mod folders;
mod inspection;
mod knowledge;
mod listing;
mod needs;
mod plays;
mod systems;
mod topics;
mod walk;

use std::collections::BTreeSet;
use std::path::PathBuf;

use self::findings::Reach;
pub use self::findings::{Findings, Severity, Verdict};
pub use self::folders::playbooks_in;
use self::inspection::Inspection;
pub use self::listing::Listing;
pub use self::systems::System;
use crate::inventory::Audience;
use crate::run::{Options, Prepared};
use crate::value::{Error, Origin, Result};

/// What a check assumes of the node, beyond the flags of a run.
#[derive(Default)]
pub struct Assumptions {
    /// With none, it is Debian or Ubuntu.
    pub systems: Vec<System>,
    /// What the lock file provides, though it has not been fetched: `module docker_container`.
    pub locked: Vec<String>,
}

/// It needs no key: an encrypted file that none opens is passed over, with a note.
pub fn check(options: Options, assumptions: &Assumptions) -> Result<Findings> {
    let mut faults = Vec::new();
    let Prepared { mut world, plays } = Prepared::read(
        Options {
            without_keys: true,
            ..options
        },
        &mut faults,
    )?;
    let mut findings = Findings::new(&assumptions.locked);
    findings.errors(faults);
    let mut folders: BTreeSet<PathBuf> = world.inventory.folders().iter().cloned().collect();
    folders.extend(plays.iter().map(|play| play.folder.clone()));
    let groups = plays::Groups::of(&world, &plays, &folders);
    let mut tasks = Vec::new();
    for (play, reach) in plays
        .iter()
        .zip(groups.reaches(&world, &plays, &mut findings))
    {
        world.enter(&play.folder);
        let mut inspection = Inspection::new(&world, play, &mut findings);
        inspection.play();
        for (index, (system, limit)) in System::ranked(&assumptions.systems).into_iter().enumerate()
        {
            // The first walk reads all that can be found, so that no file goes unread.
            walk::play(
                &mut inspection,
                system,
                reach.min(limit),
                &groups,
                index == 0,
            );
        }
        let found = inspection.finish();
        topics::check(&found.tasks, &mut findings);
        folders.extend(found.folders);
        tasks.extend(found.tasks.into_values().map(|(task, _)| (play, task)));
    }
    for folder in &folders {
        folders::check(&world, folder, &mut findings);
    }
    needs::of_settings(&world, &mut findings);
    let store = world
        .inventory
        .targeting
        .as_ref()
        .map(|targeting| &targeting.store);
    findings.errors(
        store
            .into_iter()
            .flat_map(|store| Audience::faults(store, &world.project.files)),
    );
    for note in exposure::private_files(&world, &tasks) {
        findings.add(Severity::Note, note);
    }
    for path in world.project.files.unopened() {
        findings.add(
            Severity::Note,
            Error::new("no key opens this file, so it was not checked").at(Origin::of(&path)),
        );
    }
    Ok(findings)
}
