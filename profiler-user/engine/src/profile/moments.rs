//! When each part of a sample's value was taken, and on which thread.

use std::ops::Range;

use bytes::Bytes;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use prost::Message;

use super::{Parsed, proto};
use crate::model::{EVENTS, EventKind};

/// A profile with more than this has no times.
pub const MOST_MOMENTS: usize = 1 << 21;
const MILLISECOND: i64 = 1_000_000;
/// A delay and a repeat take a byte each at least.
const LEAST_BYTES: usize = 2;
/// With a thread, a sample and a weight of its own, a moment takes less than this.
const MOST_BYTES: usize = 64;
/// See [`proto::Times::lengths`].
const DOUBLING_BITS: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moment {
    /// A [`super::Sample::row`].
    pub sample: u32,
    pub thread: u32,
    pub event: EventKind,
    /// Nanoseconds since 1970, rounded down to a millisecond in a file. For a wait it is the end.
    pub time: i64,
    pub weight: u64,
    /// Of a wait: how long it had lasted at `time`. It weighs more if it stands for others too, and less
    /// if it began in an earlier profile. A writer may give 0 for as long as it weighs.
    pub length: u64,
    /// Of a CPU sample: whether its thread has had work to do ever since its last one. Of a wait:
    /// whether more of it follows.
    pub follows: bool,
}

/// The moments of one profile after another, encoded.
#[derive(Clone, Default)]
pub struct Times {
    packed: Vec<Bytes>,
    moments: usize,
    is_lacking: bool,
}

/// What a stored weight counts.
fn unit(event: EventKind) -> u64 {
    if event == EventKind::Memory { 1024 } else { MILLISECOND as u64 }
}

fn length_code(Moment { length, weight, .. }: &Moment) -> u64 {
    let microseconds = (length / 1000).max(1);
    let doublings = microseconds.trailing_zeros().min((1 << DOUBLING_BITS) - 1);
    let code = (microseconds >> doublings) << DOUBLING_BITS | u64::from(doublings);
    if [0, *weight].contains(length) { 0 } else { code }
}

fn length_of(code: u64) -> u64 {
    let doublings = code % (1 << DOUBLING_BITS);
    (code >> DOUBLING_BITS).saturating_mul(1000 << doublings).min(i64::MAX as u64)
}

impl Moment {
    /// How many waits it stands for. One that goes on counts at its end.
    pub fn ended_waits(&self) -> f64 {
        let ratio = self.weight as f64 / self.length.max(1) as f64;
        // A weight and a length are each rounded in a file.
        if self.follows {
            0.0
        } else if ratio < 1.1 {
            1.0
        } else {
            ratio
        }
    }

    /// When it counts in a profile of this span, which is never outside that. Only a wait has a length.
    pub fn span_in(&self, whole: &Range<i64>) -> Range<i64> {
        let length = if self.event == EventKind::Wait { self.weight } else { 0 };
        let last = whole.end.saturating_sub(1).max(whole.start);
        let start = self.time.saturating_sub_unsigned(length).clamp(whole.start, last);
        start..self.time.min(whole.end).max(start.saturating_add(1))
    }
}

/// The part of an amount that lies in `range`, if it is spread evenly over `span`. The parts in
/// adjoining ranges add up to it exactly.
pub fn share_within(amount: i64, span: &Range<i64>, range: &Range<i64>) -> i64 {
    let length = (i128::from(span.end) - i128::from(span.start)).max(1);
    let up_to = |time: i64| {
        i128::from(amount) * (i128::from(time) - i128::from(span.start)).clamp(0, length) / length
    };
    (up_to(range.end) - up_to(range.start)) as i64
}

impl Times {
    /// Takes a profile's moments, if it has them. With one profile that has none, the sum has none.
    pub fn add(&mut self, moments: Option<Vec<Moment>>) {
        self.moments += moments.as_ref().map_or(0, Vec::len);
        match moments.filter(|_| !self.is_lacking && self.moments <= MOST_MOMENTS) {
            Some(moments) => self.packed.push(pack(moments)),
            None => self.give_up(),
        }
    }

    pub(super) fn append(&mut self, mut other: Self) {
        self.moments += other.moments;
        self.packed.append(&mut other.packed);
        if self.is_lacking || other.is_lacking || self.moments > MOST_MOMENTS {
            self.give_up();
        }
    }

    pub(super) fn give_up(&mut self) {
        *self = Self { is_lacking: true, ..Self::default() };
    }

    pub(super) fn is_lacking(&self) -> bool {
        self.is_lacking
    }

    pub(super) fn moments(&self) -> usize {
        self.moments
    }

