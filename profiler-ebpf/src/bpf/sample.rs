//! Takes a sample of the current task, whatever the event.

use aya_ebpf::bindings::BPF_F_USER_STACK;
use profiler_common::{
    CGROUP_TEXT_BYTES, DEEP_SNAPSHOT_PAGES, ENVIRONMENT_PAGES, GO_LABEL_BYTES, RED_ZONE_BYTES,
    SNAPSHOT_PAGES, SampleHeader, StackRef, WALKED_FRAMES, event, flag, setting as flags,
};

use super::hooks::Hook;
use super::identity::{Numbers, Task, leader_of};
use super::memory::{kernel, kernel_into, opaque, user_text};
use super::record::{self, Record, sent};
use super::settings::{enabled, offset};
use super::stack_ids::{self, NO_STACK};
use super::{arch, bounds, cgroups, description, go_labels, runtimes, snapshot, target};

/// `PF_KTHREAD` and `PF_IO_WORKER`: these tasks may have an `mm`, but never user registers.
const KERNEL_THREAD: u32 = 0x0020_0000;
const IO_WORKER: u32 = 0x10;

/// Fills in the stacks of a task that [`identify`] has accepted, and sends the sample.
#[inline(always)]
pub fn take(record: &mut Record, hook: &impl Hook, task: Task, event: u64) -> Option<()> {
    begin(&mut record.header, task, event, hook.is_in_user());
    capture_stacks(record, hook, event);
    if opaque(&record.header.flags) & flag::READABLE != 0 {
        copy_labels(record);
    }
    if description::take_turn(&record.header) {
        describe(record, task.address);
    }
    if enabled(flags::RUNTIMES) && opaque(&record.header.flags) & flag::READABLE != 0 {
        runtimes::hand_over(record, hook);
    }
    record::send(record)
}

