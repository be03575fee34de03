//! Names for code that only jumps elsewhere and has no symbol: PLT stubs and the vDSO's insides.

use std::cell::OnceCell;
use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget};

use super::{demangle, table};
use crate::arch::StubFormat;
use crate::binary::{CodeSymbol, Elf, STUB_SECTIONS, function_ranges};
use crate::model::Function;

pub struct Stubs<'a, 'b> {
    elf: &'b Elf<'a>,
    format: Option<StubFormat>,
    /// The files that have its symbols.
    tables: &'b [&'b Elf<'a>],
    sections: Vec<(&'static str, object::Section<'a, 'b>)>,
    /// The symbol whose address is put in each slot of the GOT.
    slots: OnceCell<HashMap<u64, &'a [u8]>>,
}

impl<'a, 'b> Stubs<'a, 'b> {
    pub fn new(elf: &'b Elf<'a>, tables: &'b [&'b Elf<'a>]) -> Self {
        let present = |name| Some((name, elf.object.section_by_name(name)?));
        let sections = STUB_SECTIONS.into_iter().filter_map(present).collect();
        let format = crate::model::Architecture::of(&elf.object).map(|it| it.processor().stubs);
        Self { elf, format, tables, sections, slots: OnceCell::new() }
    }

    /// `NAME@plt`, if the address is in a stub that leads to a symbol.
    pub fn name(&self, address: u64) -> Option<Function> {
        let slot = self.slot_of(address)?;
        let target = demangle::function(self.slots.get_or_init(|| self.read_slots()).get(&slot)?);
        Some(Function { name: target.name + "@plt", raw_name: target.raw_name + "@plt", ..target })
    }

    /// For a stub that leads to no symbol.
    pub fn section_name(&self, address: u64) -> Option<Function> {
        self.section_at(address).map(|&(name, _)| Function::called(name))
    }

    fn section_at(&self, address: u64) -> Option<&(&'static str, object::Section<'a, 'b>)> {
        self.sections.iter().find(|(_, section)| {
            address.checked_sub(section.address()).is_some_and(|within| within < section.size())
        })
    }

    fn slot_of(&self, stub: u64) -> Option<u64> {
        let (_, section) = self.section_at(stub)?;
        (self.format.as_ref()?.slot)(section.data().ok()?, section.address(), stub)
    }

    fn read_slots(&self) -> HashMap<u64, &'a [u8]> {
        let symbols = self.elf.object.dynamic_symbol_table();
        let imported = self.elf.object.dynamic_relocations().into_iter().flatten().filter_map(
            |(slot, relocation)| {
                let RelocationTarget::Symbol(index) = relocation.target() else { return None };
                Some((slot, symbols.as_ref()?.symbol_by_index(index).ok()?.name_bytes().ok()?))
            },
        );
        // When a program takes an ifunc's address, lld moves its symbol to the stub.
        let on_stubs = self.symbols_where(|address| self.section_at(address).is_some());
        let moved = on_stubs
            .into_iter()
            .filter(|symbol| symbol.is_function)
            .filter_map(|symbol| Some((self.slot_of(symbol.address)?, symbol)));
        let mut slots = best_names(moved);

        let resolved = self.elf.resolved_slots(self.format.as_ref().map_or(0, |it| it.resolved));
        let resolvers: HashSet<u64> = resolved.iter().map(|&(_, resolver)| resolver).collect();
        let ifuncs = self.symbols_where(|address| resolvers.contains(&address));
        let ifuncs =
            best_names(ifuncs.into_iter().filter(|it| it.is_resolver).map(|it| (it.address, it)));
        slots.extend(resolved.iter().filter_map(|(slot, at)| Some((*slot, *ifuncs.get(at)?))));
        slots.extend(imported);
        slots
    }

    fn symbols_where(&self, wanted: impl Fn(u64) -> bool) -> Vec<CodeSymbol<'a>> {
        let wanted = |address, _| wanted(address);
        self.tables.iter().flat_map(|elf| elf.code_symbols_where(wanted)).collect()
    }

    fn jump(&self, address: u64) -> Option<u64> {
        (self.format.as_ref()?.jump)(self.elf.loaded(address)?, address)
    }

    /// Many of the vDSO's exported functions are one jump to a body that has no symbol.
    pub fn vdso_name(&self, address: u64) -> Option<Function> {
        let body =
            function_ranges(self.elf).into_iter().find(|function| function.contains(&address))?;
        let exported = self.elf.code_symbols().filter(|symbol| symbol.name.starts_with(b"__vdso_"));
        let mut jumps_here =
            exported.filter(|symbol| self.jump(symbol.address) == Some(body.start));
        jumps_here.next().map(|symbol| {
            demangle::function(symbol.name.strip_prefix(b"__vdso_").unwrap_or(symbol.name))
        })
    }
}

/// One name for each key. Of `strchr` and `index`, the C library makes the obsolete one weak.
fn best_names<'a>(symbols: impl Iterator<Item = (u64, CodeSymbol<'a>)>) -> HashMap<u64, &'a [u8]> {
    let mut symbols: Vec<_> = symbols.collect();
    symbols.sort_by_key(|(_, symbol)| {
        Reverse((symbol.name.starts_with(b"__"), symbol.is_weak, table::rank(symbol)))
    });
    symbols.into_iter().map(|(key, symbol)| (key, table::without_version(symbol.name))).collect()
}
