//! Reads and checks a summary, and lays it out as profiles.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::file::SummaryFile;
use super::{Part, Section, Slice, Summed};
use crate::profile::{Parsed, Sample};

/// A byte can become a number of eight, or an empty slice of eighty.
const MEMORY_OF_A_BYTE: usize = 8;
const MOST_SLICES: usize = 1024;
/// Laid out, stacks take many times the room that they do packed. So they come in pieces of this many frames.
const FRAMES_IN_A_PIECE: usize = 512 << 10;
const DEEPEST_STACK: usize = 1 << 16;

/// One section of a summary.
pub struct Summary {
    file: SummaryFile,
    section: Section,
    /// How many files it stands for, if that is known better than when it was made.
    profiles: Option<usize>,
}

impl Summary {
    pub fn open(path: &Path, section: Section) -> Result<Self> {
        let file = SummaryFile::open(path)?.verify()?;
        ensure!(section == Section::Timeline || file.traits.has_stacks, "it has no stacks");
        Ok(Self { file, section, profiles: None })
    }

    /// Whether this is a summary with only a timeline.
    pub fn lacks_stacks(path: &Path) -> bool {
        SummaryFile::open(path).is_ok_and(|file| !file.traits.has_stacks)
    }

    /// Windows may have been merged since they were summed up.
    pub fn recount(&mut self, profiles: usize) {
        self.profiles = Some(profiles).filter(|_| self.file.traits.is_uniform);
    }

    /// The pieces add up to the summary. `take` may remove a piece's samples and comments. Fails, and
    /// maybe after some pieces, if a part is wrong or would take more than `memory`.
    pub fn for_each_piece(
        mut self,
        memory: usize,
        mut take: impl FnMut(&mut Parsed) -> Result<()>,
    ) -> Result<()> {
        let mut span = (0, 0);
        while let Some(unpacked) = self.file.next(self.section, memory / MEMORY_OF_A_BYTE)? {
            let (mut tables, mut slices) = decode(&unpacked, memory)?;
            drop(unpacked);
            if let Some(profiles) = &mut self.profiles {
                slices.iter_mut().for_each(|it| it.summed.profiles = std::mem::take(profiles));
            }
            // A part without times has the rest of what the one before began.
            (tables.start, tables.duration) = span;
            lay_out(&mut tables, slices, &mut take)?;
            span = (tables.start, tables.duration);
        }
        Ok(())
    }
}

fn decode(unpacked: &[u8], memory: usize) -> Result<(Parsed, Vec<Slice>)> {
    let Part { tables, slices } = postcard::from_bytes(unpacked)?;
    let tables = Parsed::read_within(&tables, memory as u64, memory)?;
    ensure!(slices.len() <= MOST_SLICES, "it has too many slices");
    slices.iter().try_for_each(|slice| slice.check(&tables).context("a row is wrong"))?;
    Ok((tables, slices))
}

/// `piece` comes with a part's tables.
fn lay_out(
    piece: &mut Parsed,
    slices: Vec<Slice>,
    mut take: impl FnMut(&mut Parsed) -> Result<()>,
) -> Result<()> {
    let label_sets: Vec<_> = piece.samples.iter().map(|it| it.label_set).collect();
    for (position, Slice { summed, rows, values }) in slices.into_iter().enumerate() {
        if let Some((first, last)) = summed.spans.first().zip(summed.spans.last()) {
            (piece.start, piece.duration) = (first.start, last.end - first.start);
        }
        // The first piece has the comments, and the empty samples that go with them.
        if position == 0 {
            piece.summed = Some(Summed::default());
            take(piece)?;
        }
        (piece.summed, piece.values) = (Some(summed), values);
        clear(piece);
        let (mut stack, columns) = (Vec::new(), piece.columns.len());
        for (number, row) in Rows(&rows).enumerate() {
            if piece.stacks.len() >= FRAMES_IN_A_PIECE {
                take(piece)?;
                piece.summed = Some(Summed::default());
                clear(piece);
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
        take(piece)?;
    }
    Ok(())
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

/// Takes an unpacked part, since no damage gets past a packed one's checksum, and sums it up again.
#[cfg(any(test, feature = "fuzzing"))]
pub fn read_any_summary(unpacked: &[u8]) -> Option<()> {
    let (mut tables, slices) = decode(unpacked, 64 << 20).ok()?;
    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    let mut again = super::Summariser::new(file.as_file(), usize::MAX);
    lay_out(&mut tables, slices, |piece| again.add(piece, Section::Stacks))
        .and_then(|()| again.finish(true))
        .and_then(|()| Summary::open(file.path(), Section::Stacks))
        .and_then(|summary| summary.for_each_piece(usize::MAX / 2, |_| Ok(())))
        .expect("a sum of valid rows is valid");
    Some(())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::prelude::*;
    use tempfile::NamedTempFile;

    use super::*;
    use crate::profile::{Summariser, TooCostly, example};

    fn file() -> NamedTempFile {
        let stacks =
            [("main;work;hot", "pid=1 comm=a", 3), ("main;work", "", 2), ("[lost]", "", 1)];
        let mut window = Parsed::of(&example::profile(5, 9, &stacks)).unwrap();
        let file = NamedTempFile::new().unwrap();
        let mut summariser = Summariser::new(file.as_file(), usize::MAX);
        summariser.add(&mut window, Section::Stacks).unwrap();
        summariser.finish(true).unwrap();
        file
    }

    #[test]
    fn a_cut_file_a_changed_one_and_a_costly_one_are_refused() {
        let file = file();
        let whole = fs::read(file.path()).unwrap();
        let read = |bytes: &[u8], memory| {
            fs::write(file.path(), bytes).unwrap();
            Summary::open(file.path(), Section::Stacks)?.for_each_piece(memory, |_| Ok(()))
        };
        assert!(read(&whole, 1 << 20).is_ok());
        for position in 0..whole.len() {
            let mut changed = whole.clone();
            changed[position] ^= 1;
            assert!(read(&whole[..position], 1 << 20).is_err() && read(&changed, 1 << 20).is_err());
        }
        assert!(read(&whole, 100).is_err_and(|error| error.is::<TooCostly>()));
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn damage_is_refused_or_harmless(damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4)) {
            let mut file = SummaryFile::open(file().path()).unwrap();
            let mut unpacked = file.next(Section::Stacks, 1 << 20).unwrap().unwrap();
            prop_assert!(read_any_summary(&unpacked).is_some());
            for (place, byte) in damage {
                *place.get_mut(&mut unpacked) = byte;
            }
            read_any_summary(&unpacked);
        }
    }
}
