//! Indexes DWARF call frame information by address.

use std::ops::Range;

use bytes::Bytes;
use gimli::{
    BaseAddresses, CieOrFde, EndianSlice, FrameDescriptionEntry, LittleEndian, UnwindSection,
};

use super::Elf;
use crate::model::{CfiSection, ElfAddress, Unnamed, limits};

pub type CfiReader<'a> = EndianSlice<'a, LittleEndian>;

/// A section's entries: the code that each covers, and where it stands.
pub type Entries = Vec<(Range<u64>, usize)>;

/// `.eh_frame`, also in a file without section headers.
pub fn eh_frame(elf: &Elf) -> Result<(ElfAddress, Vec<u8>, Entries), Unnamed> {
    let (mut address, mut bytes) = elf.section(".eh_frame")?;
    if bytes.is_empty()
        && let Some((found, rest)) = eh_frame_by_header(elf)
    {
        (address, bytes) = (ElfAddress(found), rest.into());
    }
    let entries = entries(&gimli::EhFrame::new(bounded(&bytes)?, LittleEndian), address);
    Ok((address, bytes.into_owned(), entries))
}

pub fn debug_frame(elf: &Elf) -> Result<(ElfAddress, Vec<u8>, Entries), Unnamed> {
    let (address, bytes) = elf.section(".debug_frame")?;
    let entries = entries(&gimli::DebugFrame::new(bounded(&bytes)?, LittleEndian), address);
    Ok((address, bytes.into_owned(), entries))
}

fn bounded(bytes: &[u8]) -> Result<&[u8], Unnamed> {
    if bytes.len() > limits::UNWIND_SECTION_BYTES { Err(Unnamed::TooLarge) } else { Ok(bytes) }
}

fn eh_frame_by_header<'a>(elf: &Elf<'a>) -> Option<(u64, &'a [u8])> {
    let (address, bytes) = elf.eh_frame_header()?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(address);
    let header = gimli::EhFrameHdr::new(bytes, LittleEndian).parse(&bases, 8).ok()?;
    let address = header.eh_frame_ptr().direct().ok()?;
    Some((address, elf.loaded(address)?))
}

/// The entries up to the first that cannot be read, sorted by address.
pub fn entries<'a, S: UnwindSection<CfiReader<'a>>>(section: &S, address: ElfAddress) -> Entries {
    let bases = BaseAddresses::default().set_eh_frame(address.0);
    let (mut found, mut last_common) = (Entries::new(), None);
    let mut all = section.entries(&bases);
    while let Ok(Some(entry)) = all.next() {
        let CieOrFde::Fde(entry) = entry else { continue };
        let parsed = entry.parse(|section, bases, offset| match &last_common {
            Some((at, common)) if *at == offset => Ok(Clone::clone(common)),
            _ => section
                .cie_from_offset(bases, offset)
                .inspect(|common| last_common = Some((offset, common.clone()))),
        });
        // Linkers leave the entries of discarded functions at address 0.
        if let Ok(entry) = parsed
            && entry.initial_address() != 0
            && entry.len() != 0
        {
            found.push((entry.initial_address()..entry.end_address(), entry.offset()));
        }
    }
    found.sort_unstable_by_key(|(range, _)| range.start);
    found
}

pub fn indexed(
    base: ElfAddress,
    (address, bytes, entries): (ElfAddress, Vec<u8>, Entries),
) -> CfiSection {
    let index = entries.into_iter().filter_map(|(range, offset)| {
        Some((range.start.checked_sub(base.0)?.try_into().ok()?, offset.try_into().ok()?))
    });
    CfiSection { address, bytes: Bytes::from(bytes), index: index.collect() }
}

/// The entry that covers an address, which is `relative` from the tables' base.
pub fn entry_at<'a, S: UnwindSection<CfiReader<'a>>>(
    section: &S,
    indexed: &CfiSection,
    address: ElfAddress,
    relative: u32,
) -> Option<FrameDescriptionEntry<CfiReader<'a>>> {
    let after = indexed.index.partition_point(|&(start, _)| start <= relative);
    let &(_, offset) = indexed.index.get(after.checked_sub(1)?)?;
    let bases = BaseAddresses::default().set_eh_frame(indexed.address.0);
    let entry =
        section.fde_from_offset(&bases, (offset as usize).into(), S::cie_from_offset).ok()?;
    let size = entry.entry_len().saturating_add(entry.cie().entry_len());
    (entry.contains(address.0) && size <= limits::UNWIND_ENTRY_BYTES).then_some(entry)
}

/// The functions that `.eh_frame` knows of, sorted. They are there when symbols are not.
pub fn function_ranges(elf: &Elf) -> Vec<Range<u64>> {
    let (_, _, entries) = eh_frame(elf).unwrap_or_default();
    entries.into_iter().map(|(range, _)| range).collect()
}

/// The function after whose start `.eh_frame` has no other for longest within a section of code, and
/// where the next begins. Only the index is read, which is quick.
pub fn widest_step(elf: &Elf) -> Option<(Range<u64>, u64)> {
    let ((address, bytes), (frames_at, frames)) =
        elf.eh_frame_header().zip(eh_frame_by_header(elf))?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(address).set_eh_frame(frames_at);
    let header = gimli::EhFrameHdr::new(bytes, LittleEndian).parse(&bases, 8).ok()?;
    let table = header.table()?;
    let starts: Vec<_> = table.iter(&bases).map_while(|it| it.ok()?.0.direct().ok()).collect();
    let text = elf.code_sections().max_by_key(|it| it.end.saturating_sub(it.start))?;
    let steps =
        starts.windows(2).filter(|it| it[0] < it[1] && it.iter().all(|it| text.contains(it)));
    let &[start, next] = steps.max_by_key(|it| it[1] - it[0])? else { return None };
    let frames = gimli::EhFrame::new(frames, LittleEndian);
    let entry =
        table.fde_for_address(&frames, &bases, start, gimli::EhFrame::cie_from_offset).ok()?;
    Some((start..entry.end_address().clamp(start, next), next))
}
