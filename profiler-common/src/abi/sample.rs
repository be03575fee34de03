//! A sample as it crosses the ring: a header that says who and which event, then tagged sections.

use bytemuck::{Pod, Zeroable};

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
/// A process's runtimes have this much together, at least.
pub const RUNTIME_BYTES: usize = 128 * 1024;
/// The kernel's own limit on a stack that it walks (`PERF_MAX_STACK_DEPTH`).
pub const WALKED_FRAMES: usize = 127;
/// Words at the start of the kernel's `pt_regs` that hold the user's registers, at most.
pub const REGISTER_WORDS: usize = 34;
/// Bytes below the stack pointer that a function may still use (the System V red zone).
pub const RED_ZONE_BYTES: u64 = 128;
/// The most that follows a sample's [`Thread`]. The last term is for the small sections and all tags.
pub const SAMPLE_BODY_BYTES: usize = 2 * WALKED_FRAMES * 8
    + (DEEP_SNAPSHOT_PAGES + SNAPSHOT_PAGES + ENVIRONMENT_PAGES) * PAGE_BYTES
    + GO_LABEL_BYTES
    + CGROUP_TEXT_BYTES
    + RUNTIME_BYTES
    + 2048;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct SampleHeader {
    /// One of [`super::event`], and how much of it the sample stands for.
    pub event: u64,
    pub weight: u64,
    pub time: u64,
    pub start_time: u64,
    pub exec_id: u64,
    /// Tasks with the same value are in the same cgroups.
    pub cgroup_set: u64,
    pub comm: [u8; 16],
    pub thread: [u8; 16],
    pub pid: u32,
    pub ns_pid: u32,
    pub tid: u32,
    pub flags: u32,
}

/// The bits of [`SampleHeader::flags`].
pub mod flag {
    /// The sample's [`super::Thread`] is valid, and belongs to the process's current program.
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
    /// A waker that is no target. It has no user side, and no PID or name if we may not see it.
    pub const OUTSIDER: u32 = 1 << 6;
}

/// Opens a section. Its contents follow, and the next section begins at a whole word.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Section {
    /// One of [`tag`].
    pub tag: u32,
    pub bytes: u32,
}

/// What each kind of section holds. They come in any order.
pub mod tag {
    /// A [`super::Thread`].
    pub const THREAD: u32 = 1;
    /// A [`super::Wait`].
    pub const WAIT: u32 = 2;
    /// A word with a stack's id, then the frames that the kernel walked unless that id is known.
    pub const KERNEL_STACK: u32 = 3;
    /// The same for the user's frame pointers, when the stack goes on past its snapshot.
    pub const FRAME_POINTERS: u32 = 4;
    /// A [`super::Snapshot`] and its bytes, from the stack pointer up.
    pub const STACK: u32 = 5;
    /// The same for a stretch that callers may be in: the top of a very deep stack, or the stack
    /// that was left for a signal handler's or Go's scheduler's.
    pub const EARLIER_STACK: u32 = 6;
    /// The first word of the command line as it is now.
    pub const TITLE: u32 = 7;
    /// A [`super::Goroutine`].
    pub const GOROUTINE: u32 = 8;
    /// A word with the number of that goroutine's labels, then those that could be copied.
    pub const GO_LABELS: u32 = 9;
    /// The paths of the task's cgroups, in a sample that describes its process.
    pub const CGROUPS: u32 = 10;
    /// With those, a snapshot of the process's environment.
    pub const ENVIRONMENT: u32 = 11;
    /// A [`super::Walked`], then what that runtime's walker wrote. Each runtime adds one.
    pub const RUNTIME: u32 = 12;
    /// A [`super::Scheduled`], in a CPU sample.
    pub const SCHEDULED: u32 = 13;
    /// A [`super::Call`], in the sample of a sleep.
    pub const CALL: u32 = 14;
    /// A [`super::Waking`].
    pub const WAKING: u32 = 15;
}

/// What the kernel knows of a thread's user side.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Thread {
    /// With `end_code`, this tells the program from the process's next.
    pub start_stack: u64,
    pub end_code: u64,
    pub command_line: u64,
    pub thread_pointer: u64,
    /// The start and the size of the thread's alternate stack for signals.
    pub signal_stack: [u64; 2],
    pub registers: [u64; REGISTER_WORDS],
}

/// A copy of some of the user's memory.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Snapshot {
    pub start: u64,
    /// Bit N is set when the Nth page that the copy touches could not be read.
    pub holes: u64,
}

/// The goroutine that a thread runs, or works for.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Goroutine {
    /// The address of its `g`.
    pub address: u64,
    pub stack: [u64; 2],
    /// Its stack pointer, address and link register when it last left its stack.
    pub saved: [u64; 3],
}

/// Says whose frames a section has, and whether it has them all.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Walked {
    /// These two are the attachment's.
    pub base: u64,
    pub runtime: u32,
    /// One of [`walk_end`].
    pub end: u32,
}

pub mod walk_end {
    pub const ROOT: u64 = 0;
    pub const TOO_LONG: u64 = 1;
    pub const BROKEN: u64 = 2;
}

/// What the scheduler has counted of a thread so far.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Scheduled {
    pub sleeps: u64,
    /// Nanoseconds on a CPU, as of its last timer tick or switch, and waiting for one.
    pub awake: u64,
}

/// A stretch of time off the CPU, up to the sample's time.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Wait {
    pub since: u64,
    /// The last part of it, after the thread was woken and before it got a CPU.
    pub runnable: u64,
    /// The same by the scheduler's own count. It is for a sleep whose wake-up was not seen, of which
    /// `runnable` is all. From Linux 6.12 it can take in some of the sleep.
    pub queued: u64,
    /// What the sleep and that last part each stand for, in a wait that is [`wait_stage::SHORT`].
    pub weights: [u64; 2],
    /// How much of that last part its cgroups were throttled for, summed over their CPUs.
    pub throttled: u64,
    /// How long it had lasted at `since`, if it began before the profiler.
    pub earlier: u64,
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
    /// As [`SHORT`], by the thread's own threshold. Such a sample takes what makes the thread's total exact.
    pub const COARSE: u32 = 3;
}

/// The system call that a thread sleeps in, and the files that it may be waiting for.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Call {
    /// It is negative outside any call, and in a 32-bit one.
    pub number: i64,
    pub arguments: [u64; 3],
    /// How many of the files are of each [`file_role`]. For a call other than `poll` and `select`, the
    /// only file is the one that the first argument would name.
    pub files: [u64; file_role::COUNT],
    /// The other end of the last connection that the process has opened.
    pub peer: Endpoint,
}

pub mod file_role {
    pub const OTHER: usize = 0;
    pub const PIPE: usize = 1;
    /// A socket that listens, or was accepted.
    pub const SERVED: usize = 2;
    pub const OPENED: usize = 3;
    pub const COUNT: usize = 4;
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Endpoint {
    /// Tells apart the ends that have one address: a network namespace, or a Unix socket's listener.
    pub scope: u64,
    pub family: u16,
    /// In the network's byte order.
    pub port: u16,
    pub address_bytes: u32,
    /// An IP address, or the path of a Unix socket.
    pub address: [u8; 128],
}

/// The wait that a sample's task has ended.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Waking {
    pub since: u64,
    pub tid: u64,
}
