//! Which windows a summary is of, and whether it still is.
//!
//! Windows are summed up in blocks, by their numbers. A summary's name has a checksum of what its block
//! held, so one that is out of date is simply never looked for.

use std::ops::Range;
use std::time::UNIX_EPOCH;

use foldhash::HashMap;

use super::Name;
use crate::profile::Grade;

pub const SUMMARY_PREFIX: &str = "nsprof-summary-";
/// Another layout of the file needs another number, and the old files are then replaced.
const LAYOUT: u8 = 4;
/// The windows in a block of each tier. By default they are 10 minutes, 1 hour, 6 hours and 36 hours.
const TIERS: [u64; 4] = [60, 360, 2160, 12960];

/// The windows' numbers.
pub type Numbers = Range<u64>;

/// The numbers of the blocks that a window is in, the smallest block first.
pub fn blocks_of(number: u64) -> [Numbers; TIERS.len()] {
    TIERS.map(|size| {
        let start = number - number.saturating_sub(1) % size;
        start..start.saturating_add(size)
    })
}

/// A summary's name, up to its checksum.
pub fn name_of(numbers: &Numbers) -> String {
    format!("{SUMMARY_PREFIX}{}-{}-", numbers.start, numbers.end - 1)
}

/// The stored files whose first numbers are in a range.
pub struct Block {
    pub numbers: Numbers,
    pub files: usize,
    /// Not if it is still filling, or its first windows have been deleted.
    pub is_whole: bool,
    /// The name that its summary has, or would have.
    pub summary: String,
}

impl Block {
    /// `names` are sorted by their first numbers. The smallest blocks come first.
    pub fn all(names: &[Name]) -> Vec<Self> {
        let (mut blocks, newest) = (Vec::new(), names.iter().map(|name| name.last).max());
        for tier in 0..TIERS.len() {
            let (mut rest, mut reached) = (names, 0);
            while let Some(first) = rest.first().map(|name| name.first) {
                let numbers = blocks_of(first)[tier].clone();
                let count = rest.partition_point(|name| name.first < numbers.end).max(1);
                let (files, later) = rest.split_at(count);
                let is_whole = (first == numbers.start || reached >= numbers.start)
                    && newest >= Some(numbers.end - 1);
                let summary = format!("{}{:08x}", name_of(&numbers), checksum(files));
                blocks.push(Self { numbers, files: count, is_whole, summary });
                (rest, reached) = (later, files[count - 1].last);
            }
        }
        blocks
    }

    pub fn is_smallest(&self) -> bool {
        self.numbers.end - self.numbers.start <= TIERS[0]
    }
}

/// Of how many windows there are, which, and when the first began. No coarsening changes it but the last:
/// a summary that kept the rare stacks would be far larger than its files, and slower to read.
fn checksum(files: &[Name]) -> u32 {
    let (mut windows, mut numbers) = (0u64, 0u64);
    for &Name { first, last, .. } in files {
        let count = last - first + 1;
        windows = windows.wrapping_add(count);
        // Twice the sum of its numbers.
        numbers = numbers.wrapping_add(first.wrapping_add(last).wrapping_mul(count));
    }
    let start = files.iter().map(|name| name.start).min().unwrap_or(UNIX_EPOCH);
    let start = start.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
    let is_coarsest = files.iter().all(|name| name.grade == Some(Grade::CommonStacks));
    let facts = [LAYOUT.into(), windows, numbers, start, is_coarsest.into()];
    crc32fast::hash(bytemuck::bytes_of(&facts.map(u64::to_le)))
}

/// The blocks of one store that have a summary.
#[derive(Default)]
pub struct Summarised(HashMap<Numbers, Block>);

impl FromIterator<Block> for Summarised {
    fn from_iter<T: IntoIterator<Item = Block>>(blocks: T) -> Self {
        Self(blocks.into_iter().map(|block| (block.numbers.clone(), block)).collect())
    }
}

impl Summarised {
    /// Cuts some of the store's files, sorted by their first `number`, into the largest blocks that
    /// they fill and that `suit`. Each of the other files stands alone.
    pub fn cover<'a, T>(
        &self,
        mut files: &'a [T],
        number: impl Fn(&T) -> u64,
        suits: impl Fn(&Block, &[T]) -> bool,
    ) -> Vec<(Option<&Block>, &'a [T])> {
        let mut pieces = Vec::new();
        while let Some(first) = files.first() {
            let blocks = blocks_of(number(first)).into_iter().rev();
            let block = blocks.filter_map(|numbers| self.0.get(&numbers)).find(|block| {
                files.get(block.files - 1).is_some_and(|last| block.numbers.contains(&number(last)))
                    && suits(block, &files[..block.files])
            });
            let (piece, rest) = files.split_at(block.map_or(1, |block| block.files));
            pieces.push((block, piece));
            files = rest;
        }
        pieces
    }
}
