//! Runtimes: programs that run code which no file describes. Each has a folder, and a place in the
//! lists here.

mod chains;
mod instance;
pub mod perf_map;
mod python;
mod weave;

use std::rc::Rc;

pub use instance::Instance;
use serde::{Deserialize, Serialize};
pub use weave::{Call, Calls, Native, Woven, weave};

use crate::binary::Elf;
use crate::model::{Interpreter, Recognised, Unnamed};

/// Those that a file shows, in the order of their BPF programs in `RUNTIME_PROGRAMS`. Perf maps
/// need neither: any process with anonymous code may write one.
const RUNTIMES: [&dyn Runtime; 1] = [&python::Python];

/// What a runtime needs a worker to read of a process: its memory, or its files.
#[derive(Debug, Serialize, Deserialize)]
pub enum Query {
    PerfMap(perf_map::JitQuery),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    PerfMap(perf_map::JitUpdate),
}

impl Query {
    /// Runs in a worker.
    pub fn run(self) -> Result<Answer, Unnamed> {
        match self {
            Self::PerfMap(query) => Ok(Answer::PerfMap(perf_map::read_jit_files(query))),
        }
    }
}

trait Runtime {
    /// Runs in a worker, for every file that is mapped, so it has to rule most out quickly.
    fn recognise(&self, file: &Elf) -> Option<Recognised>;

    fn instance(&self) -> Rc<dyn Instance>;
}

/// The interpreter that a file holds, if any.
pub fn recognise(file: &Elf) -> Option<Interpreter> {
    (0..).zip(RUNTIMES).find_map(|(runtime, candidate)| {
        let found = candidate.recognise(file)?;
        Some(Interpreter { runtime, found, code: file.code_segments().collect() })
    })
}

/// The state for one more process that runs the runtime of this number.
pub fn instance(runtime: u16) -> Option<Rc<dyn Instance>> {
    Some(RUNTIMES.get(usize::from(runtime))?.instance())
}
