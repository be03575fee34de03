//! How two sides are made comparable, and how much of a difference sampling alone explains.

use serde::{Deserialize, Serialize};

use super::{Aggregate, Cost, Coverage, Lifetimes};
use crate::model::EventKind;

/// Standard deviations. Twenty unchanged functions then pass together over 99 times in 100.
const DEVIATIONS: f64 = 3.5;
/// A thread's first and last sample can each fall either way.
const EDGE_SAMPLES: f64 = 2.0;
/// Less than this share of a value is the rounding of the base.
const ROUNDING: f64 = 1e-4;

/// What has this share of both sides is nearly the total itself.
const NEARLY_ALL: f64 = 0.8;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
pub enum Scale {
    /// To the same length of time, so that rates are compared
    Time,
    /// To the time that the processes lived, so that the rates of one process are compared
    Processes,
    /// To the same total, so that shares are compared
    Total,
    /// Not at all, so that whole costs are compared
    None,
}

/// Why the base is multiplied by its factor.
#[derive(Clone, PartialEq)]
pub enum Scaling {
    Time,
    Processes(Lifetimes),
    Total,
    None,
    /// Both sides are whole runs of a command, and may have different numbers of them.
    Runs,
    /// In a comparison that was saved.
    AsSaved,
}

/// In the order in which they are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Grew,
    Shrank,
    Noise,
    Same,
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

    pub fn verdict(self) -> Verdict {
        match self.growth() {
            0 => Verdict::Same,
            _ if !self.is_beyond_noise => Verdict::Noise,
            1.. => Verdict::Grew,
            _ => Verdict::Shrank,
        }
    }
}

pub fn scaled(base: i64, factor: f64) -> i64 {
    (base as f64 * factor).round() as i64
}

impl Aggregate {
    /// It holds from the last profile on.
    pub fn scaling(&self) -> &(Scaling, f64) {
        self.scaling.get_or_init(|| match &self.base {
            Some(base) => self.scaling_of(base),
            None => (Scaling::None, 1.0),
        })
    }

    /// A side without a length, such as a heap profile, is not scaled by time.
    fn scaling_of(&self, base: &Coverage) -> (Scaling, f64) {
        let (current, survey) = (&self.current, &self.survey);
        let by = |scaling, ours: i64, theirs: i64| match ours > 0 && theirs > 0 {
            true => (scaling, ours as f64 / theirs as f64),
            false => (Scaling::None, 1.0),
        };
        let by_time = || by(Scaling::Time, current.covered(), base.covered());
        let (ours, theirs) = (&current.processes, &base.processes);
        let lifetimes = || {
            Lifetimes::of(
                [ours, theirs],
                self.choice.events().contains(&EventKind::Cpu.info().flag),
            )
        };
        let by_processes = |(lifetimes, factor)| (Scaling::Processes(lifetimes), factor);
        match (self.options.scale, survey.saved_factor) {
            (Some(Scale::Time), _) => by_time(),
            (Some(Scale::Processes), _) => lifetimes().map_or_else(by_time, by_processes),
            (Some(Scale::Total), _) => by(Scaling::Total, current.total, base.total),
            (Some(Scale::None), _) => (Scaling::None, 1.0),
            (None, Some(factor)) => (Scaling::AsSaved, factor),
            (None, None) => {
                let runs = current.runs.zip(base.runs);
                let are_other_processes = match survey.differs_by_labels {
                    true => !ours.share_a_process(theirs),
                    false => runs.is_none() && survey.is_base_apart && ours.are_elsewhere(theirs),
                };
                // Jobs that ran flat out lived for as long as their work took.
                let lifetimes = are_other_processes.then(lifetimes).flatten();
                match (lifetimes.filter(|(it, _)| !(it.is_flat_out && runs.is_some())), runs) {
                    (Some(lifetimes), _) => by_processes(lifetimes),
                    (None, Some((ours, theirs))) => {
                        by(Scaling::Runs, ours.count as i64, theirs.count as i64)
                    }
                    (None, None) => by_time(),
                }
            }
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
        // The clock is of the whole command, and says nothing of two of its parts.
        if self.measure() == EventKind::Cpu.into()
            && !self.survey.differs_by_labels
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
        let whole = judge.total();
        let is_over =
            |it: &Change| it.is_beyond_noise && it.growth() as f64 > share * whole.base as f64;
        let mut functions: Vec<_> = totals
            .functions()
            .into_iter()
            .map(|(frame, costs)| (frame, judge.changes(costs)))
            .collect();
        functions.sort_by_key(|&(frame, changes)| {
            (std::cmp::Reverse(changes.map(Change::growth)), self.frames.rank(frame))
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

    pub fn total(&self) -> Change {
        self.on_its_own(self.sides.map(|side| side.total))
    }

    /// The values are by side. What is nearly the total has changed only if the total has, or the rest.
    pub fn change(&self, values: [i64; 2]) -> Change {
        let mut change = self.on_its_own(values);
        let is_nearly_all =
            |side: usize| values[side] as f64 >= NEARLY_ALL * self.sides[side].total as f64;
        if change.is_beyond_noise && is_nearly_all(0) && is_nearly_all(1) {
            let rest = self
                .on_its_own([0, 1].map(|side| self.sides[side].total.saturating_sub(values[side])));
            change.is_beyond_noise = self.total().is_beyond_noise || rest.is_beyond_noise;
        }
        change
    }

    fn on_its_own(&self, values @ [now, base]: [i64; 2]) -> Change {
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
        if growth <= ROUNDING * parts[0].max(parts[1]) {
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
