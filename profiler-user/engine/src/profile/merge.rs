//! Adds up profiles, with every address, line and label.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use super::{Builder, Copier, Covered, Facts, Measure, Parsed, Profile, Times, hull, proto};
use crate::model::{EVENTS, EventKind};

#[derive(Default)]
pub struct Merger {
    /// Made for the first profile's columns, with room for the events that it lacks.
    builder: Option<Builder>,
    /// For each column.
    states: Vec<Column>,
    /// If so, a later profile's CPU samples take the period over.
    began_without_cpu: bool,
    start: Option<i64>,
    duration: i64,
    time: Covered,
    facts: Option<Facts>,
    /// By PID and program, from when to when a process was there.
    stays: BTreeMap<(u32, u32), Range<i64>>,
    times: Times,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Column {
    Unused,
    Summed,
    /// Some profile does not give its share, so the sum would be wrong.
    Partial,
}

impl Merger {
    pub fn add(&mut self, profile: &Parsed) {
        let builder = self.builder.get_or_insert_with(|| {
            self.began_without_cpu = profile.column(&EventKind::Cpu.into()).is_none();
            with_room_for_events(profile)
        });
        // As pprof does. Each sample has its own weight, so the period is only a remark.
        builder.period = builder.period.max(profile.period);
        self.states.resize(builder.columns.len(), Column::Unused);
        let columns: Vec<_> = builder.columns.iter().map(|ours| profile.column(ours)).collect();
        for ((state, measure), column) in self.states.iter_mut().zip(&builder.columns).zip(&columns)
        {
            *state = (*state).max(match column {
                Some(_) => Column::Summed,
                None if is_of_unrecorded_event(measure, profile) => Column::Unused,
                None => Column::Partial,
            });
        }
        let mut copier = Copier::new(profile, builder);
        let (mut label_sets, mut stack) = (vec![None; profile.label_sets.len()], Vec::new());
        let mut positions = vec![None; profile.rows()];
        for sample in &profile.samples {
            let set = sample.label_set as usize;
            let labels =
                *label_sets[set].get_or_insert_with(|| copier.labels(&profile.label_sets[set]));
            let labels = labels.with(copier.parties(sample.parties, |_| true));
            stack.clear();
            stack.extend(profile.stack(sample).iter().map(|&location| copier.location(location)));
            let values = profile.values(sample);
            let values = columns.iter().map(|column| column.map_or(0, |column| values[column]));
            let position = copier.builder.add_values(labels, &stack, values);
            positions[sample.row as usize] = Some(position as u32);
        }
        if !self.times.is_lacking() {
            self.times.add(profile.moments_at(&positions));
        }

        let lives =
            profile.facts.lives.as_ref().map_or_else(|| Cow::Owned(profile.lives()), Cow::Borrowed);
        for (&(_, labels), life) in lives.all.iter().filter(|_| profile.start > 0) {
            if let Some(stayer) = profile.stayer(&profile.label_sets[labels as usize]) {
                let span = self.stays.entry(stayer).or_insert_with(|| life.span.clone());
                *span = hull(span, &life.span);
            }
        }
        profile.facts.add_to(&mut self.facts);
        if let Some(facts) = &mut self.facts {
            facts.lives = None;
            // The frames that were counted may have gone with a filter.
            if !profile.facts.left_out.is_empty() {
                facts.forget_unnamed();
            }
        }
        self.time.add(&profile.covered());
        self.start = self.start.into_iter().chain(Some(profile.start).filter(|&at| at > 0)).min();
        self.duration = self.duration.saturating_add(profile.duration);
    }

    /// About how many bytes [`Self::finish`] will need.
    pub fn memory(&self) -> usize {
        self.builder.as_ref().map_or(0, Builder::memory) + self.times.memory()
    }

    /// As [`Self::finish`], for profiles that may overlap or lie apart. The result runs from the first
    /// start to the last end, and names its gaps.
    pub fn finish_range(mut self) -> Profile {
        self.duration = self.time.nanoseconds();
        // Undated profiles would have no place in a span.
        let is_whole = |span: &Range<i64>| self.time.within(span) == self.duration;
        if let Some(span) = self.time.span().filter(is_whole) {
            (self.start, self.duration) = (Some(span.start), span.end - span.start);
            self.facts.get_or_insert_default().gaps = self.time.gaps();
        }
        self.finish()
    }

