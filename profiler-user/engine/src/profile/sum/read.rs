//! Checks a part of a sum, and lays its slices out as profiles.

use anyhow::{Context, Result, ensure};
use prost::Message;

use super::{CodeKept, Detail, LabelsKept, Part, Slice, Summed, Summer, wire};
use crate::profile::vitals::ServiceLabels;
use crate::profile::{MOST_MOMENTS, Moment, Parsed, Parties, Sample, TooCostly, moments};

const MOST_SLICES: usize = 1 << 16;
const DEEPEST_STACK: usize = 1 << 16;

pub struct Sum {
    /// It has the tables and the stacks of all rows, and the samples of the slices last asked for.
    piece: Parsed,
    rows: Vec<Sample>,
    /// The rows of the last piece.
    present: Vec<u32>,
    pub slices: Vec<Slice>,
}

impl Sum {
    /// Fails with [`TooCostly`] before its tables and stacks take much more than `memory`.
    pub fn of(part: Part, memory: usize) -> Result<Self> {
        let mut part = wire::Part::decode(part.0)?;
        let mut piece = Parsed::read_pprof_within(&std::mem::take(&mut part.tables), memory)?;
        let label_sets: Vec<_> = piece.samples.drain(..).map(|it| it.label_set).collect();
        let rows = take_rows(&part, &label_sets, &mut piece, memory)?;
        ensure!(part.slices.len() <= MOST_SLICES, "it has too many slices");
        let services = Vec::from_iter(part.service_labels.into_iter().map(ServiceLabels::from));
        let slices = part.slices.into_iter();
        let slices =
            slices.map(|coded| Slice::decode(coded, &piece, rows.len(), &label_sets, &services));
        let slices = slices.collect::<Option<_>>().context("a slice is wrong")?;
        piece.values = vec![0; rows.len() * piece.columns.len()];
        Ok(Self { piece, rows, present: Vec::new(), slices })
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
        let rows = slice.rows.iter().map(|&row| &self.rows[row as usize]);
        rows.zip(slice.column(column).iter().copied())
    }

    /// The slices at these positions as one profile. The caller may take samples out of it.
    pub fn piece(&mut self, slices: &[usize]) -> &mut Parsed {
        let moments = self.moments(slices);
        self.untimed_piece(slices).set_moments(moments);
        &mut self.piece
    }

    fn moments(&self, slices: &[usize]) -> Option<Vec<Moment>> {
        let (mut all, slices) = (Vec::new(), slices.iter().map(|&position| &self.slices[position]));
        slices.clone().all(Slice::has_times).then_some(())?;
        for slice in slices {
            let moments = moments::unpack(&slice.times, slice.rows.len())?;
            (all.len() + moments.len() <= MOST_MOMENTS).then_some(())?;
            let in_its_row = |it: Moment| Moment { sample: slice.rows[it.sample as usize], ..it };
            all.extend(moments.into_iter().map(in_its_row));
        }
        Some(all)
    }

    /// As [`Self::piece`], without the cost of its samples' times.
    pub fn untimed_piece(&mut self, slices: &[usize]) -> &mut Parsed {
        let (piece, mut summed, mut facts) = (&mut self.piece, Summed::default(), None);
        let (columns, mut is_present) = (piece.columns.len(), vec![false; self.rows.len()]);
        for row in self.present.drain(..) {
            piece.values[row as usize * columns..][..columns].fill(0);
        }
        piece.moments = None;
        for slice in slices.iter().map(|&position| &self.slices[position]) {
            summed.add(&slice.summed);
            slice.facts.add_to(&mut facts);
            slice.rows.iter().for_each(|&row| is_present[row as usize] = true);
            for column in 0..columns {
                for (&row, &value) in slice.rows.iter().zip(slice.column(column)) {
                    let sum = &mut piece.values[row as usize * columns + column];
                    *sum = sum.saturating_add(value);
                }
            }
        }
        self.present.extend((0..).zip(is_present).filter(|it| it.1).map(|(row, _)| row));
        piece.samples.clear();
        piece.samples.extend(self.present.iter().map(|&row| self.rows[row as usize].clone()));
        let extent = summed.time.extent();
        (piece.start, piece.duration) = (extent.start, extent.end - extent.start);
        (piece.summed, piece.facts) = (Some(summed), facts.unwrap_or_default());
        piece
    }
}

/// Their stacks go into `piece`.
fn take_rows(
    part: &wire::Part,
    label_sets: &[u32],
    piece: &mut Parsed,
    memory: usize,
) -> Result<Vec<Sample>> {
    const WRONG: &str = "a row is wrong";
    let (changes, count) = (part.changes.as_chunks().0, part.labels.len());
    ensure!(changes.len() == count && [0, 2 * count].contains(&part.parties.len()), WRONG);
    ensure!(part.parties.iter().all(|&it| it as usize <= piece.parties.len()), WRONG);
    let parties = part.parties.as_chunks().0.iter().chain(std::iter::repeat(&[0; 2]));
    let parties = parties.map(|&[waker, holder]| Parties { waker, holder });
    ensure!(part.locations.iter().all(|&it| (it as usize) < piece.locations.len()), WRONG);
    let row_bytes = size_of::<Sample>() + piece.columns.len() * size_of::<i64>();
    let (mut rows, mut rest, mut stack) = (Vec::new(), &part.locations[..], 0..0);
    for ((&labels, parties), &[dropped, added]) in part.labels.iter().zip(parties).zip(changes) {
        // Rows that differ only in their labels share a stack.
        if (dropped, added) != (0, 0) {
            let (first, inner) = (piece.stacks.len(), rest.split_off(..added as usize));
            ensure!(dropped as usize <= stack.len(), WRONG);
            piece.stacks.extend(inner.context(WRONG)?.iter().rev());
            piece.stacks.extend_from_within((stack.start + dropped) as usize..stack.end as usize);
            ensure!(piece.stacks.len() - first <= DEEPEST_STACK, WRONG);
            stack = first as u32..piece.stacks.len() as u32;
        }
        let label_set = *label_sets.get(labels as usize).context(WRONG)?;
        rows.push(Sample { label_set, parties, stack: stack.clone(), row: rows.len() as u32 });
        let bytes = size_of_val(&*piece.stacks) + rows.len() * row_bytes;
        ensure!(bytes <= memory.min(u32::MAX as usize), TooCostly(memory));
    }
    Ok(rows)
}

/// For fuzzing: takes an encoded part, and sums it up again.
pub fn read_any_sum(bytes: &[u8]) -> Option<()> {
    let mut sum = Sum::of(Part(bytes.to_vec().into()), 64 << 20).ok()?;
    let detail = Detail::in_slices(LabelsKept::Lasting, CodeKept::Functions, 2);
    let mut again = Summer::new(Detail { keeps_times: true, ..detail });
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
            let mut summer = Summer::at(crate::profile::Grade::Whole);
            for start in [5, 14] {
                let window = example::with_times(example::profile(start, 9, &stacks));
                summer.add(&mut Parsed::of(&window).unwrap(), false);
            }
            let mut bytes = summer.take_parts()[0].0.to_vec();
            prop_assert!(read_any_sum(&bytes).is_some());
            for (place, byte) in damage {
                *place.get_mut(&mut bytes) = byte;
            }
            read_any_sum(&bytes);
        }
    }
}
