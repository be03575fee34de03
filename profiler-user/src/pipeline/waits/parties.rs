//! The other threads that had a part in each of a window's waits.

use foldhash::HashMap;

use super::{Kinds, holders, wakers};
use crate::model::{Address, Blocked, Pid, Time, WaitId};
use crate::pipeline::Task;

/// What a window keeps for this besides its moments.
#[derive(Default)]
pub struct Others {
    /// By the sleep that each has ended.
    pub wakers: HashMap<WaitId, Sampled>,
    /// So that one that is no target is one task, by its thread, its start, its cgroups and whether it is the kernel's.
    pub outsiders: HashMap<(Pid, Time, u64, bool), Task>,
    /// As the window closes.
    pub blocked: Vec<Blocked>,
    /// The sleeps of a database's sessions that have not ended.
    pub sessions: Vec<Session>,
}

/// A thread at a moment, with an index into the window's stacks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Sampled {
    pub thread: Pid,
    pub stack: usize,
    pub time: Time,
}

pub struct Session {
    /// An index into the window's moments.
    pub moment: usize,
    /// The same for the forks of one server.
    pub server: Address,
    pub is_in_transaction: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Party {
    /// As `[timer]`.
    Device(&'static str),
    Thread(Sampled),
    /// It waits for this thread in turn.
    Deadlocked(Sampled, Pid),
    Suspected(Sampled),
}

#[derive(Clone, Copy, Default)]
pub struct Link {
    pub waker: Option<Party>,
    pub holder: Option<Party>,
}

/// By index into the window's moments. It is empty without waits.
pub struct Links(pub Vec<Link>);

impl Party {
    pub fn sampled(self) -> Option<Sampled> {
        match self {
            Self::Device(_) => None,
            Self::Thread(it) | Self::Deadlocked(it, _) | Self::Suspected(it) => Some(it),
        }
    }

    /// The same for all that have one stack, unless that has generated code, whose names go by the time.
    pub fn alike(self, is_timed: impl Fn(usize) -> bool) -> Self {
        match self {
            Self::Thread(it) if !is_timed(it.stack) => {
                Self::Thread(Sampled { thread: Pid(0), time: Time(0), ..it })
            }
            other => other,
        }
    }
}

impl Links {
    pub fn find(kinds: &mut Kinds) -> Self {
        let mut links = Self(wakers::find(kinds));
        holders::add(kinds, &mut links.0);
        links
    }

    pub fn of(&self, moment: usize) -> Link {
        self.0.get(moment).copied().unwrap_or_default()
    }
}

impl Others {
    /// A measure of its memory, in frames.
    pub fn words(&self) -> usize {
        self.wakers.len() * size_of::<(WaitId, Sampled)>() / size_of::<u32>()
    }
}
