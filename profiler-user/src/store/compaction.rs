//! Merging old windows into longer ones, once room runs short.
//!
//! A merge takes effect with one rename: the new name covers its parts' sequence numbers, and
//! whoever finds both ignores the parts.

use std::fs;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::Result;

use super::blocks::are_in_two_blocks;
use super::{Name, Store, Stored, Uptime};
use crate::profile::{Merger, Parsed};

/// Younger windows keep their own times.
const YOUNGEST: Duration = Duration::from_secs(3600);
const LONGEST: Duration = Duration::from_secs(300);
/// Windows further apart than this have a restart or a step of the clock between them.
pub const SEAM: Duration = Duration::from_secs(1);
const MOST_MEMORY: usize = 6 << 20;
/// A window that unpacks to more than this is not merged.
pub const LARGEST_PART: u64 = 2 << 20;
/// Merges after each window. It is few, so that new windows do not wait behind a backlog.
const MOST_MERGES: usize = 4;

impl Store {
    pub(super) fn compact(&mut self, now: Uptime) {
        for _ in 0..MOST_MERGES {
            if self.bytes() <= self.limits.bytes / 4 * 3 {
                return;
            }
            let shared = self.shared.clone();
            let cuts = shared.cuts.lock();
            let run = self.next_run(now, |between| cuts.values().any(|it| it.overlaps(&between)));
            let Some(first) = run.first() else { return };
            self.compacted = first.name.last;
            if let Err(error) = self.merge(&run) {
                log::debug!("cannot merge from {}: {error:#}", first.name);
                self.upkeep.failures += 1;
            }
        }
    }

    /// The oldest stretch of adjoining windows, or none while a later window could still join it.
    fn next_run(&self, now: Uptime, is_cut: impl Fn(RangeInclusive<u64>) -> bool) -> Vec<Stored> {
        let index = self.shared.index.lock();
        let files =
            index.range(Name::least(self.compacted.saturating_add(1))..).map(|(_, file)| *file);
        let mut run: Vec<Stored> = Vec::new();
        for file in files.skip_while(|file| file.name.is_merged()) {
            if let (Some(first), Some(last)) = (run.first(), run.last()) {
                let seam = file.name.start.duration_since(last.name.end);
                let length = file.name.end.duration_since(first.name.start).unwrap_or_default();
                if file.name.is_merged()
                    || file.name.first == last.name.first
                    || are_in_two_blocks(&first.name, &file.name)
                    || seam.unwrap_or_else(|overlap| overlap.duration()) > SEAM
                    || length > LONGEST + SEAM
                {
                    return run;
                }
                if is_cut(last.name.last..=last.name.last.max(file.name.first - 1)) {
                    if run.len() > 1 {
                        return run;
                    }
                    run.clear();
                }
            }
            if now.since(file.closed) <= YOUNGEST {
                break;
            }
            run.push(file);
        }
        Vec::new()
    }

    /// Merges as many of the first windows as go together, and fit in memory.
    fn merge(&mut self, run: &[Stored]) -> Result<()> {
        let read = |file: &Stored| {
            let contents = fs::read(self.shared.folder.file(&file.name.to_string()))?;
            Parsed::read(&contents, LARGEST_PART)
        };
        let [first, rest @ ..] = run else { return Ok(()) };
        let (mut merger, opening) = (Merger::default(), read(first)?);
        merger.add(&opening);
        // A window that cannot be read begins the next run, and is counted then.
        let joins = |file: &&Stored| {
            let next = (merger.memory() < MOST_MEMORY).then(|| read(file).ok()).flatten();
            next.filter(|next| next.is_recorded_like(&opening))
                .map(|next| merger.add(&next))
                .is_some()
        };
        let joined: Vec<_> = rest.iter().take_while(joins).collect();
        let Some(last) = joined.last() else { return Ok(()) };
        let profile = merger.finish();
        let name = Name::of(&profile, first.name.first, last.name.last);
        let merged = self.write(name, &profile, last.closed)?;

        let parts = [first].into_iter().chain(joined).map(|file| file.name);
        let mut index = self.shared.index.lock();
        for part in parts {
            index.remove(&part);
            self.superseded.push(part);
            self.upkeep.merged += 1;
        }
        index.insert(name, merged);
        drop(index);
        self.compacted = name.last;
        self.remove_superseded();
        Ok(())
    }
}
