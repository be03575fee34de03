//! Gathers all the unwind information that a file has.

use std::ops::Range;

use object::{Architecture, Object};

use super::{Elf, cfi};
use crate::model::{ElfAddress, Unnamed, UnwindTables};

pub fn unwind_tables(elf: &Elf, debug: Option<&Elf>) -> Result<UnwindTables, Unnamed> {
    if elf.object.architecture() != Architecture::X86_64 {
        return Ok(UnwindTables::default());
    }
    let base = elf.segments()?.iter().map(|segment| segment.address).min().unwrap_or(ElfAddress(0));
    let eh_frame = cfi::eh_frame(elf).unwrap_or_default();
    let debug_frame =
        [Some(elf), debug].into_iter().flatten().filter_map(|elf| cfi::debug_frame(elf).ok());
    let debug_frame = debug_frame.max_by_key(|(_, _, entries)| entries.len()).unwrap_or_default();
    Ok(UnwindTables {
        base,
        eh_frame: cfi::indexed(base, eh_frame),
        debug_frame: cfi::indexed(base, debug_frame),
        rows: Vec::new(),
    })
}

/// The functions that `.eh_frame` knows of, sorted. They are there when symbols are not.
pub fn function_ranges(elf: &Elf) -> Vec<Range<u64>> {
    let (_, _, entries) = cfi::eh_frame(elf).unwrap_or_default();
    entries.into_iter().map(|(range, _)| range).collect()
}
