//! Which Ruby a file holds, and where that one keeps what we read. It needs only what a stripped
//! file exports.

use std::ops::Range;

use object::elf::R_X86_64_RELATIVE;

use super::layouts::LAYOUTS;
use super::x86_64;
use crate::arch::Code;
use crate::binary::Elf;
use crate::model::{ElfAddress, Readable, Recognised, Uninterpreted, text};
use crate::runtimes::evaluators::{Functions, in_file};
use crate::walkers::ruby::abi::{Layout, Settings};

/// Ruby has more kinds of instruction than this, and its regular expressions have fewer.
const INSTRUCTIONS: usize = 150;

pub fn recognise(file: &Elf) -> Option<Recognised> {
    let comparable = file.exported("rb_mComparable")?;
    let version = file.loaded(file.exported("ruby_version")?)?;
    let version = text::borrowed(text::until_nul(version.get(..12)?));
    let numbers: Vec<u8> = version.split('.').map(|it| it.parse().ok()).collect::<Option<_>>()?;
    let release: [u8; 3] = numbers.try_into().ok()?;
    let layout = LAYOUTS.iter().rfind(|(first, _)| first[..2] == release[..2] && *first <= release);
    let readable = layout.ok_or(Uninterpreted::UnknownVersion).and_then(|&(_, layout)| {
        readable(file, layout, comparable).ok_or(Uninterpreted::UnknownBuild)
    });
    Some(Recognised { title: format!("Ruby {version}"), readable })
}

fn readable(file: &Elf, layout: Layout, comparable: u64) -> Option<Readable> {
    let functions = Functions::of(file);
    let (names, core) = (symbol_names(file, &functions)?, instruction_loop(file, &functions)?);
    let comparable = comparable.wrapping_sub(names).cast_signed().try_into().ok()?;
    Some(Readable {
        base: ElfAddress(names),
        settings: bytemuck::bytes_of(&Settings { comparable, layout }).to_vec(),
        evaluator: Some(vec![in_file(evaluator(file, &functions, &core)?)]),
        handlers: vec![in_file(core)],
        generated_frames: x86_64::compiled_frames(),
        ..Readable::default()
    })
}

/// `ruby_global_symbols.ids`. It follows the table of all symbols, which an exported function loads,
/// and in the file only the count before these two is not zero.
fn symbol_names(file: &Elf, functions: &Functions) -> Option<u64> {
    let function = functions.at(file.exported("rb_sym_all_symbols")?)?;
    let is_table = |&address: &u64| {
        let words = file.loaded(address.wrapping_sub(8)).and_then(|it| it.first_chunk::<24>());
        matches!(words.map(|&it| bytemuck::cast::<_, [u64; 3]>(it)), Some([128..1024, 0, 0]))
    };
    x86_64::loads(functions.code(&function)).find(is_table)?.checked_add(8)
}

/// `vm_exec_core`: a table has the address within it of each instruction's code.
fn instruction_loop(file: &Elf, functions: &Functions) -> Option<Range<u64>> {
    let relocated = file.resolved_slots(R_X86_64_RELATIVE).into_iter().map(|(_, address)| address);
    let constants =
        [".data.rel.ro", ".rodata"].map(|name| file.section(name).unwrap_or_default().1);
    let words = constants.iter().flat_map(|it| it.as_chunks().0).copied().map(u64::from_le_bytes);
    let (core, entries) = functions.most_entered(relocated.chain(words))?;
    (entries >= INSTRUCTIONS).then_some(core)
}

/// `vm_exec`, which calls that or compiled code. Its other caller only fetches the table.
fn evaluator(file: &Elf, functions: &Functions, core: &Range<u64>) -> Option<Range<u64>> {
    let text = file.code_sections().find(|section| section.contains(&core.start))?;
    let bytes = file.loaded(text.start)?;
    let bytes = bytes.get(..(text.end - text.start) as usize).unwrap_or(bytes);
    let calls = x86_64::calls_of(Code { start: text.start, bytes }, core.start);
    calls.filter_map(|call| functions.at(call)).max_by_key(|it| it.end - it.start)
}
