//! Self and total values by function. No stack is kept, so a day takes little more than an hour.

use foldhash::HashMap;

use super::located::Located;
use super::questions::{Answers, Files};
use super::{Activity, Options, Shown, Side, Waits, add_on};
use crate::profile::proto::Label;
use crate::profile::{APP, Parsed, ROLE, SERVICE_NAME};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// In the function itself, and with all that it calls.
    pub own: i64,
    pub total: i64,
}

/// Pairs are by [`Side`], here and below.
#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub total: [i64; 2],
    /// The part that is [`Activity::Active`].
    pub active: [i64; 2],
}

/// The samples that have the same values for the keys of `--by`.
#[derive(Default)]
pub struct Group {
    pub amount: Amount,
    /// The part in [`Options::activities`], which the functions and the answers are of.
    pub counted: [i64; 2],
    pub functions: HashMap<u32, [Cost; 2]>,
    /// For waiting and memory.
    pub places: HashMap<u32, [i64; 2]>,
    /// By place, on the current side.
    pub waits: HashMap<u32, Waits>,
    pub answers: Answers,
    /// Whose it is, where the label's value does not say: see [`owner`].
    pub owners: HashMap<[String; 2], Amount>,
}

#[derive(Default)]
pub struct Totals {
    pub groups: HashMap<Vec<String>, Group>,
    /// All source files, when lines are asked for.
    pub files: Files,
    has_places: bool,
    costs: CostCounter,
}

/// Adds up each frame's cost over some samples.
#[derive(Default)]
struct CostCounter {
    /// By frame: its total, and the last sample that had it, or 0.
    totals: Vec<(i64, u64)>,
    own: Vec<i64>,
    seen: Vec<u32>,
    samples: u64,
}

impl CostCounter {
    /// The first frame gets the self value. A recursive function counts once.
    #[inline]
    fn add(&mut self, mut stack: impl Iterator<Item = u32>, value: i64) {
        let Some(leaf) = stack.next() else { return };
        self.own[leaf as usize] = self.own[leaf as usize].saturating_add(value);
        self.samples += 1;
        let (totals, seen, sample) = (&mut self.totals[..], &mut self.seen, self.samples);
        let mut count = |frame: u32| {
            let (total, last_sample) = &mut totals[frame as usize];
            if *last_sample == 0 {
                seen.push(frame);
            }
            if std::mem::replace(last_sample, sample) != sample {
                *total = total.saturating_add(value);
            }
        };
        count(leaf);
        stack.for_each(count);
    }

    /// Gives the frames that were seen, and starts again.
    fn drain(&mut self) -> impl ExactSizeIterator<Item = (u32, Cost)> {
        self.seen.drain(..).map(|frame| {
            let (total, _) = std::mem::take(&mut self.totals[frame as usize]);
            (frame, Cost { own: std::mem::take(&mut self.own[frame as usize]), total })
        })
    }
}

impl Totals {
    pub(super) fn reserve(&mut self, frames: usize, has_places: bool) {
        self.costs.totals.resize(frames, (0, 0));
        self.costs.own.resize(frames, 0);
        self.has_places = has_places;
    }

