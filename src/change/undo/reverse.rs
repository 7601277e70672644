//! Undoing a journal's changes, last first, without destroying anything that came later.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::copies::Copies;
use super::log::{Entry, Log};
use super::node::{self, Node};
use super::plan::Plan;
use super::record::{Actor, Line, Thing};
use super::snapshot::Snapshot;
use crate::change::stored_command::StoredCommand;
use crate::change::{Listing, PackageManager, Part, Probe};
use crate::system::{Command, FileKind, Host, Output, forget_cached_state, interrupt, own};
use crate::value::{ErrorKind, MASK, Result};

/// Each but the first says why.
#[derive(Clone)]
pub enum Verdict {
    Undone,
    /// Later work is in the way, or the step failed. The journal keeps it, and it can be tried again.
    Left(String),
    /// It never had an undo.
    Impossible(String),
}

pub struct Step {
    pub actor: Actor,
    pub subject: String,
    pub verdict: Verdict,
}

/// What a preview takes to have been put back already.
#[derive(Default)]
pub struct Previewed {
    paths: HashSet<PathBuf>,
    attributes: HashMap<PathBuf, Node>,
    /// Each as its task and its subject.
    settings: Vec<(String, String)>,
    packages: BTreeSet<String>,
}

const CUT_SHORT: &str =
    "the run was cut short at this change, so it cannot be told from later work";
const CHANGED: &str = "it has been changed since, and is left alone";

impl Log {
    /// Those whose changes can be undone.
    pub fn actors(&self) -> impl Iterator<Item = &Actor> {
        self.entries
            .iter()
            .filter(|entry| entry.change.obstacle.is_none())
            .map(|entry| &entry.change.actor)
    }

    /// Tells `watch` of each step. With `check`, nothing changes. Only an interruption stops it.
    pub fn undo(&self, check: bool, watch: &mut dyn FnMut(Step)) -> Result<()> {
        let mut previewed = Previewed::default();
        let mut folders = HashMap::new();
        let mut finished = Vec::new();
        for entry in self.entries.iter().rev() {
            interrupt::check()?;
            let previewed = check.then_some(&mut previewed);
            let verdicts = Undoing {
                log: self,
                entry,
                copies: self.copies(),
                previewed,
                is_trial: false,
            }
            .verdicts()?;
            if !check
                && !verdicts
                    .iter()
                    .any(|(_, verdict)| matches!(verdict, Verdict::Left(_)))
            {
                if !self.note(&Line::Void(entry.change.id)) {
                    finished.push(entry.change.id);
                }
                folders.extend(
                    entry
                        .change
                        .snapshots
                        .iter()
                        .map(|snapshot| (snapshot.path.parent(), &snapshot.path)),
                );
            }
            for (subject, verdict) in verdicts {
                watch(entry.step(subject, verdict));
            }
        }
        for why in &self.damage {
            let verdict = Verdict::Left(why.clone());
            watch(Step {
                actor: Actor::default(),
                subject: self.path().display().to_string(),
                verdict,
            });
        }
        // The journal may go next, so the undo must outlast a loss of power. A folder may have gone with the undo.
        for path in folders.into_values() {
            let _ = own::sync_folder_of(path);
        }
        // The undo may have made the room that these lines lacked.
        for id in finished {
            self.note(&Line::Void(id));
        }
        Ok(())
    }

    /// Undoes one change, and notes nothing of it in the journal.
    pub(super) fn try_undo(&self, entry: &Entry) -> Result<Vec<Step>> {
        let verdicts = Undoing {
            log: self,
            entry,
            copies: self.copies(),
            previewed: None,
            is_trial: true,
        }
        .verdicts()?;
        Ok(verdicts
            .into_iter()
            .map(|(subject, verdict)| entry.step(subject, verdict))
            .collect())
    }
}

impl Entry {
    pub(super) fn subject(&self) -> String {
        match (&self.change.snapshots[..], self.change.subject.as_str()) {
            ([only], "") if only.part == Part::Attributes => {
                format!("the attributes of {}", only.path.display())
            }
            ([only], "") => only.path.display().to_string(),
            (_, subject) => subject.into(),
        }
    }

