//! What the kernel tells us.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    Address, Architecture, Call, EVENTS, EventKind, FileOffset, Inode, NsPid, Pid, Tally, Time,
    Wait, WaitId, WaitStage, Walked,
};
use crate::abi::Scheduled;

pub enum Input<'a> {
    Sample(&'a Sample<'a>),
    /// So many samples of one thread found no room in the ring. This one has their weight, and no stack.
    Lost(&'a Sample<'a>, u64),
    Record(Time, Record),
    Reading(&'a super::Reading),
}

/// A change to the processes or to the code that they can run.
#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    /// A new process. The parent is 0 when it is outside the profiler's namespace.
    Fork {
        parent: Pid,
        child: Pid,
    },
    Exec {
        pid: Pid,
    },
    /// What a program was given at its exec. It follows that record, unless the ring was too full.
    Launch {
        pid: Pid,
        part: LaunchPart,
        text: Secret,
    },
    Mmap {
        pid: Pid,
        tid: Pid,
        region: Region,
    },
    /// Only a hint: a setuid exec sends one for a live process, and samples can follow it.
    Exit {
        pid: Pid,
        tid: Pid,
    },
    /// Records may be missing from now until the given time.
    Gap {
        until: Time,
    },
    /// A BPF program or a trampoline, as it is loaded or unloaded.
    KernelCode {
        range: Range<Address>,
        name: String,
        loaded: bool,
    },
    /// By how many nanoseconds a thread's short waits were longer than their samples' weights.
    WaitBalance {
        tid: Pid,
        nanoseconds: i64,
    },
    /// For how many more periods a thread ran than it was sampled.
    MissingTicks {
        tid: Pid,
        ticks: u64,
    },
    /// How long a hypervisor kept a thread's CPU from it.
    Stolen {
        tid: Pid,
        nanoseconds: u64,
    },
    /// The thread's sample of memory at this time was of a page that is not growth after all.
    NotGrowth {
        tid: Pid,
        time: Time,
    },
    /// A kernel module, by as much of its name as fits. None of its code has run yet.
    ModuleLoaded {
        name: Comm,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LaunchPart {
    Arguments,
    Environment,
}

/// These bytes reach no file, log or server, hence the `Debug`.
#[derive(Clone, Default, PartialEq)]
pub struct Secret(pub Box<[u8]>);

impl std::fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} secret bytes", self.0.len())
    }
}

/// A target that a signal has ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Death {
    pub pid: Pid,
    pub comm: Comm,
    pub signal: i32,
    /// The OOM killer sent it.
    pub is_for_memory: bool,
}

/// An executable mapping.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Region {
    pub range: Range<Address>,
    pub offset: FileOffset,
    /// All zero for memory that belongs to no file.
    pub inode: Inode,
    /// As the process saw it, with the kernel's ` (deleted)` where it applies.
    pub path: Bytes,
}

impl Region {
    pub fn is_vdso(&self) -> bool {
        // A 32-bit process has a vDSO of its own, which is not ours.
        self.is_anonymous() && self.path == "[vdso]" && self.range.start.0 > u64::from(u32::MAX)
    }

    /// Code that the kernel maps into a process. No runtime can describe it.
    pub fn is_kernels(&self) -> bool {
        let names = ["[vdso]", "[vsyscall]", "[uprobes]", "[sigpage]", "[vectors]"];
        self.is_anonymous() && names.iter().any(|name| self.path == *name)
    }

    pub fn is_anonymous(&self) -> bool {
        self.inode == Inode::default()
    }

    /// Shared anonymous memory has an inode, but nothing to open.
    pub fn has_file(&self) -> bool {
        let is_shared_memory = [&b"/dev/zero"[..], b"/anon_hugepage", b"/SYSV"]
            .iter()
            .any(|name| self.path.starts_with(name));
        self.is_vdso()
            || !(self.is_anonymous() || is_shared_memory && self.path.ends_with(b" (deleted)"))
    }

    pub fn is_memfd(&self) -> bool {
        self.path.starts_with(b"/memfd:")
    }

    /// Whether a program could have copied its code here: memory, or a file without a name, as
    /// libhugetlbfs makes.
    pub fn may_be_copy(&self) -> bool {
        !self.has_file() || self.path.ends_with(b" (deleted)")
    }

