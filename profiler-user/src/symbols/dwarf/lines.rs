//! A unit's line table.

use std::path::PathBuf;

use foldhash::HashMap;
use gimli::UnitRef;

use super::{Reader, covered};
use crate::model::text;

#[derive(Clone, Copy)]
pub struct Place {
    pub file: u64,
    pub line: u32,
}

/// Where each of the sorted `addresses` is in the source.
pub fn at(unit: UnitRef<Reader>, addresses: &[u64]) -> gimli::Result<Vec<Option<Place>>> {
    let mut places = vec![None; addresses.len()];
    let Some(mut rows) = unit.line_program.clone().map(gimli::IncompleteLineProgram::rows) else {
        return Ok(places);
    };
    // The row before, and whether its sequence is that of a discarded function.
    let mut previous: Option<(u64, Place, bool)> = None;
    let mut unfound = addresses.len();
    // A stretch with none of the addresses. Rows rise, so most lie in the same one as the last.
    let mut gap = 0..0;
    while unfound > 0
        && let Some((_, row)) = rows.next_row()?
    {
        let end = row.address();
        if let Some((begin, place, false)) = previous
            && !(gap.start <= begin && end <= gap.end)
        {
            for found in &mut places[covered(addresses, gimli::Range { begin, end })] {
                unfound -= usize::from(found.replace(place).is_none());
            }
            let next = addresses.get(addresses.partition_point(|&address| address < end));
            gap = end..next.copied().unwrap_or(u64::MAX);
        }
        let place = Place {
            file: row.file_index(),
            line: row.line().and_then(|line| line.get().try_into().ok()).unwrap_or(0),
        };
        let is_discarded = previous.map_or(row.address() <= 1, |(.., is_discarded)| is_discarded);
        previous = (!row.end_sequence()).then_some((row.address(), place, is_discarded));
    }
    Ok(places)
}

pub struct Files<'u, 'a> {
    unit: UnitRef<'u, Reader<'a>>,
    paths: HashMap<u64, String>,
}

impl<'u, 'a> Files<'u, 'a> {
    pub fn new(unit: UnitRef<'u, Reader<'a>>) -> Self {
        Self { unit, paths: HashMap::default() }
    }

    pub fn path(&mut self, file: u64) -> String {
        let unit = self.unit;
        let join = || {
            let header = unit.line_program.as_ref()?.header();
            let file = header.file(file)?;
            // Folder 0 is the one that the compiler ran in.
            let folder = file
                .directory(header)
                .filter(|_| file.directory_index() != 0)
                .and_then(|folder| unit.attr_string(folder).ok());
            let parts = [unit.comp_dir, folder, Some(unit.attr_string(file.path_name()).ok()?)];
            let path: PathBuf =
                parts.into_iter().flatten().map(|part| text::from_bytes(part.slice())).collect();
            Some(path.display().to_string())
        };
        self.paths.entry(file).or_insert_with(|| join().unwrap_or_default()).clone()
    }
}
