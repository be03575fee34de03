//! Which summaries a store lacks, and which it no longer needs.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tempfile::NamedTempFile;

use super::blocks::{Block, Numbers, Summarised, blocks_of, name_of};
use super::{BLOCK, Name, Store, Uptime};
use crate::profile::{Section, Summary};

/// A block that has been merged into fewer files is read about as fast without a summary, which takes room.
const FEWEST_FILES: usize = 7;
/// A block that would take more files than this waits for its parts' summaries.
const MOST_PARTS: usize = 512;
/// Each further summary of one block waits four times as long, whether the last failed or went out of date.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// A disk can damage a file without changing its times, so each is read through this often.
const BETWEEN_CHECKS: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub(super) struct Summaries {
    /// By name, the bytes on the disk.
    pub files: BTreeMap<String, u64>,
    /// When a block was last summed up, and how often it has been.
    attempts: HashMap<Numbers, (Uptime, u32)>,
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
    let Err(error) = Summary::open(path, Section::Timeline) else {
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

/// A summary that is to be made.
pub struct Wanted {
    name: String,
    pub folder: PathBuf,
    /// The names of the windows and smaller summaries that add up to it.
    pub parts: Vec<String>,
    pub draft: NamedTempFile,
}

impl Store {
    /// Deletes the summaries that are out of date or damaged, and gives the next one to make: the
    /// smallest first, and of those the newest.
    pub fn wanted_summary(&mut self, now: Uptime) -> io::Result<Option<Wanted>> {
        let names: Vec<_> = self.shared.index.lock().keys().copied().collect();
        let (folder, Summaries { files, attempts, checks }) =
            (&self.shared.folder, &mut self.summaries);
        let mut blocks = Block::all(&names);
        blocks.retain(|block| block.is_whole && block.files >= FEWEST_FILES);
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
        lacking.retain(|block| {
            let pause = |count| FIRST_PAUSE.saturating_mul(4u32.saturating_pow(count));
            attempts.get(&block.numbers).is_none_or(|&(last, count)| now.since(last) > pause(count))
        });
        let made = Summarised::from_iter(made);
        for Block { numbers, files, summary, .. } in lacking {
            let windows = &names[names.partition_point(|it| it.first < numbers.start)..][..files];
            let pieces = made.cover(windows, |name| name.first, |_, _| true);
            if pieces.len() <= MOST_PARTS {
                let attempt = attempts.entry(numbers).or_insert((now, 0));
                *attempt = (now, attempt.1 + 1);
                let parts = pieces.iter().map(|(block, windows)| {
                    block.map_or_else(|| windows[0].to_string(), |block| block.summary.clone())
                });
                let (parts, draft) = (parts.collect(), folder.draft()?);
                return Ok(Some(Wanted { name: summary, folder: folder.file(""), parts, draft }));
            }
        }
        Ok(None)
    }

    /// Takes one whose draft has been written.
    pub fn keep_summary(&mut self, Wanted { name, draft, .. }: Wanted) -> io::Result<()> {
        let bytes = draft.as_file().metadata()?.len().next_multiple_of(BLOCK);
        self.shared.folder.keep(draft, &name)?;
        self.summaries.files.insert(name, bytes);
        Ok(())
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

    pub fn count_failure(&mut self) {
        self.upkeep.failures += 1;
    }
}
