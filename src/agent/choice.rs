//! Which revision a pull runs, and what the pull then comes to. It is a state machine, and does no I/O.
//!
//! ```text
//! Fetch ── fetched ──────> Run(asked) ── ran ──────────────────────> Stop
//!   │ ^        │ held          │ │ unsigned, in a range: Fetch again, without that tag
//!   │ └────────│───────────────┘ │ not loaded       │ cut the lifeline
//!   │ failed   v                 v                  v
//!   └──────> Run(stand-in) <─────┴──────────────────┘ ── ran, or not loaded ──> Stop
//! ```

use super::{Hold, Outcome};
use crate::report::exit;
use crate::source::Revision;

/// What a pull, or one step of it, comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ending(pub Outcome, pub u8);

/// What the node remembers, as far as the choice depends on it.
#[derive(Default)]
pub struct Known {
    /// The last revision of the same ref that succeeded, or else the last that was accepted.
    pub fallback: Option<Revision>,
    /// The same, of any ref.
    pub fallback_of_any_ref: Option<Revision>,
    pub hold: Option<Hold>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Asked,
    /// What was asked for could not be fetched or loaded.
    Fallback,
    /// What was asked for is held back.
    Predecessor,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// A range leaves out these tags.
    Fetch(Vec<String>),
    Run(Revision, Role),
    Stop(Ending),
}

pub enum Event {
    Fetched(Revision),
    NotFetched(Ending),
    /// Its signature does not verify.
    Unsigned(Ending),
    /// Anything else went wrong before its first task.
    NotLoaded(Ending),
    Ran(Ending),
    /// The run cut the node off from its source, and has been undone.
    Severed,
}

#[derive(Default)]
pub struct Choice {
    /// `--checkout` is a range of tags.
    is_range: bool,
    /// `--force`: a failed fetch is not held against the pull.
    is_forced: bool,
    unsigned_tags: Vec<String>,
    /// The first thing that went wrong. The pull ends with it, even if another revision converges.
    setback: Option<Ending>,
    /// The commit that was asked for and did not run.
    pub rejected: Option<String>,
}

const SEVERED: Ending = Ending(Outcome::Severed, exit::SEVERED);
const FAILED: Ending = Ending(Outcome::Failed, exit::FAILED);

impl Choice {
    pub fn new(is_range: bool, is_forced: bool) -> Choice {
        Choice {
            is_range,
            is_forced,
            ..Choice::default()
        }
    }

    /// `event` is what came of `step`.
    pub fn next(&mut self, step: &Step, event: Event, known: &Known) -> Step {
        let (revision, role) = match step {
            Step::Run(revision, role) => (Some(revision), *role),
            _ => (None, Role::Asked),
        };
        match event {
            Event::Fetched(revision) => match known
                .hold
                .as_ref()
                .filter(|hold| hold.keeps_back(&revision.commit))
            {
                Some(hold) => self.stay_back(&revision, hold, known),
                None => Step::Run(revision, Role::Asked),
            },
            Event::NotFetched(ending) if ending.0 == Outcome::Interrupted => Step::Stop(ending),
            Event::NotFetched(ending) if self.is_forced && self.setback.is_none() => {
                match &known.fallback_of_any_ref {
                    Some(fallback) => Step::Run(fallback.clone(), Role::Fallback),
                    None => Step::Stop(ending),
                }
            }
            Event::NotFetched(ending) => self.fall_back(ending, None, known),
            Event::NotLoaded(ending) if ending.0 == Outcome::Interrupted => Step::Stop(ending),
            Event::Unsigned(ending) | Event::NotLoaded(ending) if role != Role::Asked => {
                Step::Stop(if ending.0 == Outcome::Refused {
                    ending
                } else {
                    FAILED
                })
            }
            Event::Unsigned(ending) if self.is_range => {
                self.reject(ending, revision);
                self.unsigned_tags
                    .extend(revision.and_then(Revision::tag).map(String::from));
                Step::Fetch(self.unsigned_tags.clone())
            }
            Event::Unsigned(ending) | Event::NotLoaded(ending) => {
                self.fall_back(ending, revision, known)
            }
            Event::Severed => match revision.zip(known.hold.as_ref()) {
                Some((revision, hold))
                    if role == Role::Asked && hold.keeps_back(&revision.commit) =>
                {
                    self.stay_back(revision, hold, known)
                }
                _ => Step::Stop(SEVERED),
            },
            Event::Ran(ending) => Step::Stop(self.conclude(ending, role)),
        }
    }