    /// A runtime maps its jitdump for the sake of the record that this leaves.
    pub fn is_jit_dump(&self) -> bool {
        self.file_name().starts_with(b"jit-") && self.file_name().ends_with(b".dump")
    }

    pub fn file_name(&self) -> &[u8] {
        self.path_before_deletion().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    pub fn path_before_deletion(&self) -> &[u8] {
        self.path.strip_suffix(b" (deleted)").unwrap_or(&self.path)
    }

    pub fn file_offset(&self, address: Address) -> FileOffset {
        FileOffset(address.0.wrapping_sub(self.range.start.0).wrapping_add(self.offset.0))
    }

    pub fn address(&self, offset: FileOffset) -> Address {
        Address(offset.0.wrapping_sub(self.offset.0).wrapping_add(self.range.start.0))
    }
}

/// One program in one process: it changes with every exec, and when a PID is reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Incarnation {
    pub started: Time,
    pub execs: u64,
}

/// What both a sample and `/proc` can say about a program, so that they can be compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProgramBounds {
    pub start_stack: Address,
    pub end_code: Address,
}

/// A task's name, padded with zeros.
pub type Comm = [u8; 16];

#[derive(Clone, Debug, Default)]
pub struct Sample<'a> {
    pub event: EventKind,
    /// How much of the event it stands for, in the event's unit.
    pub weight: u64,
    pub time: Time,
    pub wait: Option<Wait>,
    /// With a wait that has a sleep.
    pub call: Option<Call>,
    /// The sleep that this task has ended. Such a sample weighs nothing.
    pub waking: Option<WaitId>,
    /// It is a waker that is no target. Its PID is 0 if it is not in our namespace either.
    pub is_outsider: bool,
    pub scheduled: Option<Scheduled>,
    pub pid: Pid,
    pub ns_pid: NsPid,
    pub tid: Pid,
    pub incarnation: Incarnation,
    /// The task is between two programs, so its exec count may be either's.
    pub in_exec: bool,
    pub comm: Comm,
    pub thread: Comm,
    pub is_kernel_thread: bool,
    /// What the process's title says, if it could be read. Most say nothing.
    pub role: Option<&'static str>,
    /// Its title says that it is a database's session, idle in a transaction.
    pub is_in_transaction: bool,
    pub go_labels: Option<GoLabelBytes>,
    /// Tasks with the same value are in the same cgroups.
    pub cgroup_set: u64,
    /// Comes with a program's first sample, and when it may have changed.
    pub description: Option<Description<'a>>,
    /// The interrupted address, then return addresses.
    pub kernel_stack: Rc<[u64]>,
    pub user: Option<UserStack<'a>>,
}

/// A goroutine's pprof labels.
#[derive(Clone, Debug)]
pub struct GoLabelBytes {
    /// How many it has. Some may not have been copied.
    pub count: u32,
    /// For each, the lengths of its key and its value in two bytes each, and then those.
    pub bytes: Rc<[u8]>,
}

#[derive(Clone, Debug)]
pub struct Description<'a> {
    pub cgroups: Cow<'a, [u8]>,
    /// As secret as the rest of the stack that it is on.
    pub environment: Option<StackBytes<'a>>,
}

/// The user side of a sample.
#[derive(Clone, Debug, Default)]
pub struct UserStack<'a> {
    pub architecture: Architecture,
    pub layout: ProgramBounds,
    pub registers: SavedRegisters,
    /// From the stack pointer up, and another stretch that callers may be in.
    pub memory: [StackBytes<'a>; 2],
    /// The kernel's walk of the frame pointers, when the stack goes on past `memory`.
    pub chain: Rc<[u64]>,
    /// The stack pointer is on the stack that the thread began with, and near its top.
    pub is_on_thread_stack: bool,
    pub goroutine: Option<Goroutine>,
    /// `memory` is empty because the ring was nearly full.
    pub was_crowded_out: bool,
    /// One for each runtime that was attached.
    pub walked: Vec<Walked<'a>>,
}