    pub(super) fn memory(&self) -> usize {
        self.packed.iter().map(Bytes::len).sum()
    }

    /// As [`proto::Own::times`] has them.
    pub fn finish(self) -> Vec<Bytes> {
        self.packed
    }

    /// The same, with each sample at a new position.
    pub(super) fn finish_at(self, positions: &[u32]) -> Vec<Bytes> {
        let moved = |packed| {
            let mut moments = unpack(&[packed], positions.len())?;
            moments.iter_mut().for_each(|it| it.sample = positions[it.sample as usize]);
            Some(pack(moments))
        };
        self.packed.into_iter().map(moved).collect::<Option<_>>().unwrap_or_default()
    }
}

fn pack(mut moments: Vec<Moment>) -> Bytes {
    moments.sort_by_key(|it| (it.thread, it.time));
    let start = moments.iter().map(|it| it.time.div_euclid(MILLISECOND)).min().unwrap_or(0);
    let period = moments.iter().find(|it| it.event == EventKind::Cpu).map_or(0, |it| it.weight);
    let mut times = proto::Times { start, period, ..proto::Times::default() };
    let (mut thread, mut sample, mut seen) = (0, 0, IndexSet::<_, RandomState>::default());
    for moments in moments.chunk_by(|one, next| one.thread == next.thread) {
        times.threads.push(moments[0].thread - std::mem::replace(&mut thread, moments[0].thread));
        times.counts.push(moments.len() as u32);
        let mut last = start;
        seen.clear();
        for moment in moments {
            let time = moment.time.div_euclid(MILLISECOND);
            let delay = time.abs_diff(std::mem::replace(&mut last, time));
            times.delays.push(2 * delay + u64::from(moment.follows));
            let (position, is_new) = seen.insert_full((moment.sample, moment.event));
            times.repeats.push(if is_new { 0 } else { position as u32 + 1 });
            if is_new {
                let earlier = std::mem::replace(&mut sample, i64::from(moment.sample));
                times.samples.push(sample - earlier);
                times.events.push(moment.event as u32);
            }
            if moment.event != EventKind::Cpu {
                let unit = unit(moment.event);
                let weight = moment.weight.saturating_add(unit / 2) / unit;
                let rest = (delay + 1).checked_sub(weight).filter(|&rest| rest < weight);
                times.weights.push(rest.map_or(2 * weight, |rest| 2 * rest + 1));
            }
            times.lengths.extend((moment.event == EventKind::Wait).then(|| length_code(moment)));
        }
    }
    times.encode_to_vec().into()
}

/// The most memory that [`unpack`] takes for this many bytes.
pub(super) fn unpacked_size(bytes: usize) -> usize {
    (bytes / LEAST_BYTES).min(MOST_MOMENTS) * size_of::<Moment>()
}

/// Absent unless they are there, and are of this many samples. Their weights are only in proportion.
pub(super) fn unpack(packed: &[Bytes], samples: usize) -> Option<Vec<Moment>> {
    let mut moments = Vec::new();
    for bytes in packed {
        (bytes.len() / MOST_BYTES <= MOST_MOMENTS).then_some(())?;
        let times = proto::Times::decode(&**bytes).ok()?;
        (moments.len() + times.delays.len() <= MOST_MOMENTS).then_some(())?;
        moments.reserve(times.delays.len());
        let mut entries = times.delays.iter().zip(&times.repeats);
        let (mut new, mut weights) =
            (times.samples.iter().zip(&times.events), times.weights.iter());
        let mut lengths = times.lengths.iter();
        let (mut thread, mut position, mut seen) = (0u32, 0i64, Vec::new());
        for (&step, &count) in times.threads.iter().zip(&times.counts) {
            let mut time = times.start;
            thread = thread.checked_add(step)?;
            seen.clear();
            for _ in 0..count {
                let (&delay, &repeat) = entries.next()?;
                if repeat == 0 {
                    let (&step, &event) = new.next()?;
                    position = position.checked_add(step)?;
                    let sample = u32::try_from(position).ok().filter(|&it| (it as usize) < samples);
                    seen.push((sample?, EVENTS.get(event as usize)?.kind));
                }
                let &(sample, event) = seen
                    .get((repeat as usize).checked_sub(1).unwrap_or(seen.len().wrapping_sub(1)))?;
                let weight = match event {
                    EventKind::Cpu => times.period,
                    _ => {
                        let (code, unit) = (*weights.next()?, unit(event));
                        let is_rest = code % 2 == 1;
                        let units =
                            if is_rest { (delay / 2 + 1).checked_sub(code / 2)? } else { code / 2 };
                        // What was rounded to 0 still had some weight.
                        units.saturating_mul(unit).max(unit / 16)
                    }
                };
                time = time.checked_add_unsigned(delay / 2)?;
                let (time, follows) = (time.checked_mul(MILLISECOND)?, delay % 2 == 1);
                let length = if event == EventKind::Wait { length_of(*lengths.next()?) } else { 0 };
                moments.push(Moment {
                    length,
                    sample,
                    thread,
                    event,
                    time,
                    weight: weight.max(1),
                    follows,
                });
            }
        }
    }
    (!packed.is_empty()).then_some(moments)
}

