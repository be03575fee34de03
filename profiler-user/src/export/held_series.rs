//! Series that failed when sent alone. They wait by themselves, so that the others go on.
//!
//! No answer says whether a rate limit or an error is about one series or about the whole server.
//! A series is singled out once it fails again although the server took something else meanwhile.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::pause;
use super::response::{ResponseClass, StuckReason};
use super::selection::SeriesLabels;

/// After so many unclear answers, each following a success of others, the profile is to blame.
const MOST_STRIKES: u32 = 5;
/// A lone series has no others to be compared with. So many tries take over ten minutes.
const MOST_UNCLEAR_ANSWERS: u32 = 24;

#[derive(Default)]
pub struct HeldSeries {
    series: BTreeMap<SeriesLabels, Backoff>,
    /// Requests that the server has taken.
    successes: u64,
}

struct Backoff {
    class: ResponseClass,
    failures: u32,
    /// Failures that followed a success of others.
    strikes: u32,
    successes_at_last_try: u64,
    last_try: Instant,
    pause: Duration,
    /// No other series is waiting, so this one need not wait for a success of others.
    has_turn: bool,
}

/// Who takes the blame for a failure.
#[derive(Debug, PartialEq, Eq)]
pub enum Blame {
    /// Nothing shows that the series is at fault, so the whole destination pauses.
    Server,
    /// Only this series pauses.
    Series { is_news: bool },
    /// What was sent is given up.
    Profile,
}

impl HeldSeries {
    pub fn failed(&mut self, labels: &SeriesLabels, class: ResponseClass, now: Instant) -> Blame {
        let earlier = self.series.remove(labels);
        let earlier =
            earlier.filter(|backoff| backoff.class.stuck_reason() == class.stuck_reason());
        let (failures, earlier_strikes, is_strike) = earlier.map_or((1, 0, false), |backoff| {
            let is_strike = self.successes > backoff.successes_at_last_try;
            (backoff.failures.saturating_add(1), backoff.strikes, is_strike)
        });
        let strikes = earlier_strikes.saturating_add(is_strike.into());
        let fails_alone = self.series.is_empty() && failures >= MOST_UNCLEAR_ANSWERS;
        if class == ResponseClass::Unclear && (strikes >= MOST_STRIKES || fails_alone) {
            return Blame::Profile;
        }
        let (blame, pause) = match strikes {
            0 => (Blame::Server, Duration::ZERO),
            _ => (
                Blame::Series { is_news: earlier_strikes == 0 },
                pause::after(failures - 1, class.asked()),
            ),
        };
        let backoff = Backoff {
            class,
            failures,
            strikes,
            successes_at_last_try: self.successes,
            last_try: now,
            pause,
            has_turn: false,
        };
        self.series.insert(labels.clone(), backoff);
        blame
    }

    /// In a row, and for one reason.
    pub fn failures(&self, labels: &SeriesLabels) -> u32 {
        self.series.get(labels).map_or(0, |backoff| backoff.failures)
    }

    pub fn count_success(&mut self) {
        self.successes += 1;
    }

    pub fn release(&mut self, labels: &SeriesLabels) {
        self.series.remove(labels);
    }

    pub fn retain(&mut self, is_owed: impl Fn(&SeriesLabels) -> bool) {
        self.series.retain(|labels, _| is_owed(labels));
    }

    pub fn contains(&self, labels: &SeriesLabels) -> bool {
        self.series.contains_key(labels)
    }

    /// Whether a series may be sent. One that is held lets the others show first that the server
    /// works, or it would take every try for itself.
    pub fn allows(&self, labels: &SeriesLabels, now: Instant) -> bool {
        self.series.get(labels).is_none_or(|backoff| {
            backoff.has_turn
                || (backoff.due() <= now && self.successes > backoff.successes_at_last_try)
        })
    }

    /// Allows the series that has been due for longest, and names it.
    pub fn give_turn(&mut self, now: Instant) -> Option<&SeriesLabels> {
        let due = self.series.iter_mut().filter(|(_, backoff)| backoff.due() <= now);
        let (labels, backoff) = due.min_by_key(|(_, backoff)| backoff.due())?;
        backoff.has_turn = true;
        Some(labels)
    }

    /// For the last round, leaves only the pauses that the server asked for.
    pub fn hurry(&mut self) {
        for backoff in self.series.values_mut() {
            backoff.pause = backoff.pause.min(backoff.class.asked());
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.series.values().map(Backoff::due).min()
    }

    pub fn count(&self) -> usize {
        self.series.len()
    }

    pub fn stuck_reason(&self) -> Option<StuckReason> {
        self.series.values().max_by_key(|backoff| backoff.last_try)?.class.stuck_reason()
    }
}

impl Backoff {
    fn due(&self) -> Instant {
        self.last_try + self.pause
    }
}
