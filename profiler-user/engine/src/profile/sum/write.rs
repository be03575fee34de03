//! Adds up windows, or the slices of other sums.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use prost::Message;

use super::{CodeKept, Detail, Grade, LabelsKept, Part, Slice, Slicing, Summed, wire};
use crate::profile::vitals::LabelTable;
use crate::profile::{Builder, Copier, Facts, Lives, Parsed, Parties, Times, proto};

/// What each row and each stack costs in its tables, besides values and frames.
const ENTRY_BYTES: usize = 64;
/// In a part without the label `pid`, this many processes are told apart. Later ones go by their program.
const MOST_PROCESSES: usize = 1024;
/// In a sum whose slices are limited. They take about a MiB of a page.
const MOST_MOMENTS_IN_SLICES: usize = 1 << 19;

pub struct Summer {
    pub detail: Detail,
    /// What it gives up for good, where it takes its windows' place.
    grade: Grade,
    parts: Vec<PartSum>,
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
    rows: IndexSet<Row, RandomState>,
    slices: Vec<SliceSum>,
    /// By row, its position in the slice that was last added to, if that has it.
    positions: Vec<u32>,
}

/// A stack, a set of labels, and the parties to a wait.
type Row = (u32, u32, Parties);

#[derive(Default)]
struct SliceSum {
    summed: Summed,
    facts: Option<Facts>,
    rows: Vec<u32>,
    /// Row by row.
    values: Vec<i64>,
    /// Their samples are the part's rows.
    times: Times,
}

impl Summer {
    pub fn new(detail: Detail) -> Self {
        Self { detail, grade: Grade::Whole, parts: Vec::new() }
    }

    pub fn at(grade: Grade) -> Self {
        Self { grade, ..Self::new(grade.detail()) }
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
        if let LabelsKept::Only(_) = self.detail.labels {
            profile.facts.vitals = Default::default();
        }
        let known = self.parts.iter().position(|part| part.model.is_recorded_like(profile));
        let position = known.unwrap_or_else(|| {
            self.parts.push(PartSum::like(profile));
            self.parts.len() - 1
        });
        let part = &mut self.parts[position];
        part.add(profile, &self.detail, self.grade.max(profile.grade()));
        let Slicing::AtMost(most) = self.detail.slicing else { return };
        if part.slices.len() > 2 * most {
            part.join_slices(most);
        }
        let moments = || part.slices.iter().map(|slice| slice.times.moments()).sum::<usize>();
        if self.detail.keeps_times && moments() > MOST_MOMENTS_IN_SLICES {
            self.detail.keeps_times = false;
            part.slices.iter_mut().for_each(|slice| slice.times.give_up());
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
        taken.map(|part| part.finish(self.detail.slicing)).collect()
    }
}

impl PartSum {
    fn like(profile: &Parsed) -> Self {
        let (columns, period_measure) = (profile.columns.clone(), profile.period_measure.clone());
        let (&Parsed { shown, period, .. }, tables) = (profile, Builder::like(profile));
        let (stacks, frames, processes, rows, slices, positions) = Default::default();
        let model = Parsed { columns, shown, period, period_measure, ..Parsed::default() };
        Self { model, tables, stacks, frames, processes, rows, slices, positions }
    }

