//! Names for code that only jumps elsewhere and has no symbol: PLT stubs and the vDSO's insides.

use std::cell::OnceCell;

use foldhash::HashMap;
use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget};

use super::demangle;
use crate::binary::{Elf, function_ranges};
use crate::model::Function;

const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
const BND: &[u8] = &[0xf2];

pub struct Stubs<'a, 'b> {
    elf: &'b Elf<'a>,
    /// The symbol whose address the loader puts in each slot of the GOT.
    slots: OnceCell<HashMap<u64, &'a [u8]>>,
}

impl<'a, 'b> Stubs<'a, 'b> {
    pub fn new(elf: &'b Elf<'a>) -> Self {
        Self { elf, slots: OnceCell::new() }
    }

    /// `NAME@plt`, or the section's name for a stub that leads to no symbol.
    pub fn name(&self, address: u64) -> Option<Function> {
        let (name, section) =
            [".plt", ".plt.sec", ".plt.got", ".iplt"].into_iter().find_map(|name| {
                let section = self.elf.object.section_by_name(name)?;
                (address.checked_sub(section.address())? < section.size())
                    .then_some((name, section))
            })?;
        // Stubs are 16 bytes, or 8 when they are only a jump and a `nop`.
        let short = section.data().ok()?.get(6..8) == Some(&[0x66, 0x90]);
        let entry = address - (address - section.address()) % if short { 8 } else { 16 };
        let slot = self.jump(entry, &[0xff, 0x25]);
        Some(match slot.and_then(|slot| self.slots.get_or_init(|| self.read_slots()).get(&slot)) {
            Some(symbol) => {
                let target = demangle::function(symbol);
                Function {
                    name: target.name + "@plt",
                    raw_name: target.raw_name + "@plt",
                    ..target
                }
            }
            None => Function::called(name),
        })
    }

    fn read_slots(&self) -> HashMap<u64, &'a [u8]> {
        let symbols = self.elf.object.dynamic_symbol_table();
        let slots = self.elf.object.dynamic_relocations().into_iter().flatten().filter_map(
            |(slot, relocation)| {
                let RelocationTarget::Symbol(index) = relocation.target() else { return None };
                Some((slot, symbols.as_ref()?.symbol_by_index(index).ok()?.name_bytes().ok()?))
            },
        );
        slots.collect()
    }

    /// The address in a jump with this opcode and a 32-bit displacement, if one is at `address`.
    fn jump(&self, address: u64, opcode: &[u8]) -> Option<u64> {
        let all = self.elf.loaded(address)?;
        let code = all.strip_prefix(ENDBR64).unwrap_or(all);
        let (displacement, rest) =
            code.strip_prefix(BND).unwrap_or(code).strip_prefix(opcode)?.split_first_chunk()?;
        address
            .checked_add((all.len() - rest.len()) as u64)?
            .checked_add_signed(i32::from_le_bytes(*displacement).into())
    }

    /// Many of the vDSO's exported functions are one jump to a body that has no symbol.
    pub fn vdso_name(&self, address: u64) -> Option<Function> {
        let body =
            function_ranges(self.elf).into_iter().find(|function| function.contains(&address))?;
        let exported = self.elf.code_symbols().filter(|symbol| symbol.name.starts_with(b"__vdso_"));
        let mut jumps_here =
            exported.filter(|symbol| self.jump(symbol.address, &[0xe9]) == Some(body.start));
        jumps_here.next().map(|symbol| {
            demangle::function(symbol.name.strip_prefix(b"__vdso_").unwrap_or(symbol.name))
        })
    }
}
