//! Time off a CPU, and what the kernel can say of its cause.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{Address, Pid, Time, WaitState};

/// A thread, and when its wait began.
pub type WaitId = (Pid, Time);

/// A stretch of time off the CPU, up to its sample's time.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    pub since: Time,
    /// The last nanoseconds of it, after the thread was woken and before it got a CPU.
    pub runnable: u64,
    /// Whether its cgroup's quota took up most of those.
    pub is_throttled: bool,
    /// How long it had lasted at `since`, if it began before the profiler.
    pub earlier: u64,
    /// How it began.
    pub state: WaitState,
    pub stage: WaitStage,
    /// For a task's first wait: the stack pointer of the task that created it.
    pub creators_stack: Option<Address>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WaitStage {
    /// It is over, and the weight is its length.
    Whole,
    /// It is over, and its sleep and the rest of it have these weights, for other short waits too.
    /// A coarse one may also take what makes its thread's total exact.
    Short {
        weights: [u64; 2],
        is_coarse: bool,
    },
    Parked,
}

/// The system call that a thread sleeps in.
#[derive(Clone, Debug)]
pub struct Call {
    pub cause: Cause,
    /// If the call is like a wait for a pthread mutex: where that would have its owner's id.
    pub owner_at: Option<Address>,
}

/// What a wait is for, as far as its system call and its files say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Cause {
    #[default]
    Unknown,
    Quota,
    Futex,
    /// A futex that is used as a mutex is, a semaphore or a file's lock.
    Lock,
    Timer,
    /// A socket that listens, or was accepted.
    Client,
    Peer(Rc<Endpoint>),
    /// A pipe that is full.
    SlowReader,
    Events,
    Signal,
    Child,
    Sync,
}

/// The other end of a connection that a process has opened.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Endpoint {
    /// See [`crate::abi::Endpoint::scope`].
    pub scope: u64,
    /// `ADDRESS:PORT`, or a Unix socket's path.
    pub address: String,
}

/// A thread that waits for a lock which records its owner.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blocked {
    pub waiter: Pid,
    pub owner: Pid,
    /// Only the waiter's stack can prove that the lock is a pthread mutex.
    pub is_mutex: bool,
}
