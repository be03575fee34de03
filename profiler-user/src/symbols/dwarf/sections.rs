//! A file's DWARF sections.
//!
//! Inflating is most of what naming libc costs, and most programs show only a few of its units. So
//! the units and their line tables are inflated only up to the last that has an address.

use std::borrow::Cow;

use gimli::{DebugInfoOffset, DwarfSections, LittleEndian, Reader as _, SectionId};

use super::{Dwarf, Reader};
use crate::binary::{Elf, Prefix};
use crate::model::Unnamed;

/// The sections that naming needs. The others are large, and are never decompressed.
pub const NEEDED: [SectionId; 10] = {
    use SectionId::*;
    [
        DebugAbbrev,
        DebugAddr,
        DebugAranges,
        DebugInfo,
        DebugLine,
        DebugLineStr,
        DebugRanges,
        DebugRngLists,
        DebugStr,
        DebugStrOffsets,
    ]
};

/// Those that are compressed, decompressed, for [`Elf::use_unpacked`].
pub fn unpack(elf: &Elf) -> Option<Vec<u8>> {
    elf.unpack(&NEEDED.map(SectionId::name))
}

pub struct Sections<'a> {
    units: Prefix<'a>,
    lines: Prefix<'a>,
    others: DwarfSections<Cow<'a, [u8]>>,
}

impl<'a> Sections<'a> {
    pub fn open(elf: &Elf<'a>) -> Result<Self, Unnamed> {
        use SectionId::{DebugInfo, DebugLine};
        let load = |id: SectionId| match NEEDED.contains(&id) && id != DebugInfo && id != DebugLine
        {
            true => elf.section(id.name()).map(|(_, bytes)| bytes),
            false => Ok(Cow::default()),
        };
        Ok(Self {
            units: elf.prefix(DebugInfo.name())?,
            lines: elf.prefix(DebugLine.name())?,
            others: DwarfSections::load(load)?,
        })
    }

    pub fn dwarf(&self) -> Dwarf<'_> {
        let mut dwarf = self.others.borrow(|bytes| Reader::new(bytes, LittleEndian));
        dwarf.debug_info = Reader::new(self.units.bytes(), LittleEndian).into();
        dwarf.debug_line = Reader::new(self.lines.bytes(), LittleEndian).into();
        dwarf
    }

    pub fn are_whole(&self) -> bool {
        self.units.is_whole() && self.lines.is_whole()
    }

    pub fn inflate_all(&mut self) -> Result<(), Unnamed> {
        self.units.extend_to(usize::MAX)?;
        self.lines.extend_to(usize::MAX)
    }

    /// With its line table.
    pub fn inflate_unit(&mut self, unit: DebugInfoOffset) -> Result<(), Unnamed> {
        inflate_table(&mut self.units, unit.0)?;
        let lines = (!self.lines.is_whole()).then(|| line_table(&self.dwarf(), unit));
        lines.flatten().map_or(Ok(()), |start| inflate_table(&mut self.lines, start))
    }
}

/// A unit and a line table each begin with their length.
fn inflate_table(section: &mut Prefix, start: usize) -> Result<(), Unnamed> {
    const LONGEST_LENGTH: usize = 12;
    section.extend_to(start.saturating_add(LONGEST_LENGTH))?;
    let mut table = Reader::new(section.bytes().get(start..).unwrap_or_default(), LittleEndian);
    let Ok((length, format)) = table.read_initial_length() else { return Ok(()) };
    section.extend_to((start + usize::from(format.initial_length_size())).saturating_add(length))
}

fn line_table(dwarf: &Dwarf, unit: DebugInfoOffset) -> Option<usize> {
    let header = dwarf.debug_info.header_from_offset(unit).ok()?;
    let abbreviations = dwarf.abbreviations(&header).ok()?;
    let root = header.entry(&abbreviations, header.root_offset()).ok()?;
    match root.attr_value(gimli::DW_AT_stmt_list)? {
        gimli::AttributeValue::DebugLineRef(offset) => Some(offset.0),
        _ => None,
    }
}
