//! Sums up some of a store's files, as history or as a summary.

use std::fs::{self, File};
use std::io::{BufWriter, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use engine::query::merge_rare_stacks;

use crate::model::limits;
use crate::profile::{Grade, Origins, Parsed, Section, SumFile, SumWriter, origin_of};
use crate::store::Name;

/// The rest of the heap is for reading a part, and for packing the sum.
const SUMS_IN_A_HEAP: usize = 4;

pub struct Summing<'a> {
    pub store: &'a Path,
    /// The names of windows, of history and of smaller summaries.
    pub parts: &'a [String],
    /// Absent for a summary.
    pub grade: Option<Grade>,
    pub heap: usize,
}

/// A stored file that has been found sound.
enum Opened {
    Window(Box<Parsed>),
    Sums(SumFile),
}

impl Summing<'_> {
    pub fn write(&self, mut output: &File) -> Result<()> {
        if let Some(grade) = self.grade {
            return self.write_history(grade, output);
        }
        if !self.write_summary(&[Section::Timeline, Section::Stacks], output)? {
            output.set_len(0)?;
            output.rewind()?;
            self.write_summary(&[Section::Timeline], output)?;
        }
        Ok(())
    }

    fn writer<'a>(&self, output: &'a File) -> SumWriter<BufWriter<&'a File>> {
        SumWriter::new(BufWriter::new(output), self.grade, self.heap / SUMS_IN_A_HEAP)
    }

    /// A file that cannot be read is no origin of it, and so stays where it is.
    fn write_history(&self, grade: Grade, output: &File) -> Result<()> {
        let (mut writer, libraries) = (self.writer(output), crate::runtimes::libraries());
        for name in self.parts {
            let passed_over =
                |error: &anyhow::Error| log::debug!("cannot sum up {name}: {error:#}");
            let Ok((opened, origins)) = self.open(name).inspect_err(passed_over) else { continue };
            writer.origins.extend(origins);
            opened.for_each_slice(grade == Grade::Whole, |slice| {
                // A second time could double the error of a function's total.
                if grade == Grade::CommonStacks && slice.grade() < grade {
                    merge_rare_stacks(slice, &libraries);
                }
                writer.add(slice, Section::Stacks)
            })?;
        }
        ensure!(!writer.origins.is_empty(), "none of the files can be read");
        writer.finish(true)
    }

    /// Gives up on stacks that repeat too little to be worth a copy at each tier: smaller summaries
    /// have them, and are read about as fast.
    fn write_summary(&self, sections: &[Section], output: &File) -> Result<bool> {
        let is_summary = |name: &String| Name::parse(name).is_none();
        let (has_stacks, mut worth) = (sections.contains(&Section::Stacks), u64::MAX);
        if has_stacks && self.parts.iter().any(is_summary) {
            let paths = || self.parts.iter().map(|name| self.store.join(name));
            if paths().any(|path| SumFile::lacks_stacks(&path)) {
                return Ok(false);
            }
            worth = paths().filter_map(|it| Some(it.metadata().ok()?.len())).sum::<u64>() / 4 * 3;
        }
        let mut writer = self.writer(output);
        for name in self.parts {
            let added = match is_summary(name) {
                true => sections.iter().try_for_each(|&section| {
                    let summary = SumFile::open(&self.store.join(name), section)?;
                    Opened::Sums(summary).add_to_summary(&[section], &mut writer)
                }),
                false => self.open(name).and_then(|it| it.0.add_to_summary(sections, &mut writer)),
            };
            added.with_context(|| format!("cannot sum up {name}"))?;
            if writer.written() > worth {
                return Ok(false);
            }
        }
        writer.finish(has_stacks).map(|()| true)
    }

    fn open(&self, file: &str) -> Result<(Opened, Origins)> {
        let (path, name) = (self.store.join(file), Name::parse(file).context("it is not stored")?);
        if name.grade.is_some() {
            let history = SumFile::open(&path, Section::Stacks)?;
            return Ok((Opened::Sums(history), SumFile::origins(&path)?));
        }
        let contents = fs::read(path)?;
        let window = Parsed::read(&contents, limits::PROFILE_BYTES)?;
        Ok((Opened::Window(window.into()), [origin_of(name.first, &contents)].into()))
    }
}

impl Opened {
    fn for_each_slice(
        self,
        keeps_times: bool,
        mut take: impl FnMut(&mut Parsed) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Window(mut window) => take(&mut window),
            Self::Sums(file) => file.for_each_slice(limits::PROFILE_MEMORY, keeps_times, take),
        }
    }

    fn add_to_summary(
        self,
        sections: &[Section],
        writer: &mut SumWriter<impl Write>,
    ) -> Result<()> {
        let Self::Sums(mut file) = self else {
            return self.for_each_slice(false, |it| {
                sections.iter().try_for_each(|&to| writer.add(it, to))
            });
        };
        while let Some(mut sum) = file.next(limits::PROFILE_MEMORY)? {
            let slices = Vec::from_iter(0..sum.slices.len());
            for &section in sections {
                // The stacks have one slice in the end, and each is looked up only once this way.
                let together = if section == Section::Stacks { slices.len().max(1) } else { 1 };
                slices
                    .chunks(together)
                    .try_for_each(|it| writer.add(sum.untimed_piece(it), section))?;
            }
        }
        Ok(())
    }
}

/// Does all that an agent would have its processes do.
#[cfg(test)]
pub fn do_jobs(
    store: &mut crate::store::Store,
    now: crate::store::Uptime,
    heap: usize,
) -> Vec<usize> {
    let next = || {
        let job = store.next_history(now).unwrap().or_else(|| store.next_summary(now).unwrap())?;
        let summing = Summing { store: &job.folder, parts: &job.parts, grade: job.grade(), heap };
        let (is_written, parts) = (summing.write(job.draft.as_file()).is_ok(), job.parts.len());
        if is_written {
            store.keep(job).unwrap()
        } else {
            store.count_failure()
        }
        Some(parts)
    };
    std::iter::from_fn(next).collect()
}
