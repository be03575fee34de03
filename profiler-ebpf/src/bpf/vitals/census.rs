//! Lists every live target thread with its counts. User space runs it as a window closes.

use aya_ebpf::bindings::{seq_file, task_struct};
use aya_ebpf::helpers::generated::bpf_seq_write;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::ThreadReading;

use super::Report;
use crate::bpf::identity::leader_of;
use crate::bpf::memory::{kernel, opaque, own_entry};
use crate::bpf::settings::offset;

/// `PF_EXITING`: the hook on exits reads such a task.
const EXITING: u32 = 4;
const SLOT_BITS: u32 = 10;

/// Only one census runs at a time.
#[map]
static CENSUS: Array<Report> = Array::with_max_entries(1, 0);

/// Sets of cgroups, each with the census that last described it. Their paths cost more than all else.
#[map]
static LISTED_SETS: Array<[u64; 2]> = Array::with_max_entries(1 << SLOT_BITS, 0);

/// `bpf_iter__task`.
#[repr(C)]
struct Context {
    meta: *const Meta,
    task: *mut task_struct,
}

#[repr(C)]
struct Meta {
    output: *mut seq_file,
    session: u64,
}

#[unsafe(link_section = "iter/task")]
#[unsafe(no_mangle)]
fn nsprof_census(context: &Context) -> u32 {
    let typed = opaque(&context.task);
    if !typed.is_null() {
        // SAFETY: the kernel always passes it.
        let meta = unsafe { &*context.meta };
        // Through a helper, so that the verifier takes it for a number.
        visit(kernel(&raw const typed as u64), opaque(&meta.output), opaque(&meta.session));
    }
    0
}

#[inline(always)]
fn visit(task: u64, output: *mut seq_file, census: u64) -> Option<()> {
    let report = own_entry(&CENSUS, 0).filter(|_| !is_exiting(task))?;
    report.begin(task)?;
    let leader = leader_of(task);
    // Once its leader has gone, each of its other threads stands for a process.
    if task != leader && !is_exiting(leader) {
        let thread = (&raw const report.process.thread).cast();
        // SAFETY: the length is that of what is written.
        unsafe { bpf_seq_write(output, thread, size_of::<ThreadReading>() as u32) };
        return None;
    }
    let set = report.process.header.cgroup_set;
    let slot = set.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOT_BITS);
    let listed = own_entry(&LISTED_SETS, slot as u32)?;
    report.process.resident_pages = resident_pages(task);
    report.widen(task, listed[0] != set || listed[1] != census);
    let bytes = report.process_bytes();
    // The kernel visits a task again if its output did not fit.
    // SAFETY: the length is that of what is written.
    if unsafe { bpf_seq_write(output, bytes.as_ptr().cast(), bytes.len() as u32) } == 0 {
        *listed = [set, census];
    }
    Some(())
}

#[inline(always)]
fn is_exiting(task: u64) -> bool {
    kernel::<u32>(task + offset!(task_flags)) & EXITING != 0
}

/// Of files, anonymous memory and shared memory. The third count is of swap. A count can be below zero
/// until the CPUs hand in their parts.
#[inline(always)]
fn resident_pages(task: u64) -> u64 {
    let first = match offset!(vitals.mm_pages) {
        0 => return 0,
        member => kernel::<u64>(task + offset!(task_mm)) + member,
    };
    let stride = offset!(vitals.mm_pages_stride);
    let [files, anonymous]: [i64; 2] = [kernel(first), kernel(first + stride)];
    (files.max(0) + anonymous.max(0) + kernel::<i64>(first + 3 * stride).max(0)) as u64
}
