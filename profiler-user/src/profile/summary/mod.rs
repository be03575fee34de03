//! The sum of many windows, with only the detail that a table, a flame graph or a timeline shows.
//!
//! It has no source lines, no addresses, and none of the labels that come and go. Without those most
//! stacks repeat, so a summary of a day is hardly larger than that of an hour.

mod file;

use std::io::Write;
use std::path::Path;

use anyhow::{Result, ensure};
use engine::profile::{CodeKept, Detail, LabelsKept, Parsed, Sum, Summer};
use file::{PartWriter, SummaryFile, Traits};

const MOST_SLICES: usize = 64;
/// A byte can become a number of eight.
const MEMORY_OF_A_BYTE: usize = 8;

/// A file has both, packed apart, or only the timeline.
#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    /// Many slices of time. A stack is empty, or just `[lost]` or `[truncated]`.
    Timeline,
    /// One slice, with whole stacks.
    Stacks,
}

pub struct Summariser<W: Write> {
    /// By [`Section`].
    sections: [Summer; 2],
    output: PartWriter<W>,
    /// Past this many bytes the sums so far are written, and others begin.
    most_memory: usize,
}

impl<W: Write> Summariser<W> {
    pub fn new(output: W, most_memory: usize) -> Self {
        let sections = [(CodeKept::Markers, MOST_SLICES), (CodeKept::Functions, 1)].map(
            |(code, most_slices)| {
                Summer::new(Detail::in_slices(LabelsKept::Lasting, code, most_slices))
            },
        );
        Self { sections, output: PartWriter::new(output), most_memory }
    }

    /// Takes a window, or a piece of that section of a summary.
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
        let is_uniform = false;
        Ok(self.output.finish(Traits { has_stacks, is_uniform })?)
    }

    fn write(&mut self, section: Section) -> Result<()> {
        let parts = self.sections[section as usize].take_parts();
        parts.iter().try_for_each(|part| self.output.write(section, part))
    }
}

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

    /// The pieces add up to the summary. Fails, and maybe after some pieces, if a part is wrong or would
    /// take more than `memory`.
    pub fn for_each_piece(
        mut self,
        memory: usize,
        mut take: impl FnMut(&mut Parsed) -> Result<()>,
    ) -> Result<()> {
        while let Some(unpacked) = self.file.next(self.section, memory / MEMORY_OF_A_BYTE)? {
            let part = engine::profile::Part(unpacked.into());
            let mut sum = Sum::of(part, memory)?;
            if let Some(profiles) = &mut self.profiles {
                sum.slices.iter_mut().for_each(|it| it.summed.profiles = std::mem::take(profiles));
            }
            (0..sum.slices.len()).try_for_each(|slice| take(sum.piece(&[slice])))?;
        }
        Ok(())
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
        let mut summariser = Summariser::new(file.as_file(), usize::MAX);
        summariser.add(&mut Parsed::of(&window).unwrap(), Section::Stacks).unwrap();
        summariser.finish(true).unwrap();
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
}
