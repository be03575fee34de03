//! Names addresses in one file from every source that it has.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::dwarf::Sections;
use super::plt::Stubs;
use super::{demangle, go, table};
use crate::binary::{Elf, GoTable};
use crate::model::{ElfAddress, Function, Line, Name, Unnamed};

type Frames = Result<Vec<(Function, u32)>, Unnamed>;

/// One name for each address. `file` is absent when only a debug file is to be had.
pub fn name_addresses(
    file: Option<&Elf>,
    debug: Option<&Elf>,
    supplement: Option<&Elf>,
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
        name_native(file, debug, supplement, &native, found);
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
    addresses: &[u64],
    mut found: impl FnMut(u64, Frames),
) {
    let mini_bytes = file.map(Elf::mini_debug_info).transpose();
    let mini = mini_bytes.iter().flatten().find_map(|bytes| Elf::parse(bytes).ok());
    let tables: Vec<&Elf> = [file, debug, mini.as_ref()].into_iter().flatten().collect();
    let symbols = table::symbols_at(file, &tables, addresses);

    let sections = [debug, file]
        .into_iter()
        .flatten()
        .find(|elf| elf.has_dwarf())
        .map(Sections::load)
        .transpose();
    let shared = supplement.and_then(|elf| Sections::load(elf).ok());
    let release = || tables.iter().copied().chain(supplement).for_each(Elf::release);
    release();
    let mut described = sections
        .iter()
        .flatten()
        .flat_map(|sections| sections.frames(shared.as_ref(), addresses, &release));

    let stubs = file.map(Stubs::new);
    let is_vdso = file.is_some_and(Elf::is_vdso);
    let has_symbols = is_vdso || tables.iter().any(|elf| elf.has_symbol_table());
    let garbled = file.is_some_and(Elf::has_garbled_sections).then_some(Unnamed::Corrupt);
    let unreadable = mini_bytes.as_ref().err().or(sections.as_ref().err()).copied().or(garbled);
    let lacking =
        unreadable.unwrap_or(if has_symbols { Unnamed::NoSymbol } else { Unnamed::Stripped });

    for (&address, symbol) in addresses.iter().zip(symbols) {
        let mut frames = described.next().unwrap_or_default();
        if frames.len() > 1 && frames.iter().any(|(function, _)| function.name.is_empty()) {
            // Their names are in a supplementary file that we do not have.
            frames.drain(..frames.len() - 1);
        }
        let (described, line) = frames.pop().unwrap_or_default();
        let outermost = outermost(symbol, described).or_else(|| {
            let stubs = stubs.as_ref()?;
            if is_vdso { stubs.vdso_name(address) } else { stubs.name(address) }
        });
        found(
            address,
            outermost
                .ok_or(lacking)
                .map(|outermost| frames.into_iter().chain([(outermost, line)]).collect()),
        );
    }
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