    /// The result lasts as long as its parts together.
    pub fn finish(self) -> Profile {
        let whole = self.time.extent();
        let stays = self.stays.into_iter().filter(|(_, span)| *span != whole);
        let stays = stays.map(|((pid, program), Range { start, end })| proto::Stay {
            pid,
            program,
            start,
            end,
        });
        let facts = Facts { stays: stays.collect(), ..self.facts.unwrap_or_default() };
        let mut builder =
            self.builder.unwrap_or_else(|| Builder::new(&[EventKind::Cpu], Duration::ZERO));
        let dropped = (0..self.states.len()).filter(|&it| self.states[it] != Column::Summed);
        // Their names are not to stay behind in the string table.
        dropped.clone().for_each(|column| builder.columns[column] = Measure::default());
        let cpu = builder.columns.iter().position(|column| *column == EventKind::Cpu.into());
        let duration = Duration::from_nanos(self.duration as u64);
        let mut profile = builder.finish(self.start.unwrap_or(0), duration);
        profile.add_facts(&facts);
        profile.set_times(self.times);
        if let Some(cpu) = cpu.filter(|_| self.began_without_cpu) {
            profile.period_type = Some(profile.sample_type[cpu].clone());
        }
        dropped.rev().for_each(|column| profile.remove_column(column));
        // pprof shows the last column without being told.
        if profile.sample_type.last().is_some_and(|it| it.kind == profile.default_sample_type) {
            profile.default_sample_type = 0;
        }
        profile
    }
}

/// An agent may be restarted with other events, so a later profile may have more of them.
fn with_room_for_events(first: &Parsed) -> Builder {
    let events = EVENTS.iter().map(|event| event.kind.into());
    let columns: Vec<_> = [Measure::samples()].into_iter().chain(events).collect();
    let is_ours = columns.iter().filter(|it| first.column(it).is_some()).eq(&first.columns);
    match columns.iter().position(|column| column == first.measure()) {
        Some(shown) if is_ours => {
            let period_measure = first.period_measure.clone();
            Builder::like(&Parsed { columns, shown, period_measure, ..Parsed::default() })
        }
        _ => Builder::like(first),
    }
}

/// Whether a column that the profile lacks is simply zero in it.
fn is_of_unrecorded_event(measure: &Measure, profile: &Parsed) -> bool {
    let lacks_cpu = profile.column(&EventKind::Cpu.into()).is_none();
    profile.columns.iter().any(|column| column.event().is_some())
        && (measure.event().is_some() || (*measure == Measure::samples() && lacks_cpu))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Resident, example};

    fn merged(profiles: &[Profile]) -> Profile {
        let mut merger = Merger::default();
        profiles.iter().for_each(|profile| merger.add(&Parsed::of(profile).unwrap()));
        merger.finish()
    }

    /// Profiles of two frequencies keep both their counts and their times.
    #[test]
    fn periods_may_differ() {
        let slow = example::profile(9, 1, &[("main", "", 3)]);
        let mut fast = example::profile(5, 2, &[("main", "", 1)]);
        (fast.period, fast.sample[0].value) = (10, vec![7, 70]);
        let sum = merged(&[slow, fast]);
        assert_eq!(sum.sample[0].value, [10, 3_000_000_070]);
        assert_eq!((sum.time_nanos, sum.duration_nanos), (5_000_000_000, 3_000_000_000));
    }

    /// A column that one profile lacks would be a wrong sum, so it goes.
    #[test]
    fn only_common_columns_stay() {
        let whole = example::profile(5, 1, &[("main", "", 3)]);
        let sum = merged(&[whole.clone(), Parsed::of(&whole).unwrap().for_pgo().unwrap()]);
        assert_eq!((sum.sample_type.len(), &sum.sample[0].value[..]), (1, &[6_000_000_000][..]));
    }

    /// Windows with different events add up to all of their columns, as one recording has them.
    #[test]
    fn events_may_differ() {
        let waits = example::of_events(5, 1, &[EventKind::Wait], &[("main", "event=wait", 4)]);
        let sum = merged(&[waits, example::profile(6, 1, &[("main", "", 3)])]);
        let sum = Parsed::of(&sum).unwrap();
        assert_eq!(
            sum.columns,
            [Measure::samples(), EventKind::Cpu.into(), EventKind::Wait.into()]
        );
        assert_eq!(sum.values(&sum.samples[0]), [3, 3_000_000_000, 4_000_000_000]);
        assert_eq!((sum.shown, sum.period_measure), (2, EventKind::Cpu.into()));
    }

    /// A range's file ends where the range does, and still knows how long it and each process ran.
    #[test]
    fn gaps_and_lives_are_kept() {
        const SECOND: i64 = 1_000_000_000;
        let mut merger = Merger::default();
        for (start, labels) in [(10, "pid=1"), (20, "pid=1"), (50, "pid=2")] {
            merger.add(&Parsed::of(&example::profile(start, 10, &[("main", labels, 1)])).unwrap());
        }
        let mut sum = Parsed::of(&merger.finish_range()).unwrap();
        assert_eq!(
            (sum.span(), sum.covered().nanoseconds()),
            (10 * SECOND..60 * SECOND, 30 * SECOND)
        );
        let spans: Vec<_> = sum.settle_lives().all.values().map(|it| it.span.clone()).collect();
        assert_eq!(spans, [10 * SECOND..30 * SECOND, 50 * SECOND..60 * SECOND]);
    }

    /// A process's readings are joined in the order of time, and only the largest processes stay.
    #[test]
    fn resident_sizes_are_joined() {
        let window = |time: i64| {
            let resident = |pid: u32| Resident {
                pid,
                started: 7,
                name: format!("at: {time}"),
                readings: vec![(time, pid.into())],
            };
            let residents: Vec<_> = (1..=500).map(resident).collect();
            example::with_residents(example::profile(time, 1, &[]), &residents)
        };
        let sum = Parsed::of(&merged(&[window(2), window(1)])).unwrap();
        let readings = vec![(1, 500), (2, 500)];
        let largest = Resident { pid: 500, started: 7, name: "at: 2".into(), readings };
        let residents = sum.facts.residents.largest_first();
        assert_eq!((residents[0], residents.len()), (&largest, 100));
    }
}
