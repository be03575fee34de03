//! What is known of each target thread's waits.

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use profiler_common::{Notice, Wait, notice, setting as flags, wait_state};

use super::super::thinning::Stratum;
use crate::bpf::memory::{kernel, opaque};
use crate::bpf::record;
use crate::bpf::settings::{enabled, offset, setting};

const TASK_UNINTERRUPTIBLE: u32 = 0x2;
const TASK_DEAD: u32 = 0x80;
/// With `TASK_UNINTERRUPTIBLE`, a kernel thread that waits for work.
const TASK_NOLOAD: u32 = 0x400;

/// With fewer, whether a thread had samples says too much about its balance, which would bias it.
const SAMPLES_TO_BALANCE: u64 = 4;
/// In nanoseconds. Less stolen time than this is not worth a row of its own yet.
const LEAST_STOLEN: u64 = 1_000_000;

#[repr(C)]
pub struct Thread {
    /// When its wait began, or 0 while it runs.
    pub since: u64,
    /// The beginning of the last wait that the task iterator reported.
    pub seen_parked: u64,
    /// As in [`Wait`].
    pub creators_stack: u64,
    /// The scheduler's sum of its waits for a CPU, at `since`.
    run_delay: u64,
    stratum: Stratum,
    /// The length of its short waits less the weights of their samples, and how many samples those are.
    balance: i64,
    short_samples: u64,
    /// Its time on a CPU, in how many runs, and how many ticks sampled it.
    ran: u64,
    runs: u64,
    ticks: u64,
    /// What a hypervisor took out of those runs. It is not in `ran`.
    stolen: u64,
    tid: u32,
    state: u32,
}

/// By the address of the task.
#[map]
static THREADS: HashMap<u64, Thread> = HashMap::with_max_entries(1, 0);

/// One of [`wait_state`], or `None` for a task that will never run again.
#[inline(always)]
pub fn state(task: u64) -> Option<u32> {
    match kernel::<u32>(task + offset!(task_state)) {
        0 => Some(wait_state::RUNNABLE),
        state if state & TASK_DEAD != 0 => None,
        state if state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD) == TASK_UNINTERRUPTIBLE => {
            Some(wait_state::UNINTERRUPTIBLE)
        }
        _ => Some(wait_state::SLEEPING),
    }
}

#[inline(always)]
pub fn forget(task: u64) -> Option<()> {
    Thread::find(task)?.settle();
    THREADS.remove(task).ok()
}

impl Thread {
    #[inline(always)]
    pub fn find(task: u64) -> Option<&'static mut Self> {
        // SAFETY: a thread is on one CPU at a time, and any words are a valid `Thread`.
        THREADS.get_ptr_mut(task).map(|thread| unsafe { &mut *thread })
    }

    #[inline(always)]
    pub fn add(task: u64, tid: u32) -> Option<&'static mut Self> {
        // Plain zeros side by side would become a call to `memset`.
        let zero = || opaque(&0u64);
        let thread = Self {
            since: zero(),
            seen_parked: zero(),
            creators_stack: zero(),
            run_delay: zero(),
            stratum: Stratum::new(),
            balance: zero() as i64,
            short_samples: zero(),
            ran: zero(),
            runs: zero(),
            ticks: zero(),
            stolen: zero(),
            tid,
            state: 0,
        };
        THREADS.insert(task, &thread, BPF_NOEXIST.into()).ok();
        Self::find(task).or_else(|| {
            record::counters()?.unfollowed += 1;
            None
        })
    }

    #[inline(always)]
    pub fn begin_wait(&mut self, task: u64, state: u32, now: u64) {
        (self.run_delay, self.state) = (kernel(task + offset!(task_run_delay)), state);
        (self.since, self.creators_stack) = (now, 0);
    }

    #[inline(always)]
    pub fn describe_wait(&self, wait: &mut Wait, task: u64) {
        (wait.state, wait.creators_stack) = (self.state, self.creators_stack);
        wait.runnable = kernel::<u64>(task + offset!(task_run_delay)).wrapping_sub(self.run_delay);
    }

    #[inline(always)]
    pub fn weigh_short_wait(&mut self, length: u64, exponent: u64) -> u64 {
        let weight = self.stratum.weigh(length, exponent);
        self.balance += length as i64 - weight as i64;
        self.short_samples += u64::from(weight != 0);
        weight
    }

    #[inline(always)]
    pub fn count_run(&mut self, length: u64, stolen: u64, ticks: u64) {
        let stolen = stolen.min(length);
        let length = length - stolen;
        self.stolen += stolen;
        (self.ran, self.runs, self.ticks) = (self.ran + length, self.runs + 1, self.ticks + ticks);
    }

    /// Sends what makes its totals right.
    #[inline(always)]
    pub fn settle(&mut self) {
        if self.short_samples >= SAMPLES_TO_BALANCE {
            self.notify(notice::WAIT_BALANCE, self.balance);
            (self.balance, self.short_samples) = (0, opaque(&0));
        }
        if self.stolen >= LEAST_STOLEN {
            self.notify(notice::STOLEN, self.stolen as i64);
            self.stolen = 0;
        }
        // The clock's timer cannot see the time that a thread spends on setting that timer, which can be
        // most of a short run. Less than 1.5 standard deviations is taken for chance.
        let expected = self.ran.checked_div(setting!(period_ns)).unwrap_or(0);
        let missing = expected.saturating_sub(self.ticks);
        if enabled(flags::TICKS_AND_WAITS) && 4 * missing * missing > 9 * expected.min(self.runs) {
            self.notify(notice::MISSING_TICKS, missing as i64);
        }
        (self.ran, self.runs, self.ticks) = (0, opaque(&0), opaque(&0));
    }

    #[inline(always)]
    fn notify(&self, kind: u32, value: i64) {
        record::notify(&Notice { kind, id: self.tid, value, comm: [opaque(&0), opaque(&0)] });
    }
}