impl<'a> UserStack<'a> {
    /// For a moment after an exec, the kernel still has the last program's attachments.
    pub fn walked_by(&self, runtime: u16, base: Address) -> Option<&Walked<'a>> {
        self.walked.iter().find(|it| (it.runtime, it.base) == (runtime, base))
    }
}

/// The words of the kernel's `pt_regs`, with room for any architecture's.
#[derive(Clone, Copy, Debug)]
pub struct SavedRegisters(pub [u64; 34]);

impl Default for SavedRegisters {
    fn default() -> Self {
        Self([0; _])
    }
}

/// The goroutine that a thread runs, or works for.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Goroutine {
    /// Of its `g`.
    pub address: Address,
    pub stack_low: Address,
    pub stack_high: Address,
    /// Where it was when it last left its stack.
    pub saved_stack_pointer: Address,
    pub saved_address: Address,
    /// What the link register held then, where there is one.
    #[serde(default)]
    pub saved_link: Address,
}

/// These bytes reach no file, log or server, hence the `Debug`.
#[derive(Clone, Default)]
pub struct StackBytes<'a> {
    pub start: Address,
    pub bytes: Cow<'a, [u8]>,
    /// Bit N is set when the Nth page that `bytes` touch could not be read.
    pub holes: u64,
}

impl std::fmt::Debug for StackBytes<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} bytes of stack", self.bytes.len())
    }
}

impl Sample<'_> {
    /// Whether it is of a wait that has not ended.
    pub fn is_parked(&self) -> bool {
        self.wait.is_some_and(|wait| wait.stage == WaitStage::Parked)
    }

    /// Without the description, which is taken in before a sample can have to wait.
    pub fn to_owned(&self) -> Sample<'static> {
        let user = self.user.as_ref().map(|user| {
            // The untouched part of a huge frame is zeros, in which no frame can be.
            let owned = |copy: &StackBytes| {
                let zeros =
                    copy.bytes.rchunks_exact(1024).take_while(|part| *part == [0; 1024]).count();
                let used = copy.bytes.len() - zeros.saturating_sub(1) * 1024;
                StackBytes {
                    start: copy.start,
                    bytes: copy.bytes[..used].to_vec().into(),
                    holes: copy.holes,
                }
            };
            let walked = |&Walked { runtime, base, ref bytes, end }| Walked {
                runtime,
                base,
                bytes: bytes.to_vec().into(),
                end,
            };
            let UserStack { architecture, layout, registers, goroutine, .. } = *user;
            UserStack {
                architecture,
                layout,
                registers,
                goroutine,
                memory: user.memory.each_ref().map(owned),
                chain: user.chain.clone(),
                is_on_thread_stack: user.is_on_thread_stack,
                was_crowded_out: user.was_crowded_out,
                walked: user.walked.iter().map(walked).collect(),
            }
        });
        let Self { event, weight, time, pid, ns_pid, tid, incarnation, in_exec, .. } = *self;
        let Self { comm, thread, is_kernel_thread, cgroup_set, wait, scheduled, role, .. } = *self;
        let (description, kernel_stack) = (None, self.kernel_stack.clone());
        Sample {
            event,
            weight,
            time,
            wait,
            call: self.call.clone(),
            waking: self.waking,
            is_outsider: self.is_outsider,
            is_in_transaction: self.is_in_transaction,
            scheduled,
            pid,
            ns_pid,
            tid,
            incarnation,
            in_exec,
            comm,
            thread,
            is_kernel_thread,
            role,
            go_labels: self.go_labels.clone(),
            cgroup_set,
            description,
            kernel_stack,
            user,
        }
    }
}

/// Samples that never reached user space, since they were last asked for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Missed {
    /// By event, those whose thread is not known.
    pub ring_full: [Tally; EVENTS.len()],
    /// Waits of threads for which the kernel's table had no room.
    pub unfollowed: u64,
    /// Ticks that the kernel did not deliver: interrupts were off, the event was throttled, or a BPF
    /// map syscall was running.
    pub skipped: u64,
    /// Nanoseconds that a hypervisor took while a target was running.
    pub stolen: u64,
    /// Kernel modules that were loaded without a record.
    pub modules: u64,
    /// Threads that exited without a [`super::Reading`].
    pub exits: u64,
    /// How often the kernel throttled a clock.
    pub throttles: u64,
}
