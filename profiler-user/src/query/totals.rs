//! Self and total time by function. No stack is kept, so a day takes little more than an hour.

use foldhash::HashMap;

use super::Side;
use super::frames::Located;
use crate::profile::Parsed;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// In the function itself, and with all that it calls.
    pub own: i64,
    pub total: i64,
}

/// The samples that have one value of the label. Pairs are by [`Side`].
#[derive(Default)]
pub struct Group {
    pub total: [i64; 2],
    pub functions: HashMap<u32, [Cost; 2]>,
}

#[derive(Default)]
pub struct Totals {
    pub by: Option<String>,
    pub groups: HashMap<String, Group>,
    /// By frame: its cost in the group at hand, and the last sample that had it.
    scratch: Vec<(Cost, u64)>,
    samples: u64,
}

impl Totals {
    pub(super) fn new(by: Option<String>) -> Self {
        Self { by, ..Self::default() }
    }

    pub(super) fn add(&mut self, profile: &Parsed, located: &Located, frames: usize, side: Side) {
        self.scratch.resize(frames, Default::default());
        let mut members = HashMap::<String, Vec<_>>::default();
        let mut by_set = vec![Vec::new(); profile.label_sets.len()];
        profile.samples.iter().for_each(|sample| by_set[sample.label_set as usize].push(sample));
        for (set, samples) in profile.label_sets.iter().zip(by_set).filter(|it| !it.1.is_empty()) {
            let value = self.by.as_ref().map(|key| profile.label(set, key)).unwrap_or_default();
            members.entry(value).or_default().extend(samples);
        }

        let mut touched = Vec::new();
        for (value, samples) in members {
            let (group, before) = (self.groups.entry(value).or_default(), self.samples);
            for sample in samples {
                self.samples += 1;
                let value = profile.value(sample);
                group.total[side as usize] = group.total[side as usize].saturating_add(value);
                let mut own = value;
                located.stack(profile.stack(sample)).for_each(|frame| {
                    let (cost, last_sample) = &mut self.scratch[frame as usize];
                    if *last_sample <= before {
                        touched.push(frame);
                    }
                    // A recursive function counts once.
                    if std::mem::replace(last_sample, self.samples) != self.samples {
                        cost.add(Cost { own: std::mem::take(&mut own), total: value });
                    }
                });
            }
            for frame in touched.drain(..) {
                let cost = std::mem::take(&mut self.scratch[frame as usize].0);
                group.functions.entry(frame).or_default()[side as usize].add(cost);
            }
        }
    }
}

impl Cost {
    #[inline]
    pub fn add(&mut self, other: Self) {
        self.own = self.own.saturating_add(other.own);
        self.total = self.total.saturating_add(other.total);
    }
}