    fn add(&mut self, profile: &Parsed, detail: &Detail, grade: Grade) {
        let goes_on = |last: &SliceSum| match detail.slicing {
            Slicing::Each => false,
            Slicing::Steps(step) => {
                let step = step.as_nanos() as i64;
                last.summed.time.extent().start / step == profile.start / step
            }
            Slicing::AtMost(most) => most == 1,
        };
        if !self.slices.last().is_some_and(goes_on) {
            self.slices.push(SliceSum::default());
        }
        let Some(slice) = self.slices.last_mut() else { return };
        slice.summed.add(&Summed { profiles: profile.count(), time: profile.covered(), grade });

        let mut copier = Copier::new(profile, &mut self.tables);
        let (mut label_sets, mut stack) = (vec![None; profile.label_sets.len()], Vec::new());
        let has_times = detail.keeps_times && profile.moments.is_some();
        let mut row_of = vec![None; if has_times { profile.rows() } else { 0 }];
        for sample in
            profile.samples.iter().filter(|it| profile.values(it).iter().any(|&it| it != 0))
        {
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
            let parties = match detail.code {
                CodeKept::Markers => Parties::default(),
                _ => copier.parties(sample.parties, |key| detail.labels.has_for_parties(key)),
            };
            let row = self.rows.insert_full((stack as u32, labels, parties)).0;
            self.positions.resize(self.rows.len(), 0);
            slice.add(row as u32, profile.values(sample), &mut self.positions);
            if let Some(slot) = row_of.get_mut(sample.row as usize) {
                *slot = Some(row as u32);
            }
        }
        slice.times.add(has_times.then(|| profile.moments_at(&row_of)).flatten());

        let Some(lives) = profile.facts.lives.as_ref().filter(|_| detail.code != CodeKept::Markers)
        else {
            let vitals = profile.facts.vitals.clone();
            return Facts { vitals, ..Facts::default() }.add_to(&mut slice.facts);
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
        let slices = self.slices.iter().map(|it| {
            let lives =
                it.facts.iter().flat_map(|it| &it.lives).map(|it| it.all.len()).sum::<usize>();
            size_of_val(&*it.rows)
                + size_of_val(&*it.values)
                + it.times.memory()
                + lives * ENTRY_BYTES
                + it.facts.as_ref().map_or(0, |it| it.vitals.memory())
        });
        let stacks = self.stacks.len() * ENTRY_BYTES + self.frames * size_of::<u32>();
        self.tables.memory() + stacks + self.rows.len() * ENTRY_BYTES / 2 + slices.sum::<usize>()
    }

    /// By time and not by count, so that no slice reaches across a long pause.
    fn join_slices(&mut self, most: usize) {
        let extents = || self.slices.iter().map(|slice| slice.summed.time.extent());
        let first = extents().map(|it| it.start).min().unwrap_or(0);
        let length = (extents().map(|it| it.end).max().unwrap_or(0) - first) / most as i64 + 1;
        let step = |slice: &SliceSum| (slice.summed.time.extent().start - first) / length;
        let mut apart = std::mem::take(&mut self.slices);
        apart.sort_by_key(step);
        let mut last_step = None;
        for slice in apart {
            if last_step.replace(step(&slice)) != last_step {
                self.slices.push(SliceSum::default());
            }
            let Some(sum) = self.slices.last_mut() else { return };
            sum.summed.add(&slice.summed);
            slice.facts.iter().for_each(|facts| facts.add_to(&mut sum.facts));
            sum.times.append(slice.times);
            let rows = slice.rows.into_iter().zip(slice.values.chunks(self.model.columns.len()));
            rows.for_each(|(row, values)| sum.add(row, values, &mut self.positions));
        }
    }

    fn finish(mut self, slicing: Slicing) -> Part {
        if let Slicing::AtMost(most) = slicing
            && self.slices.len() > most
        {
            self.join_slices(most);
        }
        // In the order of their stacks, each row has most of its callers from the one before.
        let stack = |row: u32| &*self.stacks[self.rows[row as usize].0 as usize];
        let mut sorted = Vec::from_iter(self.stacks.iter().zip(0..));
        sorted.sort_unstable();
        let mut stack_ranks = vec![0u32; sorted.len()];
        (0..).zip(sorted).for_each(|(rank, (_, stack)): (_, (_, usize))| stack_ranks[stack] = rank);
        let mut order = Vec::from_iter(0..self.rows.len() as u32);
        order.sort_by_cached_key(|&row| {
            let (stack, labels, parties) = self.rows[row as usize];
            (stack_ranks[stack as usize], labels, parties)
        });
        let (mut part, mut last) = (wire::Part::default(), &[][..]);
        let mut ranks = vec![0; order.len()];
        for (rank, &row) in (0..).zip(&order) {
            let (_, labels, parties) = self.rows[row as usize];
            let shared =
                stack(row).iter().zip(last).take_while(|(one, other)| one == other).count();
            part.changes
                .extend([last.len() - shared, stack(row).len() - shared].map(|it| it as u32));
            last = stack(row);
            part.locations.extend(&last[shared..]);
            part.labels.push(labels);
            part.parties.extend([parties.waker, parties.holder]);
            ranks[row as usize] = rank;
        }
        if part.parties.iter().all(|&number| number == 0) {
            part.parties.clear();
        }
        let columns = self.model.columns.len();
        let slices =
            self.slices.into_iter().map(|it| it.finish(&ranks, columns, &mut self.positions));
        let mut services = LabelTable::default();
        part.slices = slices.map(|slice| slice.encode(&self.model, &mut services)).collect();
        part.service_labels = services.iter().map(Into::into).collect();
        part.tables = self.tables.finish(0, Duration::ZERO).encode_to_vec().into();
        Part(part.encode_to_vec().into())
    }
}

/// Returns its position.
fn add_empty_sample(tables: &mut Builder, labels: Vec<proto::Label>) -> u32 {
    let labels = tables.label_set(labels);
    tables.add_values(labels, &[], []) as u32
}

impl SliceSum {
    /// `positions` need no clearing between slices: one that is stale does not lead back to its row.
    fn add(&mut self, row: u32, values: &[i64], positions: &mut [u32]) {
        let position = &mut positions[row as usize];
        if self.rows.get(*position as usize) != Some(&row) {
            *position = self.rows.len() as u32;
            self.rows.push(row);
            self.values.resize(self.rows.len() * values.len(), 0);
        }
        for (sum, &value) in self.values[*position as usize * values.len()..].iter_mut().zip(values)
        {
            *sum = sum.saturating_add(value);
        }
    }

    /// `ranks` has each row's final number. `positions` is room to work in.
    fn finish(self, ranks: &[u32], columns: usize, positions: &mut [u32]) -> Slice {
        let mut rows: Vec<_> = self.rows.into_iter().zip(self.values.chunks(columns)).collect();
        rows.sort_unstable_by_key(|it| ranks[it.0 as usize]);
        (0..).zip(&rows).for_each(|(position, it)| positions[it.0 as usize] = position);
        Slice {
            summed: self.summed,
            facts: self.facts.unwrap_or_default(),
            rows: rows.iter().map(|it| ranks[it.0 as usize]).collect(),
            values: (0..columns)
                .flat_map(|column| rows.iter().map(move |it| it.1[column]))
                .collect(),
            times: self.times.finish_at(positions),
        }
    }
}
