//! Finds the functions that have no unwind information, and has their machine code read instead.
//!
//! musl, crt files and much assembler are such. Trusting the frame pointer there would skip the
//! caller of every function that sets up no frame.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::arch::Processor;
use crate::binary::{Elf, STUB_SECTIONS};
use crate::model::FrameShape;

/// The shapes of the code that `described`, which is sorted, leaves out.
pub fn shapes(
    cpu: &Processor,
    elf: &Elf,
    symbols: &[&Elf],
    described: &[Range<u64>],
) -> Vec<(Range<u64>, FrameShape)> {
    // A large file was described by its compiler, and its many small gaps are padding.
    let is_large = described.len() > 32 << 10;
    let (mut gaps, mut covered) = (Vec::new(), 0);
    for range in described.iter().chain([&(u64::MAX..u64::MAX)]) {
        gaps.extend(
            Some(covered..range.start)
                .filter(|gap| gap.end.saturating_sub(gap.start) > if is_large { 64 } else { 0 }),
        );
        covered = range.end.max(covered);
    }
    let gap_end = |address: u64| {
        let gap = gaps.get(gaps.partition_point(|gap| gap.end <= address))?;
        gap.contains(&address).then_some(gap.end)
    };
    let sections: Vec<_> = elf.code_sections().collect();
    let code = |address: u64| {
        let section = sections.iter().find(|section| section.contains(&address))?;
        let bytes = elf.loaded(address)?;
        bytes.get(
            ..bytes.len().min(usize::try_from(gap_end(address)?.min(section.end) - address).ok()?),
        )
    };

    let mut sizes: BTreeMap<u64, u64> = BTreeMap::new();
    let undescribed = symbols
        .iter()
        .flat_map(|elf| elf.code_symbols_where(|address, _| gap_end(address).is_some()));
    // The cold part of a function is entered by a jump, with the frame already made.
    let (cold, functions): (Vec<_>, Vec<_>) = undescribed
        .filter(|symbol| symbol.is_function)
        .partition(|symbol| symbol.name.windows(5).any(|part| part == b".cold"));
    sizes.extend(functions.iter().map(|symbol| (symbol.address, symbol.size)));
    let is_system_call = |&start: &u64| elf.loaded(start).is_some_and(cpu.begins_with_system_call);
    let after_description = gaps.iter().map(|gap| gap.start).filter(is_system_call);
    for start in after_description.chain(elf.entry_points()) {
        sizes.entry(start).or_default();
    }

    let mut tracer = (cpu.tracer)();
    let mut starts: BTreeSet<u64> =
        sizes.keys().copied().chain(cold.iter().map(|symbol| symbol.address)).collect();
    let extent = |start: u64, starts: &BTreeSet<u64>, size: u64| {
        let next =
            starts.range(start.saturating_add(1)..).next().map_or(u64::MAX, |next| next - start);
        let code = code(start)?;
        code.get(..code.len().min(if size == 0 { next } else { size }.try_into().ok()?))
    };
    // In a stripped file, calls show where more functions begin, and so where others end.
    let mut pending: Vec<u64> = sizes.keys().copied().collect();
    while let Some(start) =
        pending.pop().filter(|_| !symbols.iter().any(|elf| elf.has_symbol_table()))
    {
        extent(start, &starts, sizes[&start]).and_then(|code| tracer.shapes(start, code, false));
        for callee in tracer.take_called() {
            if code(callee).is_some() && starts.insert(callee) {
                sizes.insert(callee, 0);
                pending.push(callee);
            }
        }
    }
    // lld describes none of its PLT.
    let stubs = STUB_SECTIONS.into_iter().flat_map(|name| {
        let (address, code) = elf.section(name).unwrap_or_default();
        (cpu.stub_shapes)(name, &code, address.0)
    });
    let mut shapes: Vec<_> = stubs.filter(|(code, _)| gap_end(code.start).is_some()).collect();
    for (&start, &size) in &sizes {
        let traced =
            extent(start, &starts, size).and_then(|code| tracer.shapes(start, code, size != 0));
        let Some((traced, returns)) = traced else { continue };
        let root = (start == elf.entry() && !returns).then_some(FrameShape::Root);
        shapes.extend(traced.into_iter().map(|(code, shape)| (code, root.unwrap_or(shape))));
    }
    shapes
}
