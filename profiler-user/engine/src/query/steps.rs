//! The total in each step of time, for each group of `--by`.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, ensure};
use foldhash::HashMap;
use indexmap::IndexSet;

use super::{Activity, Columns, Shown, sum_of_pairs};
use crate::model::EventKind;
use crate::profile::{Covered, Measure, Parsed, hull, share_within};

const MILLISECOND: i64 = 1_000_000;
const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
/// In milliseconds, while profiles are added. Each is a multiple of the one before.
const WORKING_STEPS: [i64; 7] = [10, 100, 1000, 10_000, MINUTE, 10 * MINUTE, HOUR];
const MOST_WORKING_STEPS: i64 = 1000;
/// In milliseconds, for people. Past the last, a step is some days.
const ROUND_STEPS: [i64; 21] = [
    10,
    20,
    50,
    100,
    200,
    500,
    1000,
    2000,
    5000,
    10_000,
    20_000,
    30_000,
    MINUTE,
    2 * MINUTE,
    5 * MINUTE,
    10 * MINUTE,
    30 * MINUTE,
    HOUR,
    2 * HOUR,
    6 * HOUR,
    12 * HOUR,
];
const MOST_ROUND_STEPS: i64 = 31;
const MOST_STEPS: i64 = 200_000;

#[derive(Clone)]
pub struct Stepping {
    /// In nanoseconds. Without it, one is chosen that suits the data.
    pub step: Option<i64>,
    /// The waiting threads that count. With none given, all do.
    pub activities: Vec<Activity>,
    /// If so, a CPU sample is spread over its period, and data without samples' times is left out.
    pub is_heat_map: bool,
}

/// By step, counted from 1970: all of its value, and the part in [`Stepping::activities`].
type Values = BTreeMap<i64, [i64; 2]>;

pub struct Steps {
    stepping: Stepping,
    /// In nanoseconds.
    pub step: i64,
    pub groups: HashMap<Vec<String>, Values>,
    pub time: Covered,
    /// The longest profile or slice whose values are spread evenly, for want of their times.
    pub longest_untimed: i64,
    extent: Option<Range<i64>>,
}

impl Steps {
    pub(super) fn new(stepping: Stepping) -> Self {
        let step = stepping.step.unwrap_or(WORKING_STEPS[0] * MILLISECOND);
        let (groups, time, longest_untimed, extent) = Default::default();
        Self { stepping, step, groups, time, longest_untimed, extent }
    }

    /// The numbers of the steps from the first profile to the last.
    pub fn numbers(&self) -> Range<i64> {
        self.extent.as_ref().map_or(0..0, |extent| numbers(extent, self.step))
    }

    pub fn span_of(&self, number: i64) -> Range<i64> {
        number.saturating_mul(self.step)..(number + 1).saturating_mul(self.step)
    }

    /// Of all groups together.
    pub fn total(&self) -> Values {
        let mut total = Values::new();
        self.groups.values().flatten().for_each(|(&number, &it)| add_at(&mut total, number, it));
        total
    }

