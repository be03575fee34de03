//! Reads and checks a summary, and lays it out as profiles.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use flate2::bufread::GzDecoder;

use super::{Part, Section, Slice, Summed};
use crate::profile::{Parsed, Sample, TooCostly};

/// A byte can become a number of eight, or an empty slice of eighty.
const MEMORY_OF_A_BYTE: usize = 8;
const MOST_SLICES: usize = 1024;
/// Laid out, stacks take many times the room that they do packed. So they come in pieces of this many frames.
const FRAMES_IN_A_PIECE: usize = 2 << 20;
const DEEPEST_STACK: usize = 1 << 16;

/// One section of a summary.
pub struct Summary {
    parts: Vec<(Parsed, Vec<Slice>)>,
}

impl Summary {
    /// Fails with [`TooCostly`] if it would take more than `memory`.
    pub fn read(file: &[u8], section: Section, memory: usize) -> Result<Self> {
        const CORRUPT: &str = "it is cut short or corrupt";
        let sections: [&[u8]; 2] = postcard::from_bytes(file).context(CORRUPT)?;
        let (mut unpacked, most) = (Vec::new(), memory / MEMORY_OF_A_BYTE);
        let mut unpacker = GzDecoder::new(sections[section as usize]).take(most as u64 + 1);
        ensure!(unpacker.read_to_end(&mut unpacked).context(CORRUPT)? <= most, TooCostly(memory));
        Self::decode(&unpacked, memory)
    }

    fn decode(unpacked: &[u8], memory: usize) -> Result<Self> {
        let parts: Vec<Part> = postcard::from_bytes(unpacked)?;
        let checked = |Part { tables, slices }| {
            let tables = Parsed::read_within(&tables, memory as u64, memory)?;
            ensure!(slices.len() <= MOST_SLICES, "it has too many slices");
            slices.iter().try_for_each(|slice| slice.check(&tables).context("a row is wrong"))?;
            Ok((tables, slices))
        };
        Ok(Self { parts: parts.into_iter().map(checked).collect::<Result<_>>()? })
    }

    /// Windows may have been merged since they were summed up.
    pub fn recount(&mut self, profiles: usize) {
        if let [(_, slices)] = &mut self.parts[..] {
            let counts = [profiles].into_iter().chain(std::iter::repeat(0));
            slices.iter_mut().zip(counts).for_each(|(slice, count)| slice.summed.profiles = count);
        }
    }

    /// The pieces add up to the summary. `take` may remove a piece's samples and comments.
    pub fn for_each_piece(self, mut take: impl FnMut(&mut Parsed) -> Result<()>) -> Result<()> {
        for (mut piece, slices) in self.parts {
            let label_sets: Vec<_> = piece.samples.iter().map(|it| it.label_set).collect();
            for (position, Slice { summed, rows, values }) in slices.into_iter().enumerate() {
                piece.start = summed.spans.first().map_or(0, |span| span.start);
                piece.duration = summed.spans.last().map_or(0, |span| span.end) - piece.start;
                // The first piece has the comments, and the empty samples that go with them.
                if position == 0 {
                    piece.summed = Some(Summed::default());
                    take(&mut piece)?;
                }
                (piece.summed, piece.values) = (Some(summed), values);
                clear(&mut piece);
                let (mut stack, columns) = (Vec::new(), piece.columns.len());
                for (number, row) in Rows(&rows).enumerate() {
                    if piece.stacks.len() >= FRAMES_IN_A_PIECE {
                        take(&mut piece)?;
                        piece.summed = Some(Summed::default());
                        clear(&mut piece);
                    }
                    stack.truncate(row.shared);
                    stack.extend_from_slice(row.added);
                    let first = piece.stacks.len() as u32;
                    piece.stacks.extend(stack.iter().rev());
                    piece.samples.push(Sample {
                        label_set: label_sets[row.labels],
                        judged: row.judged,
                        stack: first..piece.stacks.len() as u32,
                        first_value: (number * columns) as u32,
                    });
                }
                take(&mut piece)?;
            }
        }
        Ok(())
    }
}

fn clear(piece: &mut Parsed) {
    piece.comments.clear();
    piece.samples.clear();
    piece.stacks.clear();
}

struct Row<'a> {
    labels: usize,
    judged: u8,
    shared: usize,
    added: &'a [u32],
}

struct Rows<'a>(&'a [u32]);

impl<'a> Iterator for Rows<'a> {
    type Item = Row<'a>;

    fn next(&mut self) -> Option<Row<'a>> {
        let (&[labels, judged, shared, count], rest) = self.0.split_first_chunk()?;
        let (added, rest) = rest.split_at_checked(count as usize)?;
        self.0 = rest;
        Some(Row { labels: labels as usize, judged: judged as u8, shared: shared as usize, added })
    }
}

impl Slice {
    fn check(&self, tables: &Parsed) -> Option<()> {
        let (mut rows, mut depth, mut count) = (Rows(&self.rows), 0, 0);
        for Row { labels, shared, added, .. } in &mut rows {
            let is_located = added.iter().all(|&it| (it as usize) < tables.locations.len());
            (labels < tables.samples.len() && shared <= depth && is_located).then_some(())?;
            depth = Some(shared + added.len()).filter(|&depth| depth <= DEEPEST_STACK)?;
            count += 1;
        }
        let ends = self.summed.spans.iter().flat_map(|span| [span.start, span.end]);
        let is_whole = rows.0.is_empty() && self.values.len() == count * tables.columns.len();
        (is_whole && [0].into_iter().chain(ends).is_sorted() && self.summed.profiles < 1 << 32)
            .then_some(())
    }
}

/// Takes an unpacked section, since no damage gets past a packed one's checksum, and sums it up again.
#[cfg(any(test, feature = "fuzzing"))]
pub fn read_any_summary(unpacked: &[u8]) -> Option<()> {
    let mut again = super::Summariser::default();
    let add = |piece: &mut _| {
        again.add(piece, Section::Stacks);
        Ok(())
    };
    Summary::decode(unpacked, 64 << 20).ok()?.for_each_piece(add).ok()?;
    let again = again.finish().expect("memory can be written");
    Summary::read(&again, Section::Stacks, usize::MAX / 2).expect("a sum of valid rows is valid");
    Some(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::profile::{Summariser, example};

    fn file() -> Vec<u8> {
        let stacks =
            [("main;work;hot", "pid=1 comm=a", 3), ("main;work", "", 2), ("[lost]", "", 1)];
        let mut summariser = Summariser::default();
        summariser.add(&mut Parsed::of(&example::profile(5, 9, &stacks)).unwrap(), Section::Stacks);
        summariser.finish().unwrap()
    }

    #[test]
    fn a_cut_file_and_a_costly_one_are_refused() {
        let file = file();
        let read = |length, memory| Summary::read(&file[..length], Section::Stacks, memory);
        assert!(read(file.len(), 1 << 20).is_ok());
        assert!((0..file.len()).all(|length| read(length, 1 << 20).is_err()));
        assert!(read(file.len(), 100).is_err_and(|error| error.is::<TooCostly>()));
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn damage_is_refused_or_harmless(damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4)) {
            let (file, mut unpacked) = (file(), Vec::new());
            let [_, stacks]: [&[u8]; 2] = postcard::from_bytes(&file).unwrap();
            GzDecoder::new(stacks).read_to_end(&mut unpacked).unwrap();
            prop_assert!(read_any_summary(&unpacked).is_some());
            for (place, byte) in damage {
                *place.get_mut(&mut unpacked) = byte;
            }
            read_any_summary(&unpacked);
        }
    }
}