/// Says who a task is, or `None` for one that we are not to look at.
#[inline(always)]
pub fn identify(
    header: &mut SampleHeader,
    task: u64,
    wants_idle_task: impl FnOnce() -> bool,
) -> Option<()> {
    let leader = leader_of(task);
    let numbers = Numbers::of(leader);
    let innermost = numbers.innermost_level();
    let level = numbers.profiler_level(innermost)?;
    let pid = numbers.at(level);
    if (pid == 0 && !wants_idle_task()) || !target::is_target(task, pid) {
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

/// Empties the sample, and fills in what the kernel knows of the task's user side.
#[inline(always)]
pub fn begin(header: &mut SampleHeader, task: Task, event: u64, in_user: bool) -> Option<()> {
    (header.event, header.kernel_stack, header.user_stack) = (event, NO_STACK, NO_STACK);
    header.snapshots[0].bytes = 0;
    header.snapshots[1].bytes = 0;
    header.goroutine[0] = opaque(&0);
    header.goroutine[1] = 0;
    (header.go_labels, header.go_label_bytes, header.title[0]) = (0, 0, 0);
    header.cgroup_bytes = 0;
    header.environment.bytes = 0;
    header.runtime.base = opaque(&0);
    header.runtime.bytes = 0;
    read_program(header, task.address, in_user)?;
    arch::read_user_registers(&mut header.registers, task);
    kernel_into(&mut header.thread_pointer, task.address + offset!(task_thread_pointer));
    kernel_into(&mut header.signal_stack, task.address + offset!(task_signal_stack));
    if !arch::has_run_in_user_space(&header.registers) {
        header.flags = 0;
    }
    Some(())
}

#[inline(always)]
fn capture_stacks(record: &mut Record, hook: &impl Hook, event: u64) -> Option<()> {
    let Record { header, body, .. } = record;
    // Memory belongs to the code that touched it. The fault handler's frames are always the same.
    let is_users = event == event::MEMORY && opaque(&header.flags) & flag::USER_REGISTERS != 0;
    if !(hook.is_in_user() || is_users) {
        header.kernel_stack = stack_ids::walk(hook, body.first_chunk_mut()?, 0);
    }
    if opaque(&header.flags) & flag::USER_REGISTERS == 0 {
        return None;
    }
    if !record::has_room_for_snapshot() {
        header.flags |= flag::CROWDED;
        return None;
    }
    if !(hook.is_in_user() || enabled(flags::READ_USER_FROM_KERNEL)) {
        return None;
    }
    copy_user_stack(
        record,
        #[inline(always)]
        |frames| stack_ids::walk(hook, frames, BPF_F_USER_STACK.into()),
    )
}

/// Never loaded: a worker interprets it, on the record of a parked thread.
#[unsafe(link_section = "raw_tp")]
#[unsafe(no_mangle)]
fn parked_stack(record: &mut Record) -> u32 {
    copy_user_stack(record, |_| NO_STACK);
    copy_labels(record);
    0
}

#[inline(always)]
fn copy_user_stack(
    record: &mut Record,
    walk_frame_pointers: impl FnOnce(&mut [u64; WALKED_FRAMES]) -> StackRef,
) -> Option<()> {
    let Record { header, body, .. } = record;
    header.flags |= flag::READABLE;
    let bounds = bounds::find(header);
    if bounds.continues {
        header.user_stack =
            walk_frame_pointers(body.get_mut(sent(&header.kernel_stack)..)?.first_chunk_mut()?);
    }
    let rest = body.get_mut(sent(&header.kernel_stack) + sent(&header.user_stack)..)?;
    let rest = rest.as_mut_ptr().cast::<u8>();
    // Unwind tables leave saved registers below the stack pointer while an epilogue runs.
    let start = arch::stack_pointer(&header.registers).wrapping_sub(RED_ZONE_BYTES);
    let [first, second] = &mut header.snapshots;
    // SAFETY: after two whole stacks, the body has room for both snapshots at their largest.
    unsafe {
        snapshot::copy::<DEEP_SNAPSHOT_PAGES>(first, &mut *rest.cast(), [start, bounds.end])?;
        let rest = rest.add(snapshot::bytes(first, DEEP_SNAPSHOT_PAGES)?);
        snapshot::copy::<SNAPSHOT_PAGES>(second, &mut *rest.cast(), bounds.earlier)
    }
}

/// With a bound that the verifier can see.
#[inline(always)]
fn stack_bytes(header: &SampleHeader) -> Option<usize> {
    let frames = sent(&header.kernel_stack) + sent(&header.user_stack);
    let [first, second] = &header.snapshots;
    let first = snapshot::bytes(first, DEEP_SNAPSHOT_PAGES)?;
    Some(frames * 8 + first + snapshot::bytes(second, SNAPSHOT_PAGES)?)
}

/// What can differ from one sample of a process to the next.
#[inline(always)]
fn copy_labels(record: &mut Record) -> Option<()> {
    let Record { work, header, body } = record;
    user_text(&mut header.title, header.command_line);
    let text = body.as_mut_ptr().cast::<u8>().wrapping_add(stack_bytes(header)?);
    // SAFETY: after the stacks at their largest, the body has room for the labels. The scratch words
    // are free until a runtime's program begins.
    unsafe { go_labels::copy(header, &mut *work.scratch.as_mut_ptr().cast(), &mut *text.cast()) }
}

#[inline(always)]
fn describe(record: &mut Record, task: u64) -> Option<()> {
    let Record { header, body, .. } = record;
    let labels =
        Some(opaque(&header.go_label_bytes) as usize).filter(|&it| it <= GO_LABEL_BYTES)?;
    let rest = body.as_mut_ptr().cast::<u8>().wrapping_add(stack_bytes(header)? + labels);
    // SAFETY: after the stacks and the labels at their largest, the body has room for both parts.
    description::write_cgroups(header, unsafe { &mut *rest.cast() });
    let written =
        Some(opaque(&header.cgroup_bytes) as usize).filter(|&bytes| bytes <= CGROUP_TEXT_BYTES)?;
    if opaque(&header.flags) & flag::READABLE == 0 {
        return None;
    }
    let range = kernel(kernel::<u64>(task + offset!(task_mm)) + offset!(mm_env_start));
    // SAFETY: as above.
    snapshot::copy::<ENVIRONMENT_PAGES>(
        &mut header.environment,
        unsafe { &mut *rest.add(written).cast() },
        range,
    )
}

/// Says which program the task runs, or `None` if its user registers belong to no program.
#[inline(always)]
fn read_program(header: &mut SampleHeader, task: u64, in_user: bool) -> Option<()> {
    header.flags = 0;
    header.start_stack = 0;
    // Two plain zeros would become a call to `memset`.
    header.end_code = opaque(&0);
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
    kernel_into(&mut header.start_stack, mm + offset!(mm_start_stack));
    kernel_into(&mut header.end_code, mm + offset!(mm_end_code));
    kernel_into(&mut header.command_line, mm + offset!(mm_arg_start));
    header.flags = flag::USER_REGISTERS;
    Some(())
}
