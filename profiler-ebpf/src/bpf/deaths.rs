//! Says when a signal ends a target, and whether the OOM killer sent it.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::{Notice, notice};

use super::identity::{leader_of, visible_pid};
use super::memory::kernel;
use super::settings::offset;
use super::{record, target};

const SIGKILL: u32 = 9;

#[raw_tracepoint(tracepoint = "sched_process_exit")]
pub fn nsprof_exit(context: RawTracePointContext) -> u32 {
    let task: u64 = context.arg(0);
    let group: u64 = kernel(task + offset!(task_signal));
    let signal = kernel::<u32>(group + offset!(signal_exit_code)) & 0x7f;
    if signal != 0
        && kernel::<u32>(group + offset!(signal_live)) == 0
        && let Some(pid) = visible_pid(task)
        && target::is_target(task, pid)
    {
        let is_victim = signal == SIGKILL && kernel::<u64>(group + offset!(signal_oom_mm)) != 0;
        record::notify(&Notice {
            kind: if is_victim { notice::KILLED_FOR_MEMORY } else { notice::KILLED },
            id: pid,
            value: signal.into(),
            comm: kernel(leader_of(task) + offset!(task_comm)),
        });
    }
    0
}
