//! Lists the target threads that are in the middle of a wait. User space runs it as a window closes.
//!
//! Another task's memory cannot be read from here, so a worker completes each sample.

use core::ffi::c_void;

use aya_ebpf::bindings::{seq_file, task_struct};
use aya_ebpf::helpers::generated::{bpf_get_task_stack, bpf_seq_write};
use profiler_common::{
    CGROUP_TEXT_BYTES, NO_STACK_ID, Parked, SampleHeader, StackRef, WALKED_FRAMES, event,
    wait_stage, wait_state,
};

use super::threads::{self, Thread};
use crate::bpf::identity::Task;
use crate::bpf::memory::{kernel, opaque, own_entry};
use crate::bpf::record::{RECORDS, Record, sent};
use crate::bpf::settings::offset;
use crate::bpf::{description, sample};

/// A younger wait would mostly be over before a worker got to it.
const YOUNGEST: u64 = 10_000_000;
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

/// The kernel visits a task again if its output did not fit, so this must do the same each time.
#[inline(always)]
fn visit(task: Task, output: *mut seq_file) -> Option<()> {
    let (Record { header, body, .. }, address) = (own_entry(&RECORDS, WORKSPACE)?, task.address);
    let state = threads::state(address)?;
    sample::identify(header, address, || false)?;
    // First, since whatever is read below holds only if the thread has not run since.
    let arrivals = kernel(address + offset!(task_arrivals));
    let is_running = kernel::<u8>(address + offset!(task_on_cpu)) != 0;
    header.time = super::now();
    let Some(thread) = Thread::find(address) else {
        let thread = Thread::add(address, header.tid).filter(|it| !is_running && it.since == 0)?;
        thread.begin_wait(address, state, header.time);
        return None;
    };
    thread.settle();
    let since = opaque(&thread.since);
    if is_running || since == 0 || since + YOUNGEST > header.time {
        return None;
    }
    thread.seen_parked = since;
    thread.describe_wait(&mut header.wait, address);
    let is_woken = state == wait_state::RUNNABLE;
    header.wait.stage = if is_woken { wait_stage::WOKEN } else { wait_stage::PARKED };
    (header.wait.since, header.weight) = (since, header.time - since);

    sample::begin(header, task, event::WAIT, false);
    let (frames, room) = (body.as_mut_ptr(), WALKED_FRAMES as u32 * 8);
    // SAFETY: the body has room for a whole stack.
    let bytes = unsafe { bpf_get_task_stack(task.typed?, frames.cast(), room, 0) };
    header.kernel_stack = StackRef { id: NO_STACK_ID, sent_frames: bytes.max(0) as u32 / 8 };
    // SAFETY: and for the cgroups after it.
    let text = unsafe { &mut *frames.add(sent(&header.kernel_stack)).cast() };
    description::write_cgroups(header, text);
    let text_bytes = Some(opaque(&header.cgroup_bytes) as usize);
    let bytes = size_of::<SampleHeader>()
        + sent(&header.kernel_stack) * 8
        + text_bytes.filter(|&bytes| bytes <= CGROUP_TEXT_BYTES)?;
    let environment = kernel(kernel::<u64>(address + offset!(task_mm)) + offset!(mm_env_start));
    let parked = Parked { sample_bytes: bytes as u64, arrivals, environment };
    // SAFETY: the body follows the header, and the lengths were checked.
    unsafe {
        bpf_seq_write(output, (&raw const parked).cast::<c_void>(), size_of::<Parked>() as u32);
        bpf_seq_write(output, (&raw const *header).cast::<c_void>(), bytes as u32);
    }
    Some(())
}
