//! Time on a CPU, sampled at each tick of that CPU's clock.

use aya_ebpf::helpers::{bpf_get_smp_processor_id, bpf_ktime_get_ns};
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use aya_log_ebpf::debug;
use profiler_common::{event, setting as flags};

use crate::bpf::identity::Task;
use crate::bpf::settings::{enabled, setting};
use crate::bpf::{arch, record, sample};

/// Always returns 0, which tells perf that there is nothing for it to record.
#[perf_event]
pub fn nsprof_sample(context: PerfEventContext) -> u32 {
    tick(&context);
    0
}

#[inline(always)]
fn tick(context: &PerfEventContext) -> Option<()> {
    // SAFETY: these helpers take no arguments.
    let (cpu, now) = unsafe { (bpf_get_smp_processor_id(), bpf_ktime_get_ns()) };
    let counters = record::counters()?;
    let last_tick = core::mem::replace(&mut counters.last_tick, now);
    if last_tick == 0 {
        debug!(context, "first sample on CPU {}", cpu);
    }

    let (record, task) = (record::of(context)?, Task::current());
    let is_softirq = || arch::interrupted_softirq(context, task.address);
    sample::identify(&mut record.header, task.address, is_softirq)?;
    if enabled(flags::TICKS_AND_WAITS) {
        super::wait::count_tick();
    }
    let period = setting!(period_ns);
    if last_tick != 0 && now - last_tick >= 2 * period {
        counters.skipped += (now - last_tick).checked_div(period)? - 1;
    }

    (record.header.weight, record.header.time) = (period, now);
    sample::take(record, context, task, event::CPU)
}
