//! Accounts for one destination: counts each window once, and logs each trouble once.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::SharedStats;

/// More windows than a week has at the usual interval.
const MOST_WINDOWS: usize = 1 << 17;

/// A window has the worst outcome of its parts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// It had no sample for this destination.
    Empty,
    Sent,
    Refused,
    Expired,
}

pub struct Reporter {
    name: String,
    stats: SharedStats,
    /// Windows that are begun and not yet counted.
    open: BTreeMap<u64, Outcome>,
    /// The trouble that was last logged, so that a long outage is logged once.
    trouble: Option<String>,
}

impl Reporter {
    /// `resumed` are the windows that an earlier run began and did not finish.
    pub fn new(name: String, stats: SharedStats, resumed: RangeInclusive<u64>) -> Self {
        let mut reporter = Self { name, stats, open: BTreeMap::new(), trouble: None };
        reporter.begin(resumed);
        reporter
    }

    pub fn begin(&mut self, windows: RangeInclusive<u64>) {
        self.open.extend(windows.take(MOST_WINDOWS).map(|window| (window, Outcome::Empty)));
    }

    pub fn note_part(&mut self, windows: RangeInclusive<u64>, outcome: Outcome) {
        self.open.range_mut(windows).for_each(|(_, worst)| *worst = outcome.max(*worst));
    }

    /// Counts those of `windows` that are still open. `rest` is the outcome of what they still had.
    pub fn close(&mut self, windows: RangeInclusive<u64>, rest: Outcome) {
        for (_, outcome) in self.open.extract_if(windows, |_, _| true) {
            match outcome.max(rest) {
                Outcome::Sent => self.stats.lock().sent += 1,
                Outcome::Refused => self.stats.lock().refused += 1,
                Outcome::Expired => self.stats.lock().expired += 1,
                Outcome::Empty => {}
            }
        }
    }

    /// Logs a message unless it repeats the last. Only their beginnings are compared, since a
    /// server's words often end in a time or an id.
    pub fn complain(&mut self, message: &str) {
        const COMPARED: usize = 56;
        let trouble = Some(message.chars().take(COMPARED).collect());
        if self.trouble != trouble {
            log::warn!("{}: {message}", self.name);
            self.trouble = trouble;
        }
    }

    pub fn all_is_well(&mut self) {
        if self.trouble.take().is_some() {
            log::info!("{}: sending again", self.name);
        }
    }
}
