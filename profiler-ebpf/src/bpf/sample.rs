//! Takes a sample of the current task, whatever the event.

use aya_ebpf::bindings::BPF_F_USER_STACK;
use profiler_common::walkers::{self, Draft, Record};
use profiler_common::{NO_STACK_ID, SampleHeader, event, flag, setting as flags, tag};

use super::hooks::Hook;
use super::identity::{Numbers, Task, leader_of};
use super::memory::{kernel, kernel_into, opaque};
use super::settings::{enabled, offset};
use super::user_memory::Current;
use super::{arch, cgroups, description, record, runtimes, stack_ids, target};

/// `PF_KTHREAD` and `PF_IO_WORKER`: these tasks may have an `mm`, but never user registers.
const KERNEL_THREAD: u32 = 0x0020_0000;
const IO_WORKER: u32 = 0x10;

/// Adds the stacks to a sample that has been begun, and sends it.
#[inline(always)]
pub fn finish<H: Hook>(record: &mut Record, hook: &H, task: Task) -> Option<()> {
    add_stacks(record, hook);
    let sample = &mut record.sample;
    let is_readable = |sample: &Draft| opaque(&sample.header.flags) & flag::READABLE != 0;
    if description::take_turn(&sample.header) {
        description::add_cgroups(sample);
        if is_readable(sample) {
            walkers::copy_environment(sample, Current, environment(task));
        }
    }
    if enabled(flags::RUNTIMES) && is_readable(sample) {
        runtimes::hand_over(record, hook);
    }
    record::send(&record.sample)
}

/// Where the task's environment begins and ends.
#[inline(always)]
pub fn environment(task: Task) -> [u64; 2] {
    kernel(kernel::<u64>(task.address + offset!(task_mm)) + offset!(mm_env_start))
}

/// Says who a task is, or `None` for one that we are not to look at.
#[inline(always)]
pub fn identify(
    header: &mut SampleHeader,
    task: u64,
    wants_idle_task: impl FnOnce() -> bool,
) -> Option<()> {
    identify_any(
        header,
        task,
        #[inline(always)]
        |pid| (pid != 0 || wants_idle_task()) && target::is_target(task, pid),
    )
}

/// The same for a task in our PID namespace whose PID is wanted, be it a target or not.
#[inline(always)]
pub fn identify_any(
    header: &mut SampleHeader,
    task: u64,
    is_wanted: impl FnOnce(u32) -> bool,
) -> Option<()> {
    let leader = leader_of(task);
    let numbers = Numbers::of(leader);
    let innermost = numbers.innermost_level();
    let level = numbers.profiler_level(innermost)?;
    let pid = numbers.at(level);
    if !is_wanted(pid) {
        return None;
    }
    header.pid = pid;
    header.cgroup_set = cgroups::set_of(task);
    header.ns_pid = if innermost == level { pid } else { numbers.at(innermost) };
    header.tid = if task == leader { pid } else { Numbers::of(task).at(level) };
    kernel_into(&mut header.start_time, leader + offset!(task_start_time));
    kernel_into(&mut header.exec_id, task + offset!(task_exec_id));
    kernel_into(&mut header.comm, leader + offset!(task_comm));
    kernel_into(&mut header.thread, task + offset!(task_comm));
    Some(())
}

/// Empties the sample of a task that [`identify`] has accepted, and fills in what the kernel knows of
/// its user side. The event may then add sections of its own.
#[inline(always)]
pub fn begin(sample: &mut Draft, task: Task, event: u64, in_user: bool) -> Option<()> {
    sample.clear();
    (sample.header.event, sample.notes.new_stack_ids[0]) = (event, opaque(&NO_STACK_ID));
    sample.notes.new_stack_ids[1] = opaque(&NO_STACK_ID);
    read_program(sample, task.address, in_user)?;
    let thread = &mut sample.thread;
    arch::read_user_registers(&mut thread.registers, task);
    kernel_into(&mut thread.thread_pointer, task.address + offset!(task_thread_pointer));
    kernel_into(&mut thread.signal_stack, task.address + offset!(task_signal_stack));
    if !arch::has_run_in_user_space(&thread.registers) {
        sample.header.flags = 0;
    }
    Some(())
}

#[inline(always)]
pub fn add_kernel_stack(sample: &mut Draft, hook: &impl Hook) {
    let id = stack_ids::walk(sample, hook, tag::KERNEL_STACK, 0);
    sample.notes.new_stack_ids[0] = id.unwrap_or(NO_STACK_ID);
}

#[inline(always)]
fn add_stacks<H: Hook>(record: &mut Record, hook: &H) {
    let sample = &mut record.sample;
    let has_registers = |sample: &Draft| opaque(&sample.header.flags) & flag::USER_REGISTERS != 0;
    // Memory belongs to the code that touched it. The fault handler's frames are always the same.
    if !(hook.is_in_user() || (H::EVENT == event::MEMORY && has_registers(sample))) {
        add_kernel_stack(sample, hook);
    }
    if !has_registers(sample) {
        return;
    }
    if !record::has_room_for_snapshot() {
        sample.header.flags |= flag::CROWDED;
    } else if hook.is_in_user() || enabled(flags::READ_USER_FROM_KERNEL) {
        walkers::copy_user_side(record, Current);
        let sample = &mut record.sample;
        if opaque(&sample.notes.stack_goes_on) != 0 {
            let id = stack_ids::walk(sample, hook, tag::FRAME_POINTERS, BPF_F_USER_STACK);
            sample.notes.new_stack_ids[1] = id.unwrap_or(NO_STACK_ID);
        }
    }
}

/// Says which program the task runs, or `None` if its user registers belong to no program.
#[inline(always)]
fn read_program(sample: &mut Draft, task: u64, in_user: bool) -> Option<()> {
    let Draft { header, thread, .. } = sample;
    header.flags = 0;
    if !in_user {
        let bits: u8 = kernel(task + offset!(task_in_execve));
        if u64::from(bits) & offset!(task_in_execve_mask) != 0 {
            // The registers are the old program's even after the new one is mapped.
            header.flags = flag::IN_EXEC;
            return None;
        }
        let kind: u32 = kernel(task + offset!(task_flags));
        if kind & (KERNEL_THREAD | IO_WORKER) != 0 {
            header.flags = if kind & KERNEL_THREAD != 0 { flag::KERNEL_THREAD } else { 0 };
            return None;
        }
    }
    let mm: u64 = kernel(task + offset!(task_mm));
    if mm == 0 {
        return None;
    }
    kernel_into(&mut thread.start_stack, mm + offset!(mm_start_stack));
    kernel_into(&mut thread.end_code, mm + offset!(mm_end_code));
    kernel_into(&mut thread.command_line, mm + offset!(mm_arg_start));
    header.flags = flag::USER_REGISTERS;
    Some(())
}