    fn reject(&mut self, ending: Ending, revision: Option<&Revision>) {
        self.setback.get_or_insert(ending);
        self.rejected = self
            .rejected
            .take()
            .or(revision.map(|revision| revision.commit.clone()));
    }

    fn fall_back(&mut self, ending: Ending, rejected: Option<&Revision>, known: &Known) -> Step {
        self.reject(ending, rejected);
        match known
            .fallback
            .as_ref()
            .filter(|fallback| Some(*fallback) != rejected)
        {
            Some(fallback) => Step::Run(fallback.clone(), Role::Fallback),
            None => Step::Stop(self.setback.unwrap_or(ending)),
        }
    }

    fn stay_back(&mut self, held: &Revision, hold: &Hold, known: &Known) -> Step {
        self.rejected.get_or_insert(held.commit.clone());
        if !hold.suspects.is_empty() {
            self.setback.get_or_insert(SEVERED);
        }
        let fallback = known
            .fallback
            .as_ref()
            .or(known.fallback_of_any_ref.as_ref());
        match fallback.filter(|fallback| !hold.commits.contains(&fallback.commit)) {
            Some(predecessor) => Step::Run(predecessor.clone(), Role::Predecessor),
            // Nothing stands in for the commit, so its failure is still the state of the node.
            None if hold.failures > 0 => {
                Step::Stop(self.setback.unwrap_or(Ending(Outcome::Held, exit::FAILED)))
            }
            None => Step::Stop(self.setback.unwrap_or(Ending(Outcome::Held, exit::OK))),
        }
    }

