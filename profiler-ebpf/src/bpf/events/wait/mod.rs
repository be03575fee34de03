//! Time off a CPU.
//!
//! A wait is a sleep and then a wait for a CPU. The length of each is known only at its end, so the
//! wake-up decides whether the sleep is kept, and the switch to the thread whether the rest is. The
//! sample is taken a moment later, in the thread's own memory, whose stack is still as it was.
//! [`parked`] finds the waits that have not ended.

mod budget;
mod call;
mod outsiders;
mod parked;
mod threads;
mod wakers;

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::{bpf_get_current_pid_tgid, bpf_ktime_get_ns};
use aya_ebpf::macros::{kprobe, map, raw_tracepoint};
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::{ProbeContext, RawTracePointContext};
use budget::CpuBudget;
use profiler_common::{Wait, event, tag, wait_stage, wait_state};
use threads::Thread;

use crate::bpf::hooks::{Hook, Resume, ResumeProbe, WakeUp};
use crate::bpf::identity::Task;
use crate::bpf::memory::opaque;
use crate::bpf::run_queue::RunQueue;
use crate::bpf::{arch, losses, record, sample};

/// Stands for the place of every wait for a CPU.
const RUN_QUEUE: u64 = 1 << 8;

#[repr(C)]
struct Cpu {
    budget: CpuBudget,
    /// The task that the last switch that was seen gave this CPU to.
    task: u64,
    /// When the current thread got this CPU, or 0 if that is not known, and its ticks since then.
    arrived: u64,
    ticks: u64,
    /// The run queue's stolen time at `arrived`.
    stolen: u64,
    /// Of the wait that has just ended, or 0 if that is not kept. The rest is as in [`Wait`].
    weight: u64,
    weights: [u64; 2],
    since: u64,
    runnable: u64,
    stage: u32,
}

#[map]
static RESUMED: PerCpuArray<Cpu> = PerCpuArray::with_max_entries(1, 0);

#[inline(always)]
fn this_cpu() -> Option<&'static mut Cpu> {
    // SAFETY: the entry is this CPU's, and the scheduler does not nest. A wake-up uses only the budget.
    RESUMED.get_ptr_mut(0).map(|cpu| unsafe { &mut *cpu })
}

#[inline(always)]
fn now() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_ktime_get_ns() }
}

#[raw_tracepoint(tracepoint = "sched_switch")]
pub fn nsprof_switch(context: RawTracePointContext) -> u32 {
    let Some(cpu) = this_cpu() else { return 0 };
    let (is_preempted, task) = (context.arg::<u64>(0) as u8 != 0, context.arg(1));
    // As a plain number: older verifiers refuse to load the unset half of a `None` from the stack.
    let left_at = opaque(&leave(cpu, task, is_preempted).unwrap_or(0));
    hand_over(cpu, context.arg(2), left_at);
    0
}

#[inline(always)]
fn hand_over(cpu: &mut Cpu, task: u64, time: u64) {
    cpu.task = task;
    (cpu.arrived, cpu.ticks) = (arrive(cpu, task, time).unwrap_or(0), 0);
}

/// A new thread waits for a CPU before it has ever left one. This runs in its creator.
#[raw_tracepoint(tracepoint = "sched_wakeup_new")]
pub fn nsprof_born(context: RawTracePointContext) -> u32 {
    let task = context.arg(0);
    if let Some(tid) = outsiders::target_tid(task, 0)
        && let Some(thread) = Thread::add(task, tid)
    {
        thread.begin_wait(task, wait_state::RUNNABLE, now());
        thread.creators_stack = arch::user_stack_pointer(Task::current());
    }
    0
}

/// This runs in whatever ends a sleep: another task, or an interrupt.
#[raw_tracepoint(tracepoint = "sched_waking")]
#[inline(always)]
pub fn nsprof_waking(context: RawTracePointContext) -> u32 {
    wake(&WakeUp(context.as_ptr()), context.arg(0));
    0
}

/// For a sample of the current thread by the CPU's clock.
#[inline(always)]
pub fn count_tick() {
    if let Some(cpu) = this_cpu() {
        cpu.ticks += 1;
    }
}

/// This and [`arrive`] return the time, which is read only for a target.
#[inline(always)]
fn leave(cpu: &Cpu, task: u64, is_preempted: bool) -> Option<u64> {
    // The idle task's are 0.
    let ids = bpf_get_current_pid_tgid();
    if ids == 0 || outsiders::is_known(task, ids) {
        return None;
    }
    let state = if is_preempted { Some(wait_state::RUNNABLE) } else { threads::state(task) };
    let thread = match Thread::find(task) {
        Some(thread) => thread,
        None if state.is_none() => return None,
        None => Thread::add(task, outsiders::target_tid(task, ids)?)?,
    };
    let now = now();
    if cpu.arrived != 0 {
        thread.count_run(now - cpu.arrived, stolen(task).wrapping_sub(cpu.stolen), cpu.ticks);
    }
    let Some(state) = state else { return threads::forget(task).and(None) };
    thread.find_registers(Task::current());
    thread.begin_wait(task, state, now);
    Some(now)
}

