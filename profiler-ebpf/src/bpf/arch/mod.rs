//! What the kernel keeps in another place on each processor: a file for each, with the same names in it.

#[cfg_attr(bpf_target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(bpf_target_arch = "x86_64", path = "x86_64.rs")]
mod host;

use core::ffi::c_void;

use aya_ebpf::helpers::generated::{bpf_get_current_task_btf, bpf_task_pt_regs};
pub use host::*;
use profiler_common::{REGISTER_WORDS, setting as flags};

use super::identity::Task;
use super::memory::{kernel, kernel_into};
use super::settings::{enabled, offset};

/// The words of a `pt_regs`.
pub type Registers = [u64; REGISTER_WORDS];

#[inline(always)]
fn interrupted(context: *mut c_void, register: usize) -> u64 {
    // SAFETY: the context begins with the interrupted registers.
    unsafe { context.cast::<u64>().add(register).read_volatile() }
}

/// Reads the registers that the task had when it last entered the kernel.
#[inline(always)]
pub fn read_user_registers(registers: &mut Registers, task: Task) {
    if let Some(words) = registers.first_chunk_mut::<USER_REGISTERS>() {
        kernel_into(words, user_registers(task));
    }
}

#[inline(always)]
pub fn user_stack_pointer(task: Task) -> u64 {
    kernel(user_registers(task) + SP as u64 * 8)
}

/// Where the task's kernel stack has them.
#[inline(always)]
pub fn user_registers(task: Task) -> u64 {
    if enabled(flags::TASK_PT_REGS) {
        // SAFETY: the helpers exist when the flag is set, and take a task.
        unsafe { bpf_task_pt_regs(task.typed.unwrap_or_else(|| bpf_get_current_task_btf())) as u64 }
    } else {
        kernel::<u64>(task.address + offset!(task_stack)) + offset!(stack_user_registers)
    }
}
