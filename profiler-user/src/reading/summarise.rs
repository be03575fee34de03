//! Makes a summary of some of a store's files.

use std::fs::{self, File};
use std::io::{BufWriter, Seek};
use std::path::Path;

use anyhow::{Context, Result};
use engine::query::judge_activities;

use crate::model::limits;
use crate::profile::{Parsed, Section, Summariser, Summary};
use crate::store::SUMMARY_PREFIX;

/// The rest of the heap is for reading a part, and for packing the sum.
const SUMS_IN_A_HEAP: usize = 5;

/// `parts` are the names of windows and of smaller summaries.
pub fn write_summary(store: &Path, parts: &[String], heap: usize, mut output: &File) -> Result<()> {
    let job = Job { store, parts, heap };
    if !job.write(&[Section::Timeline, Section::Stacks], output)? {
        output.set_len(0)?;
        output.rewind()?;
        job.write(&[Section::Timeline], output)?;
    }
    Ok(())
}

struct Job<'a> {
    store: &'a Path,
    parts: &'a [String],
    heap: usize,
}

impl Job<'_> {
    /// Gives up on stacks that repeat too little to be worth a copy at each tier: smaller summaries
    /// have them, and are read about as fast.
    fn write(&self, sections: &[Section], output: &File) -> Result<bool> {
        let has_stacks = sections.contains(&Section::Stacks);
        let mut worth = u64::MAX;
        if has_stacks && self.parts.iter().any(|name| name.starts_with(SUMMARY_PREFIX)) {
            let paths = || self.parts.iter().map(|name| self.store.join(name));
            if paths().any(|path| Summary::lacks_stacks(&path)) {
                return Ok(false);
            }
            worth = paths().filter_map(|it| Some(it.metadata().ok()?.len())).sum::<u64>() / 2;
        }
        let mut summariser = Summariser::new(BufWriter::new(output), self.heap / SUMS_IN_A_HEAP);
        for name in self.parts {
            let added = self.add(name, sections, &mut summariser);
            added.with_context(|| format!("cannot sum up {name}"))?;
            if summariser.written() > worth {
                return Ok(false);
            }
        }
        summariser.finish(has_stacks).map(|()| true)
    }

    fn add(
        &self,
        name: &str,
        sections: &[Section],
        summariser: &mut Summariser<BufWriter<&File>>,
    ) -> Result<()> {
        let path = self.store.join(name);
        if name.starts_with(SUMMARY_PREFIX) {
            return sections.iter().try_for_each(|&section| {
                let summary = Summary::open(&path, section)?;
                summary.for_each_piece(limits::PROFILE_MEMORY, |it| summariser.add(it, section))
            });
        }
        let mut window = Parsed::read(&fs::read(path)?, limits::PROFILE_BYTES)?;
        judge_activities(&mut window, &crate::runtimes::libraries());
        sections.iter().try_for_each(|&section| summariser.add(&mut window, section))
    }
}

#[cfg(test)]
pub fn summarise(store: &Path, parts: &[String]) -> Result<Vec<u8>> {
    let file = tempfile::NamedTempFile::new()?;
    write_summary(store, parts, usize::MAX, file.as_file())?;
    Ok(fs::read(file.path())?)
}
