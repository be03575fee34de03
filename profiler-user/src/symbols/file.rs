//! Names addresses in one file from every source that it has.

use std::sync::Arc;

use foldhash::HashSet;

use super::dwarf::{Dwarf, Sections};
use super::plt::Stubs;
use super::{demangle, table};
use crate::binary::Elf;
use crate::model::{ElfAddress, Function, Line, Name, Unnamed};

/// One name for each address. `file` is absent when only a debug file is to be had.
pub fn name_addresses(
    file: Option<&Elf>,
    debug: Option<&Elf>,
    supplement: Option<&Elf>,
    addresses: &[ElfAddress],
) -> Vec<Name> {
    let mut sorted: Vec<u64> = addresses.iter().map(|address| address.0).collect();
    sorted.sort_unstable();

    let mini_bytes = file.map(Elf::mini_debug_info).transpose();
    let mini = mini_bytes.iter().flatten().find_map(|bytes| Elf::parse(bytes).ok());
    let tables: Vec<&Elf> = [file, debug, mini.as_ref()].into_iter().flatten().collect();
    let symbols = table::symbols_at(file, &tables, &sorted);

    let sections = [debug, file]
        .into_iter()
        .flatten()
        .find(|elf| elf.has_dwarf())
        .map(Sections::load)
        .transpose();
    let shared = supplement.and_then(|elf| Sections::load(elf).ok());
    let dwarf =
        sections.iter().flatten().find_map(|sections| Dwarf::new(sections, shared.as_ref()));

    let stubs = file.map(Stubs::new);
    let is_vdso = file.is_some_and(Elf::is_vdso);
    let lacking = if tables.iter().any(|elf| elf.has_symbol_table()) || is_vdso {
        Unnamed::NoSymbol
    } else {
        Unnamed::Stripped
    };
    let lacking = mini_bytes.as_ref().err().or(sections.as_ref().err()).copied().unwrap_or(lacking);

    let mut functions: HashSet<Arc<Function>> = HashSet::default();
    let mut shared = |function| {
        let function = functions.get(&function).cloned().unwrap_or_else(|| Arc::new(function));
        functions.insert(function.clone());
        function
    };
    let name = |address: u64| {
        let symbol = sorted.binary_search(&address).ok().and_then(|index| symbols[index]);
        let mut frames = dwarf.as_ref().and_then(|dwarf| dwarf.frames(address)).unwrap_or_default();
        let (described, line) = frames.pop().unwrap_or_default();
        let outermost = outermost(symbol, described).or_else(|| {
            let stubs = stubs.as_ref()?;
            if is_vdso { stubs.vdso_name(address) } else { stubs.name(address) }
        });
        let outermost = outermost.ok_or(lacking)?;
        if frames.iter().any(|(function, _)| function.name.is_empty()) {
            // Their names are in a supplementary file that we do not have.
            frames.clear();
        }
        let lines = frames.into_iter().chain([(outermost, line)]);
        Ok(lines.map(|(function, line)| Line { function: shared(function), line }).collect())
    };
    addresses.iter().map(|address| address.0).map(name).collect()
}

/// The symbol is the better name: DWARF may have only a function's last component, or an internal
/// alias. But `hot.cold` and `hot.part.0` are the compiler's pieces of `hot`.
fn outermost(symbol: Option<&[u8]>, described: Function) -> Option<Function> {
    let is_described = |symbol: &[u8]| {
        symbol
            .strip_prefix(described.raw_name.as_bytes())
            .is_some_and(|rest| rest.starts_with(b"."))
    };
    match symbol {
        Some(symbol) if described.name.is_empty() || !is_described(symbol) => Some(Function {
            file: described.file,
            start_line: described.start_line,
            ..demangle::function(symbol)
        }),
        _ => Some(described).filter(|function| !function.name.is_empty()),
    }
}
