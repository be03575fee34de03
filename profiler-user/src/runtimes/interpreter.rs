//! What interpreters share: their walkers copy names at the sample, so nothing is read afterwards.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::quality::RandomState;

use super::Loaded;
use super::perf_map::Jit;
use super::weave::{Call, Calls, Stack, weave};
use crate::model::{
    Address, FrameShape, Function, Origin, Readable, Region, Role, Sample, Uninterpreted,
    UserFrame, WalkEnd, Walked, limits,
};
use crate::unwind::{Memory, Site};

pub struct Interpreter {
    /// Turns what the walker wrote into calls, innermost first, given its settings. A profiled process
    /// controls every byte. `None` if the rest is malformed.
    pub read: fn(&[u8], &[u8], &mut Names, &mut Calls) -> Option<()>,
    /// Says whether a frame in generated code is this interpreter's.
    pub claim: fn(&GeneratedFrame) -> Option<OwnedCode>,
    /// For an interpreter whose entries and native calls do not always come in pairs.
    pub reconcile: Option<fn(Sides)>,
}

/// A sample's two accounts of its stack, innermost first, before they are woven together.
pub struct Sides<'a> {
    /// Without the frames that only stand for interpreted ones.
    pub native: &'a mut Vec<UserFrame>,
    pub is_native_whole: bool,
    pub calls: &'a mut Calls,
    pub end: &'a mut WalkEnd,
    pub is_evaluator: &'a dyn Fn(&UserFrame) -> bool,
    /// Whether a frame is in the function that runs the main program.
    pub runs_program: &'a dyn Fn(&UserFrame) -> bool,
}

pub struct GeneratedFrame<'a> {
    pub interpreter: &'a Loaded,
    pub readable: &'a Readable,
    pub site: Site,
    pub region: &'a Region,
    pub sample: &'a Sample<'a>,
    pub jit: &'a Jit,
}

pub struct OwnedCode {
    /// Without it, the frame is unwound as any generated code is.
    pub shape: Option<FrameShape>,
    pub role: Role,
    /// The code does not keep the line of the interpreter's innermost frame up to date.
    pub hides_line: bool,
}

impl GeneratedFrame<'_> {
    /// Whether a perf map names the code.
    pub fn is_named(&self) -> bool {
        self.jit.at(self.site.address, self.sample.time).is_ok()
    }

    /// Whether the word this far above the stack pointer is an address in the interpreter's file.
    pub fn returns_to_interpreter(&self, depth: u32) -> bool {
        let word = || {
            Memory::of(self.sample.user.as_ref()?).word(self.site.sp?.checked_add(depth.into())?)
        };
        word().is_some_and(|word| self.interpreter.has_code_at(Address(word)))
    }

    /// The first of the interpreter's shapes by which the frame returns to it.
    pub fn fitting_shape(&self) -> Option<FrameShape> {
        self.readable.generated_frames.iter().find_map(|shape| {
            let &FrameShape::Sized { depth, saved_fp } = shape else { return None };
            self.returns_to_interpreter(depth).then_some(())?;
            let is_linked = depth > 0 && self.site.fp == Some(self.site.sp? + u64::from(depth) - 8);
            Some(FrameShape::Sized { depth, saved_fp: if is_linked { 1 } else { saved_fp } })
        })
    }
}

/// One interpreter's functions and lines. They go by content, never by an address, so all processes
/// share them and none can be stale.
#[derive(Default)]
pub struct Names {
    functions: HashMap<Box<[u8]>, Arc<Function>>,
    function_bytes: usize,
    lines: HashMap<u64, u32>,
    hasher: RandomState,
    key: Vec<u8>,
}

impl Names {
    /// The function that these numbers and texts stand for. `make` is called if it is new.
    pub fn function(
        &mut self,
        numbers: [u32; 2],
        texts: &[&[u8]],
        make: impl FnOnce() -> Option<Function>,
    ) -> Option<Arc<Function>> {
        self.key.clear();
        self.key.extend_from_slice(bytemuck::bytes_of(&numbers));
        for text in texts {
            self.key.extend_from_slice(&(text.len() as u16).to_ne_bytes());
            self.key.extend_from_slice(text);
        }
        if let Some(known) = self.functions.get(self.key.as_slice()) {
            return Some(known.clone());
        }
        let function = Arc::new(make()?);
        self.function_bytes += size_of::<Function>() + 3 * self.key.len();
        if self.function_bytes > limits::INTERPRETED_NAME_BYTES {
            (self.functions, self.function_bytes) = Default::default();
        }
        self.functions.insert(self.key.as_slice().into(), function.clone());
        Some(function)
    }

