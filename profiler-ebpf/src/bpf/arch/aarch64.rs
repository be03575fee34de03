//! arm64.

use core::ffi::c_void;

use super::{Registers, interrupted};
use crate::bpf::memory::kernel;
use crate::bpf::settings::offset;

/// The words of a `pt_regs` that are the user's.
pub const USER_REGISTERS: usize = 34;

pub const SP: usize = 31;
pub const IP: usize = 32;
const PSTATE: usize = 33;
const CALL_NUMBER: u64 = 35;
/// A system call's first.
pub const ARGUMENTS: [usize; 3] = [0, 1, 2];
/// `pselect6` and `ppoll`.
pub const POLLS: [i64; 2] = [72, 73];

/// The number of the call that the registers at this address are in. See [`profiler_common::Call`].
#[inline(always)]
pub fn system_call(registers: u64) -> i64 {
    const IN_32_BITS: u64 = 0x10;
    match kernel::<u64>(registers + PSTATE as u64 * 8) & IN_32_BITS {
        0 => kernel::<i32>(registers + CALL_NUMBER * 8).into(),
        _ => -1,
    }
}

#[inline(always)]
pub fn interrupted_user(context: *mut c_void) -> bool {
    interrupted(context, PSTATE) & 0xf == 0
}

#[inline(always)]
pub fn interrupted_softirq(_: *mut c_void, task: u64) -> bool {
    const SOFTIRQ_OFFSET: u32 = 0x100;
    kernel::<u32>(task + offset!(task_preempt_count)) & SOFTIRQ_OFFSET != 0
}

/// A worker that the kernel starts within a process has no registers of the user's.
#[inline(always)]
pub fn has_run_in_user_space(registers: &Registers) -> bool {
    registers[IP] | registers[SP] != 0
}
