//! Adds up windows, or the slices of other sums.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use prost::Message;

use super::{CodeKept, Detail, LabelsKept, Part, Slice, Summed};
use crate::profile::{Builder, Copier, Facts, Lives, Parsed, proto};

/// What each row and each stack costs in its tables, besides values and frames.
const ENTRY_BYTES: usize = 64;
/// In a part without the label `pid`, this many processes are told apart. Later ones go by their program.
const MOST_PROCESSES: usize = 1024;

pub struct Summer {
    pub detail: Detail,
    parts: Vec<PartSum>,
    /// Whether windows have come that differ in their events or their frequency.
    pub is_mixed: bool,
}

struct PartSum {
    /// Only its columns and its period.
    model: Parsed,
    tables: Builder,
    /// Positions of locations, outermost first.
    stacks: IndexSet<Box<[u32]>, RandomState>,
    /// In all of those.
    frames: usize,
    /// The sets of labels that are there only for a process's life.
    processes: IndexSet<Vec<proto::Label>, RandomState>,
    slices: Vec<SliceSum>,
}

/// A stack, a set of labels, and how the sample was judged.
type Row = (u32, u32, u8);

#[derive(Default)]
struct SliceSum {
    summed: Summed,
    facts: Option<Facts>,
    rows: IndexSet<Row, RandomState>,
    values: Vec<i64>,
}

impl Summer {
    pub fn new(detail: Detail) -> Self {
        Self { detail, parts: Vec::new(), is_mixed: false }
    }

    /// The profile loses the detail that the sum does not keep. Beside summaries, it has only their labels.
    pub fn add(&mut self, profile: &mut Parsed, is_beside_summaries: bool) {
        if is_beside_summaries && matches!(self.detail.labels, LabelsKept::All) {
            self.detail.labels = LabelsKept::Lasting;
        }
        if self.detail.code != CodeKept::Lines {
            profile.coarsen();
        }
        if self.detail.code != CodeKept::Markers {
            profile.settle_lives();
        }
        let known = self.parts.iter().position(|part| part.model.is_recorded_like(profile));
        let position = known.unwrap_or_else(|| {
            self.is_mixed |= !self.parts.is_empty();
            self.parts.push(PartSum::like(profile));
            self.parts.len() - 1
        });
        let part = &mut self.parts[position];
        part.add(profile, &self.detail);
        if part.slices.len() > 2 * self.detail.most_slices {
            part.join_slices(self.detail.most_slices);
        }
    }

    /// An estimate.
    pub fn memory(&self) -> usize {
        self.parts.iter().map(PartSum::memory).sum()
    }

    /// By path, the source lines that the samples so far are in.
    pub fn lines(&self) -> BTreeMap<&str, BTreeSet<i64>> {
        let mut lines = BTreeMap::<_, BTreeSet<_>>::new();
        for (path, line) in self.parts.iter().flat_map(|part| part.tables.lines()) {
            lines.entry(path).or_default().insert(line);
        }
        lines
    }

    /// Gives the sums so far, and begins others.
    pub fn take_parts(&mut self) -> Vec<Part> {
        let filled = self.parts.iter_mut().filter(|part| !part.slices.is_empty());
        let taken = filled.map(|part| std::mem::replace(part, PartSum::like(&part.model)));
        taken.map(|part| part.finish(self.detail.most_slices)).collect()
    }
}

impl PartSum {
    fn like(profile: &Parsed) -> Self {
        let (columns, period_measure) = (profile.columns.clone(), profile.period_measure.clone());
        let (&Parsed { shown, period, .. }, tables) = (profile, Builder::like(profile));
        let (stacks, frames, processes, slices) = Default::default();
        let model = Parsed { columns, shown, period, period_measure, ..Parsed::default() };
        Self { model, tables, stacks, frames, processes, slices }
    }

    fn add(&mut self, profile: &Parsed, detail: &Detail) {
        if detail.most_slices > 1 || self.slices.is_empty() {
            self.slices.push(SliceSum::default());
        }
        let Some(slice) = self.slices.last_mut() else { return };
        slice.summed.add(&Summed { profiles: profile.count(), time: profile.covered() });

        let mut copier = Copier::new(profile, &mut self.tables);
        let (mut label_sets, mut stack) = (vec![None; profile.label_sets.len()], Vec::new());
        for sample in &profile.samples {
            let set = &profile.label_sets[sample.label_set as usize];
            let labels = *label_sets[sample.label_set as usize].get_or_insert_with(|| {
                let kept = set.iter().filter(|label| detail.labels.has(profile.string(label.key)));
                let kept = copier.label_list(kept);
                add_empty_sample(copier.builder, kept)
            });
            let kept = match detail.code {
                CodeKept::Markers => profile.marker(sample).is_some().into(),
                _ => usize::MAX,
            };
            let locations = profile.stack(sample).iter().rev().take(kept);
            stack.clear();
            stack.extend(locations.map(|&location| copier.location(location) as u32 - 1));
            let known = self.stacks.get_index_of(stack.as_slice());
            let stack = known.unwrap_or_else(|| {
                self.frames += stack.len();
                self.stacks.insert_full(stack.as_slice().into()).0
            });
            slice.add((stack as u32, labels, sample.judged), profile.values(sample));
        }

        let Some(lives) = profile.facts.lives.as_ref().filter(|_| detail.code != CodeKept::Markers)
        else {
            return;
        };
        let mut copied = Lives { watched: lives.watched.clone(), ..Lives::default() };
        let is_sized = |set| {
            profile.label(set, "pid").parse().is_ok_and(|pid| profile.facts.residents.has(pid))
        };
        for (&(source, labels), life) in &lives.all {
            let set = &profile.label_sets[labels as usize];
            let mut kept_with = |pid: &str| {
                let is_kept =
                    |key| key == pid || detail.labels.has(key) || LabelsKept::Lasting.has(key);
                copier.label_list(set.iter().filter(|label| is_kept(profile.string(label.key))))
            };
            let mut kept = kept_with("pid");
            let has_room = self.processes.len() < MOST_PROCESSES || self.processes.contains(&kept);
            if has_room && (!life.is_brief || is_sized(set)) {
                self.processes.insert(kept.clone());
            } else {
                kept = kept_with("");
            }
            copied.insert((source, add_empty_sample(copier.builder, kept)), life);
        }
        Facts { lives: Some(copied), ..profile.facts.clone() }.add_to(&mut slice.facts);
    }

