//! A folder as a reader sees it. It takes no lock, and may be a copy of several hosts' stores.

use std::fs;
use std::io;
use std::path::Path;

use anyhow::Result;

use super::{Block, Name, Summarised, folder, parts};

/// A listing is no snapshot: it can miss both a new file and the parts that go for it.
const MOST_LISTINGS: usize = 4;

#[derive(Default)]
pub struct Listing {
    /// Oldest first. None is a part of another.
    pub stored: Vec<Name>,
    pub summarised: Summarised,
    /// The other regular files, sorted.
    pub others: Vec<String>,
}

impl Listing {
    pub fn read(path: &Path) -> Result<Self> {
        folder::check_format(path)?;
        let (mut stored, mut others) = (Vec::new(), Vec::new());
        for file in settled_files(path)? {
            match Name::parse(&file) {
                Some(name) => stored.push(name),
                None => others.push(file),
            }
        }
        others.sort();
        parts::take_parts(path, &mut stored);
        let has_summary = |block: &Block| others.binary_search(&block.summary).is_ok();
        let summarised = Block::all(&stored).into_iter().filter(has_summary).collect();
        stored.sort_by_key(|name| name.start);
        Ok(Self { stored, summarised, others })
    }
}

fn settled_files(path: &Path) -> io::Result<Vec<String>> {
    let (changed, mut files) = (|| path.metadata()?.modified(), Vec::new());
    for _ in 0..MOST_LISTINGS {
        let before = changed()?;
        files.clear();
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            let is_file = entry.file_type().is_ok_and(|it| it.is_file()) || entry.path().is_file();
            files.extend(entry.file_name().into_string().ok().filter(|_| is_file));
        }
        if changed()? == before {
            break;
        }
    }
    Ok(files)
}
