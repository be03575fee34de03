//! With `-X perf`, CPython calls its evaluator through a copy of one template for each function, only
//! so that native profilers see a name.

use super::minor_version;
use crate::binary::Elf;
use crate::model::{Architecture, FrameShape, Role, Unnamed};
use crate::runtimes::interpreter::{GeneratedFrame, OwnedCode};

const FIRST_WITH_TRAMPOLINES: u32 = 12;
const PREFIX: &str = "py::";

/// The frame of one that has made its call, if the file shows it.
pub fn shape(file: &Elf) -> Option<FrameShape> {
    let start = file.symbol("_Py_trampoline_func_start")?;
    let length = file.symbol("_Py_trampoline_func_end")?.checked_sub(start)?;
    let template = file.loaded(start)?.get(..length.try_into().ok()?)?;
    // Its call is in the middle, between making its frame and undoing it.
    let shapes = (Architecture::of(&file.object)?.processor().self_contained)(template)?;
    shapes.get(shapes.len() / 2).map(|&(_, shape)| shape)
}

/// A trampoline is known even without its name: a jitdump is written late, and a forked child is
/// inside some that only its parent has named.
pub fn claim(frame: &GeneratedFrame) -> Option<OwnedCode> {
    let GeneratedFrame { interpreter, readable, site, sample, jit, .. } = frame;
    (minor_version(&readable.settings) >= FIRST_WITH_TRAMPOLINES).then_some(())?;
    let has_called = site.callee.is_some_and(|it| interpreter.has_code_at(it));
    let is_trampoline = match jit.at(site.address, sample.time) {
        Ok(function) => function.code.name.starts_with(PREFIX),
        // A process that describes none of its code has not turned them on.
        Err(reason) if reason != Unnamed::NotInJitMap && !jit.has_dump() => false,
        Err(_) if site.callee.is_some() => has_called,
        Err(_) => [0, 8].into_iter().any(|depth| frame.returns_to_interpreter(depth)),
    };
    let shape = readable.generated_frames.first().copied().filter(|_| has_called);
    is_trampoline.then_some(OwnedCode { shape, role: Role::StandIn, hides_line: false })
}
