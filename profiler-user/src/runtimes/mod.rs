//! Runtimes: programs that run code which no file describes. Each has a folder, and a place in the
//! lists here.

mod chains;
mod evaluators;
pub mod hotspot;
mod instance;
mod pairing;
pub mod perf_map;
mod php;
mod python;
mod ruby;
mod script;
mod unread;
pub mod v8;
mod weave;

use std::rc::Rc;

pub use instance::{Instance, Status};
use serde::{Deserialize, Serialize};
pub use weave::{Call, Calls, Native, Woven, weave};

use crate::binary::Elf;
use crate::model::{Attachment, Interpreter, Pid, Recognised, Unnamed};

/// Those that a file shows, in the order of their BPF programs in `RUNTIME_PROGRAMS`. Perf maps
/// need neither: any process with anonymous code may write one.
const RUNTIMES: [&dyn Runtime; 5] =
    [&python::Python, &hotspot::HotSpot, &v8::V8, &ruby::Ruby, &php::Php];

/// What a runtime needs a worker to read of a process: its memory, or its files.
#[derive(Debug, Serialize, Deserialize)]
pub enum Query {
    PerfMap(perf_map::JitQuery),
    HotSpot(hotspot::JvmQuery),
    V8(v8::V8Query),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    PerfMap(perf_map::JitUpdate),
    HotSpot(hotspot::JvmAnswer),
    V8(v8::V8Answer),
}

impl Query {
    /// Whether it reads code from memory for the first time. More is likely to follow.
    pub fn is_of_new_code(&self) -> bool {
        match self {
            Self::PerfMap(_) => false,
            Self::HotSpot(hotspot::JvmQuery::Code(.., wanted)) => !wanted.addresses.is_empty(),
            Self::HotSpot(_) => true,
            Self::V8(query) => query.wanted.has_new_code(),
        }
    }

    /// Runs in a worker.
    pub fn run(self) -> Result<Answer, Unnamed> {
        match self {
            Self::PerfMap(query) => Ok(Answer::PerfMap(perf_map::read_jit_files(query))),
            Self::HotSpot(query) => query.run().map(Answer::HotSpot),
            Self::V8(query) => query.run().map(Answer::V8),
        }
    }
}

impl Answer {
    pub fn into_perf_map(self) -> Result<perf_map::JitUpdate, Unnamed> {
        if let Self::PerfMap(update) = self { Ok(update) } else { Err(Unnamed::Corrupt) }
    }
}

trait Runtime {
    /// Runs in a worker, for every file that is mapped, so it has to rule most out quickly.
    fn recognise(&self, file: &Elf) -> Option<Recognised>;

    /// Whether its frames are on the native stack, so that [`Instance::code`] gives them.
    fn is_unwound(&self) -> bool {
        false
    }

    fn instance(&self, pid: Pid, attachment: Attachment) -> Rc<dyn Instance>;
}

/// The interpreter that a file holds, if any.
pub fn recognise(file: &Elf) -> Option<Interpreter> {
    let interpreter = |runtime, found, is_unwound| Interpreter {
        runtime,
        found,
        is_unwound,
        code: file.code_segments().collect(),
    };
    let read = |(number, runtime): (u16, &dyn Runtime)| {
        Some(interpreter(number, runtime.recognise(file)?, runtime.is_unwound()))
    };
    let unread = || Some(interpreter(u16::MAX, unread::recognise(file)?, false));
    (0..).zip(RUNTIMES).find_map(read).or_else(unread)
}

/// The state for one more process that runs a runtime.
pub fn instance(pid: Pid, attachment: Attachment) -> Option<Rc<dyn Instance>> {
    Some(RUNTIMES.get(usize::from(attachment.runtime))?.instance(pid, attachment))
}
