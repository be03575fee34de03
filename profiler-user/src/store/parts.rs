//! Tells the parts that were left beside their sum from files that only look like them.
//!
//! Every host and every fresh store numbers its windows from 1, and stores get copied together. So
//! names only say where to look, and the proof is in the files.

use std::cmp::Reverse;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::Result;

use super::Name;
use crate::profile::{Merger, Origins, Parsed, SumFile, origin_of};

/// The most that a merged pprof file may unpack to, and one of its parts. Format 1 made none larger.
const LARGEST_MERGED: u64 = 64 << 20;
const LARGEST_PART: u64 = 2 << 20;

/// What a file of several windows is known to hold.
pub enum Proof {
    History(Origins),
    Merged(Box<Parsed>),
}

/// Takes out of `names`, and returns, those whose samples another of them also has. Of two with the
/// same windows, the finer history stays.
pub fn take_parts(folder: &Path, names: &mut Vec<Name>) -> Vec<Name> {
    names.sort_by_key(|name| (name.first, Reverse(name.last), name.grade.is_none(), name.grade));
    let mut merged = Vec::<(Name, Option<Proof>)>::new();
    let is_part = |name: &mut Name| {
        merged.retain(|(earlier, _)| earlier.last >= name.first);
        let mut wholes = merged.iter_mut().filter(|(whole, _)| whole.contains(name));
        let is_part = wholes.any(|(whole, proof)| {
            if proof.is_none() {
                *proof = Proof::read(folder, whole).ok();
            }
            proof.as_ref().is_some_and(|proof| proof.has(folder, name))
        });
        merged.extend((name.is_merged() && !is_part).then_some((*name, None)));
        is_part
    };
    names.extract_if(.., is_part).collect()
}

impl Proof {
    fn read(folder: &Path, name: &Name) -> Result<Self> {
        let path = folder.join(name.to_string());
        Ok(match name.grade {
            Some(_) => Self::History(SumFile::origins(&path)?),
            None => Self::Merged(Parsed::read(&fs::read(path)?, LARGEST_MERGED)?.into()),
        })
    }

    pub fn has(&self, folder: &Path, part: &Name) -> bool {
        let path = folder.join(part.to_string());
        let has = || -> Result<_> {
            Ok(match (self, part.grade) {
                (Self::History(all), Some(_)) => SumFile::origins(&path)?.is_subset(all),
                (Self::History(all), None) => {
                    all.contains(&origin_of(part.first, &fs::read(&path)?))
                }
                (Self::Merged(_), Some(_)) => false,
                (Self::Merged(whole), None) => {
                    is_inside(Parsed::read(&fs::read(&path)?, LARGEST_PART)?, whole)
                }
            })
        };
        // The agent may have deleted it since the folder was listed.
        has().unwrap_or_else(|it| {
            it.downcast_ref().map(std::io::Error::kind) == Some(ErrorKind::NotFound)
        })
    }
}

fn is_inside(mut part: Parsed, whole: &Parsed) -> bool {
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
