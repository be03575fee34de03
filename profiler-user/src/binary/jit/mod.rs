//! The files in which runtimes describe generated code. Both are read a piece at a time.

mod dump;
mod perf_map;

pub use dump::{DumpClock, DumpHeader};
pub use perf_map::parse_perf_map;

use crate::model::{JitChange, Unnamed};

/// What a piece of a file held.
#[derive(Debug, Default)]
pub struct Parsed {
    pub changes: Vec<JitChange>,
    /// The rest is half written, and is to be read again.
    pub used: usize,
    pub problem: Option<Unnamed>,
}
