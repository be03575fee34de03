//! The last detail that old data gives up: the callers of rare stacks.
//!
//! A rare stack hands its time to a neighbour that has the same labels and the same own function. So all
//! self times stay exact, and each stack that stays is a real one, which stands for more than itself.
//! What that moves between the callers' totals is counted, and of two neighbours the one that evens it
//! out stays. Merely leaving out callers would save little, since nearly all of them are worth keeping.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::located::Located;
use super::{Frames, Libraries, Options, Place, State};
use crate::model::EventKind;
use crate::profile::{Measure, Parsed, SERVICE_NAME, Sample};

/// These are shares of a [`Kind`]'s time: the most that a rare stack has, and may come to have.
const RARE: f64 = 1e-4;
const HEAVIEST: f64 = 5e-4;
/// The most by which a total may be off. The manual promises a thousandth.
const MOST_ERROR: f64 = 9e-4;

/// A service, and what its threads were doing. Each is measured against itself, so
/// that idle threads do not make all other waits rare.
type Kind = (usize, State);

/// A sample, with those that it has taken over.
struct Held {
    position: usize,
    time: f64,
    /// The [`Totals`] that it counts in, sorted.
    totals: Vec<u32>,
}

/// Numbers all that a view adds up: each frame with and without an interpreter's own, and each place.
struct Totals<'a> {
    profile: &'a Parsed,
    located: Located,
    frames: Frames,
    /// Absent without waits, when no view has places.
    places: Option<IndexSet<Place, RandomState>>,
}

/// By the number of a total: how far it is off, and may be.
#[derive(Default)]
struct Errors(Vec<(f64, f64)>);

/// Stacks of memory are few, and stay as they are.
pub fn merge_rare_stacks(profile: &mut Parsed, libraries: &Libraries) {
    let mut frames = Frames::new(&Options { libraries: libraries.clone(), ..Options::default() });
    let places = profile.column(&EventKind::Wait.into()).map(|_| IndexSet::default());
    let located = Located::of(profile, &mut frames);
    let (mut totals, mut moves) = (Totals { profile, located, frames, places }, Vec::new());
    for ((_, state), samples) in by_kind(profile) {
        totals.choose_moves(samples, state, &mut moves);
    }
    moves.into_iter().for_each(|(from, to)| profile.move_values(from, to));
    let mut samples = std::mem::take(&mut profile.samples);
    samples.retain(|sample| profile.values(sample).iter().any(|&value| value != 0));
    profile.samples = samples;
}

/// The positions and times of the samples that have only CPU time, or only a wait.
fn by_kind(profile: &Parsed) -> IndexMap<Kind, Vec<(usize, f64)>, RandomState> {
    let [cpu, wait] = [EventKind::Cpu, EventKind::Wait].map(|it| profile.column(&it.into()));
    let (counts, mut services) = (profile.column(&Measure::samples()), HashMap::default());
    let of_labels = profile.label_sets.iter().map(|set| {
        let next = services.len();
        let service = *services.entry(profile.label(set, SERVICE_NAME)).or_insert(next);
        (service, State::of(profile, set))
    });
    let (of_labels, mut kinds) = (Vec::from_iter(of_labels), IndexMap::<_, Vec<_>, _>::default());
    for (position, sample) in profile.samples.iter().enumerate() {
        let values = profile.values(sample).iter().enumerate();
        let mut values = values.filter(|&(column, &value)| value != 0 && Some(column) != counts);
        if let (Some((column, &time @ 1..)), None) = (values.next(), values.next())
            && [cpu, wait].contains(&Some(column))
        {
            let (service, state) = of_labels[sample.label_set as usize];
            let state = if Some(column) == cpu { State::Running } else { state };
            kinds.entry((service, state)).or_default().push((position, time as f64));
        }
    }
    kinds
}

