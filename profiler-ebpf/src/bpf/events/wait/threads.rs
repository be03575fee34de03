//! What is known of each target thread's waits.

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap};
use profiler_common::{Notice, Wait, notice, setting as flags, wait_state};

use super::super::thinning::Stratum;
use super::budget::{Choice, SCATTER};
use crate::bpf::identity::Task;
use crate::bpf::memory::{kernel, opaque};
use crate::bpf::settings::{enabled, offset, setting};
use crate::bpf::vitals::Quotas;
use crate::bpf::{arch, record};

const TASK_UNINTERRUPTIBLE: u32 = 0x2;
const TASK_DEAD: u32 = 0x80;
const TASK_WAKING: u32 = 0x200;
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
    /// When the sleep of that wait ended, or 0.
    pub woken: u64,
    /// The beginning of the last wait that the task iterator reported.
    pub seen_parked: u64,
    /// These two are as in [`Wait`].
    pub creators_stack: u64,
    pub earlier: u64,
    /// Where its kernel stack has the user's registers, or 0 before it has run.
    pub registers: u64,
    /// A number that it shares with the other threads and forks of its program.
    pub program: u64,
    /// The last place that was read for a sleep, and the threshold that its last sleep fell short of.
    pub usual_place: u64,
    pub usual_threshold: u64,
    /// For the part of its wait that ended last.
    pub choice: Choice,
    /// The scheduler's sum of its waits for a CPU, at `since`.
    run_delay: u64,
    quotas: Quotas,
    /// How long those had been throttled when it last came to want a CPU.
    throttled: u64,
    pub stratum: Stratum,
    /// The length of its waits less the weights of their samples, and how many of those were coarse.
    balance: i64,
    short_samples: u64,
    /// Its time on a CPU, in how many runs, and how many ticks sampled it.
    ran: u64,
    runs: u64,
    ticks: u64,
    /// What a hypervisor took out of those runs. It is not in `ran`.
    stolen: u64,
    pub tid: u32,
    pub state: u32,
}

/// By the address of the task.
#[map]
static THREADS: HashMap<u64, Thread> = HashMap::with_max_entries(1, 0);

/// All zeros, to begin a new one with. The BPF stack has no room for that.
#[map]
static BLANK: Array<Thread> = Array::with_max_entries(1, 0);

/// One of [`wait_state`], or `None` for a task that will never run again.
#[inline(always)]
pub fn state(task: u64) -> Option<u32> {
    match kernel::<u32>(task + offset!(task_state)) {
        0 | TASK_WAKING => Some(wait_state::RUNNABLE),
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
        THREADS.insert(task, BLANK.get(0)?, BPF_NOEXIST.into()).ok();
        let Some(thread) = Self::find(task) else {
            record::counters()?.unfollowed += 1;
            return None;
        };
        (thread.tid, thread.stratum) = (tid, Stratum::new());
        thread.look_again(task);
        Some(thread)
    }

    /// Reads what seldom changes, and would cost too much at each switch.
    #[inline(always)]
    pub fn look_again(&mut self, task: u64) {
        self.program = kernel(kernel::<u64>(task + offset!(task_mm)) + offset!(mm_start_stack));
        self.quotas.find(task);
    }

    #[inline(always)]
    pub fn find_registers(&mut self, task: Task) {
        if self.registers == 0 {
            self.registers = arch::user_registers(task);
        }
    }

    #[inline(always)]
    pub fn begin_wait(&mut self, task: u64, state: u32, now: u64) {
        (self.state, self.woken, self.creators_stack) = (state, opaque(&0), opaque(&0));
        (self.earlier, self.choice.weight) = (opaque(&0), opaque(&0));
        (self.run_delay, self.throttled) =
            (kernel(task + offset!(task_run_delay)), self.quotas.throttled());
        // SAFETY: it is a word of a map value. It comes last, since a waker on another CPU goes by it.
        unsafe { (&raw mut self.since).write_volatile(now) };
    }

    #[inline(always)]
    pub fn wake(&mut self, now: u64) {
        (self.woken, self.throttled) = (now, self.quotas.throttled());
    }

    /// The same for the threads that sleep in one function. The thread pointer is at the top of a stack.
    #[inline(always)]
    pub fn place(&self, task: u64) -> u64 {
        let [address, stack] = [arch::IP, arch::SP].map(|at| self.registers + at as u64 * 8);
        let depth = kernel::<u64>(task + offset!(task_thread_pointer)).wrapping_sub(kernel(stack));
        (kernel::<u64>(address) ^ depth.rotate_left(32)).wrapping_mul(SCATTER)
    }

    #[inline(always)]
    pub fn note_place(&mut self, task: u64) -> u64 {
        self.usual_place = self.place(task);
        self.usual_place
    }

    #[inline(always)]
    pub fn describe_wait(&self, wait: &mut Wait, task: u64) {
        (wait.state, wait.creators_stack) = (self.state, self.creators_stack);
        (wait.earlier, wait.throttled) = (self.earlier, 0);
        wait.queued = kernel::<u64>(task + offset!(task_run_delay)).wrapping_sub(self.run_delay);
        if self.quotas.are_of(task) {
            wait.throttled = self.quotas.throttled().wrapping_sub(self.throttled);
        }
    }

    #[inline(always)]
    pub fn count_wait(&mut self, length: u64, weight: u64) {
        self.balance += length as i64 - weight as i64;
        if weight != 0 {
            self.short_samples += opaque(&self.choice.is_coarse);
        }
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
