//! How much one side of a query covers.

use std::collections::BTreeMap;
use std::ops::Range;

use super::processes::Processes;
use super::{Columns, Shown};
use crate::model::EventKind;
use crate::profile::{
    Covered, LOST, LeftOut, Measure, Parsed, Residents, Runs, TRUNCATED, common_divisor,
};

#[derive(Clone, Default)]
pub struct Coverage {
    pub profiles: usize,
    /// Windows in which the event was not recorded. Nothing else here counts them.
    pub without_event: usize,
    pub total: i64,
    /// The parts of the total in lost and in truncated stacks.
    pub lost: i64,
    pub truncated: i64,
    /// By the filters.
    pub left_out: LeftOut,
    /// Present if every profile is of whole runs of a command.
    pub runs: Option<Runs>,
    pub time: Covered,
    /// When memory is shown.
    pub residents: Residents,
    /// The code of the reason why frames have no name, by their module's base name.
    pub unnamed: BTreeMap<String, String>,
    /// In a comparison.
    pub(super) processes: Processes,
    /// The sum of each value times what one sample of it weighs.
    weighed: f64,
}

impl Coverage {
    pub(super) fn add(
        &mut self,
        profile: &Parsed,
        samples: &[Shown],
        columns: &Columns,
        measure: &Measure,
    ) {
        let earlier = if self.profiles == 0 { Some(Runs::default()) } else { self.runs };
        self.runs = Runs::sum(earlier, profile.facts.runs);
        self.profiles += profile.count();
        let weight = weight_of_a_sample(profile, samples, measure);
        for &Shown { sample, value, .. } in samples {
            self.total = self.total.saturating_add(value);
            self.weighed += value as f64 * weight as f64;
            match profile.marker(sample) {
                Some(LOST) => self.lost = self.lost.saturating_add(value),
                Some(TRUNCATED) => self.truncated = self.truncated.saturating_add(value),
                _ => {}
            }
        }
        let left_out = columns.positions().iter().filter_map(|&it| profile.facts.left_out.get(it));
        left_out.for_each(|&part| self.left_out.add(part));
        self.time.add(&profile.covered());
        if *measure == EventKind::Memory.into() {
            self.residents.add(&profile.facts.residents);
        }
        // The costliest reason comes first.
        for (path, reason) in profile.facts.unnamed.keys() {
            let module = path.rsplit('/').next().unwrap_or(path);
            self.unnamed.entry(module.to_owned()).or_insert_with(|| reason.clone());
        }
    }

    /// The total before any filter.
    pub fn sampled(&self) -> f64 {
        self.total as f64 + self.left_out.all as f64
    }

    /// What one sample stands for, or 0 for what has no model of noise.
    pub fn sample_weight(&self) -> f64 {
        (self.weighed / (self.total as f64).max(1.0)).max(0.0)
    }

    /// From the first start to the last end.
    pub fn span(&self) -> Option<Range<i64>> {
        self.time.span()
    }

    /// Nanoseconds during which some profile was being taken.
    pub fn covered(&self) -> i64 {
        self.time.nanoseconds()
    }
}

/// Only what is sampled at a steady rate has one. Waits and memory are measured.
fn weight_of_a_sample(profile: &Parsed, samples: &[Shown], measure: &Measure) -> u64 {
    let is_cpu = *measure == EventKind::Cpu.into();
    match profile.period.unsigned_abs() {
        _ if !is_cpu && (measure.event().is_some() || measure.has_waits()) => 0,
        period @ 1.. if profile.period_measure == *measure => period,
        _ if *measure == Measure::samples() => 1,
        _ if is_cpu => samples.iter().map(|it| it.value.unsigned_abs()).fold(0, common_divisor),
        _ => 0,
    }
}
