//! Files, lines and inlined functions from DWARF.

use std::borrow::Cow;

use addr2line::Context;
use gimli::{AttributeValue, DwarfSections, EndianSlice, LittleEndian, UnitOffset, UnitRef};

use super::demangle;
use crate::binary::Elf;
use crate::model::{Function, Unnamed, limits, text};

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// The sections that naming needs. The others are large, and are never decompressed.
pub struct Sections<'a>(DwarfSections<Cow<'a, [u8]>>);

impl<'a> Sections<'a> {
    pub fn load(elf: &Elf<'a>) -> Result<Self, Unnamed> {
        use gimli::SectionId::*;
        let load = |id| match id {
            DebugAbbrev | DebugAddr | DebugAranges | DebugInfo | DebugLine | DebugLineStr
            | DebugRanges | DebugRngLists | DebugStr | DebugStrOffsets => {
                elf.section(id.name()).map(|(_, bytes)| bytes)
            }
            _ => Ok(Cow::default()),
        };
        DwarfSections::load(load).map(Self)
    }
}

pub struct Dwarf<'a>(Context<Reader<'a>>);

impl<'a> Dwarf<'a> {
    pub fn new(sections: &'a Sections, supplement: Option<&'a Sections>) -> Option<Self> {
        let dwarf = sections.0.borrow_with_sup(supplement.map(|sections| &sections.0), |bytes| {
            Reader::new(bytes, LittleEndian)
        });
        Context::from_dwarf(dwarf).ok().map(Self)
    }

    /// The functions at `address` with their lines, innermost first. A name may be empty.
    pub fn frames(&self, address: u64) -> Option<Vec<(Function, u32)>> {
        let unit = self.0.find_dwarf_and_unit(address).skip_all_loads();
        let mut frames = self.0.find_frames(address).skip_all_loads().ok()?;
        let mut found = Vec::new();
        while let Some(frame) = frames.next().ok()? {
            let entry = unit.zip(frame.dw_die_offset);
            if found.len() >= limits::INLINE_DEPTH
                || entry.is_some_and(|(unit, offset)| was_discarded(unit, offset))
            {
                return None;
            }
            let name = frame.function.map_or(&[][..], |function| function.name.slice());
            let (file, line) =
                frame.location.map_or((None, None), |location| (location.file, location.line));
            let function = Function {
                file: text::from_bytes(file.unwrap_or_default().as_bytes()),
                start_line: entry.and_then(|(unit, offset)| declared_at(unit, offset)).unwrap_or(0),
                ..demangle::function(name)
            };
            found.push((function, line.unwrap_or(0)));
        }
        Some(found)
    }
}

/// Linkers leave a discarded function at address 0, from where it overlaps real code.
fn was_discarded(unit: UnitRef<Reader>, offset: UnitOffset) -> bool {
    let start = unit.entry(offset).ok().and_then(|entry| entry.attr_value(gimli::DW_AT_low_pc));
    start.and_then(|start| unit.attr_address(start).ok()) == Some(Some(0))
}

fn declared_at(unit: UnitRef<Reader>, mut offset: UnitOffset) -> Option<u32> {
    // An inlined call refers to its function, and that to its declaration.
    for _ in 0..3 {
        let entry = unit.entry(offset).ok()?;
        if let Some(line) = entry.attr_value(gimli::DW_AT_decl_line) {
            return line.udata_value()?.try_into().ok();
        }
        let origin = entry
            .attr_value(gimli::DW_AT_abstract_origin)
            .or_else(|| entry.attr_value(gimli::DW_AT_specification));
        let AttributeValue::UnitRef(origin) = origin? else { return None };
        offset = origin;
    }
    None
}
