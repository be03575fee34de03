//! V8, in Node.js 18 and later.
//!
//! Its frames are on the native stack, so they are unwound with the rest. The walker says which
//! function each ran, and a worker reads what that is called while the sample waits.

mod code;
mod functions;
mod heap;
#[cfg(any(test, feature = "fuzzing"))]
mod hostile;
mod isolate;
mod known;
mod launch;
mod layout;
mod positions;
mod reading;
mod waits;
mod walk;
mod x86_64;

use std::ops::Range;

#[cfg(feature = "fuzzing")]
pub use hostile::read_any_heap;

use super::plugin::Advice;
use super::reader::Unwinding;
use super::{Frames, Library, Runtime};
use crate::binary::{Elf, widest_step};
use crate::launch::Launcher;
use crate::model::{Architecture, ElfAddress, Readable, Recognised, Uninterpreted};

const MAPPING: &str = "[v8]";
/// The builtins take more than this, and no function does.
const BUILTIN_BYTES: u64 = 1 << 20;

pub const RUNTIME: Runtime = Runtime {
    mapping: MAPPING,
    architectures: &[Architecture::X86_64],
    recognise,
    frames: Frames::Unwound(Unwinding::by::<isolate::Isolate>()),
    launcher: Launcher::new(&["node", "nodejs"], launch::app),
    advice: Some(Advice {
        files: &["node", "libnode"],
        name: "Node.js",
        remedy: "run it with --perf-basic-prof, or --perf-prof for lines",
    }),
    library: Library {
        machinery_files: &["node", "nodejs"],
        // Node's own builds have OpenSSL, zlib and other libraries inside.
        machinery_names: &["v8::", "Builtins_", "node::"],
        standard_sources: &["node:"],
        installed_sources: &["/node_modules/"],
        ..Library::NONE
    },
    waits: &[],
    native_waits: waits::NATIVE,
    blocked_threads: None,
};

fn recognise(file: &Elf) -> Option<Recognised> {
    let base = ElfAddress(file.exported("v8dbg_SmiTag")?);
    let number =
        |name: &str| Some(u32::from_le_bytes(*file.loaded(file.exported(name)?)?.first_chunk()?));
    let [major, minor] = ["major", "minor"]
        .map(|part| number(&format!("_ZN2v88internal7Version6{part}_E")).unwrap_or(0));
    let readable = layout::Layout::of((major, minor), number).and_then(|layout| {
        Ok(Readable {
            base,
            settings: bytemuck::bytes_of(&layout).to_vec(),
            evaluator: Some(vec![builtins(file).ok_or(Uninterpreted::UnknownBuild)?]),
            ..Readable::default()
        })
    });
    let compression =
        if number("v8dbg_TaggedSize") == Some(4) { ", with pointer compression" } else { "" };
    Some(Recognised { title: format!("V8 {major}.{minor}{compression}"), readable })
}

/// The interpreter and the other builtins are one stretch of the file. A stripped file has no symbol
/// for it, but it is the only large one that has a single unwind entry or none.
fn builtins(file: &Elf) -> Option<Range<ElfAddress>> {
    let (function, next) =
        widest_step(file).filter(|(it, next)| next - it.start >= BUILTIN_BYTES)?;
    let is_described = function.end - function.start >= BUILTIN_BYTES;
    let range = if is_described { function } else { function.end..next };
    Some(ElfAddress(range.start)..ElfAddress(range.end))
}