    fn memory(&self) -> usize {
        let rows =
            self.slices.iter().map(|it| it.rows.len() * ENTRY_BYTES + size_of_val(&*it.values));
        let stacks = self.stacks.len() * ENTRY_BYTES + self.frames * size_of::<u32>();
        self.tables.memory() + stacks + rows.sum::<usize>()
    }

    /// By time and not by count, so that no slice reaches across a long pause.
    fn join_slices(&mut self, most: usize) {
        let extents = || self.slices.iter().map(|slice| slice.summed.time.extent());
        let first = extents().map(|it| it.start).min().unwrap_or(0);
        let length = (extents().map(|it| it.end).max().unwrap_or(0) - first) / most as i64 + 1;
        let mut joined = BTreeMap::<_, SliceSum>::new();
        for slice in self.slices.drain(..) {
            let step = (slice.summed.time.extent().start - first) / length;
            let Some(sum) = joined.get_mut(&step) else {
                joined.insert(step, slice);
                continue;
            };
            sum.summed.add(&slice.summed);
            slice.facts.iter().for_each(|facts| facts.add_to(&mut sum.facts));
            let rows = slice.rows.into_iter().zip(slice.values.chunks(self.model.columns.len()));
            rows.for_each(|(row, values)| sum.add(row, values));
        }
        self.slices.extend(joined.into_values());
    }

    fn finish(mut self, most_slices: usize) -> Part {
        if self.slices.len() > most_slices {
            self.join_slices(most_slices);
        }
        let all = self.slices.iter().flat_map(|slice| &slice.rows).map(|&row| (row, ()));
        let mut all: IndexMap<_, _, RandomState> = all.collect();
        let stack = |row: &Row| &*self.stacks[row.0 as usize];
        all.sort_unstable_by(|one, _, other, _| (stack(one), one).cmp(&(stack(other), other)));
        let (mut rows, mut last) = (Vec::new(), &[][..]);
        for row @ &(_, labels, judged) in all.keys() {
            let shared =
                stack(row).iter().zip(last).take_while(|(one, other)| one == other).count();
            last = stack(row);
            rows.extend([labels, judged.into(), shared as u32, (last.len() - shared) as u32]);
            rows.extend(&last[shared..]);
        }
        let positions: HashMap<_, _> = all.into_keys().zip(0..).collect();
        let columns = self.model.columns.len();
        let slices = self.slices.into_iter().map(|it| it.finish(&positions, columns)).collect();
        Part { tables: self.tables.finish(0, Duration::ZERO).encode_to_vec().into(), rows, slices }
    }
}

/// Returns its position.
fn add_empty_sample(tables: &mut Builder, labels: Vec<proto::Label>) -> u32 {
    let labels = tables.label_set(labels);
    tables.add_values(labels, &[], []) as u32
}

impl SliceSum {
    fn add(&mut self, row: Row, values: &[i64]) {
        if values.iter().any(|&value| value != 0) {
            let position = self.rows.insert_full(row).0;
            self.values.resize(self.rows.len() * values.len(), 0);
            for (sum, &value) in self.values[position * values.len()..].iter_mut().zip(values) {
                *sum = sum.saturating_add(value);
            }
        }
    }

    fn finish(self, positions: &HashMap<Row, u32>, columns: usize) -> Slice {
        let rows = self.rows.iter().map(|row| positions[row]);
        let mut rows: Vec<_> = rows.zip(self.values.chunks(columns)).collect();
        rows.sort_unstable_by_key(|it| it.0);
        let steps = rows.iter().scan(0, |last, it| Some(it.0 - std::mem::replace(last, it.0)));
        let values = (0..columns).flat_map(|column| rows.iter().map(move |it| it.1[column]));
        let (summed, facts) = (self.summed, self.facts.unwrap_or_default());
        Slice { summed, facts, steps: steps.collect(), values: values.collect() }
    }
}
