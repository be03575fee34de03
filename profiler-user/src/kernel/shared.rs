//! BPF arrays, mapped into our memory so that using them takes no syscall.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};

use crate::abi::{Counters, MARK_WORDS, PIDS_PER_WORD, event};
use crate::model::Pid;

pub fn map(array: impl AsFd, bytes: usize) -> io::Result<MmapRaw> {
    MmapOptions::new().len(bytes).map_raw(array.as_fd().as_raw_fd())
}

/// The processes that are targets. The kernel passes a mark on to each child.
#[derive(Clone)]
pub struct Marks(Arc<MmapRaw>);

impl Marks {
    pub(super) fn new(array: impl AsFd) -> io::Result<Self> {
        Ok(Self(Arc::new(map(array, MARK_WORDS * size_of::<u64>())?)))
    }

    /// A PID's word, and the position of its two bits there.
    fn of(&self, pid: Pid) -> Option<(&AtomicU64, u32)> {
        // SAFETY: the mapping lives as long as `self`, and every access to it is atomic.
        let words: &[AtomicU64] =
            unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), MARK_WORDS) };
        Some((words.get((pid.0 / PIDS_PER_WORD) as usize)?, pid.0 % PIDS_PER_WORD * 2))
    }

    /// Safe to call between fork and exec.
    pub fn set(&self, pid: Pid) {
        if let Some((word, shift)) = self.of(pid) {
            word.fetch_or(2 << shift, Ordering::SeqCst);
        }
    }

    pub fn has(&self, pid: Pid) -> bool {
        self.of(pid).is_some_and(|(word, shift)| word.load(Ordering::Relaxed) >> shift & 3 != 0)
    }
}

pub struct CpuCounters(MmapRaw);

impl CpuCounters {
    pub fn new(array: impl AsFd, cpus: usize) -> io::Result<Self> {
        map(array, cpus * size_of::<Counters>()).map(Self)
    }

    /// By event, the records that the CPU works in. Without one, that event is not sampled there.
    pub fn set_workspaces(&self, cpu: u32, records: [Option<u32>; event::COUNT]) {
        let records = records.map(|record| record.unwrap_or(u32::MAX).into());
        if (cpu as usize) < self.0.len() / size_of::<Counters>() {
            let counters = self.0.as_mut_ptr().cast::<Counters>().wrapping_add(cpu as usize);
            // SAFETY: in bounds and aligned, and the kernel's side only reads these words.
            unsafe { (&raw mut (*counters).workspaces).write_volatile(records) };
        }
    }

    /// From now on, a listing of parked threads leaves none for a later window.
    pub fn list_every_wait(&self) {
        for cpu in 0..self.0.len() / size_of::<Counters>() {
            let counters = self.0.as_mut_ptr().cast::<Counters>().wrapping_add(cpu);
            // SAFETY: in bounds and aligned, and the kernel's side only reads this word.
            unsafe { (&raw mut (*counters).lists_every_wait).write_volatile(1) };
        }
    }

    pub fn read(&self) -> impl Iterator<Item = Counters> {
        (0..self.0.len() / size_of::<Counters>()).map(|cpu| {
            // SAFETY: in bounds and aligned, and any value of each word is valid.
            unsafe { self.0.as_ptr().cast::<Counters>().add(cpu).read_volatile() }
        })
    }
}
