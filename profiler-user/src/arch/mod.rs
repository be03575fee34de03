//! All that depends on the processor: a folder for each, with files of the same names.
//!
//! Stacks are unwound where they were sampled, so most of this is the host's. Only stubs go by the
//! file's own architecture, since a profile can be named on another machine.

#[cfg_attr(not(target_arch = "aarch64"), allow(dead_code, reason = "only its stubs are read"))]
mod aarch64;
mod formulas;
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "only its stubs are read"))]
mod x86_64;

#[cfg(target_arch = "aarch64")]
use aarch64 as host;
pub use host::stubs::stub_shapes;
pub use host::{epilogue, go, machine::*, prologue, registers::*};
use object::Architecture;
#[cfg(target_arch = "x86_64")]
use x86_64 as host;
// These runtimes are read on no other processor.
pub use x86_64::{evaluators, hotspot, v8};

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
pub struct StubFormat {
    /// The relocation that fills a slot with what a resolver returns.
    pub resolved: u32,
    /// The slot of the GOT that the stub around an address jumps through. It is given the stubs'
    /// section, that section's address, and the address.
    pub slot: fn(&[u8], u64, u64) -> Option<u64>,
    /// Where the code, which is at the given address, leads if it is one direct jump.
    pub jump: fn(&[u8], u64) -> Option<u64>,
}

pub fn stub_format(architecture: Architecture) -> Option<StubFormat> {
    match architecture {
        Architecture::Aarch64 => Some(aarch64::stubs::FORMAT),
        Architecture::X86_64 => Some(x86_64::stubs::FORMAT),
        _ => None,
    }
}

/// A frame of Go's, as offsets from its stack pointer.
pub struct GoFrame {
    /// `None` while it is in the link register.
    pub return_address: Option<i64>,
    pub saved_fp: Option<i64>,
    pub caller: i64,
}
