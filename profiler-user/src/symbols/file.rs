//! Names addresses in one file from every source that it has.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use object::Object;

use super::dwarf::{self, Frame};
use super::plt::Stubs;
use super::{demangle, go, table};
use crate::binary::{Elf, GoTable};
use crate::capture::SplitDwarf;
use crate::model::{ElfAddress, Function, Line, Name, Unnamed};

type Frames = Result<Vec<(Function, u32)>, Unnamed>;

/// One name for each address. `file` is absent when only a debug file is to be had.
pub fn name_addresses(
    file: Option<&Elf>,
    debug: Option<&Elf>,
    supplement: Option<&Elf>,
    split_dwarf: &SplitDwarf,
    addresses: &[ElfAddress],
) -> Vec<Name> {
    let mut functions: HashSet<Arc<Function>> = HashSet::default();
    let mut names: HashMap<u64, Name> = HashMap::default();
    let mut found = |address, frames: Frames| {
        let line = |(function, line)| {
            let function = functions.get(&function).cloned().unwrap_or_else(|| Arc::new(function));
            functions.insert(function.clone());
            Line { function, line }
        };
        names.insert(address, frames.map(|frames| frames.into_iter().map(line).collect()));
    };
    let go = file.and_then(GoTable::find);
    let mut native = Vec::new();
    for &ElfAddress(address) in addresses {
        match go.as_ref().and_then(|table| go::frames(table, address)) {
            Some(frames) => found(address, Ok(frames)),
            None => native.push(address),
        }
    }
    if !native.is_empty() {
        native.sort_unstable();
        name_native(file, debug, supplement, split_dwarf, &native, found);
    }
    addresses
        .iter()
        .map(|address| names.get(&address.0).cloned().unwrap_or(Err(Unnamed::NoSymbol)))
        .collect()
}

/// `addresses` are sorted.
fn name_native(
    file: Option<&Elf>,
    debug: Option<&Elf>,
    supplement: Option<&Elf>,
    split_dwarf: &SplitDwarf,
    addresses: &[u64],
    mut found: impl FnMut(u64, Frames),
) {
    let mini_bytes = file.map(Elf::mini_debug_info).transpose();
    let mini = mini_bytes.iter().flatten().find_map(|bytes| Elf::parse(bytes).ok());
    let tables: Vec<&Elf> = [file, debug, mini.as_ref()].into_iter().flatten().collect();
    let symbols = table::symbols_at(file, &tables, addresses);

    let release = || tables.iter().copied().chain(supplement).for_each(Elf::release);
    release();
    let with_dwarf = [debug, file].into_iter().flatten().find(|elf| elf.has_dwarf());
    let read = |elf| dwarf::frames(elf, supplement, split_dwarf, addresses, &release);
    let described = with_dwarf.map_or(Ok(Vec::new()), read);
    let unreadable = mini_bytes.as_ref().err().or(described.as_ref().err()).copied();
    let mut described = described.unwrap_or_default();
    name_after_copies(&mut described, &tables);
    let mut described = described.into_iter();

    let stubs = file.map(|file| Stubs::new(file, &tables));
    // Without Go's own table, the symbols may be Go's, where `main.cold` is a function in `main`.
    let is_go = tables.iter().any(|elf| elf.object.section_by_name(".go.buildinfo").is_some())
        && file.and_then(GoTable::find).is_none();
    let is_vdso = file.is_some_and(Elf::is_vdso);
    let has_symbols = is_vdso || tables.iter().any(|elf| elf.has_symbol_table());
    let garbled = file.is_some_and(Elf::has_garbled_sections).then_some(Unnamed::Corrupt);
    let lacking = unreadable.or(garbled).unwrap_or(if has_symbols {
        Unnamed::NoSymbol
    } else {
        Unnamed::Stripped
    });

    for (&address, symbol) in addresses.iter().zip(symbols) {
        let frames = described.next().unwrap_or_default().into_iter();
        let mut frames: Vec<_> = frames.map(|frame| (frame.function, frame.line)).collect();
        if frames.len() > 1 && frames.iter().any(|(function, _)| function.name.is_empty()) {
            // Their names are in a supplementary file that we do not have.
            frames.drain(..frames.len() - 1);
        }
        let (described, line) = frames.pop().unwrap_or_default();
        let symbol = symbol.map(|symbol| match demangle::function(symbol) {
            function if is_go && !demangle::is_mangled(symbol) => {
                Function::called(function.raw_name)
            }
            function => function,
        });
        let stub = stubs.as_ref().and_then(|stubs| stubs.name(address));
        let outermost = stub.or_else(|| outermost(symbol, described)).or_else(|| {
            let stubs = stubs.as_ref()?;
            if is_vdso { stubs.vdso_name(address) } else { stubs.section_name(address) }
        });
        found(
            address,
            outermost
                .ok_or(lacking)
                .map(|outermost| frames.into_iter().chain([(outermost, line)]).collect()),
        );
    }
}

/// GCC's DWARF calls a static C++ function `sum` where it is inlined, while its symbol says
/// `ns::sum(int)`. So that both are one function, inlined calls take the name of an ordinary copy.
fn name_after_copies(described: &mut [Vec<Frame>], tables: &[&Elf]) {
    let mut copies: Vec<u64> = described.iter().flatten().filter_map(|it| it.copy_at).collect();
    if copies.is_empty() {
        return;
    }
    copies.sort_unstable();
    copies.dedup();
    let symbols = table::symbols_at(None, tables, &copies);
    let functions = symbols.into_iter().map(|symbol| symbol.map(demangle::function));
    let at: HashMap<u64, Option<Function>> = copies.into_iter().zip(functions).collect();
    for Frame { function, copy_at, .. } in described.iter_mut().flatten() {
        // A linker may have folded the copy into another function with the same code.
        let identifier = function.name.split('<').next().unwrap_or_default();
        if let Some(Some(copy)) = copy_at.and_then(|address| at.get(&address))
            && !identifier.is_empty()
            && copy.name.contains(identifier)
        {
            function.name.clone_from(&copy.name);
        }
    }
}

/// The symbol is the better name: DWARF may have only a function's last component, or an internal
/// alias. But DWARF knows that `hot.SUFFIX` is a piece of `hot`, whatever the suffix.
fn outermost(symbol: Option<Function>, described: Function) -> Option<Function> {
    let Some(symbol) = symbol else {
        return Some(described).filter(|function| !function.name.is_empty());
    };
    let suffix = symbol.raw_name.strip_prefix(&described.raw_name);
    let is_piece = !described.name.is_empty() && suffix.is_some_and(|rest| rest.starts_with('.'));
    let name = if is_piece { described.name } else { symbol.name };
    Some(Function { name, raw_name: symbol.raw_name, ..described })
}