    fn conclude(&self, ran: Ending, role: Role) -> Ending {
        use Outcome::{Checked, Converged, Held, Interrupted, NotIdempotent, Rebooting, Unchanged};
        match (self.setback, ran.0) {
            (_, Interrupted) => ran,
            (Some(setback), Converged | Checked | Unchanged | Rebooting | NotIdempotent) => setback,
            (Some(_), _) => FAILED,
            (None, Converged | Unchanged) if role == Role::Predecessor => Ending(Held, exit::OK),
            (None, _) => ran,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONVERGED: Ending = Ending(Outcome::Converged, 0);
    const INVALID: Ending = Ending(Outcome::Invalid, 4);
    const AWAY: Ending = Ending(Outcome::NotFetched, 10);
    const REFUSED: Ending = Ending(Outcome::Refused, 11);
    const INTERRUPTED: Ending = Ending(Outcome::Interrupted, 13);

    fn tag(name: &str) -> Revision {
        Revision {
            name: Some(format!("refs/tags/{name}")),
            commit: name.into(),
            ..Revision::default()
        }
    }

    fn knows_v1(hold: Option<Hold>) -> Known {
        Known {
            fallback: Some(tag("v1")),
            fallback_of_any_ref: Some(tag("v1")),
            hold,
        }
    }

    /// The revisions that were tried, and the ending.
    fn play(mut choice: Choice, known: &Known, events: Vec<Event>) -> (String, Ending) {
        let mut step = Step::Fetch(Vec::new());
        let mut tried = Vec::new();
        for event in events {
            step = choice.next(&step, event, known);
            match &step {
                Step::Run(revision, _) => tried.push(revision.commit.clone()),
                Step::Fetch(without) => tried.push(format!("-{}", without.concat())),
                Step::Stop(_) => {}
            }
        }
        let Step::Stop(ending) = step else {
            panic!("it has not stopped: {step:?}")
        };
        (tried.join(" "), ending)
    }

    #[test]
    fn a_failure_before_the_first_task_falls_back_and_still_shows() {
        use Event::{Fetched, NotFetched, NotLoaded, Ran, Unsigned};
        let missing_role = Ending(Outcome::Failed, 1);
        for (events, tried, ending) in [
            (vec![Fetched(tag("v2")), Ran(CONVERGED)], "v2", CONVERGED),
            (vec![Fetched(tag("v2")), Ran(FAILED)], "v2", FAILED),
            (vec![NotFetched(AWAY), Ran(CONVERGED)], "v1", AWAY),
            (vec![NotFetched(AWAY), Ran(INTERRUPTED)], "v1", INTERRUPTED),
            (vec![NotFetched(INTERRUPTED)], "", INTERRUPTED),
            (
                vec![Fetched(tag("v2")), NotLoaded(missing_role), Ran(CONVERGED)],
                "v2 v1",
                missing_role,
            ),
            (
                vec![Fetched(tag("v2")), Unsigned(REFUSED), Ran(CONVERGED)],
                "v2 v1",
                REFUSED,
            ),
            (
                vec![Fetched(tag("v2")), NotLoaded(INVALID), Ran(FAILED)],
                "v2 v1",
                FAILED,
            ),
            (
                vec![Fetched(tag("v2")), NotLoaded(INVALID), NotLoaded(INVALID)],
                "v2 v1",
                FAILED,
            ),
            (
                vec![Fetched(tag("v2")), NotLoaded(INVALID), Unsigned(REFUSED)],
                "v2 v1",
                REFUSED,
            ),
            (vec![Fetched(tag("v1")), NotLoaded(INVALID)], "v1", INVALID),
        ] {
            assert_eq!(
                play(Choice::default(), &knows_v1(None), events),
                (tried.into(), ending)
            );
        }
        assert_eq!(
            play(Choice::default(), &Known::default(), vec![NotFetched(AWAY)]),
            ("".into(), AWAY)
        );
        let forced = play(
            Choice::new(false, true),
            &knows_v1(None),
            vec![NotFetched(AWAY), Ran(CONVERGED)],
        );
        assert_eq!(forced, ("v1".into(), CONVERGED));
    }

    #[test]
    fn a_range_takes_the_highest_tag_that_verifies_and_reports_the_refusal() {
        use Event::{Fetched, NotFetched, Ran, Unsigned};
        let events = vec![
            Fetched(tag("v9")),
            Unsigned(REFUSED),
            Fetched(tag("v8")),
            Unsigned(REFUSED),
            Fetched(tag("v2")),
            Ran(CONVERGED),
        ];
        assert_eq!(
            play(Choice::new(true, false), &knows_v1(None), events),
            ("v9 -v9 v8 -v9v8 v2".into(), REFUSED)
        );
        let none_left = vec![
            Fetched(tag("v9")),
            Unsigned(REFUSED),
            NotFetched(AWAY),
            Ran(CONVERGED),
        ];
        assert_eq!(
            play(Choice::new(true, true), &knows_v1(None), none_left),
            ("v9 -v9 v1".into(), REFUSED)
        );
    }

    #[test]
    fn a_held_commit_gives_way_to_the_one_before() {
        use Event::{Fetched, Ran};
        let rolled_back = Hold {
            commits: vec!["v2".into()],
            ..Hold::default()
        };
        let severing = Hold {
            suspects: vec!["a task".into()],
            ..rolled_back.clone()
        };
        let due_again = Hold {
            failures: 1,
            ..rolled_back.clone()
        };
        for (hold, fetched, tried, ending) in [
            (&rolled_back, "v2", "v1", Ending(Outcome::Held, 0)),
            (&severing, "v2", "v1", SEVERED),
            (&severing, "v3", "v3", CONVERGED),
            (&due_again, "v2", "v2", CONVERGED),
        ] {
            let events = vec![Fetched(tag(fetched)), Ran(CONVERGED)];
            assert_eq!(
                play(Choice::default(), &knows_v1(Some(hold.clone())), events),
                (tried.into(), ending)
            );
        }
    }

    #[test]
    fn a_release_that_cuts_the_lifeline_gives_way_at_once_and_a_correction_does_not() {
        let hold = Hold {
            commits: vec!["v2".into()],
            suspects: vec!["a task".into()],
            ..Hold::default()
        };
        let running = Step::Run(tag("v2"), Role::Asked);
        let next = |known| Choice::default().next(&running, Event::Severed, &known);
        assert_eq!(
            next(knows_v1(Some(hold))),
            Step::Run(tag("v1"), Role::Predecessor)
        );
        assert_eq!(next(knows_v1(None)), Step::Stop(SEVERED));
    }
}
