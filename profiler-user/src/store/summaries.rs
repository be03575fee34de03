//! Which summaries a store lacks, and which it no longer needs.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::blocks::{Block, Numbers, Summarised, blocks_of, name_of};
use super::jobs::{Attempts, Goal, Job};
use super::{Name, Store, Stored, Uptime};
use crate::profile::{Grade, Section, SumFile};

/// A block with fewer files and fewer bytes is read about as fast without a summary, which takes room.
const FEWEST_FILES: usize = 7;
const FEWEST_BYTES: u64 = 256 << 10;
/// A block that would take more files than this waits for its parts' summaries.
const MOST_PARTS: usize = 512;
/// A disk can damage a file without changing its times, so each is read through this often.
const BETWEEN_CHECKS: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub(super) struct Summaries {
    /// By name, the bytes on the disk.
    pub files: BTreeMap<String, u64>,
    /// One that went out of date counts as one that failed.
    attempts: HashMap<Numbers, Attempts>,
    /// By name, when a file was last found whole, and its state then.
    checks: HashMap<String, (Uptime, FileState)>,
}

/// The size, and the time of the last change.
type FileState = [i64; 3];

/// A file that we fail to read for reasons of our own is given the benefit of the doubt.
fn is_sound(path: &Path, check: &mut Option<(Uptime, FileState)>, now: Uptime) -> bool {
    let Ok(status) = path.metadata() else { return false };
    let state = [status.size().cast_signed(), status.ctime(), status.ctime_nsec()];
    if check.is_some_and(|(time, then)| then == state && now.since(time) < BETWEEN_CHECKS) {
        return true;
    }
    let Err(error) = SumFile::open(path, Section::Timeline) else {
        *check = Some((now, state));
        return true;
    };
    let code = error.downcast_ref().and_then(io::Error::raw_os_error);
    let is_damaged = matches!(code, None | Some(libc::EIO));
    if is_damaged {
        log::warn!("cannot read {}: {error:#}; it will be made again", path.display());
    }
    !is_damaged
}

fn is_worth_a_summary(block: &Block, files: &[Stored]) -> bool {
    let is_inside = files.iter().all(|file| file.name.last < block.numbers.end);
    let is_like_one = matches!(files, [only] if only.name.grade >= Some(Grade::TenMinutes));
    let is_large = files.iter().map(|file| file.bytes).sum::<u64>() >= FEWEST_BYTES;
    block.is_whole && (files.len() >= FEWEST_FILES || (is_large && is_inside && !is_like_one))
}

impl Store {
    /// Deletes the summaries that are out of date or damaged, and gives the next one to make: the
    /// smallest first, and of those the newest.
    pub fn next_summary(&mut self, now: Uptime) -> io::Result<Option<Job>> {
        let (names, stored): (Vec<Name>, Vec<Stored>) =
            self.shared.index.lock().clone().into_iter().unzip();
        let files_of = |block: &Block| {
            &stored[names.partition_point(|it| it.first < block.numbers.start)..][..block.files]
        };
        let has_room = !self.is_crowded();
        let (folder, Summaries { files, attempts, checks }) =
            (&self.shared.folder, &mut self.summaries);
        let mut blocks = Block::all(&names);
        blocks.retain(|block| is_worth_a_summary(block, files_of(block)));
        let current: HashSet<_> = blocks.iter().map(|block| &block.summary).collect();
        let mut earlier = std::mem::take(checks);
        files.retain(|name, _| {
            let mut check = earlier.remove(name);
            let is_kept = current.contains(name) && is_sound(&folder.file(name), &mut check, now);
            checks.extend(check.filter(|_| is_kept).map(|check| (name.clone(), check)));
            is_kept || folder.remove(name).is_err()
        });
        let numbers: HashSet<_> = blocks.iter().map(|block| &block.numbers).collect();
        attempts.retain(|block, _| numbers.contains(block));

        let (made, mut lacking): (Vec<_>, Vec<_>) =
            blocks.into_iter().partition(|block| files.contains_key(&block.summary));
        lacking.sort_by_key(|Block { numbers, .. }| (numbers.end - numbers.start, !numbers.start));
        lacking.retain(|it| has_room && attempts.get(&it.numbers).is_none_or(|it| it.allow(now)));
        let made = Summarised::from_iter(made);
        for block in lacking {
            let pieces = made.cover(files_of(&block), |file| file.name.first, |_, _| true);
            if pieces.len() <= MOST_PARTS {
                let attempt = Attempts::after(attempts.get(&block.numbers), now);
                attempts.insert(block.numbers, attempt);
                let parts = pieces.iter().map(|(block, files)| {
                    block.map_or_else(|| files[0].name.to_string(), |block| block.summary.clone())
                });
                return self.job(parts.collect(), Goal::Summary(block.summary)).map(Some);
            }
        }
        Ok(None)
    }

    /// Deletes the largest, and returns its bytes.
    pub(super) fn delete_a_summary(&mut self) -> Option<u64> {
        let (name, _) = self.summaries.files.iter().max_by_key(|it| it.1)?;
        self.shared.folder.remove(name).ok()?;
        self.summaries.files.remove(&name.clone())
    }

    /// Deletes those that have a file's samples, and returns the bytes that are freed.
    pub(super) fn delete_summaries_of(&mut self, file: &Name) -> u64 {
        let (folder, files) = (&self.shared.folder, &mut self.summaries.files);
        let freed = blocks_of(file.first).map(|numbers| {
            let names = name_of(&numbers)..name_of(&numbers) + "~";
            files
                .extract_if(names, |name, _| folder.remove(name).is_ok())
                .map(|it| it.1)
                .sum::<u64>()
        });
        freed.iter().sum()
    }
}
