//! What crosses the boundary between the BPF programs and user space.

use bytemuck::{Pod, Zeroable};

/// For a kernel symbol of 512 bytes, its offset and size, and its module.
pub const SYMBOL_BYTES: usize = 640;

/// The unit in which user memory is copied: the smallest page, whatever this kernel's is.
pub const PAGE_BYTES: usize = 4096;
/// Pages in a snapshot: 64 KiB, wherever in its page it begins.
pub const SNAPSHOT_PAGES: usize = 17;
/// Pages in the first snapshot of a stack that is still busy at that depth.
pub const DEEP_SNAPSHOT_PAGES: usize = 48;
/// How much of a process's environment is searched for its service's name.
pub const ENVIRONMENT_PAGES: usize = 16;
pub const ENVIRONMENT_BYTES: usize = ENVIRONMENT_PAGES * PAGE_BYTES;
/// How much of a command line is searched for what an interpreter runs. A class path comes first.
pub const COMMAND_LINE_BYTES: usize = 256 * 1024;
/// Of the first word of a command line. PostgreSQL's has three names before the client's address.
pub const TITLE_BYTES: usize = 256;
/// A goroutine's labels, and the bytes of each one's key and value.
pub const GO_LABELS: usize = 16;
pub const GO_KEY_BYTES: usize = 64;
pub const GO_VALUE_BYTES: usize = 256;
/// Each is the two lengths in two bytes each, the key and the value.
pub const GO_LABEL_BYTES: usize = GO_LABELS * (4 + GO_KEY_BYTES + GO_VALUE_BYTES);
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
/// The runtimes by number. Each has a program `HOOK_NAME` for each kind of hook.
pub const RUNTIME_PROGRAMS: [&str; 5] = ["python", "hotspot", "v8", "ruby", "php"];
/// The kernel allows this many tail calls.
pub const RUNTIME_TURNS: u32 = 32;
/// Waits and memory may each take this many stacks on a CPU for each period of its clock.
pub const STACKS_IN_A_PERIOD: u64 = 4;
/// Threads whose lost samples each CPU can keep apart, for each event.
pub const LOSER_SLOTS: u32 = 256;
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
    /// The end of each follows it.
    pub mm_arg_start: u32,
    pub mm_env_start: u32,
    /// 0 on a kernel without modules.
    pub module_name: u32,
    pub task_state: u32,
    pub task_on_cpu: u32,
    /// These two are 0 on a kernel without `CONFIG_SCHED_INFO`.
    pub task_arrivals: u32,
    pub task_run_delay: u32,
    pub task_signal: u32,
    pub signal_live: u32,
    pub signal_exit_code: u32,
    pub signal_oom_mm: u32,
    /// All 0 unless [`setting::STOLEN_TIME`] is set.
    pub steal: StealOffsets,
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
    pub unused: u64,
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

/// What a runtime's program keeps from one turn to the next. A sample's header follows it.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Work {
    pub attachment: Attachment,
    /// Those that came before this one.
    pub turns: u32,
    /// Where in the body the runtime's part begins.
    pub start: u32,
    /// Not 0 if the sample should be read at once.
    pub has_new_code: u64,
    pub scratch: [u64; 48],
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
    pub const WAIT: u64 = 1;
    pub const MEMORY: u64 = 2;
    pub const COUNT: usize = 3;
}

/// A record in the ring that is no sample. Its size tells it from one.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Notice {
    /// One of [`notice`].
    pub kind: u32,
    /// A process's or a thread's.
    pub id: u32,
    pub value: i64,
    /// A process's or a module's name, in words so that emptying it needs no call.
    pub comm: [u64; 2],
}

pub mod notice {
    /// A signal has ended a process. The value is its number.
    pub const KILLED: u32 = 0;
    pub const KILLED_FOR_MEMORY: u32 = 1;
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

/// A stretch of time off the CPU, up to the sample's time.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Wait {
    pub since: u64,
    /// The last part of it, after the thread was woken and before it got a CPU.
    pub runnable: u64,
    /// For a task's first wait, the user's stack pointer of the task that created it. Else 0.
    pub creators_stack: u64,
    /// One of [`wait_state`]: how it began.
    pub state: u32,
    /// One of [`wait_stage`].
    pub stage: u32,
}

pub mod wait_state {
    pub const RUNNABLE: u32 = 0;
    pub const SLEEPING: u32 = 1;
    pub const UNINTERRUPTIBLE: u32 = 2;
}

pub mod wait_stage {
    /// It is over, and the weight is its length.
    pub const WHOLE: u32 = 0;
    /// It is over, and the sample stands for other short waits too.
    pub const SHORT: u32 = 1;
    pub const PARKED: u32 = 2;
    /// Parked, and now waiting only for a CPU.
    pub const WOKEN: u32 = 3;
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

/// Opens a sample. The kernel's frames, the frame-pointer chain, the snapshots, a goroutine's labels,
/// the paths of the cgroups, the environment and a runtime's part follow.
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
    pub thread_pointer: u64,
    /// The start and the size of the thread's alternate stack for signals.
    pub signal_stack: [u64; 2],
    /// Only for that event.
    pub wait: Wait,
    /// The stack from the stack pointer up, and a stretch that its callers may be in: the top of a
    /// very deep stack, or the stack that was left for a signal handler's or Go's scheduler's.
    pub snapshots: [Snapshot; 2],
    /// The bounds of the stack of the goroutine that the thread runs or works for, and the stack
    /// pointer and address with which it last left it; then its `g`, and its saved link register.
    /// The upper bound is 0 without one.
    pub goroutine: [u64; 6],
    /// How many labels that goroutine has, and the bytes of those that were copied.
    pub go_labels: u32,
    pub go_label_bytes: u32,
    /// Where the command line begins, and its first word now. That is empty if it was not read.
    pub command_line: u64,
    pub title: [u8; TITLE_BYTES],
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
    + GO_LABEL_BYTES
    + CGROUP_TEXT_BYTES
    + RUNTIME_BYTES;
