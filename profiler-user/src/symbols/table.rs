//! Names from ELF symbol tables. A symbol names only the bytes that it covers.

use std::cell::LazyCell;
use std::ops::Range;

use crate::binary::{CodeSymbol, Elf, function_ranges};

/// The symbol at each of the sorted `addresses`, from all of `tables`, in one pass over them.
pub fn symbols_at<'a>(
    code: Option<&Elf>,
    tables: &[&Elf<'a>],
    addresses: &[u64],
) -> Vec<Option<&'a [u8]>> {
    let covered = |address: u64, size: u64| {
        let first = addresses.partition_point(|&at| at < address);
        let end = address.saturating_add(size);
        first..first + addresses[first..].iter().take_while(|&&at| at < end).count()
    };
    let mut best: Vec<Option<CodeSymbol>> = vec![None; addresses.len()];
    let pages = SampledPages::of(addresses);
    let covers =
        |address, size| pages.may_have(address, size) && !covered(address, size).is_empty();
    let covering = tables.iter().flat_map(|elf| elf.code_symbols_where(covers));
    for (count, symbol) in covering.enumerate() {
        // Each name brings in the pages around it.
        if count % 128 == 127 {
            tables.iter().for_each(|elf| elf.release());
        }
        for best in &mut best[covered(symbol.address, symbol.size)] {
            if best.is_none_or(|best| rank(&symbol) < rank(&best)) {
                *best = Some(symbol);
            }
        }
    }
    if let Some(code) = code
        && best.iter().any(Option::is_none)
        && tables.iter().any(|elf| elf.has_symbol_table())
    {
        add_labels(code, tables, addresses, &mut best);
    }
    best.into_iter().map(|symbol| symbol.map(|symbol| without_version(symbol.name))).collect()
}

/// Rules most symbols out without a search. Pages that are far apart can share a flag.
struct SampledPages(Vec<bool>);

impl SampledPages {
    const BYTES: u64 = 4096;
    const FLAGS: u64 = 16 << 10;

    fn of(addresses: &[u64]) -> Self {
        let mut flags = vec![false; Self::FLAGS as usize];
        addresses.iter().for_each(|&address| flags[Self::flag(address)] = true);
        Self(flags)
    }

    fn flag(address: u64) -> usize {
        (address / Self::BYTES % Self::FLAGS) as usize
    }

    fn may_have(&self, address: u64, size: u64) -> bool {
        size > Self::BYTES
            || self.0[Self::flag(address)]
            || self.0[Self::flag(address.saturating_add(size))]
    }
}

/// Of aliases, the innermost, and then the one that a programmer would have written.
pub fn rank<'a>(symbol: &CodeSymbol<'a>) -> impl Ord + use<'a> {
    let underscores = symbol.name.iter().take_while(|&&byte| byte == b'_').count();
    let name = without_version(symbol.name);
    let old_version =
        name.len() < symbol.name.len() && symbol.name.get(name.len() + 1) != Some(&b'@');
    (
        symbol.size,
        !symbol.is_function,
        old_version,
        underscores,
        !symbol.is_global,
        name.len(),
        name,
    )
}

pub fn without_version(name: &[u8]) -> &[u8] {
    name.split(|&byte| byte == b'@').next().filter(|name| !name.is_empty()).unwrap_or(name)
}

/// Assembler functions often have no size. One reaches as far as the next symbol, the end of its
/// section or the next function that has unwind information, whichever comes first.
fn add_labels<'a>(
    code: &Elf,
    tables: &[&Elf<'a>],
    addresses: &[u64],
    best: &mut [Option<CodeSymbol<'a>>],
) {
    // For each address, where the nearest symbol below it is, and whether that has a size.
    let mut nearest: Vec<Option<(u64, bool)>> = vec![None; addresses.len()];
    for elf in tables {
        let note = |address, size| {
            if let Some(nearest) = nearest.get_mut(addresses.partition_point(|&at| at < address)) {
                *nearest = (*nearest).max(Some((address, size > 0)));
            }
            false
        };
        elf.code_symbols_where(note).for_each(drop);
    }
    let functions = LazyCell::new(|| function_ranges(code));
    let sections: Vec<Range<u64>> = code.code_sections().collect();
    let mut below = None;
    let mut labels: Vec<(u64, usize)> = Vec::new();
    for (index, &address) in addresses.iter().enumerate() {
        below = below.max(nearest[index]);
        if let (None, Some((label, false))) = (best[index], below)
            && sections.iter().any(|section| section.contains(&label) && section.contains(&address))
            && functions
                .get(functions.partition_point(|function| function.start <= label))
                .is_none_or(|next| next.start > address)
        {
            labels.push((label, index));
        }
    }
    let at = |address| {
        labels
            .iter()
            .skip(labels.partition_point(|(label, _)| *label < address))
            .take_while(move |(label, _)| *label == address)
    };
    for symbol in tables
        .iter()
        .filter(|_| !labels.is_empty())
        .flat_map(|elf| elf.code_symbols_where(|address, _| at(address).next().is_some()))
    {
        // Linkers put markers such as `__start_NAME` and `_etext` where other code follows.
        let is_marker = !symbol.is_function
            && [&b"__start_"[..], b"__stop_", b"_etext", b"__etext", b"etext"]
                .iter()
                .any(|prefix| symbol.name.starts_with(prefix));
        for &(_, index) in at(symbol.address).filter(|_| !is_marker) {
            if best[index].is_none_or(|best| rank(&symbol) < rank(&best)) {
                best[index] = Some(symbol);
            }
        }
    }
}
