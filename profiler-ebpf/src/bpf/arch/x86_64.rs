//! x86-64.

use core::ffi::c_void;

use super::{Registers, interrupted};
use crate::bpf::memory::kernel;
use crate::bpf::settings::offset;

/// The words of a `pt_regs` that are the user's.
pub const USER_REGISTERS: usize = 21;

/// `THREAD_SIZE`, on kernels without KASAN.
const KERNEL_STACK_BYTES: u64 = 16 * 1024;
const CALL_NUMBER: u64 = 15;
pub const IP: usize = 16;
const CS: usize = 17;
pub const SP: usize = 19;
/// A system call's first: `rdi`, `rsi` and `rdx`.
pub const ARGUMENTS: [usize; 3] = [14, 13, 12];
/// `poll`, `select`, `pselect6` and `ppoll`.
pub const POLLS: [i64; 4] = [7, 23, 270, 271];

/// The number of the call that the registers at this address are in. See [`profiler_common::Call`].
#[inline(always)]
pub fn system_call(registers: u64) -> i64 {
    const USER_64_BITS: u16 = 0x33;
    match kernel::<u16>(registers + CS as u64 * 8) {
        USER_64_BITS => kernel(registers + CALL_NUMBER * 8),
        _ => -1,
    }
}

#[inline(always)]
pub fn interrupted_user(context: *mut c_void) -> bool {
    interrupted(context, CS) & 3 != 0
}

/// Softirqs run on a stack of the CPU's, not on the task's.
#[inline(always)]
pub fn interrupted_softirq(context: *mut c_void, task: u64) -> bool {
    let stack: u64 = kernel(task + offset!(task_stack));
    interrupted(context, SP).wrapping_sub(stack) >= KERNEL_STACK_BYTES
}

/// A worker that the kernel starts within a process, as vhost does from Linux 6.4, gets a copy of its
/// creator's registers with these two cleared. Its flag, `PF_USER_WORKER`, meant other things before.
#[inline(always)]
pub fn has_run_in_user_space(registers: &Registers) -> bool {
    registers[IP] | registers[SP] != 0
}
