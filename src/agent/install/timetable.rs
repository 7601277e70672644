//! The times of day at which a node runs. Each node has its own, so that a fleet's pulls are spread evenly.

use std::collections::BTreeMap;
use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::value::Result;

const DAY: u64 = 86_400;

pub struct Timetable {
    /// In seconds, as is the offset.
    pub every: u64,
    offset: u64,
}

impl Timetable {
    pub fn new(every: Duration, seed: &str) -> Result<Timetable> {
        let every = every.as_secs();
        if !(1..=DAY).contains(&every) || (every > 60 && !every.is_multiple_of(60)) {
            return Err(super::usage(
                "--every must be at most 24h, and whole minutes if it is over one",
            )
            .hint("try --every 30m"));
        }
        let hash = Sha256::digest(seed)
            .iter()
            .take(8)
            .fold(0, |all, &byte| all << 8 | u64::from(byte));
        Ok(Timetable {
            every,
            offset: hash % every,
        })
    }

    /// The second of the minute.
    pub fn second(&self) -> u64 {
        self.offset % 60
    }

    /// Lists of hours, each with its list of minutes. An interval that does not divide the day has one shorter gap,
    /// and no longer one.
    pub fn rows(&self) -> Vec<(String, String)> {
        let mut minutes_by_hour = BTreeMap::<u64, Vec<u64>>::new();
        for time in (0..DAY)
            .step_by(self.every.max(60) as usize)
            .map(|time| (time + self.offset) % DAY)
        {
            minutes_by_hour
                .entry(time / 3600)
                .or_default()
                .push(time / 60 % 60);
        }
        let mut hours_by_minutes = BTreeMap::<Vec<u64>, Vec<u64>>::new();
        for (hour, mut minutes) in minutes_by_hour {
            minutes.sort_unstable();
            hours_by_minutes.entry(minutes).or_default().push(hour);
        }
        let list = |numbers: &[u64], all: usize| {
            if numbers.len() == all {
                "*".into()
            } else {
                numbers
                    .iter()
                    .map(u64::to_string)
                    .collect::<Vec<_>>()
                    .join(",")
            }
        };
        hours_by_minutes
            .iter()
            .map(|(minutes, hours)| (list(hours, 24), list(minutes, 60)))
            .collect()
    }
}
