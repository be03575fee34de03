//! All that depends on the processor: a folder for each, with files of the same names.
//!
//! Stacks are unwound where they were sampled, so most of this is the host's. Only stubs go by the
//! file's own architecture, since a profile can be named on another machine.

mod x86_64;

use object::Architecture;
pub use x86_64::{epilogue, machine::*, prologue, registers::*};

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
    (architecture == Architecture::X86_64).then_some(x86_64::stubs::FORMAT)
}

#[cfg(not(target_arch = "x86_64"))]
compile_error!("nsprof runs on x86-64");

pub use x86_64::stubs::stub_shapes;
