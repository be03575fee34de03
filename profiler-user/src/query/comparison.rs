//! How two sides are made comparable, and how much of a difference sampling alone explains.

use super::{Aggregate, Cost, Coverage};
use crate::model::EventKind;

/// Standard deviations. Twenty unchanged functions then pass together over 99 times in 100.
const DEVIATIONS: f64 = 3.5;
/// A thread's first and last sample can each fall either way.
const EDGE_SAMPLES: f64 = 2.0;
/// Less than this share of the total is the rounding of the base.
const ROUNDING: f64 = 1e-5;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Scale {
    /// To the same length of time, so that rates are compared
    Time,
    /// To the same total, so that shares are compared
    Total,
    /// Not at all, so that whole costs are compared
    None,
}

/// What the base is multiplied by, and why.
#[derive(Clone, Copy, PartialEq)]
pub enum Scaling {
    Asked(Scale),
    /// Both sides are whole runs of a command, and may have different numbers of them.
    ByRuns,
    /// In a comparison that was saved.
    AsSaved,
}

#[derive(Clone, Copy)]
pub struct Change {
    /// After scaling.
    pub base: i64,
    pub now: i64,
    pub is_beyond_noise: bool,
}

/// Judges the differences between two sides.
pub struct Judge<'a> {
    sides: [&'a Coverage; 2],
    factor: f64,
    /// By how much the difference of the totals is off, where that is known.
    error_of_totals: Option<f64>,
}

impl Change {
    pub fn growth(self) -> i64 {
        self.now.saturating_sub(self.base)
    }
}

pub fn scaled(base: i64, factor: f64) -> i64 {
    (base as f64 * factor).round() as i64
}

impl Aggregate {
    /// A side without a length, such as a heap profile, is not scaled by time.
    pub fn scaling(&self) -> (Scaling, f64) {
        let (current, none) = (&self.current, Coverage::default());
        let base = self.base.as_ref().unwrap_or(&none);
        let ratio = |ours: i64, theirs: i64| {
            if ours > 0 && theirs > 0 { ours as f64 / theirs as f64 } else { 1.0 }
        };
        match (self.options.scale, self.saved_factor, current.runs.zip(base.runs)) {
            (None, Some(factor), _) => (Scaling::AsSaved, factor),
            (None, _, Some((ours, theirs))) => {
                (Scaling::ByRuns, ratio(ours.count as i64, theirs.count as i64))
            }
            (None | Some(Scale::Time), ..) => {
                (Scaling::Asked(Scale::Time), ratio(current.covered(), base.covered()))
            }
            (Some(Scale::Total), ..) => {
                (Scaling::Asked(Scale::Total), ratio(current.total, base.total))
            }
            (Some(Scale::None), ..) => (Scaling::Asked(Scale::None), 1.0),
        }
    }

    pub fn base_factor(&self) -> f64 {
        self.scaling().1
    }

    pub fn judge(&self) -> Option<Judge<'_>> {
        let (sides, factor) = ([&self.current, self.base.as_ref()?], self.base_factor());
        let mut judge = Judge { sides, factor, error_of_totals: None };
        // A busy thread's total is almost exact, and that of many brief ones is not. Its own clock tells.
        let error = |side: &Coverage| Some(side.sampled() - side.runs?.cpu_time as f64);
        if self.measure() == EventKind::Cpu.into()
            && let [Some(ours), Some(theirs)] = sides.map(error)
        {
            // The clock lacks the descendants that the command did not wait for.
            let most = judge.deviation(sides.map(Coverage::sampled)) * DEVIATIONS;
            judge.error_of_totals = Some((ours - factor * theirs).abs().min(most));
        }
        Some(judge)
    }

    /// The functions, and as `None` the total, that grew by more than this share of the base's total
    /// and by more than noise. The largest comes first.
    pub fn regressions(&self, share: f64) -> Vec<(Option<u32>, Change)> {
        let Some((judge, totals)) = self.judge().zip(self.totals.as_ref()) else {
            return Vec::new();
        };
        let whole = judge.change(judge.sides.map(|side| side.total));
        let is_over =
            |it: &Change| it.is_beyond_noise && it.growth() as f64 > share * whole.base as f64;
        let mut functions: Vec<_> = totals
            .functions()
            .into_iter()
            .map(|(frame, costs)| (frame, judge.changes(costs)))
            .collect();
        functions.sort_by_key(|&(frame, changes)| {
            (std::cmp::Reverse(changes.map(Change::growth)), frame)
        });
        let functions = functions
            .into_iter()
            .filter_map(|(frame, changes)| Some((Some(frame), changes.into_iter().find(is_over)?)));
        Some((None, whole)).filter(|it| is_over(&it.1)).into_iter().chain(functions).collect()
    }
}

impl Judge<'_> {
    /// Of a function's self value, and of its total.
    pub fn changes(&self, costs: [Cost; 2]) -> [Change; 2] {
        [costs.map(|cost| cost.own), costs.map(|cost| cost.total)].map(|it| self.change(it))
    }

    /// The values are by side.
    pub fn change(&self, values @ [now, base]: [i64; 2]) -> Change {
        let parts = values.map(|value| (value as f64).abs());
        let share = |side: usize| (parts[side] / self.sides[side].sampled().max(1.0)).min(1.0);
        let noise = match self.error_of_totals {
            // With the totals known, only how the samples fell among the functions is chance.
            Some(error) => {
                let random = self.deviation([0, 1].map(|side| parts[side] * (1.0 - share(side))));
                let edges = EDGE_SAMPLES * self.sides[0].sample_weight();
                DEVIATIONS * random + share(0).max(share(1)) * error + edges
            }
            None => DEVIATIONS * self.deviation(parts),
        };
        let mut change = Change { base: scaled(base, self.factor), now, is_beyond_noise: false };
        let growth = (change.growth() as f64).abs();
        if growth <= ROUNDING * self.sides[0].total as f64 {
            change.base = now;
        } else {
            change.is_beyond_noise = growth > noise;
        }
        change
    }

    /// Of the difference, if each side's part is a count of independent samples.
    fn deviation(&self, parts: [f64; 2]) -> f64 {
        let variance = |side: usize| parts[side] * self.sides[side].sample_weight();
        (variance(0) + self.factor.powi(2) * variance(1)).sqrt()
    }
}
