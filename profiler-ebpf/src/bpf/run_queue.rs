//! What the scheduler knows of the time that a hypervisor steals from this CPU.

use profiler_common::setting as flags;

use super::memory::kernel;
use super::settings::{enabled, offset};

#[derive(Clone, Copy)]
pub struct RunQueue(u64);

impl RunQueue {
    /// Of the CPU that a task runs on. `None` on a kernel that does not count stolen time.
    #[inline(always)]
    pub fn of(task: u64) -> Option<Self> {
        if !enabled(flags::STOLEN_TIME) {
            return None;
        }
        let fair_queue: u64 = kernel(task + offset!(steal.task_fair_queue));
        Some(Self(kernel(fair_queue + offset!(steal.fair_queue_run_queue))))
    }

    /// Nanoseconds since the machine started, as of [`Self::clock`].
    #[inline(always)]
    pub fn stolen(self) -> u64 {
        kernel(self.0 + offset!(steal.queue_stolen))
    }

    /// It is brought up to date at each switch and each jiffy.
    #[inline(always)]
    pub fn clock(self) -> u64 {
        kernel(self.0 + offset!(steal.queue_clock))
    }

    #[inline(always)]
    pub fn idle_task(self) -> u64 {
        kernel(self.0 + offset!(steal.queue_idle_task))
    }
}
