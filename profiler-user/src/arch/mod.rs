//! All that depends on the processor: a folder for each, with files of the same names.
//!
//! A stack and a file each say which is theirs, so the unwinder of one runs on the other too. Only
//! what concerns the running kernel is the host's.

mod aarch64;
mod formulas;
pub mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::host::*;
#[cfg(target_arch = "x86_64")]
pub use x86_64::host::*;

use crate::model::{Architecture, FrameShape, GoRole, Shapes, Trace, TraceQuery, UserStack};

/// No processor has more registers that unwinding follows, or more that a callee saves.
pub const MOST_REGISTERS: usize = 33;
pub const MOST_CALLEE_SAVED: usize = 11;

/// Registers go by their DWARF numbers.
pub struct Processor {
    pub fp: u8,
    pub sp: u8,
    pub ip: u8,
    /// The register that a call leaves its return address in.
    pub link: Option<u8>,
    /// The one in which V8 keeps the address of its roots.
    pub runtime_register: u8,
    pub callee_saved: &'static [u8],
    /// For each register, its word in the kernel's `pt_regs`.
    pub in_pt_regs: &'static [u8],
    /// A word of `pt_regs`, the bits of it that say the mode, and their value in a 64-bit program.
    pub user_mode: (usize, u64, u64),
    /// A function's frame at its first instruction.
    pub at_entry: FrameShape,
    pub dwarf_vendor: gimli::Vendor,
    /// Whether return addresses may be signed.
    pub has_signatures: bool,

    /// Whether the thread has only just come out of `clone`, and its tables describe its parent.
    pub is_new_thread: fn(&UserStack) -> bool,
    /// How far above a signal trampoline's stack pointer a register is saved.
    pub signal_slot: fn(u8) -> u64,
    /// Recognises the kernel's frame for a signal handler, by reading above the stack pointer.
    pub is_signal_frame: fn(&dyn Fn(u64) -> Option<u64>) -> bool,

    /// These two take a frame's size by Go's own table.
    pub go_frame: fn(u32, GoRole) -> GoFrame,
    pub go_saved_for_c: fn(u32) -> &'static [[u64; 2]],

    pub tracer: fn() -> Box<dyn FunctionTracer>,
    pub begins_with_system_call: fn(&[u8]) -> bool,
    /// The shapes of a small function whose code leaves no doubt about them.
    pub self_contained: fn(&[u8]) -> Option<Shapes>,
    /// Follows the code from an address to its function's return.
    pub trace_to_return: fn(Code, &TraceQuery) -> Trace,
    pub stubs: StubFormat,
    /// The shapes of a section of stubs, given its name, its bytes and its address.
    pub stub_shapes: fn(&str, &[u8], u64) -> Shapes,
}

impl Architecture {
    pub fn of(file: &object::File) -> Option<Self> {
        match object::Object::architecture(file) {
            object::Architecture::X86_64 => Some(Self::X86_64),
            object::Architecture::Aarch64 => Some(Self::Aarch64),
            _ => None,
        }
    }

    #[inline]
    pub fn processor(self) -> &'static Processor {
        self.choose(&x86_64::PROCESSOR, &aarch64::PROCESSOR)
    }
}

impl Processor {
    pub fn is_64_bit(&self, stack: &UserStack) -> bool {
        let (word, mask, value) = self.user_mode;
        stack.registers.0[word] & mask == value
    }

    /// A return address as it is stored, made into an address.
    #[inline]
    pub fn without_signature(&self, address: u64) -> u64 {
        if self.has_signatures { aarch64::without_signature(address) } else { address }
    }
}

/// Follows every path through functions, from their first instruction.
pub trait FunctionTracer {
    /// The shapes of the function at `start`, and whether it ever returns. `None` if it returns with
    /// its frame still made, which means that we have misread it.
    fn shapes(&mut self, start: u64, code: &[u8], is_sized: bool) -> Option<(Shapes, bool)>;

    /// The targets of the calls that were met since the last time.
    fn take_called(&mut self) -> Vec<u64>;
}

/// A segment of machine code.
#[derive(Clone, Copy, Default)]
pub struct Code<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
}

impl<'a> Code<'a> {
    pub fn at(&self, address: u64) -> Option<&'a [u8]> {
        let rest = self.bytes.get(usize::try_from(address.checked_sub(self.start)?).ok()?..);
        rest.filter(|rest| !rest.is_empty())
    }
}

/// How the stubs of a procedure linkage table are read.
#[derive(Clone, Copy)]
pub struct StubFormat {
    /// The relocation that fills a slot with what a resolver returns.
    pub resolved: u32,
    /// The slot of the GOT that the stub around an address jumps through. It is given the stubs'
    /// section, that section's address, and the address.
    pub slot: fn(&[u8], u64, u64) -> Option<u64>,
    /// Where the code, which is at the given address, leads if it is one direct jump.
    pub jump: fn(&[u8], u64) -> Option<u64>,
}

/// A frame of Go's, as offsets from its stack pointer.
pub struct GoFrame {
    /// `None` while it is in the link register.
    pub return_address: Option<i64>,
    pub saved_fp: Option<i64>,
    pub caller: i64,
}
