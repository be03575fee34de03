//! Gathers all the unwind information that a file has.

use std::ops::Range;

use super::undescribed;
use crate::arch::Code;
use crate::binary::{Elf, GoTable, cfi, greenlet};
use crate::model::{
    Architecture, ElfAddress, FrameShape, Trace, TraceQuery, Unnamed, UnwindTables, limits,
};

pub fn unwind_tables(elf: &Elf, debug: Option<&Elf>) -> Result<UnwindTables, Unnamed> {
    let Some(architecture) = Architecture::of(&elf.object) else {
        return Ok(UnwindTables::default());
    };
    let base = elf.segments()?.iter().map(|segment| segment.address).min().unwrap_or(ElfAddress(0));
    let eh_frame = cfi::eh_frame(elf).unwrap_or_default();
    let with_symbols: Vec<_> = [Some(elf), debug].into_iter().flatten().collect();
    let go = GoTable::find(elf);
    // Go's `.debug_frame` says less than its own table does.
    let debug_frame =
        with_symbols.iter().filter(|_| go.is_none()).filter_map(|elf| cfi::debug_frame(elf).ok());
    let debug_frame = debug_frame.max_by_key(|(_, _, entries)| entries.len()).unwrap_or_default();

    let most_rows = limits::UNWIND_SECTION_BYTES / size_of::<(u32, FrameShape)>();
    let mut shapes: Vec<_> = go.iter().flat_map(GoTable::shapes).take(most_rows).collect();
    let go_code =
        shapes.first().zip(shapes.last()).map(|((first, _), (last, _))| first.start..last.end);
    let mut described: Vec<_> = eh_frame
        .2
        .iter()
        .chain(&debug_frame.2)
        .map(|(range, _)| range.clone())
        .chain(go_code)
        .collect();
    described.sort_by_key(|range| range.start);
    shapes.extend(undescribed::shapes(architecture.processor(), elf, &with_symbols, &described));
    shapes.extend(greenlet::roots(elf));
    Ok(UnwindTables {
        base,
        eh_frame: cfi::indexed(base, eh_frame),
        debug_frame: cfi::indexed(base, debug_frame),
        rows: rows(base, shapes),
    })
}

/// The tables of one generated function, from the `.eh_frame` that its runtime gave.
pub fn described_code(eh_frame: &[u8]) -> Option<UnwindTables> {
    // Runtimes disagree on where the section is. The first entry begins where the code does.
    let address = ElfAddress(1 << 32);
    let entries = cfi::entries(&gimli::EhFrame::new(eh_frame, gimli::LittleEndian), address);
    let base = ElfAddress(entries.first()?.0.start);
    Some(UnwindTables {
        base,
        eh_frame: cfi::indexed(base, (address, eh_frame.to_vec(), entries)),
        ..UnwindTables::default()
    })
}

/// The tables of a small generated function whose machine code leaves no doubt about its frame.
pub fn plain_code(code: &[u8]) -> Option<UnwindTables> {
    let self_contained = Architecture::default().processor().self_contained;
    let shapes = (code.len() <= limits::JIT_TRACED_BYTES).then(|| self_contained(code))??;
    Some(UnwindTables { rows: rows(ElfAddress(0), shapes), ..UnwindTables::default() })
}

/// A row for each change of shape.
fn rows(base: ElfAddress, mut shapes: Vec<(Range<u64>, FrameShape)>) -> Vec<(u32, FrameShape)> {
    shapes.sort_by_key(|(code, _)| code.start);
    let mut rows: Vec<(u32, FrameShape)> = Vec::new();
    for (address, shape) in shapes
        .into_iter()
        .flat_map(|(code, shape)| [(code.start, shape), (code.end, FrameShape::Unknown)])
    {
        let Some(address) =
            address.checked_sub(base.0).and_then(|address| u32::try_from(address).ok())
        else {
            continue;
        };
        while rows.pop_if(|(last, _)| *last >= address).is_some() {}
        if rows.last().is_none_or(|(_, last)| *last != shape) {
            rows.push((address, shape));
        }
    }
    rows
}

/// An answer for each query that no earlier answer covers.
pub fn trace_frames(elf: &Elf, mut queries: Vec<TraceQuery>) -> Vec<Trace> {
    let segments = elf.code_segments().filter_map(|segment| {
        Some(Code { start: segment.address.0, bytes: elf.loaded(segment.address.0)? })
    });
    let segments: Vec<_> = segments.collect();
    let trace = Architecture::of(&elf.object).unwrap_or_default().processor().trace_to_return;
    queries.sort_by_key(TraceQuery::inside);
    let mut traces: Vec<Trace> = Vec::new();
    for query in queries {
        if traces.last().is_none_or(|last| !last.code.contains(&query.inside())) {
            let code = segments.iter().find(|code| code.at(query.address.0).is_some());
            // `_start` looks like a fiber's entry, and its address is on every main thread's stack.
            let code = code.filter(|_| query.address.0 != elf.entry());
            traces.push(trace(code.copied().unwrap_or_default(), &query));
        }
    }
    traces
}