#[inline(always)]
fn stolen(task: u64) -> u64 {
    RunQueue::of(task).map_or(0, RunQueue::stolen)
}

#[inline(always)]
fn wake(hook: &WakeUp, task: u64) -> Option<()> {
    let thread = Thread::find(task)?;
    let since = opaque(&thread.since);
    if since == 0 || thread.state == wait_state::RUNNABLE || thread.woken != 0 {
        return None;
    }
    let now = now();
    thread.wake(now);
    let length = now.saturating_sub(since);
    this_cpu()?.budget.choose(thread, (length, now), |it| it.note_place(task))?;
    thread.usual_threshold = opaque(&thread.choice.threshold);
    // User space may have been told of its first part already.
    if thread.seen_parked == since {
        thread.choice.keep_whole(length);
    }
    if opaque(&thread.choice.weight) == 0 {
        return None;
    }
    wakers::sample(hook, thread, now)
}

#[inline(always)]
fn arrive(cpu: &mut Cpu, task: u64, time: u64) -> Option<u64> {
    // The kernel skips a kprobe while another program or a map syscall runs.
    if cpu.weight != 0 {
        losses::count_for_nobody(event::WAIT, core::mem::take(&mut cpu.weight));
    }
    let thread = Thread::find(task)?;
    let since = core::mem::take(&mut thread.since);
    if since == 0 {
        return None;
    }
    let now = if time == 0 { now() } else { time };
    let length = now.saturating_sub(since);
    // A wake-up can come on the way to the switch, or be hidden from us. User space then splits the wait.
    let runnable = opaque(&now.saturating_sub(opaque(&thread.woken).max(since)));
    (cpu.since, cpu.runnable, cpu.stolen) = (since, runnable, stolen(task));
    (cpu.weights[0], cpu.weights[1]) = (opaque(&thread.choice.weight), opaque(&runnable));
    if thread.seen_parked == since {
        cpu.weights[0] = length - runnable;
        thread.choice.keep_whole(length);
    } else if opaque(&cpu.weights[0]) == 0 {
        cpu.budget.choose(thread, (runnable, now), |_| RUN_QUEUE)?;
        cpu.weights[1] = opaque(&thread.choice.weight);
    }
    cpu.weight = opaque(&cpu.weights[0]) + opaque(&cpu.weights[1]);
    cpu.stage = match opaque(&thread.choice.is_coarse) {
        0 if opaque(&cpu.weight) == length => wait_stage::WHOLE,
        0 => wait_stage::SHORT,
        _ => wait_stage::COARSE,
    };
    thread.count_wait(length, opaque(&cpu.weight));
    Some(now)
}

/// From Linux 6.16.
#[raw_tracepoint(tracepoint = "sched_exit_tp")]
#[inline(always)]
pub fn nsprof_resume(context: RawTracePointContext) -> u32 {
    // Some kernels run no program while certain tasks are current, so a switch from one goes unseen.
    let task = Task::current().address;
    if let Some(cpu) = this_cpu().filter(|cpu| cpu.task != task) {
        hand_over(cpu, task, 0);
    }
    resume(&Resume(context.as_ptr()));
    0
}

/// On `finish_task_switch`.
#[kprobe]
#[inline(always)]
pub fn nsprof_finish(context: ProbeContext) -> u32 {
    resume(&ResumeProbe(context.as_ptr()));
    0
}

#[inline(always)]
fn resume(hook: &impl Hook) -> Option<()> {
    let cpu = this_cpu().filter(|cpu| cpu.weight != 0)?;
    let (record, task) = (record::of(hook)?, Task::current());
    let sample = &mut record.sample;
    (sample.header.weight, sample.header.time) = (core::mem::take(&mut cpu.weight), cpu.arrived);
    let thread = Thread::find(task.address)?;
    if sample::identify(&mut sample.header, task.address, || false).is_none() {
        return threads::forget(task.address);
    }
    sample::begin(sample, task, event::WAIT, false);
    let wait = sample.add::<Wait>(tag::WAIT)?;
    (wait.since, wait.runnable, wait.stage) = (cpu.since, cpu.runnable, cpu.stage);
    (wait.weights[0], wait.weights[1]) = (opaque(&cpu.weights[0]), opaque(&cpu.weights[1]));
    thread.describe_wait(wait, task.address);
    thread.look_again(task.address);
    if opaque(&thread.state) != wait_state::RUNNABLE {
        call::add(sample, task.address, thread.registers);
    }
    sample::finish(record, hook, task)
}
