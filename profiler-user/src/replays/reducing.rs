//! Leaves out of a capture what its stacks can do without.

use std::path::Path;

use crate::model::{CfiSection, ElfAddress, UnwindTables};

/// Keeps the rules at these addresses. A return address is looked up by the byte before it.
pub fn keep_only(tables: &mut UnwindTables, used: &[ElfAddress]) {
    let used = used.iter().flat_map(|it| [ElfAddress(it.0.wrapping_sub(1)), *it]);
    let relative: Vec<_> = used.filter_map(|it| tables.relative(it)).collect();
    keep_covering(&mut tables.rows, &relative);
    keep_entries(&mut tables.eh_frame, &relative);
    tables.debug_frame = CfiSection::default();
}

pub fn write_packed(path: &Path, capture: &impl serde::Serialize) {
    let file = std::fs::File::create(path).unwrap();
    let mut packed = flate2::write::GzEncoder::new(file, flate2::Compression::best());
    std::io::Write::write_all(&mut packed, &serde_json::to_vec(capture).unwrap()).unwrap();
    packed.finish().unwrap();
}

fn keep_covering<T: Copy>(rows: &mut Vec<(u32, T)>, used: &[u32]) {
    let covering = |&address| rows.partition_point(|row| row.0 <= address).checked_sub(1);
    let kept: std::collections::BTreeSet<_> = used.iter().filter_map(covering).collect();
    *rows = kept.into_iter().map(|row| rows[row]).collect();
}

/// Entries hold addresses that are relative to themselves, so they stay where they are.
fn keep_entries(section: &mut CfiSection, used: &[u32]) {
    keep_covering(&mut section.index, used);
    let word = |at: usize| u32::from_le_bytes(*section.bytes[at..].first_chunk().unwrap()) as usize;
    let mut kept = Vec::new();
    for entry in section.index.iter().map(|(_, offset)| *offset as usize) {
        for start in [entry, entry + 4 - word(entry + 4)] {
            let range = start..start + 4 + word(start);
            kept.resize(kept.len().max(range.end), 0);
            kept[range.clone()].copy_from_slice(&section.bytes[range]);
        }
    }
    section.bytes = kept.into();
}
