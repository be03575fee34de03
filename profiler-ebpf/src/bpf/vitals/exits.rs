//! Sends a target's last counts as each thread exits, and says how the process ended.

use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::RawTracePointContext;

use super::Report;
use crate::bpf::memory::kernel;
use crate::bpf::record;
use crate::bpf::settings::offset;

const SIGKILL: u32 = 9;
const SIGNAL_BITS: u32 = 0x7f;

/// A kernel that lets this hook be preempted does not run it twice on one CPU.
#[map]
static EXITS: PerCpuArray<Report> = PerCpuArray::with_max_entries(1, 0);

#[raw_tracepoint(tracepoint = "sched_process_exit")]
pub fn nsprof_exit(context: RawTracePointContext) -> u32 {
    if send(context.arg(0)) == Some(false)
        && let Some(counters) = record::counters()
    {
        counters.unreported_exits += 1;
    }
    0
}

/// Says whether a target's reading was sent. Only a fatal signal may use the end of the ring.
#[inline(always)]
fn send(task: u64) -> Option<bool> {
    // SAFETY: see the map.
    let report = unsafe { &mut *EXITS.get_ptr_mut(0)? };
    report.begin(task)?;
    let group: u64 = kernel(task + offset!(task_signal));
    if kernel::<u32>(group + offset!(signal_live)) != 0 {
        return Some(record::has_room_for_snapshot() && record::notify(&report.process.thread));
    }
    report.widen(task, true);
    let process = &mut report.process;
    process.resident_pages = match offset!(vitals.signal_peak_pages) {
        0 => 0,
        member => kernel(group + member),
    };
    process.exit_code = kernel(group + offset!(signal_exit_code));
    let signal = process.exit_code & SIGNAL_BITS;
    process.is_oom_victim =
        (signal == SIGKILL && kernel::<u64>(group + offset!(signal_oom_mm)) != 0).into();
    Some((signal != 0 || record::has_room_for_snapshot()) && record::notify(report.process_bytes()))
}
