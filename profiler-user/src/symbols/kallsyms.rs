//! Names kernel addresses by what the kernel has printed of them, or else from `/proc/kallsyms`.
//!
//! The kernel keeps no sizes, so the nearest symbol is checked against what else is known: code
//! with no symbol, such as a seccomp filter, lies among the modules and BPF programs.

use std::collections::HashMap;
use std::fs;

use blazesym::MaybeDefault;
use blazesym::symbolize::source::{Kernel, Source};
use blazesym::symbolize::{Input, Reason, Symbolized, Symbolizer};
use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::NoteIterator;
use serde::{Deserialize, Serialize};

use super::kallsyms_text::{KallsymsCopy, LONGEST_FUNCTION, lines_near, shows_addresses};
use crate::arch::KERNEL_IMAGE;
use crate::kernel::sys;
use crate::model::{Address, KernelModule, KernelName, Unnamed};

pub const IMAGE: &str = crate::profile::KERNEL_IMAGE;
pub const GENERATED: &str = "[bpf]";

pub fn image() -> KernelModule {
    KernelModule {
        name: IMAGE.into(),
        range: Address(KERNEL_IMAGE.start)..Address(u64::MAX),
        build_id: String::new(),
    }
}

/// What one look at the kernel's symbols leaves for the next.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Kallsyms {
    modules: Vec<KernelModule>,
    text: Text,
}

#[derive(Clone, Default, Serialize, Deserialize)]
enum Text {
    #[default]
    NeverRead,
    /// It is wanted again, so a copy is worth keeping.
    ReadOnce,
    Copied(KallsymsCopy),
}

impl Kallsyms {
    pub fn at_start() -> Self {
        Self { modules: modules(), text: Text::NeverRead }
    }
}

/// Whether a module that has gone since the last look was at `address`. What is there now may
/// have come after the sample.
fn was_vacated(address: u64, earlier: &[KernelModule], now: &[KernelModule]) -> bool {
    earlier.iter().any(|module| module.range.contains(&Address(address)) && !now.contains(module))
}

/// The nearest at or below an address.
struct Symbol {
    name: String,
    start: u64,
    offset: usize,
    /// As the kernel prints it. It is exact only for a BPF program.
    size: Option<u64>,
}

type Symbols = Vec<Result<Symbol, Unnamed>>;

/// From `NAME+0xOFFSET/0xSIZE [MODULE]`. For an address without a symbol, only that is printed.
fn printed_symbol(address: u64, printed: &str) -> Option<Symbol> {
    let (name, place) = printed.split(' ').next()?.rsplit_once("+0x")?;
    let mut numbers = place.split("/0x").map(|digits| u64::from_str_radix(digits, 16).ok());
    let (offset, size) = (numbers.next()??, numbers.next().flatten());
    let start = address.checked_sub(offset)?;
    Some(Symbol { name: name.into(), start, offset: offset as usize, size })
}

fn hidden(error: std::io::Error) -> Unnamed {
    match error.into() {
        Unnamed::Overloaded => Unnamed::Overloaded,
        _ => Unnamed::KernelHidden,
    }
}

/// A copy of the file holds only while the modules do.
fn look_up(addresses: &[u64], text: &mut Text, has_same_modules: bool) -> Result<Symbols, Unnamed> {
    let near;
    (near, *text) = match std::mem::take(text) {
        Text::NeverRead => (lines_near(addresses).map_err(hidden)?, Text::ReadOnce),
        Text::Copied(copy) if has_same_modules => (copy.lines_near(addresses)?, Text::Copied(copy)),
        _ => {
            let copy = KallsymsCopy::take().map_err(hidden)?;
            (copy.lines_near(addresses)?, Text::Copied(copy))
        }
    };
    let nearby = sys::private_copy(near.as_slice())?;
    let source = Source::Kernel(Kernel {
        kallsyms: nearby.path().into(),
        vmlinux: MaybeDefault::None,
        kaslr_offset: Some(0),
        ..Kernel::default()
    });
    let symbolizer = Symbolizer::new();
    let symbols = symbolizer
        .symbolize(&source, Input::AbsAddr(addresses))
        .map_err(|_| Unnamed::KernelHidden)?;
    let symbol = |symbol| match symbol {
        Symbolized::Sym(it) => {
            Ok(Symbol { name: it.name.into(), start: it.addr, offset: it.offset, size: None })
        }
        Symbolized::Unknown(Reason::MissingSyms) => Err(Unnamed::KernelHidden),
        Symbolized::Unknown(_) => Err(Unnamed::NoSymbol),
    };
    Ok(symbols.into_iter().map(symbol).collect())
}

