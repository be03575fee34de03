//! What crosses the boundary between the BPF programs and user space.

mod sample;
mod vitals;

use bytemuck::{Pod, Zeroable};
pub use sample::*;
pub use vitals::*;

/// For a kernel symbol of 512 bytes, its offset and size, and its module.
pub const SYMBOL_BYTES: usize = 640;

/// Stacks that each CPU remembers having sent.
pub const STACK_SLOTS: usize = 64;
/// Deeper stacks get no id and are sent in full each time.
pub const SLOT_FRAMES: usize = 32;
/// The id of a stack that has none.
pub const NO_STACK_ID: u32 = u32::MAX;
/// Two bits for each possible PID (`PID_MAX_LIMIT`): the kernel sets the low one and user space the
/// high one. BPF on Linux 5.10 can only add atomically, so each bit has one side that sets it.
pub const MARK_WORDS: usize = 4 * 1024 * 1024 / PIDS_PER_WORD as usize;
pub const PIDS_PER_WORD: u32 = 32;
/// Waits and memory may each take this many stacks on a CPU for each period of its clock.
pub const STACKS_IN_A_PERIOD: u64 = 4;
/// Threads whose lost samples each CPU can keep apart, for each event.
pub const LOSER_SLOTS: u32 = 256;
/// Attachments: this many for each PID modulo the number of buckets.
pub const ATTACHMENT_WAYS: usize = 8;
pub const ATTACHMENT_BUCKETS: usize = 512;

/// Where the running kernel keeps what we read, in bytes from the start of each struct.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Offsets {
    pub task_flags: u32,
    pub task_stack: u32,
    pub task_mm: u32,
    pub task_group_leader: u32,
    pub task_thread_pid: u32,
    pub task_start_time: u32,
    pub task_exec_id: u32,
    pub task_comm: u32,
    pub task_cgroups: u32,
    pub task_thread_pointer: u32,
    pub task_preempt_count: u32,
    /// Where a task's kernel stack has its user registers.
    pub stack_user_registers: u32,
    /// Its size follows it.
    pub task_signal_stack: u32,
    pub task_in_execve: u32,
    /// `in_execve` is one bit of its byte.
    pub task_in_execve_mask: u32,
    pub pid_level: u32,
    pub pid_numbers: u32,
    pub upid_size: u32,
    pub upid_ns: u32,
    pub pid_ns_inode: u32,
    pub mm_end_code: u32,
    pub mm_start_stack: u32,
    pub css_set_links: u32,
    pub link_node: u32,
    pub link_cgroup: u32,
    pub cgroup_root: u32,
    pub cgroup_parent: u32,
    pub cgroup_node: u32,
    pub root_hierarchy: u32,
    pub node_id: u32,
    pub node_name: u32,
    /// The end of each follows it.
    pub mm_arg_start: u32,
    pub mm_env_start: u32,
    /// 0 on a kernel without modules.
    pub module_name: u32,
    pub task_state: u32,
    pub task_on_cpu: u32,
    pub task_sleeps: u32,
    pub task_time_on_cpu: u32,
    /// These two are 0 on a kernel without `CONFIG_SCHED_INFO`.
    pub task_arrivals: u32,
    pub task_run_delay: u32,
    pub task_signal: u32,
    pub signal_live: u32,
    pub signal_exit_code: u32,
    pub signal_oom_mm: u32,
    /// All 0 unless [`setting::STOLEN_TIME`] is set.
    pub steal: StealOffsets,
    pub vitals: VitalOffsets,
    /// All 0 unless waits are recorded.
    pub waits: WaitOffsets,
}

/// The way to what a sleeping task waits for, and to when it last ran.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct WaitOffsets {
    pub task_last_arrival: u32,
    pub task_time_before_arrival: u32,
    pub task_files: u32,
    pub files_table: u32,
    pub table_length: u32,
    pub table_entries: u32,
    pub file_inode: u32,
    pub file_socket: u32,
    pub inode_mode: u32,
    pub socket_sock: u32,
    pub sock_family: u32,
    pub sock_state: u32,
    pub sock_backlog: u32,
    pub sock_port: u32,
    pub sock_address: u32,
    /// These five are 0 on a kernel that has no namespaces, IPv6 or Unix sockets built in.
    pub sock_network: u32,
    pub sock_address6: u32,
    pub unix_address: u32,
    pub unix_peer: u32,
    pub unix_path: u32,
    /// In a `poll_wqueues`: how many entries it has, and the first one's file and link back to it.
    pub poll_count: u32,
    pub poll_file: u32,
    pub poll_owner: u32,
    pub poll_stride: u32,
}

/// The way to a CPU's run queue, and to the timer of a tick.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct StealOffsets {
    pub task_fair_queue: u32,
    pub task_preemptions: u32,
    pub fair_queue_run_queue: u32,
    pub queue_stolen: u32,
    pub queue_clock: u32,
    pub queue_idle_task: u32,
    pub context_event: u32,
    pub event_due: u32,
}

/// The flags of a page allocation that is a process's own memory: those in `mask` equal `value`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct PageFlags {
    pub mask: u32,
    pub value: u32,
}

