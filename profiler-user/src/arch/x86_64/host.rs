//! The processor that nsprof runs on, and its kernel.

use std::ops::Range;

/// The member of the kernel's `task_struct` that holds the thread pointer.
pub const THREAD_POINTER: &str = "thread.fsbase";
/// The one that counts softirqs, if the task has it.
pub const PREEMPT_COUNT: Option<&str> = None;
/// The kernel's image lies in this range, and modules above it.
pub const KERNEL_IMAGE: Range<u64> = 0xffff_ffff_8000_0000..0xffff_ffff_c000_0000;
/// Where modules begin in a kernel built without KASLR.
pub const NO_MODULES_BELOW: u64 = 0xffff_ffff_a000_0000;

/// The counter that some runtimes stamp their jitdumps with.
#[allow(unsafe_code, reason = "one instruction")]
pub fn cycles() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}
