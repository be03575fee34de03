//! Adds up windows, or smaller summaries, into a summary.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use prost::Message;
use rangemap::RangeSet;

use super::file::{PartWriter, Traits};
use super::{Part, Section, Slice, Summed, is_fleeting};
use crate::profile::{Builder, Copier, Counts, Parsed, Resident, Residents, proto};

const MOST_SLICES: i64 = 64;
/// What each row and each stack costs in its tables, besides values and frames.
const ENTRY_BYTES: usize = 64;

pub struct Summariser<W: Write> {
    /// By [`Section`].
    sections: [Vec<PartSum>; 2],
    output: PartWriter<W>,
    /// Past this many bytes the sums so far are written, and others begin.
    most_memory: usize,
}

struct PartSum {
    /// Only its columns and its period.
    model: Parsed,
    tables: Builder,
    /// Positions of locations, outermost first.
    stacks: IndexSet<Box<[u32]>, RandomState>,
    /// In all of those.
    frames: usize,
    slices: Vec<SliceSum>,
    /// By path, the first comment on why it has frames without a name.
    unnamed: BTreeMap<String, String>,
    residents: Residents,
    /// By PID, the lasting labels of a process that has a resident size.
    owners: HashMap<u32, Vec<proto::Label>>,
}

#[derive(Default)]
struct SliceSum {
    profiles: usize,
    spans: RangeSet<i64>,
    /// A stack, a set of labels, and how the sample was judged.
    keys: IndexSet<(u32, u32, u8), RandomState>,
    values: Vec<i64>,
}

impl<W: Write> Summariser<W> {
    pub fn new(output: W, most_memory: usize) -> Self {
        Self { sections: Default::default(), output: PartWriter::new(output), most_memory }
    }

    /// Takes a window, or a piece of that section of a summary.
    pub fn add(&mut self, profile: &mut Parsed, section: Section) -> Result<()> {
        profile.coarsen();
        let parts = &mut self.sections[section as usize];
        let known = parts.iter().position(|part| part.model.is_recorded_like(profile));
        let position = known.unwrap_or_else(|| {
            parts.push(PartSum::like(profile));
            parts.len() - 1
        });
        parts[position].add(profile, section);
        let memory = |section: Section| -> usize {
            self.sections[section as usize].iter().map(PartSum::memory).sum()
        };
        let (timeline, stacks) = (memory(Section::Timeline), memory(Section::Stacks));
        if timeline + stacks <= self.most_memory {
            return Ok(());
        }
        self.write(if timeline > stacks { Section::Timeline } else { Section::Stacks })
    }

    /// The bytes of the sums that did not fit in memory.
    pub fn written(&self) -> u64 {
        self.output.bytes
    }

    pub fn finish(mut self, has_stacks: bool) -> Result<()> {
        self.write(Section::Timeline)?;
        self.write(Section::Stacks)?;
        let is_uniform = self.sections.iter().all(|parts| parts.len() <= 1);
        Ok(self.output.finish(Traits { has_stacks, is_uniform })?)
    }

    fn write(&mut self, section: Section) -> Result<()> {
        for part in self.sections[section as usize].iter_mut().filter(|it| !it.slices.is_empty()) {
            let empty = PartSum::like(&part.model);
            self.output.write(section, &std::mem::replace(part, empty).finish())?;
        }
        Ok(())
    }
}

impl PartSum {
    fn like(profile: &Parsed) -> Self {
        let (columns, period_measure) = (profile.columns.clone(), profile.period_measure.clone());
        let (&Parsed { shown, period, .. }, tables) = (profile, Builder::like(profile));
        let (stacks, frames, slices, unnamed, residents, owners) = Default::default();
        let model = Parsed { columns, shown, period, period_measure, ..Parsed::default() };
        Self { model, tables, stacks, frames, slices, unnamed, residents, owners }
    }