/// Fixed before loading. The verifier drops the code that these settings rule out.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Settings {
    pub period_ns: u64,
    pub ring_bytes: u64,
    /// Bit N is set when a target cgroup is in hierarchy N modulo 64.
    pub cgroup_hierarchies: u64,
    /// The inode number of the profiler's PID namespace.
    pub pid_ns_inode: u32,
    /// Bits from [`setting`].
    pub flags: u32,
    pub page_bytes: u64,
    /// For a single page, and the two ways in which a huge one is asked for.
    pub own_pages: [PageFlags; 3],
    pub offsets: Offsets,
}

/// The bits of [`Settings::flags`].
pub mod setting {
    /// Every visible task is a target.
    pub const EVERYTHING: u32 = 1;
    /// Processes marked in the target table are targets.
    pub const MARKED_PIDS: u32 = 1 << 1;
    /// `bpf_task_pt_regs` exists (Linux 5.15).
    pub const TASK_PT_REGS: u32 = 1 << 2;
    /// User memory may be read while the interrupted code is the kernel's.
    pub const READ_USER_FROM_KERNEL: u32 = 1 << 3;
    /// Interpreters' frames are read.
    pub const RUNTIMES: u32 = 1 << 4;
    /// Both of those events are recorded.
    pub const TICKS_AND_WAITS: u32 = 1 << 5;
    /// The scheduler keeps the time that a hypervisor steals out of threads' CPU clocks.
    pub const STOLEN_TIME: u32 = 1 << 6;
}

/// A target cgroup.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct CgroupKey {
    /// As in `/proc/self/cgroup`: 0 is cgroup v2.
    pub hierarchy: u64,
    /// The inode number of its directory.
    pub id: u64,
}

/// One CPU's counts, in cache lines of their own. User space reads them through a mapping, because
/// the kernel skips our program while a map syscall runs.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Counters {
    /// By event, the number and the weight of the samples that could not be sent, and are in no [`Loser`].
    pub lost: [[u64; 2]; event::COUNT],
    /// Ticks on which the kernel did not run us, noticed while a target was running.
    pub skipped: u64,
    pub last_tick: u64,
    /// Waits of threads for which the table had no room.
    pub unfollowed: u64,
    /// By event, set by user space: which record and which stack slots the CPU works in. One event's
    /// program can interrupt another's.
    pub workspaces: [u64; event::COUNT],
    /// Nanoseconds that a hypervisor took while a target was running.
    pub stolen: u64,
    /// Samples that could not be sent, and are in a [`Loser`].
    pub lost_by_threads: u64,
    /// Loadings of kernel modules whose notice could not be sent.
    pub unreported_modules: u64,
    /// Exits of threads whose reading could not be sent.
    pub unreported_exits: u64,
    /// Set by user space when no later window could have the waits that a listing leaves out.
    pub lists_every_wait: u64,
    pub unused: [u64; 4],
}

/// A thread whose samples could not be sent. The kernel gives the slot to another thread only once
/// user space has taken all that it has counted.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Loser {
    /// These two only grow, whoever has the slot. The weight is written first.
    pub samples: u64,
    pub weight: u64,
    /// The same two as user space last took them. Only it writes these.
    pub taken: [u64; 2],
    /// As in the header of the first of those samples.
    pub event: u64,
    pub time: u64,
    pub start_time: u64,
    pub exec_id: u64,
    pub comm: [u64; 2],
    pub thread: [u64; 2],
    pub pid: u32,
    pub ns_pid: u32,
    pub tid: u32,
    pub flags: u32,
}

/// Has a runtime's walker read a process's frames. A process has one for each of its runtimes.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Attachment {
    /// An address in the process, from which the walker finds the rest.
    pub base: u64,
    pub runtime: u32,
    pub unused: u32,
    pub settings: [u64; 14],
}

pub mod event {
    pub const CPU: u64 = 0;
    pub const WAIT: u64 = 1;
    pub const MEMORY: u64 = 2;
    /// The sample of a task that ends a wait. It weighs nothing.
    pub const WAKING: u64 = 3;
    pub const COUNT: usize = 4;
}

/// A record in the ring that is no sample. Its size tells it from one.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Notice {
    /// One of [`notice`].
    pub kind: u32,
    /// A thread's.
    pub id: u32,
    pub value: i64,
    /// A module's name, in words so that emptying it needs no call.
    pub comm: [u64; 2],
}

pub mod notice {
    /// The value is by how much a thread's short waits were longer than their samples' weights.
    pub const WAIT_BALANCE: u32 = 2;
    /// The value is for how many more periods a thread ran than it was sampled.
    pub const MISSING_TICKS: u32 = 3;
    /// The value is how many nanoseconds a hypervisor took out of a thread's runs.
    pub const STOLEN: u32 = 4;
    /// A sampled page has turned out not to be growth. The value is that sample's time.
    pub const NOT_GROWTH: u32 = 5;
    /// A kernel module is about to run its first code.
    pub const MODULE_LOADED: u32 = 6;
}

/// Opens a record with one part of what a program was given at its exec.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct LaunchHeader {
    /// One of [`launch_part`]. It stands where a sample has its event.
    pub part: u64,
    pub time: u64,
    pub pid: u32,
    /// The record may be longer.
    pub bytes: u32,
}

pub mod launch_part {
    pub const ARGUMENTS: u64 = 1 << 8;
    pub const ENVIRONMENT: u64 = 1 << 9;
}

/// What the task iterator writes before the sample of a parked thread, which lacks user memory.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Parked {
    pub sample_bytes: u64,
    /// How often the thread has been given a CPU, as in `/proc/PID/schedstat`.
    pub arrivals: u64,
    pub environment: [u64; 2],
}
