//! The runtime that a process has loaded.

use std::cmp::Reverse;
use std::rc::Rc;

use super::state::Process;
use super::{Lookup, Mapping, Module};
use crate::model::{
    Address, Attachment, CompiledFrame, ElfAddress, Interpreter, Readable, Time, Trampolines,
    Uninterpreted,
};
use crate::runtimes::Instance;

/// Why a process is thought to run an interpreter.
#[derive(Clone, Copy, PartialEq)]
pub enum Evidence {
    /// It has the file mapped.
    Mapped,
    /// A sample was in it.
    Sampled,
}

/// The runtime whose frames are read in a process.
#[derive(Clone)]
pub struct Attached {
    pub loaded: LoadedRuntime,
    /// Absent for one that cannot be read.
    pub instance: Option<Rc<dyn Instance>>,
}

/// A runtime's file, at its place in one process.
#[derive(Clone)]
pub struct LoadedRuntime {
    module: Rc<Module>,
    bias: u64,
    /// The start of one of its mappings, and when that was made.
    mapped: (Address, Time),
}

impl LoadedRuntime {
    /// If the mapping's file has been found, and holds one.
    #[inline]
    pub fn in_mapping(mapping: &Mapping) -> Option<Self> {
        let found = mapping.backing.as_ref()?.module.borrow();
        let module = found.as_ref().ok()?;
        let bias = module.info.interpreter.as_ref()?.bias(&mapping.region)?;
        Some(Self {
            module: module.clone(),
            bias,
            mapped: (mapping.region.range.start, mapping.since),
        })
    }

    fn interpreter(&self) -> Option<&Interpreter> {
        self.module.info.interpreter.as_deref()
    }

    fn readable(&self) -> Option<&Readable> {
        self.interpreter()?.found.readable.as_ref().ok()
    }

    /// Whether to read this one in place of the one that the process has. A process can map several,
    /// as when an extension links `libpython`. Until a sample shows otherwise, the one that runs is
    /// the one whose symbols the loader finds first: the executable's, or else the earliest.
    pub(super) fn displaces(&self, process: &Process, evidence: Evidence) -> bool {
        let Some(Attached { loaded: current, .. }) = &process.attached else { return true };
        let is_still_mapped = || {
            matches!(process.space.find(current.mapped.0, Time(u64::MAX)),
                Lookup::Found(mapping) if Self::in_mapping(mapping).as_ref() == Some(current))
        };
        let executable = process.executable.get().and_then(|(_, backing)| backing.module().ok());
        let rank = |it: &Self| {
            let is_executable =
                executable.as_ref().is_some_and(|file| Rc::ptr_eq(file, &it.module));
            // A scan gives every library one time, but the loader goes down through memory.
            (it.readable().is_some(), is_executable, Reverse(it.mapped.1), it.mapped.0)
        };
        let is_sampled = evidence == Evidence::Sampled && self.readable().is_some();
        self != current && (is_sampled || rank(self) > rank(current) || !is_still_mapped())
    }

    /// An address in its code.
    pub fn address(&self) -> Address {
        self.mapped.0
    }

    pub fn title(&self) -> &str {
        self.interpreter().map_or("", |interpreter| &interpreter.found.title)
    }

    /// The runtime and the base that a sample's frames must have been read with.
    pub fn identity(&self) -> Result<(u16, Address), Uninterpreted> {
        let interpreter = self.interpreter().ok_or(Uninterpreted::UnknownBuild)?;
        let readable = interpreter.found.readable.as_ref().map_err(|&reason| reason)?;
        Ok((interpreter.runtime, Address(readable.base.0.wrapping_add(self.bias))))
    }

    pub fn attachment(&self) -> Option<Attachment> {
        self.interpreter()?.attachment(self.bias).ok()
    }

    /// Whether its frames are on the native stack.
    pub fn is_unwound(&self) -> bool {
        self.interpreter().is_some_and(|interpreter| interpreter.is_unwound)
    }

    pub fn trampolines(&self) -> Option<&Trampolines> {
        self.readable()?.trampolines.as_ref()
    }

    /// Whether the address is in the function that runs its frames, if that is known.
    pub fn has_evaluator_at(&self, address: Address) -> Option<bool> {
        let evaluator = self.readable()?.evaluator.as_ref()?;
        Some(evaluator.iter().any(|it| it.contains(&ElfAddress(address.0.wrapping_sub(self.bias)))))
    }

    pub fn has_handler_at(&self, address: Address) -> bool {
        let address = ElfAddress(address.0.wrapping_sub(self.bias));
        let handlers = self.readable().map_or(&[][..], |it| &it.handlers);
        handlers
            .get(handlers.partition_point(|it| it.end <= address))
            .is_some_and(|it| it.contains(&address))
    }

    pub fn compiled(&self) -> Option<&CompiledFrame> {
        self.readable()?.compiled.as_ref()
    }

    /// Whether the address is in the interpreter's own file.
    pub fn has_code_at(&self, address: Address) -> bool {
        let address = address.0.wrapping_sub(self.bias);
        let mut code = self.interpreter().into_iter().flat_map(|interpreter| &interpreter.code);
        code.any(|segment| address.wrapping_sub(segment.address.0) < segment.size)
    }
}

impl PartialEq for LoadedRuntime {
    fn eq(&self, other: &Self) -> bool {
        // V8 maps its builtins a second time, near the code that it generates.
        Rc::ptr_eq(&self.module, &other.module) && (self.bias == other.bias || self.is_unwound())
    }
}
