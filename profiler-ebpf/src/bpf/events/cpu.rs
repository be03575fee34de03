//! Time on a CPU, sampled at each tick of that CPU's clock.

use aya_ebpf::helpers::{bpf_get_current_task, bpf_get_smp_processor_id, bpf_ktime_get_ns};
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use aya_log_ebpf::debug;
use profiler_common::event;

use crate::bpf::memory::own_entry;
use crate::bpf::record::{COUNTERS, RECORDS};
use crate::bpf::sample;
use crate::bpf::settings::setting;

/// Always returns 0, which tells perf that there is nothing for it to record.
#[perf_event]
pub fn nsprof_sample(context: PerfEventContext) -> u32 {
    tick(&context);
    0
}

#[inline(always)]
fn tick(context: &PerfEventContext) -> Option<()> {
    // SAFETY: these helpers take no arguments.
    let (cpu, task, now) =
        unsafe { (bpf_get_smp_processor_id(), bpf_get_current_task(), bpf_ktime_get_ns()) };
    let counters = own_entry(&COUNTERS, cpu)?;
    let last_tick = core::mem::replace(&mut counters.last_tick, now);
    if last_tick == 0 {
        debug!(context, "first sample on CPU {}", cpu);
    }

    let workspace = counters.workspace as u32;
    let record = own_entry(&RECORDS, workspace)?;
    sample::identify(&mut record.header, context, task)?;
    let period = setting!(period_ns);
    if last_tick != 0 && now - last_tick >= 2 * period {
        counters.skipped += (now - last_tick).checked_div(period)? - 1;
    }

    (record.header.event, record.header.weight, record.header.time) = (event::CPU, period, now);
    sample::take(record, context, task, (cpu, workspace))
}
