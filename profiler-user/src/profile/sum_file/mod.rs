//! The sum of many windows as a file. It is a store's history where it has taken their place, and a
//! summary where it stands beside them.
//!
//! A summary has no source lines, no addresses, and none of the labels that come and go. Without those
//! most stacks repeat, so one of a day is hardly larger than one of an hour.

mod framing;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::sync::mpsc;
use std::thread;

use anyhow::{Result, ensure};
use engine::profile::{CodeKept, Detail, Grade, LabelsKept, Parsed, Part, Sum, Summer};
use framing::{PartReader, PartWriter};

const SLICES_OF_A_TIMELINE: usize = 64;
/// A byte can become a number of eight.
const MEMORY_OF_A_BYTE: usize = 8;
const MOST_BYTES_OF_ORIGINS: usize = 1 << 20;

/// Files hold these numbers.
#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    /// Only in a summary: many slices of time, in which a stack is empty, `[lost]` or `[truncated]`.
    Timeline = 0,
    /// In a summary it is one slice, and may be left to smaller summaries.
    Stacks = 1,
    /// Only in history: its [`Origins`].
    Origins = 2,
}

/// The pprof files that history was made of: of each, its first number and then its CRC-32.
pub type Origins = BTreeSet<u64>;

pub fn origin_of(first_number: u64, contents: &[u8]) -> u64 {
    first_number << 32 | u64::from(crc32fast::hash(contents))
}

pub struct SumWriter<W: Write> {
    /// For the timeline and for the stacks.
    sections: [Summer; 2],
    output: PartWriter<W>,
    /// Past this many bytes the sums so far are written, and others begin.
    most_memory: usize,
    pub origins: Origins,
}

impl<W: Write> SumWriter<W> {
    /// Without a grade, it writes a summary.
    pub fn new(output: W, grade: Option<Grade>, most_memory: usize) -> Self {
        let lasting = |code, most| Summer::new(Detail::in_slices(LabelsKept::Lasting, code, most));
        let stacks = grade.map_or_else(|| lasting(CodeKept::Functions, 1), Summer::at);
        let sections = [lasting(CodeKept::Markers, SLICES_OF_A_TIMELINE), stacks];
        Self { sections, output: PartWriter::new(output), most_memory, origins: Origins::new() }
    }

    pub fn add(&mut self, profile: &mut Parsed, section: Section) -> Result<()> {
        self.sections[section as usize].add(profile, false);
        let [timeline, stacks] = self.sections.each_ref().map(Summer::memory);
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
        if !self.origins.is_empty() {
            let origins = Vec::from_iter(self.origins.iter().flat_map(|it| it.to_le_bytes()));
            self.output.write(Section::Origins, &origins)?;
        }
        Ok(self.output.finish(has_stacks)?)
    }

    fn write(&mut self, section: Section) -> Result<()> {
        let parts = self.sections[section as usize].take_parts();
        parts.iter().try_for_each(|part| self.output.write(section, &part.0))
    }
}

/// One section of a file, every byte of which is as it was written.
pub struct SumFile {
    file: PartReader,
    section: Section,
}

impl SumFile {
    pub fn open(path: &Path, section: Section) -> Result<Self> {
        let file = PartReader::open(path)?.verify()?;
        ensure!(section == Section::Timeline || file.has_stacks, "it has no stacks");
        Ok(Self { file, section })
    }

    /// Whether this is a summary with only a timeline.
    pub fn lacks_stacks(path: &Path) -> bool {
        PartReader::open(path).is_ok_and(|file| !file.has_stacks)
    }

    pub fn origins(path: &Path) -> Result<Origins> {
        let bytes = Self::open(path, Section::Origins)?
            .file
            .next(Section::Origins, MOST_BYTES_OF_ORIGINS)?;
        Ok(bytes
            .unwrap_or_default()
            .as_chunks()
            .0
            .iter()
            .map(|&it| u64::from_le_bytes(it))
            .collect())
    }

    /// The sums add up to the section. Fails if one is wrong or would take more than `memory`.
    pub fn next(&mut self, memory: usize) -> Result<Option<Sum>> {
        let unpacked = self.file.next(self.section, memory / MEMORY_OF_A_BYTE)?;
        unpacked.map(|bytes| Sum::of(Part(bytes.into()), memory)).transpose()
    }

    pub fn for_each_slice(
        mut self,
        memory: usize,
        keeps_times: bool,
        mut take: impl FnMut(&mut Parsed) -> Result<()>,
    ) -> Result<()> {
        let piece = if keeps_times { Sum::piece } else { Sum::untimed_piece };
        while let Some(mut sum) = self.next(memory)? {
            (0..sum.slices.len()).try_for_each(|slice| take(piece(&mut sum, &[slice])))?;
        }
        Ok(())
    }

    /// Another thread unpacks each of the later sums while the one before it is taken.
    pub fn for_each_sum(
        mut self,
        memory: usize,
        mut take: impl FnMut(Sum) -> Result<()>,
    ) -> Result<()> {
        let Some(first) = self.next(memory)? else { return Ok(()) };
        thread::scope(|scope| {
            let (unpacked, queue) = mpsc::sync_channel(0);
            let mut later = std::iter::from_fn(move || self.next(memory).transpose());
            scope.spawn(move || later.try_for_each(|sum| unpacked.send(sum).ok()));
            take(first)?;
            queue.into_iter().try_for_each(|sum| take(sum?))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use engine::profile::{TooCostly, example};

    use super::*;

    #[test]
    fn a_cut_file_a_changed_one_and_a_costly_one_are_refused() {
        let window = example::profile(5, 9, &[("main;work", "pid=1 comm=a", 3), ("[lost]", "", 1)]);
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut writer = SumWriter::new(file.as_file(), None, usize::MAX);
        writer.add(&mut Parsed::of(&window).unwrap(), Section::Stacks).unwrap();
        writer.finish(true).unwrap();
        let whole = fs::read(file.path()).unwrap();
        let read = |bytes: &[u8], memory| {
            fs::write(file.path(), bytes).unwrap();
            SumFile::open(file.path(), Section::Stacks)?.for_each_sum(memory, |_| Ok(()))
        };
        assert!(read(&whole, 1 << 20).is_ok());
        for position in 0..whole.len() {
            let mut changed = whole.clone();
            changed[position] ^= 1;
            assert!(read(&whole[..position], 1 << 20).is_err() && read(&changed, 1 << 20).is_err());
        }
        assert!(read(&whole, 100).is_err_and(|error| error.is::<TooCostly>()));
    }
}