    /// A line, by a keyed hash of all that decides it. Hashing a table is many times faster than decoding it.
    pub fn line(&mut self, source: impl Hash, decode: impl FnOnce() -> u32) -> u32 {
        if self.lines.len() >= limits::INTERPRETED_LINES {
            self.lines.clear();
        }
        *self.lines.entry(self.hasher.hash_one(source)).or_insert_with(decode)
    }
}

/// What weaving keeps from one sample to the next.
#[derive(Default)]
pub struct Weaver {
    /// Each runtime has its own, under its number.
    names: HashMap<u16, Names>,
    calls: Calls,
    kept: Vec<UserFrame>,
    woven: Vec<UserFrame>,
}

impl Weaver {
    /// Puts an interpreter's frames among `frames`, and says why some of them are missing.
    pub(super) fn weave(
        &mut self,
        loaded: &Loaded,
        interpreter: &Interpreter,
        walked: &Walked,
        frames: &mut Vec<UserFrame>,
        is_whole: &mut bool,
    ) -> Option<Uninterpreted> {
        let (settings, names) =
            (&loaded.readable().ok()?.settings, self.names.entry(walked.runtime).or_default());
        let mapping = loaded.runtime()?.mapping;
        self.calls.clear();
        let read = (interpreter.read)(settings, &walked.bytes, names, &mut self.calls);
        let mut end = read.map_or(WalkEnd::Broken, |()| walked.end);
        let owner = |frame: &UserFrame| match frame.origin {
            Origin::Generated(owner) => owner.filter(|it| it.base == walked.base),
            _ => None,
        };
        let role = |frame: &UserFrame| match frame.origin {
            Origin::File if !loaded.has_code_at(frame.address) => Role::Foreign,
            Origin::File if loaded.has_handler_at(frame.address) => Role::StandIn,
            Origin::File if loaded.has_evaluator_at(frame.address) == Some(true) => Role::Evaluator,
            Origin::File => Role::Own,
            _ => owner(frame).map_or(Role::Foreign, |it| it.role),
        };
        let hides_line = |frame: &UserFrame| owner(frame).is_some_and(|it| it.hides_line);
        let runner = frames.iter().find(|it| hides_line(it) || role(it) == Role::Evaluator);
        if let Some(Call::Frame(innermost)) = self.calls.first_mut()
            && runner.is_some_and(hides_line)
        {
            innermost.line = 0;
        }
        self.kept.clear();
        self.kept.extend(frames.iter().filter(|it| role(it) != Role::StandIn).cloned());
        if let Some(reconcile) = interpreter.reconcile {
            reconcile(Sides {
                native: &mut self.kept,
                is_native_whole: *is_whole,
                calls: &mut self.calls,
                end: &mut end,
                is_evaluator: &|it| role(it) == Role::Evaluator,
                runs_program: &|it| loaded.has_program_runner_at(it.address),
            });
        }
        self.woven.clear();
        let native = Stack { frames: &self.kept, is_whole: *is_whole };
        let woven = weave(native, &self.calls, end, mapping, role, &mut self.woven);
        // Stand-ins stay where they are the only names that there are.
        if woven.has_frames {
            std::mem::swap(frames, &mut self.woven);
        }
        *is_whole = woven.is_whole;
        woven.problem
    }
}

/// Takes any bytes for what a walker wrote, as every interpreter reads them.
#[cfg(feature = "fuzzing")]
pub fn weave_any_frames(bytes: &[u8]) {
    let frame = |at| UserFrame {
        address: Address(at),
        stack_pointer: Some(Address(at << 8)),
        origin: Origin::File,
    };
    let role =
        |it: &UserFrame| [Role::Evaluator, Role::Own, Role::Foreign][it.address.0 as usize % 3];
    let frames: Vec<_> = (0..9).map(frame).collect();
    // CPython's settings end in its minor version.
    for (runtime, minor) in super::RUNTIMES.iter().flat_map(|it| [(it, 10u32), (it, 11)]) {
        let super::Frames::Woven(interpreter) = &runtime.frames else { continue };
        let mut calls = Calls::new();
        (interpreter.read)(
            bytemuck::bytes_of(&[minor; 28]),
            bytes,
            &mut Names::default(),
            &mut calls,
        );
        for end in [WalkEnd::Root, WalkEnd::TooLong, WalkEnd::Broken] {
            for is_whole in [false, true] {
                weave(Stack { frames: &frames, is_whole }, &calls, end, "", role, &mut Vec::new());
            }
        }
    }
}
