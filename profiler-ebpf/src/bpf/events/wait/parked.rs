//! Lists the target threads that are in the middle of a wait. User space runs it as a window closes.
//!
//! Another task's memory cannot be read from here, so a worker completes each sample.

use core::ffi::c_void;

use aya_ebpf::bindings::{seq_file, task_struct};
use aya_ebpf::helpers::generated::{bpf_get_task_stack, bpf_seq_write};
use profiler_common::{NO_STACK_ID, Parked, WALKED_FRAMES, Wait, event, tag, wait_stage};

use super::call;
use super::threads::{self, Thread};
use crate::bpf::identity::Task;
use crate::bpf::memory::{kernel, opaque, own_entry};
use crate::bpf::record::{self, RECORDS};
use crate::bpf::settings::offset;
use crate::bpf::{description, sample};

/// A younger wait would mostly be over before a worker got to it.
const YOUNGEST: u64 = 10_000_000;
/// An older one is listed, however usual it is.
const OLDEST_USUAL: u64 = 10_000_000_000;
/// No CPU is given this workspace.
const WORKSPACE: u32 = 0;

/// `bpf_iter__task`. Its `meta` begins with the file that is being read.
#[repr(C)]
struct Context {
    meta: *const *mut seq_file,
    task: *mut task_struct,
}

#[unsafe(link_section = "iter/task")]
#[unsafe(no_mangle)]
fn nsprof_parked(context: &Context) -> u32 {
    let typed = opaque(&context.task);
    if !typed.is_null() {
        // Through a helper, so that the verifier takes it for a number.
        let task = Task { address: kernel(&raw const typed as u64), typed: Some(typed) };
        // SAFETY: the kernel always passes it.
        visit(task, unsafe { context.meta.read_volatile() });
    }
    0
}

/// By the scheduler's clock, when a task was last on a CPU.
#[inline(always)]
fn last_ran(task: u64) -> u64 {
    let ran = kernel::<u64>(task + offset!(task_time_on_cpu))
        .wrapping_sub(kernel(task + offset!(waits.task_time_before_arrival)));
    kernel::<u64>(task + offset!(waits.task_last_arrival)).wrapping_add(ran)
}

/// Whether the wait is like those that the thread has been ending without a stack. It then counts at
/// its end: to read thousands of pollers' stacks in each window would cost more than all else.
#[inline(always)]
fn is_usual(thread: &Thread, task: u64, age: u64) -> bool {
    age < thread.usual_threshold.min(OLDEST_USUAL)
        && thread.place(task) == thread.usual_place
        && record::counters().is_some_and(|it| it.lists_every_wait == 0)
}

/// The kernel visits a task again if its output did not fit, so this must do the same each time.
#[inline(always)]
fn visit(task: Task, output: *mut seq_file) -> Option<()> {
    let (sample, address) = (&mut own_entry(&RECORDS, WORKSPACE)?.sample, task.address);
    let header = &mut sample.header;
    let state = threads::state(address)?;
    sample::identify(header, address, || false)?;
    // First, since whatever is read below holds only if the thread has not run since.
    let arrivals = kernel(address + offset!(task_arrivals));
    let is_running = kernel::<u8>(address + offset!(task_on_cpu)) != 0;
    header.time = super::now();
    let Some(thread) = Thread::find(address) else {
        let thread = Thread::add(address, header.tid).filter(|it| !is_running && it.since == 0)?;
        thread.find_registers(task);
        thread.begin_wait(address, state, header.time);
        thread.earlier = last_ran(Task::current().address).saturating_sub(last_ran(address));
        return None;
    };
    thread.settle();
    let since = opaque(&thread.since);
    if is_running || since == 0 || since + YOUNGEST > header.time {
        return None;
    }
    header.weight = header.time - since;
    if thread.seen_parked != since && is_usual(thread, address, header.weight) {
        return None;
    }
    thread.seen_parked = since;
    let wakeful_since = match opaque(&thread.woken) {
        0 => header.time,
        woken => woken,
    };
    let runnable = opaque(&header.time.saturating_sub(wakeful_since));
    sample::begin(sample, task, event::WAIT, false);
    let wait = sample.add::<Wait>(tag::WAIT)?;
    thread.describe_wait(wait, address);
    (wait.since, wait.runnable, wait.stage) = (since, runnable, wait_stage::PARKED);
    call::add(sample, address, thread.registers);

    const ROOM: usize = WALKED_FRAMES * 8;
    let (bytes, contents) = sample.open(tag::KERNEL_STACK, 8 + ROOM)?;
    let (id, frames) = contents.split_first_mut()?;
    // SAFETY: there is room for a whole stack.
    let walked =
        unsafe { bpf_get_task_stack(task.typed?, frames.as_mut_ptr().cast(), ROOM as u32, 0) };
    (*id, *bytes) = (NO_STACK_ID.into(), 8 + walked.max(0) as u32);
    sample.close();
    description::add_cgroups(sample);

    let (environment, bytes) = (sample::environment(task), sample.bytes()?);
    let parked = Parked { sample_bytes: bytes.len() as u64, arrivals, environment };
    // SAFETY: each length is that of what is written.
    unsafe {
        bpf_seq_write(output, (&raw const parked).cast::<c_void>(), size_of::<Parked>() as u32);
        bpf_seq_write(output, bytes.as_ptr().cast(), bytes.len() as u32);
    }
    Some(())
}
