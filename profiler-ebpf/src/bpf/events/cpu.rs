//! Time on a CPU, sampled at each tick of that CPU's clock.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::{bpf_get_smp_processor_id, bpf_ktime_get_ns};
use aya_ebpf::macros::{map, perf_event};
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::PerfEventContext;
use aya_log_ebpf::debug;
use profiler_common::steal::{self, Ledger, Verdict};
use profiler_common::{Scheduled, setting as flags, tag};

use crate::bpf::hooks::{Hook, Tick};
use crate::bpf::identity::Task;
use crate::bpf::memory::{kernel, opaque};
use crate::bpf::run_queue::RunQueue;
use crate::bpf::settings::{enabled, offset, setting};
use crate::bpf::{arch, record, sample};

#[map]
static LEDGERS: PerCpuArray<Ledger> = PerCpuArray::with_max_entries(1, 0);

/// Always returns 0, which tells perf that there is nothing for it to record.
#[perf_event]
#[inline(always)]
pub fn nsprof_sample(context: PerfEventContext) -> u32 {
    tick(&Tick(context.as_ptr()));
    0
}

#[inline(always)]
fn tick(context: &Tick) -> Option<()> {
    // SAFETY: these helpers take no arguments.
    let (cpu, now) = unsafe { (bpf_get_smp_processor_id(), bpf_ktime_get_ns()) };
    let counters = record::counters()?;
    let last_tick = core::mem::replace(&mut counters.last_tick, now);
    if last_tick == 0 {
        debug!(context, "first sample on CPU {}", cpu);
    }

    let (record, task) = (record::of(context)?, Task::current());
    let period = setting!(period_ns);
    let gap = if last_tick == 0 { 0 } else { now - last_tick };
    let skipped = gap.checked_div(period)?.saturating_sub(1);
    let verdict = judge(context, task.address, now);
    let verdict = verdict.unwrap_or(Verdict { is_stolen: false, stolen: 0, skipped });
    // Through a helper, so that the verifier checks what follows once, not for each kind of verdict.
    let words = [verdict.is_stolen.into(), verdict.stolen, verdict.skipped].map(|it| opaque(&it));
    let [is_stolen, stolen, skipped]: [u64; 3] = kernel(words.as_ptr() as u64);

    let is_softirq = || arch::interrupted_softirq(context.0, task.address);
    sample::identify(&mut record.sample.header, task.address, is_softirq)?;
    counters.skipped += skipped;
    counters.stolen += stolen;
    if is_stolen != 0 {
        return None;
    }
    if enabled(flags::TICKS_AND_WAITS) {
        super::wait::count_tick();
    }

    (record.sample.header.weight, record.sample.header.time) = (period, now);
    sample::begin(&mut record.sample, task, Tick::EVENT, context.is_in_user());
    let scheduled = record.sample.add::<Scheduled>(tag::SCHEDULED)?;
    scheduled.sleeps = kernel(task.address + offset!(task_sleeps));
    scheduled.awake = kernel(task.address + offset!(task_time_on_cpu));
    if offset!(task_run_delay) != 0 {
        scheduled.awake += kernel::<u64>(task.address + offset!(task_run_delay));
    }
    sample::finish(record, context, task)
}

/// `None` where no time is stolen. It has to see every tick, whoever is running.
#[inline(always)]
fn judge(context: &Tick, task: u64, now: u64) -> Option<Verdict> {
    let queue = RunQueue::of(task)?;
    // The clock first: another CPU may be updating both, and the sum must be no older than it.
    let clock = queue.clock();
    let stolen = Some(queue.stolen()).filter(|&stolen| stolen != 0)?;
    let idle = queue.idle_task();
    let event: u64 = kernel(context.as_ptr() as u64 + offset!(steal.context_event));
    let tick = steal::Tick {
        // The timer is moved on only after this program.
        due: kernel(event + offset!(steal.event_due)),
        now,
        stolen,
        clock,
        wakings: kernel(idle + offset!(steal.task_preemptions)),
        is_idle: task == idle,
    };
    // SAFETY: the entry is this CPU's, and this program does not nest.
    unsafe { &mut *LEDGERS.get_ptr_mut(0)? }.judge(&tick, setting!(period_ns))
}