    fn add(&mut self, profile: &Parsed, section: Section) {
        if section == Section::Timeline || self.slices.is_empty() {
            self.slices.push(SliceSum::default());
        }
        let Some(slice) = self.slices.last_mut() else { return };
        slice.profiles += profile.count();
        slice.spans.extend(profile.spans().into_iter().filter(|span| !span.is_empty()));

        let mut copier = Copier::new(profile, &mut self.tables);
        let sized = profile.comments.iter().filter_map(|comment| Resident::from_comment(comment));
        let sized: Vec<_> = sized.map(|resident| resident.pid).collect();
        let (mut label_sets, mut stack) = (vec![None; profile.label_sets.len()], Vec::new());
        for sample in &profile.samples {
            let set = &profile.label_sets[sample.label_set as usize];
            let labels = *label_sets[sample.label_set as usize].get_or_insert_with(|| {
                let lasting = set.iter().filter(|label| !is_fleeting(profile.string(label.key)));
                let lasting = copier.label_list(lasting);
                let pid = profile.label(set, "pid").parse().ok().filter(|pid| sized.contains(pid));
                self.owners.extend(pid.map(|pid| (pid, lasting.clone())));
                add_empty_sample(copier.builder, lasting)
            });
            let kept = match section {
                Section::Stacks => usize::MAX,
                Section::Timeline => profile.marker(sample).is_some().into(),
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

        self.residents.add(&profile.comments);
        for comment in &profile.comments {
            if let Some((path, _)) = Counts::unnamed_in(comment) {
                self.unnamed.entry(path.to_owned()).or_insert_with(|| comment.clone());
            }
        }
    }

    /// An estimate.
    fn memory(&self) -> usize {
        let rows =
            self.slices.iter().map(|it| it.keys.len() * ENTRY_BYTES + size_of_val(&*it.values));
        let stacks = self.stacks.len() * ENTRY_BYTES + self.frames * size_of::<u32>();
        self.tables.memory() + stacks + rows.sum::<usize>()
    }

    fn finish(mut self) -> Part {
        let mut comments = Vec::from_iter(self.unnamed.into_values());
        for resident in self.residents.largest_first() {
            comments.push(resident.comment());
            // A filter keeps the sizes of the processes whose samples it keeps.
            if let Some(mut labels) = self.owners.remove(&resident.pid) {
                let (key, num) = (self.tables.string("pid"), resident.pid.into());
                labels.push(proto::Label { key, num, ..proto::Label::default() });
                add_empty_sample(&mut self.tables, labels);
            }
        }
        let columns = self.model.columns.len();
        let slices = joined(self.slices, columns).map(|it| it.finish(&self.stacks, columns));
        let slices = slices.collect();
        Part { slices, tables: self.tables.finish(0, Duration::ZERO, &comments).encode_to_vec() }
    }
}

/// Returns its position.
fn add_empty_sample(tables: &mut Builder, labels: Vec<proto::Label>) -> u32 {
    let labels = tables.label_set(labels);
    tables.add_values(labels, &[], []) as u32
}

/// By time and not by count, so that no slice reaches across a long pause.
fn joined(slices: Vec<SliceSum>, columns: usize) -> impl Iterator<Item = SliceSum> {
    let spans = || slices.iter().flat_map(|slice| slice.spans.iter());
    let first = spans().map(|span| span.start).min().unwrap_or(0);
    let length = (spans().map(|span| span.end).max().unwrap_or(0) - first) / MOST_SLICES + 1;
    let mut joined = BTreeMap::<_, SliceSum>::new();
    for slice in slices {
        let start = slice.spans.first().map_or(first, |span| span.start);
        let Some(sum) = joined.get_mut(&((start - first) / length)) else {
            joined.insert((start - first) / length, slice);
            continue;
        };
        sum.profiles += slice.profiles;
        sum.spans.extend(slice.spans);
        let rows = slice.keys.into_iter().zip(slice.values.chunks(columns));
        rows.for_each(|(key, values)| sum.add(key, values));
    }
    joined.into_values()
}

impl SliceSum {
    fn add(&mut self, key: (u32, u32, u8), values: &[i64]) {
        if values.iter().any(|&value| value != 0) {
            let position = self.keys.insert_full(key).0;
            self.values.resize(self.keys.len() * values.len(), 0);
            for (sum, &value) in self.values[position * values.len()..].iter_mut().zip(values) {
                *sum = sum.saturating_add(value);
            }
        }
    }

    fn finish(self, stacks: &IndexSet<Box<[u32]>, RandomState>, columns: usize) -> Slice {
        let mut samples: Vec<_> = self.keys.iter().zip(self.values.chunks(columns)).collect();
        samples.sort_unstable_by_key(|&(&key, _)| (&stacks[key.0 as usize], key));
        let (mut rows, mut values, mut last) = (Vec::new(), Vec::new(), &[][..]);
        for (&(stack, labels, judged), own) in samples {
            let stack = &*stacks[stack as usize];
            let shared = stack.iter().zip(last).take_while(|(one, other)| one == other).count();
            rows.extend([labels, judged.into(), shared as u32, (stack.len() - shared) as u32]);
            rows.extend(&stack[shared..]);
            values.extend(own);
            last = stack;
        }
        let spans: Vec<Range<i64>> = self.spans.into_iter().collect();
        Slice { summed: Summed { profiles: self.profiles, spans }, rows, values }
    }
}
