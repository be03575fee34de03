//! Which Perl a file holds, and where that one keeps what we read. It needs only what a stripped
//! file exports.

use std::collections::BTreeSet;
use std::ops::Range;

use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationTarget};

use super::layouts::RELEASES;
use super::x86_64;
use crate::binary::Elf;
use crate::model::{ElfAddress, Readable, Recognised, Uninterpreted, text};
use crate::runtimes::evaluators::{Functions, in_file};
use crate::walkers::perl::abi::{Layout, Settings, threads};

/// The build options that leave our offsets alone. One that ends in `*` stands for many.
const HARMLESS_OPTIONS: &str = "HAS_* MULTIPLICITY MYMALLOC NO_HASH_SEED PERLIO_LAYERS PERL_HASH_* \
    PERL_IMPLICIT_CONTEXT USE_64_BIT_* USE_ITHREADS USE_LARGE_FILES USE_LOCALE* USE_PERLIO \
    USE_REENTRANT_API";
/// Builds with `DEBUGGING` or with a counted stack export these, and do not list the option.
const OTHER_BUILDS: [&str; 2] = ["Perl_pad_sv", "Perl_runops_wrap"];
const OPTIONS_BYTES: usize = 1024;

pub struct Release {
    pub minor: u8,
    /// How many kinds of operation it has, and the numbers of two.
    pub operations: usize,
    pub require: usize,
    pub enter_try: usize,
    pub layout: Layout,
}

pub fn recognise(file: &Elf) -> Option<Recognised> {
    let evaluator = file.exported("Perl_runops_standard")?;
    let number = |name| file.loaded(file.exported(name)?)?.first().copied();
    let (major, minor) = (number("PL_revision")?, number("PL_version")?);
    let release = RELEASES.iter().find(|it| (5, it.minor) == (major, minor));
    let readable = release
        .ok_or(Uninterpreted::UnknownVersion)
        .and_then(|release| readable(file, release, evaluator).ok_or(Uninterpreted::UnknownBuild));
    let title = format!("Perl {major}.{minor}.{}", number("PL_subversion")?);
    Some(Recognised { title, readable })
}

fn readable(file: &Elf, release: &Release, evaluator: u64) -> Option<Readable> {
    has_usual_layout(file)?.then_some(())?;
    // A build with several interpreters and no threads has neither pair.
    let (base, variable, threads) = match file.exported("PL_thr_key") {
        Some(key) => (file.exported("PL_curinterp")?, key, thread_library(file)),
        None => (file.exported("PL_curstackinfo")?, file.exported("PL_curcop")?, threads::NONE),
    };
    let variable = variable.wrapping_sub(base).cast_signed().try_into().ok()?;
    let functions = Functions::of(file);
    let settings = Settings { variable, threads, layout: release.layout };
    Some(Readable {
        base: ElfAddress(base),
        settings: bytemuck::bytes_of(&settings).to_vec(),
        evaluator: Some(vec![in_file(functions.at(evaluator)?)]),
        handlers: handlers(file, &functions, release)?,
        program_runner: functions.with_cold_part(functions.at(file.exported("perl_run")?)?),
        ..Readable::default()
    })
}

fn has_usual_layout(file: &Elf) -> Option<bool> {
    let options = file.loaded(file.exported("PL_bincompat_options")?)?;
    let options = str::from_utf8(text::until_nul(options.get(..OPTIONS_BYTES)?)).ok()?;
    let is_harmless = |option| crate::launch::is_among(option, HARMLESS_OPTIONS);
    let is_other = OTHER_BUILDS.iter().any(|name| file.exported(name).is_some());
    Some(!is_other && options.split_whitespace().all(is_harmless))
}

/// Only glibc gives its symbols versions.
fn thread_library(file: &Elf) -> u32 {
    let names = file.section(".dynstr").unwrap_or_default().1;
    if memchr::memmem::find(&names, b"GLIBC_2.").is_some() { threads::GLIBC } else { threads::MUSL }
}

/// The function of each kind of operation, and `docatch`.
fn handlers(
    file: &Elf,
    functions: &Functions,
    release: &Release,
) -> Option<Vec<Range<ElfAddress>>> {
    let table = pointers(file, file.exported("PL_ppaddr")?, release.operations)?;
    let of = |operation: usize| functions.at(*table.get(operation)?);
    let catcher = catcher(functions, [of(release.require)?, of(release.enter_try)?])?;
    let starts: BTreeSet<_> = table.iter().copied().chain([catcher]).collect();
    let mut handlers: Vec<_> =
        starts.into_iter().filter_map(|it| functions.at(it)).map(in_file).collect();
    handlers.dedup();
    Some(handlers)
}

/// `docatch`, with which an operation runs itself again, and all that follows it, where it can
/// catch an exception.
fn catcher(functions: &Functions, callers: [Range<u64>; 2]) -> Option<u64> {
    let [first, second] =
        callers.map(|it| BTreeSet::from_iter(x86_64::targets(functions.code(&it))));
    let is_it = |&&target: &&u64| {
        let function = functions.at(target).filter(|it| it.start == target);
        function.is_some_and(|it| x86_64::calls_a_pointer(functions.code(&it)))
    };
    let mut found = first.intersection(&second).filter(is_it);
    found.next().copied().filter(|_| found.next().is_none())
}

/// A table of addresses in the file, as the loader would fill it.
fn pointers(file: &Elf, table: u64, count: usize) -> Option<Vec<u64>> {
    let words = file.loaded(table)?.as_chunks().0.get(..count)?;
    let mut pointers: Vec<_> = words.iter().copied().map(u64::from_le_bytes).collect();
    let symbols = file.object.dynamic_symbol_table()?;
    for (address, relocation) in file.object.dynamic_relocations()? {
        let slot = pointers.get_mut((address.wrapping_sub(table) / 8) as usize);
        let Some(slot) = slot.filter(|_| !relocation.has_implicit_addend()) else { continue };
        let symbol = match relocation.target() {
            RelocationTarget::Symbol(index) => symbols.symbol_by_index(index).ok()?.address(),
            _ => 0,
        };
        *slot = symbol.wrapping_add_signed(relocation.addend());
    }
    Some(pointers)
}
