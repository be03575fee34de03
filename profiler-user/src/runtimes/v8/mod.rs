//! V8, in Node.js 18 and later.
//!
//! Its frames are on the native stack, so they are unwound with the rest. The BPF program says which
//! function each ran, and a worker reads what that is called while the sample waits.

#[allow(dead_code, reason = "shared with the BPF program, which uses the rest")]
mod abi;
mod code;
mod functions;
mod heap;
#[cfg(any(test, feature = "fuzzing"))]
mod hostile;
mod known;
mod layout;
mod node;
mod positions;
mod reading;
mod walk;

use std::ops::Range;
use std::rc::Rc;

#[cfg(feature = "fuzzing")]
pub use hostile::read_any_heap;
use object::{Architecture, Object};
pub use reading::{V8Answer, V8Query};

use super::{Instance, Runtime};
use crate::arch::ARCHITECTURE;
use crate::binary::{Elf, widest_step};
use crate::model::{Attachment, ElfAddress, Pid, Readable, Recognised, Uninterpreted};

/// The builtins take more than this, and no function does.
const BUILTIN_BYTES: u64 = 1 << 20;

pub struct V8;

impl Runtime for V8 {
    fn recognise(&self, file: &Elf) -> Option<Recognised> {
        if [ARCHITECTURE, file.object.architecture()] != [Architecture::X86_64; 2] {
            return None;
        }
        let base = ElfAddress(file.exported("v8dbg_SmiTag")?);
        let number = |name: &str| {
            Some(u32::from_le_bytes(*file.loaded(file.exported(name)?)?.first_chunk()?))
        };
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

    fn is_unwound(&self) -> bool {
        true
    }

    fn instance(&self, pid: Pid, attachment: Attachment) -> Rc<dyn Instance> {
        Rc::new(node::Node::new(pid, &attachment))
    }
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