impl Totals<'_> {
    /// A sum has its samples in the order of their stacks, so neighbours have most callers in common.
    fn choose_moves(
        &mut self,
        mut samples: Vec<(usize, f64)>,
        state: State,
        moves: &mut Vec<(usize, usize)>,
    ) {
        let (all, mut errors) = (samples.iter().map(|it| it.1).sum::<f64>(), Errors::default());
        samples.retain(|&(_, time)| time <= RARE * all);
        for &(position, time) in &samples {
            errors.allow(&self.of(position, state), time, MOST_ERROR * all);
        }
        let likeness =
            |&(position, time)| (self.likeness(&self.profile.samples[position]), position, time);
        let mut samples: Vec<_> = samples.iter().map(likeness).collect();
        samples.sort_by_key(|it| it.0);
        for alike in samples.chunk_by(|one, next| one.0 == next.0) {
            let mut last: Option<Held> = None;
            for &(_, position, time) in alike {
                let mut next = Held { position, time, totals: self.of(position, state) };
                if let Some(mut last) = last.filter(|it| it.time + time <= HEAVIEST * all) {
                    let [onward, back] = [errors.cost(&last, &next), errors.cost(&next, &last)];
                    if back.min(onward).is_finite() {
                        if back <= onward {
                            std::mem::swap(&mut last, &mut next);
                        }
                        errors.count(&last, &next);
                        moves.push((last.position, next.position));
                        next.time += last.time;
                    }
                }
                last = Some(next);
            }
        }
    }

    /// What two samples must have in common: labels, whose own time it is, and whether the stack is whole.
    fn likeness(&self, sample: &Sample) -> (u32, [Option<u32>; 2], bool) {
        let stack = self.profile.stack(sample);
        let own = [stack.first().copied(), self.located.unfolded(stack).next()];
        (sample.label_set, own, self.profile.marker(sample).is_some())
    }

    /// Those that the sample at this position counts in.
    fn of(&mut self, position: usize, state: State) -> Vec<u32> {
        let stack = self.profile.stack(&self.profile.samples[position]);
        let mut totals: Vec<_> = self.located.stack(stack).collect();
        let place = (self.places.as_mut())
            .map(|places| places.insert_full(Place::of(&totals, &self.frames, state)).0);
        let frames = self.frames.len() as u32;
        totals.extend(self.located.shown(stack).map(|frame| frames + frame));
        totals.extend(place.map(|place| 2 * frames + place as u32));
        totals.sort_unstable();
        totals.dedup();
        totals
    }
}

/// How the totals change if one sample's time goes to another.
fn changes<'a>(from: &'a Held, to: &'a Held) -> impl Iterator<Item = (usize, f64)> {
    let only_in = |one: &'a Held, other: &'a Held, change| {
        let lacking = one.totals.iter().filter(|it| other.totals.binary_search(it).is_err());
        lacking.map(move |&total| (total as usize, change))
    };
    only_in(from, to, -from.time).chain(only_in(to, from, from.time))
}

impl Errors {
    /// No total gains more than it had in rare stacks, so that a rare function stays rare.
    fn allow(&mut self, totals: &[u32], time: f64, most: f64) {
        let needed = totals.last().map_or(0, |&last| last as usize + 1);
        self.0.resize(self.0.len().max(needed), (0.0, 0.0));
        for &total in totals {
            let (_, allowed) = &mut self.0[total as usize];
            *allowed = most.min(*allowed + time);
        }
    }

    /// What a move adds to the sum of the errors' squares. It is infinite if one would be too large.
    fn cost(&self, from: &Held, to: &Held) -> f64 {
        let cost = |(total, change): (usize, f64)| match self.0[total] {
            (error, allowed) if (error + change).abs() > allowed => f64::INFINITY,
            (error, _) => change * (2.0 * error + change),
        };
        changes(from, to).map(cost).sum()
    }

    fn count(&mut self, from: &Held, to: &Held) {
        changes(from, to).for_each(|(total, change)| self.0[total].0 += change);
    }
}
