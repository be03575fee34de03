//! What crosses the boundary between the BPF programs and user space.

use bytemuck::{Pod, Zeroable};

/// The unit in which user memory is copied: the smallest page, whatever this kernel's is.
pub const PAGE_BYTES: usize = 4096;
/// Pages in a snapshot: 64 KiB, wherever in its page it begins.
pub const SNAPSHOT_PAGES: usize = 17;
/// Pages in the first snapshot of a stack that is still busy at that depth.
pub const DEEP_SNAPSHOT_PAGES: usize = 48;
/// How much of a process's environment is searched for its service's name.
pub const ENVIRONMENT_PAGES: usize = 16;
/// The paths of all of a task's cgroups.
pub const CGROUP_TEXT_BYTES: usize = 8192;
/// An interpreter's frames have this much at least.
pub const RUNTIME_BYTES: usize = 128 * 1024;
/// The kernel's own limit on a stack that it walks (`PERF_MAX_STACK_DEPTH`).
pub const WALKED_FRAMES: usize = 127;
/// Stacks that each CPU remembers having sent.
pub const STACK_SLOTS: usize = 64;
/// Deeper stacks get no id and are sent in full each time.
pub const SLOT_FRAMES: usize = 32;
/// The id of a stack that has none.
pub const NO_STACK_ID: u32 = u32::MAX;
/// Words at the start of the kernel's `pt_regs` that hold the user's registers, at most.
pub const REGISTER_WORDS: usize = 34;
/// Bytes below the stack pointer that a function may still use (the System V red zone).
pub const RED_ZONE_BYTES: u64 = 128;
/// Two bits for each possible PID (`PID_MAX_LIMIT`): the kernel sets the low one and user space the
/// high one. BPF on Linux 5.10 can only add atomically, so each bit has one side that sets it.
pub const MARK_WORDS: usize = 4 * 1024 * 1024 / PIDS_PER_WORD as usize;
pub const PIDS_PER_WORD: u32 = 32;
/// The program of each runtime, by its number.
pub const RUNTIME_PROGRAMS: [&str; 5] =
    ["nsprof_python", "nsprof_hotspot", "nsprof_v8", "nsprof_ruby", "nsprof_php"];
/// Processes with an interpreter: this many for each PID modulo the number of buckets.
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
    /// Its end follows it.
    pub mm_env_start: u32,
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

/// One CPU's counts, a cache line of its own. User space reads them through a mapping, because
/// the kernel skips our program while a map syscall runs.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Counters {
    /// Samples for which the ring had no room.
    pub ring_full: u64,
    /// Ticks on which the kernel did not run us, noticed while a target was running.
    pub skipped: u64,
    pub last_tick: u64,
    /// Set by user space: which record and which stack slots the CPU works in.
    pub workspace: u64,
    pub unused: [u64; 4],
}

/// A stack that the kernel walked.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct StackRef {
    /// Stands for these frames until a later record gives the id to others.
    pub id: u32,
    /// How many frames follow the header: none when the id is already known.
    pub sent_frames: u32,
}

/// A copy of some of the user's stack.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Snapshot {
    pub start: u64,
    pub bytes: u64,
    /// Bit N is set when the Nth page that it touches could not be read.
    pub holes: u64,
}

/// Has a runtime's program read a process's frames.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Attachment {
    /// An address in the process, from which that program finds the rest.
    pub base: u64,
    pub runtime: u32,
    pub unused: u32,
    pub settings: [u64; 14],
}

/// What a runtime's program added to a sample.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct RuntimePart {
    /// The attachment's, or 0 if there is no such part.
    pub base: u64,
    pub bytes: u32,
    pub runtime: u16,
    /// One of [`walk_end`].
    pub end: u16,
}

pub mod event {
    pub const CPU: u64 = 0;
}

pub mod walk_end {
    pub const ROOT: u16 = 0;
    pub const TOO_LONG: u16 = 1;
    pub const BROKEN: u16 = 2;
}

/// The bits of [`SampleHeader::flags`].
pub mod flag {
    /// `registers` are valid and belong to the process's current program.
    pub const USER_REGISTERS: u32 = 1;
    /// The task is between two programs.
    pub const IN_EXEC: u32 = 1 << 1;
    pub const KERNEL_THREAD: u32 = 1 << 2;
    /// User memory could be read.
    pub const READABLE: u32 = 1 << 3;
    /// The ring had no room for the snapshots.
    pub const CROWDED: u32 = 1 << 4;
    /// The stack pointer is on the stack that the thread began with, and near its top.
    pub const THREAD_STACK: u32 = 1 << 5;
}

/// Opens a sample. The kernel's frames, the frame-pointer chain, the snapshots, the paths of the
/// cgroups, the environment and a runtime's part follow.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct SampleHeader {
    /// One of [`event`], and how much of it the sample stands for.
    pub event: u64,
    pub weight: u64,
    pub time: u64,
    pub start_time: u64,
    pub exec_id: u64,
    /// With `end_code`, tells this program from the process's next. Both are 0 without an `mm`.
    pub start_stack: u64,
    pub end_code: u64,
    /// The stack from the stack pointer up, and a stretch that its callers may be in: the top of a
    /// very deep stack, or the stack that was left for a signal handler's or Go's scheduler's.
    pub snapshots: [Snapshot; 2],
    /// The bounds of the stack of the goroutine that the thread runs or works for, and the stack
    /// pointer and address with which it last left it; then its `g`, and its saved link register.
    /// The upper bound is 0 without one.
    pub goroutine: [u64; 6],
    /// Tasks with the same value are in the same cgroups.
    pub cgroup_set: u64,
    /// These two are empty unless this sample describes its process.
    pub cgroup_bytes: u64,
    pub environment: Snapshot,
    pub runtime: RuntimePart,
    pub registers: [u64; REGISTER_WORDS],
    pub comm: [u8; 16],
    pub thread: [u8; 16],
    pub kernel_stack: StackRef,
    pub user_stack: StackRef,
    pub pid: u32,
    pub ns_pid: u32,
    pub tid: u32,
    pub flags: u32,
}

/// The most that follows a header. A runtime also gets what the other parts leave.
pub const SAMPLE_BODY_BYTES: usize = 2 * WALKED_FRAMES * 8
    + (DEEP_SNAPSHOT_PAGES + SNAPSHOT_PAGES + ENVIRONMENT_PAGES) * PAGE_BYTES
    + CGROUP_TEXT_BYTES
    + RUNTIME_BYTES;
