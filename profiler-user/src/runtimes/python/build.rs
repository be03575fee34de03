//! Which CPython a file holds, and where that one keeps what we read.

use std::ops::Range;

use object::{Object, ObjectSection, ObjectSymbol};

use super::layouts::{BUILDS, OFFSETS};
use super::trampolines;
use crate::binary::Elf;
use crate::model::{ElfAddress, Readable, Recognised, Uninterpreted};
use crate::runtimes::evaluators::{Functions, in_file};
use crate::walkers::python::abi::{FIELDS, FIRST_WITH_ANCHORS, Field, Layout};

const EVALUATOR: &str = "_PyEval_EvalFrameDefault";
/// How each handler's name begins in a tail-calling build.
const HANDLER: &[u8] = b"_TAIL_CALL_";
/// Before 3.11 no symbol has the version, but each release exports something that the last did not.
const ADDED_IN: [(&str, u64); 3] =
    [("PyModule_AddObjectRef", 10), ("PyFrame_GetCode", 9), ("Py_BytesMain", 8)];
/// `_PyRuntime` begins with this from 3.13 on, then its version and whether it is free-threaded.
const COOKIE: &[u8] = b"xdebugpy";
/// Until a release candidate, the list of debug offsets may change.
const CANDIDATE: u64 = 0xc;
/// The walker reads no more of a frame or a code object.
const LARGEST_STRUCT: u32 = 255;

/// Where the value of a [`Field`] comes from.
#[derive(Clone, Copy)]
pub enum Offset {
    /// The headers of this release.
    Is(u32),
    /// The word at this place in `_PyRuntime`, times the second number, plus the third.
    At(usize, u32, u32),
}

pub fn recognise(file: &Elf) -> Option<Recognised> {
    let section = file.object.section_by_name(".PyRuntime").map(|section| section.address());
    if section.is_none() {
        file.exported(EVALUATOR)?;
    }
    let symbol = |name| file.exported(name).or_else(|| file.symbol(name));
    let word = |bytes: &[u8], at: usize| Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    let base = symbol("_PyRuntime").or(section);
    let published = base.and_then(|base| file.loaded(base)).filter(|it| it.starts_with(COOKIE));
    let version = match published {
        Some(published) => word(published, 8),
        None => symbol("Py_Version").and_then(|address| word(file.loaded(address)?, 0)),
    };
    let is_numbered = version.is_some();
    let version = version.or_else(|| {
        let (_, minor) = ADDED_IN.iter().find(|(name, _)| file.exported(name).is_some())?;
        Some(0x0300_00f0 | minor << 16)
    });
    let is_free_threaded = published.and_then(|published| word(published, 16)) == Some(1);
    let Some((version, base)) = version.zip(base) else {
        let title = "CPython, older than 3.8 or without its symbols".into();
        return Some(Recognised { title, readable: Err(Uninterpreted::UnknownVersion) });
    };

    let [major, minor, micro] = [24, 16, 8].map(|shift| (version >> shift) as u8);
    let kind = if is_free_threaded { ", free-threaded" } else { "" };
    let is_settled = major == 3 && version >> 4 & 0xf >= CANDIDATE;
    let build = BUILDS.iter().position(|&it| is_settled && it == (minor, is_free_threaded));
    let readable = build.ok_or(Uninterpreted::UnknownVersion).and_then(|build| {
        let layout = layout(build, |at| word(published?, at));
        let code_size = |layout: &Layout| {
            let at = layout.offsets[Field::TypeSize as usize] as usize;
            word(file.loaded(symbol("PyCode_Type")?)?, at)
        };
        // A build that adds to every object, as `--with-trace-refs` did, has other sizes.
        let agrees = |layout: &Layout| {
            let expected = layout.offsets[Field::CodeInstructions as usize];
            let is_read_whole =
                expected.max(layout.offsets[Field::FrameOwner as usize]) < LARGEST_STRUCT;
            is_read_whole
                && code_size(layout).map_or(published.is_some(), |size| size == u64::from(expected))
        };
        let layout = layout.filter(agrees).ok_or(Uninterpreted::UnknownBuild)?;
        Ok(Readable {
            base: ElfAddress(base),
            settings: bytemuck::bytes_of(&layout).to_vec(),
            evaluator: evaluator(file, minor),
            handlers: if minor >= 14 { handlers(file) } else { Vec::new() },
            generated_frames: Vec::from_iter(
                (minor >= 12).then(|| trampolines::shape(file)).flatten(),
            ),
            ..Readable::default()
        })
    });
    let micro = if is_numbered { format!(".{micro}") } else { String::new() };
    Some(Recognised { title: format!("CPython {major}.{minor}{micro}{kind}"), readable })
}

fn evaluator(file: &Elf, minor: u8) -> Option<Vec<Range<ElfAddress>>> {
    let mut symbols = file.object.dynamic_symbols().chain(file.object.symbols());
    let symbol =
        symbols.find(|it| it.is_definition() && it.size() > 0 && it.name() == Ok(EVALUATOR))?;
    let function = symbol.address()..symbol.address().checked_add(symbol.size())?;
    // Without anchors its calls are counted, so none may be missed.
    Some(match u32::from(minor) < FIRST_WITH_ANCHORS {
        true => Functions::of(file).with_cold_part(function),
        false => vec![in_file(function)],
    })
}

fn handlers(file: &Elf) -> Vec<Range<ElfAddress>> {
    let handlers = file.code_symbols().filter(|it| it.name.starts_with(HANDLER));
    let ranges = handlers.map(|it| in_file(it.address..it.address.saturating_add(it.size)));
    let mut ranges: Vec<_> = ranges.take(4096).collect();
    ranges.sort_by_key(|it| it.start);
    ranges
}

fn layout(build: usize, published: impl Fn(usize) -> Option<u64>) -> Option<Layout> {
    let mut offsets = [0; FIELDS];
    for (field, sources) in OFFSETS {
        offsets[field as usize] = match sources[build] {
            Offset::Is(offset) => offset,
            Offset::At(place, times, plus) => {
                u32::try_from(published(place)?).ok()?.checked_mul(times)?.checked_add(plus)?
            }
        };
    }
    Some(Layout { offsets })
}
