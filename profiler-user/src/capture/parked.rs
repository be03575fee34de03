//! Reads the stacks of one process's parked threads.

use std::fs;

use super::{CachedMemory, ProcessMemory, ReadMemory};
use crate::kernel::ParkedThread;
use crate::model::Unnamed;

/// A stack is read in one call. What a runtime's program reads is small, and often read again.
const LARGEST_CACHED: usize = 1024;

/// A thread that has run since it was listed is left out: its own sample tells of that wait.
pub fn read_parked(
    threads: &[ParkedThread],
    attachment: Option<&[u8]>,
) -> Result<Vec<ParkedThread>, Unnamed> {
    let Some(first) = threads.first() else { return Ok(Vec::new()) };
    let memory = ProcessMemory::open(first.pid, first.tid)?;
    let cached = CachedMemory::new(&memory);
    let read = |address, into: &mut [u8]| match into.len() {
        ..=LARGEST_CACHED => cached.read(address, into),
        _ => memory.read(address, into),
    };
    let completed =
        |it: &ParkedThread| it.completed(attachment, &read).unwrap_or_else(|_| it.clone());
    Ok(threads.iter().map(completed).filter(is_still_parked).collect())
}

fn is_still_parked(ParkedThread { pid, tid, arrivals, .. }: &ParkedThread) -> bool {
    let statistics = fs::read_to_string(format!("/proc/{pid}/task/{tid}/schedstat"));
    statistics.is_ok_and(|text| text.split_whitespace().nth(2) == Some(&arrivals.to_string()))
}
