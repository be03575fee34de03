//! What the kernel counts anyway, as it is read when a task exits and when a window closes.

use bytemuck::{Pod, Zeroable};

use super::SampleHeader;

/// Of the quotas above a process, so many are read, the nearest first.
pub const QUOTAS: usize = 4;

/// The first word of each reading. It stands where a sample has its event.
pub mod reading {
    pub const THREAD: u64 = 1 << 10;
    pub const PROCESS: u64 = 1 << 11;
    pub const QUOTA: u64 = 1 << 12;
}

/// A member that the kernel was built without is 0.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct VitalOffsets {
    /// The first count of resident pages, and the distance to the next.
    pub mm_pages: u32,
    pub mm_pages_stride: u32,
    pub signal_peak_pages: u32,
    pub task_group: u32,
    pub group_serial: u32,
    pub group_parent: u32,
    pub group_period: u32,
    pub group_quota: u32,
    pub group_throttled: u32,
    pub unused: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct ThreadReading {
    pub kind: u64,
    pub pid: u64,
    /// These two tell a thread from all others, which its id does not.
    pub task: u64,
    pub start_time: u64,
    /// As in `/proc/PID/schedstat`.
    pub run_delay: u64,
}

/// A cgroup whose CPU time is limited. Times are nanoseconds, as of `cpu.max` and `cpu.stat`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct QuotaReading {
    pub kind: u64,
    /// No later cgroup has the same.
    pub serial: u64,
    pub period: u64,
    pub quota: u64,
    pub throttled: u64,
}

/// The paths of the process's cgroups follow it.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct ProcessReading {
    /// Its leader, or its last thread.
    pub thread: ThreadReading,
    pub header: SampleHeader,
    /// At an exit, the most that it has had.
    pub resident_pages: u64,
    /// These two are set at an exit. The code is as `wait` gives it.
    pub exit_code: u32,
    pub is_oom_victim: u32,
    /// Both are 0 if an earlier process of the same census has the same cgroups.
    pub cgroup_bytes: u32,
    pub quota_count: u32,
    pub quotas: [QuotaReading; QUOTAS],
}
