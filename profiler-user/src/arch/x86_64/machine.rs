//! The processor and its kernel.

use std::ops::Range;

pub const ARCHITECTURE: object::Architecture = object::Architecture::X86_64;
pub const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::Default;
/// The member of the kernel's `task_struct` that holds the thread pointer.
pub const THREAD_POINTER: &str = "thread.fsbase";
/// The one that counts softirqs, if the task has it.
pub const PREEMPT_COUNT: Option<&str> = None;
/// The kernel's image lies in this range, and modules above it.
pub const KERNEL_IMAGE: Range<u64> = 0xffff_ffff_8000_0000..0xffff_ffff_c000_0000;
/// Where modules begin in a kernel built without KASLR.
pub const NO_MODULES_BELOW: u64 = 0xffff_ffff_a000_0000;

/// The counter that some runtimes stamp their jitdumps with.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code, reason = "one instruction")]
pub fn cycles() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// A return address as it is stored, made into an address.
#[inline]
pub fn without_signature(return_address: u64) -> u64 {
    return_address
}