    fn step(&self, subject: String, verdict: Verdict) -> Step {
        let change = &self.change;
        let path = change
            .snapshots
            .first()
            .map(|snapshot| snapshot.path.to_string_lossy());
        let masked = |mut text: String| {
            for secret in [&change.subject, path.as_deref().unwrap_or_default()] {
                if change.actor.masks_path && !secret.is_empty() {
                    text = text.replace(secret, MASK);
                }
            }
            text
        };
        let verdict = match verdict {
            Verdict::Left(why) => Verdict::Left(masked(why)),
            verdict => verdict,
        };
        Step {
            actor: change.actor.clone(),
            subject: masked(subject),
            verdict,
        }
    }
}

/// What an undo must do about the thing that a change set.
enum Need {
    Nothing,
    /// Run the change's commands.
    Commands,
    /// Run this command, which was made for the thing as it is now.
    Rewrite(Command),
    Leave(&'static str),
}

/// The undo of one change.
struct Undoing<'a> {
    log: &'a Log,
    entry: &'a Entry,
    copies: Copies,
    /// `None` in a real undo.
    previewed: Option<&'a mut Previewed>,
    is_trial: bool,
}

impl Undoing<'_> {
    /// A verdict for each subject; none when there is nothing to undo. Only an interruption is an error.
    fn verdicts(mut self) -> Result<Vec<(String, Verdict)>> {
        match self.run() {
            Err(error) if !error.is(ErrorKind::Interrupted) => Ok(vec![(
                self.entry.subject(),
                Verdict::Left(error.to_string()),
            )]),
            verdicts => verdicts,
        }
    }

    fn run(&mut self) -> Result<Vec<(String, Verdict)>> {
        let change = &self.entry.change;
        let need = match (&change.obstacle, &change.thing) {
            (Some(obstacle), _) => {
                return Ok(vec![(
                    self.entry.subject(),
                    Verdict::Impossible(obstacle.clone()),
                )]);
            }
            (_, Some(Thing::Packages { manager, names })) => {
                return self.remove_packages(manager, names);
            }
            (_, Some(Thing::Setting { probes, before, .. })) => {
                self.judge_setting(probes, before)?
            }
            (_, Some(Thing::Listing { listing, before })) => self.judge_listing(listing, before)?,
            (_, None) => Need::Nothing,
        };
        Ok(self
            .reverse(need)?
            .map(|verdict| (self.entry.subject(), verdict))
            .into_iter()
            .collect())
    }

    fn reverse(&mut self, need: Need) -> Result<Option<Verdict>> {
        let Entry {
            change,
            made,
            is_half_undone,
        } = self.entry;
        if let Need::Leave(why) = need {
            return Ok(Some(Verdict::Left(why.into())));
        }
        let mut plans = Vec::new();
        for (index, snapshot) in change.snapshots.iter().enumerate() {
            if let Some(point) = snapshot.missing_volume() {
                return Ok(Some(Verdict::Left(format!(
                    "{} is not mounted",
                    point.display()
                ))));
            } else if self.previewed.is_none() && self.guards_later_files(snapshot)? {
                return Ok(Some(left_alone(snapshot, "has gained files")));
            }
            if self.previewed.is_none() && (made.is_none() || *is_half_undone) {
                snapshot.remove_leftover();
            }
            let after = made.as_ref().and_then(|made| made.paths.get(index));
            let plan = if self.is_previewed(snapshot)? {
                Plan::Restore
            } else {
                snapshot.plan(after, self.read(snapshot)?, *is_half_undone, &self.copies)?
            };
            match plan {
                Plan::Nothing => continue,
                Plan::Leave(what) => return Ok(Some(left_alone(snapshot, what))),
                _ => snapshot.verify(&self.copies)?,
            }
            plans.push((snapshot, plan));
        }
        if let Some(search) = change.owned_files.as_ref().map(StoredCommand::command)
            && self.previewed.is_none()
            && matches!(need, Need::Commands)
            && let Some(file) = self.run_one(search)?.out().lines().next()
        {
            return Ok(Some(Verdict::Left(format!(
                "it owns {file}, which the next account of its number would get"
            ))));
        }
        let owes_commands =
            change.thing.is_none() && !change.commands.is_empty() && *is_half_undone;
        if plans.is_empty() && matches!(need, Need::Nothing) && !owes_commands {
            return Ok(None);
        }
        if let Some(previewed) = &mut self.previewed {
            for (snapshot, plan) in plans {
                match plan {
                    Plan::Adjust(wanted, _) => {
                        _ = previewed.attributes.insert(snapshot.path.clone(), *wanted)
                    }
                    _ => _ = previewed.paths.insert(snapshot.path.clone()),
                }
            }
            if change.thing.is_some() {
                previewed
                    .settings
                    .push((change.actor.task.clone(), change.subject.clone()));
            }
            return Ok(Some(Verdict::Undone));
        }
        if !self.is_trial {
            self.log.note(&Line::Undoing(change.id));
        }
        // An account goes before its home does, and a firewall is reloaded after its files are back.
        match need {
            Need::Commands => self.run_all(&change.commands)?,
            Need::Rewrite(command) => self.run_all(&[command.into()])?,
            _ => {}
        }
        for (snapshot, plan) in &plans {
            snapshot.carry_out(plan, &self.copies)?;
        }
        forget_cached_state();
        if change.thing.is_none() {
            self.run_all(&change.commands)?;
        }
        for (snapshot, _) in plans
            .iter()
            .filter(|(_, plan)| matches!(plan, Plan::FillIn))
        {
            if node::fingerprint(&node::read(Host::local(), &snapshot.path, snapshot.part)?)
                != snapshot.mark
            {
                return Ok(Some(left_alone(
                    snapshot,
                    "has its missing files back; what has been changed",
                )));
            }
        }
        Ok(Some(Verdict::Undone))
    }

    fn judge_setting(&self, probes: &[Probe], before: &[String]) -> Result<Need> {
        let read = |probe: &Probe| probe.read(Host::local(), &|command| self.run_one(command));
        let now = probes.iter().map(read).collect::<Result<Vec<_>>>()?;
        let after = self
            .entry
            .made
            .as_ref()
            .map(|made| &made.readings)
            .filter(|after| !after.is_empty());
        let change = &self.entry.change;
        // A preview cannot read a setting as the steps before would have left it.
        let is_own_value = after.is_some_and(|after| after.first() == now.first());
        let mut previewed = self
            .previewed
            .iter()
            .flat_map(|previewed| &previewed.settings);
        let is_previewed = previewed.any(|(task, subject)| {
            subject.ends_with(&change.subject) || *task == change.actor.task && is_own_value
        });
        // The first probe reads the setting itself. The others only guard it.
        Ok(match after {
            Some(after) if after.first() == before.first() => Need::Nothing,
            _ if is_previewed => Need::Commands,
            _ if now.first() == before.first() => Need::Nothing,
            Some(after) if *after == now => Need::Commands,
            Some(_) => Need::Leave(CHANGED),
            // A thing with two states that is not as it was is as the run left it.
            None if matches!(probes, [only] if only.is_yes_or_no) => Need::Commands,
            None => Need::Leave(CUT_SHORT),
        })
    }

    fn judge_listing(&self, listing: &Listing, before: &str) -> Result<Need> {
        let before = hex::decode(before).unwrap_or_default();
        let now = listing.read(&|command| self.run_one(command))?;
        if now == before {
            return Ok(Need::Nothing);
        }
        let Some(edit) = self.entry.made.as_ref().and_then(|made| made.edit.as_ref()) else {
            return Ok(Need::Leave(CUT_SHORT));
        };
        Ok(match edit.take_back(&before, &now) {
            Some(wanted) if wanted == now => Need::Nothing,
            Some(wanted) => Need::Rewrite(listing.rewrite(&now, &wanted)),
            None => Need::Leave(CHANGED),
        })
    }

    fn remove_packages(
        &mut self,
        manager: &PackageManager,
        names: &[String],
    ) -> Result<Vec<(String, Verdict)>> {
        let mut verdicts = BTreeMap::new();
        let mut going = BTreeSet::new();
        for (name, stamp) in manager.stamps(Host::local(), names)? {
            let why = match self
                .entry
                .made
                .as_ref()
                .map(|made| made.packages.get(&name))
            {
                Some(Some(left)) if *left == stamp => {
                    going.insert(name);
                    continue;
                }
                Some(Some(_)) => "it has been upgraded, held or asked for since, and is left alone",
                // The run failed to install it, so it is somebody else's.
                Some(None) => continue,
                None => CUT_SHORT,
            };
            verdicts.insert(name, Verdict::Left(why.into()));
        }
        let gone = self
            .previewed
            .as_ref()
            .map(|previewed| previewed.packages.clone())
            .unwrap_or_default();
        for (name, by) in manager.needed(&going, &gone)? {
            going.remove(&name);
            verdicts.insert(
                name,
                Verdict::Left(format!("{by} needs it, so it is left alone")),
            );
        }
        let mut failure = None;
        match &mut self.previewed {
            Some(previewed) => previewed.packages.extend(going.iter().cloned()),
            None if going.is_empty() => {}
            None => failure = self.run_all(&[manager.removal(&going).into()]).err(),
        }
        let remaining = if failure.is_some() {
            manager.stamps(Host::local(), names)?
        } else {
            BTreeMap::new()
        };
        for name in going {
            let verdict = match &failure {
                Some(error) if remaining.contains_key(&name) => Verdict::Left(error.to_string()),
                _ => Verdict::Undone,
            };
            verdicts.insert(name, verdict);
        }
        Ok(verdicts
            .into_iter()
            .map(|(name, verdict)| (format!("the package {name}"), verdict))
            .collect())
    }

    /// Whether these are the attributes of a folder that the run made, and that will stay for the files in it.
    fn guards_later_files(&self, snapshot: &Snapshot) -> Result<bool> {
        if snapshot.part != Part::Attributes
            || !snapshot
                .nodes
                .iter()
                .any(|top| top.kind == FileKind::Directory)
        {
            return Ok(false);
        }
        let earlier = self
            .log
            .entries
            .iter()
            .take_while(|entry| entry.change.id < self.entry.change.id);
        let made: HashSet<&Path> = earlier
            .flat_map(|entry| &entry.change.snapshots)
            .filter(|other| other.was_absent() && other.path.starts_with(&snapshot.path))
            .map(|other| other.path.as_path())
            .collect();
        if !made.contains(&*snapshot.path) {
            return Ok(false);
        }
        Ok(Host::local()
            .list(&snapshot.path)?
            .iter()
            .any(|entry| !made.contains(&*snapshot.path.join(entry.path()))))
    }

    /// The nodes at the path, with the attributes that a preview has given it.
    fn read(&self, snapshot: &Snapshot) -> Result<Vec<Node>> {
        let mut nodes = node::read(Host::local(), &snapshot.path, snapshot.part)?;
        let previewed = self
            .previewed
            .as_ref()
            .and_then(|previewed| previewed.attributes.get(&snapshot.path));
        if let Some((top, previewed)) = nodes.first_mut().zip(previewed) {
            *top = Node {
                digest: top.digest.clone(),
                ..previewed.clone()
            };
        }
        Ok(nodes)
    }

    /// Whether a preview has already restored this path, or has emptied this new folder.
    fn is_previewed(&self, snapshot: &Snapshot) -> Result<bool> {
        let Some(previewed) = &self.previewed else {
            return Ok(false);
        };
        // A mount on a new folder hides it.
        if previewed
            .settings
            .iter()
            .any(|(_, subject)| subject.ends_with(&format!(" on {}", snapshot.path.display())))
        {
            return Ok(true);
        }
        let is_covered = |path: &Path| path.ancestors().any(|path| previewed.paths.contains(path));
        if is_covered(&snapshot.path) {
            return Ok(true);
        } else if !snapshot.was_absent() || !Host::local().is_dir(&snapshot.path) {
            return Ok(false);
        }
        // A new home has files that no step is about, beside those of the steps before.
        if self.entry.change.thing.is_some() {
            return Ok(previewed
                .paths
                .iter()
                .any(|path| path.starts_with(&snapshot.path)));
        }
        let inner = Host::local().list(&snapshot.path)?;
        Ok(!inner.is_empty()
            && inner
                .iter()
                .all(|entry| is_covered(&snapshot.path.join(entry.path()))))
    }

    fn run_all(&self, commands: &[StoredCommand]) -> Result<()> {
        for command in commands {
            let ran = self.run_one(command.command_on(Host::local()));
            forget_cached_state();
            ran?.checked()?;
        }
        Ok(())
    }

    /// A change that was made through `become_user` is undone as that user.
    fn run_one(&self, mut command: Command) -> Result<Output> {
        let host = Host::local();
        let uid = self.entry.change.uid;
        if uid != host.identity().uid {
            let user = host
                .user(&uid.to_string())?
                .map_or(format!("#{uid}"), |user| user.name);
            let switch = if host.identity().uid == 0 {
                &["runuser", "-u"][..]
            } else {
                &["sudo", "-n", "-u"]
            };
            command.argv.splice(
                ..0,
                [switch, &[&user, "--"]]
                    .concat()
                    .into_iter()
                    .map(Into::into),
            );
        }
        host.probe(command)
    }
}

fn left_alone(snapshot: &Snapshot, what: &str) -> Verdict {
    Verdict::Left(format!(
        "{} {what} since, and is left alone",
        snapshot.path.display()
    ))
}
