//! Who a task is, as the profiler's PID namespace sees it.
//!
//! `bpf_get_ns_current_pid_tgid` does not serve: it misses tasks in child namespaces.

use aya_ebpf::bindings::task_struct;
use aya_ebpf::helpers::bpf_get_current_task;

use super::memory::kernel;
use super::settings::{offset, setting};

/// PID namespaces nest at most 32 deep (`MAX_PID_NS_LEVEL`).
const LEVELS: u32 = 33;

#[derive(Clone, Copy)]
pub struct Task {
    pub address: u64,
    /// For a task other than the current one: the pointer as the verifier knows it.
    pub typed: Option<*mut task_struct>,
}

impl Task {
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helper takes no arguments.
        Self { address: unsafe { bpf_get_current_task() }, typed: None }
    }
}

/// A `struct pid`: one number for each namespace from the root down to the task's own.
#[derive(Clone, Copy)]
pub struct Numbers(u64);

impl Numbers {
    #[inline(always)]
    pub fn of(task: u64) -> Self {
        Self(kernel(task + offset!(task_thread_pid)))
    }

    #[inline(always)]
    pub fn innermost_level(self) -> u32 {
        kernel(self.0 + offset!(pid_level))
    }

    #[inline(always)]
    pub fn at(self, level: u32) -> u32 {
        kernel(self.entry(level))
    }

    /// The level of the profiler's namespace, if the task is in or below it.
    #[inline(always)]
    pub fn profiler_level(self, innermost: u32) -> Option<u32> {
        for level in 0..LEVELS {
            let namespace: u64 = kernel(self.entry(level) + offset!(upid_ns));
            if kernel::<u32>(namespace + offset!(pid_ns_inode)) == setting!(pid_ns_inode) {
                // Through a helper, so that the verifier checks what follows once, not per level.
                return Some(kernel(&raw const level as u64));
            }
            if level >= innermost {
                break;
            }
        }
        None
    }

    #[inline(always)]
    fn entry(self, level: u32) -> u64 {
        self.0 + offset!(pid_numbers) + u64::from(level) * offset!(upid_size)
    }
}

#[inline(always)]
pub fn leader_of(task: u64) -> u64 {
    kernel(task + offset!(task_group_leader))
}

/// The tgid of `task` in the profiler's namespace.
#[inline(always)]
pub fn visible_pid(task: u64) -> Option<u32> {
    let numbers = Numbers::of(leader_of(task));
    Some(numbers.at(numbers.profiler_level(numbers.innermost_level())?))
}
