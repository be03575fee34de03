//! The processor and its kernel.

use std::ops::Range;

pub const ARCHITECTURE: object::Architecture = object::Architecture::Aarch64;
pub const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
/// The member of the kernel's `task_struct` that holds the thread pointer.
pub const THREAD_POINTER: &str = "thread.uw.tp_value";
/// The one that counts softirqs, if the task has it.
pub const PREEMPT_COUNT: Option<&str> = Some("thread_info.preempt_count");
/// The kernel's image lies anywhere in this range, and modules on either side of it.
pub const KERNEL_IMAGE: Range<u64> = 0xffff_0000_0000_0000..u64::MAX;
pub const NO_MODULES_BELOW: u64 = 0;

/// The counter that some runtimes stamp their jitdumps with.
#[cfg(target_arch = "aarch64")]
#[allow(unsafe_code, reason = "one instruction")]
pub fn cycles() -> u64 {
    let count;
    // SAFETY: Linux lets every process read this register.
    unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) count, options(nomem, nostack)) };
    count
}

/// A return address as it is stored, made into an address. Pointer authentication signs it in bits
/// that depend on the kernel's build, and the processor knows which.
#[cfg(target_arch = "aarch64")]
#[allow(unsafe_code, reason = "one instruction")]
#[inline]
pub fn without_signature(mut return_address: u64) -> u64 {
    // SAFETY: this is `xpaclri`, which does nothing on a processor that has no signatures.
    unsafe {
        std::arch::asm!("hint #7", inout("lr") return_address, options(pure, nomem, nostack))
    };
    return_address
}
