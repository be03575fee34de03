//! What learns of a process's code after its samples: a perf map, or a runtime whose memory is read.
//! It does no I/O. What it needs it asks a worker for.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::perf_map::{JitQuery, JitUpdate, read_jit_files};
use super::reader::MemoryQuery;
use crate::capture::ProcessMemory;
use crate::model::{Attachment, Pid, Time, Unnamed};

pub trait Instance {
    /// The pipeline asks at each of its turns, until the instance is done.
    fn advance(&self, now: Time) -> Due;

    fn tell(&self, news: News);

    /// The memory that it holds.
    fn bytes(&self) -> usize;

    /// Gives up names until it holds no more than `bytes`.
    fn shrink(&self, bytes: usize);

    /// An answer can be too large to take in at once, while the rings wait.
    fn has_work(&self) -> bool {
        false
    }

    /// Does a slice of that work, and says whether samples that wait for it can go on.
    fn work(&self) -> bool {
        true
    }
}

#[derive(Default)]
pub struct Due {
    pub query: Option<Query>,
    /// The query is of code that is new to the instance, so more is likely to follow.
    pub is_of_new_code: bool,
    /// Settings for the walker that have been read from the process, once for each change.
    pub attachment: Option<Attachment>,
    /// The process has ended, and there is nothing more to ask.
    pub is_done: bool,
}

pub enum News {
    Answer(Result<Answer, Unnamed>),
    /// A window closes, and needs the names that exist by now.
    WindowCloses(Time),
    /// No sample from before this time will be asked about again.
    ForgetBefore(Time),
    ThreadEnded(Pid, Time),
    /// A thread has exited, and the process's leader has too.
    MayHaveEnded(Time),
    Ended(Time),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Query {
    PerfMap(JitQuery),
    Memory(MemoryQuery),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    PerfMap(Box<JitUpdate>),
    /// The memory that the worker has opened, if any, and the runtime's encoded reading.
    Memory(Option<ProcessMemory>, Bytes),
}

impl Query {
    /// Runs in a worker.
    pub fn run(self) -> Result<Answer, Unnamed> {
        match self {
            Self::PerfMap(query) => Ok(Answer::PerfMap(Box::new(read_jit_files(query)))),
            Self::Memory(query) => query.run(),
        }
    }
}

impl Answer {
    pub fn into_perf_map(self) -> Result<JitUpdate, Unnamed> {
        if let Self::PerfMap(update) = self { Ok(*update) } else { Err(Unnamed::Corrupt) }
    }
}
