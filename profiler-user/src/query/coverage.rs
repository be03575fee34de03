//! How much one side of a query covers.

use std::ops::Range;

use rangemap::RangeSet;

use super::Shown;
use crate::profile::{LOST, Measure, Parsed, Runs, TRUNCATED};

/// In nanoseconds. Between two windows the wall clock may be adjusted by less.
const SHORTEST_GAP: i64 = 50_000_000;
const MOST_GAPS: usize = 400;

#[derive(Clone, Default)]
pub struct Coverage {
    /// Profiles that were found, and the time that they span, whether selected or not.
    pub listed: usize,
    pub available: Option<Range<i64>>,
    pub profiles: usize,
    /// Windows in which the event was not recorded. Nothing else here counts them.
    pub without_event: usize,
    pub total: i64,
    /// The parts of the total in lost and in truncated stacks.
    pub lost: i64,
    pub truncated: i64,
    /// Left out by the conditions, and the part of that whose labels were lost with its samples.
    pub filtered: i64,
    pub filtered_lost: i64,
    /// Windows that both sides selected, and that went to the other one.
    pub yielded: usize,
    /// Present if every profile is of whole runs of a command.
    pub runs: Option<Runs>,
    /// The sum of each value times what one sample of it weighs.
    weighed: f64,
    time: Covered,
}

/// The time during which some profile was being taken.
#[derive(Clone, Default)]
pub(super) struct Covered {
    /// A set, so that hosts which ran side by side count their time once.
    spans: RangeSet<i64>,
    /// The length of the profiles that do not say when they were taken.
    undated: i64,
}

impl Coverage {
    pub(super) fn note_available(&mut self, span: &Range<i64>) {
        let known = self.available.as_ref().unwrap_or(span);
        self.available = Some(known.start.min(span.start)..known.end.max(span.end));
    }

    pub(super) fn add(&mut self, profile: &Parsed, samples: &[Shown], measure: &Measure) {
        let earlier = if self.profiles == 0 { Some(Runs::default()) } else { self.runs };
        self.runs = Runs::sum(earlier, Runs::of(profile));
        self.profiles += profile.count();
        let weight = match profile.period_measure == *measure {
            true => profile.period.unsigned_abs(),
            false => samples.iter().map(|it| it.value.unsigned_abs()).fold(0, common_divisor),
        };
        for &Shown { sample, value, .. } in samples {
            self.total = self.total.saturating_add(value);
            self.weighed += value as f64 * weight as f64;
            match profile.marker(sample) {
                Some(LOST) => self.lost = self.lost.saturating_add(value),
                Some(TRUNCATED) => self.truncated = self.truncated.saturating_add(value),
                _ => {}
            }
        }
        self.time.add(profile);
    }

    /// The total before any filter.
    pub fn sampled(&self) -> f64 {
        self.total as f64 + self.filtered as f64
    }

    /// What one sample stands for. Waits and memory have no such figure, and give next to nothing.
    pub fn sample_weight(&self) -> f64 {
        (self.weighed / (self.total as f64).max(1.0)).max(0.0)
    }

    /// From the first start to the last end.
    pub fn span(&self) -> Option<Range<i64>> {
        Some(self.time.spans.first()?.start..self.time.spans.last()?.end)
    }

    /// The longest stretches between the profiles.
    pub fn gaps(&self) -> Vec<Range<i64>> {
        let mut gaps: Vec<_> = self.time.spans.gaps(&self.span().unwrap_or_default()).collect();
        gaps.retain(|gap| gap.end - gap.start >= SHORTEST_GAP);
        gaps.sort_by_key(|gap| gap.start - gap.end);
        gaps.truncate(MOST_GAPS);
        gaps
    }

    /// Nanoseconds during which some profile was being taken.
    pub fn covered(&self) -> i64 {
        self.time.nanoseconds()
    }
}

fn common_divisor(one: u64, other: u64) -> u64 {
    if other == 0 { one } else { common_divisor(other, one % other) }
}

impl Covered {
    pub fn add(&mut self, profile: &Parsed) {
        for span in profile.spans() {
            if span.start == 0 {
                self.undated = self.undated.saturating_add(span.end);
            } else if !span.is_empty() {
                self.spans.insert(span);
            }
        }
    }

    pub fn nanoseconds(&self) -> i64 {
        self.spans.iter().map(|span| span.end - span.start).fold(self.undated, i64::saturating_add)
    }
}
