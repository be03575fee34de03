//! Sends a target's command line and environment at its exec, before it can overwrite them.

use aya_ebpf::bindings::{BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::bpf_ktime_get_ns;
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::{COMMAND_LINE_BYTES, ENVIRONMENT_BYTES, LaunchHeader, launch_part};

use super::identity::visible_pid;
use super::memory::{kernel, opaque, read_user};
use super::record::{self, SAMPLES};
use super::settings::offset;
use super::target;

#[repr(C)]
struct Launch<const BYTES: usize> {
    header: LaunchHeader,
    text: [u8; BYTES],
}

#[raw_tracepoint(tracepoint = "sched_process_exec")]
pub fn nsprof_exec(context: RawTracePointContext) -> u32 {
    let task: u64 = context.arg(0);
    if let Some(pid) = visible_pid(task)
        && target::is_target(task, pid)
        && record::is_half_empty()
    {
        let mm: u64 = kernel(task + offset!(task_mm));
        let (arguments, environment) = (offset!(mm_arg_start), offset!(mm_env_start));
        send::<COMMAND_LINE_BYTES>(launch_part::ARGUMENTS, pid, kernel(mm + arguments));
        send::<ENVIRONMENT_BYTES>(launch_part::ENVIRONMENT, pid, kernel(mm + environment));
    }
    0
}

/// Straight into the ring, since this hook may be preempted and so has no record of its own. Room
/// there is reserved in fixed sizes.
#[inline(always)]
fn send<const MOST: usize>(part: u64, pid: u32, [start, end]: [u64; 2]) {
    // SAFETY: the helper takes no arguments.
    let header = LaunchHeader { part, time: unsafe { bpf_ktime_get_ns() }, pid, bytes: 0 };
    match end.wrapping_sub(start) {
        bytes @ ..=512 => send_in::<512>(header, start, bytes),
        bytes @ ..=4096 => send_in::<4096>(header, start, bytes),
        bytes @ ..=16384 => send_in::<16384>(header, start, bytes),
        bytes => send_in::<MOST>(header, start, bytes),
    }
}

#[inline(always)]
fn send_in<const BYTES: usize>(header: LaunchHeader, start: u64, bytes: u64) {
    let Some(mut entry) = SAMPLES.reserve::<Launch<BYTES>>(0) else { return };
    let (launch, bytes) = (entry.as_mut_ptr(), opaque(&bytes).min(BYTES as u64));
    // SAFETY: the entry is ours, and has room for that many bytes.
    let is_read = unsafe {
        (&raw mut (*launch).header).write(LaunchHeader { bytes: bytes as u32, ..header });
        read_user((&raw mut (*launch).text).cast(), bytes, start)
    };
    // An agent may not be listening for the kernel's own record of the exec.
    let is_last = header.part == launch_part::ENVIRONMENT;
    let wake = if is_last { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP }.into();
    if is_read { entry.submit(wake) } else { entry.discard(wake) }
}
