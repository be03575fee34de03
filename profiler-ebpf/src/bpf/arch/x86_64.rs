//! x86-64.

use aya_ebpf::programs::PerfEventContext;

use super::{Registers, interrupted};
use crate::bpf::memory::{kernel, user};
use crate::bpf::settings::offset;

/// The words of a `pt_regs` that are the user's.
pub const USER_REGISTERS: usize = 21;
/// Whether a program can set its first thread's thread pointer without the kernel's knowing, until
/// the next context switch.
pub const THREAD_POINTER_LAGS: bool = false;
/// `pthread_self()` is less than this far below the thread pointer.
pub const PTHREAD_BELOW: u64 = 1;
/// From the thread pointer: where C code that Go has called keeps the goroutine.
pub const GO_THREAD_LOCAL: i64 = -8;
/// From a callback's frame: where it keeps the stack pointer that it replaced, and its lowest word.
pub const GO_CALLBACK: (u64, u64) = (0, 0);
/// The word of `pt_regs` in which PHP's evaluator has its current instruction: r15.
pub const PHP_INSTRUCTION: Option<usize> = Some(0);

/// `THREAD_SIZE`, on kernels without KASAN.
const KERNEL_STACK_BYTES: u64 = 16 * 1024;
const R14: usize = 1;
const RBP: usize = 4;
const RIP: usize = 16;
const CS: usize = 17;
pub const SP: usize = 19;

#[inline(always)]
pub fn interrupted_user(context: &PerfEventContext) -> bool {
    interrupted(context, CS) & 3 != 0
}

/// Softirqs run on a stack of the CPU's, not on the task's.
#[inline(always)]
pub fn interrupted_softirq(context: &PerfEventContext, task: u64) -> bool {
    let stack: u64 = kernel(task + offset!(task_stack));
    interrupted(context, SP).wrapping_sub(stack) >= KERNEL_STACK_BYTES
}

/// A worker that the kernel starts within a process, as vhost does from Linux 6.4, gets a copy of its
/// creator's registers with these two cleared. Its flag, `PF_USER_WORKER`, meant other things before.
#[inline(always)]
pub fn has_run_in_user_space(registers: &Registers) -> bool {
    registers[RIP] | registers[SP] != 0
}

#[inline(always)]
pub fn instruction_pointer(registers: &Registers) -> u64 {
    registers[RIP]
}

#[inline(always)]
pub fn stack_pointer(registers: &Registers) -> u64 {
    registers[SP]
}

#[inline(always)]
pub fn frame_pointer(registers: &Registers) -> u64 {
    registers[RBP]
}

/// Where Go code keeps its current goroutine.
#[inline(always)]
pub fn goroutine(registers: &Registers) -> u64 {
    registers[R14]
}

/// The stack pointer that a signal interrupted, from the frame below an alternate stack's `top`.
///
/// The frame lies under the saved FPU state, whose size varies, and holds a pointer to it.
#[inline(always)]
pub fn interrupted_stack_pointer(top: u64) -> u64 {
    const SMALLEST_STATE: u64 = 512;
    /// With AMX.
    const LARGEST_STATE: u64 = 12 * 1024;
    /// How far below the state its pointer is, and the saved `rsp`.
    const POINTER: u64 = 224;
    const SAVED_SP: u64 = 288;
    let mut state = (top - SMALLEST_STATE) & !63;
    for _ in 0..LARGEST_STATE / 64 {
        if user::<u64>(state - POINTER) == state {
            return user(state - SAVED_SP);
        }
        state -= 64;
    }
    0
}

/// Where V8 passes the function that it calls.
#[inline(always)]
pub fn v8_callee(registers: &Registers) -> u64 {
    const DI: usize = 14;
    registers[DI]
}
