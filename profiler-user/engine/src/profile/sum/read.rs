//! Checks a part of a sum, and lays its slices out as profiles.

use anyhow::{Context, Result, ensure};

use super::{CodeKept, Detail, LabelsKept, Part, Slice, Summed, Summer};
use crate::profile::{Parsed, Sample, TooCostly};

const MOST_SLICES: usize = 4096;
const DEEPEST_STACK: usize = 1 << 16;

pub struct Sum {
    /// It has the tables and the stacks of all rows, and the samples of the slices last asked for.
    piece: Parsed,
    rows: Vec<Sample>,
    pub slices: Vec<Slice>,
}

impl Sum {
    /// Fails with [`TooCostly`] before it takes much more than `memory`.
    pub fn of(Part { tables, rows: coded, slices }: Part, memory: usize) -> Result<Self> {
        let mut piece = Parsed::read_pprof_within(&tables, memory)?;
        let label_sets: Vec<_> = piece.samples.drain(..).map(|it| it.label_set).collect();
        let (mut rows, mut rest, mut stack) = (Vec::new(), &coded[..], Vec::new());
        let row_bytes = size_of::<Sample>() + piece.columns.len() * size_of::<i64>();
        // Rows share frames, so they have at least this many.
        piece.stacks.reserve(coded.len());
        while !rest.is_empty() {
            let (labels, judged) =
                next_row(&mut rest, &mut stack, piece.locations.len()).context("a row is wrong")?;
            let label_set = *label_sets.get(labels).context("a row is wrong")?;
            let first = piece.stacks.len() as u32;
            piece.stacks.extend(stack.iter().rev());
            let (stack, row) = (first..piece.stacks.len() as u32, rows.len() as u32);
            rows.push(Sample { label_set, judged, stack, row });
            let bytes = size_of_val(&*piece.stacks) + rows.len() * row_bytes;
            ensure!(bytes <= memory.min(u32::MAX as usize), TooCostly(memory));
        }
        ensure!(slices.len() <= MOST_SLICES, "it has too many slices");
        let mut sum = Self { piece, rows, slices };
        for slice in &mut sum.slices {
            let columns = sum.piece.columns.len();
            slice.check(sum.rows.len(), columns, &label_sets).context("a slice is wrong")?;
        }
        sum.piece.is_judged = true;
        Ok(sum)
    }

    /// Its samples and its values are those of the last [`Self::piece`].
    pub fn tables(&self) -> &Parsed {
        &self.piece
    }

    /// One slice's samples, each with its value in a column.
    pub fn samples<'a>(
        &'a self,
        slice: &'a Slice,
        column: usize,
    ) -> impl Iterator<Item = (&'a Sample, i64)> {
        slice.rows().map(|row| &self.rows[row]).zip(slice.column(column).iter().copied())
    }

    /// The slices at these positions as one profile. The caller may take samples out of it.
    pub fn piece(&mut self, slices: &[usize]) -> &mut Parsed {
        let (piece, mut summed, mut facts) = (&mut self.piece, Summed::default(), None);
        let (columns, mut is_present) = (piece.columns.len(), vec![false; self.rows.len()]);
        piece.values.clear();
        piece.values.resize(self.rows.len() * columns, 0);
        for slice in slices.iter().map(|&position| &self.slices[position]) {
            summed.add(&slice.summed);
            slice.facts.add_to(&mut facts);
            slice.rows().for_each(|row| is_present[row] = true);
            for column in 0..columns {
                for (row, &value) in slice.rows().zip(slice.column(column)) {
                    let sum = &mut piece.values[row * columns + column];
                    *sum = sum.saturating_add(value);
                }
            }
        }
        let present = self.rows.iter().zip(is_present).filter(|it| it.1);
        piece.samples.clear();
        piece.samples.extend(present.map(|(row, _)| row.clone()));
        let extent = summed.time.extent();
        (piece.start, piece.duration) = (extent.start, extent.end - extent.start);
        (piece.summed, piece.facts) = (Some(summed), facts.unwrap_or_default());
        piece
    }
}

/// Makes `stack` the next row's, and returns the position of its labels and how it was judged.
fn next_row(coded: &mut &[u32], stack: &mut Vec<u32>, locations: usize) -> Option<(usize, u8)> {
    let (&[labels, judged, shared, count], rest) = coded.split_first_chunk()?;
    let (added, rest) = rest.split_at_checked(count as usize)?;
    let is_located = added.iter().all(|&it| (it as usize) < locations);
    (is_located && shared as usize <= stack.len()).then_some(())?;
    stack.truncate(shared as usize);
    stack.extend_from_slice(added);
    *coded = rest;
    (stack.len() <= DEEPEST_STACK).then_some((labels as usize, judged as u8))
}

impl Slice {
    /// Of a recording's windows, only the last counts its run.
    pub fn is_part_of_a_run(&self) -> bool {
        self.facts.runs.is_some_and(|runs| runs.count == 0)
    }

    fn rows(&self) -> impl Iterator<Item = usize> {
        self.steps.iter().scan(0, |row, &step| {
            *row += step as usize;
            Some(*row)
        })
    }

    fn column(&self, column: usize) -> &[i64] {
        &self.values[column * self.steps.len()..][..self.steps.len()]
    }

    /// Also makes its lives refer to the tables' sets of labels.
    fn check(&mut self, rows: usize, columns: usize, label_sets: &[u32]) -> Option<()> {
        if let Some(lives) = &mut self.facts.lives {
            for ((source, labels), life) in std::mem::take(&mut lives.all) {
                (0 <= life.span.start && life.span.start <= life.span.end).then_some(())?;
                lives.insert((source, *label_sets.get(labels as usize)?), &life);
            }
        }
        let last: u64 = self.steps.iter().copied().map(u64::from).sum();
        let is_whole = (self.steps.is_empty() || last < rows as u64)
            && Some(self.values.len()) == self.steps.len().checked_mul(columns);
        (is_whole && self.summed.profiles <= u32::MAX as usize).then_some(())
    }
}

/// For fuzzing: takes an encoded part, and sums it up again.
pub fn read_any_sum(bytes: &[u8]) -> Option<()> {
    let mut sum = Sum::of(postcard::from_bytes(bytes).ok()?, 64 << 20).ok()?;
    let detail = Detail { labels: LabelsKept::Lasting, code: CodeKept::Functions, most_slices: 2 };
    let mut again = Summer::new(detail);
    (0..sum.slices.len()).for_each(|slice| again.add(sum.piece(&[slice]), false));
    for part in again.take_parts() {
        Sum::of(part, usize::MAX / 2).map(drop).expect("a sum of valid rows is valid");
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::profile::example;

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn damage_is_refused_or_harmless(damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4)) {
            let stacks = [("main;work;hot", "pid=1 comm=a", 3), ("main;work", "", 2), ("[lost]", "", 1)];
            let mut summer = Summer::new(Detail { labels: LabelsKept::All, code: CodeKept::Lines, most_slices: 9 });
            for start in [5, 14] {
                summer.add(&mut Parsed::of(&example::profile(start, 9, &stacks)).unwrap(), false);
            }
            let mut bytes = postcard::to_stdvec(&summer.take_parts()[0]).unwrap();
            prop_assert!(read_any_sum(&bytes).is_some());
            for (place, byte) in damage {
                *place.get_mut(&mut bytes) = byte;
            }
            read_any_sum(&bytes);
        }
    }
}