/// The kernel prints its symbols whatever `kptr_restrict` says, but we go by what the file would show.
pub fn name_kernel_addresses(
    addresses: &[Address],
    printed: Option<Vec<String>>,
    program_sizes: &ProgramSizes,
    kallsyms: &mut Kallsyms,
) -> Result<Vec<KernelName>, Unnamed> {
    let addresses: Vec<u64> = addresses.iter().map(|address| address.0).collect();
    let modules = modules();
    let earlier = std::mem::replace(&mut kallsyms.modules, modules.clone());
    let symbols: Symbols = match printed {
        Some(printed) if shows_addresses().map_err(hidden)? => {
            let symbol =
                |(&at, text): (_, String)| printed_symbol(at, &text).ok_or(Unnamed::NoSymbol);
            addresses.iter().zip(printed).map(symbol).collect()
        }
        _ => look_up(&addresses, &mut kallsyms.text, earlier == modules)?,
    };

    let image = KernelModule { build_id: build_id("/sys/kernel/notes"), ..image() };
    let describe = |(address, symbol): (u64, Result<Symbol, Unnamed>)| {
        let unnamed = |reason| KernelName { name: Err(reason), module: image.clone() };
        let symbol = match symbol {
            Ok(symbol) => symbol,
            Err(reason) => return unnamed(reason),
        };
        let module = if symbol.offset >= LONGEST_FUNCTION
            || was_vacated(address, &earlier, &modules)
        {
            None
        } else if let Some(program) = symbol
            .name
            .strip_prefix("bpf_prog_")
            .filter(|_| !is_in_image(symbol.start, &symbol.name))
        {
            let listed = || program_sizes.get(program.get(..16)?).copied();
            let size = symbol.size.or_else(listed).filter(|&size| (symbol.offset as u64) < size);
            size.map(|size| KernelModule {
                name: GENERATED.into(),
                range: Address(symbol.start)..Address(symbol.start + size),
                build_id: String::new(),
            })
        } else if let Some(module) =
            modules.iter().find(|module| module.range.contains(&Address(symbol.start)))
        {
            module.range.contains(&Address(address)).then(|| module.clone())
        } else {
            (address < KERNEL_IMAGE.end).then(|| image.clone())
        };
        // An interrupt at a function's first byte puts us one before it, in its `__pfx_` padding.
        let name = symbol.name.strip_prefix("__pfx_").unwrap_or(&symbol.name);
        module.map_or(unnamed(Unnamed::NoSymbol), |module| KernelName {
            name: Ok(vec![super::demangle::function(name.as_bytes()).into()]),
            module,
        })
    };
    Ok(addresses.iter().copied().zip(symbols).map(describe).collect())
}

/// The kernel has functions of its own called `bpf_prog_...`; a program's name goes on with a tag.
fn is_in_image(address: u64, name: &str) -> bool {
    let tag = name.strip_prefix("bpf_prog_").and_then(|rest| rest.get(..16));
    address < KERNEL_IMAGE.end
        && !tag.is_some_and(|tag| tag.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// There is no `/proc/modules` in a kernel built without modules.
fn modules() -> Vec<KernelModule> {
    let module = |line: &str| {
        let [name, size, _, _, _, start, ..] = line.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let start = u64::from_str_radix(start.strip_prefix("0x")?, 16).ok()?;
        Some(KernelModule {
            name: format!("[{name}]"),
            range: Address(start)..Address(start.checked_add(size.parse().ok()?)?),
            build_id: build_id(&format!("/sys/module/{name}/notes/.note.gnu.build-id")),
        })
    };
    let mut modules: Vec<_> = fs::read_to_string("/proc/modules")
        .unwrap_or_default()
        .lines()
        .filter_map(module)
        .collect();
    // The size includes data that lies elsewhere, so of two that overlap the later one is right.
    modules.sort_unstable_by_key(|module| std::cmp::Reverse(module.range.start));
    modules
}

/// The size of each BPF program, by its tag.
pub type ProgramSizes = HashMap<String, u64>;

/// Those that are loaded now; records tell of later ones. Listing them takes CAP_SYS_ADMIN.
pub fn program_sizes() -> ProgramSizes {
    let programs = aya::programs::loaded_programs().map_while(Result::ok);
    programs
        .map(|program| (format!("{:016x}", program.tag()), program.size_jitted().into()))
        .collect()
}

fn build_id(notes: &str) -> String {
    let (bytes, endian) = (fs::read(notes).unwrap_or_default(), object::LittleEndian);
    let notes = NoteIterator::<FileHeader64<_>>::new(endian, 4, &bytes)
        .into_iter()
        .flatten()
        .map_while(Result::ok);
    let mut ids =
        notes.filter(|note| note.name() == ELF_NOTE_GNU && note.n_type(endian) == NT_GNU_BUILD_ID);
    ids.next().map(|note| hex::encode(note.desc())).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn printed_symbols() {
        let read = |text| printed_symbol(0x1010, text).map(|it| (it.name, it.start));
        assert_eq!(
            read("ext4_sync.cold+0x10/0x2f [ext4]"),
            Some(("ext4_sync.cold".into(), 0x1000))
        );
        assert_eq!(read("0xffffffffc0001010"), None);
    }

    /// A module that takes another's place does not name samples from that place; others still do.
    #[test]
    fn a_replaced_module_is_noticed() {
        let module = |name: &str, start: u64| KernelModule {
            name: name.into(),
            range: Address(start)..Address(start + 0x1000),
            build_id: String::new(),
        };
        let earlier = [module("[kept]", 0x1000), module("[gone]", 0x2000)];
        let now = [module("[kept]", 0x1000), module("[usurper]", 0x2000), module("[new]", 0x3000)];
        assert_eq!(
            [0x1800, 0x2800, 0x3800].map(|address| was_vacated(address, &earlier, &now)),
            [false, true, false]
        );
    }
}
