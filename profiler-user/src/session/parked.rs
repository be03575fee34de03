//! Finds the waits that have not ended, so that a window has its part of them.

use std::time::Duration;

use foldhash::HashMap;

use super::Session;
use crate::kernel::{self, ParkedThread, Sampler};
use crate::model::{Blocked, Cause, Input, Pid};
use crate::workers::jobs::ReadLocks;

/// Threads that one job reads. Their stacks may be half a megabyte each.
const IN_A_JOB: usize = 32;

impl Session {
    /// Counts each parked thread's wait up to now, if its stack is known, and returns the others.
    pub(super) fn count_parked(&mut self) -> Vec<ParkedThread> {
        let Some(listed) = self.sampler.as_mut().and_then(Sampler::parked) else {
            return Vec::new();
        };
        let mut threads = listed.unwrap_or_else(|error| {
            log::warn!("cannot list the threads that are waiting: {error:#}");
            Vec::new()
        });
        // Before the ring is drained, where the end of one of these waits may be.
        let mut waits = Vec::new();
        self.at_locks.clear();
        for thread in &threads {
            thread.with_sample(|sample| {
                waits.extend(sample.wait.map(|wait| (thread.tid, wait.since)));
                let call =
                    sample.call.iter().filter(|it| matches!(it.cause, Cause::Futex | Cause::Lock));
                self.at_locks.extend(call.map(|call| (thread.clone(), call.owner_at)));
            });
        }
        self.pipeline.listed_parked(waits.into_iter());
        let listed = kernel::now();
        while self.drained < listed {
            self.work();
        }
        threads.retain(|it| {
            it.with_sample(|sample| self.pipeline.count_parked(sample)) == Some(false)
        });
        threads
    }

    pub(super) fn read_parked(&mut self, threads: Vec<ParkedThread>) {
        let Some(sampler) = &self.sampler else { return };
        let mut by_process = HashMap::<Pid, Vec<_>>::default();
        for thread in threads.into_iter().filter(|it| !self.parked_jobs.contains_key(&it.pid)) {
            by_process.entry(thread.pid).or_default().push(thread);
        }
        for (pid, threads) in by_process {
            for job in threads.chunks(IN_A_JOB) {
                self.services.read_parked(pid, job.to_vec(), sampler.attachments().of(pid));
                *self.parked_jobs.entry(pid).or_default() += 1;
            }
        }
    }

    pub(super) fn take_in_parked(&mut self, pid: Pid, threads: &[ParkedThread]) {
        if let Some(jobs) = self.parked_jobs.remove(&pid).filter(|&jobs| jobs > 1) {
            self.parked_jobs.insert(pid, jobs - 1);
        }
        for thread in threads {
            thread.with_sample(|sample| self.pipeline.push(Input::Sample(sample)));
        }
    }

    /// It comes after the stacks, since it is their reading that has a runtime attached.
    fn read_locks(&mut self) {
        let mut jobs = HashMap::default();
        for (thread, owner_at) in std::mem::take(&mut self.at_locks) {
            let job = jobs.entry(thread.pid).or_insert_with(|| ReadLocks {
                process: (thread.pid, thread.tid),
                at_mutexes: Vec::new(),
                runtimes: self.pipeline.with_lock_owners(thread.pid),
            });
            job.at_mutexes.extend(owner_at.map(|address| (thread, address)));
        }
        for job in jobs.into_values().filter(|it| it.at_mutexes.len() + it.runtimes.len() > 0) {
            self.services.read_locks(job);
            self.lock_jobs += 1;
        }
    }

    pub(super) fn take_in_locks(&mut self, blocked: Vec<Blocked>) {
        self.lock_jobs -= 1;
        self.pipeline.note_blocked(blocked);
    }

    /// Whether stacks of parked threads or their locks' owners are still to come. It asks for the stacks
    /// that need a second look, and then for the owners.
    pub(super) fn awaits_parked(&mut self, looks_left: &mut u32) -> bool {
        let is_reading = |it: &Self| !it.parked_jobs.is_empty() || it.pipeline.has_waiting_parked();
        if !is_reading(self) && *looks_left > 0 && self.pipeline.take_second_look() {
            *looks_left -= 1;
            let unknown = self.count_parked();
            self.read_parked(unknown);
        }
        if !is_reading(self) {
            self.read_locks();
        }
        is_reading(self) || self.lock_jobs > 0
    }

    /// Samples on while the stacks are read. A wait whose stack comes later counts in a later window.
    pub(super) async fn settle_parked(&mut self, patience: Duration) {
        let unknown = self.count_parked();
        let has_unknown = !unknown.is_empty();
        self.read_parked(unknown);
        let (until, mut looks_left) = (kernel::now() + patience, 1);
        while self.awaits_parked(&mut looks_left) && kernel::now() < until {
            self.step().await;
        }
        if has_unknown {
            self.count_parked();
        }
    }
}