    /// `known` may have a row's frames, from the root, which saves looking each up. `waits` gets each
    /// set of labels' group, and gives those groups' waits.
    pub(super) fn add<'a>(
        &mut self,
        (profile, located): (&Parsed, &Located),
        known: impl Fn(u32) -> Option<&'a [u32]>,
        samples: &[Shown],
        (options, side): (&Options, Side),
        waits: impl FnOnce(&[usize]) -> HashMap<(usize, u32), Waits>,
    ) {
        let mut amounts = vec![None; profile.label_sets.len()];
        for shown in samples {
            amounts[shown.sample.label_set as usize]
                .get_or_insert(Amount::default())
                .count(shown, side);
        }
        let (mut keys, mut group_of) = (indexmap::IndexSet::new(), vec![0; amounts.len()]);
        for (position, amount) in
            amounts.into_iter().enumerate().filter_map(|it| Some((it.0, it.1?)))
        {
            let set = &profile.label_sets[position];
            let values: Vec<_> = options.by.iter().map(|key| profile.label(set, key)).collect();
            let group = self.groups.entry(values.clone()).or_default();
            group.amount.add(amount);
            if let Some(owner) = owner(profile, set, options.by.last().map(String::as_str)) {
                group.owners.entry(owner).or_default().add(amount);
            }
            group_of[position] = keys.insert_full(values).0;
        }
        for ((group, place), waits) in waits(&group_of) {
            if let Some(group) = self.groups.get_mut(&keys[group]) {
                group.waits.entry(place).or_default().add(&waits);
            }
        }
        let mut members = vec![Vec::new(); keys.len()];
        samples.iter().for_each(|it| members[group_of[it.sample.label_set as usize]].push(it));

        let (calls, lines) = (options.calls(), options.lines());
        if lines.is_some() {
            self.files.note_all(profile);
        }
        for (values, samples) in keys.into_iter().zip(members) {
            let group = self.groups.entry(values).or_default();
            for shown @ &Shown { sample, value, place, activity } in samples {
                if self.has_places {
                    add_on(group.places.entry(place).or_default(), side, value);
                }
                if !activity.is_among(&options.activities) {
                    continue;
                }
                add_on(&mut group.counted, side, value);
                match known(sample.row) {
                    Some(frames) => self.costs.add(frames.iter().rev().copied(), value),
                    None => self.costs.add(located.shown(profile.stack(sample)), value),
                }
                if let Some(pattern) = calls {
                    group.answers.add_calls(
                        pattern,
                        located.shown(profile.stack(sample)),
                        value,
                        side,
                    );
                }
                if let Some(pattern) = lines {
                    group.answers.add_lines(
                        pattern,
                        (profile, located),
                        &mut self.files,
                        shown,
                        side,
                    );
                }
            }
            let costs = self.costs.drain();
            group.functions.reserve(costs.len().saturating_sub(group.functions.len()));
            costs.for_each(|(frame, cost)| {
                group.functions.entry(frame).or_default()[side as usize].add(cost)
            });
        }
    }

    /// Over all groups.
    pub fn functions(&self) -> HashMap<u32, [Cost; 2]> {
        let mut sums = HashMap::<_, [Cost; 2]>::default();
        for (&frame, costs) in self.groups.values().flat_map(|group| &group.functions) {
            sums.entry(frame).or_default().iter_mut().zip(costs).for_each(|(sum, &it)| sum.add(it));
        }
        sums
    }
}

/// A name and what sets it apart from its like: a number needs both, and an interpreter its app.
fn owner(profile: &Parsed, set: &[Label], by: Option<&str>) -> Option<[String; 2]> {
    let label = |key| profile.label(set, key);
    Some(match by {
        Some("pid" | "ns_pid") => {
            ["comm", if label(APP).is_empty() { ROLE } else { APP }].map(label)
        }
        Some("tid") => [label("thread"), String::new()],
        Some(key @ (SERVICE_NAME | "exe" | "comm")) => [key, APP].map(label),
        Some(_) => return None,
        None => [SERVICE_NAME, APP].map(label),
    })
}

impl Cost {
    #[inline]
    pub(super) fn add(&mut self, other: Self) {
        self.own = self.own.saturating_add(other.own);
        self.total = self.total.saturating_add(other.total);
    }
}

impl Amount {
    #[inline]
    fn count(&mut self, shown: &Shown, side: Side) {
        add_on(&mut self.total, side, shown.value);
        add_on(
            &mut self.active,
            side,
            if shown.activity == Activity::Active { shown.value } else { 0 },
        );
    }

    pub fn add(&mut self, other: Self) {
        self.total = super::sum_of_pairs([self.total, other.total].into_iter());
        self.active = super::sum_of_pairs([self.active, other.active].into_iter());
    }
}
