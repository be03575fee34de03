//! Reads the stacks of one process's parked threads.

use std::fs;

use super::{CachedMemory, ProcessMemory, ReadMemory};
use crate::kernel::ParkedThread;
use crate::model::Architecture;

/// A stack is read in one call. What a walker reads is small, and often read again.
const LARGEST_CACHED: usize = 1024;

/// A thread that has run since it was listed is left out: its own sample tells of that wait. One
/// that cannot be read stays as it is.
pub fn read_parked(mut threads: Vec<ParkedThread>, attachments: &[u8]) -> Vec<ParkedThread> {
    if let Some(memory) = threads.first().and_then(|it| ProcessMemory::open(it.pid, it.tid).ok()) {
        let cached = CachedMemory::new(&memory);
        let read = |address, into: &mut [u8]| match into.len() {
            ..=LARGEST_CACHED => cached.read(address, into),
            _ => memory.read(address, into),
        };
        for thread in &mut threads {
            thread.complete(Architecture::default(), attachments, &read);
        }
    }
    threads.retain(is_still_parked);
    threads
}

pub(super) fn is_still_parked(ParkedThread { pid, tid, arrivals, .. }: &ParkedThread) -> bool {
    let statistics = fs::read_to_string(format!("/proc/{pid}/task/{tid}/schedstat"));
    statistics.is_ok_and(|text| text.split_whitespace().nth(2) == Some(&arrivals.to_string()))
}