impl Parsed {
    /// By event, where a row's value is.
    pub fn event_columns(&self) -> [Option<usize>; EVENTS.len()] {
        EVENTS.each_ref().map(|event| self.column(&event.kind.into()))
    }

    /// Shares each value out among its moments, so that their weights add up to it exactly.
    pub(super) fn set_moments(&mut self, moments: Option<Vec<Moment>>) {
        self.moments = None;
        let Some(mut moments) = moments else { return };
        let (columns, width) = (self.event_columns(), self.columns.len());
        let cell = |it: &Moment| Some(it.sample as usize * width + columns[it.event as usize]?);
        moments.retain(|it| cell(it).is_some_and(|cell| self.values[cell] > 0));
        // For each value, the sum of its moments' weights, and of those so far.
        let mut sums = vec![[0i64; 2]; self.values.len()];
        for (cell, moment) in moments.iter().filter_map(|it| Some((cell(it)?, it))) {
            sums[cell][0] = sums[cell][0].saturating_add_unsigned(moment.weight);
        }
        for (cell, moment) in moments.iter_mut().filter_map(|it| Some((cell(it)?, it))) {
            let ([all, before], value) = (sums[cell], self.values[cell]);
            sums[cell][1] = before.saturating_add_unsigned(moment.weight);
            if all != value {
                moment.weight = share_within(value, &(0..all), &(before..sums[cell][1])) as u64;
            }
            if moment.event == EventKind::Wait && moment.length == 0 {
                moment.length = moment.weight;
            }
        }
        self.moments = Some(moments);
    }

    /// Its moments, for a sum that has put its rows at these positions, or has left them out.
    pub fn moments_at(&self, positions: &[Option<u32>]) -> Option<Vec<Moment>> {
        // The thread whose last CPU sample was left out.
        let mut interrupted = None;
        let moved = self.moments.as_ref()?.iter().filter_map(|moment| {
            let (sample, mut follows) = (positions[moment.sample as usize], moment.follows);
            if moment.event == EventKind::Cpu {
                follows &= interrupted != Some(moment.thread);
                interrupted = sample.is_none().then_some(moment.thread);
            }
            Some(Moment { sample: sample?, follows, ..*moment })
        });
        Some(moved.collect())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SAMPLES: u32 = 9;

    /// In the order and the units of a file.
    fn moments() -> impl Strategy<Value = Vec<Moment>> {
        let moment = (0..SAMPLES, 0..4u32, 0..EVENTS.len(), 0..20_000i64, 1..999u64, any::<bool>());
        let moment = moment.prop_map(|(sample, thread, event, time, units, follows)| {
            let event = EVENTS[event].kind;
            let weight = if event == EventKind::Cpu { 52_631_578 } else { units * unit(event) };
            let time = (1_800_000_000_000 + time) * MILLISECOND;
            let length = if event == EventKind::Wait { units % 7 * 3_072_000 } else { 0 };
            Moment { sample, thread: thread << 30, event, time, weight, length, follows }
        });
        prop::collection::vec(moment, 0..40).prop_map(|mut moments| {
            moments.sort_by_key(|it| (it.thread, it.time));
            moments
        })
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn moments_come_back(moments in moments()) {
            prop_assert_eq!(unpack(&[pack(moments.clone())], SAMPLES as usize), Some(moments));
        }

        #[test]
        fn damage_is_refused_or_harmless(moments in moments(), place: prop::sample::Index, byte: u8) {
            let mut bytes = [&pack(moments)[..], &[0x10, 1]].concat();
            *place.get_mut(&mut bytes) = byte;
            let moments = unpack(&[bytes.into()], SAMPLES as usize).unwrap_or_default();
            prop_assert!(moments.iter().all(|it| it.sample < SAMPLES));
        }

        #[test]
        fn shares_add_up(amount: i64, start in -99..99i64, length in 0..99i64, cut in -200..200i64) {
            let share = |range| share_within(amount, &(start..start + length), &range);
            prop_assert_eq!(share(i64::MIN..cut) + share(cut..i64::MAX), amount);
        }
    }
}
