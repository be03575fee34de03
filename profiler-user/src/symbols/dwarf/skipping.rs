//! Passes over the entries between a unit's functions.
//!
//! They are nearly all that a unit has, and gimli works out the size of each attribute of each.
//! Here that is done once for each abbreviation.

use gimli::{Abbreviation, Reader as _, UnitOffset, UnitRef};

use super::Reader;

/// Compilers number their abbreviations from 1. Higher codes are left to gimli.
const CODES: usize = 256;

/// The attributes of an entry: at most one whose size varies, between others whose size does not.
#[derive(Clone, Copy, Default)]
struct Extent {
    before: usize,
    varying: Option<Varying>,
    after: usize,
}

#[derive(Clone, Copy)]
enum Varying {
    Number,
    Block,
}

pub struct Skipper<'u, 'a> {
    unit: UnitRef<'u, Reader<'a>>,
    /// By code, once it has been met. The inner `None` is for an entry that has to be read.
    extents: [Option<Option<Extent>>; CODES],
}

impl<'u, 'a> Skipper<'u, 'a> {
    pub fn new(unit: UnitRef<'u, Reader<'a>>) -> Self {
        let mut extents = [None; CODES];
        // Code 0 ends a list of children.
        extents[0] = Some(Some(Extent::default()));
        Self { unit, extents }
    }

    /// The first entry from `start` on that is a function with code, or has no simple extent.
    pub fn next_to_read(&mut self, start: UnitOffset) -> gimli::Result<Option<UnitOffset>> {
        let mut rest = self.unit.header.range_from(start..)?;
        let end = start.0 + rest.len();
        while !rest.is_empty() {
            let entry = UnitOffset(end - rest.len());
            let code = small_number(&mut rest)?;
            let Some(Extent { before, varying, after }) = self.extent(code) else {
                return Ok(Some(entry));
            };
            rest.skip(before)?;
            match varying {
                None => continue,
                Some(Varying::Number) => rest.skip_leb128()?,
                Some(Varying::Block) => {
                    let length = small_number(&mut rest)?;
                    rest.skip(length as usize)?;
                }
            }
            rest.skip(after)?;
        }
        Ok(None)
    }

    #[inline]
    fn extent(&mut self, code: u64) -> Option<Extent> {
        let unit = self.unit;
        *self.extents.get_mut(code as usize)?.get_or_insert_with(|| work_out(unit, code))
    }
}

/// A LEB128 that nearly always has one byte.
#[inline(always)]
fn small_number(reader: &mut Reader) -> gimli::Result<u64> {
    match reader.first() {
        Some(..0x80) => reader.read_u8().map(u64::from),
        _ => reader.read_uleb128(),
    }
}

#[cold]
fn work_out(unit: UnitRef<Reader>, code: u64) -> Option<Extent> {
    let abbreviation = unit.abbreviations.get(code)?;
    if abbreviation.tag() == gimli::DW_TAG_subprogram && has_code(abbreviation) {
        return None;
    }
    let mut extent = Extent::default();
    for attribute in abbreviation.attributes() {
        match (attribute.size(&unit.header), extent.varying) {
            (Some(size), None) => extent.before += size,
            (Some(size), Some(_)) => extent.after += size,
            (None, None) => extent.varying = Some(Varying::of(attribute.form())?),
            (None, Some(_)) => return None,
        }
    }
    Some(extent)
}

impl Varying {
    fn of(form: gimli::DwForm) -> Option<Self> {
        match form {
            gimli::DW_FORM_exprloc => Some(Self::Block),
            gimli::DW_FORM_udata
            | gimli::DW_FORM_sdata
            | gimli::DW_FORM_addrx
            | gimli::DW_FORM_loclistx
            | gimli::DW_FORM_rnglistx => Some(Self::Number),
            _ => None,
        }
    }
}

/// Most functions in a unit are only declared, or only ever inlined.
pub fn has_code(abbreviation: &Abbreviation) -> bool {
    let mut names = abbreviation.attributes().iter().map(|it| it.name());
    names.any(|name| matches!(name, gimli::DW_AT_low_pc | gimli::DW_AT_ranges))
}

#[cfg(test)]
mod tests {
    use super::super::Sections;
    use super::*;
    use crate::binary::Elf;

    /// In this test's own DWARF, it stops only at entries, and at every function that has code.
    #[test]
    fn no_function_is_passed_over() {
        let bytes = std::fs::read("/proc/self/exe").unwrap();
        let elf = Elf::parse(&bytes).unwrap();
        let sections = Sections::open(&elf).unwrap();
        let (dwarf, mut functions) = (sections.dwarf(), 0);
        // The standard library comes last, with full DWARF.
        let headers: Vec<_> = dwarf.units().map(Result::unwrap).collect();
        for &header in headers.iter().rev().step_by(16) {
            let unit = dwarf.unit(header).unwrap();
            let mut skipper = Skipper::new(unit.unit_ref(&dwarf));
            let mut entries = unit.entries_raw(None).unwrap();
            let mut stop = skipper.next_to_read(entries.next_offset()).unwrap();
            while !entries.is_empty() {
                let entry = entries.next_offset();
                let Some(abbreviation) = entries.read_abbreviation().unwrap() else { continue };
                entries.skip_attributes(abbreviation.attributes()).unwrap();
                if abbreviation.tag() == gimli::DW_TAG_subprogram && has_code(abbreviation) {
                    assert_eq!(stop, Some(entry));
                    functions += 1;
                }
                if stop == Some(entry) && !entries.is_empty() {
                    stop = skipper.next_to_read(entries.next_offset()).unwrap();
                } else if stop == Some(entry) {
                    stop = None;
                }
            }
            assert_eq!(stop, None);
        }
        assert!(functions > 100);
    }
}
