//! arm64.

use aya_ebpf::programs::PerfEventContext;

use super::{Registers, interrupted};
use crate::bpf::memory::{kernel, user};
use crate::bpf::settings::offset;

/// The words of a `pt_regs` that are the user's.
pub const USER_REGISTERS: usize = 34;
/// Whether a program can set its first thread's thread pointer without the kernel's knowing, until
/// the next context switch.
pub const THREAD_POINTER_LAGS: bool = true;
/// `pthread_self()` is less than this far below the thread pointer.
pub const PTHREAD_BELOW: u64 = 4096;
/// From the thread pointer: where C code that Go has called keeps the goroutine.
pub const GO_THREAD_LOCAL: i64 = 16;
/// From a callback's frame: where it keeps the stack pointer that it replaced, and its lowest word.
pub const GO_CALLBACK: (u64, u64) = (16, 16);
/// PHP is not read here.
pub const PHP_INSTRUCTION: Option<usize> = None;

const X28: usize = 28;
const X29: usize = 29;
pub const SP: usize = 31;
const PC: usize = 32;
const PSTATE: usize = 33;

#[inline(always)]
pub fn interrupted_user(context: &PerfEventContext) -> bool {
    interrupted(context, PSTATE) & 0xf == 0
}

#[inline(always)]
pub fn interrupted_softirq(_: &PerfEventContext, task: u64) -> bool {
    const SOFTIRQ_OFFSET: u32 = 0x100;
    kernel::<u32>(task + offset!(task_preempt_count)) & SOFTIRQ_OFFSET != 0
}

/// A worker that the kernel starts within a process has no registers of the user's.
#[inline(always)]
pub fn has_run_in_user_space(registers: &Registers) -> bool {
    registers[PC] | registers[SP] != 0
}

#[inline(always)]
pub fn instruction_pointer(registers: &Registers) -> u64 {
    registers[PC]
}

#[inline(always)]
pub fn stack_pointer(registers: &Registers) -> u64 {
    registers[SP]
}

#[inline(always)]
pub fn frame_pointer(registers: &Registers) -> u64 {
    registers[X29]
}

/// Where Go code keeps its current goroutine.
#[inline(always)]
pub fn goroutine(registers: &Registers) -> u64 {
    registers[X28]
}

/// The stack pointer that a signal interrupted, from the frame below an alternate stack's `top`.
///
/// The frame lies under a copy of the interrupted x29 and x30. Only vectors of 1,024 bits or more,
/// or a matrix in use, make it larger than this; then the copy is not its own, and the result is 0.
#[inline(always)]
pub fn interrupted_stack_pointer(top: u64) -> u64 {
    const FRAME_BYTES: u64 = 4688;
    const SAVED_X29: u64 = 312 + 29 * 8;
    let record = (top - 16) & !15;
    let [fp, link, sp]: [u64; 3] = user(record - FRAME_BYTES + SAVED_X29);
    let [copied_fp, copied_link]: [u64; 2] = user(record);
    if (fp ^ copied_fp) | (link ^ copied_link) == 0 { sp } else { 0 }
}

/// Where V8 passes the function that it calls.
#[inline(always)]
pub fn v8_callee(registers: &Registers) -> u64 {
    registers[1]
}
