//! A folder as a reader sees it. It takes no lock, and may be a copy of several hosts' stores.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;

use super::{Block, Name, Summarised, folder, parts};

#[derive(Default)]
pub struct Listing {
    /// Names, with their first numbers and nanoseconds since 1970, oldest first. None is a part of another.
    pub stored: Vec<(String, u64, Range<i64>)>,
    pub summarised: Summarised,
    /// The other regular files, sorted.
    pub others: Vec<String>,
}

impl Listing {
    pub fn read(path: &Path) -> Result<Self> {
        folder::check_format(path)?;
        let (mut names, mut others) = (Vec::new(), Vec::new());
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            let is_file =
                entry.file_type().is_ok_and(|kind| kind.is_file()) || entry.path().is_file();
            if let Some(file) = entry.file_name().to_str().filter(|_| is_file) {
                match Name::parse(file) {
                    Some(name) => names.push(name),
                    None => others.push(file.to_owned()),
                }
            }
        }
        others.sort();
        parts::take_parts(path, &mut names);
        let has_summary = |block: &Block| others.binary_search(&block.summary).is_ok();
        let summarised = Block::all(&names).into_iter().filter(has_summary).collect();
        names.sort_by_key(|name| name.start);
        let nanoseconds = |time: SystemTime| {
            time.duration_since(UNIX_EPOCH)
                .map_or(0, |it| it.as_nanos().try_into().unwrap_or(i64::MAX))
        };
        let entry = |name: &Name| {
            (name.to_string(), name.first, nanoseconds(name.start)..nanoseconds(name.end))
        };
        Ok(Self { stored: names.iter().map(entry).collect(), summarised, others })
    }
}
