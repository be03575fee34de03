//! arm64.

use core::ffi::c_void;

use super::{Registers, interrupted};
use crate::bpf::memory::kernel;
use crate::bpf::settings::offset;

/// The words of a `pt_regs` that are the user's.
pub const USER_REGISTERS: usize = 34;

pub const SP: usize = 31;
const PC: usize = 32;
const PSTATE: usize = 33;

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
    registers[PC] | registers[SP] != 0
}
