//! Keeps of a profile one part of its time.

use std::ops::Range;

use super::{Measure, Moment, Parsed, share_within};
use crate::model::EventKind;

impl Parsed {
    /// Values that have no moments, such as those of lost samples, count by their share of the time.
    /// A sample that is left with nothing stays, for a filter to take out.
    pub fn keep_time(&mut self, range: &Range<i64>) {
        let (covered, whole) = (self.covered(), self.span());
        let [before, through] = [range.start, range.end].map(|it| covered.within(&(i64::MIN..it)));
        let by_time = |value| share_within(value, &(0..covered.nanoseconds()), &(before..through));

        let (columns, width) = (self.event_columns(), self.columns.len());
        let mut timed = vec![None; self.values.len()];
        let mut keep = |moment: &mut Moment| {
            let span = moment.span_in(&whole);
            let weight = share_within(moment.weight.cast_signed(), &span, range);
            if let Some(column) = columns[moment.event as usize] {
                *timed[moment.sample as usize * width + column].get_or_insert(0) += weight;
            }
            if moment.event == EventKind::Wait {
                let end = span.end.min(range.end);
                if end < span.end {
                    let cut_off = moment.time.abs_diff(end);
                    (moment.length, moment.follows) = (moment.length.saturating_sub(cut_off), true);
                }
                moment.time = end;
            }
            moment.weight = weight as u64;
            weight > 0
        };
        self.moments.iter_mut().for_each(|moments| moments.retain_mut(&mut keep));
        let counted = self.column(&Measure::samples()).zip(columns[EventKind::Cpu as usize]);
        for (values, timed) in self.values.chunks_mut(width).zip(timed.chunks_mut(width)) {
            if let Some((count, cpu)) = counted {
                let share = |time| values[count] as f64 * time as f64 / values[cpu] as f64;
                timed[count] = timed[cpu].map(|time| share(time).round() as i64);
            }
            for (value, timed) in values.iter_mut().zip(timed).filter(|it| *it.0 != 0) {
                *value = timed.unwrap_or_else(|| by_time(*value));
            }
        }

        (self.start, self.duration) = (range.start, range.end - range.start);
        if let Some(summed) = &mut self.summed {
            let share = (through - before) as f64 / covered.nanoseconds().max(1) as f64;
            summed.profiles = (summed.profiles as f64 * share).ceil() as usize;
            summed.time = covered.part(range);
        }
        self.facts.runs = None;
        for left_out in &mut self.facts.left_out {
            (left_out.all, left_out.lost) = (by_time(left_out.all), by_time(left_out.lost));
        }
        self.facts.vitals.keep_time(range, |sum| by_time(sum.min(i64::MAX as u64) as i64) as u64);
        self.facts.lives.iter_mut().for_each(|lives| lives.keep_time(range));
    }
}
