//! A process's memory. Reading it can wait on a filesystem, so only workers do.

use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::model::{Address, Pid, Unnamed};

/// It stays the memory of the program that it was opened on, whatever the process or its PID become.
pub struct ProcessMemory(File);

impl ProcessMemory {
    /// Once the leader has exited, only the other threads have memory.
    pub fn open(pid: Pid, tid: Pid) -> Result<Self, Unnamed> {
        let open = |task| File::open(format!("/proc/{task}/mem"));
        Ok(Self(open(tid).or_else(|_| open(pid))?))
    }

    pub fn bytes(&self, start: Address, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.0.read_exact_at(&mut bytes, start.0).ok().map(|()| bytes)
    }
}
