//! Values by time, labels and stack, in as much detail as a view needs.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::frames::LocationFrames;
use super::{Shown, Side};
use crate::profile::{Parsed, is_fleeting, proto};

/// Slices grow longer to stay within about this many for each side.
const MOST_SLICES: usize = 400;

#[derive(Clone)]
pub enum LabelsKept {
    All,
    Only(Vec<String>),
}

#[derive(Clone)]
pub struct Detail {
    pub labels: LabelsKept,
    /// If false, a stack is empty or just `[lost]` or `[truncated]`.
    pub has_stacks: bool,
    pub has_times: bool,
}

/// The positions of a set of labels, of a stack and of a place.
pub type Key = (u32, u32, u32);

/// Profiles that were taken at about one time.
pub struct Slice {
    /// From the first start to the last end.
    pub span: Range<i64>,
    pub values: HashMap<Key, i64>,
}

pub struct StackTable {
    detail: Detail,
    /// Whether an interpreter's own frames are kept, whatever people are shown.
    has_every_frame: bool,
    /// Frames, root first.
    pub stacks: IndexSet<Box<[u32]>, RandomState>,
    pub label_sets: IndexSet<Vec<(String, String)>, RandomState>,
    /// For each side, by the start shifted right.
    slices: [BTreeMap<i64, Slice>; 2],
    shifts: [u32; 2],
}

impl StackTable {
    pub(super) fn new(detail: Detail, has_every_frame: bool) -> Self {
        let shift = if detail.has_times { 0 } else { i64::BITS - 1 };
        let (stacks, label_sets, slices) = Default::default();
        Self { detail, has_every_frame, stacks, label_sets, slices, shifts: [shift; 2] }
    }

    /// Oldest first.
    pub fn slices(&self, side: Side) -> impl Iterator<Item = &Slice> {
        self.slices[side as usize].values()
    }

    /// Over all time.
    pub fn sums(&self) -> HashMap<Key, [i64; 2]> {
        let mut sums = HashMap::<_, [i64; 2]>::default();
        for side in [Side::Current, Side::Base] {
            for (&key, &value) in self.slices(side).flat_map(|slice| &slice.values) {
                let sum = &mut sums.entry(key).or_default()[side as usize];
                *sum = sum.saturating_add(value);
            }
        }
        sums
    }

    /// Over all time: for the values of these keys, each stack's sums.
    pub fn grouped(&self, keys: &[String]) -> BTreeMap<Vec<&str>, BTreeMap<u32, [i64; 2]>> {
        let values = self.label_sets.iter().map(|set| {
            let value = |key| set.iter().find(|(own, _)| own == key).map_or("", |(_, value)| value);
            keys.iter().map(value).collect::<Vec<_>>()
        });
        let (values, mut groups) =
            (Vec::from_iter(values), BTreeMap::<_, BTreeMap<_, [i64; 2]>>::new());
        for ((set, stack, _), part) in self.sums() {
            let sum =
                groups.entry(values[set as usize].clone()).or_default().entry(stack).or_default();
            *sum = [0, 1].map(|side| sum[side].saturating_add(part[side]));
        }
        groups
    }

    pub(super) fn add(
        &mut self,
        profile: &Parsed,
        samples: &[Shown],
        located: &LocationFrames,
        side: Side,
        is_summarised: bool,
    ) {
        let mut slice = Slice { span: profile.span(), values: HashMap::default() };
        let (mut label_sets, mut stack) = (vec![None; profile.label_sets.len()], Vec::new());
        for &Shown { sample, value, place } in samples {
            let set = sample.label_set as usize;
            let labels = *label_sets[set].get_or_insert_with(|| {
                self.label_set(profile, &profile.label_sets[set], is_summarised)
            });
            let locations = profile.stack(sample);
            let kept = match self.detail.has_stacks {
                true => locations.len(),
                false => usize::from(profile.marker(sample).is_some()),
            };
            stack.clear();
            match &locations[locations.len() - kept..] {
                kept if self.has_every_frame => {
                    located.stack(kept).rev().for_each(|it| stack.push(it))
                }
                kept => located.shown(kept).rev().for_each(|it| stack.push(it)),
            }
            let known = self.stacks.get_index_of(stack.as_slice());
            let stack = known.unwrap_or_else(|| self.stacks.insert_full(stack.as_slice().into()).0);
            slice.count((labels, stack as u32, place), value);
        }

        let (slices, shift) = (&mut self.slices[side as usize], &mut self.shifts[side as usize]);
        slice.join(slices, *shift);
        while slices.len() > MOST_SLICES {
            *shift += 1;
            std::mem::take(slices).into_values().for_each(|slice| slice.join(slices, *shift));
        }
    }

    fn label_set(&mut self, profile: &Parsed, set: &[proto::Label], is_summarised: bool) -> u32 {
        let mut keys: Vec<_> = match &self.detail.labels {
            LabelsKept::All => set.iter().map(|label| profile.string(label.key)).collect(),
            LabelsKept::Only(keys) => keys.iter().map(String::as_str).collect(),
        };
        keys.retain(|key| !(is_summarised && is_fleeting(key)));
        let pairs = keys.into_iter().map(|key| (key.to_owned(), profile.label(set, key)));
        self.label_sets.insert_full(pairs.collect()).0 as u32
    }
}

impl Slice {
    #[inline]
    fn count(&mut self, key: Key, value: i64) {
        let sum = self.values.entry(key).or_default();
        *sum = sum.saturating_add(value);
    }

    fn join(self, slices: &mut BTreeMap<i64, Self>, shift: u32) {
        let key = self.span.start >> shift;
        let Some(other) = slices.get_mut(&key) else {
            slices.insert(key, self);
            return;
        };
        other.span = other.span.start.min(self.span.start)..other.span.end.max(self.span.end);
        self.values.into_iter().for_each(|(key, value)| other.count(key, value));
    }
}
