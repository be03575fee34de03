//! What the kernel counts anyway, as it was read at one moment.

use std::rc::Rc;

use super::{Comm, Death, Description, Incarnation, NsPid, Pid, Sample, Time};

/// One that comes between two censuses.
#[derive(Debug)]
pub enum Reading {
    /// The thread was not its process's last.
    ThreadEnded(ThreadReading),
    /// Two threads can each take themselves for the last.
    ProcessEnded(ThreadReading, ProcessReading),
    /// Of a cgroup in which a program has begun.
    Quota(QuotaReading),
}

/// Every live target.
#[derive(Default)]
pub struct Census {
    pub threads: Vec<ThreadReading>,
    pub processes: Vec<ProcessReading>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ThreadReading {
    pub pid: Pid,
    /// These two tell it from every other thread.
    pub task: u64,
    pub started: Time,
    /// Nanoseconds for which it has waited for a CPU since then.
    pub waited: u64,
}

/// A cgroup whose CPU time is limited.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QuotaReading {
    pub cgroup: u64,
    pub millicores: u64,
    /// Nanoseconds since it was made.
    pub throttled: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProcessReading {
    pub time: Time,
    pub pid: Pid,
    pub ns_pid: NsPid,
    pub incarnation: Incarnation,
    pub comm: Comm,
    pub cgroup_set: u64,
    pub cgroups: Rc<[u8]>,
    pub quotas: Rc<[QuotaReading]>,
    /// In bytes. At its end, the most that it has had.
    pub resident: u64,
    pub ending: Option<Ending>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ending {
    pub status: u8,
    /// 0 unless a signal ended it.
    pub signal: u8,
    /// The OOM killer sent it.
    pub is_for_memory: bool,
}

impl ProcessReading {
    /// A process gets its labels by way of a sample.
    pub fn as_sample(&self) -> Sample<'_> {
        let Self { time, pid, ns_pid, incarnation, comm, cgroup_set, .. } = *self;
        let description = Description { cgroups: (*self.cgroups).into(), environment: None };
        Sample {
            time,
            pid,
            ns_pid,
            tid: pid,
            incarnation,
            // It may be, and nothing here depends on the count of its execs.
            in_exec: true,
            comm,
            thread: comm,
            cgroup_set,
            description: (!self.cgroups.is_empty()).then_some(description),
            ..Sample::default()
        }
    }

    pub fn death(&self) -> Option<Death> {
        let Ending { signal, is_for_memory, .. } = self.ending.filter(|it| it.signal != 0)?;
        Some(Death { pid: self.pid, comm: self.comm, signal: signal.into(), is_for_memory })
    }
}
