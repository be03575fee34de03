//! Finds `runtime.firstmoduledata`, which says where everything else is. Section names will not
//! do: an external linker merges them away, and the table no longer says where its code begins.

use foldhash::HashMap;
use object::{Object, ObjectSection, RelocationTarget};

use super::{GO_1_18, GO_1_20, long, word};
use crate::binary::Elf;

/// Words of `moduledata`.
const NAMES: u64 = 1;
const TEXT: u64 = 22;
const FUNCTION_DATA: std::ops::Range<u64> = 38..46;

pub struct Module<'a> {
    pub table: &'a [u8],
    pub text: u64,
    /// One of these.
    pub function_data: Vec<&'a [u8]>,
}

pub fn find<'a>(elf: &Elf<'a>) -> Option<Module<'a>> {
    [".go.buildinfo", ".note.go.buildid", ".gopclntab"]
        .iter()
        .find_map(|name| elf.object.section_by_name(name))?;
    // lld leaves the pointers of a position-independent file to the loader.
    search(elf, &HashMap::default()).or_else(|| {
        let relocations = elf
            .object
            .dynamic_relocations()?
            .filter(|(_, relocation)| relocation.target() == RelocationTarget::Absolute);
        search(
            elf,
            &relocations
                .map(|(at, relocation)| (at, relocation.addend().cast_unsigned()))
                .collect(),
        )
    })
}

fn search<'a>(elf: &Elf<'a>, relocated: &HashMap<u64, u64>) -> Option<Module<'a>> {
    let sections = [".go.module", ".noptrdata", ".data"]
        .iter()
        .filter_map(|name| elf.object.section_by_name(name));
    sections.into_iter().find_map(|section| {
        let bytes = section.data().ok()?;
        let pointer = |index: u64| {
            relocated
                .get(&section.address().wrapping_add(index * 8))
                .copied()
                .or_else(|| long(bytes, index as usize))
        };
        (0..bytes.len() as u64 / 8).find_map(|start| {
            // It opens with the table's address, then that of the names, just past the header.
            let address = pointer(start)?;
            let to_names = pointer(start + NAMES)?
                .checked_sub(address)
                .filter(|distance| (72..=256).contains(distance))?;
            let table = elf.loaded(address).filter(|table| {
                matches!(word(table, 0), Some(GO_1_18 | GO_1_20))
                    && long(table, 4) == Some(to_names)
            })?;
            let function_data =
                FUNCTION_DATA.filter_map(|field| elf.loaded(pointer(start + field)?)).collect();
            Some(Module { table, text: pointer(start + TEXT)?, function_data })
        })
    })
}
