//! apt's lists of what its sources offer.

use std::time::Duration;

use crate::builtin::packages::locks;
use crate::change::Steps;
use crate::module::prelude::*;
use crate::system::Time;

params! {
    struct Retries<'a> {
        /// How often to try fetching the lists.
        update_cache_retries: i64 = "5",
        /// The most seconds between two tries.
        update_cache_retry_max_delay: i64 = "12",
    }
}

/// A source that cannot be reached is an error, and it is haler that tries again.
const UPDATE: [&str; 7] = [
    "apt-get",
    "-q",
    "-o",
    "APT::Update::Error-Mode=any",
    "-o",
    "Acquire::Retries=0",
    "update",
];

pub fn updated_at(host: &Host) -> Time {
    let marks = [
        "/var/lib/apt/periodic/update-success-stamp",
        "/var/lib/apt/lists",
    ];
    marks
        .iter()
        .find_map(|mark| host.stat(mark).ok()?)
        .map(|stat| stat.modified)
        .unwrap_or_default()
}

/// The lists are owed from the moment that a source is added, or that a fetch begins: their time does not tell.
pub fn steps<'a>(cx: &Context<'a>) -> Steps<'a> {
    cx.gate.steps("apt's lists")
}

/// In seconds.
pub fn age(host: &Host) -> i64 {
    (Time::now().seconds - updated_at(host).seconds).max(0)
}

/// Whether the lists are new now. `patience` is how many seconds to wait for apt's lock.
pub(crate) fn update(retries: &Retries, patience: i64, cx: &Context) -> Result<bool> {
    let before = updated_at(cx.host);
    let fetch = |mutator: &Mutator| {
        let mut attempt = 1;
        loop {
            locks::wait(cx, &["/var/lib/apt/lists/lock"], patience)?;
            match mutator.run(Command::of(UPDATE).untranslated())?.checked() {
                Err(_) if attempt < retries.update_cache_retries && cx.host.identity().uid == 0 => {
                    let delay =
                        (1 << (attempt - 1).min(20)).min(retries.update_cache_retry_max_delay);
                    cx.host.sleep(Duration::from_secs(delay.max(0) as u64))?;
                    attempt += 1;
                }
                fetched => {
                    return fetched.map_err(|error| error.context("Failed to update apt cache"));
                }
            }
        }
    };
    let steps = steps(cx);
    steps.begin()?;
    let fetched = cx.gate.perform("apt-get update", Undo::Needless, fetch)?;
    steps.finish()?;
    Ok(fetched.is_none() || updated_at(cx.host) != before)
}
