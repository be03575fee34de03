//! Tells the parts that a merge left behind from files that only look like them.
//!
//! Every host and every fresh store numbers its windows from 1, and stores get copied together. So
//! names only say where to look, and the proof is in the files.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use super::Name;
use super::compaction::LARGEST_PART;
use crate::profile::{Merger, Parsed};

/// The most that a merged file may unpack to. Merging stops far below this.
const LARGEST_MERGED: u64 = 64 << 20;

/// Takes out of `names`, and returns, those whose samples another of them also has.
pub fn take_parts(folder: &Path, names: &mut Vec<Name>) -> Vec<Name> {
    names.sort_by_key(|name| (name.first, std::cmp::Reverse(name.last)));
    let mut merged = Vec::<(Name, Option<Parsed>)>::new();
    let is_part = |name: &mut Name| {
        merged.retain(|(earlier, _)| earlier.last >= name.first);
        let mut wholes = merged.iter_mut().filter(|(whole, _)| whole.contains(name));
        let is_part = wholes.any(|(whole, read)| {
            if read.is_none() {
                *read = parse(folder, whole, LARGEST_MERGED).ok();
            }
            read.as_ref().is_some_and(|whole| is_inside(folder, name, whole))
        });
        merged.extend((name.is_merged() && !is_part).then_some((*name, None)));
        is_part
    };
    names.extract_if(.., is_part).collect()
}

fn parse(folder: &Path, name: &Name, most_bytes: u64) -> anyhow::Result<Parsed> {
    Parsed::read(&fs::read(folder.join(name.to_string()))?, most_bytes)
}

fn is_inside(folder: &Path, name: &Name, whole: &Parsed) -> bool {
    let mut part = match parse(folder, name, LARGEST_PART) {
        Ok(part) => part,
        // The agent has deleted it since the folder was listed.
        Err(error) => {
            return error.downcast_ref().map(std::io::Error::kind) == Some(ErrorKind::NotFound);
        }
    };
    // The subtraction below would not see an event that only one of them has.
    if !part.is_recorded_like(whole) {
        return false;
    }
    // Samples have their host's name and their PID as labels, so another run's go below zero.
    part.scale(-1.0);
    let mut rest = Merger::default();
    rest.add(whole);
    rest.add(&part);
    rest.finish().sample.iter().flat_map(|sample| &sample.value).all(|&value| value >= 0)
}
