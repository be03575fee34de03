//! The limits on a task's CPU time, from the scheduler's own groups.
//!
//! They are the same under cgroup v1 and v2, and a profiler in a container may not see their files.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::{ProcessReading, QUOTAS, QuotaReading, reading};

use crate::bpf::identity::visible_pid;
use crate::bpf::memory::{kernel, opaque};
use crate::bpf::settings::offset;
use crate::bpf::{record, target};

/// From a task's group towards the root.
const LEVELS: usize = 16;
/// `RUNTIME_INF`.
const UNLIMITED: u64 = u64::MAX;

/// 0 on a kernel without quotas.
#[inline(always)]
fn group_of(task: u64) -> u64 {
    match offset!(vitals.task_group) {
        0 => 0,
        member => kernel(task + member),
    }
}

/// The two groups with a quota that are nearest to a task, as a container's and its pod's are.
#[repr(C)]
pub struct Quotas {
    own_group: u64,
    /// 0 where there is none.
    limited: [u64; 2],
}

impl Quotas {
    #[inline(always)]
    pub fn find(&mut self, task: u64) {
        let mut group = group_of(task);
        (self.own_group, self.limited[0], self.limited[1]) = (group, opaque(&0), opaque(&0));
        for _ in 0..LEVELS {
            if opaque(&group) == 0 || opaque(&self.limited[1]) != 0 {
                break;
            }
            if kernel::<u64>(group + offset!(vitals.group_quota)) != UNLIMITED {
                (self.limited[1], self.limited[0]) = (opaque(&self.limited[0]), group);
            }
            group = kernel(group + offset!(vitals.group_parent));
        }
    }

    /// Whether the task is still in those groups.
    #[inline(always)]
    pub fn are_of(&self, task: u64) -> bool {
        self.own_group == group_of(task)
    }

    /// Nanoseconds, on all CPUs together. The kernel adds each stretch as it ends.
    #[inline(always)]
    pub fn throttled(&self) -> u64 {
        if self.limited[0] == 0 {
            return 0;
        }
        let of = |group: u64| kernel::<u64>(group + offset!(vitals.group_throttled));
        of(self.limited[0]).wrapping_add(of(self.limited[1]))
    }
}

/// `None` unless the group has a quota.
#[inline(always)]
fn read(group: u64) -> Option<QuotaReading> {
    let quota = kernel(group + offset!(vitals.group_quota));
    if quota == UNLIMITED {
        return None;
    }
    Some(QuotaReading {
        kind: reading::QUOTA,
        serial: kernel(group + offset!(vitals.group_serial)),
        period: kernel(group + offset!(vitals.group_period)),
        quota,
        throttled: kernel(group + offset!(vitals.group_throttled)),
    })
}

#[inline(always)]
pub(super) fn add_all(process: &mut ProcessReading, task: u64) {
    let mut group = group_of(task);
    for _ in 0..LEVELS {
        let count = opaque(&process.quota_count) as usize;
        if group == 0 || count >= QUOTAS {
            break;
        }
        if let Some(quota) = read(group) {
            process.quotas[count] = quota;
            process.quota_count = opaque(&process.quota_count) + 1;
        }
        group = kernel(group + offset!(vitals.group_parent));
    }
}

/// A cgroup's throttling counts from its first reading, which must not wait for a census.
#[raw_tracepoint(tracepoint = "sched_process_exec")]
pub fn nsprof_quotas(context: RawTracePointContext) -> u32 {
    let task: u64 = context.arg(0);
    if visible_pid(task).is_some_and(|pid| target::is_target(task, pid)) && record::is_half_empty()
    {
        send_all(task);
    }
    0
}

#[inline(always)]
fn send_all(task: u64) {
    let mut group = group_of(task);
    for _ in 0..LEVELS {
        if group == 0 {
            break;
        }
        if let Some(quota) = read(group) {
            record::notify(&quota);
        }
        group = kernel(group + offset!(vitals.group_parent));
    }
}
