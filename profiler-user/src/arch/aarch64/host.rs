//! The processor that nsprof runs on, and its kernel.

use std::ops::Range;

/// The member of the kernel's `task_struct` that holds the thread pointer.
pub const THREAD_POINTER: &str = "thread.uw.tp_value";
/// The one that counts softirqs, if the task has it.
pub const PREEMPT_COUNT: Option<&str> = Some("thread_info.preempt_count");
/// The kernel's image lies anywhere in this range, and modules on either side of it.
pub const KERNEL_IMAGE: Range<u64> = 0xffff_0000_0000_0000..u64::MAX;
pub const NO_MODULES_BELOW: u64 = 0;

/// The counter that some runtimes stamp their jitdumps with.
#[allow(unsafe_code, reason = "one instruction")]
pub fn cycles() -> u64 {
    let count;
    // SAFETY: Linux lets every process read this register.
    unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) count, options(nomem, nostack)) };
    count
}