    pub(super) fn add(
        &mut self,
        profile: &Parsed,
        samples: &[Shown],
        (columns, measure): (&Columns, &Measure),
        by: &[String],
    ) -> Result<()> {
        if self.stepping.is_heat_map && profile.moments.is_none() {
            return Ok(());
        }
        ensure!(profile.start > 0, "it does not say when it was taken");
        let (whole, covered) = (profile.span(), profile.covered());
        self.make_room(&(whole.start..whole.end.max(whole.start.saturating_add(1))))?;
        self.time.add(&covered);
        if profile.moments.is_none() {
            self.longest_untimed = self.longest_untimed.max(profile.duration);
        }

        // By row: its group, whether it counts, and how much of its value no moment has had.
        let (mut keys, mut rows) = (IndexSet::new(), vec![None; profile.rows()]);
        let mut groups = vec![None; profile.label_sets.len()];
        for &Shown { sample, value, activity, .. } in samples {
            let set = sample.label_set as usize;
            let group = *groups[set].get_or_insert_with(|| {
                let values = by.iter().map(|key| profile.label(&profile.label_sets[set], key));
                keys.insert_full(Vec::from_iter(values)).0
            });
            let counts = activity.is_among(&self.stepping.activities);
            rows[sample.row as usize] = Some((group, counts, value));
        }
        // Thousands of threads may wait through the same steps.
        let mut stretches = HashMap::<_, [i64; 2]>::default();
        let mut add = |group, span: Range<i64>, counts: bool, value: i64| {
            let Range { start: first, end } = numbers(&span, self.step);
            let span = if end - first == 1 { self.span_of(first) } else { span };
            let sums = stretches.entry((group, span)).or_default();
            *sums = sum_of_pairs([*sums, [value, if counts { value } else { 0 }]].into_iter());
        };
        let is_count = *measure == Measure::samples();
        let mut is_shown = profile
            .event_columns()
            .map(|it| it.is_some_and(|it| columns.positions().contains(&it)));
        is_shown[EventKind::Cpu as usize] |= is_count;
        for moment in profile.moments.iter().flatten().filter(|it| is_shown[it.event as usize]) {
            let Some((group, counts, left)) = &mut rows[moment.sample as usize] else { continue };
            let (value, half) =
                (if is_count { 1 } else { moment.weight as i64 }, profile.period / 2);
            let span = match moment.event {
                EventKind::Cpu
                    if self.stepping.is_heat_map && (1..=1000 * MILLISECOND).contains(&half) =>
                {
                    moment.time.saturating_sub(half)..moment.time.saturating_add(half)
                }
                _ => moment.span_in(&whole),
            };
            add(*group, span, *counts, value);
            *left = left.saturating_sub(value);
        }
        for (group, counts, left) in rows.into_iter().flatten().filter(|it| it.2 != 0) {
            let (all, mut before) = (0..covered.nanoseconds(), 0);
            if all.is_empty() {
                add(group, whole.start..whole.start.saturating_add(1), counts, left);
            }
            for span in covered.spans() {
                let part = before..before + (span.end - span.start);
                add(group, span.clone(), counts, share_within(left, &all, &part));
                before = part.end;
            }
        }

        let mut values = vec![Values::new(); keys.len()];
        for ((group, span), sums) in stretches {
            for number in numbers(&span, self.step) {
                let parts = sums.map(|sum| share_within(sum, &span, &self.span_of(number)));
                add_at(&mut values[group], number, parts);
            }
        }
        for (key, values) in keys.into_iter().zip(values) {
            let sums = self.groups.entry(key).or_default();
            values.into_iter().for_each(|(number, it)| add_at(sums, number, it));
        }
        Ok(())
    }

    fn make_room(&mut self, span: &Range<i64>) -> Result<()> {
        let extent = hull(self.extent.as_ref().unwrap_or(span), span);
        let count = |step| (extent.end - extent.start) / step;
        if self.stepping.step.is_none() {
            let mut steps = WORKING_STEPS.iter().map(|it| it * MILLISECOND);
            let fitting = steps.find(|&step| count(step) <= MOST_WORKING_STEPS);
            self.widen(fitting.unwrap_or(HOUR * MILLISECOND));
        }
        ensure!(
            count(self.step) <= MOST_STEPS,
            "that would be more than {MOST_STEPS} steps; give a longer step, or a shorter range"
        );
        self.extent = Some(extent);
        Ok(())
    }

    /// To a multiple of the step so far.
    fn widen(&mut self, step: i64) {
        let factor = step / std::mem::replace(&mut self.step, step);
        for values in self.groups.values_mut().filter(|_| factor > 1) {
            let narrow = std::mem::take(values).into_iter();
            narrow.for_each(|(number, it)| add_at(values, number.div_euclid(factor), it));
        }
    }

    /// Whether a step is shorter than the data can tell apart. A window is never quite as long as meant.
    pub fn is_too_fine(&self, step: i64) -> bool {
        step < self.longest_untimed / 10 * 9
    }

    pub(super) fn finish(&mut self) {
        let Some(extent) = self.extent.clone().filter(|_| self.stepping.step.is_none()) else {
            return;
        };
        let days = (1..=MOST_STEPS / 24).map(|days| days * 24 * HOUR);
        let mut steps = ROUND_STEPS.into_iter().chain(days).map(|it| it * MILLISECOND);
        let suits = |&step: &i64| {
            let Range { start, end } = numbers(&extent, step);
            step % self.step == 0 && end - start <= MOST_ROUND_STEPS && !self.is_too_fine(step)
        };
        self.widen(steps.find(suits).unwrap_or(self.step));
    }
}

/// Of the steps that a span is in.
fn numbers(span: &Range<i64>, step: i64) -> Range<i64> {
    span.start.div_euclid(step)..span.end.saturating_sub(1).div_euclid(step) + 1
}

fn add_at(values: &mut Values, number: i64, pair: [i64; 2]) {
    let sums = values.entry(number).or_default();
    *sums = sum_of_pairs([*sums, pair].into_iter());
}
