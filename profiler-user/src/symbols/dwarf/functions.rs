//! A function's name and first line, which may stand in another entry, unit or file.

use std::rc::Rc;

use foldhash::HashMap;
use gimli::{AttributeValue, DebugInfoOffset, Unit, UnitOffset, UnitRef};

use super::{Dwarf, Reader};
use crate::model::Function;
use crate::symbols::demangle;

/// An inlined call refers to its function, and that to its declaration.
const MOST_REFERENCES: usize = 8;
const KEPT_UNITS: usize = 32;
/// Each name brings in the pages around it.
const NAMES_BETWEEN_RELEASES: usize = 128;

#[derive(Default)]
struct Found<'a> {
    linkage_name: Option<&'a [u8]>,
    name: Option<&'a [u8]>,
    line: Option<u64>,
}

pub struct Functions<'d, 'a> {
    dwarf: &'d Dwarf<'a>,
    release: &'d dyn Fn(),
    /// By the address of the name, so that each is demangled once.
    demangled: HashMap<*const u8, Function>,
    /// For the file and for its supplement: where each unit begins, and some that were parsed.
    starts: HashMap<*const Dwarf<'a>, Vec<DebugInfoOffset>>,
    units: HashMap<(*const Dwarf<'a>, DebugInfoOffset), Rc<Unit<Reader<'a>>>>,
}

impl<'d, 'a> Functions<'d, 'a> {
    pub fn new(dwarf: &'d Dwarf<'a>, release: &'d dyn Fn()) -> Self {
        Self {
            dwarf,
            release,
            demangled: HashMap::default(),
            starts: HashMap::default(),
            units: HashMap::default(),
        }
    }

    pub fn describe(&mut self, unit: UnitRef<'_, Reader<'a>>, entry: UnitOffset) -> Function {
        let mut found = Found::default();
        self.gather(unit, entry, &mut found, MOST_REFERENCES);
        let name = found.linkage_name.or(found.name).unwrap_or_default();
        let count = self.demangled.len();
        let function = self.demangled.entry(name.as_ptr()).or_insert_with(|| {
            if count.is_multiple_of(NAMES_BETWEEN_RELEASES) {
                (self.release)();
            }
            demangle::function(name)
        });
        Function {
            start_line: found.line.and_then(|line| line.try_into().ok()).unwrap_or(0),
            ..function.clone()
        }
    }

    fn gather(
        &mut self,
        unit: UnitRef<'_, Reader<'a>>,
        entry: UnitOffset,
        found: &mut Found<'a>,
        references: usize,
    ) -> Option<()> {
        let entry = unit.entry(entry).ok()?;
        let string = |name| Some(unit.attr_string(entry.attr_value(name)?).ok()?.slice());
        found.linkage_name = found.linkage_name.or_else(|| {
            string(gimli::DW_AT_linkage_name).or_else(|| string(gimli::DW_AT_MIPS_linkage_name))
        });
        found.name =
            found.name.or_else(|| found.linkage_name.or_else(|| string(gimli::DW_AT_name)));
        found.line = found.line.or_else(|| entry.attr_value(gimli::DW_AT_decl_line)?.udata_value());
        let references = references.checked_sub(1)?;
        let (dwarf, offset) = match entry
            .attr_value(gimli::DW_AT_abstract_origin)
            .or_else(|| entry.attr_value(gimli::DW_AT_specification))?
        {
            AttributeValue::UnitRef(entry) => return self.gather(unit, entry, found, references),
            AttributeValue::DebugInfoRef(offset) => (unit.dwarf, offset),
            AttributeValue::DebugInfoRefSup(offset) => (self.dwarf.sup()?, offset),
            _ => return None,
        };
        let other = self.unit_with(dwarf, offset)?;
        self.gather(other.unit_ref(dwarf), offset.to_unit_offset(&other.header)?, found, references)
    }

    fn unit_with(
        &mut self,
        dwarf: &Dwarf<'a>,
        offset: DebugInfoOffset,
    ) -> Option<Rc<Unit<Reader<'a>>>> {
        let starts = self.starts.entry(dwarf).or_insert_with(|| {
            let mut headers = dwarf.units();
            std::iter::from_fn(|| headers.next().ok()??.debug_info_offset()).collect()
        });
        let key = (
            &raw const *dwarf,
            *starts.get(starts.partition_point(|&start| start <= offset).checked_sub(1)?)?,
        );
        if !self.units.contains_key(&key) {
            if self.units.len() >= KEPT_UNITS {
                self.units.clear();
            }
            self.units.insert(
                key,
                Rc::new(dwarf.unit(dwarf.debug_info.header_from_offset(key.1).ok()?).ok()?),
            );
        }
        self.units.get(&key).cloned()
    }
}
